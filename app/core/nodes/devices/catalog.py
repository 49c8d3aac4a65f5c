"""Device classes and the devices of each, as the watches show them. Also claims and their templates."""

import math
from collections.abc import Iterable, Iterator

from cachetools import FIFOCache

from app.core.base.effort import Effort
from app.core.nodes.devices.columns import DeviceColumns
from app.core.nodes.devices.selectors import DeviceSelector
from app.core.nodes.storage.topology_index import reaches
from app.model import devices as d
from app.model.cluster import NodeFacts
from app.model.counts import Counts, Groups

MAX_ROAMING = 256  # devices of a class that are local to no node; each check matches them all
MAX_SELECTED = 8192

Devices = dict[str, d.DeviceFacts]  # by id


class ClassDevices:
    """The devices of one class. Tainted ones are left out."""

    def __init__(self, facts: d.DeviceClassFacts, effort: Effort) -> None:
        self.facts = facts
        self.local: dict[str, Devices] = {}  # by node
        self.roaming: Devices = {}
        self.columns: DeviceColumns | None = None  # built on first use
        # By node and selectors: the node as it was, the devices that suit there, and an error if one came.
        self.selected: FIFOCache[object, tuple[NodeFacts, Devices, list[str]]] = FIFOCache(MAX_SELECTED)
        self._selectors = [DeviceSelector(each, effort, math.inf) for each in facts.selectors]
        self._doubts: Counts[str] = Counts()
        self._reached: dict[str, tuple[NodeFacts, Devices]] = {}

    @property
    def doubt(self) -> str:
        """What keeps Usher from judging claims of this class."""
        if len(self.roaming) > MAX_ROAMING:
            return f"more than {MAX_ROAMING} devices that several nodes can reach"
        return max((*self._doubts, *(each.doubt for each in self._selectors)), default="")

    @property
    def is_counted(self) -> bool:
        """Whether a node's capacity tells how many of them its pods can have."""
        return not (self.roaming or self.doubt)

    def count(self, device: d.DeviceFacts, change: int) -> None:
        verdict = next((v for each in self._selectors if (v := each.verdict(device)) is not True), True)
        if verdict is False:
            return
        if isinstance(verdict, str):
            self._doubts.change(f"the class {self.facts.name}, whose selector fails ({verdict})", change)
            return
        if device.divisible:
            self._doubts.change("partitioned or shared devices", change)
        if device.tainted:
            return
        self._reached.clear()
        self.columns = None
        if self.selected:
            self.selected = FIFOCache(MAX_SELECTED)
        devices = self.local.setdefault(device.node, {}) if device.node else self.roaming
        if change > 0:
            devices[device.id] = device
        else:
            devices.pop(device.id, None)
        if not devices:
            self.local.pop(device.node, None)

    def on(self, node: NodeFacts) -> Devices:
        """Those that the node can reach."""
        local = self.local.get(node.name, {})
        if not self.roaming:
            return local
        known = self._reached.get(node.name)
        if known is None or known[0] is not node:
            reached = {key: each for key, each in self.roaming.items() if reaches(each.reach, node)}
            known = self._reached[node.name] = (node, local | reached)
        return known[1]


class DeviceCatalog:
    def __init__(self, effort: Effort) -> None:
        self.classes: dict[str, ClassDevices] = {}
        self.claims: dict[d.DeviceClaimKey, d.DeviceClaimFacts] = {}
        self.templates: dict[d.DeviceClaimKey, d.DeviceTemplateFacts] = {}
        self.extended: dict[str, str] = {}  # each class, by the names under which a container can ask for it
        self.unreadable: set[str] = set()  # of `DEVICE_KINDS`
        self._effort = effort
        self._slices: dict[str, d.SliceFacts] = {}
        self._pools: Groups[tuple[str, str], str] = Groups()  # slices by driver and pool

    def facts(self) -> Iterator[d.DeviceObject]:
        yield from (each.facts for each in self.classes.values())
        for kind in (self._slices, self.templates, self.claims):
            yield from kind.values()

    def put_class(self, facts: d.DeviceClassFacts, present: bool) -> None:
        self.classes.pop(facts.name, None)
        if present:
            members = self.classes[facts.name] = ClassDevices(facts, self._effort)
            for device in self._published(self._pools).values():
                members.count(device, 1)
        # Of two classes for one extended resource the later is used, and at a tie the first by name.
        by_name = sorted((each.facts for each in self.classes.values()), key=lambda c: c.name, reverse=True)
        self.extended = {
            name: each.name
            for each in sorted(by_name, key=lambda each: each.created)
            for name in (each.extended_resource, d.IMPLICIT_PREFIX + each.name, d.quota_name(each.name))
            if name
        }

    def put_slice(self, facts: d.SliceFacts, present: bool) -> set[str]:
        """Returns the nodes whose local devices changed."""
        old = self._slices.get(facts.name, facts)
        pools = {(each.driver, each.pool) for each in (old, facts)}
        before = self._published(pools)
        self._slices.pop(facts.name, None)
        self._pools.discard((old.driver, old.pool), facts.name)
        if present:
            self._slices[facts.name] = facts
            self._pools.add((facts.driver, facts.pool), facts.name)
        after, nodes = self._published(pools), set()
        for devices, others, change in ((before, after, -1), (after, before, 1)):
            for device in devices.values():
                if others.get(device.id) != device:
                    nodes.add(device.node)
                    for members in self.classes.values():
                        members.count(device, change)
        return nodes - {""}

    def capacity_of(self, node: NodeFacts) -> dict[str, int]:
        """What its own devices add. An extended resource that the node has itself comes from a plugin."""
        capacity = {}
        for name, members in self.classes.items():
            if number := len(members.local.get(node.name, ())):
                capacity[d.quota_name(name)] = number
                if self.extended.get(resource := members.facts.extended_resource) == name:
                    capacity[resource] = number
        return {name: number for name, number in capacity.items() if not node.capacity.get(name)}

    def traits(self) -> list[object]:
        """What the needs of all pods rest on, and a slice can change."""
        return [(each.is_counted, each.doubt) for each in self.classes.values()]

    def roaming_capacity(self) -> dict[str, int]:
        return {d.quota_name(name): len(each.roaming) for name, each in self.classes.items() if each.roaming}

    def _published(self, pools: Iterable[tuple[str, str]]) -> Devices:
        """Only a pool's highest generation counts."""
        devices: Devices = {}
        for pool in pools:
            slices = [self._slices[name] for name in self._pools.get(pool, ())]
            latest = max((each.generation for each in slices), default=0)
            devices.update(
                (one.id, one) for each in slices if each.generation == latest for one in each.devices
            )
        return devices
