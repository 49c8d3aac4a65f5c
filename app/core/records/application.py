"""An application: pods that share an id, and so a queue and a user."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING

from app.core.records.accounts import Account
from app.core.records.gang import Gang
from app.core.records.queue import Queue
from app.model.counts import Counts
from app.model.pod import PodFacts, Receipt, Submission
from app.model.refusals import Unplaced
from app.model.resources import Tally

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


@dataclass(slots=True, eq=False)
class Application:
    # Written by `intake`.
    namespace: str
    id: str
    submission: Submission  # of its first pod
    submitted: float
    originator: str = ""  # the UID of its first pod
    unplaced: Unplaced | None = None  # why it has no queue, or only the recovery queue
    last_queue: str = ""  # the path of its queue, once it has finished
    lane_terms: object = None  # what its pods' lanes were chosen by
    states: list[tuple[float, AppState]] = field(default_factory=list)

    # Written by `books`.
    queue: Queue | None = None
    accounts: tuple[Account, ...] = ()
    pods: dict[Pod, None] = field(default_factory=dict)  # the real ones
    placeholders: dict[Pod, None] = field(default_factory=dict)
    used: Tally = field(default_factory=Tally)
    leaving: Tally = field(default_factory=Tally)
    promised: Tally = field(default_factory=Tally)
    pending: Tally = field(default_factory=Tally)
    priorities: Counts[int] = field(default_factory=Counts)  # of its waiting pods
    pods_in_doubt: int = 0
    has_run: bool = False
    counted: bool = False  # against `maxapplications`

    # Written by `ordering`.
    asks: dict[Ask, None] = field(default_factory=dict)  # those in a lane
    lanes: dict[Lane, None] = field(default_factory=dict)  # those that it has to itself

    gang: Gang | None = None  # written by `gangs`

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
