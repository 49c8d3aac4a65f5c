"""What Usher keeps of a pod. There may be 150,000, so equal parts are shared between them."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple, Self

from msgspec import Struct, structs

from app.model.constraints import UNCONSTRAINED, Constraints
from app.model.devices import ClaimNeed, DeviceNeeds, PodClaim
from app.model.gang import GangFault, GangOutcome, GangRef, GangSpec
from app.model.refusals import PastLimit
from app.model.resources import Resources
from app.model.topology import TopologyRequest


class User(NamedTuple):
    name: str = "nobody"
    groups: tuple[str, ...] = ("nobody",)


class Submission(NamedTuple):
    """What a pod's labels and annotations ask for. Empty means not given."""

    app_id: str = ""  # as written: the core generates missing ids and expands `-uniqueautogen`
    queue: str = ""
    user: User = User()
    conflict: str = ""  # says which labels and annotations disagree, if any do


class Receipt(NamedTuple):
    """The account that a bound pod was charged to, as its Binding recorded."""

    queue: str
    app_id: str
    user: User
    submitted: float
    originator: bool
    backfilled_for: float | None = None  # the run time on which it passed a reservation


class FailedAttempt(NamedTuple):
    """A `PodScheduled=False` condition that a scheduling attempt left. Being gated is not one."""

    fingerprint: int  # of its reason and message
    by_usher: bool
    cause: str = ""  # the scheduler's reasons that Usher has no predicate for, without counts and names
    storage_cause: str = ""  # likewise, those that Usher can check only with the optional rights on storage
    device_cause: str = ""  # and those that it can check only where it can judge the pod's device claims


class GangMarks(NamedTuple):
    spec: GangSpec | GangFault | None = None
    group: str = ""
    placeholder: bool = False
    deadline: float | None = None
    outcome: GangOutcome | None = None
    ref: GangRef | None = None
    topology: TopologyRequest | None = None
    evicted: tuple[str, int] | None = None  # Usher began to evict its gang: why, and how many pods ran


class PodFacts(Struct, frozen=True, gc=False):
    """Not a NamedTuple like its parts: this is smaller, quicker to read, and spares the collector."""

    uid: str
    namespace: str
    name: str
    created: float
    request: Resources  # `pods: 1` included, zero amounts left out
    version: str = ""  # metadata.resourceVersion, the precondition of its Binding; empty once it is bound
    labels: Mapping[str, str] = MappingProxyType({})
    scheduler_name: str = ""
    node_name: str = ""
    constraints: Constraints = UNCONSTRAINED
    claims: tuple[str, ...] = ()  # PersistentVolumeClaims, those of ephemeral volumes included
    unchecked: tuple[str, ...] = ()  # what it uses that the stock filters check, and Usher's do not
    device_claims: tuple[PodClaim, ...] = ()
    devices: DeviceNeeds | None = None  # set by the core, which then counts devices in `request` too

    submission: Submission = Submission()
    receipt: Receipt | None = None  # read on bound pods only
    gang: GangMarks = GangMarks()

    priority: int = 0
    priority_class: str = ""
    leaf_priority: int = 0  # from the annotation
    leaf_priority_fault: str = ""  # why that annotation is of no use
    may_preempt: bool = True  # false for `preemptionPolicy: Never`
    allows_preemption: bool | None = None  # the pod's own annotation, if it has one

    owner: str = ""  # the UID of its controller, or of the pod that a placeholder was made for
    owner_kind: str = ""
    run_time: float | None = None  # seconds, from the annotation
    run_time_fault: str = ""  # why that annotation is of no use
    active_deadline: float | None = None  # seconds
    endless: bool = False  # `restartPolicy: Always`: it never ends by itself

    daemon_set: str = ""  # the UID in its DaemonSet owner reference; the core verifies it
    pinned_node: str = ""  # the one node that its required affinity names by `metadata.name`
    static: bool = False  # a kubelet's mirror pod
    replica: bool = False  # a ReplicaSet, StatefulSet or ReplicationController controls it

    gated: bool = False  # by Usher's gate
    shown: bool = False  # Usher has marked it `Unschedulable`, for autoscalers
    other_gates: tuple[str, ...] = ()
    failed_attempt: FailedAttempt | None = None
    woken: bool = False  # carries the wake annotation
    nominated_node: str = ""

    started: float | None = None  # when the kubelet took it up, or else when it was bound
    running: bool = False
    finished: bool = False  # Succeeded or Failed
    ended: float | None = None  # when the last container of a finished pod stopped
    deleted_at: float | None = None  # metadata.deletionTimestamp: when its grace period ends
    preempted_by: str = ""  # the scheduler that has marked it as a victim

    past_limit: PastLimit | None = None  # the part that is too large is then cut short or left out

    @property
    def full_name(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def shared_claims(self) -> list[ClaimNeed]:
        """The device claims that it names, each once."""
        return list({n.key: n for n in self.devices.claims if n.shared}.values()) if self.devices else []

    def _replace(self, **changes: Any) -> Self:
        return structs.replace(self, **changes)

    def as_written(self) -> "PodFacts":
        """Without what the core has worked out about its devices."""
        return self._replace(request=self.devices.written, devices=None) if self.devices else self
