"""Pods. This runs for every watch event and every filter call, so it reads only the fields that it needs."""

from collections.abc import Mapping
from itertools import islice
from sys import intern

from msgspec import Raw

from app.kube.decode.annotations import (
    OWN_LABELS,
    decode_gang_marks,
    decode_leaf_priority,
    decode_receipt,
    decode_run_time,
    decode_submission,
)
from app.kube.decode.attempts import decode_attempt
from app.kube.decode.constraints import pinned_node, pod_constraints
from app.kube.decode.devices import decode_pod_claims, with_kept_devices
from app.kube.decode.fields import Json, child, children, seconds, text, texts_only, timestamp
from app.kube.decode.gang_refs import OwnerRef, decode_controller, decode_gang_ref
from app.kube.decode.pod_fields import (
    NO_METADATA,
    NO_SPEC,
    NO_STATUS,
    PodFields,
    PodStatus,
    Spec,
    fields_of,
    read_fields,
)
from app.kube.decode.requests import decode_request, is_sidecar
from app.kube.decode.sharing import shared, shared_labels
from app.kube.decode.storage import INLINE_DISKS
from app.model import names
from app.model import pod_limits as limits
from app.model.pod import PodFacts
from app.model.refusals import PastLimit

MIRROR = "kubernetes.io/config.mirror"

_REPLICATORS = (("apps/v1", "ReplicaSet"), ("apps/v1", "StatefulSet"), ("v1", "ReplicationController"))
_EXACT_BOOLEANS = {"true": True, "false": False}


def decode_pod(pod: object) -> PodFacts:
    """A pod under admission has no UID or creation time and perhaps no name: those are left empty."""
    return _facts(fields_of(pod, PodFields))


def read_pod(encoded: bytes | Raw) -> PodFacts:
    """`decode_pod` straight from JSON, which is several times as quick as parsing all of it first."""
    return _facts(read_fields(encoded))


def _facts(pod: PodFields) -> PodFacts:
    metadata, spec, status = pod.metadata or NO_METADATA, pod.spec or NO_SPEC, pod.status or NO_STATUS
    name, namespace = metadata.name or "", intern(metadata.namespace or "")
    (labels, past_for_labels), annotations = _labels(metadata.labels), texts_only(metadata.annotations)
    node_name = intern(spec.node_name or "")
    constraints, past_for_constraints = pod_constraints(spec, _host_ports(spec), namespace, labels)
    node_terms = constraints.node_rules.affinity
    gates = [text(gate, "name") for gate in spec.scheduling_gates] if spec.scheduling_gates else ()
    owner, daemon_set, replica = _owners(metadata.owner_references)
    claims, unchecked = _claims(spec.volumes, name) if spec.volumes else ((), ())

    preempted_by = ""
    failed_attempt, infeasible = None, status.resize == "Infeasible"
    shown, started = False, seconds(status.start_time, "startTime") if node_name else None
    for condition in status.conditions or ():
        kind = condition.type
        if kind == "PodScheduled" and condition.status == "False":
            message = condition.message or ""
            shown = message.startswith(names.GATED_PREFIX)
            failed_attempt = None if shown else decode_attempt(condition.reason or "", message)
        elif kind == "PodScheduled" and started is None:
            started = seconds(condition.last_transition_time, "lastTransitionTime")
        elif kind == "PodResizePending" and condition.reason == "Infeasible":
            infeasible = True
        elif condition.reason == "PreemptionByScheduler" and condition.status == "True":
            preempted_by = (condition.message or "").partition(":")[0][:253] or "of the cluster"

    written = annotations.get(names.RUN_TIME)
    run_time, run_time_fault = decode_run_time(written) if written else (None, "")
    written = annotations.get(names.PRIORITY)
    leaf_priority, leaf_priority_fault = decode_leaf_priority(written) if written else (0, "")
    finished = status.phase in ("Succeeded", "Failed")

    facts = PodFacts(
        uid=metadata.uid or "",
        namespace=namespace,
        name=name,
        created=seconds(metadata.creation_timestamp, "creationTimestamp") or 0.0,
        request=decode_request(spec, status, infeasible),
        version="" if node_name else metadata.resource_version or "",
        labels=labels,
        scheduler_name=intern(spec.scheduler_name or "default-scheduler"),
        node_name=node_name,
        constraints=constraints,
        claims=claims,
        unchecked=unchecked,
        device_claims=decode_pod_claims(spec, status) if spec.resource_claims else (),
        submission=decode_submission(labels, annotations),
        receipt=decode_receipt(annotations) if node_name else None,
        gang=decode_gang_marks(
            annotations, namespace, spec, decode_gang_ref(labels, annotations, spec, owner)
        ),
        priority=spec.priority or 0,
        priority_class=intern(spec.priority_class_name or ""),
        leaf_priority=leaf_priority,
        leaf_priority_fault=leaf_priority_fault,
        may_preempt=spec.preemption_policy != "Never",
        allows_preemption=_EXACT_BOOLEANS.get(annotations.get(names.ALLOW_PREEMPTION, "")),
        owner=owner.uid,
        owner_kind=owner.kind,
        run_time=run_time,
        run_time_fault=run_time_fault,
        active_deadline=spec.active_deadline_seconds or None,
        endless=spec.restart_policy == "Always",
        daemon_set=daemon_set,
        pinned_node=pinned_node(node_terms) if node_terms else "",
        replica=replica,
        static=MIRROR in annotations,
        gated=names.GATE in gates,
        shown=shown,
        other_gates=tuple(gate for gate in gates if gate != names.GATE) if gates else (),
        failed_attempt=failed_attempt,
        woken=names.WAKE in annotations,
        nominated_node=status.nominated_node_name or "",
        started=started,
        running=status.phase == "Running",
        finished=finished,
        ended=_ended(status) if finished else None,
        deleted_at=seconds(metadata.deletion_timestamp, "deletionTimestamp"),
        preempted_by=preempted_by,
        past_limit=past_for_constraints or past_for_labels,
    )
    if facts.gang.placeholder and names.KEPT_DEVICES in annotations:
        facts = facts._replace(request=with_kept_devices(facts.request, annotations[names.KEPT_DEVICES]))
    return _within_limits(facts)


