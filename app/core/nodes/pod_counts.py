"""Running counts, by topology domain, of the seated pods that affinity terms and spread constraints select.

A count is taken through the label index when first asked for. From then on each pod that comes or goes
updates just the counts that select it. Only pods on live nodes are here.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from cachetools import LRUCache

from app.core.nodes import node_rules
from app.core.nodes.domain_counts import DomainCounts
from app.core.nodes.label_indexes import PodIndex, TermIndex
from app.model.cluster import NodeFacts
from app.model.constraints import NodeRules, PodTerm, Selector
from app.model.pod import PodFacts

MAX_COUNTS = 16_384


class SpreadScope(NamedTuple):
    """The nodes that a spread constraint counts."""

    keys: tuple[str, ...]
    rules: NodeRules
    honours_taints: bool

    def includes(self, node: NodeFacts) -> bool:
        return (
            all(key in node.labels for key in self.keys)
            and node_rules.selects(self.rules, node)
            and not (self.honours_taints and node_rules.taint_failure(self.rules.tolerations, node.taints))
        )


class PodQuery(NamedTuple):
    """How many pods that match all of `terms` are in each domain of `key`?"""

    key: str
    terms: tuple[PodTerm, ...]
    scope: SpreadScope | None = None  # given for spread, which also leaves out terminating pods

    def includes(self, node: NodeFacts) -> bool:
        return self.key in node.labels and (self.scope is None or self.scope.includes(node))


class Count(DomainCounts):
    __slots__ = ("query",)

    def __init__(self, query: PodQuery) -> None:
        super().__init__()
        self.query = query


class PodCounts:
    def __init__(self, nodes: Mapping[str, NodeFacts]) -> None:
        self._nodes = nodes
        self._namespace_labels: dict[str, Mapping[str, str]] = {}
        self.pods = PodIndex()
        self._counts: LRUCache[PodQuery, Count] = LRUCache(MAX_COUNTS)
        self._index: TermIndex[Count] = TermIndex()
        self._by_namespace_labels: set[PodQuery] = set()

    def label_namespace(self, name: str, labels: Mapping[str, str]) -> None:
        before = self._namespace_labels.pop(name, {})
        if labels:
            self._namespace_labels[name] = labels
        if before != labels and name in self.pods.namespaces():
            for query in list(self._by_namespace_labels):
                selectors = (term.namespace_selector for term in query.terms)
                if any(each and each.matches(before) != each.matches(labels) for each in selectors):
                    self._forget(self._counts.pop(query))

    def count(self, pod: PodFacts, node: NodeFacts, change: int) -> None:
        if change > 0:
            self.pods.add(pod, node.name)
        else:
            self.pods.remove(pod, node.name)
        for count in self._index.candidates(pod) if self._counts else ():
            if self._is_counted(count.query, pod, node):
                count.add(node.labels[count.query.key], change)

    def answer(self, query: PodQuery) -> DomainCounts:
        count = self._counts.get(query)
        if count is None:
            if len(self._counts) >= MAX_COUNTS:
                self._forget(self._counts.popitem()[1])
            count = self._counts[query] = Count(query)
            for domain, pods in self._take(query).items():
                count.add(domain, pods)
            self._index.add(count, _narrowest(query.terms))
            if any(term.namespace_selector for term in query.terms):
                self._by_namespace_labels.add(query)
        return count

    def difference(
        self, query: PodQuery, node: NodeFacts, without: Iterable[PodFacts], beside: Iterable[PodFacts]
    ) -> int:
        """By how much the count of the node's domain would change."""
        added = sum(self._is_counted(query, pod, node) for pod in beside)
        return added - sum(self._is_counted(query, pod, node) for pod in without)

    def selects(self, term: PodTerm, pod: PodFacts) -> bool:
        return (
            term.selector is not None
            and self._covers(term, pod.namespace)
            and term.selector.matches(pod.labels)
        )

    def audit(self) -> Iterator[str | None]:
        for query in list(self._counts):
            count = self._counts.get(query)
            if count and not count.agrees(self._take(query)):
                yield f"the count of pods for {query} is wrong"
            yield None

    def _covers(self, term: PodTerm, namespace: str) -> bool:
        return namespace in term.namespaces or (
            term.namespace_selector is not None
            and term.namespace_selector.matches(self._namespace_labels.get(namespace, {}))
        )

    def _is_counted(self, query: PodQuery, pod: PodFacts, node: NodeFacts) -> bool:
        return self._matches(query, pod) and query.includes(node)

    def _matches(self, query: PodQuery, pod: PodFacts) -> bool:
        if query.scope and pod.deleted_at is not None:
            return False
        return all(self.selects(term, pod) for term in query.terms)

    def _take(self, query: PodQuery) -> Counter[str]:
        by_domain: Counter[str] = Counter()
        term = _narrowest(query.terms)
        if term.selector is None:
            return by_domain
        namespaces: Iterable[str] = term.namespaces
        if term.namespace_selector is not None:
            namespaces = self.pods.namespaces()
        covered = [name for name in namespaces if all(self._covers(each, name) for each in query.terms)]
        by_node: Counter[str] = Counter()
        counts_terminating = query.scope is None
        for part in self.pods.selected(covered, term.selector):
            by_node.update(
                [seat[1] for seat, pod in part.items() if counts_terminating or pod.deleted_at is None]
            )
        for name, pods in by_node.items():
            if query.includes(node := self._nodes[name]):
                by_domain[node.labels[query.key]] += pods
        return by_domain

    def _forget(self, count: Count) -> None:
        self._index.remove(count)
        self._by_namespace_labels.discard(count.query)


def _narrowest(terms: tuple[PodTerm, ...]) -> PodTerm:
    """The first term, with the label requirements of them all."""
    selectors = [term.selector for term in terms if term.selector is not None]
    if len(selectors) < len(terms):
        return terms[0]._replace(selector=None)
    return terms[0]._replace(selector=Selector(tuple(r for each in selectors for r in each.requirements)))
