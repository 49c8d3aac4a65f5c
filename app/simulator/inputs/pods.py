"""A pod's manifest or template as the API server would store it: with its defaults and its priority."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from app.config.problems import shown
from app.kube.decode import decode_pod
from app.kube.decode.fields import Json, child, children, flag, integer, text
from app.kube.decode.requests import HUGE_PAGES
from app.model.constraints import NodeTerm, Requirement, Toleration
from app.model.pod import PodFacts

_DAEMON_TOLERATIONS = tuple(
    Toleration(f"node.kubernetes.io/{condition}", "Exists", "", effect)
    for effect, conditions in {
        "NoExecute": ("not-ready", "unreachable"),
        "NoSchedule": ("disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"),
    }.items()
    for condition in conditions
)


class Priority(NamedTuple):
    name: str = ""
    value: int = 0
    policy: str = ""


# The class of a pod that names none is under the empty name.
BUILT_IN_PRIORITIES: Mapping[str, Priority] = {
    "": Priority(),
    "system-cluster-critical": Priority("system-cluster-critical", 2_000_000_000),
    "system-node-critical": Priority("system-node-critical", 2_000_001_000),
}


def priorities_of(priority_class: Json) -> dict[str, Priority]:
    name = text(child(priority_class, "metadata"), "name")
    priority = Priority(name, integer(priority_class, "value"), text(priority_class, "preemptionPolicy"))
    return dict.fromkeys([name, ""] if flag(priority_class, "globalDefault") else [name], priority)


def admitted(pod: Json, priorities: Mapping[str, Priority]) -> PodFacts:
    """Raises ValueError."""
    spec = dict(child(pod, "spec"))
    if not children(spec, "containers"):
        raise ValueError("it has no containers")
    for key in ("containers", "initContainers"):
        spec[key] = [_with_defaults(item, flag(spec, "hostNetwork")) for item in children(spec, key)]
    spec["resources"] = {"requests": _pod_level_requests(spec)}
    if spec.get("priority") is None:
        name = text(spec, "priorityClassName")
        if name not in priorities:
            raise ValueError(f"no PriorityClass named {shown(name)} is among the manifests")
        spec["priorityClassName"], spec["priority"], policy = priorities[name]
        spec.setdefault("preemptionPolicy", policy)
    return decode_pod(pod | {"spec": spec})._replace(failed_attempt=None, nominated_node="")


def as_daemon(template: PodFacts) -> PodFacts:
    rules = template.constraints.node_rules
    rules = rules._replace(tolerations=rules.tolerations + _DAEMON_TOLERATIONS)
    return template._replace(constraints=replace(template.constraints, node_rules=rules))


def pinned(daemon: PodFacts, node: str) -> PodFacts:
    term = NodeTerm(fields=(Requirement("metadata.name", "In", (node,)),))
    constraints = replace(
        daemon.constraints, node_rules=daemon.constraints.node_rules._replace(affinity=(term,))
    )
    return daemon._replace(name=f"{daemon.name}-{node}", constraints=constraints, pinned_node=node)


def _pod_level_requests(spec: Json) -> Json:
    """The pod's limit stands for a missing request, for huge pages and for what no container requests."""
    resources = child(spec, "resources")
    asked = {
        name for item in spec["containers"] + spec["initContainers"] for name in item["resources"]["requests"]
    }
    limits = child(resources, "limits")
    implied = {name: limits[name] for name in limits if name not in asked or name.startswith(HUGE_PAGES)}
    return implied | child(resources, "requests")


def _with_defaults(container: Json, host_network: bool) -> Json:
    resources = child(container, "resources")
    requests = child(resources, "limits") | child(resources, "requests")
    ports = children(container, "ports")
    if host_network:
        ports = [{"hostPort": port.get("containerPort")} | port for port in ports]
    return container | {"resources": {"requests": requests}, "ports": ports}
