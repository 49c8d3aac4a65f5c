"""Owners and PodGroups among manifests, and the controllers that operators make of their resources."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from app.kube.decode import owners, pod_groups
from app.kube.decode.fields import Json, annotations_of, child, children, flag, text
from app.kube.decode.gang_refs import JOB_SET_PREFIX, LWS_PREFIX
from app.model.owners import OwnerFacts, PodGroupFacts
from app.simulator.inputs.values import count_in
from app.simulator.scenario import MAX_PARALLELISM

OWNERS: Mapping[str, Callable[[Json], OwnerFacts]] = {
    "Job": owners.decode_job,
    "Deployment": owners.decode_replica_set,
    "ReplicaSet": owners.decode_replica_set,
    "StatefulSet": owners.decode_stateful_set,
    "JobSet": owners.decode_job_set,
    "LeaderWorkerSet": owners.decode_leader_worker_set,
}
_POD_GROUPS = {
    "scheduling.x-k8s.io": pod_groups.decode_coscheduling_group,
    "scheduling.volcano.sh": pod_groups.decode_volcano_group,
    "scheduling.k8s.io": pod_groups.decode_pod_group,
}
_SIMULATED = "simulate.kube-usher/"


def pod_group(body: Json) -> PodGroupFacts:
    if decode := _POD_GROUPS.get(text(body, "apiVersion").partition("/")[0]):
        return decode(body)
    raise ValueError(f"its apiVersion must be of {', '.join(_POD_GROUPS)}")


def owner_of(kind: str, body: Json, uid: str) -> OwnerFacts:
    """Of a controller that the simulator plays, which makes all its pods at once."""
    facts = OWNERS[kind](body)
    roles = tuple(replace(role, later=None) for role in facts.roles if kind != "StatefulSet")
    return replace(facts, uid=uid, roles=roles, updating=False, stopped=False)


def reference_to(owner: OwnerFacts) -> Json:
    return {
        "ownerReferences": [{"controller": True, "kind": owner.kind, "name": owner.name, "uid": owner.uid}]
    }


def jobs_of(job_set: Json, owner: OwnerFacts) -> Iterator[Json]:
    spec = child(job_set, "spec")
    items = [] if flag(spec, "suspend") else children(spec, "replicatedJobs")
    counts = [count_in(item, "replicas", 1, MAX_PARALLELISM) for item in items]
    if max(sum(counts), owner.size) > MAX_PARALLELISM:
        raise ValueError(f"it has more than {MAX_PARALLELISM:,} Jobs or pods")
    for item, count in zip(items, counts, strict=True):
        role, job = text(item, "name"), child(child(item, "template"), "spec")
        marks = {"jobset-name": owner.name, "jobset-uid": owner.uid, "replicatedjob-name": role}
        labels = {JOB_SET_PREFIX + key: value for key, value in marks.items()}
        for index in range(count):
            yield _part(job_set, owner, f"{role}-{index}", job, labels)


def stateful_sets_of(lws: Json, owner: OwnerFacts) -> Iterator[Json]:
    """For each group, one for its leader and one for its workers."""
    spec = child(lws, "spec")
    templates, groups = child(spec, "leaderWorkerTemplate"), count_in(spec, "replicas", 1, MAX_PARALLELISM)
    if groups * owner.size > MAX_PARALLELISM:
        raise ValueError(f"it has more than {MAX_PARALLELISM:,} pods")
    worker = child(templates, "workerTemplate")
    roles = [("leader", 1, child(templates, "leaderTemplate") or worker), ("worker", owner.size - 1, worker)]
    for group in range(groups):
        for index, (role, pods, template) in enumerate(roles):
            marks = {"name": owner.name, "group-index": str(group), "worker-index": str(index)}
            labels = {LWS_PREFIX + key: value for key, value in marks.items()}
            yield _part(lws, owner, f"{group}-{role}", {"replicas": pods, "template": template}, labels)


def _part(whole: Json, owner: OwnerFacts, suffix: str, spec: Json, labels: Json) -> Json:
    times = {k: v for k, v in annotations_of(whole["metadata"]).items() if k.startswith(_SIMULATED)}
    template = child(spec, "template")
    own = child(template, "metadata")
    template = template | {"metadata": own | {"labels": child(own, "labels") | labels}}
    names = {"name": f"{owner.name}-{suffix}", "namespace": owner.namespace}
    metadata = {**names, "labels": labels, "annotations": times, **reference_to(owner)}
    return {"metadata": metadata, "spec": spec | {"template": template}}
