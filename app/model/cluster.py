"""What Usher keeps of the other objects that it watches."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Literal

from app.model.constraints import Selector, Taint
from app.model.devices import DeviceObject
from app.model.owners import OwnerFacts, PodGroupFacts
from app.model.resources import Resources
from app.model.storage import StorageFacts

DOWN_TAINTS = frozenset(
    f"node.kubernetes.io/{name}" for name in ("unreachable", "not-ready", "out-of-service")
)


class NodeState(StrEnum):
    READY = "ready"
    NOT_READY = "not_ready"  # cordoned or not
    CORDONED = "cordoned"


@dataclass(frozen=True, slots=True)
class NodeFacts:
    name: str
    capacity: Resources  # status.allocatable
    labels: Mapping[str, str] = field(default_factory=dict)
    taints: tuple[Taint, ...] = ()
    unschedulable: bool = False
    ready: bool = True  # by its condition. The scheduler goes by the taints that follow from that
    devices: tuple[str, ...] = ()  # the names that the core has added to `capacity`, from ResourceSlices

    @property
    def state(self) -> NodeState:
        if not self.ready or any(taint.key in DOWN_TAINTS for taint in self.taints):
            return NodeState.NOT_READY
        return NodeState.CORDONED if self.unschedulable else NodeState.READY

    def has_own(self, resource: str) -> bool:
        """Whether the node itself reports some, as a device plugin makes it."""
        return bool(self.capacity.get(resource)) and resource not in self.devices

    def as_written(self) -> "NodeFacts":
        if not self.devices:
            return self
        own = {name: amount for name, amount in self.capacity.items() if name not in self.devices}
        return replace(self, capacity=own, devices=())


@dataclass(frozen=True, slots=True)
class NamespaceFacts:
    name: str
    labels: Mapping[str, str] = field(default_factory=dict)
    quota: Resources = field(default_factory=dict)
    guaranteed: Resources = field(default_factory=dict)
    max_applications: int = 0
    parent_queue: str = ""
    enable_yunikorn: bool | None = None
    generate_app_id: bool | None = None
    faults: tuple[str, ...] = ()  # one sentence for each annotation that could not be used


@dataclass(frozen=True, slots=True)
class PriorityClassFacts:
    name: str
    allows_preemption: bool = True


@dataclass(frozen=True, slots=True)
class DaemonSetFacts:
    uid: str
    namespace: str
    selector: Selector | None


@dataclass(frozen=True, slots=True)
class BudgetFacts:
    """A PodDisruptionBudget."""

    namespace: str
    name: str
    selector: Selector | None
    disruptions_allowed: int  # zero while its status is behind its spec


@dataclass(frozen=True, slots=True)
class ServiceFacts:
    namespace: str
    name: str
    selector: Mapping[str, str] = field(default_factory=dict)  # empty selects nothing


UnreadableCause = Literal["not read yet", "forbidden", "not installed"]


@dataclass(frozen=True, slots=True)
class UnreadableKind:
    """Seen while Usher lacks the objects of an optional kind, and gone once it has them all."""

    name: str  # as kubectl takes it: `csinodes.storage.k8s.io`
    cause: UnreadableCause
    as_of: float = 0.0  # when the look that showed this began; it is seen again after each look


ClusterFacts = (
    UnreadableKind
    | NodeFacts
    | NamespaceFacts
    | PriorityClassFacts
    | DaemonSetFacts
    | OwnerFacts
    | PodGroupFacts
    | BudgetFacts
    | ServiceFacts
    | StorageFacts
    | DeviceObject
)
