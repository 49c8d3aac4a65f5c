"""`node_rules` for all nodes at once. Pods of one shape share a mask, which is mended as nodes change."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
from cachetools import LRUCache

from app.core.nodes import node_rules
from app.core.nodes.node_rules import VolumeTerms
from app.core.nodes.table import Column, FilterMask, Mask, NodeTable
from app.model.cluster import NodeFacts
from app.model.constraints import NodeRules, NodeTerm, Requirement, Taint, Toleration
from app.model.refusals import PredicateFailure

MAX_MASKS = 512
MAX_MENDED_ROWS = 32  # past this, building the mask again is quicker


class NodeMasks:
    def __init__(self, table: NodeTable) -> None:
        self._table = table
        self._cached: LRUCache[tuple[NodeRules, VolumeTerms], tuple[Mask, int]] = LRUCache(MAX_MASKS)
        self._changes = 0
        self._changed_rows: list[int] = []  # the latest few

    def row_changed(self, row: int) -> None:
        self._changes += 1
        self._changed_rows = [*self._changed_rows[1 - MAX_MENDED_ROWS :], row]

    def passing(self, rules: NodeRules, volumes: VolumeTerms) -> Mask:
        """The live rows that pass. The mask is shared: do not write to it."""
        mask, seen = self._cached.get((rules, volumes), (None, 0))
        behind = self._changes - seen
        if mask is None or behind > MAX_MENDED_ROWS or len(mask) != len(self._table.rows):
            mask = self._build(rules, volumes)
        elif behind:
            for row in self._changed_rows[-behind:]:
                mask[row] = _passes(rules, volumes, self._table.rows[row])
        else:
            return mask
        self._cached[rules, volumes] = mask, self._changes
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
    return column.among(value for value in column.code_of if requirement.matches({requirement.key: value}))
