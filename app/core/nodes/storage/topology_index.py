"""Finding the few things that a node can reach, among thousands that are each local to one node or zone."""

from collections.abc import Collection, Hashable, Iterator
from typing import Generic, TypeVar

import numpy as np

from app.core.nodes.node_rules import matches_terms
from app.core.nodes.table import Mask, NodeTable
from app.model.cluster import NodeFacts
from app.model.constraints import NodeTerm
from app.model.counts import Groups

Key = TypeVar("Key", bound=Hashable)
Reach = tuple[NodeTerm, ...] | None  # None is every node


def reaches(reach: Reach, node: NodeFacts) -> bool:
    return reach is None or matches_terms(reach, node)


class TopologyIndex(Generic[Key]):
    """Each term is filed under the values of one label that it requires."""

    def __init__(self) -> None:
        self._reach: dict[Key, Reach] = {}
        self._by_label: dict[str, Groups[str, Key]] = {}
        self._unfiled: dict[Key, None] = {}

    def __bool__(self) -> bool:
        return bool(self._reach)

    def __iter__(self) -> Iterator[Key]:
        return iter(self._reach)

    def add(self, key: Key, reach: Reach) -> None:
        self._reach[key] = reach
        for label, values in _anchors(reach):
            if not label:
                self._unfiled[key] = None
            for value in values:
                self._by_label.setdefault(label, Groups()).add(value, key)

    def discard(self, key: Key) -> None:
        self._unfiled.pop(key, None)
        for label, values in _anchors(self._reach.pop(key, ())):
            if by_value := self._by_label.get(label):
                for value in values:
                    by_value.discard(value, key)
                if not by_value:
                    del self._by_label[label]

    def reached_from(self, node: NodeFacts) -> Iterator[Key]:
        filed = (by_value.get(node.labels.get(label, ""), ()) for label, by_value in self._by_label.items())
        return (key for keys in (*filed, self._unfiled) for key in keys if reaches(self._reach[key], node))

    def candidates(self, table: NodeTable) -> Mask:
        """Every row that reaches something, and perhaps some more."""
        mask = np.full_like(table.live, bool(self._unfiled))
        for label, by_value in self._by_label.items():
            mask |= table.label(label).among(by_value)
        return mask


def _anchors(reach: Reach) -> Iterator[tuple[str, Collection[str]]]:
    for term in (NodeTerm(),) if reach is None else reach:
        yield next(((each.key, each.values) for each in term.labels if each.operator == "In"), ("", ()))
