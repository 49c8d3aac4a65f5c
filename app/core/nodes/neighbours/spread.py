"""PodTopologySpread, for `DoNotSchedule` constraints."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np
from cachetools import LRUCache

from app.core.nodes.neighbours.pod_counts import Count, PodCounts
from app.core.nodes.node_masks import MAX_CACHED_SIZE, NodeMasks
from app.core.nodes.pod_queries import PodQuery, SpreadScope, cost_of
from app.core.nodes.table import FilterMask, NodeTable
from app.model.cluster import NodeFacts
from app.model.constraints import NodeRules, PodTerm, Spread
from app.model.pod import PodFacts
from app.model.refusals import Predicate, PredicateFailure

_Domains = tuple[SpreadScope, dict[str, int]]  # how many each of the scope's keys has


class Spreading:
    def __init__(self, table: NodeTable, fixed: NodeMasks, pod_counts: PodCounts) -> None:
        self._table = table
        self._fixed = fixed
        self._pod_counts = pod_counts
        self._domains: LRUCache[SpreadScope, _Domains] = LRUCache(
            MAX_CACHED_SIZE, lambda entry: min(MAX_CACHED_SIZE, cost_of(rules=entry[0].rules).size)
        )

    def nodes_changed(self) -> None:
        self._domains.clear()

    def queries(self, pod: PodFacts) -> tuple[PodQuery, ...]:
        own = pod.constraints
        return _queries(own.spread, own.node_rules, pod.namespace) if own.spread else ()

    def failure(
        self, pod: PodFacts, node: NodeFacts, without: Sequence[PodFacts], beside: Sequence[PodFacts]
    ) -> PredicateFailure | None:
        for spread, count in self._counted(pod):
            if (domain := node.labels.get(spread.topology_key)) is None:
                return _unlabelled(spread)
            # The emptiest domain always passes, so only the others can set the limit.
            here = count.by_domain.get(domain, 0) + self._pod_counts.difference(count, node, without, beside)
            if here > self._limit(pod, spread, count, apart_from=domain):
                return _skewed(spread)
        return None

    def masks(self, pod: PodFacts) -> Iterator[FilterMask]:
        for spread, count in self._counted(pod) if pod.constraints.spread else ():
            column = self._table.label(spread.topology_key)
            yield _unlabelled(spread), np.not_equal(column.codes, 0)
            yield _skewed(spread), count.at_most(self._limit(pod, spread, count), column)

    def audit(self) -> Iterator[str | None]:
        for scope in list(self._domains):
            if scope in self._domains and self._domains[scope][1] != self._count_domains(scope):
                yield f"the number of domains of {', '.join(sorted(scope.keys))} is wrong"
            yield None

    def _counted(self, pod: PodFacts) -> Iterator[tuple[Spread, Count]]:
        return zip(pod.constraints.spread, self._pod_counts.answers(self.queries(pod)) or (), strict=False)

    def _limit(self, pod: PodFacts, spread: Spread, count: Count, apart_from: str | None = None) -> float:
        """The most that a domain may hold for the pod to join it."""
        scope, selector = count.query.scope, spread.selector
        assert scope is not None
        known = self._domains.get(scope)
        if known is None:
            known = self._domains[scope] = scope, self._count_domains(scope)
        domains = known[1][spread.topology_key]
        least = count.least(domains, apart_from) if domains >= spread.min_domains else 0
        return least + spread.max_skew - bool(selector and selector.matches(pod.labels))

    def _count_domains(self, scope: SpreadScope) -> dict[str, int]:
        mask = self._fixed.selected(scope.rules)
        codes = {key: self._table.label(key).codes for key in scope.keys}
        for each in codes.values():
            mask &= each != 0
        if scope.honours_taints:
            for _, tolerated in self._fixed.taint_masks(scope.rules.tolerations):
                mask &= tolerated
        return {key: int(np.count_nonzero(np.bincount(each[mask]))) for key, each in codes.items()}


@lru_cache(maxsize=32)
def _queries(spreads: tuple[Spread, ...], own: NodeRules, namespace: str) -> tuple[PodQuery, ...]:
    keys = frozenset(spread.topology_key for spread in spreads)
    scopes: dict[tuple[bool, bool], SpreadScope] = {}
    queries = []
    for spread in spreads:
        policy = spread.honours_affinity, spread.honours_taints
        if policy not in scopes:
            rules = own if spread.honours_affinity else NodeRules()
            tolerations = own.tolerations if spread.honours_taints else ()
            scopes[policy] = SpreadScope(keys, rules._replace(tolerations=tolerations), spread.honours_taints)
        # Stock counts no pod for an empty selector, though the pod itself matches it.
        counted = spread.selector if spread.selector and spread.selector.requirements else None
        term = PodTerm(spread.topology_key, counted, frozenset([namespace]))
        queries.append(PodQuery(spread.topology_key, (term,), scopes[policy]))
    return tuple(queries)


def _unlabelled(spread: Spread) -> PredicateFailure:
    return PredicateFailure(Predicate.POD_TOPOLOGY_SPREAD, f"node has no label {spread.topology_key}")


def _skewed(spread: Spread) -> PredicateFailure:
    return PredicateFailure(Predicate.POD_TOPOLOGY_SPREAD, f"too uneven across {spread.topology_key}", True)
