"""The objects that give a gang its size: the owners of pods, and other systems' PodGroups."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from app.model.gang import TaskGroup

# Kinds, as messages name them. Any other owner's is `Kind.group`, so Volcano's Job is not taken for a Job.
JOB = "Job"
JOB_SET = "JobSet"
LEADER_WORKER_SET = "LeaderWorkerSet"
STATEFUL_SET = "StatefulSet"
REPLICA_SET = "ReplicaSet"
MPI_JOB = "MPIJob.kubeflow.org"
COSCHEDULING = "coscheduling PodGroup"
VOLCANO = "Volcano PodGroup"
POD_GROUP = "PodGroup"
WORKLOAD = "Workload"
KUEUE = "Kueue pod group"  # no object: each pod has the size
TASK_GROUPS = "task groups"  # of an application
APPLICATION = "application"  # of pods that have no owner

MARKED_AS_WHOLE = (JOB_SET, LEADER_WORKER_SET)  # a mark in one template counts for the pods of all

# Where each kind is read, as kubectl takes it.
OWNER_APIS = {
    JOB: "jobs.batch",
    JOB_SET: "jobsets.jobset.x-k8s.io",
    LEADER_WORKER_SET: "leaderworkersets.leaderworkerset.x-k8s.io",
    STATEFUL_SET: "statefulsets.apps",
    REPLICA_SET: "replicasets.apps",
}
POD_GROUP_APIS = {
    COSCHEDULING: "podgroups.scheduling.x-k8s.io",
    VOLCANO: "podgroups.scheduling.volcano.sh",
    POD_GROUP: "podgroups.scheduling.k8s.io",
    WORKLOAD: "workloads.scheduling.k8s.io",
}


class ObjectName(NamedTuple):
    namespace: str
    kind: str
    name: str


@dataclass(frozen=True, slots=True)
class OwnerRole:
    """One pod template of an owner."""

    name: str
    pods: int  # of each of its Jobs, in a JobSet
    jobs: int = 1
    later: TaskGroup | None = None  # their shape, if they are made only once other pods run


@dataclass(frozen=True, slots=True)
class OwnerFacts:
    uid: str
    namespace: str
    kind: str
    name: str
    size: int = 0  # the pods that it still has to run at once; of one group, for a LeaderWorkerSet
    width: int = 0  # the same, before any had finished
    stopped: bool = False  # suspended, finished or being deleted
    updating: bool = False  # pods of an older template still run
    queue: str = ""  # its own queue label
    parent: str = ""  # the UID of its controller
    role: str = ""  # a Job's in its JobSet
    roles: tuple[OwnerRole, ...] = ()  # empty if it has one template, and makes all its pods at once
    marked: bool = False  # one of several templates asks for a gang, which then takes in the others
    active_deadline: float | None = None  # a Job's, in seconds from `started`
    started: float | None = None


@dataclass(frozen=True, slots=True)
class PodGroupFacts:
    namespace: str
    kind: str
    name: str
    size: int = 0  # below two it is no gang
    roles: Mapping[str, int] = field(default_factory=dict)  # Volcano's minTaskMember
    parts: Mapping[str, int] = field(default_factory=dict)  # the size of each of a Workload's groups
    queue: str = ""
    phase: str = ""  # Volcano's
