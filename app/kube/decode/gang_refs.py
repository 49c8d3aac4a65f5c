"""A pod's owner, and the gang that its marks or its owner put it in. All systems' marks become one value."""

import reprlib
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from app.kube.decode.fields import Json, children, text
from app.kube.decode.pod_fields import Spec
from app.model import names, owners
from app.model.gang import MAX_MEMBERS, GangRef

COSCHEDULING_GROUP = "scheduling.x-k8s.io/pod-group"
VOLCANO_GROUP = "scheduling.k8s.io/group-name"
VOLCANO_TASK = "volcano.sh/task-spec"
KUEUE_GROUP = "kueue.x-k8s.io/pod-group-name"
KUEUE_COUNT = "kueue.x-k8s.io/pod-group-total-count"
JOB_SET_PREFIX = "jobset.sigs.k8s.io/"
JOB_SET_NAME, JOB_SET_ROLE = f"{JOB_SET_PREFIX}jobset-name", f"{JOB_SET_PREFIX}replicatedjob-name"
LWS_PREFIX = "leaderworkerset.sigs.k8s.io/"
LWS_NAME = f"{LWS_PREFIX}name"
KUBEFLOW_ROLE = "training.kubeflow.org/job-role"
LWS_WORKER = "worker"

_LONGEST_NAME = 253


class OwnerRef(NamedTuple):
    kind: str = ""
    name: str = ""
    uid: str = ""


_NO_OWNER = OwnerRef()


def decode_controller(metadata: Json) -> OwnerRef:
    """The controlling owner. Failing that, an owning pod, as a placeholder has."""
    found = _NO_OWNER
    for owner in children(metadata, "ownerReferences"):
        controls = owner.get("controller") is True
        if controls or owner.get("kind") == "Pod":
            fields = (text(owner, key)[:_LONGEST_NAME] for key in ("apiVersion", "kind", "name", "uid"))
            found = _controller(*fields)
            if controls:
                break
    return found


def decode_gang_ref(
    labels: Mapping[str, str], annotations: Mapping[str, str], spec: Spec, owner: OwnerRef
) -> GangRef | None:
    """Usher's own annotation comes before other systems' marks. None if the pod can be in no gang."""
    written = annotations.get(names.GANG)
    if written is not None and opts_out(written):
        return None
    if written is None and (ref := _of_other_system(labels, annotations, spec)):
        return ref
    if written is None and owner.kind not in owners.OWNER_APIS:
        return None
    ref = _of_owner(labels, annotations, owner)
    if written is None:
        return ref
    if written.strip().lower() == "true":
        return ref._replace(asked=True)
    return _sized(ref, names.GANG, written)


def opts_out(written: str) -> bool:
    return written.strip().lower() == "false"


@lru_cache(maxsize=4096)
def _controller(api_version: str, kind: str, name: str, uid: str) -> OwnerRef:
    group = api_version.rpartition("/")[0]
    return OwnerRef(kind if group in ("", "apps", "batch") else f"{kind}.{group}", name, uid)


def _of_other_system(labels: Mapping[str, str], annotations: Mapping[str, str], spec: Spec) -> GangRef | None:
    if name := annotations.get(VOLCANO_GROUP):
        role = annotations.get(VOLCANO_TASK) or labels.get(VOLCANO_TASK) or _role(labels)
        return GangRef(owners.VOLCANO, name[:_LONGEST_NAME], role=role[:_LONGEST_NAME], asked=True)
    if name := labels.get(COSCHEDULING_GROUP):
        return GangRef(owners.COSCHEDULING, name, role=_role(labels), asked=True)
    if name := labels.get(KUEUE_GROUP) or annotations.get(KUEUE_GROUP):
        ref = GangRef(owners.KUEUE, name[:_LONGEST_NAME])
        return _sized(ref, KUEUE_COUNT, annotations.get(KUEUE_COUNT, ""))
    if spec.scheduling_group and (name := text(spec.scheduling_group, "podGroupName")):
        return GangRef(owners.POD_GROUP, name, role=_role(labels), asked=True)
    if (workload := spec.workload_ref) and (name := text(workload, "name")):
        replica, part = text(workload, "podGroupReplicaKey"), text(workload, "podGroup")
        return GangRef(owners.WORKLOAD, name, f"{part}/{replica}", _role(labels), part=part, asked=True)
    return None


def _of_owner(labels: Mapping[str, str], annotations: Mapping[str, str], owner: OwnerRef) -> GangRef:
    if name := labels.get(LWS_NAME):
        # In a rolling update a group's new leader comes while its old workers still run.
        index, revision = (
            labels.get(LWS_PREFIX + key, "") for key in ("group-index", "template-revision-hash")
        )
        role = "" if labels.get(f"{LWS_PREFIX}worker-index") == "0" else LWS_WORKER
        size = _size(annotations.get(f"{LWS_PREFIX}size", ""))
        return GangRef(owners.LEADER_WORKER_SET, name, f"{index}/{revision}", role, size=size)
    if name := labels.get(JOB_SET_NAME):
        uid, attempt = (labels.get(JOB_SET_PREFIX + key, "") for key in ("jobset-uid", "restart-attempt"))
        return GangRef(owners.JOB_SET, name, f"{uid}/{attempt}", _role(labels))
    return GangRef(owner.kind or owners.APPLICATION, owner.name, owner.uid)


def _role(labels: Mapping[str, str]) -> str:
    return labels.get(JOB_SET_ROLE) or labels.get(KUBEFLOW_ROLE, "")


def _sized(ref: GangRef, key: str, written: str) -> GangRef:
    size = _size(written)
    return ref._replace(asked=True, size=size, bad_size="" if size else f"{key} is {reprlib.repr(written)}")


def _size(written: str) -> int:
    """Zero unless it is a number of members that a gang may have."""
    digits = written.strip()
    is_number = digits.isascii() and digits.isdigit() and len(digits) < 10
    return int(digits) if is_number and int(digits) <= MAX_MEMBERS else 0
