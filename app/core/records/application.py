"""An application: pods that share an id, and so a queue and a user."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING, NamedTuple

from app.core.records.gang import Gang
from app.core.records.queues.accounts import Account
from app.core.records.queues.meters import UsageMeter
from app.core.records.queues.queue import Queue
from app.model.counts import Counts
from app.model.pod import PodFacts, Receipt, Submission
from app.model.refusals import Unplaced
from app.model.resources import Tally

if TYPE_CHECKING:
    from app.core.records.asks import Ask, Lane
    from app.core.records.pod import Pod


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


class Tenant(NamedTuple):
    """What pods must have in common to share a generated id."""

    namespace: str
    user: str
    groups: tuple[str, ...]
    queue: str  # empty if no rule gives one
    named_queue: str  # tells apart those that have none

    @classmethod
    def of(cls, namespace: str, submission: Submission, queue: str) -> Tenant:
        name, groups = submission.user
        return cls(namespace, name, tuple(sorted(groups)), queue, "" if queue else submission.queue)


@dataclass(slots=True, eq=False)
class Application:
    # Written by `intake`.
    namespace: str
    id: str
    submission: Submission  # of its first pod
    submitted: float
    generated: bool = False  # its id is not one that users chose
    tenant: Tenant | None = None  # set if it is generated
    vetted: Submission | None = None  # one that the rules in force place as they do the application
    originator: str = ""  # the UID of its first pod
    unplaced: Unplaced | None = None  # why it has no queue, or only the recovery queue
    last_queue: str = ""  # the path of its queue, once it has finished
    gave_up: str = ""  # why its gang did
    lane_terms: object = None  # what its pods' lanes were chosen by
    auto_gangs: bool = False  # its queue's property, as its pods were last grouped by
    states: list[tuple[float, AppState]] = field(default_factory=list)

    # Written by `books`.
    queue: Queue | None = None
    accounts: tuple[Account, ...] = ()
    meters: tuple[UsageMeter, ...] = ()
    user_meter: UsageMeter | None = None  # the one of those that orders users in its leaf
    pods: dict[Pod, None] = field(default_factory=dict)  # the real ones
    placeholders: dict[Pod, None] = field(default_factory=dict)
    gangs: dict[Gang, None] = field(default_factory=dict)
    used: Tally = field(default_factory=Tally)
    leaving: Tally = field(default_factory=Tally)
    promised: Tally = field(default_factory=Tally)
    endless: Tally = field(default_factory=Tally)
    pending: Tally = field(default_factory=Tally)
    priorities: Counts[int] = field(default_factory=Counts)  # of its waiting pods
    pods_in_doubt: int = 0
    has_run: bool = False
    counted: bool = False  # against `maxapplications`

    # Written by `ordering`.
    asks: dict[Ask, None] = field(default_factory=dict)  # those in a lane
    lanes: dict[Lane, None] = field(default_factory=dict)  # those that it has to itself

    @property
    def state(self) -> AppState:
        return self.states[-1][1]

    @property
    def is_idle(self) -> bool:
        return not (self.pods or self.placeholders)

    @property
    def gang(self) -> Gang | None:
        """Its oldest gang, for readers that know only one."""
        return next((gang for gang in self.gangs if not gang.is_dormant), None)

    def members(self) -> list[Pod]:
        """Everything that is on its books: real pods, placeholders and stand-ins."""
        return [*self.pods, *self.placeholders, *(pod for gang in self.gangs for pod in gang.stand_ins)]

    def receipt(self, pod: PodFacts) -> Receipt | None:
        if self.queue is None:
            return None
        return Receipt(
            self.queue.path, self.id, self.submission.user, self.submitted, pod.uid == self.originator
        )
