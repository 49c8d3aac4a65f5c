"""One class's local devices in numpy columns, so that a selector rules out nodes without a look at each."""

from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from app.core.nodes.devices.selectors import DeviceSelector
from app.core.nodes.table import Mask, NodeTable
from app.model.devices import DeviceFacts

MAX_SELECTIONS = 64
_PARTS = ("attributes", "versions", "capacity")


class Selection(NamedTuple):
    """Masks over the devices."""

    suits: Mask
    fails: Mask
    error: str  # the first of those that fail


class DeviceColumns:
    """It is good until the class's devices change."""

    def __init__(self, by_node: dict[str, dict[str, DeviceFacts]], table: NodeTable) -> None:
        self._table = table
        self._nodes = list(by_node)
        self._codes = np.zeros(0, dtype=np.intp)  # of those, in the column of names
        self._coded_by: object = None
        self._devices = [device for devices in by_node.values() for device in devices.values()]
        self._node_of = np.repeat(np.arange(len(by_node)), [len(devices) for devices in by_node.values()])
        self._position = {device.id: index for index, device in enumerate(self._devices)}
        self._names: list[tuple[str, str]] | None = None
        self._columns: dict[tuple[str, str], NDArray[np.intp]] = {}
        self._selections: LRUCache[tuple[DeviceSelector, ...], Selection] = LRUCache(MAX_SELECTIONS)
        self.free: Mask = np.ones(len(self._devices), dtype=np.bool_)
        table.effort.spend(len(self._devices) // 4)

    def update(self, devices: Iterable[str], is_taken: Callable[[str], bool]) -> None:
        for device in devices:
            if (position := self._position.get(device)) is not None:
                self.free[position] = not is_taken(device)

    def per_row(self, devices: Mask) -> NDArray[np.intp]:
        """How many of these each row of the node table has."""
        names = self._table.names()
        if self._coded_by != (names, len(names.code_of)):
            self._coded_by = (names, len(names.code_of))
            self._codes = np.array([names.code_of.get(node, -1) for node in self._nodes], dtype=np.intp)
        self._table.effort.spend(20 + len(devices) // 200)
        counts = np.zeros(len(names.code_of) + 1, dtype=np.intp)  # the last is for nodes that do not exist
        counts[self._codes] = np.bincount(self._node_of[devices], minlength=len(self._nodes))
        return counts[names.codes]

    def selection(self, selectors: Sequence[DeviceSelector]) -> Selection:
        if (known := self._selections.get(tuple(selectors))) is None:
            known = self._selections[tuple(selectors)] = self._select(selectors)
        return known

    def _select(self, selectors: Sequence[DeviceSelector]) -> Selection:
        suits, fails, error = np.ones_like(self.free), np.zeros_like(self.free), ""
        for selector in selectors:
            left = np.flatnonzero(suits)
            _, firsts, kind_of = np.unique(self._kinds(selector)[left], True, True)
            verdicts = selector.verdicts([self._devices[position] for position in left[firsts].tolist()])
            error = error or next((each for each in verdicts if isinstance(each, str)), "")
            suits[left] = np.array([each is True for each in verdicts], dtype=np.bool_)[kind_of]
            fails[left] = np.array([isinstance(each, str) for each in verdicts], dtype=np.bool_)[kind_of]
        return Selection(suits, fails, error)

    def _kinds(self, selector: DeviceSelector) -> NDArray[np.intp]:
        """Equal for devices that agree in all that the selector reads."""
        if self._names is None:
            self._table.effort.spend(len(self._devices) // 2)
            self._names = [
                (part, name) for part in _PARTS for name in set().union(*map(attrgetter(part), self._devices))
            ]
        kinds = self._column("id", "")
        for part, name in self._names:
            if selector.reads(name):
                self._table.effort.spend(len(kinds) // 20)
                kinds = np.unique(kinds * len(kinds) + self._column(part, name), return_inverse=True)[1]
        return kinds

    def _column(self, part: str, name: str) -> NDArray[np.intp]:
        """A code for each value. Of the id, only the driver is read."""
        if (part, name) not in self._columns:
            self._table.effort.spend(len(self._devices) // 4)
            wholes = map(attrgetter(part), self._devices)
            values = (
                [each.get(name) for each in wholes] if name else [each.partition("/")[0] for each in wholes]
            )
            code_of = {value: code for code, value in enumerate(set(values))}
            self._columns[part, name] = np.array([code_of[value] for value in values], dtype=np.intp)
        return self._columns[part, name]
