"""Nodes as rows of a table, so that a question about all of them is a few numpy calls."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, SupportsIndex, TypeAlias

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from app.core.base.effort import Effort
from app.model.cluster import NodeFacts
from app.model.counts import Counts
from app.model.refusals import PredicateFailure

Mask: TypeAlias = NDArray[np.bool_]
# A way to fail, and the rows that do not fail in it. Rows without a node may hold anything.
FilterMask: TypeAlias = tuple[PredicateFailure, Mask]

MAX_LABEL_COLUMNS = 256
MASK_EFFORT = 15  # of a few array operations on one column


class Column:
    """One property of every node, as a small code for each distinct value. Code 0 is `None`."""

    def __init__(self, read: Callable[[NodeFacts], Hashable], nodes: list[NodeFacts | None]) -> None:
        self._read = read
        self.code_of: dict[Any, int] = {None: 0}
        self.codes = np.array([self._encode(node) for node in nodes], dtype=np.intp)
        self._numbers: list[
            tuple[int, int]
        ] = []  # the values that are whole numbers, in order, with their codes
        self._number_codes = np.zeros(0, dtype=np.intp)
        self._parsed = 1  # how many values were looked at for those

    def write(self, row: int, node: NodeFacts | None) -> None:
        self.codes[row] = self._encode(node)

    def among(self, values: Iterable[Hashable]) -> Mask:
        chosen = np.zeros(len(self.code_of), dtype=np.bool_)
        chosen[[self.code_of[value] for value in values if value in self.code_of]] = True
        return chosen.take(self.codes)

    def beyond(self, bound: int, *, above: bool) -> Mask:
        """The rows whose value is a whole number above the bound, or below it."""
        if self._parsed < len(self.code_of):
            for value, code in islice(self.code_of.items(), self._parsed, None):
                with suppress(ValueError):
                    self._numbers.append((int(value), code))
            self._numbers.sort()
            self._number_codes = np.array([code for _, code in self._numbers], dtype=np.intp)
            self._parsed = len(self.code_of)
        split = (bisect_right if above else bisect_left)(self._numbers, bound, key=lambda number: number[0])
        chosen = np.zeros(len(self.code_of), dtype=np.bool_)
        chosen[self._number_codes[split:] if above else self._number_codes[:split]] = True
        return chosen.take(self.codes)

    def agrees(self, row: int, node: NodeFacts | None) -> bool:
        return bool(self.codes[row] == self.code_of.get(self._read(node) if node else None))

    def _encode(self, node: NodeFacts | None) -> int:
        return self.code_of.setdefault(self._read(node) if node else None, len(self.code_of))


class NodeTable:
    """Rows are reused. Columns are built on first use, and a column's codes never change their meaning."""

    def __init__(self, effort: Effort) -> None:
        self.effort = effort
        self.nodes: dict[str, NodeFacts] = {}
        self.row_of: dict[str, int] = {}
        self.rows: list[NodeFacts | None] = []
        self.live: Mask = np.zeros(0, dtype=np.bool_)
        self.name_rank = np.zeros(0, dtype=np.int64)
        self._sorted_names: list[str] = []
        self._spare_rows: list[int] = []
        self._columns: dict[str, Column] = {}
        self._labels: LRUCache[str, Column] = LRUCache(MAX_LABEL_COLUMNS)
        self._label_keys: Counts[str] = Counts()  # how many nodes have each
        self._writes = 0

    def put(self, node: NodeFacts) -> int:
        if node.name not in self.row_of:
            self._add_row(node.name)
        row = self.row_of[node.name]
        self.nodes[node.name] = node
        self._write(row, node)
        return row

    def remove(self, name: str) -> int:
        row = self.row_of.pop(name)
        del self.nodes[name]
        del self._sorted_names[self.name_rank[row]]
        self.name_rank -= self.name_rank > self.name_rank[row]
        self.name_rank[row] = 0
        self._spare_rows.append(row)
        self._write(row, None)
        return row

    def rows_of(self, names: Sequence[str]) -> NDArray[np.intp]:
        """Unknown names are left out."""
        try:
            return np.fromiter(map(self.row_of.__getitem__, names), np.intp, len(names))
        except KeyError:
            return self.rows_of([name for name in names if name in self.row_of])

    def name_at(self, row: SupportsIndex) -> str:
        return self._sorted_names[self.name_rank.item(row)]

    def label(self, key: str) -> Column:
        self.effort.spend(MASK_EFFORT)
        if key not in self._label_keys:
            key = ""  # the keys that no node has, of which pods may name any number, share a column
        if key not in self._labels:
            self.effort.spend(len(self.rows) // 3)
            self._labels[key] = Column(lambda node: node.labels.get(key), self.rows)
        return self._labels[key]

    def names(self) -> Column:
        return self._column("name")

    def taints(self) -> Column:
        return self._column("taints")

    def cordons(self) -> Column:
        return self._column("unschedulable")

    def added_devices(self) -> Column:
        return self._column("devices")

    def audit(self, name: str) -> Iterator[str]:
        row, node = self.row_of[name], self.nodes[name]
        if self.rows[row] is not node or not self.live[row] or self.name_at(row) != name:
            yield f"node {name} is not in its row"
        for key, column in (*self._columns.items(), *self._labels.items()):
            if not column.agrees(row, node):
                yield f"the column for {key} is wrong on node {name}"

    def _column(self, field: str) -> Column:
        if field not in self._columns:
            self._columns[field] = Column(lambda node: getattr(node, field), self.rows)
        return self._columns[field]

    def _add_row(self, name: str) -> None:
        if not self._spare_rows:
            self._grow()
        row = self.row_of[name] = self._spare_rows.pop()
        rank = bisect_left(self._sorted_names, name)
        self._sorted_names.insert(rank, name)
        self.name_rank += self.live & (self.name_rank >= rank)
        self.name_rank[row] = rank

    def _grow(self) -> None:
        size, extra = len(self.rows), max(8, len(self.rows) // 8)
        self.rows += [None] * extra
        self._spare_rows += reversed(range(size, size + extra))
        self.live = np.pad(self.live, (0, extra))
        self.name_rank = np.pad(self.name_rank, (0, extra))
        self._drop_columns()

    def _write(self, row: int, node: NodeFacts | None) -> None:
        for facts, change in ((self.rows[row], -1), (node, 1)):
            for key in facts.labels if facts else ():
                self._label_keys.change(key, change)
        self.rows[row] = node
        self.live[row] = node is not None
        self._writes += 1
        if self._writes > 2 * len(self.rows):
            self._drop_columns()  # or the codes of values long gone would pile up
        for column in (*self._columns.values(), *self._labels.values()):
            column.write(row, node)

    def _drop_columns(self) -> None:
        self._columns.clear()
        self._labels.clear()
        self._writes = 0
