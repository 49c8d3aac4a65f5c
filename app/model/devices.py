"""What Usher keeps of Dynamic Resource Allocation: device classes, slices, claims and their templates."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from app.model.constraints import NodeTerm
from app.model.refusals import UnusableDeviceClaim
from app.model.resources import Resources

DEVICE_GROUP = "resource.k8s.io"
DEVICE_VERSIONS = ("v1", "v1beta2", "v1beta1")
# The optional kinds, by the names of `UnreadableKind`.
DEVICE_CLAIMS = f"resourceclaims.{DEVICE_GROUP}"
DEVICE_TEMPLATES = f"resourceclaimtemplates.{DEVICE_GROUP}"
DEVICE_CLASSES = f"deviceclasses.{DEVICE_GROUP}"
DEVICE_SLICES = f"resourceslices.{DEVICE_GROUP}"
DEVICE_KINDS = (DEVICE_CLAIMS, DEVICE_TEMPLATES, DEVICE_CLASSES, DEVICE_SLICES)

QUOTA_SUFFIX = ".deviceclass.resource.k8s.io/devices"
IMPLICIT_PREFIX = "deviceclass.resource.kubernetes.io/"  # a container may request any class by this name
ALL = 0  # as a number of devices
CHARGE_FOR_ALL = 32  # the most that one claim can be given

DeviceClaimKey: TypeAlias = tuple[str, str]


def quota_name(device_class: str) -> str:
    """The resource under which ResourceQuota, and Usher, count the devices of a class."""
    return device_class + QUOTA_SUFFIX


def extended_key(uid: str) -> DeviceClaimKey:
    """That of the one claim which the scheduler makes for all of a pod's extended resources."""
    return uid, ""


class DeviceOption(NamedTuple):
    """A request's `exactly`, or one of its `firstAvailable`."""

    device_class: str
    number: int = 1
    selectors: tuple[str, ...] = ()
    name: str = ""


class DeviceRequest(NamedTuple):
    name: str
    options: tuple[DeviceOption, ...]
    admin: bool = False  # it takes its devices from nobody


class SameAttribute(NamedTuple):
    """A `matchAttribute` constraint."""

    attribute: str
    requests: tuple[str, ...] = ()  # empty for all


class DeviceClaimSpec(NamedTuple):
    requests: tuple[DeviceRequest, ...] = ()
    constraints: tuple[SameAttribute, ...] = ()
    unchecked: str = ""  # a part that Usher has no predicate for

    def charge(self) -> Resources:
        """As ResourceQuota has it: for each request, the largest option of each class."""
        charge: dict[str, int] = {}
        for request in self.requests:
            largest: dict[str, int] = {}
            for option in request.options:
                name = quota_name(option.device_class)
                largest[name] = max(largest.get(name, 0), option.number or CHARGE_FOR_ALL)
            charge.update({name: charge.get(name, 0) + number for name, number in largest.items()})
        return charge


@dataclass(frozen=True, slots=True)
class DeviceClassFacts:
    name: str
    selectors: tuple[str, ...] = ()
    extended_resource: str = ""
    created: float = 0.0


@dataclass(frozen=True, slots=True)
class DeviceFacts:
    """Attributes, versions and capacities are named `domain/name`."""

    id: str  # driver/pool/name
    attributes: Mapping[str, bool | int | str] = field(default_factory=dict)
    versions: Mapping[str, str] = field(default_factory=dict)
    capacity: Mapping[str, str] = field(default_factory=dict)
    node: str = ""  # empty if several nodes may reach it
    reach: tuple[NodeTerm, ...] | None = None  # which those are; None is all
    tainted: bool = False
    divisible: bool = False  # it is a partition of another, or several claims may have a part of it


@dataclass(frozen=True, slots=True)
class SliceFacts:
    name: str
    driver: str
    pool: str
    generation: int = 0
    devices: tuple[DeviceFacts, ...] = ()


class DeviceAllocation(NamedTuple):
    devices: tuple[str, ...] = ()  # but for those with admin access
    reach: tuple[NodeTerm, ...] | None = None  # the nodes on which they can be used; None is all
    consumers: tuple[str, ...] = ()  # the UIDs in `reservedFor`
    by_scheduler: bool = True  # then it is undone when its last consumer ends


@dataclass(frozen=True, slots=True)
class DeviceClaimFacts:
    namespace: str
    name: str
    spec: DeviceClaimSpec = DeviceClaimSpec()
    allocation: DeviceAllocation | None = None
    deleting: bool = False
    extends: str = ""  # the UID of the pod for whose extended resources the scheduler made it
    version: str = ""  # metadata.resourceVersion, while it is allocated for nobody

    @property
    def key(self) -> DeviceClaimKey:
        return self.namespace, self.name

    @property
    def key_in_use(self) -> DeviceClaimKey:
        """The key by which its pods know it."""
        return extended_key(self.extends) if self.extends else self.key


@dataclass(frozen=True, slots=True)
class DeviceTemplateFacts:
    namespace: str
    name: str
    spec: DeviceClaimSpec = DeviceClaimSpec()


DeviceObject = DeviceClassFacts | SliceFacts | DeviceClaimFacts | DeviceTemplateFacts


class PodClaim(NamedTuple):
    """An entry of a pod's `resourceClaims`."""

    name: str
    claim: str = ""  # for a template, empty until the claim is made
    template: str = ""


class ClaimNeed(NamedTuple):
    key: DeviceClaimKey  # namespace and name; without a name, the pod's UID and the entry's name
    spec: DeviceClaimSpec
    shared: bool = False  # the pod names it, and so may others
    extended: bool = False  # its requests are named after extended resources, which a node may have itself


class DeviceNeeds(NamedTuple):
    """What a pod's claims and extended resources come to. The core works it out, and adds it to the facts."""

    written: Resources  # the pod's request without its devices
    claims: tuple[ClaimNeed, ...]
    obstacle: UnusableDeviceClaim | None  # what rules out every node
    unreadable: str  # a kind without which Usher cannot judge it
    unmade: bool  # a template's claim is yet to be made
    shape: Hashable  # equal for pods whose devices can be had on the same nodes

    @property
    def terms(self) -> object:
        """What a hold for the pod rests on."""
        return [need.spec for need in self.claims], self.obstacle
