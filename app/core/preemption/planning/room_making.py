"""One greedy pass of the planner: room for each pod of the ask, and then quota for all."""

from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, islice

from app.core.base.journal import Cause
from app.core.books.state import State
from app.core.preemption.planning.trial import Trial
from app.core.preemption.planning.victim_policy import VictimPolicy
from app.core.preemption.planning.victims import PlanCost, VictimSet
from app.core.records.asks import Ask
from app.core.records.pod import Pod
from app.core.records.queues.queue import Queue
from app.core.records.shapes import PodShape
from app.core.records.victim_search import VictimSearch
from app.core.seating.free_room import find_node
from app.core.seating.reservations import standing_in_the_way
from app.model.pod import PodFacts
from app.model.refusals import Predicate, PredicateFailure
from app.model.resources import Tally

# Effort is counted in pods looked at. A slice of a search ends at this much, so the webhooks never stall.
EFFORT_PER_SLICE = 4_000
EFFORT_PER_TRIAL = 8  # of taking one victim on trial
OPTIONS_COMPARED = 24  # workable nodes among which the best is chosen, shared between a gang's members
QUOTA_CANDIDATES = 1_000  # looked at in one slice
_BY_PRIORITY = (Cause.PRIORITY, Cause.WITHIN_QUEUE)
# Only these can pass with some candidates gone, and yet fail with all of them gone.
_MAY_NEED_NEIGHBOURS = (Predicate.INTER_POD_AFFINITY, Predicate.POD_TOPOLOGY_SPREAD)


