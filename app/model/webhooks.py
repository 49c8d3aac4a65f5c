"""What the webhooks ask of the core, and its answers: the filter's verdict, and an admission review."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from app.model.pod import PodFacts, User
from app.model.refusals import Refusal


class Verdict(NamedTuple):
    passed: Sequence[str]
    refusal: Refusal | None = None  # of the other offered nodes


class PodDraft(NamedTuple):
    """A pod, or a workload's pod template, as a request has it."""

    facts: PodFacts
    user_info: str = ""  # the annotation as written
    controlled: bool = False  # a controller owns it, and may select it by its labels


class Request(NamedTuple):
    requester: User
    kind: str  # Pod, or that of a workload
    new: PodDraft
    old: PodDraft | None = None  # on an update


@dataclass(frozen=True, slots=True)
class Changes:
    """Admits the object, with these changes to the pod or the template."""

    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)
    scheduler_name: str = ""
    gate: bool = False


@dataclass(frozen=True, slots=True)
class Denial:
    problem: str
