"""Lanes that failed, by what could change the answer. They cost nothing until one of those things does."""

from collections.abc import Callable, Iterable

from app.core.base.ranking import Ranking
from app.core.base.timers import Timers
from app.core.nodes.cache import NodeCache
from app.core.ordering.staggering import StaggeredWakes
from app.core.records.asks import Lane, order
from app.core.records.ranks import AskRank
from app.core.records.triggers import (
    Change,
    GangLeftLine,
    LineKey,
    QuotaFreed,
    RoomFor,
    Trigger,
)
from app.model.counts import Groups
from app.model.resources import Resources

_Line = LineKey | GangLeftLine  # these wake one lane at a time, in order

MAX_SCREENED = 1000  # lanes in one step; more are woken, and tried in slices


class ParkedLanes:
    def __init__(self, wake: Callable[[Lane], None], cache: NodeCache, timers: Timers) -> None:
        self.by_trigger: Groups[Trigger, Lane] = Groups()
        self._wake, self._cache = wake, cache
        self._room_triggers: dict[RoomFor, None] = {}
        self._lines: dict[_Line, Ranking[Lane, AskRank]] = {}
        self._fired: dict[Trigger, None] = {}
        self._freed: set[str] = set()
        self._staggered = StaggeredWakes(self.by_trigger, wake, self._wake_each, timers)
        self.send_probes = self._staggered.send_probes
        self._turns: dict[Lane, _Line] = {}  # lanes that were woken as the first of a line
        self._new_screen: Callable[[], Callable[[Lane], bool]] = lambda: lambda _: True

    def add(self, lane: Lane, triggers: Iterable[Trigger]) -> None:
        self.discard(lane)
        lane.triggers = tuple(dict.fromkeys((Change.EVERYTHING, *triggers)))
        for trigger in lane.triggers:
            self.by_trigger.add(trigger, lane)
            if type(trigger) is RoomFor:
                self._room_triggers[trigger] = None
            elif isinstance(trigger, _Line):
                rank = order(lane.asks.first(), with_usage=type(trigger) is LineKey)
                self._lines.setdefault(trigger, Ranking()).put(lane, rank)
        self._staggered.parked(lane)
        self.pass_turn_on(lane)

    def signal(self, trigger: Trigger) -> None:
        if trigger in self.by_trigger:
            self._fired[trigger] = None

    def room_freed(self, node: str) -> None:
        if self._room_triggers:
            self._freed.add(node)

    def advanced(self, lane: Lane) -> None:
        """An ask has left the lane."""
        self._staggered.advanced(lane)

    def lines(self) -> list[LineKey]:
        """Those in which a lane waits to reserve."""
        return [line for line in self._lines if type(line) is LineKey]

    def first_in_line(self, line: _Line) -> Lane | None:
        return self._lines[line].first() if line in self._lines else None

    def screen_with(self, new_screen: Callable[[], Callable[[Lane], bool]]) -> None:
        self._new_screen = new_screen

    def wake_signalled(self, now: float) -> bool:
        """Returns whether any trigger fired."""
        if not (self._freed or self._fired):
            return False
        freed, self._freed = self._freed, set()
        if freed:
            most = _most(self._cache.free(node) for node in freed)
            for room in self._room_triggers:
                if all(amount <= most.get(name, 0) for name, amount in room.request):
                    self._fired[room] = None
        fired, self._fired = self._fired, {}
        for trigger in fired:
            if trigger is Change.EVERYTHING:
                self._staggered.wake_all(trigger)
            elif isinstance(trigger, _Line):
                self._give_turn(trigger)
            else:
                self._staggered.wake_in_turn(trigger, now)
        return bool(fired)

    def _wake_each(self, trigger: Trigger, lanes: list[Lane]) -> None:
        is_screened = type(trigger) in (RoomFor, QuotaFreed) and len(lanes) <= MAX_SCREENED
        for lane in filter(self._new_screen() if is_screened else None, lanes):
            self._wake(lane)

    def _give_turn(self, line: _Line) -> None:
        if first := self.first_in_line(line):
            self._turns[first] = line
            self._wake(first)

    def pass_turn_on(self, lane: Lane) -> None:
        if self._turns and (line := self._turns.pop(lane, None)) and line not in lane.triggers:
            self.signal(line)

    def discard(self, lane: Lane) -> None:
        if not lane.triggers:
            return
        self._staggered.unparked(lane)
        for trigger in lane.triggers:
            self.by_trigger.discard(trigger, lane)
            if type(trigger) is RoomFor and trigger not in self.by_trigger:
                del self._room_triggers[trigger]
            elif isinstance(trigger, _Line):
                self._lines[trigger].discard(lane)
                if not self._lines[trigger]:
                    del self._lines[trigger]
        lane.triggers = ()


def _most(rooms: Iterable[Resources]) -> Resources:
    most: dict[str, int] = {}
    for room in rooms:
        for name, amount in room.items():
            most[name] = max(amount, most.get(name, 0))
    return most
