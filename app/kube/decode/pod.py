"""Pods. This runs for every watch event and every filter call, so it reads only the fields that it needs."""

from collections.abc import Mapping
from itertools import islice
from sys import intern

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
from app.kube.decode.fields import (
    Json,
    annotations_of,
    child,
    children,
    integer,
    text,
    timestamp,
    whole_object,
)
from app.kube.decode.gang_refs import decode_controller, decode_gang_ref
from app.kube.decode.requests import decode_request, is_sidecar
from app.kube.decode.sharing import shared_labels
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
    whole = whole_object(pod, "a pod")
    metadata, spec, status = child(whole, "metadata"), child(whole, "spec"), child(whole, "status")
    name, namespace = text(metadata, "name"), intern(text(metadata, "namespace"))
    (labels, past_for_labels), annotations = _labels(metadata), annotations_of(metadata)
    node_name = intern(text(spec, "nodeName"))
    containers, init_containers = children(spec, "containers"), children(spec, "initContainers")
    ports = _host_ports(containers, init_containers)
    constraints, past_for_constraints = pod_constraints(spec, ports, namespace, labels)
    node_terms = constraints.node_rules.affinity
    gates = [text(gate, "name") for gate in children(spec, "schedulingGates")]
    phase = text(status, "phase")
    owner = decode_controller(metadata)
    claims, unchecked = _claims(spec, name)

    preempted_by = ""
    failed_attempt, infeasible = None, status.get("resize") == "Infeasible"
    shown, started = False, timestamp(status, "startTime") if node_name else None
    for condition in children(status, "conditions"):
        kind = condition.get("type")
        if kind == "PodScheduled" and condition.get("status") == "False":
            shown = text(condition, "message").startswith(names.GATED_PREFIX)
            failed_attempt = None if shown else decode_attempt(condition)
        elif kind == "PodScheduled" and started is None:
            started = timestamp(condition, "lastTransitionTime")
        elif kind == "PodResizePending" and condition.get("reason") == "Infeasible":
            infeasible = True
        elif condition.get("reason") == "PreemptionByScheduler" and condition.get("status") == "True":
            preempted_by = text(condition, "message").partition(":")[0][:253] or "of the cluster"

    written = annotations.get(names.RUN_TIME)
    run_time, run_time_fault = decode_run_time(written) if written else (None, "")
    written = annotations.get(names.PRIORITY)
    leaf_priority, leaf_priority_fault = decode_leaf_priority(written) if written else (0, "")
    finished = phase in ("Succeeded", "Failed")

    facts = PodFacts(
        uid=text(metadata, "uid"),
        namespace=namespace,
        name=name,
        created=timestamp(metadata, "creationTimestamp") or 0.0,
        request=decode_request(spec, status, containers, init_containers, infeasible),
        version=text(metadata, "resourceVersion"),
        labels=labels,
        scheduler_name=intern(text(spec, "schedulerName") or "default-scheduler"),
        node_name=node_name,
        constraints=constraints,
        claims=claims,
        unchecked=unchecked,
        device_claims=decode_pod_claims(spec, status) if "resourceClaims" in spec else (),
        submission=decode_submission(labels, annotations),
        receipt=decode_receipt(annotations) if node_name else None,
        gang=decode_gang_marks(
            annotations, namespace, spec, decode_gang_ref(labels, annotations, spec, owner)
        ),
        priority=integer(spec, "priority"),
        priority_class=intern(text(spec, "priorityClassName")),
        leaf_priority=leaf_priority,
        leaf_priority_fault=leaf_priority_fault,
        may_preempt=spec.get("preemptionPolicy") != "Never",
        allows_preemption=_EXACT_BOOLEANS.get(annotations.get(names.ALLOW_PREEMPTION, "")),
        owner=owner.uid,
        owner_kind=owner.kind,
        run_time=run_time,
        run_time_fault=run_time_fault,
        active_deadline=integer(spec, "activeDeadlineSeconds") or None,
        endless=spec.get("restartPolicy") == "Always",
        daemon_set=_daemon_set(metadata),
        pinned_node=pinned_node(node_terms) if node_terms else "",
        replica="ownerReferences" in metadata and _is_replica(metadata),
        static=MIRROR in annotations,
        gated=names.GATE in gates,
        shown=shown,
        other_gates=tuple(gate for gate in gates if gate != names.GATE) if gates else (),
        failed_attempt=failed_attempt,
        woken=names.WAKE in annotations,
        nominated_node=text(status, "nominatedNodeName"),
        started=started,
        running=phase == "Running",
        finished=finished,
        ended=_ended(status) if finished else None,
        deleted_at=timestamp(metadata, "deletionTimestamp"),
        preempted_by=preempted_by,
        past_limit=past_for_constraints or past_for_labels,
    )
    if facts.gang.placeholder and names.KEPT_DEVICES in annotations:
        facts = facts._replace(request=with_kept_devices(facts.request, annotations[names.KEPT_DEVICES]))
    return _within_limits(facts)


def _ended(status: Json) -> float | None:
    containers = (*children(status, "initContainerStatuses"), *children(status, "containerStatuses"))
    ends = (timestamp(child(child(each, "state"), "terminated"), "finishedAt") for each in containers)
    unready = (each for each in children(status, "conditions") if each.get("type") == "Ready")
    last_change = next((timestamp(each, "lastTransitionTime") for each in unready), None)
    return max(filter(None, ends), default=last_change)


def _labels(metadata: Json) -> tuple[Mapping[str, str], PastLimit | None]:
    written = child(metadata, "labels")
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


def _host_ports(containers: list[Json], init_containers: list[Json]) -> list[Json]:
    lasting = [*filter(is_sidecar, init_containers), *containers] if init_containers else containers
    return [port for container in lasting for port in children(container, "ports") if "hostPort" in port]


def _claims(spec: Json, pod_name: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Its volume claims, and what else it claims that Usher has no predicate for."""
    claims, has_disks = [], False
    for volume in children(spec, "volumes"):
        if volume.get("persistentVolumeClaim") is not None:
            claims.append(text(child(volume, "persistentVolumeClaim"), "claimName"))
        elif volume.get("ephemeral") is not None and pod_name:
            claims.append(f"{pod_name}-{text(volume, 'name')}")
        elif not INLINE_DISKS.isdisjoint(volume):
            has_disks = True
    return tuple(claims), ("inline disks",) if has_disks else ()


def _is_replica(metadata: Json) -> bool:
    return any(
        owner.get("controller") is True and (owner.get("apiVersion"), owner.get("kind")) in _REPLICATORS
        for owner in children(metadata, "ownerReferences")
    )


def _daemon_set(metadata: Json) -> str:
    for owner in children(metadata, "ownerReferences"):
        if owner.get("kind") == "DaemonSet":
            return intern(text(owner, "uid"))
    return ""
