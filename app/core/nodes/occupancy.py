"""Which pods sit on which nodes, with every index that the filters keep over them.

Held pods are seated like bound ones. Pods on a missing node stay seated, and count again when it returns.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import chain

from app.config.partition import NodeSorting
from app.core.base.effort import Effort
from app.core.nodes.device_packing import DevicePacking
from app.core.nodes.devices.filters import DeviceFilters
from app.core.nodes.domains import DomainIndex
from app.core.nodes.flavors import NodeFlavors
from app.core.nodes.neighbours.affinity import Affinity
from app.core.nodes.neighbours.pod_counts import PodCounts
from app.core.nodes.neighbours.services import Services
from app.core.nodes.neighbours.spread import Spreading
from app.core.nodes.node_masks import NodeMasks
from app.core.nodes.node_order import NodeOrder
from app.core.nodes.ports import Ports
from app.core.nodes.preferences import SoftPreferences
from app.core.nodes.resource_fit import ResourceFit
from app.core.nodes.storage.filters import StorageFilters
from app.core.nodes.table import NodeTable
from app.model.cluster import NamespaceFacts, NodeFacts
from app.model.constraints import Taint
from app.model.pod import PodFacts
from app.model.resources import Resources, Tally, total


class Occupancy:
    def __init__(self, effort: Effort | None = None) -> None:
        self._table = NodeTable(effort or Effort())
        self._resources = ResourceFit(self._table)
        self._fixed = NodeMasks(self._table)
        self._ports = Ports(self._table)
        self._pod_counts = PodCounts(self._table.nodes, self._table.effort)
        self._affinity = Affinity(self._table, self._pod_counts)
        self._spreading = Spreading(self._table, self._fixed, self._pod_counts)
        self._soft_taints: Counter[Taint] = Counter()
        self._preferences = SoftPreferences(self._table, self._fixed, self._pod_counts)
        self._packing = DevicePacking(self._resources)
        self._plain_order = NodeOrder(self._table, self._resources)
        self.services = Services()
        self.domains = DomainIndex(self._table)
        self.flavors = NodeFlavors(self._table)
        self.storage = StorageFilters(self._table)
        self.devices = DeviceFilters(self._table)
        self._roaming: Resources = {}  # devices in `capacity` that are no node's own
        self.by_name: Mapping[str, NodeFacts] = self._table.nodes
        self.capacity: Tally = self._resources.capacity

    def set_node(self, node: NodeFacts) -> None:
        if (node := self.devices.node_with_devices(node)) != self.by_name.get(node.name):
            self._replace_node(node.name, node)

    def count_roaming_devices(self) -> bool:
        """Bring them up to date in the cluster's capacity. Returns whether they changed."""
        before, self._roaming = self._roaming, self.devices.catalog.roaming_capacity()
        for capacity in (self.capacity, self.flavors.capacity):
            capacity.subtract(before)
            capacity.add(self._roaming)
        return before != self._roaming

    def remove_node(self, name: str) -> None:
        if name in self.by_name:
            self._replace_node(name, None)

    def set_namespace(self, ns: NamespaceFacts) -> None:
        self._pod_counts.label_namespace(ns.name, ns.labels)
        self._affinity.namespaces_changed()

    def remove_namespace(self, name: str) -> None:
        self.set_namespace(NamespaceFacts(name))

    def set_sorting(self, sorting: NodeSorting) -> None:
        self._resources.set_sorting(sorting)

    def seat(self, pod: PodFacts, node: str, permanent: bool = False) -> None:
        """Permanent pods (DaemonSet, static) never leave. Seating a pod there again replaces its facts."""
        load = self._resources.loads.get(node)
        if load and (old := load.pods.get(pod.uid)):
            if _weighs_the_same(old, pod) and permanent == (pod.uid in load.permanent_uids):
                load.pods[pod.uid] = pod
                if node in self.by_name:
                    self._pod_counts.pods.add(pod, node)
                return
            self.unseat(pod, node)
        self._resources.seat(pod, node, permanent)
        if facts := self.by_name.get(node):
            self._count(pod, facts, 1)

    def unseat(self, pod: PodFacts, node: str, permanent: bool = False) -> None:
        """Undoes exactly what `seat` did for this UID. Raises KeyError if it is not seated there."""
        pod = self._resources.loads[node].pods[pod.uid]
        self._resources.unseat(pod, node)
        if facts := self.by_name.get(node):
            self._count(pod, facts, -1)

    def seated(self, node: str) -> Mapping[str, PodFacts]:
        return self._resources.load(node).pods

    def used(self, node: str) -> Resources:
        return self._resources.load(node).used

    def in_use(self, node: str) -> Resources:
        """`used`, with the allocated devices that no request counts, such as those of shared claims."""
        used = self.used(node)
        if node not in self.by_name or not self.by_name[node].devices:
            return used
        allocated = self.devices.allocated_on(node)
        return {**used, **{name: max(number, used.get(name, 0)) for name, number in allocated.items()}}

    def free(self, node: str) -> Resources:
        """May be negative. A missing node has no capacity."""
        free = dict(self.by_name[node].capacity) if node in self.by_name else {}
        for name, amount in self.used(node).items():
            free[name] = free.get(name, 0) - amount
        return free

    def utilisation(self, node: str) -> float:
        return self._resources.utilisation(self.by_name[node]) if node in self.by_name else 0.0

    def audit(self) -> Iterator[str | None]:
        """A sentence for each drift, and `None` between pieces, where the cache may be changed."""
        if self.capacity != total([self._roaming, *(node.capacity for node in self.by_name.values())]):
            yield "the cluster's capacity is not the sum of its nodes"
        if self._soft_taints != Counter(chain.from_iterable(map(_soft_taints, self.by_name.values()))):
            yield "the count of PreferNoSchedule taints is wrong"
        yield None
        for name in list(self.by_name.keys() | self._resources.loads.keys()):
            yield from list(self._audit_node(name))
            yield None
        yield from self.flavors.audit(self._roaming)
        yield from self._fixed.audit()
        yield from self.domains.audit()
        yield from self._spreading.audit()
        yield from self._pod_counts.audit()
        yield from self._ports.audit(self.seated)
        yield from self._affinity.audit(self.seated)

    def _audit_node(self, name: str) -> Iterator[str]:
        yield from self._resources.audit(name)
        if name in self.by_name:
            pods = self.seated(name).values()
            yield from self._table.audit(name)
            yield from self.flavors.audit_node(self.by_name[name])
            yield from self._ports.audit_node(name, pods)
            yield from self.storage.audit_node(name, pods)
            yield from self.devices.allocations.audit(name, pods)
            yield from self._affinity.audit_node(self.by_name[name], pods)
            for pod in pods:
                if not self._pod_counts.pods.holds(pod, name):
                    yield f"pod {pod.full_name} is not in the label index"

    def _count(self, pod: PodFacts, node: NodeFacts, change: int) -> None:
        self._pod_counts.count(pod, node, change)
        if pod.claims:
            self.storage.count(pod, node, change)
        if pod.devices:
            self.devices.allocations.count(pod, node, change)
        if pod.constraints.host_ports:
            self._ports.count(pod, node.name, change)
        if pod.constraints.anti_affinity:
            self._affinity.count(pod, node, change)

    def _replace_node(self, name: str, new: NodeFacts | None) -> None:
        old = self.by_name.get(name)
        # Labels and taints decide in which domains, if any, the node's pods count.
        moved = not (old and new and old.labels == new.labels and old.taints == new.taints)
        if old and moved:
            for pod in self.seated(name).values():
                self._count(pod, old, -1)
            self._soft_taints -= Counter(_soft_taints(old))
        row = self._table.put(new) if new else self._table.remove(name)
        self._fixed.row_changed(row)
        self.flavors.node_changed(old, new)
        self._packing.nodes_changed()
        self._resources.node_changed(row, old, new)
        if moved:
            self._spreading.nodes_changed()
            self.domains.nodes_changed()
        if new and moved:
            for pod in self.seated(name).values():
                self._count(pod, new, 1)
            self._soft_taints.update(_soft_taints(new))


def _weighs_the_same(old: PodFacts, new: PodFacts) -> bool:
    """Most changes to a pod are to its status. Its parts are shared, so identity nearly always tells."""
    same_parts = (
        old.request is new.request and old.labels is new.labels and old.constraints is new.constraints
    )
    same_parts = same_parts and old.devices == new.devices
    return same_parts and old.deleted_at == new.deleted_at and old.namespace == new.namespace


def _soft_taints(node: NodeFacts) -> list[Taint]:
    return [taint for taint in node.taints if taint.effect == "PreferNoSchedule"]
