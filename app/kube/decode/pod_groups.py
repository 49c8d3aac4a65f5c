"""Other systems' PodGroups, and Kubernetes' own."""

from dataclasses import replace

from app.kube.decode.fields import Json, child, children, integer, text
from app.model import owners
from app.model.gang import MAX_GROUPS
from app.model.owners import PodGroupFacts


def decode_coscheduling_group(group: Json) -> PodGroupFacts:
    return _group(group, owners.COSCHEDULING, integer(child(group, "spec"), "minMember"))


def decode_volcano_group(group: Json) -> PodGroupFacts:
    spec = child(group, "spec")
    size, written, queue = integer(spec, "minMember"), child(spec, "minTaskMember"), text(spec, "queue")
    roles = {name: members for name in written if name and (members := integer(written, name)) > 0}
    return replace(
        _group(group, owners.VOLCANO, size),
        # Volcano too ignores them if they add up to more than `minMember`.
        roles=roles if sum(roles.values()) <= size and len(roles) < MAX_GROUPS else {},
        queue="" if queue == "default" else queue,  # which Volcano writes where none is named
        phase=text(child(group, "status"), "phase"),
    )


def decode_pod_group(group: Json) -> PodGroupFacts:
    return _group(group, owners.POD_GROUP, _min_count(child(child(group, "spec"), "schedulingPolicy")))


def decode_workload(workload: Json) -> PodGroupFacts:
    groups = children(child(workload, "spec"), "podGroups")
    parts = {text(group, "name"): _min_count(child(group, "policy")) for group in groups}
    return replace(_group(workload, owners.WORKLOAD, 0), parts=parts)


def _min_count(policy: Json) -> int:
    """Zero for the policy `basic`."""
    return integer(child(policy, "gang"), "minCount")


def _group(item: Json, kind: str, size: int) -> PodGroupFacts:
    metadata = child(item, "metadata")
    return PodGroupFacts(text(metadata, "namespace"), kind, text(metadata, "name"), size)
