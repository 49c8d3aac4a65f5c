"""Who is tried next.

A ready lane is ranked in its leaf, and each queue with something ready in its parent. A lane that
fails is parked on the things that could change the answer, and costs nothing until one of them does.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple

from app.core.base.ranking import Ranking
from app.core.base.timers import Timers
from app.core.nodes.cache import NodeCache
from app.core.ordering.staggering import StaggeredWakes
from app.core.records.accounts import Account
from app.core.records.application import Application
from app.core.records.asks import Ask, Lane, order
from app.core.records.pod import Pod
from app.core.records.queue import Queue, branches
from app.core.records.ranks import AskRank, UrgentRank
from app.core.records.run_time import RunTime, longest
from app.core.records.shapes import AskShape, PodShape
from app.core.records.triggers import (
    Change,
    GangLeftLine,
    LineKey,
    NodeChanged,
    PodChanged,
    QuotaFreed,
    RoomFor,
    Trigger,
)
from app.model.counts import Groups
from app.model.pod import PodFacts
from app.model.refusals import NoRoom, Refusal
from app.model.resources import Resources

MAX_SCREENED = 1000  # lanes in one step; more are woken, and tried in slices
_MAY_GIVE_ROOM = (Change.EVERYTHING, Change.VOLUMES)


class _LaneKey(NamedTuple):
    """All that can make one single pod's answer differ from another's."""

    accounts: tuple[Account, ...]
    owner: Application | None
    starts_application: bool
    shape: AskShape
    charge: frozenset[tuple[str, int]] | None  # where it is more than the request
    priority: int
    run_time: RunTime
    may_preempt: bool
    gated: bool
    evicted_in_vain: bool
    lapses: int  # each one delays its preemption further
    doubts: object  # true if Usher may be unable to tell where it could run
    replaces: bool


class Waitlist:
    def __init__(self, root: Queue, cache: NodeCache, timers: Timers) -> None:
        self.lanes: dict[Hashable, Lane] = {}
        self.no_room: dict[AskShape, NoRoom] = {}  # shapes that failed since room was last freed
        self.gated_lanes: dict[Lane, None] = {}
        self.exposure_due = False
        self.selected_labels: set[str] = set()  # keys that any pod's affinity or spread looks at
        self._root, self._cache, self._timers = root, cache, timers
        self._urgent: Ranking[Lane, UrgentRank] = Ranking()
        self._replacing: Ranking[Lane, UrgentRank] = Ranking()  # these are in their leaves too
        self._parked: Groups[Trigger, Lane] = Groups()
        self._room_triggers: dict[RoomFor, None] = {}
        self._lines: dict[LineKey, Ranking[Lane, AskRank]] = {}
        self._fired: dict[Trigger, None] = {}
        self._freed: set[str] = set()
        self._touched: dict[Queue, None] = {}
        self._staggered = StaggeredWakes(self._parked, self.wake, self._wake_each, timers)
        self._turns: dict[Lane, LineKey] = {}  # lanes that were woken to reserve
        self._new_screen: Callable[[], Callable[[Lane], bool]] = lambda: lambda _: True

    def add(self, ask: Ask) -> Lane:
        """Only `books` adds and removes asks, as their accounts count them."""
        first = ask.pods[0].facts
        ask.add_up()
        ask.priority = min(pod.facts.priority for pod in ask.pods) if ask.is_gang else first.priority
        ask.longest_run = longest(pod.run_time for pod in ask.pods) if ask.is_gang else ask.pods[0].run_time
        ask.shape = self.shape_of(ask)
        lane = ask.lane = self._lane_for(ask)
        lane.asks.put(ask, order(ask))
        self._list(ask, True)
        if lane.asks.first() is ask:
            self.wake(lane)
        return lane

    def remove(self, ask: Ask, lane: Lane) -> None:
        was_first = lane.asks.first() is ask
        lane.asks.discard(ask)
        ask.lane = None
        self._list(ask, False)
        if self._parked:
            self._staggered.advanced(lane)
        if not lane.asks:
            self._unpark(lane)
            self._set_ready(lane, False)
            del self.lanes[lane.key]
            self.gated_lanes.pop(lane, None)
            self._pass_turn_on(lane)
            if self.gated_lanes and not lane.gated:
                self.wake(self.twin(lane))
            self.no_room.pop(ask.shape, None)
            if lane.owner:
                del lane.owner.lanes[lane]
        elif was_first:
            self.wake(lane)

    def screen_with(self, new_screen: Callable[[], Callable[[Lane], bool]]) -> None:
        """Freed room wakes only the lanes that a screen passes. One screen serves while nothing changes."""
        self._new_screen = new_screen

    def twin(self, lane: Lane) -> Lane | None:
        """The lane of the asks that differ from this one's only in their gates."""
        key = lane.key
        return self.lanes.get(key._replace(gated=not key.gated)) if isinstance(key, _LaneKey) else None

    def lines(self) -> list[LineKey]:
        """Those in which a lane waits to reserve."""
        return list(self._lines)

    def first_in_line(self, line: LineKey) -> Lane | None:
        """Of the lanes that wait to reserve."""
        return self._lines[line].first() if line in self._lines else None

    def shape_of(self, ask: Ask) -> AskShape:
        if ask.is_gang:
            return frozenset(Counter(self.pod_shape(pod.facts) for pod in ask.pods).items())
        return self.pod_shape(ask.pods[0].facts)

    def pod_shape(self, pod: PodFacts) -> PodShape:
        selected = self.selected_labels
        labels = frozenset(item for item in pod.labels.items() if item[0] in selected) if selected else None
        namespace = pod.namespace if selected or pod.claims else ""
        return PodShape(frozenset(pod.request.items()), pod.constraints, pod.claims, namespace, labels)

    def next_lane(self) -> Lane | None:
        self._staggered.send_probes()
        if self._urgent:
            return self._urgent.first()
        while self._touched:
            self._rank_lineage(self._touched.popitem()[0])
        queue = self._root
        while not queue.ready_lanes:
            if not queue.ready_children:
                return None
            queue = queue.ready_children.first()
        lane = queue.ready_lanes.first()
        if (
            self._replacing
            and (ahead := self._replacing.first()).asks.first().priority >= lane.asks.first().priority
        ):
            return ahead
        return lane

    def park(self, lane: Lane, refusal: Refusal, triggers: Iterable[Trigger]) -> None:
        self._unpark(lane)
        self._set_ready(lane, False)
        lane.refusal = refusal
        lane.triggers = tuple(dict.fromkeys((Change.EVERYTHING, *triggers)))
        for trigger in lane.triggers:
            self._parked.add(trigger, lane)
            if type(trigger) is RoomFor:
                self._room_triggers[trigger] = None
            elif type(trigger) is LineKey:
                self._lines.setdefault(trigger, Ranking()).put(
                    lane, order(lane.asks.first(), with_usage=True)
                )
        self._staggered.parked(lane)
        self._pass_turn_on(lane)
        self.exposure_due |= lane.gated

    def wake(self, lane: Lane | None) -> None:
        if lane and lane.asks:
            self._unpark(lane)
            self._set_ready(lane, True)

    def wake_at(self, lane: Lane, when: float) -> None:
        if lane.alarm is None or when < lane.alarm:
            lane.alarm = when
            self._timers.at(when, self._ring, lane, when)

    def signal(self, trigger: Trigger) -> None:
        if trigger in _MAY_GIVE_ROOM:
            self.no_room.clear()
        if trigger in self._parked:
            self._fired[trigger] = None

    def quota_freed(self, accounts: Iterable[Account]) -> None:
        for account in accounts if self._parked else ():
            self.signal(QuotaFreed(account.owner))

    def pod_left(self, pod: Pod) -> None:
        if self._parked:
            self.signal(PodChanged(pod))
            self.quota_freed(pod.app.accounts if pod.app else ())

    def remember_no_room(self, shape: AskShape, refusal: NoRoom) -> None:
        """Until room is freed, asks of this shape get this refusal without a search."""
        self.no_room[shape] = refusal

    def forget_no_room(self, shape: AskShape) -> None:
        self.no_room.pop(shape, None)

    def select_labels(self, keys: set[str]) -> None:
        """From now on these keys too tell shapes apart. Asks that have one must join their lanes again."""
        self.selected_labels |= keys

    def keep_labels(self, keys: set[str]) -> None:
        self.selected_labels &= keys

    def note_exposure(self, *, due: bool) -> None:
        """Say whether what autoscalers see must be chosen again."""
        self.exposure_due = due

    def room_freed(self, node: str) -> None:
        self.no_room.clear()
        self.exposure_due = True
        if self._room_triggers:
            self._freed.add(node)
        if self._parked:
            self.signal(NodeChanged(node))
            self.signal(Change.NEIGHBOURS)

    @property
    def has_signals(self) -> bool:
        return bool(self._freed or self._fired)

    def wake_signalled(self, now: float) -> bool:
        """Returns whether any trigger fired."""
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
            elif type(trigger) is LineKey:
                self._give_turn(trigger)
            else:
                self._staggered.wake_in_turn(trigger, now)
        return bool(fired)

    def rerank(self, queue: Queue) -> None:
        """The queue's usage, backlog or allowance changed."""
        queue.forget_ranks()
        self._touched[queue] = None

    def rerank_lanes(self, app: Application) -> None:
        for lane in app.lanes:
            if not lane.triggers:
                self._set_ready(lane, True)

    def _wake_each(self, trigger: Trigger, lanes: list[Lane]) -> None:
        could_fit = self._new_screen() if type(trigger) is RoomFor and len(lanes) <= MAX_SCREENED else None
        for lane in filter(could_fit, lanes):
            self.wake(lane)

    def _give_turn(self, line: LineKey) -> None:
        if first := self.first_in_line(line):
            self._turns[first] = line
            self.wake(first)

    def _pass_turn_on(self, lane: Lane) -> None:
        if self._turns and (line := self._turns.pop(lane, None)) and line not in lane.triggers:
            self.signal(line)

    def _lane_for(self, ask: Ask) -> Lane:
        app, gated = ask.app, ask.is_gated
        urgent = app is None or app.queue is None or ask.urgent or bool(ask.required_node or ask.plan)
        owner = None
        key: Hashable = ask
        if app and app.queue and not urgent:
            if app.counted and app.queue.allowance.properties.fair_applications:
                owner = app
            if not ask.is_gang:
                facts = ask.pods[0].facts
                starts = not app.counted and any(account.max_applications for account in app.accounts)
                key = _LaneKey(
                    app.accounts,
                    owner,
                    starts,
                    ask.shape,
                    None if ask.charge == ask.request else frozenset(ask.charge.items()),
                    ask.priority,
                    ask.longest_run,
                    facts.may_preempt,
                    gated,
                    ask.evicted_in_vain,
                    ask.lapses,
                    facts.unchecked or bool(facts.failed_attempt and facts.failed_attempt.cause),
                    ask.replaces,
                )
        lane = self.lanes.get(key)
        if lane is None:
            lane = self.lanes[key] = Lane(key, None if urgent else ask.queue, owner, gated)
            if gated:
                self.gated_lanes[lane] = None
            if owner:
                owner.lanes[lane] = None
        return lane

    def _list(self, ask: Ask, waiting: bool) -> None:
        app = ask.app
        if app is None or app.queue is None:
            return
        _set_member(app.asks, ask, waiting)
        if ask.is_gang:
            _set_member(app.queue.waiting_gangs, ask, waiting)
            if not waiting:
                self.signal(GangLeftLine(app.queue))
        self.exposure_due = True

    def _set_ready(self, lane: Lane, ready: bool) -> None:
        if not ready:
            (self._urgent if lane.queue is None else lane.queue.ready_lanes).discard(lane)
            if self._replacing:
                self._replacing.discard(lane)
        elif lane.queue is None:
            self._urgent.put(lane, _urgent_rank(lane.asks.first()))
        else:
            lane.queue.ready_lanes.put(lane, order(ask := lane.asks.first(), with_usage=True))
            if ask.replaces:
                self._replacing.put(lane, _urgent_rank(ask))
        if lane.queue:
            self._touched[lane.queue] = None

    def _rank_lineage(self, leaf: Queue) -> None:
        for queue in leaf.lineage:
            if queue.parent and (queue.ready_lanes or queue.ready_children):
                queue.parent.ready_children.put(queue, queue.rank)
            elif queue.parent:
                queue.parent.ready_children.discard(queue)

    def _unpark(self, lane: Lane) -> None:
        if not lane.triggers:
            return
        self._staggered.unparked(lane)
        for trigger in lane.triggers:
            self._parked.discard(trigger, lane)
            if type(trigger) is RoomFor and trigger not in self._parked:
                del self._room_triggers[trigger]
            elif type(trigger) is LineKey:
                self._lines[trigger].discard(lane)
                if not self._lines[trigger]:
                    del self._lines[trigger]
        lane.triggers = ()

    def _ring(self, lane: Lane, when: float) -> None:
        if lane.alarm == when:
            lane.alarm = None
            self.wake(lane)


