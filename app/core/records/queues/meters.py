"""Usage that fades with a half-life. A meter is worked out when it is read, so time alone costs nothing."""

import heapq
import math
from collections.abc import Callable, Collection

from app.model.memory import RecentUse
from app.model.resources import Resources, Tally

# Present usage spreads a burst of grants among queues with like pasts. A larger part would skew the shares
# where few jobs fit at once: the queue that has just lost its job would always look the poorer.
PRESENT_PART = 0.02
MAX_IDLE_METERS = 20_000
_FADED = 1e-6  # of a unit


class UsageMeter:
    """One queue's, or one user's in a leaf. Steady usage draws the mean towards that usage."""

    __slots__ = ("_at", "_clock", "_mean", "_peak", "_turn", "_turn_at", "halflife", "queue", "used", "user")

    def __init__(self, queue: str, user: str, halflife: float, clock: Callable[[], float]) -> None:
        self.queue, self.user, self.halflife = queue, user, halflife
        self.used = Tally()
        self._clock = clock
        self._mean: dict[str, float] = {}
        self._at = self._turn_at = clock()
        self._peak: dict[str, int] = {}  # since it last used nothing
        self._turn: dict[str, float] = {}

    @property
    def now(self) -> float:
        return self._clock()

    def mean(self) -> dict[str, float]:
        kept = self._kept(self._clock() - self._at)
        mean = {name: faded for name, amount in self._mean.items() if (faded := amount * kept) > _FADED}
        for name, amount in self.used.items() if kept < 1 else ():
            mean[name] = mean.get(name, 0) + amount * (1 - kept)
        return mean

    def count(self, charge: Resources, sign: int) -> None:
        self._settle()
        self.used.add(charge, sign)
        for name in charge if sign > 0 else ():
            self._peak[name] = max(self._peak.get(name, 0), self.used.get(name, 0))

    def note_end(self, seconds: float) -> None:
        """A pod has ended after so long. If it was the last, a turn is over."""
        if not self.used:
            self._turn = {name: amount * (1 - self._kept(seconds)) for name, amount in self._peak.items()}
            self._peak, self._turn_at = {}, self._clock()

    def mean_in_mid_turn(self) -> dict[str, float]:
        """The mean halfway through another turn like its last.

        Queues that take turns are compared just before a turn, when their means are lowest. Divided by
        unequal weights, that would favour the lighter queue.
        """
        mean, part = self.mean(), self._kept(self._clock() - self._turn_at) / 2
        return {name: amount + self._turn.get(name, 0) * part for name, amount in mean.items()}

    def fork(self, clock: Callable[[], float]) -> "UsageMeter":
        """A copy that can be played forward."""
        fork = UsageMeter(self.queue, self.user, self.halflife, clock)
        fork.count(self.used, 1)
        fork._mean, fork._at, fork._turn, fork._turn_at = self._mean, self._at, self._turn, self._turn_at
        return fork

    def set_halflife(self, halflife: float) -> None:
        self._settle()
        self.halflife = halflife

    def record(self) -> RecentUse:
        return RecentUse(self.queue, self.user, self._clock(), self.halflife, self.mean())

    def recall(self, use: RecentUse) -> None:
        """Take another process's mean. What is used now is taken to have been used since."""
        self._mean, self._at = dict(use.mean), min(use.at, self._clock())

    def _kept(self, seconds: float) -> float:
        return math.pow(0.5, max(seconds, 0) / self.halflife)

    def _settle(self) -> None:
        if (now := self._clock()) > self._at:
            self._mean, self._at = self.mean(), now


class UsageMeters:
    """By queue and user. They outlive dynamic queues, which go whenever they are empty."""

    def __init__(self, clock: Callable[[], float], in_use: Callable[[], Collection[UsageMeter]]) -> None:
        self.all: dict[tuple[str, str], UsageMeter] = {}
        self._clock, self._in_use = clock, in_use
        self._prune_at = 1000

    def of(self, queue: str, user: str, halflife: float) -> UsageMeter:
        meter = self.all.get((queue, user))
        if meter is None:
            if len(self.all) >= self._prune_at:
                self._prune()
            meter = self.all[queue, user] = UsageMeter(queue, user, halflife, self._clock)
        elif meter.halflife != halflife:
            meter.set_halflife(halflife)
        return meter

    def recall(self, use: RecentUse) -> None:
        (self.all.get((use.queue, use.user)) or self.of(use.queue, use.user, use.halflife)).recall(use)

    def _prune(self) -> None:
        """Of the meters that nothing refers to, those used last stay."""
        in_use = self._in_use()
        idle = (meter for meter in self.all.values() if meter not in in_use and meter.mean())
        kept = {*in_use, *heapq.nlargest(MAX_IDLE_METERS, idle, key=lambda meter: meter._at)}
        self.all = {key: meter for key, meter in self.all.items() if meter in kept}
        self._prune_at = 2 * len(self.all) + 1000
