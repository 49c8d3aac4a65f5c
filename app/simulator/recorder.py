"""Keeps each queue's figures while a simulation runs."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Literal

from app.core.views import QueueView
from app.model.resources import CPU, Resources, Tally
from app.simulator.measures import Contest, Curve, Waits
from app.simulator.result import CLUSTER, QueueResult, ResourceUse, Victim, WaitingTimes

LISTED_EVICTIONS = 100


class Meter:
    def __init__(self) -> None:
        self.pods = self.completed = self.failed = self.running = 0
        self.evictions: Counter[str] = Counter()
        self.lost_seconds = 0.0
        self.waits = Waits()
        self.used = Tally()
        self.usage: defaultdict[str, Curve] = defaultdict(Curve)
        self.waiting = Curve()
        self.below_guarantee: Curve | None = None  # 1 while it waits with less than its guarantee


class Recorder:
    def __init__(self, find_queue: Callable[[str], QueueView | None]) -> None:
        self.meters: defaultdict[str, Meter] = defaultdict(Meter)
        self.contest = Contest()
        self.victims: list[Victim] = []
        self.last_change = 0.0
        self._find_queue = find_queue
        self._changed: dict[str, None] = {}

    def count_waiting(self, queue: str, by: int, at: float) -> None:
        self._touch(queue, at).waiting.change(at, by)

    def count_usage(self, queue: str, request: Resources, sign: int, at: float) -> None:
        meter = self._touch(queue, at)
        meter.used.add(request, sign)
        for name, amount in request.items():
            meter.usage[name].change(at, amount * sign)

    def evicted(self, victim: Victim, ran_for: float) -> None:
        meter = self.meters[victim.queue]
        meter.evictions[victim.cause] += 1
        meter.lost_seconds += ran_for
        if len(self.victims) < LISTED_EVICTIONS:
            self.victims.append(victim)

    def reconfigured(self, at: float) -> None:
        self._changed = dict.fromkeys(self.meters)
        self.last_change = at

    def judge_fairness(self) -> None:
        """Call once an instant is over. Shares are the core's own: usage over guarantee, max or capacity."""
        for path in self._changed:
            meter, queue = self.meters[path], self._find_queue(path)
            share = queue.share(meter.used) if queue and meter.waiting.level else None
            self.contest.set_share(path, share, self.last_change)
            guaranteed = queue.guaranteed if queue else {}
            if guaranteed or meter.below_guarantee:
                curve = meter.below_guarantee = meter.below_guarantee or Curve()
                short = all(meter.used.get(name, 0) < amount for name, amount in guaranteed.items() if amount)
                below = bool(share is not None and any(guaranteed.values()) and short)
                curve.change(self.last_change, below - curve.level)
        self._changed.clear()

    def results(self, end: float, capacity: Resources) -> list[QueueResult]:
        groups: dict[str, list[Meter]] = {CLUSTER: []}
        for path in sorted(self.meters, key=lambda path: (path.startswith("("), path.split("."))):
            self.contest.set_share(path, None, end)
            lineage = accumulate(path.split("."), "{}.{}".format)
            for name in (CLUSTER, *(name for name in lineage if name != "root" or name == path)):
                groups.setdefault(name, []).append(self.meters[path])
        return [self._result(name, meters, end, capacity) for name, meters in groups.items()]

    def _touch(self, queue: str, at: float) -> Meter:
        self._changed[queue], self.last_change = None, at
        return self.meters[queue]

    def _result(self, name: str, meters: list[Meter], end: float, capacity: Resources) -> QueueResult:
        own = self.meters.get(name)
        kind: Literal["cluster", "parent", "leaf"] = "parent" if meters != [own] else "leaf"
        waits, evictions = Waits(), Counter[str]()
        for meter in meters:
            waits.merge(meter.waits)
            evictions += meter.evictions
        resources = sorted({resource for meter in meters for resource in meter.usage})
        below = own.below_guarantee if own else None
        return QueueResult(
            queue=name,
            kind="cluster" if name == CLUSTER else kind,
            pods=sum(meter.pods for meter in meters),
            completed=sum(meter.completed for meter in meters),
            failed=sum(meter.failed for meter in meters),
            evicted=evictions.total(),
            running=sum(meter.running for meter in meters),
            waiting=sum(meter.waiting.level for meter in meters),
            evictions=dict(sorted(evictions.items())),
            lost_seconds=round(sum(meter.lost_seconds for meter in meters), 3),
            wait=_waiting_times(waits) if waits.count else None,
            usage={resource: _usage(resource, meters, end, capacity) for resource in resources},
            waiting_series=[round(y, 3) for y in _summed([meter.waiting for meter in meters], end)[1]],
            relative_share=rounded(self.contest.relative_share(name)),
            below_guarantee_seconds=round(below.summary(end)[0] * end, 3) if below else None,
        )


def in_units(resource: str, amount: float) -> float:
    return round(amount / 1000 if resource == CPU else amount, 3)


def rounded(ratio: float | None) -> float | None:
    return None if ratio is None else round(ratio, 4)


def _waiting_times(waits: Waits) -> WaitingTimes:
    figures = (waits.total / waits.count, *map(waits.percentile, (50, 95, 99, 100)))
    return WaitingTimes(*(round(seconds, 3) for seconds in figures))


def _usage(resource: str, meters: list[Meter], end: float, capacity: Resources) -> ResourceUse:
    curves = [meter.usage[resource] for meter in meters if resource in meter.usage]
    mean, series = _summed(curves, end)
    return ResourceUse(
        mean=in_units(resource, mean),
        utilisation=rounded(mean / capacity[resource] if resource in capacity else None),
        at_end=in_units(resource, sum(curve.level for curve in curves)),
        series=[in_units(resource, amount) for amount in series],
    )


def _summed(curves: Sequence[Curve], end: float) -> tuple[float, list[float]]:
    summaries = [curve.summary(end) for curve in curves]
    points = zip(*(series for _, series in summaries), strict=True)
    return sum(mean for mean, _ in summaries), [sum(point) for point in points]
