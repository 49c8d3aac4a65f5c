"""A quick look at whether what was freed could start an ask, so that a pod that ends retries only those."""

import math
from collections import Counter
from itertools import islice
from typing import NamedTuple

from app.core.books.state import State
from app.core.records.asks import Lane, Reservation
from app.core.records.pod import Pod
from app.core.records.shapes import PodShape
from app.core.seating.by_domain.domain_screening import DomainScreen
from app.core.seating.reservations import check_beside, ends_in_time, yields
from app.model.refusals import NoRoom

MAX_NODES = 200  # with room on more than these, the ask is simply tried


class _Places(NamedTuple):
    """At most how many pods of one shape fit now."""

    open: float
    kept: Counter[Reservation]  # more, for one that may use this reservation's room


class RoomScreen:
    """It never says no to an ask that would fit. It is good until the state next changes."""

    def __init__(self, state: State) -> None:
        self._state, self._domains = state, DomainScreen(state)
        self._places: dict[PodShape, _Places] = {}

    def __call__(self, lane: Lane) -> bool:
        state, ask = self._state, lane.asks.first()
        if not isinstance(lane.refusal, NoRoom) or ask.reservation:
            return True
        if not all(isinstance(refusal, NoRoom) for _, refusal in lane.refusal.alternatives):
            return True  # it waits for another flavor's quota too
        if lane.refusal.domain:
            return self._domains.has_news(ask, lane.refusal)
        if state.nodes.flavors.asked_in(ask.charge):
            return True  # its quota decides which nodes count
        members = ask.shape if isinstance(ask.shape, frozenset) else [(ask.shape, 1)]
        if len(members) > 1 or state.nodes.minds_neighbours(ask.pods[0].facts):
            return True  # its members may make room for each other
        [(shape, needed)] = members
        if shape not in self._places:
            self._places[shape] = self._count(ask.pods[0])
        places, kept = self._places[shape]
        if places + kept.total() < needed:
            return False
        end = min(pod.run_time.end(state.now) for pod in ask.pods)
        usable = (n for each, n in kept.items() if ends_in_time(each, end) or yields(state, each, ask))
        return places >= needed or places + sum(usable) >= needed

    def _count(self, pod: Pod) -> _Places:
        state, request = self._state, pod.facts.request
        nodes = list(islice(state.nodes.fitting(pod.facts), MAX_NODES + 1))
        places, kept = math.inf if len(nodes) > MAX_NODES else 0, Counter[Reservation]()
        for node in nodes[:MAX_NODES]:
            free, reserved = state.nodes.free(node), state.reservations.by_node.get(node)
            copies = min(free[name] // amount for name, amount in request.items())
            if reserved and check_beside(state, pod, node, reserved, end=math.inf):
                kept.update(dict.fromkeys(reserved.values(), copies))
            else:
                places += copies
        return _Places(places, kept)
