"""Resource names and amounts in queues.yaml, which says `vcore` or `cpu` for the same thing."""

import re
from collections.abc import Iterator

from app.config.problems import Report, shown
from app.config.section import Section
from app.config.tree import Scalar
from app.model.quantity import MAX_LENGTH, parse_quantity
from app.model.resources import CPU, MEMORY, PODS, Resources, format_amount

MAX_RESOURCE_NAMES = 100

_VCORE = "vcore"
_STANDARD_NAMES = (CPU, _VCORE, MEMORY, PODS, "ephemeral-storage")
_BLANKS_BEFORE_UNIT = re.compile(r"(?<=[0-9])\s+(?=[a-zA-Z]+$)")
_IMPLAUSIBLE_MEMORY = 10**6


def by_resource(section: Section) -> Iterator[tuple[str, Scalar]]:
    """The mapping's values under Kubernetes' names."""
    pairs = list(section.pairs())
    if len(pairs) > MAX_RESOURCE_NAMES:
        section.report.stop(section.line, f"more than {MAX_RESOURCE_NAMES} resource names")
    if section.has(CPU) and section.has(_VCORE):
        section.error(_VCORE, "cpu and vcore are the same resource: give one of them")
    for name, value in pairs:
        yield resource_name(name, value.line, section.report), value


def resource_name(name: str, line: int, report: Report) -> str:
    """Kubernetes' name for it, with a warning if it has none."""
    if name not in _STANDARD_NAMES and "/" not in name and not name.startswith("hugepages-"):
        report.warn_unknown(line, f"no pod can request a resource named {shown(name)}", name, _STANDARD_NAMES)
    return CPU if name == _VCORE else name


def read_amounts(section: Section) -> Resources:
    amounts = {}
    for name, value in by_resource(section):
        text = value.text.strip()
        if len(text) <= MAX_LENGTH:
            text = _BLANKS_BEFORE_UNIT.sub("", text)
        try:
            amounts[name] = parse_quantity(name, text)
        except ValueError as error:
            section.report.error(value.line, f"{_label(name)}: {error}")
            continue
        if name == MEMORY and 0 < amounts[name] < _IMPLAUSIBLE_MEMORY:
            section.report.warn(value.line, f"memory {text} is under a megabyte: is a unit such as Mi meant?")
    return amounts


def excess(amounts: Resources, bound: Resources) -> str:
    """Words for each amount that is above its bound. A name that `bound` lacks is unlimited."""
    return ", ".join(
        f"{_label(name)} {format_amount(name, amount)} > {format_amount(name, bound[name])}"
        for name, amount in amounts.items()
        if amount > bound.get(name, amount)
    )


def _label(name: str) -> str:
    return name if re.fullmatch(r"[\w./-]{1,80}", name) else shown(name)
