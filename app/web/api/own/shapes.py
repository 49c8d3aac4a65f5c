"""The documents of /usher/v1. No field is left out. Times are Unix seconds, and `cpu` is in millicores."""

from collections.abc import Iterable
from typing import Generic, Literal, TypeAlias, TypeVar

from typing_extensions import TypedDict

from app.config.partition import QueueState
from app.model.cluster import UnreadableCause
from app.web.observers.history import Sample

Item = TypeVar("Item")
Amounts: TypeAlias = dict[str, int]


class Page(TypedDict, Generic[Item]):
    total: int
    offset: int
    limit: int
    items: Iterable[Item]


class FeatureOff(TypedDict):
    feature: str
    kind: str
    cause: UnreadableCause


class Overview(TypedDict):
    cluster: str
    now: float
    ready: bool
    leading: bool
    problems: list[str]
    featuresOff: list[FeatureOff]
    capacity: Amounts
    used: Amounts
    allocated: Amounts
    pending: Amounts
    nodes: int
    queues: int
    applications: int
    running: int
    waiting: int
    holds: int
    reservations: int
    preemptions: int
    waitingByReason: dict[str, int]


class QueueRow(TypedDict):
    path: str
    name: str
    leaf: bool
    dynamic: bool
    draining: bool
    state: QueueState
    weight: float
    halfLife: float | None  # of its children's and users' usage
    decayedShare: float | None  # null unless its parent has a half-life
    fairShare: float  # what orders it among its siblings, lowest first
    used: Amounts
    guaranteed: Amounts
    max: Amounts
    pending: Amounts
    waiting: int
    applications: int
    runningApplications: int
    maxApplications: int
    children: Iterable["QueueRow"]


class GangProgress(TypedDict):
    kind: str
    name: str
    elastic: int
    evictedWhole: bool
    members: int
    present: int
    withRoom: int
    placeholders: int
    phase: str
    deadline: float | None


class ApplicationRow(TypedDict):
    namespace: str
    id: str
    queue: str
    user: str
    state: str
    submitted: float
    used: Amounts
    pending: Amounts
    pods: int
    running: int
    waiting: int
    waitingPod: str
    message: str
    gang: GangProgress | None  # its oldest
    gangs: list[GangProgress]  # the first few, those that wait first
    gangCount: int


class PodRow(TypedDict):
    namespace: str
    name: str
    application: str
    queue: str
    request: Amounts


class WaitingRow(PodRow):
    priority: int
    since: float
    placeholder: bool
    reason: str
    message: str


class HoldRow(PodRow):
    node: str
    stage: str
    since: float


class ReservationRow(PodRow):
    node: str
    since: float
    cause: str
    victims: list[str]


class PreemptionRow(PodRow):
    at: float
    node: str
    cause: str
    preemptor: str
    message: str


class NodeRow(TypedDict):
    name: str
    schedulable: bool
    capacity: Amounts
    used: Amounts
    held: Amounts
    reserved: Amounts
    pods: int
    taints: list[str]
    holds: list[HoldRow]
    reservations: list[ReservationRow]


class Samples(TypedDict):
    interval: int
    samples: list[Sample]


class LimitFigures(TypedDict):
    kind: Literal["queue", "user", "group"]
    name: str
    queue: str
    requested: Amounts
    used: Amounts
    max: Amounts


class Failure(TypedDict):
    predicate: str
    detail: str
    nodes: int


class NodeFigures(TypedDict):
    total: int
    failures: list[Failure]
    reserved: int


class PlaceInLine(TypedDict):
    position: int
    length: int
    ahead: list[str]
    queuesAhead: list[str]


class Happening(TypedDict):
    at: float
    kind: str
    message: str


class Explanation(PodRow):
    user: str
    priority: int
    since: float
    now: float
    stage: str
    managed: bool
    node: str
    reason: str
    message: str
    limit: LimitFigures | None
    nodes: NodeFigures | None
    gang: GangProgress | None
    reservedNode: str
    line: PlaceInLine | None
    runTime: float | None
    expectedStart: float | None
    expectedStartUnknown: str
    remedies: list[str]
    story: list[Happening]
