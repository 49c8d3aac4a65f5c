"""Gangs other than task groups, in every way that one is declared. This also plays their controllers."""

from dataclasses import dataclass

from app.model import names
from app.sandbox import build
from app.sandbox.client import ignoring
from tests.chaos.facts import WHOLE_GANG
from tests.e2e.harness.gangs import AS_GANG
from tests.e2e.harness.operators import COSCHEDULING, JOB_SET, LWS, VOLCANO, CustomResources, resource

JOB_SETS, LEADER_WORKER_SETS = "jobset.x-k8s.io/v1alpha2", "leaderworkerset.x-k8s.io/v1"
_KUEUE = "kueue.x-k8s.io/pod-group-"


def _replicas(kind, name, size):
    owner = build.deployment(name, size) | {"kind": kind}
    owner["spec"] |= {"podManagementPolicy": "Parallel"} if kind == "StatefulSet" else {}
    return owner


def _job_set(name, size):
    role = {"name": "all", "template": {"spec": {"parallelism": size}}}
    return resource(JOB_SETS, "JobSet", name, replicatedJobs=[role])


# Of a name and a size: the object that comes first, and the pods' labels and annotations.
KINDS = {
    "a number": lambda name, size: (None, {}, {names.GANG: str(size)}),
    "Job": lambda name, size: (build.job(name, size), {}, AS_GANG),
    "ReplicaSet": lambda name, size: (_replicas("ReplicaSet", name, size), {}, AS_GANG),
    "StatefulSet": lambda name, size: (_replicas("StatefulSet", name, size), {}, AS_GANG),
    "JobSet": lambda name, size: (_job_set(name, size), {f"{JOB_SET}jobset-name": name}, AS_GANG),
    "LeaderWorkerSet": lambda name, size: (
        resource(LEADER_WORKER_SETS, "LeaderWorkerSet", name, leaderWorkerTemplate={"size": size}),
        {f"{LWS}name": name, f"{LWS}group-index": "0"},
        AS_GANG,
    ),
    "coscheduling": lambda name, size: (
        resource(COSCHEDULING, "PodGroup", name, minMember=size),
        {"scheduling.x-k8s.io/pod-group": name},
        {},
    ),
    "Volcano": lambda name, size: (
        resource(VOLCANO, "PodGroup", name, minMember=size),
        {},
        {"scheduling.k8s.io/group-name": name},
    ),
    "Kueue": lambda name, size: (None, {f"{_KUEUE}name": name}, {f"{_KUEUE}total-count": str(size)}),
}


@dataclass
class _Gang:
    kind: str
    path: str
    size: int
    shape: dict  # of each member
    made: bool = False
    ended: bool = False


class WholeGangs:
    """Every call may fail, so `tend` goes on with whatever is left to do."""

    def __init__(self, client, churn):
        self._client, self._churn = client, churn
        self._custom = CustomResources(client)
        self._gangs = {}

    def define(self):
        for api in (COSCHEDULING, VOLCANO):
            self._custom.define(api, "PodGroup")
        self._custom.define(JOB_SETS, "JobSet")
        self._custom.define(LEADER_WORKER_SETS, "LeaderWorkerSet")

    def add(self, kind, name, path, size, shape):
        self._gangs[name] = _Gang(kind, path, size, shape)
        self.tend()

    def end(self, name):
        self._gangs[name].ended = True
        self.tend()

    def tend(self):
        for name, gang in self._gangs.items():
            if not (gang.made or gang.ended):
                self._make(name, gang)
        for pod in self._churn.pods(lambda pod: pod.whole and self._gangs[pod.app].ended):
            self._churn.delete(pod)

    def _make(self, name, gang):
        source, labels, annotations = KINDS[gang.kind](name, gang.size)
        owners = []
        if gang.kind in ("Job", "ReplicaSet", "StatefulSet"):
            stored = self._client.apply(source)
            reference = {"name": name, "uid": stored["metadata"]["uid"], "controller": True}
            owners.append(reference | {key: source[key] for key in ("apiVersion", "kind")})
        elif source:
            self._custom.apply(source)
        annotations = annotations | {WHOLE_GANG: str(gang.size)}
        for index in range(gang.size):
            with ignoring(409):
                options = {"app": name, "labels": labels, "annotations": annotations, **gang.shape}
                self._churn.submit(gang.path, name=f"{name}-{index}", owners=owners, **options)
        gang.made = True
