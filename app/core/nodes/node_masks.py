"""`node_rules` for all nodes at once. Pods of one shape share a mask, which is mended as nodes change."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache

from app.core.nodes import node_rules
from app.core.nodes.node_rules import VolumeTerms
from app.core.nodes.pod_queries import cost_of
from app.core.nodes.table import MASK_EFFORT, Column, FilterMask, Mask, NodeTable
from app.model.cluster import NodeFacts
from app.model.constraints import NodeRules, NodeTerm, Requirement, Taint, Toleration
from app.model.refusals import PredicateFailure

MAX_CACHED_SIZE = 100_000  # as `Cost` measures it: some 500 ordinary masks
MAX_MENDED_ROWS = 32  # past this, building the mask again is quicker


class _CachedMask(NamedTuple):
    mask: Mask
    changes: int  # that it has been mended for
    size: int


class NodeMasks:
    def __init__(self, table: NodeTable) -> None:
        self._table = table
        self._cached: LRUCache[tuple[NodeRules, VolumeTerms], _CachedMask] = LRUCache(
            MAX_CACHED_SIZE, lambda cached: cached.size
        )
        self._changes = 0
        self._changed_rows: list[int] = []  # the latest few

    def row_changed(self, row: int) -> None:
        self._changes += 1
        self._changed_rows = [*self._changed_rows[1 - MAX_MENDED_ROWS :], row]

    def passing(self, rules: NodeRules, volumes: VolumeTerms) -> Mask:
        """The live rows that pass. The mask is shared: do not write to it."""
        mask, seen, _ = self._cached.get((rules, volumes), (None, 0, 0))
        behind = self._changes - seen
        if mask is None or behind > MAX_MENDED_ROWS or len(mask) != len(self._table.rows):
            mask = self._build(rules, volumes)
        elif behind:
            for row in self._changed_rows[-behind:]:
                mask[row] = _passes(rules, volumes, self._table.rows[row])
        else:
            return mask
        cost = cost_of(rules=rules)
        self._table.effort.spend(cost.effort * min(behind, MAX_MENDED_ROWS) + cost.size // 20)
        size = min(MAX_CACHED_SIZE, 150 + cost.size + len(volumes))
        self._cached[rules, volumes] = _CachedMask(mask, self._changes, size)
        return mask

    def masks(self, rules: NodeRules, named: str = "") -> Iterator[FilterMask]:
        if not node_rules.tolerates(rules.tolerations, node_rules.CORDON):
            yield node_rules.CORDONED, ~self._table.cordons().among([True])
        if named:
            yield node_rules.OTHER_NAME, self._table.names().among([named])
        yield from self.taint_masks(rules.tolerations)
        yield node_rules.NOT_SELECTED, self.selected(rules)

    def taint_masks(self, tolerations: tuple[Toleration, ...]) -> Iterator[FilterMask]:
        column = self._table.taints()
        failing: defaultdict[PredicateFailure, list[tuple[Taint, ...]]] = defaultdict(list)
        self._table.effort.spend(len(column.code_of) * (1 + len(tolerations) // 8))
        for taints in column.code_of:
            if taints and (failure := node_rules.taint_failure(tolerations, taints)):
                failing[failure].append(taints)
        for failure, taint_sets in failing.items():
            yield failure, ~column.among(taint_sets)

    def volume_masks(self, volumes: VolumeTerms) -> Iterator[FilterMask]:
        for terms in volumes:
            yield node_rules.VOLUME_ELSEWHERE, self._any_term(terms)

    def selected(self, rules: NodeRules) -> Mask:
        mask = self._all_requirements(rules.selector.requirements)
        return mask if rules.affinity is None else mask & self._any_term(rules.affinity)

    def audit(self) -> Iterator[str | None]:
        for rules, volumes in list(self._cached):
            if not np.array_equal(self.passing(rules, volumes), self._build(rules, volumes)):
                yield f"the cached nodes for {rules} are wrong"
            yield None

    def _build(self, rules: NodeRules, volumes: VolumeTerms) -> Mask:
        mask = self._table.live.copy()
        for _, passing in (*self.masks(rules), *self.volume_masks(volumes)):
            mask &= passing
        return mask

    def _any_term(self, terms: Iterable[NodeTerm]) -> Mask:
        mask = np.zeros_like(self._table.live)
        for term in terms:
            if term.labels or term.fields:
                matching = self._all_requirements(term.labels)
                for requirement in term.fields:
                    self._table.effort.spend(MASK_EFFORT)
                    if requirement.key == node_rules.NAME_FIELD:
                        matching &= _matching(requirement, self._table.names())
                    else:
                        matching &= requirement.matches({})
                mask |= matching
        return mask

    def _all_requirements(self, requirements: Iterable[Requirement]) -> Mask:
        mask = self._table.live.copy()
        for requirement in requirements:
            mask &= _matching(requirement, self._table.label(requirement.key))
        return mask


def _passes(rules: NodeRules, volumes: VolumeTerms, node: NodeFacts | None) -> bool:
    if node is None:
        return False
    return not (node_rules.rules_failure(rules, node) or node_rules.volume_failure(volumes, node))


def _matching(requirement: Requirement, column: Column) -> Mask:
    match requirement.operator:
        case "In":
            return column.among(requirement.values)
        case "NotIn":
            return ~column.among(requirement.values)
        case "Exists":
            return ~column.among([None])
        case "DoesNotExist":
            return column.among([None])
        case "Gt" | "Lt" if len(requirement.values) == 1:
            with suppress(ValueError):
                return column.beyond(int(min(requirement.values)), above=requirement.operator == "Gt")
    return column.among(())
