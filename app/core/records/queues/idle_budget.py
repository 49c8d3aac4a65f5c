"""How much room reservations may keep idle while nobody knows when they fall due.

Amounts are seconds of the whole: of the cluster for nodes, and of an account's max for quota.
"""

import math

REFILL = 0.03  # of the whole, all the time
FULL = REFILL * 6 * 3600
DEEPEST_DEBT = REFILL * 7 * 24 * 3600  # so a week without reservations repays any debt


class IdleBudget:
    __slots__ = ("_at", "_balance", "spending")

    def __init__(self) -> None:
        self.spending = 0.0  # the part of the whole that is idle now
        self._balance, self._at = FULL, 0.0

    def balance(self, now: float) -> float:
        return min(max(self._balance + (REFILL - self.spending) * (now - self._at), -DEEPEST_DEBT), FULL)

    def spend(self, part: float, now: float) -> None:
        """From now on this part of the whole is idle."""
        self._balance, self._at, self.spending = self.balance(now), now, part

    def reaches(self, level: float, now: float) -> float:
        """When the balance will be at least `level`, if spending stays as it is."""
        missing = level - self.balance(now)
        if missing <= 0:
            return now
        return now + missing / (REFILL - self.spending) + 1 if self.spending < REFILL else math.inf
