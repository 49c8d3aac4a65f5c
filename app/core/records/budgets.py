"""How many more evictions each PodDisruptionBudget allows."""

from collections.abc import Mapping
from dataclasses import dataclass

from cachetools import FIFOCache

from app.core.nodes.neighbours.label_indexes import TermIndex, affordable
from app.core.nodes.pod_queries import cost_of
from app.model.cluster import BudgetFacts
from app.model.constraints import PodTerm
from app.model.pod import PodFacts

# How long the watch may take to show that an eviction used up part of a budget.
_STATUS_LAG = 5.0
# The effort of testing one pod against budgets. Any further ones are left to the Eviction API.
MAX_TESTING = 150
_REMEMBERED_PODS = 256


@dataclass(slots=True, eq=False)
class Budget:
    facts: BudgetFacts
    planned: int = 0  # victims whose eviction is not sent yet
    effort: int = 0  # of testing a pod against its selector
    _ceiling: int = 0
    _ceiling_until: float = 0.0

    def restate(self, facts: BudgetFacts) -> None:
        self.facts, self.effort = facts, cost_of([_as_term(facts)]).effort

    def allowance(self, now: float) -> int:
        return self._allowed(now) - self.planned

    def spend(self, now: float) -> None:
        self._ceiling, self._ceiling_until = self._allowed(now) - 1, now + _STATUS_LAG

    def refund(self) -> None:
        self._ceiling += 1

    def _allowed(self, now: float) -> int:
        allowed = self.facts.disruptions_allowed
        return min(allowed, self._ceiling) if now < self._ceiling_until else allowed


class Budgets:
    def __init__(self) -> None:
        self._by_name: dict[tuple[str, str], Budget] = {}
        self._index: TermIndex[Budget] = TermIndex()
        # By the pod's UID, with the labels that it had. A search for victims asks about a pod many times.
        self._covering: FIFOCache[str, tuple[Mapping[str, str], list[Budget]]] = FIFOCache(_REMEMBERED_PODS)
        self._planned: dict[str, list[Budget]] = {}  # by the victim's UID

    def set(self, facts: BudgetFacts) -> None:
        budget = self._by_name.setdefault((facts.namespace, facts.name), Budget(facts))
        budget.restate(facts)
        self._index.remove(budget)
        self._index.add(budget, _as_term(facts))
        self._covering.clear()

    def remove(self, facts: BudgetFacts) -> None:
        if budget := self._by_name.pop((facts.namespace, facts.name), None):
            self._index.remove(budget)
            self._covering.clear()

    def covering(self, pod: PodFacts) -> list[Budget]:
        labels, budgets = self._covering.get(pod.uid, (None, []))
        if labels is not pod.labels:
            tested = affordable(self._index.candidates(pod.namespace, pod.labels), MAX_TESTING)
            budgets = [
                b for b in tested if b.facts.selector is not None and b.facts.selector.matches(pod.labels)
            ]
            self._covering[pod.uid] = pod.labels, budgets
        return budgets

    def plan(self, pod: PodFacts) -> None:
        self.unplan(pod)
        self._planned[pod.uid] = self.covering(pod)
        for budget in self._planned[pod.uid]:
            budget.planned += 1

    def unplan(self, pod: PodFacts) -> None:
        for budget in self._planned.pop(pod.uid, ()):
            budget.planned -= 1


def _as_term(budget: BudgetFacts) -> PodTerm:
    return PodTerm("", budget.selector, frozenset([budget.namespace]))