class RoomMaker:
    def __init__(
        self, state: State, ask: Ask, policy: VictimPolicy, search: VictimSearch, trial: Trial
    ) -> None:
        self._state, self._ask, self._policy, self._seating = state, ask, policy, trial.seating
        self._search, self._trial, self._victim_set = search, trial, trial.victim_set
        self._effort = self._effort_in_vain = 0
        self._promising: dict[PodShape, deque[str]] = {}  # by shape, once that has found no free room

    def succeeds(self) -> bool:
        return self._seating.seat_members(self._make_room) is None and self._make_quota()

    def _make_room(self, pod: Pod) -> str | None:
        state, victim_set = self._state, self._victim_set
        shape = state.waitlist.pod_shape(pod.facts)
        if (nodes := self._promising.get(shape)) is None:
            if self._seating.allowed is None and (node := find_node(state, self._ask, pod)[0]):
                return node
            nodes = self._promising[shape] = self._promising_nodes(pod.facts, self._search.ruled_out[shape])
        best: tuple[PlanCost, str, list[Pod]] | None = None
        options = max(2, OPTIONS_COMPARED // len(self._ask.pods))
        for node, victims in islice(self._options(pod, nodes, self._search.ruled_out[shape]), options):
            is_last = not victims or self._effort >= EFFORT_PER_SLICE
            if is_last and best is None:  # with nothing to compare, its victims stay taken
                return self._settle_on(node, victims)
            cost = victim_set.cost(victims)
            for victim in victims:
                victim_set.give_back(victim)
            if best is None or cost < best[0]:
                best = (cost, node, victims)
            if is_last:
                break
        if best is None:
            return None
        for victim in best[2]:
            victim_set.take(victim)
        return self._settle_on(best[1], best[2])

    def _settle_on(self, node: str, victims: list[Pod]) -> str:
        self._search.unfinished = False
        for victim in victims:
            if whole := self._victim_set.gang_of(victim):
                for nodes in self._promising.values():
                    nodes.extendleft(self._seating.among(whole.nodes))
        return node

    def _promising_nodes(self, pod: PodFacts, ruled_out: set[str]) -> deque[str]:
        """Room that is being freed, or that this plan has paid for already, is the cheapest."""
        nodes: Iterable[str] = self._seating.allowed or ()
        if self._seating.allowed is None:
            freeing = [
                victim.node for victim in islice(reversed(self._state.books.leaving), OPTIONS_COMPARED)
            ]
            nodes = chain(self._seating.on_node, freeing, self._state.nodes.closest(pod))
        gangs = self._victim_set.pods_of(self._victim_set.whole.values())
        freed = dict.fromkeys(self._seating.among([pod.node for pod in gangs]))
        return deque(freed | dict.fromkeys(node for node in nodes if node not in ruled_out))

    def _options(self, pod: Pod, nodes: deque[str], ruled_out: set[str]) -> Iterator[tuple[str, list[Pod]]]:
        """Nodes on which the pod could be made to fit, each with its victims taken."""
        if (
            self._seating.allowed is None
        ):  # more members of a gang that is broken already cost no further gang
            for gang in self._victim_set.newly_broken()[-1:]:
                homes = (member.node for member in gang.pods if self._victim_set.is_candidate(member))
                for node in islice((node for node in homes if node not in ruled_out), 1):
                    nodes.appendleft(node)
        index = 0
        while index < len(nodes):
            if self._effort_in_vain >= EFFORT_PER_SLICE:
                self._search.unfinished = True
                return
            node, effort = nodes[index], self._effort
            victims = self._clear(pod.facts, node)
            if victims is not None:
                index += 1
                yield node, victims
                continue
            del nodes[index]
            if (
                not self._seating.on_node.get(node) and node not in ruled_out
            ):  # else this very plan may have filled it
                ruled_out.add(node)
                self._effort_in_vain += self._effort - effort

    def _clear(self, pod: PodFacts, node: str) -> list[Pod] | None:
        state, victim_set = self._state, self._victim_set
        neighbours: Collection[Pod] = state.books.on_node.get(node, ())
        self._effort += EFFORT_PER_TRIAL + len(neighbours)
        gone, beside = self._trial.gone_from(node), self._trial.kept_on(node)
        # Priority is no claim on room that is reserved for a pod ahead of it.
        if self._policy.cause in _BY_PRIORITY and len(standing_in_the_way(state, self._ask, node)) > len(
            beside
        ):
            return None

        def failure_without(victims: Iterable[Pod]) -> object:
            going = victim_set.among(victims, neighbours)
            return state.nodes.check(pod, node, [*gone, *(victim.facts for victim in going)], beside)

        failure = state.nodes.check(pod, node, gone, beside)
        if failure is None:
            return []
        if not (isinstance(failure, PredicateFailure) and failure.eviction_helps):
            return None
        neighbours = [other for other in neighbours if not (other.leaving or other in victim_set)]
        candidates = victim_set.in_order(neighbours)
        at_best = failure_without(candidates) if candidates else failure
        if isinstance(at_best, PredicateFailure) and at_best.predicate not in _MAY_NEED_NEIGHBOURS:
            return None
        contested = self._contested(pod, node, gone, beside)
        for attempt in _orders(victim_set, candidates, contested):
            taken: list[Pod] = []
            for victim in self._takeable(attempt, contested):
                victim_set.take(victim)
                taken.append(victim)
                self._effort += EFFORT_PER_TRIAL + len(taken) // 4
                if (at_best if len(taken) == len(candidates) else failure_without(taken)) is None:
                    for spared in reversed(taken[:-1]):
                        if failure_without(other for other in taken if other is not spared) is None:
                            taken.remove(spared)
                            victim_set.give_back(spared)
                    return taken
            for victim in taken:
                victim_set.give_back(victim)
            if len(taken) in (0, len(candidates)):
                break
        return None

    def _takeable(self, candidates: Iterable[Pod], contested: Sequence[str]) -> Iterator[Pod]:
        search, victim_set = self._search, self._victim_set
        for victim in candidates:
            self._effort += 2
            if victim in victim_set or not victim_set.allows(victim, contested):
                continue
            if whole := victim_set.gang_of(victim):
                search.gangs_met[whole.gang] = victim
            if (weight := victim_set.weight(victim)) > search.heaviest_gang:
                search.next_gang = min(search.next_gang or weight, weight)
            elif search.may_break_gangs or not victim_set.would_break(victim):
                yield victim
            else:
                search.met_gang = True

    def _make_quota(self) -> bool:
        """Victims come from under the closest full parent, so each counts towards every full one."""
        search, victim_set, trial = self._search, self._victim_set, self._trial
        if not (short := [name for _, name in trial.shortages()]):
            return True
        search.unseen = search.unseen or _newest_first(self._policy.leaves())
        fresh = list(islice(search.unseen, QUOTA_CANDIDATES))
        taken: list[Pod] = []
        for attempt in _orders(
            victim_set, victim_set.in_order(dict.fromkeys([*search.useful, *fresh])), short
        ):
            for victim in taken:
                victim_set.give_back(victim)
            taken = []
            for victim in self._takeable(attempt, short):
                accounts, charge = victim.app.accounts if victim.app else (), victim_set.charge_of(victim)
                if any(name in charge and account in accounts for account, name in trial.shortages()):
                    victim_set.take(victim)
                    taken.append(victim)
                    if not trial.shortages():
                        search.useful = taken
                        return True
            if not taken:
                break
        search.useful, search.unfinished = taken, len(fresh) == QUOTA_CANDIDATES
        return False

    def _contested(self, pod: PodFacts, node: str, gone: list[PodFacts], beside: list[PodFacts]) -> list[str]:
        room = Tally(self._state.nodes.free(node))
        for other in gone:
            room.add(other.request)
        for other in beside:
            room.subtract(other.request)
        short = [name for name, amount in pod.request.items() if amount > room.get(name, 0)]
        short += [each.name for each in self._state.nodes.flavors.all if each.resource in short]
        return short + [name for _, name in self._trial.shortages()]


def _orders(victim_set: VictimSet, candidates: list[Pod], contested: Sequence[str]) -> Iterator[list[Pod]]:
    """A small victim can use up the last of a surplus or a budget, where one large one would have done."""
    yield candidates
    yield sorted(
        candidates, key=lambda victim: [-victim_set.charge_of(victim).get(name, 0) for name in contested]
    )


def _newest_first(leaves: Sequence[Queue]) -> Iterator[Pod]:
    """One pod of each leaf in turn. It reads copies, as the cluster changes between slices."""
    turns = deque(
        (pod for app in reversed(list(leaf.apps)) for pod in reversed([*app.pods, *app.placeholders]))
        for leaf in leaves
    )
    while turns:
        pods = turns.popleft()
        if pod := next(pods, None):
            yield pod
            turns.append(pods)
