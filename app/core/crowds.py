"""Waking the lanes that wait for one thing, when there are many.

In a busy cluster one pod ends at a time, and trying a thousand lanes for its room would be nearly all waste.
So a crowd is woken in fair order, a lane before each try, until one of these scouts is refused. The rest
follow after a pause that grows with their number, or at once if it turns out that there is more to be had.
"""

from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass, field

from app.core.asks import Lane, order
from app.core.timers import Timers

CROWD = 32  # so many lanes or fewer are simply all woken
MAX_SCOUTS = 8
PAUSE_PER_LANE = 0.001


@dataclass(slots=True)
class _Crowd:
    scouts: list[Lane] = field(default_factory=list)
    refused: bool = False


class Crowds:
    def __init__(
        self, parked: Mapping[Hashable, Collection[Lane]], wake: Callable[[Lane], None], timers: Timers
    ) -> None:
        self._parked, self._wake, self._timers = parked, wake, timers
        self._stirred: set[Hashable] = set()  # triggers that have a timer to wake all their lanes
        self._scouting: dict[Hashable, _Crowd] = {}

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
        for lane in list(self._parked.get(trigger, ())):
            self._wake(lane)

    def send_scouts(self) -> None:
        for trigger, crowd in list(self._scouting.items()) if self._scouting else ():
            lanes = self._parked.get(trigger)
            if not lanes or len(crowd.scouts) >= MAX_SCOUTS:
                self.wake_all(trigger)
            elif not crowd.refused:
                crowd.scouts.append(_first(lanes))
                self._wake(crowd.scouts[-1])
            elif all(scout.triggers or not scout.asks for scout in crowd.scouts):
                del self._scouting[trigger]

    def refused(self, lane: Lane) -> None:
        for crowd in self._scouting.values():
            crowd.refused = crowd.refused or lane in crowd.scouts

    def advanced(self, lane: Lane) -> None:
        """A scout that gets on after another was refused must not go on ahead of those still asleep."""
        for trigger, crowd in list(self._scouting.items()):
            if crowd.refused and lane in crowd.scouts:
                self.wake_all(trigger)

    def _end_pause(self, trigger: Hashable) -> None:
        self._stirred.remove(trigger)
        self.wake_all(trigger)


def _first(lanes: Collection[Lane]) -> Lane:
    """The one that fair order would try first, found by going down the tree."""
    queues = {lane.queue for lane in lanes}
    if None in queues:
        return next(lane for lane in lanes if lane.queue is None)
    lineages, depth = [queue.lineage for queue in queues if queue], 1
    while min(map(len, lineages)) > depth:
        depth += 1
        best = min({lineage[-depth] for lineage in lineages}, key=lambda queue: queue.rank)
        lineages = [lineage for lineage in lineages if lineage[-depth] is best]
    leaf = min(lineages, key=len)[0]
    return min(
        (lane for lane in lanes if lane.queue is leaf),
        key=lambda lane: order(lane.asks.first(), with_usage=True),
    )
