"""What Usher keeps of claims, volumes and the objects that describe a cluster's storage."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from app.model.constraints import NodeTerm, Selector

# The optional kinds, by the names of `UnreadableKind`.
STORAGE_CLASSES = "storageclasses.storage.k8s.io"
CSI_NODES = "csinodes.storage.k8s.io"
CSI_DRIVERS = "csidrivers.storage.k8s.io"
CAPACITIES = "csistoragecapacities.storage.k8s.io"
STORAGE_KINDS = (STORAGE_CLASSES, CSI_NODES, CSI_DRIVERS, CAPACITIES)

PENDING, BOUND, LOST = "Pending", "Bound", "Lost"


class VolumeTraits(NamedTuple):
    """What a claim asks for, or a volume offers."""

    storage_class: str = ""
    size: int = 0  # bytes
    access_modes: frozenset[str] = frozenset()
    block: bool = False
    attributes_class: str = ""


@dataclass(frozen=True, slots=True)
class ClaimFacts:
    """A PersistentVolumeClaim. One with no `phase` is taken to be usable, as nothing more is known of it."""

    namespace: str
    name: str
    volume: str = ""
    deleting: bool = False
    phase: str = ""  # as the scheduler sees it: `BOUND` only once the binding is complete
    uid: str = ""
    traits: VolumeTraits = VolumeTraits()
    selector: Selector | None = None  # None if it has none
    selected_node: str = ""  # for which its volume is being provisioned


class ClaimReference(NamedTuple):
    namespace: str
    name: str
    uid: str = ""


@dataclass(frozen=True, slots=True)
class VolumeFacts:
    name: str
    node_affinity: tuple[NodeTerm, ...] | None = None
    traits: VolumeTraits = VolumeTraits()
    labels: Mapping[str, str] = field(default_factory=dict)
    claim: ClaimReference | None = None
    available: bool = False  # its phase
    deleting: bool = False
    driver: str = ""  # of CSI
    handle: str = ""


@dataclass(frozen=True, slots=True)
class StorageClassFacts:
    name: str
    provisioner: str = ""  # empty if volumes are made by hand
    waits_for_consumer: bool = False
    topologies: tuple[NodeTerm, ...] | None = None  # where it can provision; None is everywhere


@dataclass(frozen=True, slots=True)
class CsiNodeFacts:
    name: str
    limits: Mapping[str, int] = field(default_factory=dict)  # how many volumes each driver can attach


@dataclass(frozen=True, slots=True)
class CsiDriverFacts:
    name: str
    reports_capacity: bool = False


@dataclass(frozen=True, slots=True)
class CapacityFacts:
    """A CSIStorageCapacity."""

    namespace: str
    name: str
    storage_class: str
    nodes: Selector | None
    largest: int  # the size of the largest volume that it could provision


StorageFacts = ClaimFacts | VolumeFacts | StorageClassFacts | CsiNodeFacts | CsiDriverFacts | CapacityFacts
