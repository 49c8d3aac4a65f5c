"""The disruption controller: it keeps each PodDisruptionBudget's count of the evictions that it allows."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from app.model.cluster import BudgetFacts
from app.model.pod import PodFacts
from app.simulator.scenario import BudgetSpec, Portion


@dataclass(slots=True, eq=False)
class _Status:
    budget: BudgetSpec
    expected: int = 0
    healthy: int = 0
    published: int | None = None

    @property
    def allowed(self) -> int:
        _, least, most = self.budget
        needed = least.of(self.expected) if least else 0
        if most:
            needed = max(0, self.expected - most.of(self.expected))
        return max(0, self.healthy - needed)


class DisruptionController:
    def __init__(self, budgets: Iterable[BudgetSpec]) -> None:
        self._by_namespace: dict[str, list[_Status]] = {}
        self._changed: dict[_Status, None] = {}
        for status in map(_Status, budgets):
            self._by_namespace.setdefault(status.budget.facts.namespace, []).append(status)
            self._changed[status] = None

    def count(self, pod: PodFacts, *, expected: int = 0, healthy: int = 0) -> None:
        for status in self._covering(pod):
            status.expected += expected
            status.healthy += healthy
            self._changed[status] = None

    def infer_bounds(self) -> None:
        """A snapshot has a budget's status but not its spec. Call once the pods of the start are counted."""
        for status in self._changed:
            facts, least, most = status.budget
            if least is None and most is None:
                status.budget = BudgetSpec(facts, Portion(max(0, status.healthy - facts.disruptions_allowed)))

    def objection(self, pod: PodFacts) -> str:
        """Why the Eviction API would refuse, if it would."""
        covering = self._covering(pod)
        if len(covering) > 1:
            return "the pod has more than one disruption budget"
        return "its disruption budget allows no eviction" if covering and not covering[0].allowed else ""

    def updates(self) -> Iterator[BudgetFacts]:
        changed, self._changed = self._changed, {}
        for status in changed:
            if status.published != status.allowed:
                status.published = status.allowed
                yield replace(status.budget.facts, disruptions_allowed=status.allowed)

    def _covering(self, pod: PodFacts) -> list[_Status]:
        return [
            status
            for status in self._by_namespace.get(pod.namespace, ())
            if (selector := status.budget.facts.selector) is not None and selector.matches(pod.labels)
        ]
