"""One queue: its account, and its standing among its siblings."""

from __future__ import annotations

import math
from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass
from itertools import takewhile
from operator import truediv
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from app.config.partition import Allowance, QueueConfig
from app.core.base.ranking import Ranking
from app.core.records.queues.accounts import Account
from app.core.records.queues.contention import Contention
from app.core.records.queues.meters import PRESENT_PART, UsageMeter
from app.core.records.ranks import AskRank, QueueRank
from app.model.counts import Counts
from app.model.pod import User
from app.model.pod_limits import RESOURCE_NAMES
from app.model.refusals import LimitOwner
from app.model.resources import CPU, MEMORY, PODS, Resources, Tally, total

if TYPE_CHECKING:
    from app.core.records.application import Application
    from app.core.records.asks import Ask, Lane

LOWEST_PRIORITY = -(2**31)
HIGHEST_PRIORITY = 2**31 - 1


@dataclass(slots=True)
class OverMax:
    """A queue's time above its max, for quota preemption. Written by `preemption`."""

    began: float | None = None
    next_run: float = 0.0  # infinite while one is under way


class Queue(Account):
    def __init__(self, path: str, parent: Queue | None, config: QueueConfig, capacity: Resources) -> None:
        super().__init__(LimitOwner(path))
        self.path = path
        self.parent = parent
        self.lineage: tuple[Queue, ...] = (self, *parent.lineage) if parent else (self,)  # up to root
        self.children: dict[str, Queue] = {}
        self.config = config
        self.allowance = Allowance()  # in force: the configuration, a template or namespace annotations
        self.dynamic = False
        self.draining = False
        self.meter: UsageMeter | None = None  # set if its parent has a half-life
        self.weighs_children = False  # one of them has a weight

        self.limit_accounts: WeakValueDictionary[LimitOwner, Account] = WeakValueDictionary()

        # Written by `books`.
        self.apps: dict[Application, None] = {}
        self.app_namespaces: Counts[str] = Counts()  # of those applications
        self.pending = Tally()
        self.priority: int | None = None  # as its parent sees it; None with nothing pending

        # Written by `ordering`.
        self.ready_lanes: Ranking[Lane, AskRank] = Ranking()
        self.ready_children: Ranking[Queue, QueueRank] = Ranking()
        self.waiting_gangs: dict[Ask, None] = {}

        self.over_max = OverMax()
        self.contention = Contention()
        self._capacity = capacity
        self._priorities: Counts[int] = Counts()  # of its waiting pods and its children
        self._rank: QueueRank | None = None
        self._ranked_at = 0.0

    @property
    def is_leaf(self) -> bool:
        return not self.config.is_parent

    @property
    def guaranteed(self) -> Resources:
        return self.allowance.guaranteed

    @property
    def guaranteed_or_self(self) -> Queue:
        """The closest queue with a guarantee, if any: the queues under it preempt as one."""
        return next((queue for queue in self.lineage if queue.guaranteed), self)

    @property
    def weight(self) -> float:
        return self.allowance.properties.weight

    @property
    def state_source(self) -> Queue:
        """The highest queue from which its state comes down to it."""
        state = self.allowance.properties.state
        return [*takewhile(lambda queue: queue.allowance.properties.state == state, self.lineage)][-1]

    def subtree(self) -> list[Queue]:
        """Itself and its descendants, parents first."""
        queues = [self]
        for each in queues:
            queues.extend(each.children.values())
        return queues

    def admits(self, user: User) -> bool:
        return any(q.config.submit_acl.admits(user) or q.config.admin_acl.admits(user) for q in self.lineage)

    def allow(self, allowance: Allowance) -> None:
        self.allowance = allowance
        self.max = allowance.max
        self.max_applications = allowance.max_applications
        self._show_priority()

    def ratios(self, usage: Resources) -> list[float]:
        """Each amount over this queue's guarantee, else the closest max, else the cluster's capacity."""
        if len(usage) > RESOURCE_NAMES.most:  # pods may name any number that nothing measures
            measured = set(self._capacity).union(self.guaranteed, *(queue.max for queue in self.lineage))
            usage = {name: usage[name] for name in measured if name in usage}
        return [amount / scale if (scale := self._scale(name)) else 1.0 for name, amount in usage.items()]

    def share(self, usage: Resources) -> float:
        return max(self.ratios(usage)) if usage else 0.0

    def lasting_share(self, meter: UsageMeter | None) -> float:
        """The part of fair order that changes slowly. The meter is this queue's, or one of its users'."""
        if meter and not meter.user and self.parent and self.parent.weighs_children:
            return self.mean_share(meter.mean_in_mid_turn())
        return self.mean_share(meter.mean()) if meter else 0.0

    def mean_share(self, mean: Mapping[str, float]) -> float:
        # Where the guarantee is zero, any trace of usage would otherwise count in full.
        scales = (self._scale(name) or self._capacity.get(name) or math.inf for name in mean)
        return max(map(truediv, mean.values(), scales), default=0.0)

    def blended_share(self, meter: UsageMeter, usage: Resources) -> float:
        return (1 - PRESENT_PART) * self.lasting_share(meter) + PRESENT_PART * self.share(usage)

    @property
    def rank(self) -> QueueRank:
        if self.meter and self._ranked_at != self.meter.now:
            self._rank, self._ranked_at = None, self.meter.now
        if self._rank is None:
            self._rank = self.rank_with(self.used)
        return self._rank

    def rank_with(
        self, usage: Resources, meter: UsageMeter | None = None, waiting: Resources | None = None
    ) -> QueueRank:
        urgency = -(LOWEST_PRIORITY if self.priority is None else self.priority)
        by_priority = self.parent is None or self.parent.allowance.properties.sorts_by_priority
        pending, leading = (self.pending if waiting is None else waiting).get, urgency if by_priority else 0
        cpu, memory, pods = -pending(CPU, 0), -pending(MEMORY, 0), -pending(PODS, 0)
        share = self.blended_share(meter or self.meter, usage) if self.meter else self.share(usage)
        return QueueRank(leading, share / self.weight, urgency, cpu, memory, pods, self.path)

    def rank_supposing(self, limits: Mapping[Account, Resources], started: Resources) -> QueueRank:
        """Its rank if these queues had these maxima, and `started` ran instead of waiting."""
        lineage = tuple(map(copy, self.lineage))
        for real, twin in zip(self.lineage, lineage, strict=True):
            twin.max, twin.lineage = limits.get(real, real.max), lineage[lineage.index(twin) :]
        waiting = Tally(self.pending)
        waiting.subtract(started)
        return lineage[0].rank_with(total((self.used, started)), waiting=waiting)

    def forget_ranks(self) -> None:
        """Its own and its ancestors'."""
        for queue in self.lineage:
            queue._rank = None

    def count_priority(self, priority: int, change: int) -> None:
        kinds = len(self._priorities)
        self._priorities.change(priority, change)
        if len(self._priorities) != kinds:
            self._show_priority()

    def has_priorities(self, counts: Counts[int]) -> bool:
        """Whether it counts just these, and shows its parent what follows from them."""
        return self._priorities == counts and self.priority == self._priority_to_show()

    def reset_priorities(self, counts: Counts[int]) -> None:
        """For a repair, which goes from the leaves up, and so leaves the parent's counts alone."""
        self._priorities = counts
        self.priority = self._priority_to_show()

    def _priority_to_show(self) -> int | None:
        if not self._priorities:
            return None
        properties = self.allowance.properties
        shown = (0 if properties.priority_fence else max(self._priorities)) + properties.priority_offset
        return LOWEST_PRIORITY if shown < LOWEST_PRIORITY else min(shown, HIGHEST_PRIORITY)

    def _show_priority(self) -> None:
        before, shown = self.priority, self._priority_to_show()
        self.priority = shown
        if shown != before and (parent := self.parent):
            if before is not None:
                parent._priorities.change(before, -1)
            if shown is not None:
                parent._priorities.change(shown, 1)
            parent._show_priority()

    def _scale(self, name: str) -> float:
        if name in self.allowance.guaranteed:
            return self.allowance.guaranteed[name]
        for queue in self.lineage:
            if name in queue.max:
                return queue.max[name]
        return self._capacity.get(name) or math.inf  # a cluster scaled to nothing must not level all shares


def branches(one: Queue, other: Queue) -> tuple[tuple[Queue, ...], tuple[Queue, ...]]:
    """Each queue's lineage, below the closest ancestor that the two share."""
    shared = sum(a is b for a, b in zip(reversed(one.lineage), reversed(other.lineage), strict=False))
    return one.lineage[:-shared], other.lineage[:-shared]
