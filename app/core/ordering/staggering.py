"""Waking the lanes that wait for one thing, when there are many.

In a busy cluster one pod ends at a time, and trying a thousand lanes for its room would be nearly all waste.
So many are woken in fair order, a lane before each try, until one of these probes is refused. The rest
follow after a pause that grows with their number, or at once if it turns out that there is more to be had.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field

from app.core.base.timers import Timers
from app.core.records.asks import Lane, order
from app.core.records.queues.queue import Queue
from app.core.records.triggers import Trigger

WAKE_ALL_UP_TO = 32  # lanes
MAX_PROBES = 8
PAUSE_PER_LANE = 0.001


@dataclass(slots=True)
class _Probing:
    probes: list[Lane] = field(default_factory=list)
    refused: bool = False


class _Branches:
    """Parked lanes by their place in the queue tree, so that finding the first reads few of them."""

    def __init__(self, lanes: Iterable[Lane]) -> None:
        self._lanes: dict[Queue | None, dict[Lane, None]] = {}
        self._children: dict[Queue | None, dict[Queue, None]] = {}  # root is the child of None
        for lane in lanes:
            self.add(lane)

    def add(self, lane: Lane) -> None:
        self._lanes.setdefault(lane.queue, {})[lane] = None
        for queue in lane.queue.lineage if lane.queue else ():
            self._children.setdefault(queue.parent, {})[queue] = None

    def remove(self, lane: Lane) -> None:
        del self._lanes[lane.queue][lane]
        for queue in lane.queue.lineage if lane.queue else ():
            if not (self._lanes.get(queue) or self._children.get(queue)):
                del self._children[queue.parent][queue]

    def first(self) -> Lane:
        """The one that fair order would try first."""
        queue = None
        while not self._lanes.get(queue):
            queue = min(self._children[queue], key=lambda child: child.rank)
        if queue is None:
            return next(iter(self._lanes[None]))
        return min(self._lanes[queue], key=lambda lane: order(lane.asks.first(), with_usage=True))


class StaggeredWakes:
    def __init__(
        self,
        parked: Mapping[Trigger, Collection[Lane]],
        wake: Callable[[Lane], None],
        wake_each: Callable[[Trigger, list[Lane]], None],
        timers: Timers,
    ) -> None:
        self._parked, self._wake, self._wake_each, self._timers = parked, wake, wake_each, timers
        self._pausing: set[Trigger] = set()  # triggers that have a timer to wake all their lanes
        self._probing: dict[Trigger, _Probing] = {}
        self._branches: dict[Trigger, _Branches] = {}  # from the first probe until all are woken

    def wake_in_turn(self, trigger: Trigger, now: float) -> None:
        waiting = len(self._parked.get(trigger, ()))
        if waiting <= WAKE_ALL_UP_TO:
            self.wake_all(trigger)
            return
        if trigger not in self._pausing:
            self._pausing.add(trigger)
            self._timers.at(now + waiting * PAUSE_PER_LANE, self._end_pause, trigger)
        self._probing[trigger] = _Probing()

    def wake_all(self, trigger: Trigger) -> None:
        self._probing.pop(trigger, None)
        self._branches.pop(trigger, None)
        self._wake_each(trigger, list(self._parked.get(trigger, ())))

    def send_probes(self) -> None:
        for trigger, probing in list(self._probing.items()) if self._probing else ():
            lanes = self._parked.get(trigger)
            if not lanes or len(probing.probes) >= MAX_PROBES:
                self.wake_all(trigger)
            elif not probing.refused:
                if trigger not in self._branches:
                    self._branches[trigger] = _Branches(lanes)
                probing.probes.append(self._branches[trigger].first())
                self._wake(probing.probes[-1])
            elif all(probe.triggers or not probe.asks for probe in probing.probes):
                del self._probing[trigger]

    def parked(self, lane: Lane) -> None:
        for trigger in self._branches.keys() & lane.triggers:
            self._branches[trigger].add(lane)
        for probing in self._probing.values():
            probing.refused = probing.refused or lane in probing.probes

    def unparked(self, lane: Lane) -> None:
        for trigger in self._branches.keys() & lane.triggers:
            self._branches[trigger].remove(lane)

    def advanced(self, lane: Lane) -> None:
        """A probe that gets on after another was refused must not go on ahead of those still asleep."""
        for trigger, probing in list(self._probing.items()):
            if probing.refused and lane in probing.probes:
                self.wake_all(trigger)

    def _end_pause(self, trigger: Trigger) -> None:
        self._pausing.remove(trigger)
        self.wake_all(trigger)
