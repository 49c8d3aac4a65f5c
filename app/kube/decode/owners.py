"""Owners of pods: how many each runs at once, and which of them it makes only later."""

from dataclasses import replace

from app.kube.decode.annotations import decode_submission
from app.kube.decode.constraints import template_constraints
from app.kube.decode.devices import decode_pod_claims
from app.kube.decode.fields import (
    Json,
    annotations_of,
    child,
    children,
    flag,
    integer,
    text,
    text_map,
    timestamp,
)
from app.kube.decode.gang_refs import JOB_SET_ROLE, LWS_PREFIX, LWS_WORKER, decode_controller, opts_out
from app.kube.decode.pod_fields import Spec, fields_of
from app.kube.decode.requests import decode_request
from app.kube.decode.topology import decode_topology
from app.model import names, owners
from app.model.gang import ANY_ROLE, MAX_GROUPS, TaskGroup
from app.model.owners import OwnerFacts, OwnerRole
from app.model.pod_limits import DEVICE_CLAIMS

_JOB_ENDS = ("Complete", "Failed", "FailureTarget", "SuccessCriteriaMet")
_MPI_LAUNCHER = "launcher"


def decode_job(job: Json) -> OwnerFacts:
    metadata, spec, status = child(job, "metadata"), child(job, "spec"), child(job, "status")
    facts, width = _owner(job, owners.JOB), _job_width(spec)
    has_ended = _has_condition(status, _JOB_ENDS)
    deadline = integer(spec, "activeDeadlineSeconds")
    return replace(
        facts,
        size=0 if has_ended else min(width, _pods_left(spec, status)),
        width=width,
        stopped=facts.stopped or has_ended or flag(spec, "suspend"),
        queue=_queue(metadata),
        # A JobSet that deletes a Job makes it again.
        role="" if facts.stopped else text_map(metadata, "labels").get(JOB_SET_ROLE, ""),
        active_deadline=float(deadline) if deadline > 0 else None,
        started=timestamp(status, "startTime"),
    )


def decode_job_set(job_set: Json) -> OwnerFacts:
    facts, spec = _owner(job_set, owners.JOB_SET), child(job_set, "spec")
    in_order = text(child(spec, "startupPolicy"), "startupPolicyOrder") == "InOrder"
    roles, templates = [], []
    for position, item in enumerate(children(spec, "replicatedJobs")[: MAX_GROUPS - 1]):
        name, job = text(item, "name"), child(child(item, "template"), "spec")
        templates.append(template := child(job, "template"))
        if not opts_out(_mark(template)):
            is_later = children(item, "dependsOn") or (in_order and position)
            later = _shape(name, template, facts.namespace) if is_later else None
            roles.append(OwnerRole(name, _job_width(job), _count(item, "replicas"), later))
    size = sum(role.pods * role.jobs for role in roles)
    has_ended = _has_condition(child(job_set, "status"), ("Completed", "Failed"))
    return replace(
        facts,
        size=size,
        width=size,
        stopped=facts.stopped or has_ended or flag(spec, "suspend"),
        queue=_queue(child(job_set, "metadata")),
        roles=tuple(roles),
        marked=_is_marked(templates),
    )


def decode_leader_worker_set(lws: Json) -> OwnerFacts:
    facts, spec = _owner(lws, owners.LEADER_WORKER_SET), child(lws, "spec")
    group = child(spec, "leaderWorkerTemplate")
    size, worker = _count(group, "size"), child(group, "workerTemplate")
    is_exclusive = f"{LWS_PREFIX}exclusive-topology" in annotations_of(child(lws, "metadata"))
    is_later = is_exclusive or text(spec, "startupPolicy") == "LeaderReady"
    later = _shape(LWS_WORKER, worker, facts.namespace) if is_later else None
    templates = [child(group, "leaderTemplate") or worker, worker]
    every = (OwnerRole("leader", 1), OwnerRole(LWS_WORKER, max(size - 1, 0), later=later))
    roles = tuple(role for role, each in zip(every, templates, strict=True) if not opts_out(_mark(each)))
    size = sum(role.pods for role in roles)
    return replace(facts, size=size, width=size, roles=roles, marked=_is_marked(templates))


def decode_stateful_set(stateful_set: Json) -> OwnerFacts:
    facts = _owner(stateful_set, owners.STATEFUL_SET)
    spec, status = child(stateful_set, "spec"), child(stateful_set, "status")
    size, roles = _count(spec, "replicas"), []
    if text(spec, "podManagementPolicy") != "Parallel":  # each pod is made once the last is ready
        roles.append(
            OwnerRole(ANY_ROLE, size, later=_shape(ANY_ROLE, child(spec, "template"), facts.namespace))
        )
    has_two_revisions = text(status, "currentRevision") != text(status, "updateRevision")
    has_older_pods = integer(status, "replicas") > integer(status, "updatedReplicas")
    updating = has_two_revisions and has_older_pods and integer(status, "readyReplicas") > 0
    return replace(facts, size=size, width=size, roles=tuple(roles), updating=updating)


