"""How much of an ask each topology domain could take, counted for all nodes at once.

The counts are upper bounds, and exact for like members that compete only for resources. They choose the
domains in which seating is then tried.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from app.core.books.state import State
from app.core.nodes.domains import Domains, Figures
from app.core.nodes.table import Mask
from app.core.records.asks import Ask
from app.core.records.pod import Pod
from app.core.seating.by_domain.topology import Wish
from app.core.seating.like_members import FreeRoom
from app.core.seating.trial_seats import TrialSeats, allowed_nodes
from app.model.resources import PODS

KINDS_COUNTED = 8  # the largest


class DomainRoom:
    """Each figure has a column for each kind of member and, where there are several, for each resource."""

    def __init__(self, state: State, ask: Ask, wish: Wish) -> None:
        self._state, self._ask, self.index = state, ask, state.nodes.domains
        self.scope = self.index.mask_of(allowed_nodes(ask, None))
        if wish.required and wish.home:
            required = self.index.at(wish.required)
            self.scope &= required.rows(required.number_of[wish.home])
        alike = _alike(state, ask)
        self.kinds = alike[:KINDS_COUNTED]
        self._shared = list(ask.request) if len(alike) > 1 else []
        self.need = np.array([*map(len, self.kinds), *(float(ask.request[name]) for name in self._shared)])

    @cached_property
    def free(self) -> Figures:
        """If nothing were reserved."""
        return self._count(ever=False)

    @cached_property
    def ever(self) -> Figures:
        """Once every pod has left that can."""
        return self._count(ever=True)

    @cached_property
    def unreserved(self) -> tuple[Figures, Figures]:
        """What delays no reservation, and that with the room of those that yield."""
        state = self._state
        if not state.reservations.by_node:
            return self.free, self.free
        open_, usable = self.free.copy(), self.free.copy()
        reserved = self.index.mask_of(list(state.reservations.by_node))
        room = FreeRoom(state, self._ask, TrialSeats(state, self._ask))
        for column, members in enumerate(self.kinds):
            pod = min(members, key=lambda pod: pod.run_time.end(state.now))
            rows = reserved & (self.free[:, column] > 0)
            is_countable = state.nodes.is_countable(pod.facts)
            for row, node in zip(np.flatnonzero(rows), self.index.names_in(rows), strict=True):
                places = room.places(pod, node, passes=is_countable)
                if places.open < places.free:
                    open_[row, column] = places.open
                if places.usable < places.free:
                    usable[row, column] = places.usable
        return open_, usable

    @cached_property
    def loose(self) -> Figures:
        """The free room in members of the largest kind, with fractions, by the scarcest resource."""
        nodes, request = self._state.nodes, self.kinds[0][0].facts.request
        parts = [nodes.amounts(name) / float(amount) for name, amount in request.items()]
        return np.asarray(np.clip(np.min(parts, axis=0), 0, self.ever[:, 0]))[:, None]

    def covering(self, totals: Figures) -> Mask:
        """The domains whose totals would take the whole ask."""
        return np.asarray((totals >= self.need).all(axis=1))

    def part(self, totals: Figures) -> Figures:
        """How much of the ask each domain's totals take. It passes 1 where there is room to spare."""
        return np.asarray((totals / self.need).min(axis=1))

    def closest(self, domains: Domains, figures: Figures) -> list[int]:
        """The domains that could ever take the ask, those that lack least of it first."""
        lack = np.maximum(1 - domains.totals(figures) / self.need, 0).sum(axis=1)
        order = np.lexsort((-domains.totals(self.loose)[:, 0], lack))
        return [int(each) for each in order[self.covering(domains.totals(self.ever))[order]]]

    def suiting(self, domains: Domains, numbers: Iterable[int]) -> Iterator[int]:
        """Those of the domains that volumes and device selectors, which no count sees, do not rule out."""
        ends = (pod.facts for members in self.kinds for pod in (members[0], members[-1]))
        picky = {facts.uid: facts for facts in ends if facts.claims or facts.devices}.values()
        for number in numbers:
            among = self.nodes(domains.rows(number)) if picky else ()
            if all(next(self._state.nodes.closest(facts, among), None) for facts in picky):
                yield number

    def nodes(self, rows: Mask) -> list[str]:
        return self.index.names_in(rows & self.scope)

    def fewest_within(self, wider: Domains, narrower: Domains, figures: Figures) -> Figures:
        """For each wider domain, at least how many narrower ones in it the ask needs."""
        parents, counts = narrower.parents_in(wider), []
        for column, need in zip(narrower.totals(figures).T, self.need, strict=True):
            order = np.lexsort((-column, parents))
            sizes, owners = np.minimum(column[order], need), parents[order]
            before = np.cumsum(sizes) - sizes
            before -= before[np.searchsorted(owners, owners)]
            counts.append(np.bincount(owners, before < need, len(wider.ids)))
        return np.asarray(np.max(counts, axis=0))

    def fewest(self, domains: Domains, wider: Domains | None, figures: Figures, spare: float) -> Mask | None:
        """The nodes of as few domains as take the ask, and `spare` times more. None if all would not.

        Each is the one that takes most of what is left. Ties go to a wider one in use, then to the fullest.
        """
        totals = domains.totals(figures)
        if not (totals.sum(axis=0) >= self.need).all():
            return None
        numbers = np.flatnonzero(totals.any(axis=1))
        parents: NDArray[np.intp] = domains.parents_in(wider)[numbers] if wider else numbers
        totals, chosen = totals[numbers], list[int]()
        roomy_parent = -np.bincount(parents, totals[:, 0])[parents] if wider else np.zeros(len(numbers))
        is_new = np.ones(len(numbers), dtype=np.bool_)
        left = np.minimum(np.ceil(self.need * (1 + spare)), totals.sum(axis=0))
        while (gain := np.minimum(totals, left) @ (1 / self.need)).max() > 0:
            tied = np.flatnonzero(gain >= gain.max() * (1 - 1e-9))
            best = tied[np.lexsort((roomy_parent[tied], totals[tied, 0], is_new[tied]))[0]]
            chosen.append(int(numbers[best]))
            left = np.maximum(left - totals[best], 0)
            totals[best], is_new[parents == parents[best]] = 0, False
        return domains.rows(chosen)

    def _count(self, *, ever: bool) -> Figures:
        nodes = self._state.nodes
        places = [nodes.places(members[0].facts, ever=ever) * self.scope for members in self.kinds]
        # A node's resources count only where some member fits, unless kinds were left out.
        is_whole = sum(map(len, self.kinds)) == self._ask.request[PODS]
        useful = np.any(places, axis=0) if is_whole else self.scope
        shared = [np.maximum(nodes.amounts(name, ever=ever), 0) * useful for name in self._shared]
        return np.stack([*places, *shared], axis=1)


def _alike(state: State, ask: Ask) -> list[list[Pod]]:
    """The members by what they ask of a node, volumes apart. The kind that needs most in all comes first."""
    alike: defaultdict[Hashable, list[Pod]] = defaultdict(list)
    for pod in ask.pods:
        alike[tuple(pod.facts.request.items()), pod.facts.constraints, pod.flavoring].append(pod)
    share = state.tree.root.share
    return sorted(alike.values(), key=lambda members: -len(members) * share(members[0].facts.request))
