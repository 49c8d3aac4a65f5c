"""A gang that is evicted whole, as one victim."""

from collections import Counter
from functools import cached_property

from app.core.books.state import State
from app.core.records.budgets import Budget
from app.core.records.gang import Gang
from app.core.records.pod import Pod, Stage
from app.model.gang import MAX_MEMBERS
from app.model.resources import Resources, total


def whole_gang(pod: Pod) -> Gang | None:
    """The pod's gang, if that is evicted whole. The pod may still be one of its elastic ones."""
    return pod.gang if pod.gang and pod.gang.evicted_whole else None


def opts_out(state: State, pod: Pod) -> bool:
    allows = pod.facts.allows_preemption
    if allows is None and (priority_class := state.cluster.priority_classes.get(pod.facts.priority_class)):
        allows = priority_class.allows_preemption
    return allows is False


def budgets_of(state: State, pod: Pod) -> list[Budget]:
    """The Eviction API applies no budget to a pod that has not started."""
    return state.cluster.budgets.covering(pod.facts) if pod.facts.running else []


class GangVictim:
    """What goes if one member does. It is good while the gang's pods do not change."""

    def __init__(self, state: State, gang: Gang) -> None:
        self.gang, self._state = gang, state
        staying = [
            pod
            for pod in (*gang.pods, *gang.placeholders)
            if pod.node and not (pod.leaving or pod.permanent) and pod.facts.deleted_at is None
        ]
        has_no_extras = len(gang.quorum) == 1 and len(staying) <= gang.size
        members = None if has_no_extras else gang.members()
        self.elastic = {
            pod: None for pod in staying if members and not (pod in members or pod.is_placeholder)
        }
        # Elastic pods go too, or they would be all that is left of it. Those that have a hold just lose it.
        self.pods = [pod for pod in staying if pod not in self.elastic]
        self.pods += [pod for pod in self.elastic if not pod.has_hold]
        state.effort.spend(2 * len(staying))

    @cached_property
    def weight(self) -> int:
        """Lighter gangs go first: the smaller, and any before one that has opted out."""
        return len(self.pods) + MAX_MEMBERS * any(opts_out(self._state, pod) for pod in self.pods)

    @cached_property
    def is_bound(self) -> bool:
        """Else it is starting, or getting a member back, and a pod could be bound after the rest went."""
        return all(pod.stage is Stage.BOUND for pod in self.pods)

    @cached_property
    def charge(self) -> Resources:
        return total(pod.charge for pod in self.pods)

    @cached_property
    def elastic_charge(self) -> Resources:
        return total(pod.charge for pod in self.elastic if not pod.has_hold)

    @cached_property
    def nodes(self) -> list[str]:
        return list(dict.fromkeys(pod.node for pod in self.pods))

    @cached_property
    def disruptions(self) -> Counter[Budget] | None:
        """What it takes of each budget. None if the Eviction API would refuse a pod for having several."""
        covering = [budgets_of(self._state, pod) for pod in self.pods]
        if any(len(budgets) > 1 for budgets in covering):
            return None
        return Counter(budgets[0] for budgets in covering if budgets)

    def fits_budgets(self, besides: Counter[Budget] | None = None) -> bool:
        now, besides = self._state.now, besides or Counter()
        return self.disruptions is not None and all(
            besides[budget] + pods <= budget.allowance(now) for budget, pods in self.disruptions.items()
        )
