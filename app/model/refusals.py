"""Why a pod cannot start now, with the figures. `wording.py` turns these into sentences."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal, NamedTuple, TypeAlias

from app.model.resources import Resources


class Predicate(StrEnum):
    """The stock plugins, by their own names and in their own order."""

    NODE_UNSCHEDULABLE = "NodeUnschedulable"
    NODE_NAME = "NodeName"
    TAINT_TOLERATION = "TaintToleration"
    NODE_AFFINITY = "NodeAffinity"
    NODE_PORTS = "NodePorts"
    NODE_RESOURCES_FIT = "NodeResourcesFit"
    VOLUME_RESTRICTIONS = "VolumeRestrictions"
    NODE_VOLUME_LIMITS = "NodeVolumeLimits"
    VOLUME_BINDING = "VolumeBinding"
    VOLUME_ZONE = "VolumeZone"
    POD_TOPOLOGY_SPREAD = "PodTopologySpread"
    INTER_POD_AFFINITY = "InterPodAffinity"
    DYNAMIC_RESOURCES = "DynamicResources"
    FLAVOR = "Flavor"  # Usher's own


@dataclass(frozen=True, slots=True)
class PredicateFailure:
    predicate: Predicate
    detail: str  # short, and the same for nodes that fail alike: "insufficient cpu"
    eviction_helps: bool = False


@dataclass(frozen=True, slots=True)
class NodeNotFound:
    node: str


@dataclass(frozen=True, slots=True)
class PodNotFound:
    pod: str


# Why the other flavors that it could run on will not do either, each by its name.
Alternatives: TypeAlias = tuple[tuple[str, "Refusal"], ...]


class LimitOwner(NamedTuple):
    """A queue's own limits, or those that it sets for a user or a group."""

    queue: str
    kind: Literal["queue", "user", "group"] = "queue"
    name: str = ""


@dataclass(frozen=True, slots=True)
class OverQuota:
    """Each figure covers only the resources that do not fit."""

    owner: LimitOwner
    requested: Resources
    used: Resources
    limit: Resources
    alternatives: Alternatives = field(default=(), kw_only=True)


@dataclass(frozen=True, slots=True)
class TooLargeForQuota:
    """It would not fit even if nothing else ran."""

    owner: LimitOwner
    requested: Resources
    limit: Resources
    members: int = 1
    alternatives: Alternatives = field(default=(), kw_only=True)


@dataclass(frozen=True, slots=True)
class TooManyApplications:
    owner: LimitOwner
    running: int
    limit: int


@dataclass(frozen=True, slots=True)
class QuotaKept:
    """The free quota is reserved for an ask that is ahead."""

    owner: LimitOwner
    pod: str
    due: float | None  # when that is expected to start


@dataclass(frozen=True, slots=True)
class RunTimeTooLong:
    queue: str
    declared: float
    limit: float


@dataclass(frozen=True, slots=True)
class DomainShortfall:
    """The topology domain that comes closest to taking an ask which requires one."""

    label: str
    name: str  # empty if no node has the label
    is_home: bool = False  # its gang runs there, so no other will do
    too_small: bool = False  # none would take it even if empty
    reserved: int = 0  # domains that would take it but for reservations
    unlabelled: int = 0  # nodes


@dataclass(frozen=True, slots=True)
class QueuePaused:
    queue: str  # the pod's leaf, or the ancestor whose state it has


@dataclass(frozen=True, slots=True)
class QueueClosed:
    queue: str  # likewise


@dataclass(frozen=True, slots=True)
class NoRoom:
    request: Resources  # of the first member that found no node
    nodes: int
    failures: Mapping[PredicateFailure, int]  # how many nodes fail in each way
    kept: int = 0  # nodes that would fit but for reservations
    members: int = 1
    members_with_room: int = 0
    domain: DomainShortfall | None = None  # if set, the figures above are of its nodes
    flavor: str = field(default="", kw_only=True)  # that all this is of, if there are alternatives
    alternatives: Alternatives = field(default=(), kw_only=True)


class TopologyMistake(StrEnum):
    UNKNOWN_LEVEL = "unknown_level"
    LEVELS_DIFFER = "levels_differ"


@dataclass(frozen=True, slots=True)
class TopologyMisdeclared:
    cause: TopologyMistake
    named: tuple[str, ...]
    levels: tuple[str, ...]  # the partition's


@dataclass(frozen=True, slots=True)
class PastLimit:
    """A part of the pod is larger than `pod_limits.py` allows."""

    what: str
    count: int
    limit: int


@dataclass(frozen=True, slots=True)
class RequiredNodeBlocked:
    node: str
    cause: "PredicateFailure | NodeNotFound | RoomKept"


@dataclass(frozen=True, slots=True)
class RoomKept:
    """The node's free room is held or reserved for other pods."""


@dataclass(frozen=True, slots=True)
class OtherNode:
    """The pod is meant for another node than this one."""

    node: str


@dataclass(frozen=True, slots=True)
class AwaitingVictims:
    nodes: tuple[str, ...]
    victims: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class RoomContested:
    """It could preempt, but a pending pod of another scheduler would take the room."""

    pod: str
    scheduler: str
    node: str


