"""A partition's `flavors`."""

import re
from itertools import combinations

from app.config.amounts import resource_name
from app.config.problems import shown
from app.config.section import Section
from app.model.flavors import Flavor

MAX_FLAVORS = 64
MAX_SELECTOR_LABELS = 16

_NAME = r"[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?"
_PREFIX = r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/"
_FLAVOR_NAME = re.compile(_PREFIX + _NAME, re.ASCII)
_LABEL_KEY = re.compile(f"({_PREFIX})?{_NAME}", re.ASCII)
_LABEL_VALUE = re.compile(f"({_NAME})?", re.ASCII)


def read_flavors(partition: Section) -> tuple[Flavor, ...]:
    sections = list(partition.records("flavors", "flavor"))
    if len(sections) > MAX_FLAVORS:
        partition.report.stop(partition.line_of("flavors"), f"more than {MAX_FLAVORS} flavors")
    read = [(flavor, section) for section in sections if (flavor := _read_flavor(section))]
    resources = {flavor.resource for flavor, _ in read}
    for flavor, section in read:
        if flavor.name in resources:
            section.error("name", f"{shown(flavor.name)} cannot be both a flavor's name and a resource")
    for (first, _), (second, section) in combinations(read, 2):
        if first.name == second.name:
            section.error("name", f"two flavors are named {shown(first.name)}")
        elif first.resource == second.resource:
            _check_overlap(first, second, section)
    return tuple(flavor for flavor, _ in read)


def _read_flavor(section: Section) -> Flavor | None:
    if [key for key in ("name", "resource", "nodeselector") if not section.require(key)]:
        return None
    name, resource = section.text("name").strip(), section.text("resource").strip()
    if not _FLAVOR_NAME.fullmatch(name):
        section.error("name", f"a flavor is named like a resource, as in example.com/h100, not {shown(name)}")
    if not resource:
        section.error("resource", "a flavor needs a resource, such as nvidia.com/gpu")
        return None
    resource = resource_name(resource, section.line_of("resource"), section.report)
    labels = _read_selector(section, name)
    return Flavor(name, resource, labels) if labels else None


def _read_selector(section: Section, name: str) -> tuple[tuple[str, str], ...]:
    selector, whose = section.mapping("nodeselector"), f"the nodeselector of flavor {shown(name)}"
    if selector.has("matchLabels") or selector.has("matchExpressions"):
        section.error("nodeselector", f"{whose} is a plain mapping of labels, like a pod's nodeSelector")
        return ()
    pairs = list(selector.pairs())
    if not 0 < len(pairs) <= MAX_SELECTOR_LABELS:
        if not selector.is_misshapen:
            section.error("nodeselector", f"{whose} needs from 1 to {MAX_SELECTOR_LABELS} labels")
        return ()
    for key, value in pairs:
        if not _LABEL_KEY.fullmatch(key):
            section.report.error(value.line, f"{shown(key)} in {whose} is not a valid label key")
        elif not _LABEL_VALUE.fullmatch(value.text):
            section.report.error(value.line, f"{shown(value.text)} in {whose} is not a valid label value")
        elif not value.text:
            section.report.warn(value.line, f"{whose} matches only nodes whose label {shown(key)} is empty")
    return tuple(sorted((key, value.text) for key, value in pairs))


def _check_overlap(first: Flavor, second: Flavor, section: Section) -> None:
    one, other = dict(first.labels), dict(second.labels)
    both = f"the flavors {shown(first.name)} and {shown(second.name)}"
    if first.matches(other) or second.matches(one):
        section.error("nodeselector", f"{both} overlap: every node of one is a node of the other")
    elif all(one[key] == other[key] for key in one.keys() & other.keys()):
        section.warn(
            "nodeselector",
            f"{both} may overlap, as no label tells them apart: a node that matches both is charged as both",
        )
