"""How many more evictions each PodDisruptionBudget allows."""

from dataclasses import dataclass

from app.model.cluster import BudgetFacts
from app.model.pod import PodFacts

# How long the watch may take to show that an eviction used up part of a budget.
_STATUS_LAG = 5.0


@dataclass(slots=True, eq=False)
class Budget:
    facts: BudgetFacts
    planned: int = 0  # victims whose eviction is not sent yet
    _ceiling: int = 0
    _ceiling_until: float = 0.0

    def restate(self, facts: BudgetFacts) -> None:
        self.facts = facts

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
        self._by_namespace: dict[str, dict[str, Budget]] = {}
        self._planned: dict[str, list[Budget]] = {}  # by the victim's UID

    def set(self, facts: BudgetFacts) -> None:
        budgets = self._by_namespace.setdefault(facts.namespace, {})
        budgets.setdefault(facts.name, Budget(facts)).restate(facts)

    def remove(self, facts: BudgetFacts) -> None:
        budgets = self._by_namespace.get(facts.namespace, {})
        budgets.pop(facts.name, None)
        if not budgets:
            self._by_namespace.pop(facts.namespace, None)

    def covering(self, pod: PodFacts) -> list[Budget]:
        budgets = self._by_namespace.get(pod.namespace, {}).values()
        return [b for b in budgets if b.facts.selector is not None and b.facts.selector.matches(pod.labels)]

    def plan(self, pod: PodFacts) -> None:
        self._planned[pod.uid] = self.covering(pod)
        for budget in self._planned[pod.uid]:
            budget.planned += 1

    def unplan(self, pod: PodFacts) -> None:
        for budget in self._planned.pop(pod.uid, ()):
            budget.planned -= 1
