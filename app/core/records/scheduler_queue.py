"""How far the stock scheduler has come through its own queue, as its attempts show.

It takes pods in the order of their last attempts, and any pod that ends puts all that it refused back in
line. So behind a backlog of thousands, a pod with a hold may wait a minute through no fault of its own.
"""

from collections import deque

MEMORY = 5.0  # seconds for which an attempt is evidence


class SchedulerQueue:
    def __init__(self) -> None:
        # Recent attempts, each with when its pod had joined the line. Both times rise from left to right.
        self._attempts: deque[tuple[float, float]] = deque()
        self.last_uptake = 0.0  # when it last came for a hold
        self.last_sign = 0.0  # when it last tried any pod

    def tried(self, joined: float, now: float) -> None:
        """Note an attempt on a pod that joined the line at that time."""
        while self._attempts and self._attempts[-1][1] >= joined:
            self._attempts.pop()
        self._attempts.append((now, joined))
        self.last_sign = now
        self._forget(now)

    def refused_hold(self, now: float) -> None:
        """Note an attempt that tells nothing of its line."""
        self.last_sign = now

    def is_short_of(self, moment: float, now: float) -> bool:
        """Whether it is still trying pods that were in line before that moment."""
        self._forget(now)
        return bool(self._attempts) and self._attempts[0][1] < moment

    def _forget(self, now: float) -> None:
        while self._attempts and self._attempts[0][0] <= now - MEMORY:
            self._attempts.popleft()
