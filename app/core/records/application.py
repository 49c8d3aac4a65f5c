"""An application, and its gang if it declares one."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING, NamedTuple

from app.core.records.accounts import Account
from app.core.records.queue import Queue
from app.model.gang import GangOutcome, GangSpec
from app.model.pod import PodFacts, Receipt, Submission
from app.model.refusals import TooLargeForQuota, Unplaced
from app.model.resources import Resources, Tally

if TYPE_CHECKING:
    from app.core.records.asks import Ask, Lane
    from app.core.records.pod import Pod

_UNIQUE_SUFFIX = "-uniqueautogen"
_LABEL_LENGTH = 63


class AppState(StrEnum):
    NEW = "New"
    ACCEPTED = "Accepted"
    RESERVING = "Reserving"
    RESUMING = "Resuming"
    RUNNING = "Running"
    COMPLETING = "Completing"
    COMPLETED = "Completed"
    FAILING = "Failing"
    FAILED = "Failed"
    REJECTED = "Rejected"


class GangNews(NamedTuple):
    topic: Hashable  # the originator gets an event when this changes
    text: str
    is_final: bool


@dataclass(slots=True, eq=False)
class Gang:
    spec: GangSpec
    changed_at: float  # when a real pod last came or went
    outcome: GangOutcome | None = None
    failure: tuple[str, str] | None = None  # a Hard gang that gave up: the reason and the message
    too_large: TooLargeForQuota | None = None
    ask: Ask | None = None
    roster: list[Pod] = field(default_factory=list)  # who fills each place: a member or its substitute
    stand_ins: dict[Pod, None] = field(default_factory=dict)
    deadline: float | None = None
    would_preempt: bool = False  # so its placeholders are made, even before its clock starts
    stored: set[tuple[str, str]] = field(default_factory=set)  # annotations asked for: the UID and the key
    sent_to_bind: set[Pod] = field(default_factory=set)  # by the scheduler, since the last grant
    alarm: float | None = None
    news: GangNews | None = None  # the latest obstacle
    reported: Hashable = None  # the topic of the last event
    reported_at: float = 0.0
    replaced: Counter[str] = field(default_factory=Counter)  # placeholders, by group
    timed_out: Counter[str] = field(default_factory=Counter)

    @property
    def assembling(self) -> bool:
        return self.outcome is None and self.failure is None

    @property
    def size(self) -> int:
        return sum(group.min_member for group in self.spec.groups)

    @property
    def request(self) -> Resources:
        result = Tally()
        for group in self.spec.groups:
            result.add(group.request, group.min_member)
        return result


@dataclass(slots=True, eq=False)
class Application:
    namespace: str
    id: str
    submission: Submission  # of its first pod
    submitted: float
    originator: str = ""  # the UID of its first pod

    queue: Queue | None = None
    accounts: tuple[Account, ...] = ()
    unplaced: Unplaced | None = None  # why it has no queue, or only the recovery queue
    last_queue: str = ""  # the path of its queue, once it has finished
    lane_terms: object = None  # what its pods' lanes were chosen by

    pods: dict[Pod, None] = field(default_factory=dict)  # the real ones
    placeholders: dict[Pod, None] = field(default_factory=dict)
    asks: dict[Ask, None] = field(default_factory=dict)  # those in a lane
    lanes: dict[Lane, None] = field(default_factory=dict)  # those that it has to itself
    gang: Gang | None = None

    used: Tally = field(default_factory=Tally)
    leaving: Tally = field(default_factory=Tally)
    promised: Tally = field(default_factory=Tally)
    pending: Tally = field(default_factory=Tally)
    priorities: dict[int, int] = field(default_factory=dict)  # of its waiting pods
    doubts: int = 0
    has_run: bool = False
    counted: bool = False  # against `maxapplications`

    states: list[tuple[float, AppState]] = field(default_factory=list)

    @property
    def state(self) -> AppState:
        return self.states[-1][1]

    @property
    def is_assembling(self) -> bool:
        return self.gang is not None and self.gang.assembling

    def members(self) -> list[Pod]:
        """Everything that is on its books: real pods, placeholders and stand-ins."""
        return [*self.pods, *self.placeholders, *(self.gang.stand_ins if self.gang else ())]

    def receipt(self, pod: PodFacts) -> Receipt | None:
        if self.queue is None:
            return None
        return Receipt(
            self.queue.path, self.id, self.submission.user, self.submitted, pod.uid == self.originator
        )


def application_id(pod: PodFacts, *, unique: bool) -> str:
    if pod.receipt:
        return pod.receipt.app_id
    written = pod.submission.app_id
    if written.endswith(_UNIQUE_SUFFIX):
        return f"{written.removesuffix(_UNIQUE_SUFFIX)}-{pod.uid}"
    if written:
        return written
    generated = f"{pod.namespace[:26]}-{pod.uid}" if unique else f"yunikorn-{pod.namespace}-autogen"
    return generated[:_LABEL_LENGTH]
