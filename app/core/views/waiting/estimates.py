"""When a waiting pod will start: the line, played forward on the run times that are known.

The play knows requests, node rules, domains, maxima, fair order, and one reservation for each line with
backfill around it. It cannot know of later arrivals, of preemption or of pods that end early.
"""

import heapq
import math
from collections import Counter, deque
from collections.abc import Generator, Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import count, groupby
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.core.base.jobs import Sliced
from app.core.books.state import State
from app.core.records.asks import Ask, Reservation, order
from app.core.records.pod import Pod
from app.core.records.queues.accounts import Account
from app.core.records.queues.meters import UsageMeter
from app.core.records.queues.queue import Queue
from app.core.records.ranks import AskRank
from app.core.records.shapes import PodShape
from app.core.records.triggers import LineKey
from app.core.seating.by_domain import domain_seats, topology
from app.core.seating.due_seats import expected_end
from app.core.seating.flavor_choices import choices_of
from app.core.seating.reservations import line_of
from app.core.views.waiting.explain import ask_of, why_waiting
from app.core.views.waiting.future import Amounts, Future, Members, Use, amounts_of, seat, seat_in_domain
from app.core.views.waiting.kept import KeptRoom
from app.model import refusals as r
from app.model.estimates import NoEstimate, StartEstimate
from app.model.flavors import Flavoring
from app.model.resources import Tally, fits_within, total
from app.model.topology import Level

MAX_STEPS = 100_000
_IN_LINE = (r.NoRoom, r.OverQuota, r.QuotaKept, r.AwaitingTurn, r.AwaitingVictims, r.RequiredNodeBlocked)


def expected_start(state: State, pod: Pod) -> Sliced[StartEstimate]:
    """For a bound pod, when it did start."""
    if estimate := without_play(state, pod):
        return estimate
    ask = ask_of(pod)
    return (yield from forecast(state, ask)).of(ask)


def without_play(state: State, pod: Pod) -> StartEstimate | None:
    """The answer, where the line need not be played for it."""
    if pod.node:
        return StartEstimate(state.now if pod in state.books.unbound else pod.started)
    ask, refusal = ask_of(pod), why_waiting(state, pod)
    if ask is None or not (ask.reservation or (isinstance(refusal, _IN_LINE) and _has_place(ask, refusal))):
        too_large = isinstance(refusal, r.TooLargeForQuota)
        return StartEstimate(None, NoEstimate.NEVER_FITS if too_large else NoEstimate.NOT_IN_LINE)
    if ask.plan:
        return StartEstimate(max([state.now, *(each.facts.deleted_at or 0 for each in ask.plan.awaited)]))
    if (own := ask.reservation) and own.seats and own.due is not None and not _is_overbooked(state, own):
        return StartEstimate(max(own.due, state.now))
    constraints = pod.facts.constraints
    if constraints.affinity or constraints.anti_affinity or constraints.spread:
        return StartEstimate(None, NoEstimate.NEIGHBOURS)
    if not (
        next(state.nodes.closest(pod.facts, ask.allowed_nodes), None)
        and domain_seats.could_ever_fit(state, ask)
    ):
        return StartEstimate(None, NoEstimate.NEVER_FITS)
    return None


def _has_place(ask: Ask, refusal: r.Refusal) -> bool:
    """False if the last place under a `maxapplications` may be reserved. The play does not count those."""
    if not isinstance(refusal, r.QuotaKept) or ask.app is None or ask.app.counted:
        return True
    return not any(
        0 < each.max_applications <= each.running + len(each.reservations) for each in ask.app.accounts
    )


def _is_overbooked(state: State, reservation: Reservation) -> bool:
    """Reservations that yield to each other may be due on the same room, which only one of them will get."""
    return not all(
        fits_within(total(pod.facts.request for pod in state.reservations.by_node[node]), facts.capacity)
        for node in set(reservation.seats.values())
        if (facts := state.nodes.by_name.get(node))
    )


class Forecast(NamedTuple):
    starts: dict[Ask, float]
    otherwise: NoEstimate  # why the play did not come to the others

    def of(self, ask: Ask | None) -> StartEstimate:
        return StartEstimate(self.starts[ask]) if ask in self.starts else StartEstimate(None, self.otherwise)


def forecast(state: State, target: Ask | None = None) -> Sliced[Forecast]:
    """Play the line until the target starts or, with none, to its end."""
    starts: dict[Ask, float] = {}
    if state.tree.root.ends and state.waitlist.lanes:
        for step, started in enumerate(_Play(state, target).run()):
            if step == MAX_STEPS:
                return Forecast(starts, NoEstimate.TOO_FAR_BACK)
            if started:
                starts[started[0]] = started[1]
                if started[0] is target:
                    break
            yield
    return Forecast(starts, NoEstimate.NO_RUN_TIMES)


