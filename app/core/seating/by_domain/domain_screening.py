"""Whether freed room matters to an ask that requires a domain. The cluster may have room for it all along."""

from typing import NamedTuple

from app.core.books.state import State
from app.core.records.asks import Ask, Reservation
from app.core.records.pod import Pod
from app.core.records.shapes import PodShape
from app.core.seating.by_domain import topology
from app.core.seating.reservations import check_beside, ends_in_time, yields
from app.core.seating.trial_seats import kinds
from app.model.refusals import NoRoom
from app.model.topology import DomainId, Level


class _BestDomain(NamedTuple):
    """At most how many pods of one shape fit in any one domain."""

    open: float
    free: float  # if nothing were reserved
    keepers: set[Reservation]  # of the difference


class DomainScreen:
    """It never says no to an ask that would fit. It is good until the state next changes."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._best: dict[tuple[PodShape, Level, DomainId | None], _BestDomain] = {}

    def has_news(self, ask: Ask, refusal: NoRoom) -> bool:
        """Whether a domain may take the ask now, or comes closer than the one in its refusal."""
        state, wish = self._state, topology.wish_of(self._state, ask)
        if wish is None or wish.required is None:
            return True
        members = max(kinds(state, ask), key=len)
        key = (state.waitlist.own_shape(members[0].facts), wish.required, wish.home)
        if key not in self._best:
            self._best[key] = self._count(members[0], wish.required, wish.home)
        best = self._best[key]
        if best.open >= len(members) or best.open > refusal.members_with_room:
            return True
        end = min(pod.run_time.end(state.now) for pod in members)
        return best.free >= len(members) and any(
            ends_in_time(each, end) or yields(state, each, ask) for each in best.keepers
        )

    def _count(self, pod: Pod, level: Level, home: DomainId | None) -> _BestDomain:
        state, index = self._state, self._state.nodes.domains
        domains, keepers = index.at(level), set[Reservation]()
        with state.nodes.flavors.trying(pod.facts, None):
            free = state.nodes.places(pod.facts) * (domains.rows(domains.number_of[home]) if home else 1)
            open_ = free.copy()
            for node in index.names_in(index.mask_of(list(state.reservations.by_node)) & (free > 0)):
                reserved = state.reservations.by_node[node]
                is_known = state.nodes.is_countable(pod.facts)  # else other members may have to come first
                if is_known and check_beside(state, pod, node, reserved, end=float("inf")):
                    open_[index.row_of(node)] = 0
                    keepers.update(reserved.values())
        return _BestDomain(domains.totals(open_[:, None]).max(), domains.totals(free[:, None]).max(), keepers)
