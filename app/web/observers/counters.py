"""Running totals since the start, from the journal. They are on the hot path: plain numbers, no locks."""

from bisect import bisect_left
from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import cast

from app.core.views import AppState, Cause, Ending, Entry, Eviction, Kind
from app.model.refusals import Lapse

RECENT_PREEMPTIONS = 1000
WAIT_BOUNDS = (0.1, 1, 5, 15, 60, 300, 900, 3600, 14400, 86400)
LATENCY_BOUNDS = (0.0001, 0.00025, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 100, 1000)


class Histogram:
    def __init__(self, bounds: Sequence[float]) -> None:
        self.bounds = bounds
        self.counts = [0] * (len(bounds) + 1)
        self.sum = 0.0

    def observe(self, value: float) -> None:
        self.counts[bisect_left(self.bounds, value)] += 1
        self.sum += value


@dataclass(slots=True)
class QueueCounters:
    allocated: int = 0
    released: int = 0
    entered: Counter[AppState] = field(default_factory=Counter)
    waits: Histogram = field(default_factory=partial(Histogram, WAIT_BOUNDS))


class Counters:
    def __init__(self) -> None:
        self.overall = QueueCounters()
        self.queues: defaultdict[str, QueueCounters] = defaultdict(QueueCounters)  # only those that exist
        self.lapses: Counter[Lapse] = Counter()
        self.evictions: Counter[Cause] = Counter()
        self.preemptions: deque[Entry] = deque(maxlen=RECENT_PREEMPTIONS)
        self.nodes_removed = 0
        self.webhooks: defaultdict[str, Histogram] = defaultdict(partial(Histogram, LATENCY_BOUNDS))
        self.passes = Histogram(LATENCY_BOUNDS)

    def observe_webhook(self, verb: str, seconds: float) -> None:
        self.webhooks[verb].observe(seconds)

    def note(self, entry: Entry) -> None:
        kind, detail = entry.kind, entry.detail
        if kind is Kind.POD_BOUND:
            for counters in self._of(entry):
                counters.allocated += 1
                if detail is not None:
                    counters.waits.observe(max(cast(float, detail), 0))
        elif kind is Kind.POD_ENDED and entry.node and detail is not Ending.CANCELLED:
            for counters in self._of(entry):
                counters.released += 1
        elif kind is Kind.APP_STATE:
            for counters in self._of(entry):
                counters.entered[cast(AppState, detail)] += 1
        elif kind is Kind.POD_LAPSED:
            self.lapses[cast(Lapse, detail)] += 1
        elif kind is Kind.POD_EVICTED:
            self.evictions[cast(Eviction, detail).cause] += 1
            self.preemptions.append(entry)
        elif kind is Kind.QUEUE_REMOVED:
            self.queues.pop(entry.queue, None)
        elif kind is Kind.NODE_REMOVED:
            self.nodes_removed += 1

    def _of(self, entry: Entry) -> tuple[QueueCounters, ...]:
        return (self.overall, self.queues[entry.queue]) if entry.queue else (self.overall,)
