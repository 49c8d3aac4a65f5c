"""The nodes that lack least for a request, kept in order while like pods are seated on them."""

from bisect import bisect_left, insort
from collections.abc import Iterator
from operator import itemgetter

import numpy as np

from app.core.nodes.resource_fit import ResourceFit
from app.core.nodes.table import Mask, NodeTable
from app.model.resources import Resources


class ClosestNodes:
    """The order of `ResourceFit.least_short_first`, from one search of the cluster."""

    def __init__(self, table: NodeTable, resources: ResourceFit, request: Resources, mask: Mask) -> None:
        self._table, self._resources, self._request = table, resources, request
        rows = np.flatnonzero(mask)
        shortfall, demerit = resources.shortfall(request, mask)[rows], -resources.merits()[rows]
        order = np.lexsort((demerit, shortfall))
        names = list(map(table.name_at, rows[order].tolist()))
        self._order = list(zip(shortfall[order].tolist(), demerit[order].tolist(), names, strict=True))
        self._entries = dict(zip(names, self._order, strict=True))

    def __iter__(self) -> Iterator[str]:
        return map(itemgetter(2), self._order)

    def renew(self, node: str) -> None:
        """Put one of them in its new place, after a pod was seated there."""
        table, resources = self._table, self._resources
        facts, used = table.nodes[node], resources.load(node).used
        shortfall = 0.0
        for name, amount in self._request.items():
            free = float(facts.capacity.get(name, 0) - used.get(name, 0))
            shortfall = max(shortfall, (amount - free) / amount)
        demerit = table.name_rank.item(table.row_of[node]) - resources.standing_of(facts)
        del self._order[bisect_left(self._order, self._entries[node])]
        entry = self._entries[node] = (shortfall, demerit, node)
        insort(self._order, entry)
