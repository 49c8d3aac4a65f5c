"""The core's record of one pod.

waiting --grant--> held --filter--> offered --bind--> binding --> bound
   ^                 |                 |                 |
   +---- lapses -----+-----------------+----- fails -----+
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING

from app.core.base.journal import Ending, Entry
from app.core.records.run_time import UNKNOWN, RunTime
from app.model.devices import ClaimNeed
from app.model.flavors import Flavoring
from app.model.pod import PodFacts
from app.model.refusals import Refusal
from app.model.resources import Resources
from app.model.topology import TopologyRequest

if TYPE_CHECKING:
    from app.core.records.application import Application
    from app.core.records.asks import Ask
    from app.core.records.gang import Gang
    from app.core.records.queues.queue import Queue


class Stage(StrEnum):
    WAITING = "waiting"
    HELD = "held"
    OFFERED = "offered"
    BINDING = "binding"
    BOUND = "bound"


_HOLDING = (Stage.HELD, Stage.OFFERED)


@dataclass(slots=True)
class Nomination:
    """What Usher last wrote as a pod's nominated node. Written by `holds`."""

    sent: str | None = None
    sent_at: float = 0.0
    next_check: float = 0.0
    had_plan: bool = False  # in this process


@dataclass(slots=True)
class Progress:
    """A pod's dealings with the stock scheduler and the API server until it is bound. Written by `holds`."""

    filter_refused: bool = False  # which the watch may not show yet
    woken: bool = False  # the wake mark was sent, which the watch may not show yet
    vetoed: bool = False  # the preempt webhook said no, for a reason that may pass
    passed_filters: bool = False  # since its last refusal, whatever its condition still says
    could_preempt: bool = False  # the scheduler has proposed victims for it
    ungated: bool = False  # the gate's removal is under way
    shown: bool | None = None  # to autoscalers, where Usher has written that and the watch may lag
    nominated: str = ""  # its held node, which the scheduler's sample lacked
    nomination: Nomination | None = None
    touched_at: float = 0.0  # when it was last held or offered
    awaited_since: float = 0.0  # its first hold since the scheduler's last sign of life
    in_line_since: float = 0.0  # the scheduler's last attempt that Usher knows of, or the gate's removal
    due_at: float | None = None  # the scheduler refused it, and must come back by then
    bind_called_at: float | None = None  # a bind call waits for an answer
    conflicts: int = 0  # of its Binding, since that call
    is_backfill: bool = False  # only its run time gets it past a reservation
    fencing: bool = False  # the outcome of its Binding is unknown


class _Settled(Progress):
    """The one that all bound pods share. Each field keeps its first value, and later writes are dropped."""

    __slots__ = ()

    def __setattr__(self, name: str, value: object) -> None:
        if not hasattr(self, name):
            super().__setattr__(name, value)


SETTLED: Progress = _Settled()


@dataclass(slots=True)
class StandIn:
    """A placeholder that does not exist yet. Written by `gangs`."""

    create_at: float = 0.0  # when it may next be asked for
    failures: int = 0  # to create it


@dataclass(slots=True, eq=False)
class Pod:
    # Written by `books`.
    facts: PodFacts
    since: float  # when it began to wait, and once bound, when that was seen
    app: Application | None = None  # None for a pod in no queue
    gang: Gang | None = None
    required_node: str = ""  # set for a verified DaemonSet pod of a served scheduler
    permanent: bool = False  # a DaemonSet or static pod: it never frees its room
    stand_in: StandIn | None = None
    stage: Stage = Stage.WAITING
    node: str = ""  # where it takes room, from its hold on
    leaving: bool = False  # terminating, or chosen as a victim
    ending: Ending | None = None  # set once Usher has had it evicted or deleted
    in_doubt: bool = False  # an earlier process may still be binding it
    run_time: RunTime = UNKNOWN
    charge: Resources = field(init=False)  # as booked; what it needs of a node is `facts.request`
    flavoring: Flavoring | None = None  # that it is tried in, and then held in
    paid_claims: tuple[ClaimNeed, ...] = ()  # the shared device claims that are in its charge
    ends_at: float = math.inf  # expected, while it takes room
    gone: bool = False
    story: list[Entry] | None = None  # until it is bound

    ask: Ask | None = None  # written by the ask
    blocked_by: Refusal | None = None  # why it has no ask; written by `gangs`
    progress: Progress = field(default_factory=Progress)
    spared_until: float = 0.0  # no eviction is tried before then; written by `preemption`
    proposed_for: str = ""  # the pod in no queue that last wanted it as a victim; written by `preemption`

    def __post_init__(self) -> None:
        self.charge = self.facts.request

    @property
    def needed_quota(self) -> Resources:
        return self.flavoring.added_to(self.charge) if self.flavoring else self.charge

    @property
    def is_managed(self) -> bool:
        """Whether it needs a hold from Usher to be bound."""
        return self.app is not None or bool(self.required_node)

    @property
    def awaited_gang(self) -> Gang | None:
        """Its gang, while that has yet to start. A DaemonSet's pod waits for none."""
        return self.gang if self.gang and self.gang.assembling and not self.required_node else None

    @property
    def topology_key(self) -> Gang | TopologyRequest | None:
        """Equal for pods that are bound to the same topology domains, and None for one that is free."""
        if gang := self.gang:
            return gang if gang.topologies and gang.keeps_together(self) else None
        return None if self.required_node else self.facts.gang.topology

    @property
    def queue(self) -> Queue | None:
        return self.app.queue if self.app else None

    @property
    def has_hold(self) -> bool:
        return self.stage in _HOLDING

    @property
    def is_gated(self) -> bool:
        return self.facts.gated and not self.progress.ungated

    @property
    def is_shown(self) -> bool:
        """Whether it is gated, and marked `Unschedulable` for autoscalers."""
        return self.is_gated and (self.facts.shown if self.progress.shown is None else self.progress.shown)

    @property
    def started(self) -> float:
        """Of a bound pod."""
        return self.facts.started or self.since

    @property
    def is_placeholder(self) -> bool:
        return self.facts.gang.placeholder
