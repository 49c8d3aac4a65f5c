"""The reservations that stand now, as the play of the line sees them.

The play's own promises bind only those behind in fair order. These also hold against some that are ahead, and
against all backfill if they have no due time.
"""

import heapq
import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import chain, islice

from app.core.books.state import State
from app.core.records.asks import Ask, Reservation
from app.core.seating.reservations import yields
from app.core.views.waiting.future import Future, Use, amounts_of

MAX_KEPT = 64  # those of nodes come first, and then those of the target's quota


class KeptRoom:
    def __init__(self, state: State, target: Ask | None) -> None:
        accounts = target.app.accounts if target and target.app else ()
        own = (each for account in accounts for each in account.reservations)
        standing = dict.fromkeys(chain(state.reservations.ordinary, own, state.reservations.quota_only))
        self._state, self._reservations = state, sorted(islice(standing, MAX_KEPT), key=_due)
        # By holder: the due time, and what is left beside it and the pods that run past that.
        self._spare: dict[Ask, tuple[float, Future]] = {}

    def holders_against(self, ask: Ask) -> list[Ask]:
        """Whose reservations keep out this ask, and those behind it in its lane."""
        age = ask.first_reserved or math.inf
        return [
            each.ask
            for each in self._reservations
            if each.ask.reservation is each
            and (each.ask.first_reserved or 0) <= age  # a younger one soon yields
            and (each.ask is ask or not yields(self._state, each, ask))
        ]

    def copy(
        self,
        waiting: Collection[Ask],
        future: Future,
        running: list[tuple[float, int, Use]],
        rows: Mapping[str, int],
        names: list[str],
    ) -> Iterator[None]:
        """Start keeping for the holders that are `waiting` in the play. `running` is a heap by end."""
        then, running = future.copy(), running.copy()
        for each in (each for each in self._reservations if each.ask in waiting):
            while running and running[0][0] <= _due(each):
                then.book(heapq.heappop(running)[2], -1)
                yield
            seats = ((rows[node], pod) for pod, node in each.seats.items() if node in rows)
            on_nodes = [(row, amounts_of(pod.facts.request, names)) for row, pod in seats]
            self._spare[each.ask] = (_due(each), spare := then.copy())
            spare.book(Use(on_nodes, each.accounts, each.charge), 1)
            yield

    def __contains__(self, holder: Ask) -> bool:
        return holder in self._spare

    def beside(self, holders: Iterable[Ask], end: float) -> list[Future]:
        """Where a pod that runs until `end` must fit too."""
        kept = (self._spare[holder] for holder in holders if holder in self._spare)
        return [spare for due, spare in kept if end > due]

    def book(self, use: Use, end: float, sign: int) -> None:
        for spare in self.beside(self._spare, end):
            spare.book(use, sign)

    def release(self, holder: Ask) -> None:
        self._spare.pop(holder, None)


def _due(reservation: Reservation) -> float:
    return reservation.due or -math.inf  # no pod ends in time for one without
