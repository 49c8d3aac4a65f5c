"""NodeResourcesFit, and the order of nodes by the sort policy.

Seating a pod touches only Python integers and marks the node dirty. Columns catch up at the next search.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.config.partition import NodeSorting
from app.core.nodes.table import MASK_EFFORT, FilterMask, Mask, NodeTable
from app.model.cluster import NodeFacts
from app.model.pod import PodFacts
from app.model.refusals import Predicate, PredicateFailure
from app.model.resources import Resources, Tally, total

MAX_RESOURCE_COLUMNS = 64
_EXACT_IN_FLOAT = 2**53
# A node's merit is one positive integer: its utilisation in billionths, then room for the rank of its name.
_STEPS = 10**9
_MAX_UTILISATION = 1000
_RANKS = 2**22
_ALL = slice(None)


class NodeLoad:
    """The pods seated under one node name, whether or not that node exists."""

    __slots__ = ("permanent", "permanent_uids", "pods", "used")

    def __init__(self) -> None:
        self.pods: dict[str, PodFacts] = {}
        self.used = Tally()
        self.permanent = Tally()
        self.permanent_uids: set[str] = set()


_EMPTY = NodeLoad()


class _Amounts(NamedTuple):
    """One resource on every node."""

    free: NDArray[np.float64]
    attainable: NDArray[np.float64]  # capacity less permanent pods
    capacity: NDArray[np.float64]


@lru_cache(maxsize=1024)
def _insufficient(name: str, eviction_helps: bool) -> PredicateFailure:
    return PredicateFailure(Predicate.NODE_RESOURCES_FIT, f"insufficient {name}", eviction_helps)


class ResourceFit:
    def __init__(self, table: NodeTable) -> None:
        self._table = table
        self.loads: dict[str, NodeLoad] = {}
        self.capacity = Tally()
        self.sorting = NodeSorting()
        self._columns: dict[str, _Amounts] = {}
        self._standing = np.zeros(0, dtype=np.int64)
        self._merit: NDArray[np.int64] | None = None  # dropped whenever the names' ranks may shift
        self._dirty: set[str] = set()
        self._resized: set[str] = set()  # dirty in capacity or permanent pods too

    @property
    def backlog(self) -> int:
        """How many nodes the next search must first bring up to date."""
        return len(self._dirty)

    def load(self, node: str) -> NodeLoad:
        return self.loads.get(node, _EMPTY)

    def node_changed(self, row: int, old: NodeFacts | None, new: NodeFacts | None) -> None:
        if extra := len(self._table.rows) - len(self._standing):
            self._standing = np.pad(self._standing, (0, extra))
            for name, amounts in self._columns.items():
                self._columns[name] = _Amounts(*(np.pad(column, (0, extra)) for column in amounts))
        if not (old and new):
            self._merit = None
        if old:
            self.capacity.subtract(old.capacity)
            self._dirty.discard(old.name)
            self._resized.discard(old.name)
            self._standing[row] = 0  # an empty row is never the best
        if new:
            self.capacity.add(new.capacity)
            self._dirty.add(new.name)
            self._resized.add(new.name)

    def set_sorting(self, sorting: NodeSorting) -> None:
        if sorting != self.sorting:
            self.sorting = sorting
            self._dirty.update(self._table.nodes)

    def seat(self, pod: PodFacts, node: str, permanent: bool) -> None:
        load = self.loads.get(node) or self.loads.setdefault(node, NodeLoad())
        load.pods[pod.uid] = pod
        load.used.add(pod.request)
        if permanent:
            load.permanent_uids.add(pod.uid)
            load.permanent.add(pod.request)
        self._touch(node, permanent)

    def unseat(self, pod: PodFacts, node: str) -> None:
        load = self.loads[node]
        del load.pods[pod.uid]
        load.used.add(pod.request, -1)
        if permanent := pod.uid in load.permanent_uids:
            load.permanent_uids.remove(pod.uid)
            load.permanent.subtract(pod.request)
        if not load.pods:
            del self.loads[node]
        self._touch(node, permanent)

    def utilisation(self, node: NodeFacts) -> float:
        used = self.loads.get(node.name, _EMPTY).used
        weighted = weights = 0.0
        for name, weight in self.sorting.weights.items():
            if capacity := node.capacity.get(name):
                weighted += weight * used.get(name, 0) / capacity
                weights += weight
        return weighted / weights if weights else 0.0

    def failure(
        self, request: Resources, node: NodeFacts, without: Sequence[PodFacts], beside: Sequence[PodFacts]
    ) -> PredicateFailure | None:
        """Names a resource that the node could never cover if there is one, else any that is short."""
        used = self.loads.get(node.name, _EMPTY).used
        short = []
        for name, amount in request.items():
            taken = used.get(name, 0)
            for other in without:
                taken -= other.request.get(name, 0)
            for other in beside:
                taken += other.request.get(name, 0)
            if amount > node.capacity.get(name, 0) - taken:
                short.append((amount <= node.capacity.get(name, 0), name))
        if not short:
            return None
        eviction_helps, name = min(short)
        return _insufficient(name, eviction_helps)

    def attainable(self, request: Resources, node: NodeFacts, beside: Iterable[PodFacts] = ()) -> bool:
        permanent, extra = self.load(node.name).permanent, total(other.request for other in beside)
        return all(
            amount <= node.capacity.get(name, 0) - permanent.get(name, 0) - extra.get(name, 0)
            for name, amount in request.items()
        )

    def with_room(self, request: Resources, mask: Mask) -> Mask:
        for name, amount in request.items():
            mask = mask & self._covering(name, amount, "free")
        return mask

    def copies(self, request: Resources, mask: Mask) -> int:
        """How many such requests the free room of these nodes covers."""
        rows = np.flatnonzero(self.with_room(request, mask))
        if not len(rows):
            return 0
        return int(np.min([self._amounts(n).free[rows] // amount for n, amount in request.items()], 0).sum())

    def copies_on(
        self, request: Resources, node: NodeFacts, without: Iterable[PodFacts], beside: Iterable[PodFacts]
    ) -> int:
        used = self.loads.get(node.name, _EMPTY).used
        if without or beside:
            used = total([used, *(other.request for other in beside)])
            for other in without:
                used.subtract(other.request)
        return min([(node.capacity.get(n, 0) - used.get(n, 0)) // amount for n, amount in request.items()])

    def column(self, name: str, figure: str) -> NDArray[np.float64]:
        self._table.effort.spend(MASK_EFFORT)
        return (
            getattr(self._amounts(name), figure) if name in self.capacity else np.zeros(len(self._standing))
        )

    def with_attainable_room(self, request: Resources, mask: Mask) -> Mask:
        for name, amount in request.items():
            mask = mask & self._covering(name, amount, "attainable")
        return mask

    def masks(self, request: Resources) -> Iterator[FilterMask]:
        for eviction_helps, figure in ((False, "capacity"), (True, "free")):
            for name in sorted(request):
                yield _insufficient(name, eviction_helps), self._covering(name, request[name], figure)

    def best(self, among: Sequence[str] | None) -> str | None:
        """The first node by the sort policy, whether or not it has room."""
        table, merit = self._table, self.merits()
        if among is None:
            return table.name_at(merit.argmax()) if table.nodes else None
        rows = table.rows_of(among)
        return table.name_at(rows[merit.take(rows).argmax()]) if len(rows) else None

    def room_on(self, node: NodeFacts, name: str) -> tuple[float, float]:
        """A resource's free amount and its capacity."""
        free, _, capacity = self._figures(node, name)
        return float(free), float(capacity)

    def columns_of(
        self, name: str, rows: NDArray[np.intp] | slice = _ALL
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """`room_on` for these rows."""
        amounts = self._amounts(name)
        return amounts.free[rows], amounts.capacity[rows]

    def best_first(self, mask: Mask) -> Iterator[str]:
        merit = self.merits() * mask
        if not len(merit) or not mask[best := int(merit.argmax())]:
            return
        yield self._table.name_at(best)
        rows = np.flatnonzero(mask)
        yield from map(self._table.name_at, rows[merit[rows].argsort()[-2::-1]].tolist())

    def shortfall(self, request: Resources, mask: Mask) -> NDArray[np.float64]:
        """By row, the largest missing fraction of any requested amount. Infinite outside the mask."""
        shortfall = np.where(mask, 0.0, np.inf)
        for name, amount in request.items():
            np.maximum(shortfall, (amount - self._amounts(name).free) / amount, out=shortfall)
        return shortfall

    def least_short_first(self, request: Resources, mask: Mask) -> Iterator[str]:
        if not mask.any():
            return
        shortfall = self.shortfall(request, mask)
        least = shortfall == shortfall.min()
        yield from self.best_first(least)
        rows = np.flatnonzero(mask & ~least)
        order = np.lexsort((-self.merits()[rows], shortfall[rows]))
        yield from map(self._table.name_at, rows[order].tolist())

    def audit(self, name: str) -> Iterator[str]:
        load = self.load(name)
        if load.used != total(pod.request for pod in load.pods.values()):
            yield f"what node {name} uses is not the sum of its pods"
        if load.permanent != total(
            pod.request for pod in load.pods.values() if pod.uid in load.permanent_uids
        ):
            yield f"what lasts on node {name} is not the sum of its permanent pods"
        if node := self._table.nodes.get(name):
            row = self._table.row_of[name]
            standings = {self.merits()[row] + self._table.name_rank[row], self._standing[row]}
            if standings != {self.standing_of(node)}:
                yield f"node {name} is out of place in the sort order"
            for resource, amounts in self._columns.items():
                if [column[row] for column in amounts] != list(map(float, self._figures(node, resource))):
                    yield f"the column for {resource} is wrong on node {name}"

    def _touch(self, node: str, permanent: bool) -> None:
        if node in self._table.nodes:
            self._dirty.add(node)
            if permanent:
                self._resized.add(node)

    def _covering(self, name: str, amount: int, figure: str) -> Mask:
        self._table.effort.spend(MASK_EFFORT)
        if name not in self.capacity:
            return np.zeros_like(self._table.live)
        if amount < _EXACT_IN_FLOAT:
            column: NDArray[np.float64] = getattr(self._amounts(name), figure)
            return column >= float(amount)
        index = _Amounts._fields.index(figure)
        return np.array([self._figures(node, name)[index] >= amount for node in self._table.rows])

    def _figures(self, node: NodeFacts | None, name: str) -> tuple[int, int, int]:
        if node is None:
            return 0, 0, 0
        load, capacity = self.load(node.name), node.capacity.get(name, 0)
        return capacity - load.used.get(name, 0), capacity - load.permanent.get(name, 0), capacity

    def _amounts(self, name: str) -> _Amounts:
        self._flush()
        if name not in self._columns:
            if len(self._columns) >= MAX_RESOURCE_COLUMNS:
                self._columns.popitem()  # the newest: the common resources came first
            figures = np.array([self._figures(node, name) for node in self._table.rows], dtype=np.float64)
            self._columns[name] = _Amounts(*figures.T.copy())
        return self._columns[name]

    def standing_of(self, node: NodeFacts) -> int:
        steps = round(min(_MAX_UTILISATION, self.utilisation(node)) * _STEPS)
        return ((steps if self.sorting.binpacking else _MAX_UTILISATION * _STEPS - steps) + 1) * _RANKS

    def merits(self) -> NDArray[np.int64]:
        self._flush()
        if self._merit is None:
            self._merit = self._standing - self._table.name_rank
        return self._merit

    def _flush(self) -> None:
        if not self._dirty:
            return
        table = self._table
        for name in self._dirty:
            node, row, used = table.nodes[name], table.row_of[name], self.loads.get(name, _EMPTY).used
            self._standing[row] = standing = self.standing_of(node)
            if self._merit is not None:
                self._merit[row] = standing - table.name_rank.item(row)
            for resource, amounts in self._columns.items():
                amounts.free[row] = node.capacity.get(resource, 0) - used.get(resource, 0)
        for name in self._resized:
            node, row = table.nodes[name], table.row_of[name]
            for resource, amounts in self._columns.items():
                _, amounts.attainable[row], amounts.capacity[row] = self._figures(node, resource)
        self._dirty.clear()
        self._resized.clear()
