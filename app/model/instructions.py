"""What the core asks the outside to do. Where an outcome matters, the docstring names its way back."""

from collections.abc import Mapping
from dataclasses import dataclass

from app.model.devices import DeviceClaimFacts
from app.model.gang import GangOutcome, GangSpec, TaskGroup
from app.model.owners import ObjectName
from app.model.pod import PodFacts, Receipt
from app.model.refusals import Refusal
from app.model.topology import TopologyRequest


@dataclass(frozen=True, slots=True)
class Bind:
    """Post the Binding, with the pod's UID and version as preconditions.

    Outcomes: `bind_succeeded`; `bind_conflicted` with the pod as it is now; `bind_failed` if the API server
    surely did not apply it; `bind_unknown` if it may have; `pod_gone`.
    """

    pod: PodFacts
    node: str
    receipt: Receipt | None = None
    gang_outcome: GangOutcome | None = None
    gang_topology: TopologyRequest | None = None  # where it is not what the pod itself asks for


@dataclass(frozen=True, slots=True)
class AnswerBind:
    """Reply to every bind webhook call that waits for this pod."""

    uid: str
    refusal: Refusal | None = None


@dataclass(frozen=True, slots=True)
class Wake:
    """Change the wake annotation, and nominate a node if one is given."""

    pod: PodFacts
    nominate: str = ""


@dataclass(frozen=True, slots=True)
class Ungate:
    pod: PodFacts


@dataclass(frozen=True, slots=True)
class Show:
    """Mark a pod that is still gated `Unschedulable`, for autoscalers. With no refusal, unmark it."""

    pod: PodFacts
    refusal: Refusal | None


@dataclass(frozen=True, slots=True)
class Nominate:
    """Set `status.nominatedNodeName`, or with no node clear it."""

    pod: PodFacts
    node: str


@dataclass(frozen=True, slots=True)
class Fence:
    """Change the pod's version, which voids any Binding on its way. Outcomes: `fenced`, `pod_gone`."""

    pod: PodFacts


@dataclass(frozen=True, slots=True)
class Annotate:
    pod: PodFacts
    annotations: Mapping[str, str | None]  # None takes one off


@dataclass(frozen=True, slots=True)
class WriteReceipt:
    """Annotate a bound pod as its Binding would have."""

    pod: PodFacts
    receipt: Receipt


@dataclass(frozen=True, slots=True)
class Evict:
    """Outcomes: `eviction_accepted`, `eviction_refused` (any other failure too), `pod_gone`."""

    pod: PodFacts


@dataclass(frozen=True, slots=True)
class CatchUp:
    """Prove that the watches have shown every change to pods and nodes up to `at`. Outcome: `caught_up`."""

    at: float


@dataclass(frozen=True, slots=True)
class CreatePlaceholder:
    """Create the pod that `pod` describes, whose UID is a stand-in until the watch shows the real one.

    One that already exists is a success. Outcome of a failure: `placeholder_failed`.
    """

    pod: PodFacts
    group: TaskGroup
    spec: GangSpec
    owner: PodFacts


@dataclass(frozen=True, slots=True)
class DeletePlaceholder:
    pod: PodFacts


@dataclass(frozen=True, slots=True)
class FailPod:
    """Set a pod that has no node to phase Failed."""

    pod: PodFacts
    reason: str
    message: str


@dataclass(frozen=True, slots=True)
class Deallocate:
    """Take back the devices of a claim that no pod uses, unless the claim has changed."""

    claim: DeviceClaimFacts


@dataclass(frozen=True, slots=True)
class AdmitPodGroup:
    """Set a Volcano PodGroup's phase to `Inqueue`, if `awaits_admission` still says so."""

    group: ObjectName


@dataclass(frozen=True, slots=True)
class Announce:
    """Raise a Kubernetes event on the pod."""

    pod: PodFacts
    reason: str
    message: str
    warning: bool = False


Instruction = (
    Bind
    | AnswerBind
    | Wake
    | Ungate
    | Show
    | Nominate
    | Fence
    | Annotate
    | WriteReceipt
    | Evict
    | CatchUp
    | CreatePlaceholder
    | DeletePlaceholder
    | FailPod
    | Deallocate
    | AdmitPodGroup
    | Announce
)
