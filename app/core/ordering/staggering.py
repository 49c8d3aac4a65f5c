"""Waking the lanes that wait for one thing, when there are many.

In a busy cluster one pod ends at a time, and trying a thousand lanes for its room would be nearly all waste.
So a crowd is woken in fair order, a lane before each try, until one of these scouts is refused. The rest
follow after a pause that grows with their number, or at once if it turns out that there is more to be had.
"""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, field

from app.core.base.timers import Timers
from app.core.records.asks import Lane, order
from app.core.records.queue import Queue

CROWD = 32  # so many lanes or fewer are simply all woken
MAX_SCOUTS = 8
PAUSE_PER_LANE = 0.001


@dataclass(slots=True)
class _Crowd:
    scouts: list[Lane] = field(default_factory=list)
    refused: bool = False


class _Branches:
    """A crowd's lanes by their place in the queue tree, so that finding the first reads few of them."""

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


class Crowds:
    def __init__(
        self, parked: Mapping[Hashable, Collection[Lane]], wake: Callable[[Lane], None], timers: Timers
    ) -> None:
        self._parked, self._wake, self._timers = parked, wake, timers
        self._stirred: set[Hashable] = set()  # triggers that have a timer to wake all their lanes
        self._scouting: dict[Hashable, _Crowd] = {}
        self._branches: dict[Hashable, _Branches] = {}  # from the first scout until all are woken

    def stir(self, trigger: Hashable, now: float) -> None:
        waiting = len(self._parked.get(trigger, ()))
        if waiting <= CROWD:
            self.wake_all(trigger)
            return
        if trigger not in self._stirred:
            self._stirred.add(trigger)
            self._timers.at(now + waiting * PAUSE_PER_LANE, self._end_pause, trigger)
        self._scouting[trigger] = _Crowd()

    def wake_all(self, trigger: Hashable) -> None:
        self._scouting.pop(trigger, None)
        self._branches.pop(trigger, None)
        for lane in list(self._parked.get(trigger, ())):
            self._wake(lane)

    def send_scouts(self) -> None:
        for trigger, crowd in list(self._scouting.items()) if self._scouting else ():
            lanes = self._parked.get(trigger)
            if not lanes or len(crowd.scouts) >= MAX_SCOUTS:
                self.wake_all(trigger)
            elif not crowd.refused:
                if trigger not in self._branches:
                    self._branches[trigger] = _Branches(lanes)
                crowd.scouts.append(self._branches[trigger].first())
                self._wake(crowd.scouts[-1])
            elif all(scout.triggers or not scout.asks for scout in crowd.scouts):
                del self._scouting[trigger]

    def parked(self, lane: Lane) -> None:
        for trigger in self._branches.keys() & lane.triggers:
            self._branches[trigger].add(lane)
        for crowd in self._scouting.values():
            crowd.refused = crowd.refused or lane in crowd.scouts

    def unparked(self, lane: Lane) -> None:
        for trigger in self._branches.keys() & lane.triggers:
            self._branches[trigger].remove(lane)

    def advanced(self, lane: Lane) -> None:
        """A scout that gets on after another was refused must not go on ahead of those still asleep."""
        for trigger, crowd in list(self._scouting.items()):
            if crowd.refused and lane in crowd.scouts:
                self.wake_all(trigger)

    def _end_pause(self, trigger: Hashable) -> None:
        self._stirred.remove(trigger)
        self.wake_all(trigger)
