"""A gang as its pods declare it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple

from app.model.constraints import UNCONSTRAINED, Constraints
from app.model.devices import PodClaim
from app.model.resources import Resources
from app.model.topology import TopologyRequest

MAX_MEMBERS = 10_000
MAX_GROUPS = 100
MAX_ROOMLESS_IN_QUEUE, MAX_ROOMLESS = 2_000, 10_000  # placeholders without room: in one leaf, and in all
DEFAULT_TIMEOUT = 900.0
ANY_ROLE = "members"  # the group that takes any pod, in a gang that has no task groups


class GangOutcome(StrEnum):
    STARTED = "started"
    DISSOLVED = "dissolved"  # a Soft gang that gave up: its pods are ordinary
    FAILED = "failed"  # a Hard gang that gave up: only ever a mark on its originator


@dataclass(frozen=True, slots=True)
class TaskGroup:
    name: str
    min_member: int
    request: Resources  # of one member, `pods: 1` included
    constraints: Constraints = UNCONSTRAINED
    labels: Mapping[str, str] = field(default_factory=dict)
    # What a placeholder copies as written: annotations, minResource, nodeSelector, tolerations and so on.
    template: Mapping[str, Any] = field(default_factory=dict)
    has_placeholders: bool = True  # else the gang waits for its pods, and only they have its shape
    device_claims: tuple[PodClaim, ...] = ()  # of an owner's template; not yet counted in `request`
    topology: TopologyRequest | None = None  # it binds the gang before the group's pods exist


@dataclass(frozen=True, slots=True)
class GangSpec:
    groups: tuple[TaskGroup, ...]
    timeout: float = DEFAULT_TIMEOUT
    hard: bool = False
    # The declaring pod's own words, which placeholders carry too.
    annotations: Mapping[str, str] = field(default_factory=dict)
    image_pull_secrets: tuple[str, ...] = ()
    ignored: str = ""  # the parameters that are not understood, as written
    waits: bool = False  # for as long as it takes; `timeout` then only ends placeholders that stay unused
    zero_timeout: bool = False  # was written, which means the default


@dataclass(frozen=True, slots=True)
class GangFault:
    """An unusable task-groups annotation. Its pods run as ordinary ones, unless it is past a limit."""

    problem: str
    past_limit: bool = False


def parse_evicted(mark: str | None) -> tuple[str, int] | None:
    """The cause and the number of pods in a `names.GANG_EVICTED` annotation."""
    found = re.fullmatch(r"([a-z_]{1,20}) ([0-9]{1,6})", mark) if mark else None
    return (found[1], int(found[2])) if found else None


class GangRef(NamedTuple):
    """The gang that a pod's owner or marks put it in, where it has no task group."""

    kind: str  # of the owner or the PodGroup; see `owners.py`
    name: str
    instance: str = ""  # tells apart the gangs of one name: the owner's UID, an attempt or a replica
    role: str = ""
    part: str = ""  # one of a Workload's groups
    asked: bool = False  # else it is a gang only where its queue or its owner says so
    size: int = 0  # zero leaves it to the owner or the PodGroup
    bad_size: str = ""  # quotes one that cannot be used
