"""The questions that affinity terms and spread constraints ask about seated pods, and what they cost."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from app.core.nodes import node_rules
from app.model.cluster import NodeFacts
from app.model.constraints import NodeRules, PodTerm, Requirement, Selector


@dataclass(frozen=True)
class SpreadScope:
    """The nodes that a spread constraint counts."""

    keys: frozenset[str]
    rules: NodeRules
    honours_taints: bool

    def includes(self, node: NodeFacts) -> bool:
        return (
            node.labels.keys() >= self.keys
            and node_rules.selects(self.rules, node)
            and not (self.honours_taints and node_rules.taint_failure(self.rules.tolerations, node.taints))
        )

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash((self.keys, self.rules, self.honours_taints))


class PodQuery(NamedTuple):
    """How many pods that match all of `terms` are in each domain of `key`?"""

    key: str
    terms: tuple[PodTerm, ...]
    scope: SpreadScope | None = None  # given for spread, which also leaves out terminating pods

    def includes(self, node: NodeFacts) -> bool:
        return self.key in node.labels and (self.scope is None or self.scope.includes(node))

    def narrowest(self) -> PodTerm:
        """The first term, with the label requirements of them all."""
        selectors = [term.selector for term in self.terms if term.selector is not None]
        if len(selectors) < len(self.terms):
            return self.terms[0]._replace(selector=None)
        return self.terms[0]._replace(
            selector=Selector(tuple(r for each in selectors for r in each.requirements))
        )


class Cost(NamedTuple):
    effort: int  # of testing one pod or node, in the items of `Effort`
    size: int  # in memory, in units of about 50 bytes


def cost_of(terms: Iterable[PodTerm] = (), rules: NodeRules | None = None) -> Cost:
    requirements: list[Requirement] = []
    effort, size = 2, 30
    for term in terms:
        effort, size = effort + 1, size + 2 * len(term.namespaces)
        for selector in filter(None, (term.selector, term.namespace_selector)):
            requirements += selector.requirements
    if rules:
        effort, size = effort + len(rules.tolerations) // 4, size + 4 * len(rules.tolerations)
        requirements += rules.selector.requirements
        for node_term in rules.affinity or ():
            effort += 1
            requirements += node_term.labels + node_term.fields
    return Cost(
        effort + len(requirements) // 3, size + sum(4 + 2 * len(each.values) for each in requirements)
    )
