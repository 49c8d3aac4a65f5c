"""The order of nodes for one pod: its own costs first, then the sort policy, then the name."""

from collections.abc import Iterator, Sequence

import numpy as np

from app.core.nodes.device_packing import DeviceCosts
from app.core.nodes.preferences import Costs
from app.core.nodes.resource_fit import ResourceFit
from app.core.nodes.table import MASK_EFFORT, Mask, NodeTable

NodeRank = tuple[float, ...]


class NodeOrder:
    """Preferences are as they were when it was made. Room is read as it is now."""

    def __init__(
        self,
        table: NodeTable,
        resources: ResourceFit,
        preferences: Sequence[Costs] = (),
        devices: DeviceCosts | None = None,
    ) -> None:
        self._table, self._resources, self._preferences, self._devices = (
            table,
            resources,
            preferences,
            devices,
        )

    def rank(self, node: str) -> NodeRank:
        """The lower is the better. Ties go to the smaller name."""
        facts, resources = self._table.nodes[node], self._resources
        if not (self._preferences or self._devices):
            return (-resources.standing_of(facts),)
        row = self._table.row_of[node]
        devices = self._devices.of(lambda name: resources.room_on(facts, name)) if self._devices else ()
        return (
            *(costs.item(row) for costs in self._preferences),
            *map(float, devices),
            -resources.standing_of(facts),
        )

    def best_first(self, mask: Mask) -> Iterator[str]:
        """As the nodes are when the first is read."""
        if self._preferences or self._devices:
            return self._by_costs(mask)
        return self._resources.best_first(mask)

    def _by_costs(self, mask: Mask) -> Iterator[str]:
        rows, resources = np.flatnonzero(mask), self._resources
        if not len(rows):
            return
        keys = [costs[rows] for costs in self._preferences]
        if self._devices:
            self._table.effort.spend(MASK_EFFORT * (3 + len(self._devices.weighed)))
            keys += self._devices.of(lambda name: resources.columns_of(name, rows))
        keys = [key for key in keys if np.ndim(key)] + [-resources.merits()[rows]]
        best = np.arange(len(rows))
        for key in keys:  # most callers want only the first, which needs no sort
            best = best[key[best] == key[best].min()]
        yield self._table.name_at(rows[best[0]])
        yield from map(self._table.name_at, rows[np.lexsort(keys[::-1])[1:]].tolist())
