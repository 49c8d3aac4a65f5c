"""The cluster's storage objects, as the watches show them."""

from collections import defaultdict
from collections.abc import Iterator
from typing import TypeAlias, TypeVar

from app.core.nodes.storage.topology_index import Reach, TopologyIndex, reaches
from app.core.nodes.table import Mask, NodeTable
from app.model import storage as s
from app.model.cluster import NodeFacts
from app.model.constraints import NodeTerm
from app.model.counts import Groups

ClaimKey: TypeAlias = tuple[str, str]  # namespace and name
K = TypeVar("K")
V = TypeVar("V")


def key_of(claim: s.ClaimFacts | s.ClaimReference) -> ClaimKey:
    return claim.namespace, claim.name


def is_free(volume: s.VolumeFacts) -> bool:
    return volume.available and not (volume.claim or volume.deleting)


def reach_of(volume: s.VolumeFacts) -> Reach:
    """Stock matches a volume against the node's labels alone: a requirement on fields always holds."""
    terms = volume.node_affinity
    if terms is None or not any(term.fields for term in terms):
        return terms
    if any(term.fields and not term.labels for term in terms):
        return None
    return tuple(NodeTerm(term.labels) for term in terms)


def suits(volume: s.VolumeFacts, claim: s.ClaimFacts) -> bool:
    """Whether the claim would take this volume, wherever that is."""
    has, wants = volume.traits, claim.traits
    if has.size < wants.size or volume.deleting:
        return False
    if (has.storage_class, has.block, has.attributes_class) != (
        wants.storage_class,
        wants.block,
        wants.attributes_class,
    ):
        return False
    if volume.claim:
        return key_of(volume.claim) == key_of(claim) and volume.claim.uid in ("", claim.uid)
    selected = claim.selector is None or claim.selector.matches(volume.labels)
    return volume.available and selected and wants.access_modes <= has.access_modes


class StorageCatalog:
    def __init__(self) -> None:
        self.claims: dict[ClaimKey, s.ClaimFacts] = {}
        self.volumes: dict[str, s.VolumeFacts] = {}
        self.classes: dict[str, s.StorageClassFacts] = {}
        self.csi_nodes: dict[str, s.CsiNodeFacts] = {}
        self.drivers: dict[str, s.CsiDriverFacts] = {}
        self.unreadable: set[str] = set()  # of `STORAGE_KINDS`
        self._capacities: dict[tuple[str, str], s.CapacityFacts] = {}
        self._pools: defaultdict[str, TopologyIndex[s.CapacityFacts]] = defaultdict(TopologyIndex)  # by class
        self._free: Groups[str, str] = Groups()  # volumes by class
        self._kept_for: Groups[ClaimKey, str] = Groups()  # volumes by the claim that they name

    def facts(self) -> Iterator[s.StorageFacts]:
        for kind in (self.classes, self.drivers, self.csi_nodes, self._capacities, self.volumes, self.claims):
            yield from kind.values()

    def put(self, facts: s.StorageFacts, present: bool) -> None:
        match facts:
            case s.ClaimFacts():
                _put(self.claims, key_of(facts), facts, present)
            case s.StorageClassFacts():
                _put(self.classes, facts.name, facts, present)
            case s.CsiNodeFacts():
                _put(self.csi_nodes, facts.name, facts, present)
            case s.CsiDriverFacts():
                _put(self.drivers, facts.name, facts, present)
            case s.VolumeFacts():
                self._put_volume(facts, present)
            case s.CapacityFacts():
                self._put_capacity(facts, present)

    def kept_for(self, claim: s.ClaimFacts) -> s.VolumeFacts | None:
        """A volume that names the claim. The claim gets no other."""
        named = (self.volumes[name] for name in self._kept_for.get(key_of(claim), ()))
        return next((volume for volume in named if suits(volume, claim)), None)

    def has_volume_for(self, claim: s.ClaimFacts) -> bool:
        free = self._free.get(claim.traits.storage_class, ())
        return bool(self.kept_for(claim)) or any(suits(self.volumes[name], claim) for name in free)

    def can_provision(self, claim: s.ClaimFacts, node: NodeFacts) -> bool:
        storage_class = self.classes[claim.traits.storage_class]
        return bool(storage_class.provisioner) and reaches(storage_class.topologies, node)

    def needs_capacity(self, storage_class: s.StorageClassFacts) -> bool:
        driver = self.drivers.get(storage_class.provisioner)
        return driver is not None and driver.reports_capacity

    def has_capacity(self, claim: s.ClaimFacts, node: NodeFacts) -> bool:
        """As in stock, each claim is compared alone: only the driver knows what a volume uses up."""
        pools = self._pools_for(claim)
        return pools is None or any(pool.largest >= claim.traits.size for pool in pools.reached_from(node))

    def provisioning_candidates(self, claim: s.ClaimFacts, table: NodeTable) -> tuple[Mask, Mask]:
        """`can_provision` and `has_capacity` for all rows. Each may pass more than it should."""
        storage_class, pools = self.classes[claim.traits.storage_class], self._pools_for(claim)
        allowed: TopologyIndex[str] = TopologyIndex()
        if storage_class.provisioner:
            allowed.add(storage_class.name, storage_class.topologies)
        if pools is None:
            return allowed.candidates(table), table.live
        is_possible = any(pool.largest >= claim.traits.size for pool in pools)
        return allowed.candidates(table), pools.candidates(table) & is_possible

    def _pools_for(self, claim: s.ClaimFacts) -> TopologyIndex[s.CapacityFacts] | None:
        """None if capacity is not checked for it."""
        name = claim.traits.storage_class
        is_checked = s.CAPACITIES not in self.unreadable and self.needs_capacity(self.classes[name])
        return (self._pools.get(name) or TopologyIndex()) if is_checked and claim.traits.size else None

    def _put_volume(self, volume: s.VolumeFacts, present: bool) -> None:
        if old := _put(self.volumes, volume.name, volume, present):
            self._free.discard(old.traits.storage_class, old.name)
            if old.claim:
                self._kept_for.discard(key_of(old.claim), old.name)
        if present and volume.claim:
            self._kept_for.add(key_of(volume.claim), volume.name)
        elif present and is_free(volume):
            self._free.add(volume.traits.storage_class, volume.name)

    def _put_capacity(self, pool: s.CapacityFacts, present: bool) -> None:
        if old := _put(self._capacities, (pool.namespace, pool.name), pool, present):
            self._pools[old.storage_class].discard(old)
            if not self._pools[old.storage_class]:
                del self._pools[old.storage_class]
        if present and pool.nodes is not None:
            required = pool.nodes.requirements
            self._pools[pool.storage_class].add(pool, (NodeTerm(required),) if required else None)


def _put(objects: dict[K, V], key: K, facts: V, present: bool) -> V | None:
    """Returns what was there before."""
    old = objects.pop(key, None)
    if present:
        objects[key] = facts
    return old
