"""PodTopologySpread, for `DoNotSchedule` constraints."""

from collections.abc import Iterator, Sequence

import numpy as np
from cachetools import LRUCache

from app.core.nodes.domain_counts import DomainCounts
from app.core.nodes.node_masks import NodeMasks
from app.core.nodes.pod_counts import PodCounts, PodQuery, SpreadScope
from app.core.nodes.table import FilterMask, NodeTable
from app.model.cluster import NodeFacts
from app.model.constraints import NodeRules, PodTerm, Spread
from app.model.pod import PodFacts
from app.model.refusals import Predicate, PredicateFailure

MAX_SCOPES = 1024


class Spreading:
    def __init__(self, table: NodeTable, fixed: NodeMasks, pod_counts: PodCounts) -> None:
        self._table = table
        self._fixed = fixed
        self._pod_counts = pod_counts
        self._domains: LRUCache[tuple[str, SpreadScope], int] = LRUCache(MAX_SCOPES)

    def nodes_changed(self) -> None:
        self._domains.clear()

    def failure(
        self, pod: PodFacts, node: NodeFacts, without: Sequence[PodFacts], beside: Sequence[PodFacts]
    ) -> PredicateFailure | None:
        for spread in pod.constraints.spread:
            if (domain := node.labels.get(spread.topology_key)) is None:
                return _unlabelled(spread)
            # The emptiest domain always passes, so only the others can set the limit.
            query, counts, limit = self._weigh(pod, spread, apart_from=domain)
            here = counts.by_domain.get(domain, 0) + self._pod_counts.difference(query, node, without, beside)
            if here > limit:
                return _skewed(spread)
        return None

    def masks(self, pod: PodFacts) -> Iterator[FilterMask]:
        for spread in pod.constraints.spread:
            column = self._table.label(spread.topology_key)
            yield _unlabelled(spread), np.not_equal(column.codes, 0)
            _, counts, limit = self._weigh(pod, spread)
            yield _skewed(spread), counts.at_most(limit, column)

    def audit(self) -> Iterator[str | None]:
        for key, scope in list(self._domains):
            if self._domains.get((key, scope)) not in (None, self._count_domains(key, scope)):
                yield f"the number of domains of {key} is wrong"
            yield None

    def _weigh(
        self, pod: PodFacts, spread: Spread, apart_from: str | None = None
    ) -> tuple[PodQuery, DomainCounts, float]:
        """The counts, and the most that a domain may hold for the pod to join it."""
        scope, selector = _scope(pod, spread), spread.selector
        # Stock counts no pod for an empty selector, though the pod itself matches it.
        counted = selector if selector and selector.requirements else None
        term = PodTerm(spread.topology_key, counted, frozenset([pod.namespace]))
        query = PodQuery(spread.topology_key, (term,), scope)
        counts = self._pod_counts.answer(query)
        domains = self._domains.get((query.key, scope))
        if domains is None:
            domains = self._domains[query.key, scope] = self._count_domains(query.key, scope)
        least = counts.least(domains, apart_from) if domains >= spread.min_domains else 0
        return query, counts, least + spread.max_skew - bool(selector and selector.matches(pod.labels))

    def _count_domains(self, key: str, scope: SpreadScope) -> int:
        mask = self._fixed.selected(scope.rules)
        for each in scope.keys:
            mask &= self._table.label(each).codes != 0
        if scope.honours_taints:
            for _, tolerated in self._fixed.taint_masks(scope.rules.tolerations):
                mask &= tolerated
        return int(np.count_nonzero(np.bincount(self._table.label(key).codes[mask])))


def _scope(pod: PodFacts, spread: Spread) -> SpreadScope:
    own = pod.constraints.node_rules
    tolerations = own.tolerations if spread.honours_taints else ()
    selection = own if spread.honours_affinity else NodeRules()
    keys = tuple(each.topology_key for each in pod.constraints.spread)
    return SpreadScope(
        keys, NodeRules(selection.selector, selection.affinity, tolerations), spread.honours_taints
    )


def _unlabelled(spread: Spread) -> PredicateFailure:
    return PredicateFailure(Predicate.POD_TOPOLOGY_SPREAD, f"node has no label {spread.topology_key}")


def _skewed(spread: Spread) -> PredicateFailure:
    return PredicateFailure(Predicate.POD_TOPOLOGY_SPREAD, f"too uneven across {spread.topology_key}", True)
