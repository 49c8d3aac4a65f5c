"""Long work as generators, so that no step stalls the webhooks.

A job yields None after each step, which is about the cost of one pod, or a number of seconds to rest.
The state may change at every yield, so a job reads copies of collections and checks again what it acts on.
"""

from collections import deque
from collections.abc import Generator, Iterator
from typing import TypeAlias, TypeVar

from app.core.base.effort import Effort
from app.core.base.timers import Timers

T = TypeVar("T")
Job: TypeAlias = Iterator[float | None]
Sliced: TypeAlias = Generator[None, None, T]  # a job that never rests, and has a result

STEPS_PER_SLICE = 400
SLICE_GAP = 0.002


class Jobs:
    def __init__(self, timers: Timers, effort: Effort) -> None:
        self._timers, self._effort = timers, effort
        self._blocking: deque[Iterator[None]] = deque()
        self._now = 0.0

    @property
    def block_grants(self) -> bool:
        return bool(self._blocking)

    def before_grants(self, job: Iterator[None]) -> None:
        """Run the job to its end before anything more is granted, as it changes what grants rest on."""
        self._blocking.append(job)

    def start(self, job: Job, when: float) -> None:
        """Run the job beside the grants, from that time on."""
        self._timers.at(when, self._run_slice, job)

    def work(self, now: float, steps: int) -> int:
        """Run due timers and slices, then the jobs that block grants. Returns the steps that are left."""
        self._now = now
        while steps > 0 and self._timers.fire_one(now):
            steps -= 1 + self._effort.take_steps()
        while steps > 0 and self._blocking:
            if next(self._blocking[0], self) is self:
                self._blocking.popleft()
            steps -= 1 + self._effort.take_steps()
        return steps

    def _run_slice(self, job: Job) -> None:
        for steps, rest in enumerate(job, 1):
            if rest is not None or steps == STEPS_PER_SLICE:
                self.start(job, self._now + (SLICE_GAP if rest is None else rest))
                return