@dataclass(frozen=True, slots=True)
class RoomTaken:
    """A pod of another scheduler took room that was freed for the queue, which pauses its evictions."""

    pod: str
    scheduler: str
    node: str
    queue: str
    seconds: float


@dataclass(frozen=True, slots=True)
class MissingClaim:
    claim: str


class ClaimProblem(StrEnum):
    NO_CLASS = "no_class"
    NOT_BOUND = "not_bound"  # and it is not one that the scheduler binds
    NO_VOLUME = "no_volume"
    VOLUME_LOST = "volume_lost"


@dataclass(frozen=True, slots=True)
class UnusableClaim:
    claim: str
    problem: ClaimProblem
    about: str = ""  # the storage class, or the lost volume


class DeviceProblem(StrEnum):
    NO_CLAIM = "no_claim"  # or it is being deleted
    NO_TEMPLATE = "no_template"
    NO_CLASS = "no_class"


@dataclass(frozen=True, slots=True)
class UnusableDeviceClaim:
    claim: str  # its name in the pod
    problem: DeviceProblem
    about: str  # the object that is missing


@dataclass(frozen=True, slots=True)
class Unplaced:
    """Placement gave the application no queue."""

    application: str
    user: str
    causes: tuple[str, ...]  # what each rule found


@dataclass(frozen=True, slots=True)
class QueueOverridden:
    """Not a refusal, but a part of any explanation: the pod is in its application's queue, not its own."""

    named: str
    application: str
    queue: str
    user: str


@dataclass(frozen=True, slots=True)
class AwaitingGang:
    members: int
    present: int
    with_room: int = 0
    placeholders: bool = True  # whether they will stand in for all who are missing


@dataclass(frozen=True, slots=True)
class AwaitingGangSource:
    """The owner or the PodGroup that gives the gang its size does not exist, or runs nothing."""

    kind: str
    name: str
    stopped: bool = False


class GangMistake(StrEnum):
    BAD_SIZE = "bad_size"
    NO_OWNER = "no_owner"
    UNSIZED_OWNER = "unsized_owner"
    TOO_MANY = "too_many"
    SIZES_DIFFER = "sizes_differ"
    QUEUES_DIFFER = "queues_differ"


@dataclass(frozen=True, slots=True)
class GangMisdeclared:
    cause: GangMistake
    detail: str = ""


@dataclass(frozen=True, slots=True)
class GangRefused:
    problem: str


@dataclass(frozen=True, slots=True)
class GangBeingEvicted:
    """The pod would replace a member of a gang that is being evicted whole."""


@dataclass(frozen=True, slots=True)
class TooManyPlaceholders:
    """Its gang's placeholders would pass a limit on those that lack room."""

    needed: int
    waiting: int  # those of other gangs
    limit: int
    queue: str = ""  # empty for the limit on the whole cluster


class Lapse(StrEnum):
    REFUSED = "refused"  # the scheduler tried the pod and refused it
    IGNORED = "ignored"  # the scheduler did not come for it
    NODE_NOT_OFFERED = "node_not_offered"
    BIND_FAILED = "bind_failed"
    PLACEHOLDER_REFUSED = "placeholder_refused"
    EXPIRED = "expired"


@dataclass(frozen=True, slots=True)
class BackingOff:
    cause: Lapse
    pod: str  # whose hold lapsed: in a gang it may be another member
    seconds: float


@dataclass(frozen=True, slots=True)
class StockRefusal:
    """The scheduler refuses a pod for a cause that has wasted a hold already."""

    cause: str
    pod: str  # in a gang it may be another member
    confirmed: bool = True  # else it is only like a pod that was refused, and the scheduler is being asked


class Doubt(StrEnum):
    UNCHECKED = "unchecked"  # it uses something that Usher has no predicate for
    UNREADABLE = "unreadable"  # Usher cannot read a kind that its claims depend on
    REFUSED = "refused"  # the scheduler gave a reason that Usher cannot check


@dataclass(frozen=True, slots=True)
class CannotTell:
    """Why nobody is evicted for a pod. It stands beside the pod's refusal."""

    pod: str
    doubt: Doubt
    about: str


@dataclass(frozen=True, slots=True)
class OtherGates:
    gates: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class AwaitingTurn:
    queue: str


@dataclass(frozen=True, slots=True)
class BindFailed:
    problem: str


@dataclass(frozen=True, slots=True)
class NotActing:
    standby: bool  # else still reading the cluster


Refusal = (
    PredicateFailure
    | NodeNotFound
    | PodNotFound
    | OverQuota
    | TooLargeForQuota
    | TooManyApplications
    | QuotaKept
    | RunTimeTooLong
    | QueuePaused
    | QueueClosed
    | NoRoom
    | PastLimit
    | RequiredNodeBlocked
    | RoomKept
    | OtherNode
    | AwaitingVictims
    | RoomContested
    | RoomTaken
    | MissingClaim
    | UnusableClaim
    | UnusableDeviceClaim
    | Unplaced
    | AwaitingGang
    | AwaitingGangSource
    | GangMisdeclared
    | TopologyMisdeclared
    | GangRefused
    | GangBeingEvicted
    | TooManyPlaceholders
    | BackingOff
    | StockRefusal
    | OtherGates
    | AwaitingTurn
    | BindFailed
    | NotActing
)
