"""Which gated pods autoscalers see: those that lack only room, as many as together fit their quotas.

A pass plays the line in fair order, and then makes the pods' marks agree. It rests in proportion to
its work, so that a long backlog costs a few percent of the time however often it changes.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count

from app.core.base.jobs import SLICE_GAP, Job
from app.core.books.state import State
from app.core.holds import wakes
from app.core.preemption import doubts
from app.core.records.application import Application
from app.core.records.asks import Ask, Lane, order
from app.core.records.queues.accounts import Account
from app.core.records.queues.queue import Queue
from app.core.records.ranks import AskRank
from app.core.run import gates
from app.core.seating.flavor_choices import each_allowed
from app.model import refusals
from app.model.counts import Counts
from app.model.refusals import NoRoom
from app.model.resources import PODS, Tally, total

_Share = tuple[int, float, int]
_Rank = tuple[tuple[_Share, ...], str, AskRank]

REST_PER_STEP = 0.0005
STEPS_PER_BREAK = 100  # a pass runs whenever pods end, and a freed node waits for each slice of it
# Marks share the API server and their connections with the writes that start pods.
WRITES_PER_TICK, TICK = 25, 0.1
# A new node would not start these, so they take no part of a quota from pods that it would.
_NO_NODE_HELPS = (
    refusals.TooLargeForQuota,
    refusals.QueuePaused,
    refusals.TopologyMisdeclared,
    refusals.RunTimeTooLong,
    refusals.PastLimit,
    refusals.MissingClaim,
    refusals.UnusableClaim,
    refusals.UnusableDeviceClaim,
    refusals.RequiredNodeBlocked,
)


def expose_soon(state: State) -> None:
    """Start a pass, if something has changed since the last began."""
    waitlist = state.waitlist
    if (waitlist.gated_lanes or state.shown_pods) and waitlist.exposure_due and not state.exposure.under_way:
        state.exposure.under_way = True
        state.jobs.start(_pass(state), max(state.now, state.exposure.next_pass))


def _pass(state: State) -> Job:
    steps = len(state.waitlist.lanes)
    try:
        state.waitlist.note_exposure(due=False)
        showing = _Showing(state)
        for number, _ in enumerate(showing.choose(), 1):
            yield None if number % STEPS_PER_BREAK else SLICE_GAP
        steps += len(showing.chosen)
        for number, _ in enumerate(_write(state, showing.chosen, showing.untried), 1):
            yield None if number % WRITES_PER_TICK else TICK
    finally:
        state.exposure.under_way, state.exposure.next_pass = False, state.now + steps * REST_PER_STEP


def _write(state: State, chosen: dict[Ask, NoRoom], untried: set[Ask]) -> Iterator[None]:
    """Yields after each pod that it writes to. Marks are taken back first, so that no quota is passed."""
    for pod in [pod for pod in state.shown_pods if pod.ask not in chosen and pod.ask not in untried]:
        if pod in state.shown_pods and state.acting:
            wakes.show(state, pod, None)
            yield
    for ask, refusal in chosen.items():
        # Where Usher is in doubt, only the scheduler can say what the pod lacks.
        if ask.lane and (state.partition.ungate_for_autoscalers or doubts.doubt_about(state, ask)):
            gates.ungate(state, ask)
            yield
        for pod in ask.pods:
            if pod.is_gated and not pod.is_shown and pod.ask is ask and ask.lane and state.acting:
                wakes.show(state, pod, refusal)
                yield


class _Showing:
    """The accounts as they would be if the ungated waiting pods, and those chosen so far, were running."""

    def __init__(self, state: State) -> None:
        self.chosen: dict[Ask, NoRoom] = {}
        self.untried: set[Ask] = set()
        self._state = state
        self._ahead: dict[Account, Tally] = {}
        self._shares: dict[Account, _Share] = {}
        self._apps: dict[Account, Counts[Application]] = {}
        self._highest: defaultdict[Queue | None, float] = defaultdict(lambda: float("-inf"))

    def choose(self) -> Iterator[None]:
        heap: list[tuple[_Rank, int, Ask, NoRoom, Iterator[Ask]]] = []
        tickets, untried = count(), self.untried

        def push(ask: Ask | None, refusal: NoRoom, rest: Iterator[Ask]) -> None:
            if ask and ask.lane:
                heapq.heappush(heap, (self._rank(ask), next(tickets), ask, refusal, rest))

        for lane in list(self._state.waitlist.lanes.values()):
            if not lane.gated and isinstance(lane.refusal, _NO_NODE_HELPS):
                for ask in list(lane.asks):
                    if ask.lane is lane:
                        self._count(ask, -1)
                    yield
            elif lane.asks and not lane.gated:
                self._note_priority(lane.asks.first())
            elif lane.asks and lane.refusal is None:  # it is yet to be tried, so its pods stay as they are
                untried.update(lane.asks)
            elif refusal := _lack_of_room(lane):
                asks = lane.asks.in_order()
                push(next(asks), refusal, asks)
            yield
        while heap:
            rank, _, ask, refusal, rest = heapq.heappop(heap)
            if ask.lane and rank != self._rank(ask):
                push(ask, refusal, rest)
            elif ask.lane is None or self._take(ask):
                self.chosen[ask] = refusal
                push(next(rest, None), refusal, rest)
            yield

    def _take(self, ask: Ask) -> bool:
        if not self._fits_some_flavor(ask) or (self._is_crowded() and not self._cannot_wait(ask)):
            return False
        self._count(ask, 1)
        self._note_priority(ask)
        return True

    def _fits_some_flavor(self, ask: Ask) -> bool:
        """The ask keeps the flavor that fits, so that it counts for that one once it is ungated."""
        has_flavor = not self._state.nodes.flavors.all or any(pod.flavoring for pod in ask.pods)
        if has_flavor and self._fits(ask):
            return True
        return any(self._fits(ask) for _ in each_allowed(self._state, ask))

    def _fits(self, ask: Ask) -> bool:
        return not any(
            account.exceeded_by(ask.charge, self._ahead[account])
            or not account.has_place_for(ask.app, self._apps[account])
            for account in self._accounts_of(ask)
        )

    def _count(self, ask: Ask, sign: int) -> None:
        if app := ask.app:
            for account in self._accounts_of(ask):
                self._ahead[account].add(ask.charge, sign)
                self._apps[account].change(app, sign)
                self._shares.pop(account, None)

    def _accounts_of(self, ask: Ask) -> Sequence[Account]:
        accounts = ask.app.accounts if ask.app else ()
        for account in accounts:
            if account not in self._ahead:
                self._ahead[account] = Tally(account.exposed)
                self._apps[account] = Counts(account.exposed_apps)
        return accounts

    def _is_crowded(self) -> bool:
        root = self._state.tree.root
        return 0 < self._state.partition.max_ungated <= self._ahead.get(root, root.exposed).get(PODS, 0)

    def _cannot_wait(self, ask: Ask) -> bool:
        """Pods that never fit must not hide another queue, a higher priority or a gang whose time runs."""
        gang = ask.gang
        return ask.priority > self._highest[ask.queue] or (gang is not None and gang.deadline is not None)

    def _note_priority(self, ask: Ask) -> None:
        self._highest[ask.queue] = max(ask.priority, self._highest[ask.queue])

    def _rank(self, ask: Ask) -> _Rank:
        shares = tuple(map(self._share, ask.queue.lineage[-2::-1] if ask.queue else ()))
        return (shares, ask.queue.path if ask.queue else "", order(ask, with_usage=True))

    def _share(self, queue: Queue) -> _Share:
        """Without the ties: they change with every pod, which would hold back the lane just served."""
        if queue not in self._shares:
            usage = total((queue.used, self._ahead.get(queue, queue.exposed)))
            self._shares[queue] = queue.rank_with(usage).without_ties
        return self._shares[queue]


def _lack_of_room(lane: Lane) -> NoRoom | None:
    return lane.refusal if lane.gated and lane.asks and isinstance(lane.refusal, NoRoom) else None
