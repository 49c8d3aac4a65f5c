"""The cluster as it would be with a plan's victims gone and its pods seated."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from app.core.books.state import State
from app.core.preemption.planning.victim_policy import VictimPolicy
from app.core.preemption.planning.victims import PlanCost, VictimSet
from app.core.records.asks import Ask
from app.core.records.gang import Gang
from app.core.records.pod import Pod
from app.core.records.queues.accounts import Account
from app.core.seating.reservations import rivals, yields
from app.core.seating.trial_seats import Seats, TrialSeats
from app.model.pod import PodFacts
from app.model.resources import Tally

MOVABLE_MEMBERS = 16  # in a larger gang, members are not moved about to spare a victim
AWAITED_FOR_QUOTA = 100  # once these have gone, the plan is made again and awaits the next


@dataclass(frozen=True, slots=True)
class Draft:
    seats: Seats
    victims: list[Pod]
    leaving: list[Pod]  # pods that go anyway, and whose room or quota it counts on
    whole: frozenset[Gang] = frozenset()  # the gangs of which all pods are victims


def cost_of(state: State, policy: VictimPolicy, draft: Draft) -> PlanCost:
    victim_set = VictimSet(state, policy)
    for victim in draft.victims:
        if victim not in victim_set:
            victim_set.take(victim)
    return victim_set.cost(draft.victims)


class Trial:
    def __init__(self, state: State, ask: Ask, victim_set: VictimSet, seating: TrialSeats) -> None:
        self.victim_set, self.seating = victim_set, seating
        self._state, self._ask = state, ask
        self._accounts: Sequence[Account] = [a for a in ask.app.accounts if a.max] if ask.app else ()

    def gone_from(self, node: str) -> list[PodFacts]:
        victims = self.victim_set
        return [pod.facts for pod in self._state.books.on_node.get(node, ()) if pod.leaving or pod in victims]

    def kept_on(self, node: str) -> list[PodFacts]:
        """A preemptor goes before every ordinary reservation."""
        state = self._state
        if node not in state.reservations.by_node:
            return []
        return [
            pod.facts
            for pod, other in rivals(state, self._ask, node).items()
            if other not in state.reservations.ordinary and not yields(state, other, self._ask)
        ]

    def shortages(self) -> list[tuple[Account, str]]:
        """Each max that the ask would still exceed."""
        if not self._accounts:
            return []
        charge, freed = self._ask.charge, self.victim_set.freed
        if self._state.books.sharers:
            freed = self._without_claims_in_use(freed)
        return [
            (account, name)
            for account in self._accounts
            for name, limit in account.max.items()
            if name in charge and account.settled(name) - freed[account].get(name, 0) + charge[name] > limit
        ]

    def _without_claims_in_use(self, freed: Mapping[Account, Tally]) -> defaultdict[Account, Tally]:
        """A victim's shared device claim stays charged while another pod of its queue has it."""
        rest = defaultdict(Tally, {account: Tally(amounts) for account, amounts in freed.items()})
        victim_set, sharers = self.victim_set, self._state.books.sharers
        for victim in victim_set.pods_of(victim_set.victims):
            for need in victim.paid_claims:
                others = (pod for pod in sharers.get(need.key, ()) if pod.queue is victim.queue)
                if victim.app and not all(pod.leaving or pod in victim_set for pod in others):
                    for account in victim.app.accounts:
                        rest[account].subtract(need.spec.charge())
        return rest

    def misfit(self, node: str, staying: Pod | None = None) -> Pod | None:
        """A member that would not fit there. `staying` is a victim that does not count as one."""
        if not (seated := self.seating.on_node.get(node)):
            return None
        gone, beside, check = self.gone_from(node), self.kept_on(node), self._state.nodes.check
        gone = [facts for facts in gone if facts is not staying.facts] if staying else gone
        for pod in seated:
            if check(pod.facts, node, [pod.facts, *gone], beside):
                return pod
        return None

    def finish(self) -> Draft:
        """Give back every victim that is not needed, the most precious first."""
        victim_set, nodes = self.victim_set, self._nodes_to_move_to()
        victims = sorted(
            victim_set.victims,
            key=lambda victim: (
                victim_set.weight(victim),
                victim_set.is_vital(victim),
                victim_set.rank(victim),
            ),
        )
        # Gangs go in the order of taking: each was allowed by what the last left of a guarantee.
        order = [victim for victim in victims if not victim_set.weight(victim)] + list(
            victim_set.whole.values()
        )
        for victim in reversed(victims):
            whole = victim_set.gang_of(victim)
            if not (nodes or victim_set.whole) and self.misfit(victim.node, victim):
                continue  # the usual answer in a large plan, at half the cost
            victim_set.give_back(victim)
            if self.shortages() or not self._move_misfits(whole.nodes if whole else [victim.node], nodes):
                victim_set.take(victim)
        needed = victim_set.pods_of(victim for victim in order if victim in victim_set.victims)
        return Draft(dict(self.seating.seats), needed, self._leaving(), frozenset(victim_set.whole))

    def _nodes_to_move_to(self) -> list[str]:
        pods, minds_neighbours = self._ask.pods, self._state.nodes.minds_neighbours
        if (
            len(pods) > MOVABLE_MEMBERS
            or self._ask.required_node
            or any(minds_neighbours(p.facts) for p in pods)
        ):
            return []
        victims = [] if pods[0].topology_key else self.victim_set.pods_of(self.victim_set.victims)
        nodes = [*self.seating.seats.values(), *self.seating.among([pod.node for pod in victims])]
        return list(dict.fromkeys(nodes))[: 2 * MOVABLE_MEMBERS]

    def _move_misfits(self, nodes: list[str], others: list[str]) -> bool:
        """Move what no longer fits to room that other victims leave. If not all can move, none does."""
        moved: dict[Pod, str] = {}
        for node in nodes:
            while pod := self.misfit(node):
                home = next((other for other in others if other != node and self._has_room(pod, other)), None)
                if home is None:
                    for each, seat in moved.items():
                        self.seating.seat(each, seat)
                    return False
                self.seating.seat(pod, home)
                moved.setdefault(pod, node)
        return True

    def _has_room(self, pod: Pod, node: str) -> bool:
        return self._state.nodes.check(pod.facts, node, self.gone_from(node), self.kept_on(node)) is None

    def _leaving(self) -> list[Pod]:
        state, charge = self._state, self._ask.charge
        nodes = dict.fromkeys(self.seating.seats.values())
        leaving = [pod for node in nodes for pod in state.books.on_node.get(node, ()) if pod.leaving]
        for account in self._accounts:
            if account.leaving and account.exceeded_by(charge, account.promised):
                charged = (pod for pod in state.books.leaving if pod.app and account in pod.app.accounts)
                leaving += islice(charged, AWAITED_FOR_QUOTA)
        return list(dict.fromkeys(leaving))
