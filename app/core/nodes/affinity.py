"""InterPodAffinity: a pod's own required terms, and the anti-affinity of pods that are already seated."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import numpy as np

from app.core.nodes.domain_counts import DomainCounts
from app.core.nodes.label_indexes import TermIndex
from app.core.nodes.pod_counts import PodCounts, PodQuery
from app.core.nodes.table import FilterMask, NodeTable
from app.model.cluster import NodeFacts
from app.model.constraints import PodTerm
from app.model.counts import Counts
from app.model.pod import PodFacts
from app.model.refusals import Predicate, PredicateFailure

NO_COMPANION = PredicateFailure(Predicate.INTER_POD_AFFINITY, "pod affinity does not match")
REPELS = PredicateFailure(Predicate.INTER_POD_AFFINITY, "pod anti-affinity does not match", True)
REPELLED = PredicateFailure(Predicate.INTER_POD_AFFINITY, "another pod's anti-affinity forbids it", True)


class _Carriers(DomainCounts):
    """Where the pods that carry one anti-affinity term are."""

    __slots__ = ("by_node",)

    def __init__(self) -> None:
        super().__init__()
        self.by_node: Counts[str] = Counts()  # lets an audit recount one term without reading every pod


class Affinity:
    def __init__(self, table: NodeTable, pod_counts: PodCounts) -> None:
        self._table = table
        self._pod_counts = pod_counts
        self._carriers: dict[PodTerm, _Carriers] = {}
        self._index: TermIndex[PodTerm] = TermIndex()

    def count(self, pod: PodFacts, node: NodeFacts, change: int) -> None:
        for term in pod.constraints.anti_affinity:
            if (domain := node.labels.get(term.topology_key)) is None:
                continue
            carriers = self._carriers.get(term)
            if carriers is None:
                carriers = self._carriers[term] = _Carriers()
                self._index.add(term, term)
            carriers.add(domain, change)
            carriers.by_node.change(node.name, change)
            if not carriers.by_domain:
                del self._carriers[term]
                self._index.remove(term)

    def terms_against(self, pod: PodFacts) -> list[PodTerm]:
        if not self._carriers:
            return []
        return [term for term in self._index.candidates(pod) if self._pod_counts.selects(term, pod)]

    def failure(
        self, pod: PodFacts, node: NodeFacts, without: Sequence[PodFacts], beside: Sequence[PodFacts]
    ) -> PredicateFailure | None:
        pod_counts = self._pod_counts
        if pod.constraints.affinity and not self._has_companions(pod, node, without, beside):
            return NO_COMPANION
        for term in pod.constraints.anti_affinity:
            if (domain := node.labels.get(term.topology_key)) is not None:
                query = PodQuery(term.topology_key, (term,))
                present = pod_counts.answer(query).by_domain.get(domain, 0)
                if present + pod_counts.difference(query, node, without, beside) > 0:
                    return REPELS
        for term in self.terms_against(pod):
            if (domain := node.labels.get(term.topology_key)) is not None:
                gone = sum(other.constraints.anti_affinity.count(term) for other in without)
                if self._carriers[term].by_domain.get(domain, 0) > gone:
                    return REPELLED
        for other in beside:
            for term in other.constraints.anti_affinity:
                if term.topology_key in node.labels and pod_counts.selects(term, pod):
                    return REPELLED
        return None

    def masks(self, pod: PodFacts) -> Iterator[FilterMask]:
        label = self._table.label
        if pod.constraints.affinity:
            answers = {query.key: self._pod_counts.answer(query) for query in _companion_queries(pod)}
            first = not any(counts.by_domain for counts in answers.values()) and self._selects_itself(pod)
            for key, counts in answers.items():
                column = label(key)
                yield NO_COMPANION, np.not_equal(column.codes, 0) if first else ~counts.at_most(0, column)
        for term in pod.constraints.anti_affinity:
            counts = self._pod_counts.answer(PodQuery(term.topology_key, (term,)))
            if counts.by_domain:
                yield REPELS, counts.at_most(0, label(term.topology_key))
        for term in self.terms_against(pod):
            yield REPELLED, self._carriers[term].at_most(0, label(term.topology_key))

    def audit_node(self, node: NodeFacts, pods: Iterable[PodFacts]) -> Iterator[str]:
        for term, count in Counter(term for pod in pods for term in pod.constraints.anti_affinity).items():
            counted = self._carriers[term].by_node.get(node.name, 0) if term in self._carriers else 0
            if term.topology_key in node.labels and counted != count:
                yield f"the anti-affinity of pods on node {node.name} is miscounted"

    def audit(self, seated: Callable[[str], Mapping[str, PodFacts]]) -> Iterator[str | None]:
        for term in list(self._carriers):
            if carriers := self._carriers.get(term):
                expected: Counter[str] = Counter()
                for name, count in carriers.by_node.items():
                    node, pods = self._table.nodes.get(name), seated(name).values()
                    if node and any(term in pod.constraints.anti_affinity for pod in pods):
                        expected[node.labels.get(term.topology_key, "")] += count
                if not carriers.agrees(expected):
                    yield f"the count of pods that carry {term} is wrong"
            yield None

    def _has_companions(
        self, pod: PodFacts, node: NodeFacts, without: Sequence[PodFacts], beside: Sequence[PodFacts]
    ) -> bool:
        """Only a pod that matches every term is a companion. The first of a self-selecting set needs none."""
        in_every_domain, anywhere = True, False
        for query in _companion_queries(pod):
            if (domain := node.labels.get(query.key)) is None:
                return False
            counts = self._pod_counts.answer(query).by_domain
            here = counts.get(domain, 0) + self._pod_counts.difference(query, node, without, beside)
            in_every_domain &= here > 0
            anywhere |= here > 0 or len(counts) > (domain in counts)
        return in_every_domain or (not anywhere and self._selects_itself(pod))

    def _selects_itself(self, pod: PodFacts) -> bool:
        return all(self._pod_counts.selects(term, pod) for term in pod.constraints.affinity)


def _companion_queries(pod: PodFacts) -> list[PodQuery]:
    terms = pod.constraints.affinity
    return [PodQuery(term.topology_key, terms) for term in terms]
