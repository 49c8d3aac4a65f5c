"""What a run found. `usher simulate -o json` prints these values as they are, so their names are public.

Times are seconds after the start. Amounts are cores for cpu, bytes for memory, and otherwise whole units.
"""

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal, NamedTuple

CLUSTER = "(cluster)"
NO_QUEUE = "(no queue)"


class Ended(StrEnum):
    FINISHED = "finished"
    STEADY = "steady"  # what is left runs for ever
    STUCK = "stuck"  # what is left waiting can never run
    THRASHING = "thrashing"
    TIME_LIMIT = "time_limit"


@dataclass(frozen=True, slots=True)
class WaitingTimes:
    mean: float
    p50: float
    p95: float
    p99: float
    max: float


@dataclass(frozen=True, slots=True)
class ResourceUse:
    mean: float
    utilisation: float | None  # the mean over the cluster's capacity
    at_end: float
    series: list[float]


@dataclass(frozen=True, slots=True)
class QueueResult:
    """A parent's figures, and the cluster's, are those of all the queues below."""

    queue: str
    kind: Literal["cluster", "parent", "leaf"]
    pods: int  # replacements included, placeholders not
    completed: int
    failed: int
    evicted: int
    running: int  # at the end
    waiting: int  # at the end
    evictions: dict[str, int]  # by cause
    lost_seconds: float  # for which evicted pods had run
    wait: WaitingTimes | None  # of the pods that started
    usage: dict[str, ResourceUse]
    waiting_series: list[float]
    relative_share: float | None
    below_guarantee_seconds: float | None


@dataclass(frozen=True, slots=True)
class Victim:
    at: float
    pod: str
    uid: str
    queue: str
    node: str
    cause: str
    message: str


class JobTimes(NamedTuple):
    """A row of `--jobs`. None is for what never happened."""

    name: str
    queue: str
    arrival: float | None = None
    start: float | None = None  # when its first pod was bound
    end: float | None = None  # when its last pod completed


@dataclass(frozen=True, slots=True)
class Unstarted:
    queue: str
    pods: int
    example: str
    reason: str  # the example's


@dataclass(frozen=True, slots=True)
class Result:
    ended: Ended
    seconds: float
    nodes: int
    capacity: dict[str, float]
    fairness: float | None
    interval: float  # between the points of each series
    queues: list[QueueResult]  # the cluster first, and each parent before its children
    unstarted: list[Unstarted]
    evictions: list[Victim]  # the first few


@dataclass(frozen=True, slots=True)
class Moved:
    """Pods that wait in a queue when the change removes it."""

    queue: str
    to: str
    pods: int


@dataclass(frozen=True, slots=True)
class Comparison:
    change_at: float
    before: Result
    after: Result
    would_evict: list[Victim]  # running at the change, and evicted only if it is made
    would_spare: list[Victim]  # running at the change, and evicted only if it is not
    would_move: list[Moved]
