"""The core's record of one pod.

waiting --grant--> held --filter--> offered --bind--> binding --> bound
   ^                 |                 |                 |
   +---- lapses -----+-----------------+----- fails -----+
"""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING

from app.core.base.journal import Ending, Entry
from app.model.pod import PodFacts
from app.model.refusals import Refusal

if TYPE_CHECKING:
    from app.core.records.application import Application
    from app.core.records.asks import Ask


class Stage(StrEnum):
    WAITING = "waiting"
    HELD = "held"
    OFFERED = "offered"
    BINDING = "binding"
    BOUND = "bound"


_HOLDING = (Stage.HELD, Stage.OFFERED)


@dataclass(slots=True, eq=False)
class Pod:
    facts: PodFacts
    since: float  # when it began to wait, and once bound, when that was seen
    app: Application | None = None  # None for a pod in no queue
    required_node: str = ""  # set for a verified DaemonSet pod of a served scheduler
    lasting: bool = False  # a DaemonSet or static pod: it never frees its room
    stage: Stage = Stage.WAITING
    node: str = ""  # where it takes room, from its hold on
    gone: bool = False

    # Until it is bound.
    ask: Ask | None = None
    set_aside: Refusal | None = None  # why it has no ask
    story: list[Entry] | None = None
    stand_in: bool = False  # for a placeholder that does not exist yet
    create_at: float = 0.0  # when that placeholder may next be asked for
    turned_away: bool = False  # filter refused it, which the watch may not show yet
    woken: bool = False  # the wake mark was sent, which the watch may not show yet
    vetoed: bool = False  # the preempt webhook said no, for a reason that may pass
    ungated: bool = False  # the gate's removal is under way
    nominated: str = ""  # the node that Usher nominated for it
    doubted: bool = False  # an earlier process may still be binding it
    touched_at: float = 0.0  # when it was last held or offered
    in_line_since: float = 0.0  # the scheduler's last attempt that Usher knows of, or the gate's removal
    due_at: float | None = None  # the scheduler refused it, and must come back by then
    bind_called_at: float | None = None  # a bind call waits for an answer
    fencing: bool = False  # the outcome of its Binding is unknown
    attempts: int = 0  # at posting its Binding or, for a stand-in, at creating it

    # Once bound.
    leaving: bool = False  # terminating, or chosen as a victim
    ending: Ending | None = None  # set once Usher has had it evicted or deleted
    spared_until: float = 0.0  # its eviction was refused

    @property
    def has_hold(self) -> bool:
        return self.stage in _HOLDING

    @property
    def is_gated(self) -> bool:
        return self.facts.gated and not self.ungated

    @property
    def is_placeholder(self) -> bool:
        return self.facts.gang.placeholder