def is_ahead(ask: Ask, other: Ask, *, clearly: bool = False) -> bool:
    """Whether fair order would try `ask` before `other`. Queues with equal shares are not `clearly` apart."""
    if ask.queue is None or other.queue is None or ask.urgent != other.urgent:
        return ask.queue is None or ask.urgent
    if ask.replaces != other.replaces and ask.priority == other.priority:
        return ask.replaces
    mine, theirs = branches(ask.queue, other.queue)
    if mine and theirs:
        own, rival = mine[-1].rank, theirs[-1].rank
        return own.without_ties < rival.without_ties if clearly else own < rival
    if mine or theirs:  # a reload made one's leaf a parent of the other's
        return not mine
    return order(ask, with_usage=True) < order(other, with_usage=True)


def _urgent_rank(ask: Ask) -> UrgentRank:
    return UrgentRank(ask.plan is None, -ask.priority, ask.since, ask.pods[0].facts.name)


def _set_member(asks: dict[Ask, None], ask: Ask, present: bool) -> None:
    if present:
        asks[ask] = None
    else:
        del asks[ask]


def _most(rooms: Iterable[Resources]) -> Resources:
    most: dict[str, int] = {}
    for room in rooms:
        for name, amount in room.items():
            most[name] = max(amount, most.get(name, 0))
    return most