@dataclass(slots=True, eq=False)
class _Waiter:
    """What the play needs of an ask, which may itself change meanwhile."""

    ask: Ask
    leaf: Queue
    rank: AskRank
    line: LineKey
    ways: list[tuple[list[Members], Use]]  # one for each choice of flavors, with no nodes yet
    domains: NDArray[np.intp] | None  # by row, if it requires one
    kept_out_by: list[Ask]  # the holders of standing reservations


@dataclass(slots=True)
class _Promise:
    waiter: _Waiter
    due: float
    spare: Future  # what will be left then, beside it


class _Play:
    def __init__(self, state: State, target: Ask | None) -> None:
        self._state, self._target, self._now = state, target, state.now
        self._rows = {node: row for row, node in enumerate(state.nodes.by_name)}
        self._names = list(state.nodes.capacity)
        self._scale = np.maximum(amounts_of(state.nodes.capacity, self._names), 1)
        self._accounts: set[Account] = set()
        self._future = Future(np.zeros(0), {})
        self._kinds: dict[PodShape, Members] = {}
        self._domains: dict[Level, NDArray[np.intp]] = {}
        self._lanes: list[deque[_Waiter]] = []
        self._running: list[tuple[float, int, Use]] = []
        self._promises: dict[LineKey, _Promise] = {}
        self._kept = KeptRoom(state, target)
        self._meters: dict[Queue, UsageMeter] = {}
        self._tickets = count()

    def run(self) -> Iterator[tuple[Ask, float] | None]:
        """Yields each start, and None after any other step. It ends when nothing more can start."""
        yield from self._copy_line()
        yield from self._copy_cluster()
        firsts = {lane[0].ask for lane in self._lanes}
        yield from self._kept.copy(firsts, self._future, self._running, self._rows, self._names)
        while self._lanes:
            if started := (yield from self._start_one()):
                yield started.ask, self._now
            elif not self._running:
                return
            else:
                for queue, meter in self._meters.items():
                    meter.count(Tally(meter.used), -1)
                    meter.count(self._future.charged.get(queue, queue.used), 1)
                self._now = self._running[0][0]
                while self._running and self._running[0][0] == self._now:
                    self._future.book(use := heapq.heappop(self._running)[2], -1)
                    self._kept.book(use, self._now, -1)

    def _copy_line(self) -> Iterator[None]:
        target = self._target
        own, last = (target.lane, order(target, with_usage=True)) if target else (None, None)
        for lane in list(self._state.waitlist.lanes.values()):
            waiters: deque[_Waiter] = deque()
            in_line = lane.refusal is None or isinstance(lane.refusal, _IN_LINE) or lane is own
            in_line = in_line or bool(lane.asks and lane.asks.first().reservation)
            for ask in lane.asks.in_order() if in_line else ():
                rank = order(ask, with_usage=True)
                if target and last and ask.queue is target.queue and rank > last and not ask.reservation:
                    break
                holders = waiters[0].kept_out_by if waiters else self._kept.holders_against(ask)
                waiters.append(self._waiter(ask, rank, holders))
                yield
            if waiters:
                self._lanes.append(waiters)

    def _waiter(self, ask: Ask, rank: AskRank, holders: list[Ask]) -> _Waiter:
        state, accounts = self._state, ask.app.accounts if ask.app else ()
        choices = choices_of(state, ask)
        flavored = (
            [(choices.members(c), choices.charge(c)) for c in choices.all] if choices else [({}, ask.charge)]
        )
        ways = [
            (self._members(ask, flavorings), Use([], accounts, charge)) for flavorings, charge in flavored
        ]
        self._accounts.update(accounts)
        leaf = ask.queue or state.tree.root
        return _Waiter(ask, leaf, rank, line_of(ask), ways, self._domains_of(ask), holders)

    def _members(self, ask: Ask, flavorings: Mapping[Pod, Flavoring]) -> list[Members]:
        nodes, shape_of = self._state.nodes, self._state.waitlist.own_shape
        shapes = {pod: shape_of(pod.facts)._replace(flavoring=flavorings.get(pod)) for pod in ask.pods}
        for pod, shape in shapes.items():
            if shape not in self._kinds:
                allowed = np.zeros(len(self._rows), dtype=np.bool_)
                with nodes.flavors.trying(pod.facts, shape.flavoring):
                    allowed[[self._rows[n] for n in nodes.closest(pod.facts) if n in self._rows]] = True
                self._kinds[shape] = Members(amounts_of(pod.facts.request, self._names), 1, allowed)
        members = [self._kinds[shape]._replace(number=n) for shape, n in Counter(shapes.values()).items()]
        return sorted(members, key=lambda kind: -(kind.request / self._scale).max())

    def _domains_of(self, ask: Ask) -> NDArray[np.intp] | None:
        wish, index = topology.wish_of(self._state, ask), self._state.nodes.domains
        if wish is None or wish.required is None:
            return None
        domains = index.at(wish.required)
        if wish.required not in self._domains:
            rows = map(index.row_of, self._rows)
            self._domains[wish.required] = np.array(
                [0 if row is None else domains.of_row[row] for row in rows]
            )
        numbers = self._domains[wish.required]
        return numbers * (numbers == domains.number_of[wish.home]) if wish.home else numbers

    def _copy_cluster(self) -> Iterator[None]:
        state = self._state
        free = [[each.get(name, 0) for name in self._names] for each in map(state.nodes.free, self._rows)]
        charged = {account: Tally(account.used) for account in self._accounts}
        self._future = Future(np.array(free, dtype=np.float64), charged)
        for pod in state.tree.root.ends.in_order():
            if (end := expected_end(state, pod)) < math.inf and pod.app and pod.node in self._rows:
                on_node = (self._rows[pod.node], amounts_of(pod.facts.request, self._names))
                self._run_until(end, Use([on_node], pod.app.accounts, pod.charge))
            yield

    def _start_one(self) -> Generator[None, None, _Waiter | None]:
        """Start the first that can. The first of each line that cannot gets a promise."""
        shares = {leaf: self._shares(leaf) for leaf in {lane[0].leaf for lane in self._lanes}}
        self._lanes.sort(key=lambda lane: (shares[lane[0].leaf], lane[0].rank))
        ahead: dict[LineKey, _Promise] = {}
        for lane in self._lanes:
            waiter = lane[0]
            end = waiter.ask.longest_run.end(self._now)
            delayed = [
                promise.spare
                for promise in ahead.values()
                if end > promise.due
                and not (waiter.ask in self._kept and waiter.ask in promise.waiter.kept_out_by)
            ]
            kept = self._kept.beside((ask for ask in waiter.kept_out_by if ask is not waiter.ask), end)
            if use := self._fit(waiter, [self._future, *delayed, *kept]):
                self._kept.release(waiter.ask)
                self._kept.book(use, end, 1)
                for future in (self._future, *delayed):
                    future.book(use, 1)
                self._run_until(end, use)
                if waiter.line in self._promises and self._promises[waiter.line].waiter is waiter:
                    del self._promises[waiter.line]
                lane.popleft()
                self._lanes = [each for each in self._lanes if each]
                return waiter
            if waiter.line not in self._promises or self._promises[waiter.line].due < self._now:
                yield from self._promise(waiter)
            ahead[waiter.line] = self._promises[waiter.line]
            yield
        return None

    def _promise(self, waiter: _Waiter) -> Iterator[None]:
        then = self._future.copy()
        for end, ending in groupby(sorted(self._running), key=itemgetter(0)):
            for _, _, use in ending:
                then.book(use, -1)
            if own := self._fit(waiter, [then]):
                then.book(own, 1)
                self._promises[waiter.line] = _Promise(waiter, end, then)
                return
            yield
        self._promises[waiter.line] = _Promise(waiter, math.inf, then)

    def _fit(self, waiter: _Waiter, futures: list[Future]) -> Use | None:
        """Where it would fit at each of these moments."""
        for members, use in waiter.ways:
            if not all(future.has_quota(use.accounts, use.charge) for future in futures):
                continue
            free: Amounts = reduce(np.minimum, [future.free for future in futures])
            fullness = -(self._future.free @ (1 / self._scale))
            if waiter.domains is None:
                on_nodes = seat(members, free, fullness)
            else:
                on_nodes = seat_in_domain(members, free, fullness, waiter.domains)
            if on_nodes is not None:
                return use._replace(on_nodes=on_nodes)
        return None

    def _shares(self, leaf: Queue) -> list[tuple[int, float, int]]:
        used: dict[Account, Tally] = self._future.charged
        for queue in leaf.lineage:
            if queue.meter and queue not in self._meters:
                self._meters[queue] = queue.meter.fork(lambda: self._now)
        return [
            queue.rank_with(used.get(queue, queue.used), self._meters.get(queue)).without_ties
            for queue in leaf.lineage[-2::-1]
        ]

    def _run_until(self, end: float, use: Use) -> None:
        if end < math.inf:
            heapq.heappush(self._running, (max(end, self._now), next(self._tickets), use))