def decode_replica_set(replica_set: Json) -> OwnerFacts:
    size = _count(child(replica_set, "spec"), "replicas")
    return replace(_owner(replica_set, owners.REPLICA_SET), size=size, width=size)


def decode_mpi_job(mpi_job: Json) -> OwnerFacts:
    """Its PodGroup counts the launcher, which it may make only once the workers are ready."""
    facts, spec = _owner(mpi_job, owners.MPI_JOB), child(mpi_job, "spec")
    replicas = child(spec, "mpiReplicaSpecs")
    is_later = text(spec, "launcherCreationPolicy") == "WaitForWorkersReady"
    template = child(child(replicas, "Launcher"), "template")
    launcher = OwnerRole(
        _MPI_LAUNCHER, 1, later=_shape(_MPI_LAUNCHER, template, facts.namespace) if is_later else None
    )
    workers = OwnerRole("worker", integer(child(replicas, "Worker"), "replicas"))
    return replace(facts, size=workers.pods + 1, width=workers.pods + 1, roles=(workers, launcher))


def _owner(item: Json, kind: str) -> OwnerFacts:
    metadata = child(item, "metadata")
    return OwnerFacts(
        text(metadata, "uid"),
        text(metadata, "namespace"),
        kind,
        text(metadata, "name"),
        stopped=timestamp(metadata, "deletionTimestamp") is not None,
        parent=decode_controller(metadata).uid,
    )


def _count(parent: Json, key: str) -> int:
    return 1 if parent.get(key) is None else max(integer(parent, key), 0)


def _job_width(spec: Json) -> int:
    parallelism = _count(spec, "parallelism")
    return parallelism if spec.get("completions") is None else min(parallelism, _count(spec, "completions"))


def _pods_left(spec: Json, status: Json) -> int:
    succeeded = integer(status, "succeeded")
    if text(spec, "completionMode") != "Indexed":  # an index is counted at once
        succeeded += len(child(status, "uncountedTerminatedPods").get("succeeded") or ())
    if spec.get("completions") is None:  # a work queue gets no new pod after the first success
        return integer(status, "active") if succeeded else _count(spec, "parallelism")
    return max(integer(spec, "completions") - succeeded - _index_count(text(status, "failedIndexes")), 0)


def _index_count(indexes: str) -> int:
    """`1,3-5` has four."""
    spans = (span.partition("-") for span in indexes.split(","))
    return sum(
        int(last) - int(first) + 1 if last.isdecimal() else 1 for first, _, last in spans if first.isdecimal()
    )


def _has_condition(status: Json, kinds: tuple[str, ...]) -> bool:
    return any(c.get("type") in kinds and c.get("status") == "True" for c in children(status, "conditions"))


def _queue(metadata: Json) -> str:
    return decode_submission(text_map(metadata, "labels"), annotations_of(metadata)).queue


def _mark(template: Json) -> str:
    return annotations_of(child(template, "metadata")).get(names.GANG, "")


def _is_marked(templates: list[Json]) -> bool:
    return any(mark and not opts_out(mark) for mark in map(_mark, templates))


def _shape(name: str, template: Json, namespace: str) -> TaskGroup:
    """A placeholder has none of the labels, or a Service would send it requests. So it minds no other pod."""
    spec = child(template, "spec")
    rules = {field: spec[field] for field in ("nodeSelector", "tolerations") if spec.get(field)}
    if to_nodes := child(child(spec, "affinity"), "nodeAffinity"):
        rules["affinity"] = {"nodeAffinity": to_nodes}
    containers = {
        key: [_with_defaults(container) for container in children(spec, key)]
        for key in ("containers", "initContainers")
    }
    fields = fields_of(spec | containers, Spec)
    constraints, past_limit = template_constraints(rules, namespace, {})
    return TaskGroup(
        name,
        1,
        decode_request(fields),
        constraints,
        template={} if past_limit else rules,
        device_claims=decode_pod_claims(fields)[: DEVICE_CLAIMS.most],
        topology=decode_topology(annotations_of(child(template, "metadata"))),
    )


def _with_defaults(container: Json) -> Json:
    """A limit is the default request in a pod, but not yet in a template."""
    resources = child(container, "resources")
    return {**container, "resources": {"requests": child(resources, "limits") | child(resources, "requests")}}
