"""The nodes by topology domain. Domains are derived from the label columns when first asked for."""

from collections.abc import Iterator, Sequence

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from app.core.nodes.table import MASK_EFFORT, Mask, NodeTable
from app.model.topology import DomainId, Level

Figures = NDArray[np.float64]  # a row of figures for each node or domain
NO_DOMAIN = 0
_LEVELS_KEPT = 32


class Domains:
    """The domains of one level, numbered from 1 in the order of their names. Good until a node changes."""

    def __init__(self, table: NodeTable, level: Level) -> None:
        self.level = level
        group, labelled = np.zeros(len(table.rows), dtype=np.intp), table.live.copy()
        rows = group[:0]
        for key in level.wider + level.labels:
            column = table.label(key)
            if key in level.labels:
                labelled &= column.codes != 0
            combined = (group * len(column.code_of) + column.codes + 1) * labelled
            _, rows, group = np.unique(combined, return_index=True, return_inverse=True)
            table.effort.spend(MASK_EFFORT + len(group) // 20)
        found = [level.domain_of(node.labels) if (node := table.rows[row]) else None for row in rows.tolist()]
        self.ids: list[DomainId] = [(), *sorted(filter(None, found), key=_by_name)]
        self.number_of = {each: number for number, each in enumerate(self.ids)}
        self.of_row = np.array([self.number_of[each or ()] for each in found], dtype=np.intp)[group]
        self.unlabelled = len(table.nodes) - int(np.count_nonzero(self.of_row))

    def name(self, number: int) -> str:
        """With the wider domain's in front, where another of the level has the same."""
        own = self.ids[number]
        is_unique = sum(each[-1:] == own[-1:] for each in self.ids) == 1
        return own[-1] or "" if is_unique else "/".join(filter(None, own))

    def rows(self, numbers: int | Sequence[int]) -> Mask:
        chosen = np.zeros(len(self.ids), dtype=np.bool_)
        chosen[numbers] = True
        return chosen.take(self.of_row)

    def totals(self, figures: Figures) -> Figures:
        """The nodes' figures, added up by domain. Nodes in no domain count nowhere."""
        sums = np.stack([np.bincount(self.of_row, column, len(self.ids)) for column in figures.T], axis=1)
        sums[NO_DOMAIN] = 0
        return sums.astype(np.float64)

    def parents_in(self, wider: "Domains") -> NDArray[np.intp]:
        """For each domain, the number of the wider one that it lies in."""
        parents = np.zeros(len(self.ids), dtype=np.intp)
        parents[self.of_row] = wider.of_row
        return parents


class DomainIndex:
    def __init__(self, table: NodeTable) -> None:
        self._table = table
        self._known: LRUCache[Level, Domains] = LRUCache(_LEVELS_KEPT)

    def nodes_changed(self) -> None:
        if self._known:
            self._known.clear()

    def at(self, level: Level) -> Domains:
        if level not in self._known:
            self._known[level] = Domains(self._table, level)
        return self._known[level]

    def mask_of(self, nodes: Sequence[str] | None) -> Mask:
        """None stands for every node."""
        if nodes is None:
            return self._table.live.copy()
        mask = np.zeros_like(self._table.live)
        mask[self._table.rows_of(nodes)] = True
        return mask

    def names_in(self, mask: Mask) -> list[str]:
        """In the order of their rows."""
        rows = self._table.rows
        return [node.name for row in np.flatnonzero(mask).tolist() if (node := rows[row])]

    def row_of(self, node: str) -> int | None:
        return self._table.row_of.get(node)

    def audit(self) -> Iterator[str | None]:
        for level in list(self._known):
            domains = self.at(level)
            booked = [domains.ids[number] or None for number in domains.of_row.tolist()]
            if booked != [level.domain_of(node.labels) if node else None for node in self._table.rows]:
                yield f"the domains of {level.label} are wrong"
            yield None


def _by_name(domain: DomainId) -> list[str]:
    return [value or "" for value in domain]
