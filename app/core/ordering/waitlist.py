"""The waiting asks in their lanes. A lane is either ready, or parked until a change is signalled."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from itertools import groupby

from app.core.base.timers import Timers
from app.core.nodes.cache import NodeCache
from app.core.ordering.lane_keys import LaneKey, lane_terms
from app.core.ordering.parked import ParkedLanes
from app.core.ordering.ready import ReadyLanes
from app.core.records.application import Application
from app.core.records.asks import Ask, Lane, order
from app.core.records.pod import Pod
from app.core.records.queues.accounts import Account
from app.core.records.queues.controls import annotated_priority
from app.core.records.queues.queue import Queue
from app.core.records.run_time import longest
from app.core.records.shapes import AskShape, PodShape
from app.core.records.triggers import (
    Change,
    GangLeftLine,
    LineKey,
    NodeChanged,
    PodChanged,
    QuotaFreed,
    Trigger,
)
from app.model.pod import PodFacts
from app.model.refusals import NoRoom, Refusal

_MAY_GIVE_ROOM = (Change.EVERYTHING, Change.VOLUMES, Change.DEVICES)


class Waitlist:
    def __init__(self, root: Queue, cache: NodeCache, timers: Timers) -> None:
        self.lanes: dict[Hashable, Lane] = {}
        self.no_room: dict[AskShape, NoRoom] = {}  # shapes that failed since room was last freed
        self.gated_lanes: dict[Lane, None] = {}
        self.exposure_due = False
        self.selected_labels: set[str] = set()  # keys that any pod's affinity or spread looks at
        self._flavors = cache.flavors
        self._timers = timers
        self._ready = ReadyLanes(root)
        self._parked = ParkedLanes(self.wake, cache, timers)
        self._awaited = self._parked.by_trigger  # empty while no lane is parked
        self.wake_signalled = self._parked.wake_signalled
        self.rerank = self._ready.rerank

    def add(self, ask: Ask) -> Lane:
        """Only `books` adds and removes asks, as their accounts count them."""
        first = ask.pods[0].facts
        ask.add_up()
        ask.priority = min(pod.facts.priority for pod in ask.pods) if ask.is_gang else first.priority
        ask.leaf_priority = annotated_priority(ask)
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
        if self._awaited:
            self._parked.advanced(lane)
        if not lane.asks:
            self._parked.discard(lane)
            self._ready.set_ready(lane, False)
            del self.lanes[lane.key]
            self._timers.cancel(self.wake, lane)
            self.gated_lanes.pop(lane, None)
            self._parked.pass_turn_on(lane)
            if self.gated_lanes and not lane.gated:
                self.wake(self.twin(lane))
            self.no_room.pop(ask.shape, None)
            if lane.owner:
                del lane.owner.lanes[lane]
        elif was_first:
            self.wake(lane)

    def screen_with(self, new_screen: Callable[[], Callable[[Lane], bool]]) -> None:
        """Freed room wakes only the lanes that a screen passes. One screen serves while nothing changes."""
        self._parked.screen_with(new_screen)

    def twin(self, lane: Lane) -> Lane | None:
        """The lane of the asks that differ from this one's only in their gates."""
        key = lane.key
        return self.lanes.get(key._replace(gated=not key.gated)) if isinstance(key, LaneKey) else None

    def lines(self) -> list[LineKey]:
        """Those in which a lane waits to reserve."""
        return self._parked.lines()

    def first_in_line(self, line: LineKey) -> Lane | None:
        """Of the lanes that wait to reserve."""
        return self._parked.first_in_line(line)

    def shape_of(self, ask: Ask) -> AskShape:
        """In whichever flavor."""
        if ask.is_gang:
            members: Counter[PodShape] = Counter()
            for shape, run in groupby(self.own_shape(pod.facts) for pod in ask.pods):  # hashing one is slow
                members[shape] += len(list(run))
            return frozenset(members.items())
        shape, key = self.own_shape(ask.pods[0].facts), ask.pods[0].topology_key
        return shape._replace(topology=key) if key else shape

    def pod_shape(self, pod: PodFacts) -> PodShape:
        """In the flavor that it is confined to now."""
        shape, flavoring = self.own_shape(pod), self._flavors.confined.get(pod.uid)
        return shape._replace(flavoring=flavoring) if flavoring else shape

    def own_shape(self, pod: PodFacts) -> PodShape:
        selected = self.selected_labels
        labels = frozenset(item for item in pod.labels.items() if item[0] in selected) if selected else None
        namespace = pod.namespace if selected or pod.claims else ""
        devices = pod.devices and pod.devices.shape
        request = frozenset(pod.request.items())
        return PodShape(request, pod.constraints, pod.claims, namespace, labels, None, None, devices)

    def next_lane(self) -> Lane | None:
        self._parked.send_probes()
        return self._ready.first()

    def park(self, lane: Lane, refusal: Refusal, triggers: Iterable[Trigger]) -> None:
        self._ready.set_ready(lane, False)
        self.exposure_due |= lane.gated or type(refusal) is not type(lane.refusal)
        lane.refusal = refusal
        self._parked.add(lane, triggers)

    def wake(self, lane: Lane | None) -> None:
        if lane and lane.asks:
            if lane.triggers:
                self._parked.discard(lane)
            self._ready.set_ready(lane, True)

    def wake_at(self, lane: Lane, when: float) -> None:
        self._timers.by(when, self.wake, lane)

    def signal(self, trigger: Trigger) -> None:
        if trigger in _MAY_GIVE_ROOM:
            self.no_room.clear()
        if self._awaited:
            self._parked.signal(trigger)

    def quota_freed(self, accounts: Iterable[Account]) -> None:
        for account in accounts if self._awaited else ():
            self.signal(QuotaFreed(account.owner))

    def node_changed(self, node: str) -> None:
        if self._awaited:
            self.signal(NodeChanged(node))

    def pod_left(self, pod: Pod) -> None:
        if self._awaited:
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
        if self._awaited:
            self._parked.room_freed(node)
            self.signal(NodeChanged(node))
            self.signal(Change.NEIGHBOURS)

    def rerank_lanes(self, app: Application) -> None:
        for lane in app.lanes:
            if not lane.triggers:
                self._ready.set_ready(lane, True)
        if app.user_meter and app.queue:
            self._ready.rerank_user(app.queue, app.user_meter)

    def _lane_for(self, ask: Ask) -> Lane:
        key, queue, owner, gated = lane_terms(ask, bool(self._flavors.all))
        lane = self.lanes.get(key)
        if lane is None:
            lane = self.lanes[key] = Lane(key, queue, owner, gated, ask.user_meter if queue else None)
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


def _set_member(asks: dict[Ask, None], ask: Ask, present: bool) -> None:
    if present:
        asks[ask] = None
    else:
        del asks[ask]
