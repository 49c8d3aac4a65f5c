"""The cluster as it would be with a plan's victims gone and its pods seated."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from app.core.books.state import State
from app.core.preemption.victims import Ledger
from app.core.records.accounts import Account
from app.core.records.asks import Ask
from app.core.records.pod import Pod
from app.core.seating.free_room import Seats, try_seat
from app.core.seating.reservations import rivals, yields
from app.model.pod import PodFacts

MOVABLE_MEMBERS = 16  # in a larger gang, members are not moved about to spare a victim
AWAITED_FOR_QUOTA = 100  # once these have gone, the plan is made again and awaits the next


@dataclass(frozen=True, slots=True)
class Draft:
    seats: Seats
    victims: list[Pod]
    leaving: list[Pod]  # pods that go anyway, and whose room or quota it counts on


class Paper:
    def __init__(self, state: State, ask: Ask, ledger: Ledger, seats: Seats) -> None:
        """`seats` comes from `trial_seats`."""
        self.ledger, self.seats = ledger, seats
        self.seated: defaultdict[str, list[Pod]] = defaultdict(list)
        self._state, self._ask = state, ask
        self._accounts: Sequence[Account] = [a for a in ask.app.accounts if a.max] if ask.app else ()

    def seat(self, pod: Pod, node: str) -> None:
        if before := self.seats.get(pod):
            self._state.layout.unseat(pod.facts, before)
            self.seated[before].remove(pod)
        try_seat(self._state, self.seats, pod, node)
        self.seated[node].append(pod)

    def gone_from(self, node: str) -> list[PodFacts]:
        victims = self.ledger.victims
        return [pod.facts for pod in self._state.on_node.get(node, ()) if pod.leaving or pod in victims]

    def kept_on(self, node: str) -> list[PodFacts]:
        """A preemptor goes before every ordinary reservation."""
        state = self._state
        return [
            pod.facts
            for pod, other in rivals(state, self._ask, node).items()
            if other not in state.ordinary_reservations and not yields(state, other, self._ask)
        ]

    def shortages(self) -> list[tuple[Account, str]]:
        """Each max that the ask would still exceed."""
        request, freed = self._ask.request, self.ledger.freed
        return [
            (account, name)
            for account in self._accounts
            for name, limit in account.max.items()
            if name in request and account.settled(name) - freed[account].get(name, 0) + request[name] > limit
        ]

    def misfit(self, node: str) -> Pod | None:
        if not (seated := self.seated.get(node)):
            return None
        gone, beside, check = self.gone_from(node), self.kept_on(node), self._state.layout.check
        return next((pod for pod in seated if check(pod.facts, node, [pod.facts, *gone], beside)), None)

    def finish(self) -> Draft:
        """Give back every victim that is not needed, the most precious first."""
        ledger, pods = self.ledger, self._ask.pods
        movable = len(pods) <= MOVABLE_MEMBERS and not self._ask.required_node
        movable = movable and not any(self._state.layout.minds_neighbours(pod.facts) for pod in pods)
        nodes = [*self.seats.values(), *(victim.node for victim in ledger.victims)] if movable else []
        nodes = list(dict.fromkeys(nodes))[: 2 * MOVABLE_MEMBERS]
        victims = sorted(ledger.victims, key=lambda victim: (ledger.is_vital(victim), ledger.rank(victim)))
        for victim in reversed(victims):
            ledger.give_back(victim)
            if self.shortages() or not self._move_misfits(victim.node, nodes):
                ledger.take(victim)
        return Draft(dict(self.seats), [v for v in victims if v in ledger.victims], self._leaving())

    def _move_misfits(self, node: str, others: list[str]) -> bool:
        """Move what no longer fits to room that other victims leave. If not all can move, none does."""
        moved: list[Pod] = []
        while pod := self.misfit(node):
            home = next((other for other in others if other != node and self._has_room(pod, other)), None)
            if home is None:
                for each in moved:
                    self.seat(each, node)
                return False
            self.seat(pod, home)
            moved.append(pod)
        return True

    def _has_room(self, pod: Pod, node: str) -> bool:
        return self._state.layout.check(pod.facts, node, self.gone_from(node), self.kept_on(node)) is None

    def _leaving(self) -> list[Pod]:
        state, request = self._state, self._ask.request
        nodes = dict.fromkeys(self.seats.values())
        leaving = [pod for node in nodes for pod in state.on_node.get(node, ()) if pod.leaving]
        for account in self._accounts:
            if account.leaving and account.exceeded_by(request, account.promised):
                charged = (pod for pod in state.leaving if pod.app and account in pod.app.accounts)
                leaving += islice(charged, AWAITED_FOR_QUOTA)
        return list(dict.fromkeys(leaving))
