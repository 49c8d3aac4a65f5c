"""The documents of /usher/v1. No field is left out. Times are Unix seconds, and `cpu` is in millicores."""

from collections.abc import Iterable
from typing import Generic, Literal, TypeAlias, TypeVar

from typing_extensions import TypedDict

from app.config.partition import QueueState
from app.model.cluster import UnreadableCause
from app.web.api.health import Notice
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


class FlavorRow(TypedDict):
    name: str  # by which it stands among resources
    resource: str


class PartRow(TypedDict):
    """Every pod that has not finished is in one of three parts."""

    name: str  # queues, rejected or no_queue
    running: int
    starting: int  # they have a hold
    waiting: int
    used: Amounts
    pending: Amounts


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
    staleSince: float | None  # when the API server was last heard from, if that is too long ago
    notices: list[Notice]
    parts: list[PartRow]
    usable: Amounts
    nodesByState: dict[str, int]
    queuesInTrouble: int
    flavors: list[FlavorRow]


class TroubleRow(TypedDict):
    kind: str  # max, limit, guarantee or paused
    resource: str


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
    troubles: list[TroubleRow]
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
    gang: GangProgress | None  # the first of `gangs`
    gangs: list[GangProgress]  # the first few, those that wait first
    gangCount: int
    finished: float | None  # `message` then says why it failed or was rejected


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
    flavors: list[str]
    holds: list[HoldRow]
    reservations: list[ReservationRow]
    state: str  # ready, not_ready or cordoned


class BoundRow(PodRow):
    since: float
    terminating: bool


class NodeDetail(NodeRow):
    labels: dict[str, str]
    bound: Iterable[BoundRow]


class SpanRow(TypedDict):
    """The pods of one application that are in one state."""

    namespace: str
    application: str
    queue: str
    state: str  # running, reserved or waiting
    pod: str  # one of them
    pods: int
    request: Amounts
    nodes: int  # that they run on, or have reserved
    start: float | None  # of the first; expected, unless they run
    startUnknown: str
    end: float | None  # of the last, by their run times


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
    neverFits: bool  # the request alone is above the max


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
    reasons: list[str]


class Happening(TypedDict):
    at: float
    kind: str
    message: str


class EvictionFigures(TypedDict):
    at: float
    cause: str
    preemptor: str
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
    terminating: bool
    eviction: EvictionFigures | None


class UsageRow(TypedDict):
    queue: str  # these three are empty unless `by` names them
    user: str
    day: str
    hours: dict[str, float]
    estimated: bool  # it has an equal part of days that were merged


class Usage(TypedDict):
    by: list[str]
    firstDay: str
    lastDay: str
    since: float  # nothing is known of the time before
    asOf: float
    savedAt: float | None
    problem: str  # why it is not saved
    merged: list[str]
    units: dict[str, str]
    total: dict[str, float]
    rows: Iterable[UsageRow]
