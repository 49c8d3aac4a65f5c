"""Nodes, namespaces and the other watched objects."""

import re
import reprlib
from collections.abc import Mapping
from sys import intern

import orjson

from app.kube.decode.constraints import decode_selector
from app.kube.decode.fields import annotations_of, children, flag, integer, parts_of, text
from app.kube.decode.requests import decode_amounts
from app.kube.decode.sharing import shared, shared_labels
from app.model import names
from app.model.cluster import (
    BudgetFacts,
    DaemonSetFacts,
    NamespaceFacts,
    NodeFacts,
    PriorityClassFacts,
    ServiceFacts,
)
from app.model.constraints import Taint
from app.model.quantity import parse_quantity
from app.model.resources import CPU, MEMORY, Resources

_QUOTA = "yunikorn.apache.org/namespace.quota"
_OLD_QUOTA = {
    CPU: "yunikorn.apache.org/namespace.max.cpu",
    MEMORY: "yunikorn.apache.org/namespace.max.memory",
}
_GUARANTEED = "yunikorn.apache.org/namespace.guaranteed"
_MAX_APPLICATIONS = "yunikorn.apache.org/namespace.maxApps"
_PARENT_QUEUE = "yunikorn.apache.org/parentqueue"
_ENABLE = "yunikorn.apache.org/namespace.enableYuniKorn"
_GENERATE_APP_ID = "yunikorn.apache.org/namespace.generateAppId"

_COUNT = re.compile(r"\+?[0-9]{1,18}")


def decode_node(node: object) -> NodeFacts:
    metadata, spec, status = parts_of(node, "a node")
    return NodeFacts(
        name=intern(text(metadata, "name")),
        capacity=_capacity(status.get("allocatable")),
        labels=shared_labels(metadata.get("labels")),
        taints=tuple(
            Taint(text(taint, "key"), text(taint, "value"), text(taint, "effect"))
            for taint in children(spec, "taints")
        ),
        unschedulable=flag(spec, "unschedulable"),
        ready=all(
            each.get("status") == "True"
            for each in children(status, "conditions")
            if each.get("type") == "Ready"
        ),
    )


def decode_namespace(namespace: object) -> NamespaceFacts:
    metadata, _, _ = parts_of(namespace, "a namespace")
    annotations = annotations_of(metadata)
    faults: list[str] = []
    quota = (
        _amounts(annotations, _QUOTA, faults) if _QUOTA in annotations else _old_quota(annotations, faults)
    )
    guaranteed = _amounts(annotations, _GUARANTEED, faults)
    max_applications = annotations.get(_MAX_APPLICATIONS, "0")
    if not _COUNT.fullmatch(max_applications):
        faults.append(f"{_MAX_APPLICATIONS} is ignored: {reprlib.repr(max_applications)} is not a count")
        max_applications = "0"
    return NamespaceFacts(
        name=intern(text(metadata, "name")),
        labels=shared_labels(metadata.get("labels")),
        quota=quota if any(quota.values()) else {},
        guaranteed=guaranteed if any(guaranteed.values()) else {},
        max_applications=int(max_applications),
        parent_queue=annotations.get(_PARENT_QUEUE, ""),
        enable_yunikorn=annotations[_ENABLE] == "true" if _ENABLE in annotations else None,
        generate_app_id=annotations[_GENERATE_APP_ID] == "true" if _GENERATE_APP_ID in annotations else None,
        faults=tuple(faults),
    )


def decode_priority_class(priority_class: object) -> PriorityClassFacts:
    metadata, _, _ = parts_of(priority_class, "a priority class")
    return PriorityClassFacts(
        text(metadata, "name"), annotations_of(metadata).get(names.ALLOW_PREEMPTION) != "false"
    )


def decode_daemon_set(daemon_set: object) -> DaemonSetFacts:
    metadata, spec, _ = parts_of(daemon_set, "a DaemonSet")
    return DaemonSetFacts(
        text(metadata, "uid"), text(metadata, "namespace"), decode_selector(spec, "selector")
    )


def decode_service(service: object) -> ServiceFacts:
    metadata, spec, _ = parts_of(service, "a Service")
    return ServiceFacts(
        text(metadata, "namespace"), text(metadata, "name"), shared_labels(spec.get("selector"))
    )


def decode_budget(budget: object) -> BudgetFacts:
    metadata, spec, status = parts_of(budget, "a disruption budget")
    current = integer(status, "observedGeneration") >= integer(metadata, "generation")
    return BudgetFacts(
        namespace=text(metadata, "namespace"),
        name=text(metadata, "name"),
        selector=decode_selector(spec, "selector"),
        disruptions_allowed=max(0, integer(status, "disruptionsAllowed")) if current else 0,
    )


@shared
def _capacity(allocatable: object) -> Resources:
    return {name: amount for name, amount in decode_amounts(allocatable).items() if amount}


def _amounts(annotations: Mapping[str, str], key: str, faults: list[str]) -> Resources:
    """One bad value voids the whole annotation."""
    try:
        written = orjson.loads(annotations.get(key, "{}"))
        if not isinstance(written, dict) or not all(isinstance(value, str) for value in written.values()):
            raise ValueError('it must be a JSON object of strings, such as {"cpu": "4", "memory": "8Gi"}')
        if "vcore" in written:
            if CPU in written:
                raise ValueError("it names both cpu and vcore")
            written[CPU] = written.pop("vcore")
        return {name: parse_quantity(name, value) for name, value in written.items()}
    except orjson.JSONDecodeError as error:
        faults.append(f"{key} is ignored: it is not JSON: {error}")
    except ValueError as error:
        faults.append(f"{key} is ignored: {error}")
    return {}


def _old_quota(annotations: Mapping[str, str], faults: list[str]) -> Resources:
    quota = {}
    for name, key in _OLD_QUOTA.items():
        if key in annotations:
            try:
                quota[name] = parse_quantity(name, annotations[key])
            except ValueError as error:
                faults.append(f"{key} is ignored: {error}")
    return quota
