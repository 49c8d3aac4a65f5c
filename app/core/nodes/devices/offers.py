"""Which devices suit each option of a claim, and whether Usher can tell."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from cachetools import LRUCache

from app.core.nodes.devices.allocations import Allocations
from app.core.nodes.devices.catalog import ClassDevices, DeviceCatalog, Devices
from app.core.nodes.devices.columns import DeviceColumns
from app.core.nodes.devices.matching import is_too_varied
from app.core.nodes.devices.selectors import DeviceSelector
from app.core.nodes.table import FilterMask, NodeTable
from app.model import devices as d
from app.model.cluster import NodeFacts
from app.model.refusals import Predicate, PredicateFailure

device_failure = partial(PredicateFailure, Predicate.DYNAMIC_RESOURCES)
IN_USE = device_failure("the devices that suit it are in use", True)
NONE_SUIT = device_failure("too few devices suit its claims")

MAX_REMEMBERED = 256  # compiled selectors, and claims that were costly
MAX_SELECTORS = 8  # of one pod
TOO_VARIED = "device claims with so many options, selectors or constraints"


def selector_failure(error: str) -> PredicateFailure:
    return device_failure(f"its device selector fails with {error}")


class Offers:
    def __init__(self, catalog: DeviceCatalog, allocations: Allocations, table: NodeTable) -> None:
        self._catalog, self._allocations, self._table = catalog, allocations, table
        self._selectors: LRUCache[str, DeviceSelector] = LRUCache(MAX_REMEMBERED)
        self._costly: LRUCache[tuple[d.DeviceClaimSpec, ...], bool] = LRUCache(MAX_REMEMBERED)

    def on(self, node: NodeFacts, errors: list[str], option: d.DeviceOption) -> Devices:
        """The devices that the node can reach and that suit, free or not. Adds to `errors`."""
        members = self._catalog.classes.get(option.device_class)
        if members is None or not option.selectors:
            return members.on(node) if members else {}
        key = (node.name, option.selectors)
        if (known := members.selected.get(key)) is None or known[0] is not node:
            known = members.selected[key] = (node, *self._select(members.on(node), option.selectors))
        errors += known[2]
        return known[1]

    def rough_masks(self, spec: d.DeviceClaimSpec, *, ever: bool = False) -> Iterator[FilterMask]:
        """Each request alone against the devices that are not allocated or, with `ever`, against all."""
        for request in () if self.roams(spec) else spec.requests:
            exists, is_free, fails = (np.zeros_like(self._table.live) for _ in range(3))
            error = ""
            for option in request.options:
                if members := self._catalog.classes.get(option.device_class):
                    columns = self._columns(members)
                    selection = columns.selection([*map(self._selector, option.selectors)])
                    suiting = columns.per_row(selection.suits)
                    needed = option.number or np.maximum(suiting, 1)
                    exists |= suiting >= needed
                    is_free |= columns.per_row(selection.suits & columns.free) >= needed
                    if selection.error:
                        fails, error = (
                            fails | (columns.per_row(selection.fails) > 0),
                            error or selection.error,
                        )
            if error:
                yield selector_failure(error), exists | ~fails
            yield NONE_SUIT, exists
            if not (ever or request.admin):
                yield IN_USE, is_free

    def give_up_on(self, specs: Sequence[d.DeviceClaimSpec]) -> None:
        """A search for one pod's claims took too long. Unless they are plain, they are judged no more."""
        if sum(len(spec.requests) + len(spec.constraints) for spec in specs) > 1:
            self._costly[tuple(specs)] = True

    def doubt(self, specs: Sequence[d.DeviceClaimSpec]) -> str:
        """What keeps Usher from judging these claims, if anything."""
        options = [option for spec in specs for request in spec.requests for option in request.options]
        selectors = {expression for option in options for expression in option.selectors}
        if len(selectors) > MAX_SELECTORS or is_too_varied(specs):
            return TOO_VARIED
        if self._costly and tuple(spec for spec in specs if spec.requests) in self._costly:
            return "device claims that are costly to match"
        doubts = [spec.unchecked for spec in specs]
        doubts += [members.doubt for spec in specs for members in self._classes(spec)]
        doubts += [self._selector(expression).doubt for expression in selectors]
        return max(doubts, default="")

    def roams(self, spec: d.DeviceClaimSpec) -> bool:
        """Whether it could be given a device that several nodes can reach."""
        return any(members.roaming for members in self._classes(spec))

    def is_local(self, spec: d.DeviceClaimSpec) -> bool:
        """Whether some device that it is given will surely be one node's own."""
        alone = (spec._replace(requests=(request,)) for request in spec.requests)
        return any(self._classes(each) and not self.roams(each) for each in alone)

    def _select(self, devices: Devices, selectors: Sequence[str]) -> tuple[Devices, list[str]]:
        errors = []
        for selector in map(self._selector, selectors):
            self._table.effort.spend(5 * len(devices))
            verdicts = dict(zip(devices, selector.verdicts(devices.values()), strict=True))
            errors += [verdict for verdict in verdicts.values() if isinstance(verdict, str)]
            devices = {key: devices[key] for key, verdict in verdicts.items() if verdict is True}
        return devices, errors[:1]

    def _classes(self, spec: d.DeviceClaimSpec) -> list[ClassDevices]:
        names = (option.device_class for request in spec.requests for option in request.options)
        return list(filter(None, map(self._catalog.classes.get, names)))

    def _selector(self, expression: str) -> DeviceSelector:
        if (selector := self._selectors.get(expression)) is None:
            selector = self._selectors[expression] = DeviceSelector(expression, self._table.effort)
        return selector

    def _columns(self, members: ClassDevices) -> DeviceColumns:
        allocations = self._allocations
        changed = allocations.take_changed()
        for each in self._catalog.classes.values():
            if each.columns and changed is not None:
                each.columns.update(changed, allocations.is_taken)
            else:
                each.columns = None
        if members.columns is None:
            members.columns = DeviceColumns(members.local, self._table)
            members.columns.update(allocations.owners, allocations.is_taken)
        return members.columns
