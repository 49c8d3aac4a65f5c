"""The seats that will be free soonest, by the run times of the pods that are on them."""

import heapq
import math
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from app.core.books.state import State
from app.core.records.asks import Ask
from app.core.records.pod import Pod
from app.core.records.run_time import GRACE
from app.core.records.shapes import PodShape
from app.core.seating.reservations import standing_in_the_way
from app.core.seating.trial_seats import Seats, TrialSeats
from app.model.pod import PodFacts
from app.model.resources import Tally, fits_within

NODES_COMPARED = 100  # and two for each member, both of the closest and of those where a pod ends next
ENDS_READ = 20  # for each of those nodes
# Where some pods' ends are unknown, those are likelier to come first than a known one that is further off.
FARTHEST_UNSURE = 24 * 3600.0


class DueSeats(NamedTuple):
    seats: Seats
    due: float


def soonest(state: State, ask: Ask, among: Sequence[str] | None = None) -> DueSeats | None:
    """None if run times do not tell when the ask could start.

    Of the seats that are free by then it takes those that are freed last, which leaves the others in use.
    """
    if not state.tree.root.ends:
        return None
    earliest = _Choice(state, ask, among, lambda when: when)
    if not earliest.seats or (earliest.met_unknown and earliest.due > state.now + FARTHEST_UNSURE):
        return None
    if len(ask.pods) == 1:
        return DueSeats(earliest.seats, earliest.due)
    latest = _Choice(state, ask, among, lambda when: -when if when <= earliest.due else math.inf)
    return DueSeats(latest.seats or earliest.seats, earliest.due)


def expected_end(state: State, pod: Pod) -> float:
    """Infinite if unknown. So is the end of a pod that has overstayed, unless it can be evicted for that."""
    if pod.ends_at >= state.now - GRACE or (pod in state.books.backfilled and not pod.leaving):
        return max(pod.ends_at, state.now)
    return math.inf


class _Choice:
    """Seats each member on the node whose time of having room for it has the least `cost`."""

    def __init__(
        self, state: State, ask: Ask, among: Sequence[str] | None, cost: Callable[[float], float]
    ) -> None:
        self.due, self.met_unknown = state.now, False
        self._state, self._ask, self._cost = state, ask, cost
        self._options: dict[PodShape, list[tuple[float, int, float, str]]] = {}
        with TrialSeats(state, ask, among) as self._trial:
            stuck = self._trial.seat_members(self._choose)
            self.seats: Seats = {} if stuck else dict(self._trial.seats)

    def _choose(self, pod: Pod) -> str | None:
        shape = self._state.waitlist.pod_shape(pod.facts)
        if shape not in self._options:
            times = [(self._free_at(pod, node), node) for node in dict.fromkeys(self._candidates(pod))]
            self.met_unknown |= any(when == math.inf for when, _ in times)
            self._options[shape] = sorted((self._cost(at), i, at, node) for i, (at, node) in enumerate(times))
        options = self._options[shape]
        while options and options[0][0] < math.inf:
            _, index, when, node = options[0]
            # Members that were seated since may have used it up.
            if self._trial.seats and (later := self._free_at(pod, node)) != when:
                heapq.heapreplace(options, (self._cost(later), index, later, node))
            else:
                self.due = max(self.due, when)
                return node
        return None

    def _candidates(self, pod: Pod) -> Iterator[str]:
        state, most = self._state, NODES_COMPARED + 2 * len(self._ask.pods)
        closest = list(islice(self._trial.closest(pod), most))
        if len(closest) < most:
            return iter(closest)
        ending = dict.fromkeys(
            other.node for other in islice(state.tree.root.ends.in_order(), ENDS_READ * most)
        )
        possible = set(state.nodes.closest(pod.facts, self._trial.among(list(ending))))
        own = self._trial.among(list(self._ask.reservation.seats.values())) if self._ask.reservation else ()
        return chain(closest, islice((node for node in ending if node in possible), most), own)

    def _free_at(self, pod: Pod, node: str) -> float:
        """When the pod would first fit there, after the reservations that came before its own."""
        state, own = self._state, self._ask.reservation
        ends = [(expected_end(state, other), other) for other in state.books.on_node.get(node, ())]
        beside: dict[str, PodFacts] = {}
        free = Tally(state.nodes.free(node))
        for other, reservation in standing_in_the_way(state, self._ask, node).items():
            if not (own and own.seats.get(pod) == node and own.serial < reservation.serial):
                beside[other.facts.uid] = other.facts
                free.subtract(other.facts.request)
                ends.append((other.run_time.end(reservation.due) if reservation.due else math.inf, other))
        ends.sort(key=lambda end: end[0], reverse=True)
        when, gone = state.now, list[PodFacts]()
        while not fits_within(pod.facts.request, free) or state.nodes.check(
            pod.facts, node, gone, beside.values()
        ):
            if not ends or ends[-1][0] == math.inf:
                return math.inf
            when, other = ends.pop()
            free.add(other.facts.request)
            if beside.pop(other.facts.uid, None) is None:
                gone.append(other.facts)
        return when
