"""InterPodAffinity: a pod's own required terms, and the anti-affinity of pods that are already seated."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache

import numpy as np

from app.core.nodes.neighbours.domain_counts import DomainCounts
from app.core.nodes.neighbours.label_indexes import TermIndex, affordable
from app.core.nodes.neighbours.pod_counts import Count, PodCounts
from app.core.nodes.pod_queries import PodQuery, cost_of
from app.core.nodes.table import FilterMask, NodeTable
from app.model.cluster import NodeFacts
from app.model.constraints import PodTerm
from app.model.counts import Counts
from app.model.pod import PodFacts
from app.model.refusals import Predicate, PredicateFailure

NO_COMPANION = PredicateFailure(Predicate.INTER_POD_AFFINITY, "pod affinity does not match")
REPELS = PredicateFailure(Predicate.INTER_POD_AFFINITY, "pod anti-affinity does not match", True)
REPELLED = PredicateFailure(Predicate.INTER_POD_AFFINITY, "another pod's anti-affinity forbids it", True)

# The effort of testing one pod against seated pods' terms. Any further terms are left to the stock scheduler.
MAX_TESTING = 3000
_FEW_DOMAINS = 8


_Selectable = tuple[str, dict[str, str]]  # a namespace, and those of a pod's labels that some term reads


class _Carriers(DomainCounts):
    """Where the pods that carry one anti-affinity term are."""

    __slots__ = ("by_node", "effort", "term")

    def __init__(self, term: PodTerm) -> None:
        super().__init__()
        self.term, self.effort = term, cost_of([term]).effort
        self.by_node: Counts[str] = Counts()  # lets an audit recount one term without reading every pod


class Affinity:
    def __init__(self, table: NodeTable, pod_counts: PodCounts) -> None:
        self._table = table
        self._pod_counts = pod_counts
        self._carriers: dict[PodTerm, _Carriers] = {}
        self._index: TermIndex[_Carriers] = TermIndex()
        self._keys: Counts[str] = Counts()  # the labels that those terms read
        # A pod is checked on node after node, and a gang's members one after another.
        self._last_tested: tuple[_Selectable, list[_Carriers]] | None = None

    def namespaces_changed(self) -> None:
        self._last_tested = None

    def count(self, pod: PodFacts, node: NodeFacts, change: int) -> None:
        for term in pod.constraints.anti_affinity:
            if (domain := node.labels.get(term.topology_key)) is None:
                continue
            carriers = self._carriers.get(term)
            if carriers is None:
                carriers = self._carriers[term] = _Carriers(term)
                self._index.add(carriers, term)
                self._terms_changed(carriers, 1)
            carriers.add(domain, change)
            carriers.by_node.change(node.name, change)
            if not carriers.by_domain:
                del self._carriers[term]
                self._index.remove(carriers)
                self._terms_changed(carriers, -1)

    def against(self, pod: PodFacts) -> Sequence[_Carriers]:
        """The seated pods' terms that select this pod."""
        if not self._carriers:
            return ()
        selectable = pod.namespace, {key: pod.labels[key] for key in self._keys.keys() & pod.labels.keys()}
        if self._last_tested is None or self._last_tested[0] != selectable:
            tested = affordable(self._index.candidates(pod.namespace, pod.labels), MAX_TESTING)
            self._table.effort.spend(sum(each.effort for each in tested))
            self._last_tested = (
                selectable,
                [each for each in tested if self._pod_counts.selects(each.term, pod)],
            )
        return self._last_tested[1]

    def queries(self, pod: PodFacts) -> tuple[PodQuery, ...]:
        return _companion_queries(pod.constraints.affinity) + _rival_queries(pod.constraints.anti_affinity)

    def failure(
        self, pod: PodFacts, node: NodeFacts, without: Sequence[PodFacts], beside: Sequence[PodFacts]
    ) -> PredicateFailure | None:
        pod_counts = self._pod_counts
        if pod.constraints.affinity and not self._has_companions(pod, node, without, beside):
            return NO_COMPANION
        for count in self._rivals(pod) if pod.constraints.anti_affinity else ():
            if (domain := node.labels.get(count.query.key)) is not None:
                present = count.by_domain.get(domain, 0)
                if present + pod_counts.difference(count, node, without if present else (), beside) > 0:
                    return REPELS
        if (against := self.against(pod)) and _is_repelled(against, node, without):
            return REPELLED
        for other in beside:
            for term in other.constraints.anti_affinity:
                if term.topology_key in node.labels and pod_counts.selects(term, pod):
                    return REPELLED
        return None

    def masks(self, pod: PodFacts) -> Iterator[FilterMask]:
        label = self._table.label
        if pod.constraints.affinity:
            counts = self._companions(pod)
            first = not any(count.by_domain for count in counts) and self._selects_itself(pod)
            for count in counts:
                column = label(count.query.key)
                yield NO_COMPANION, np.not_equal(column.codes, 0) if first else ~count.at_most(0, column)
        for count in self._rivals(pod) if pod.constraints.anti_affinity else ():
            if count.by_domain:
                yield REPELS, count.at_most(0, label(count.query.key))
        scattered: dict[str, list[str]] = {}  # terms that are each in few domains share one mask
        for carriers in self.against(pod):
            if len(carriers.by_domain) < _FEW_DOMAINS:
                scattered.setdefault(carriers.term.topology_key, []).extend(carriers.by_domain)
            else:
                yield REPELLED, carriers.at_most(0, label(carriers.term.topology_key))
        for key, domains in scattered.items():
            self._table.effort.spend(len(domains))
            yield REPELLED, ~label(key).among(domains)

    def has_any_companion(self, pod: PodFacts) -> bool:
        return any(count.by_domain for count in self._companions(pod))

    def audit_node(self, node: NodeFacts, pods: Iterable[PodFacts]) -> Iterator[str]:
        for term, count in Counter(term for pod in pods for term in pod.constraints.anti_affinity).items():
            counted = self._carriers[term].by_node.get(node.name, 0) if term in self._carriers else 0
            if term.topology_key in node.labels and counted != count:
                yield f"the anti-affinity of pods on node {node.name} is miscounted"

    def audit(self, seated: Callable[[str], Mapping[str, PodFacts]]) -> Iterator[str | None]:
        for carriers in list(self._carriers.values()):
            term = carriers.term
            if carriers.by_domain:
                expected: Counter[str] = Counter()
                for name, count in carriers.by_node.items():
                    node, pods = self._table.nodes.get(name), seated(name).values()
                    if node and any(term in pod.constraints.anti_affinity for pod in pods):
                        expected[node.labels.get(term.topology_key, "")] += count
                if not carriers.agrees(expected):
                    yield f"the count of pods that carry {term} is wrong"
            yield None

    def _terms_changed(self, carriers: _Carriers, change: int) -> None:
        self._last_tested = None
        self._table.effort.spend(10 * carriers.effort)
        for requirement in carriers.term.selector.requirements if carriers.term.selector else ():
            self._keys.change(requirement.key, change)

    def _has_companions(
        self, pod: PodFacts, node: NodeFacts, without: Sequence[PodFacts], beside: Sequence[PodFacts]
    ) -> bool:
        """Only a pod that matches every term is a companion. The first of a self-selecting set needs none."""
        in_every_domain, anywhere = True, False
        for count in self._companions(pod):
            if (domain := node.labels.get(count.query.key)) is None:
                return False
            counts = count.by_domain
            here = counts.get(domain, 0) + self._pod_counts.difference(count, node, without, beside)
            in_every_domain &= here > 0
            anywhere |= here > 0 or len(counts) > (domain in counts)
        return in_every_domain or (not anywhere and self._selects_itself(pod))

    def _companions(self, pod: PodFacts) -> Sequence[Count]:
        return self._pod_counts.answers(_companion_queries(pod.constraints.affinity)) or ()

    def _rivals(self, pod: PodFacts) -> Sequence[Count]:
        return self._pod_counts.answers(_rival_queries(pod.constraints.anti_affinity)) or ()

    def _selects_itself(self, pod: PodFacts) -> bool:
        return all(self._pod_counts.selects(term, pod) for term in pod.constraints.affinity)


def _is_repelled(against: Sequence[_Carriers], node: NodeFacts, without: Sequence[PodFacts]) -> bool:
    gone: Counter[PodTerm] | None = None
    for carriers in against:
        domain = node.labels.get(carriers.term.topology_key)
        if domain is not None and (present := carriers.by_domain.get(domain)):
            if gone is None:
                gone = Counter(term for other in without for term in other.constraints.anti_affinity)
            if present > gone[carriers.term]:
                return True
    return False


@lru_cache(maxsize=32)
def _companion_queries(terms: tuple[PodTerm, ...]) -> tuple[PodQuery, ...]:
    return tuple(PodQuery(key, terms) for key in dict.fromkeys(term.topology_key for term in terms))


@lru_cache(maxsize=32)
def _rival_queries(terms: tuple[PodTerm, ...]) -> tuple[PodQuery, ...]:
    return tuple(PodQuery(term.topology_key, (term,)) for term in terms)
