"""Calls to make later. Each one checks that it still applies, as most are never cancelled."""

import heapq
import math
from collections.abc import Callable
from itertools import count
from typing import Any, TypeVarTuple

from app.core.base.ranking import Ranking

Arguments = TypeVarTuple("Arguments")
_Call = tuple[Callable[..., None], tuple[Any, ...]]

# A time that a tenant chooses is approached in steps of this, or timers would long outlive their pods.
HORIZON = 3600.0


class Timers:
    def __init__(self) -> None:
        self._heap: list[tuple[float, int, Callable[..., None], tuple[Any, ...]]] = []
        self._tickets = count()
        self._alarms: Ranking[_Call, tuple[float, int]] = Ranking()
        self._first_alarm = (math.inf, 0)

    def at(self, when: float, call: Callable[[*Arguments], None], *arguments: *Arguments) -> None:
        heapq.heappush(self._heap, (when, next(self._tickets), call, arguments))

    def by(self, when: float, call: Callable[[*Arguments], None], *arguments: *Arguments) -> None:
        """Set an alarm. However often the same call is asked for, it is made once, at the earliest time."""
        alarm = (call, arguments)
        if alarm not in self._alarms or when < self._alarms.rank_of(alarm)[0]:
            self._alarms.put(alarm, rank := (when, next(self._tickets)))
            self._first_alarm = min(self._first_alarm, rank)

    def cancel(self, call: Callable[[*Arguments], None], *arguments: *Arguments) -> None:
        """Take back the alarm for this call, if there is one."""
        if self._alarms and (call, arguments) in self._alarms:
            self._drop((call, arguments))

    @property
    def next_deadline(self) -> float | None:
        when = min(self._heap[0][0], self._first_alarm[0]) if self._heap else self._first_alarm[0]
        return when if when < math.inf else None

    def is_due(self, now: float) -> bool:
        return self._first_alarm[0] <= now or (self._heap[0][0] <= now if self._heap else False)

    def fire_one(self, now: float) -> bool:
        if self._heap and self._heap[0][0] <= now and self._heap[0] < self._first_alarm:
            _, _, call, arguments = heapq.heappop(self._heap)
        elif self._first_alarm[0] <= now:
            call, arguments = alarm = self._alarms.first()
            self._drop(alarm)
        else:
            return False
        call(*arguments)
        return True

    def _drop(self, alarm: _Call) -> None:
        self._alarms.discard(alarm)
        self._first_alarm = self._alarms.rank_of(self._alarms.first()) if self._alarms else (math.inf, 0)