def _ended(status: PodStatus) -> float | None:
    containers = (*(status.init_container_statuses or ()), *(status.container_statuses or ()))
    ends = (timestamp(each.state.terminated or {}, "finishedAt") for each in containers if each.state)
    unready = (each.last_transition_time for each in status.conditions or () if each.type == "Ready")
    return max(filter(None, ends), default=seconds(next(unready, None), "lastTransitionTime"))


def _labels(written: dict[str, str] | None) -> tuple[Mapping[str, str], PastLimit | None]:
    written = written or {}
    if past := limits.LABELS.check(len(written)):
        own = {key: written[key] for key in OWN_LABELS if key in written}
        written = dict(islice(written.items(), past.limit)) | own
    return shared_labels(written), past


def _within_limits(pod: PodFacts) -> PodFacts:
    """The request stays whole, so that a bound pod is always charged in full."""
    user = pod.submission.user
    past = (
        limits.RESOURCE_NAMES.check(len(pod.request))
        or limits.CLAIMS.check(len(pod.claims))
        or limits.DEVICE_CLAIMS.check(len(pod.device_claims))
        or limits.USER_GROUPS.check(len(user.groups))
    )
    if past is None:
        return pod
    return pod._replace(
        past_limit=pod.past_limit or past,
        claims=pod.claims[: limits.CLAIMS.most],
        device_claims=pod.device_claims[: limits.DEVICE_CLAIMS.most],
        submission=pod.submission._replace(user=user._replace(groups=user.groups[: limits.USER_GROUPS.most])),
    )


def _host_ports(spec: Spec) -> list[Json]:
    lasting = spec.containers or []
    if spec.init_containers:
        lasting = [*filter(is_sidecar, spec.init_containers), *lasting]
    return [port for container in lasting for port in container.ports or () if "hostPort" in port]


def _claims(volumes: list[Json], pod_name: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Its volume claims, and what else it claims that Usher has no predicate for."""
    claims, has_disks = [], False
    for volume in volumes:
        if volume.get("persistentVolumeClaim") is not None:
            claims.append(text(child(volume, "persistentVolumeClaim"), "claimName"))
        elif volume.get("ephemeral") is not None and pod_name:
            claims.append(f"{pod_name}-{text(volume, 'name')}")
        elif not INLINE_DISKS.isdisjoint(volume):
            has_disks = True
    return tuple(claims), ("inline disks",) if has_disks else ()


@shared
def _owners(references: object) -> tuple[OwnerRef, str, bool]:
    """Its controller, the UID of the DaemonSet that it names, and whether it is a replica."""
    metadata = {"ownerReferences": references}
    owners = children(metadata, "ownerReferences")
    daemon_sets = (text(owner, "uid") for owner in owners if owner.get("kind") == "DaemonSet")
    is_replica = any(
        owner.get("controller") is True and (owner.get("apiVersion"), owner.get("kind")) in _REPLICATORS
        for owner in owners
    )
    return decode_controller(metadata), intern(next(daemon_sets, "")), is_replica
