"""Calls to make later. They are never cancelled, so each one checks that it still applies."""

import heapq
from collections.abc import Callable
from itertools import count
from typing import Any, TypeVarTuple

Arguments = TypeVarTuple("Arguments")

# A time that a tenant chooses is approached in steps of this, or timers would long outlive their pods.
HORIZON = 3600.0


class Timers:
    def __init__(self) -> None:
        self._heap: list[tuple[float, int, Callable[..., None], tuple[Any, ...]]] = []
        self._tickets = count()

    def at(self, when: float, call: Callable[[*Arguments], None], *arguments: *Arguments) -> None:
        heapq.heappush(self._heap, (when, next(self._tickets), call, arguments))

    @property
    def next_deadline(self) -> float | None:
        return self._heap[0][0] if self._heap else None

    def fire_one(self, now: float) -> bool:
        if not self._heap or self._heap[0][0] > now:
            return False
        _, _, call, arguments = heapq.heappop(self._heap)
        call(*arguments)
        return True
