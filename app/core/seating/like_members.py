"""Free room for a gang's like members, from one search of the cluster."""

import heapq
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice, repeat
from typing import NamedTuple

from app.core.books.state import State
from app.core.nodes.node_order import NodeRank
from app.core.records.asks import Ask
from app.core.records.pod import Pod
from app.core.seating import reservations
from app.core.seating.trial_seats import TrialSeats
from app.model.refusals import NoRoom, PredicateFailure
from app.model.resources import PODS

OPTIONS = 8
SPREAD_SEARCHES = 50  # at most for one kind of member, besides those that find the last one used up


class Places(NamedTuple):
    """How many more members a node takes."""

    open: int  # delaying no reservation
    usable: int  # with the room of reservations that yield
    free: int  # if nothing were reserved


class FreeRoom:
    """Chooses as `find_node` would for each member in turn. It is good for one trial."""

    def __init__(self, state: State, ask: Ask, trial: TrialSeats) -> None:
        self._state, self._ask, self._trial = state, ask, trial
        self._yields = cache(lambda reservation: reservations.yields(state, reservation, ask))
        self._allowed = None if trial.allowed is None else set(trial.allowed)

    def nodes_for(self, members: list[Pod]) -> Iterator[str]:
        """A node for each of these like members, until none is left. Seat each before asking for the next."""
        first, own = members[0], self._ask.reservation.seats if self._ask.reservation else {}
        # Each member can open nodes that spreading had closed, so an old search is not the best.
        soft = first.facts.constraints.preferences
        shifts = first.facts.constraints.spread or (
            self._state.partition.node_sorting.binpacking and (soft.pods or soft.spread)
        )
        batch = 1 + len(members) // SPREAD_SEARCHES if shifts else len(members)
        search = None
        for index, pod in enumerate(members):
            node = search.take(own.get(pod)) if search and index % batch else None
            if node is None and (search is None or shifts):
                search = _BestNodes(self._state, self, pod, self._trial)
                node = search.take(own.get(pod))
            if node is None:
                return
            yield node

    def tightest_for(self, pod: Pod) -> Iterator[str]:
        """Like `nodes_for`, but it fills each node in turn, first those where that leaves least over."""
        nodes, request = self._state.nodes, pod.facts.request

        def left_over(node: str) -> float:
            free, copies = nodes.free(node), self.places(pod, node, passes=True).usable
            return self._state.tree.root.share(
                {n: free[n] - copies * request[n] for n in request if n != PODS}
            )

        for node in sorted(nodes.candidates(pod.facts, self._trial.allowed), key=left_over):
            while usable := self.places(pod, node).usable:
                yield from repeat(node, usable)

    def options(self, pod: Pod) -> list[str]:
        """A few of the nodes that would take the pod now, for a search."""
        candidates = islice(self._state.nodes.candidates(pod.facts, self._trial.allowed), 4 * OPTIONS)
        usable = (node for node in candidates if self.places(pod, node, passes=True).usable)
        return list(islice(usable, OPTIONS))

    def lack(self, members: list[Pod], among: Sequence[str] | None = None) -> NoRoom | None:
        """The refusal, if counting shows that these like members cannot all be seated. It seats nobody.

        Its figures are of the nodes `among`, which the trial is confined to.
        """
        nodes, pod = self._state.nodes, members[0]
        if not nodes.is_countable(pod.facts):
            return None
        counted, found = [], 0
        for node in nodes.candidates(pod.facts, self._trial.allowed):
            counted.append((node, places := self.places(pod, node, passes=True)))
            if (found := found + places.usable) >= len(members):
                return None
        filled = Counter(nodes.diagnose(pod.facts, among))
        for node, places in counted:
            failure = nodes.check_resources(pod.facts, node, beside=[pod.facts] * places.usable)
            if isinstance(failure, PredicateFailure):
                filled[failure] += 1
        kept = sum(places.usable < places.free for _, places in counted)
        with_room = len(self._trial.seats) + found
        return NoRoom(
            pod.facts.request,
            len(nodes.by_name if among is None else among),
            dict(filled),
            kept,
            len(self._ask.pods),
            with_room,
        )

    def places(self, pod: Pod, node: str, *, passes: bool = False) -> Places:
        """One at most, unless the pod is countable. With `passes`, one fits if nothing is reserved."""
        state = self._state
        if self._allowed is not None and node not in self._allowed:
            return Places(0, 0, 0)
        free = state.nodes.copies_on(pod.facts, node, passes=passes)
        others = reservations.rivals(state, self._ask, node) if node in state.reservations.by_node else None
        if not (free and others):
            return Places(free, free, free)
        usable = open_ = min(free, reservations.copies_beside(state, pod, node, others))
        if open_ < free:
            standing = reservations.standing_in_the_way(state, self._ask, node, self._yields)
            if len(standing) < len(others):
                usable = min(free, reservations.copies_beside(state, pod, node, standing))
        return Places(open_, usable, free)


class _BestNodes:
    """The nodes for one kind of member, best first as they fill. Yielded room is the last resort."""

    def __init__(self, state: State, room: FreeRoom, pod: Pod, trial: TrialSeats) -> None:
        self._rank, self._room, self._pod = state.nodes.order_for(pod.facts).rank, room, pod
        self._countable = state.nodes.is_countable(pod.facts)
        self._unread = state.nodes.candidates(pod.facts, trial.allowed)
        self._places: dict[str, Places] = {}
        self._taken: dict[str, int] = {}
        # Whether only yielded room is left, the sort policy's rank, the node, and how many it had taken.
        self._heap: list[tuple[bool, NodeRank, str, int]] = []
        self._newest = self._read()  # no unread node is better than this one
        self._last: str | None = None

    def take(self, preferred: str | None) -> str | None:
        if self._last:
            self._push(self._last)
        self._last = node = preferred if preferred and self._left(preferred)[1] else self._best()
        if node:
            self._taken[node] = self._taken.get(node, 0) + 1
        return node

    def _best(self) -> str | None:
        while self._heap:
            is_yielded, _, node, taken = heapq.heappop(self._heap)
            if node == self._newest:
                self._newest = self._read()
            if taken == self._taken.get(node, 0):
                open_, usable = self._left(node, passes=True)
                if open_ or (usable and is_yielded):
                    return node
                if usable:
                    heapq.heappush(self._heap, (True, self._rank(node), node, taken))
        return None

    def _read(self) -> str | None:
        for node in self._unread:
            if node not in self._taken:
                self._push(node)
                return node
        return None

    def _push(self, node: str) -> None:
        taken, places = self._taken.get(node, 0), self._places.get(node)
        if places is None or taken < places.usable:
            heapq.heappush(self._heap, (False, self._rank(node), node, taken))

    def _left(self, node: str, *, passes: bool = False) -> tuple[bool, bool]:
        """Whether it has an open place, and a usable one. With `passes`, a countable pod is known to fit."""
        if not self._countable:
            places = self._room.places(self._pod, node)
            return places.open > 0, places.usable > 0
        if node not in self._places:
            self._places[node] = self._room.places(self._pod, node, passes=passes)
        places, taken = self._places[node], self._taken.get(node, 0)
        return taken < places.open, taken < places.usable
