"""The core's record of a gang. One application may have several, at once or in turn."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from app.core.base.journal import Eviction
from app.model.counts import Counts
from app.model.gang import ANY_ROLE, GangOutcome, GangRef, GangSpec
from app.model.owners import ObjectName
from app.model.refusals import (
    AwaitingGangSource,
    GangMisdeclared,
    Refusal,
    TooLargeForQuota,
    TooManyPlaceholders,
)
from app.model.resources import Resources, Tally
from app.model.topology import TopologyRequest

if TYPE_CHECKING:
    from app.core.records.application import Application
    from app.core.records.asks import Ask
    from app.core.records.pod import Pod


class GangKey(NamedTuple):
    source: ObjectName  # its owner or PodGroup; for task groups, its application
    instance: str = ""


class Origin(NamedTuple):
    """Where a gang's pod came from, as it said on joining. Once bound, it has its gang's topology."""

    owner: str
    group: str
    size: int | None  # None if it names none
    topology: TopologyRequest | None = None
    asked: bool = False  # for a gang, by its own marks


class GangReport(NamedTuple):
    topic: Hashable  # the originator gets an event when this changes
    text: str
    is_final: bool


class PlaceholderShare(NamedTuple):
    """What a gang counts for against the limits on placeholders that lack room."""

    queue: str
    number: int
    on_trial: bool = False  # past a limit, because there seems to be room


@dataclass(slots=True, eq=False)
class GangEviction:
    """A gang's eviction, from its start until the gang is gone or whole. Written by `preemption`."""

    eviction: Eviction
    waiter: Ask | None  # whose plan it is part of
    had: int  # running pods, before the first went
    is_owed: bool = False  # it goes on, whatever becomes of its reason
    is_active: bool = False  # else it has stopped, and the gang may heal
    marked: set[Pod] = field(default_factory=set)


@dataclass(slots=True, eq=False)
class Gang:
    app: Application
    key: GangKey
    declaration: GangSpec | GangRef  # of its first pod
    since: float  # when that pod came
    changed_at: float  # when a real pod last came or went

    # Written by `books`.
    pods: dict[Pod, Origin] = field(default_factory=dict)  # the real ones, members or not
    origins: Counts[Origin] = field(default_factory=Counts)
    topologies: Counts[TopologyRequest] = field(default_factory=Counts)  # of its pods and its groups
    makers: Counts[str] = field(default_factory=Counts)  # its pods, by their owner
    placeholders: dict[Pod, None] = field(default_factory=dict)
    stand_ins: dict[Pod, None] = field(default_factory=dict)
    spec: GangSpec = field(default_factory=lambda: GangSpec((), waits=True))  # as it stands; see `resize`
    quorum: dict[str, int] = field(default_factory=dict)  # each group's members

    # Written by `gangs`.
    outdated: bool = False  # its pods, owner or PodGroup changed since `spec` was worked out
    outcome: GangOutcome | None = None
    failure: tuple[str, str] | None = None  # a Hard gang that gave up: the reason and the message
    unsized: AwaitingGangSource | GangMisdeclared | None = None
    too_large: TooLargeForQuota | None = None
    past_limit: TooManyPlaceholders | None = None
    share: PlaceholderShare | None = None
    next_trial: float = 0.0
    joint_ask: Ask | None = None  # for all its members, until it starts
    roster: list[Pod] = field(default_factory=list)  # who fills each place: a member or its substitute
    reached_head: bool = False  # of its line, with only room lacking
    deadline: float | None = None
    strength: int = 0  # the most members that it has run: later pods replace lost ones up to this
    extras: dict[Pod, None] = field(default_factory=dict)  # waiting pods that stay ordinary if it ends
    stored: set[tuple[str, str]] = field(default_factory=set)  # annotations asked for: the UID and the key
    sent_to_bind: set[Pod] = field(default_factory=set)  # by the scheduler, since the last grant
    report: GangReport | None = None  # the latest obstacle
    reported: Hashable = None  # the topic of the last event
    reported_at: float = 0.0
    replaced: Counter[str] = field(default_factory=Counter)  # placeholders, by group
    timed_out: Counter[str] = field(default_factory=Counter)

    # Written by `preemption`.
    would_preempt: bool = False  # so its placeholders are made, at the head or not
    eviction: GangEviction | None = None
    limit_excused_until: float = 0.0  # it is past its run time, and may not go

    def resize(self, spec: GangSpec) -> None:
        self.spec, self.quorum = spec, {group.name: group.min_member for group in spec.groups}

    @property
    def ref(self) -> GangRef | None:
        """None for task groups."""
        return self.declaration if isinstance(self.declaration, GangRef) else None

    @property
    def assembling(self) -> bool:
        return self.outcome is None and self.failure is None

    @property
    def evicted_whole(self) -> bool:
        """Whether its `members` go together or not at all. Task groups may lose single ones."""
        return self.outcome is GangOutcome.STARTED and self.ref is not None

    @property
    def is_being_evicted(self) -> bool:
        return self.eviction is not None and self.eviction.is_active

    @property
    def is_dormant(self) -> bool:
        """Whether it is no gang for now, as when its owner has one pod. Its pods are then ordinary."""
        return self.outcome is GangOutcome.DISSOLVED and self.ref is not None

    @property
    def is_at_head(self) -> bool:
        return self.reached_head or self.deadline is not None

    @property
    def awaits_head(self) -> bool:
        """Whether reaching the head of its line would start its clock, or have its placeholders made."""
        return not self.is_at_head and (bool(self.stand_ins) or not self.spec.waits)

    @property
    def obstacle(self) -> Refusal | None:
        """What keeps it out of line, apart from missing pods."""
        return self.unsized or self.too_large or self.past_limit

    @property
    def size(self) -> int:
        return sum(self.quorum.values())

    @property
    def request(self) -> Resources:
        """As declared. Members that take their shapes from real pods count only as pods."""
        result = Tally()
        for group in self.spec.groups:
            result.add(group.request, group.min_member)
        return result

    def group_of(self, pod: Pod) -> str:
        """The group whose places the pod may fill. One that `quorum` lacks has none."""
        marks = pod.facts.gang
        if marks.placeholder or isinstance(self.declaration, GangSpec):
            return marks.group
        return marks.ref.role if marks.ref and marks.ref.role in self.quorum else ANY_ROLE

    def keeps_together(self, pod: Pod) -> bool:
        """Whether its topology binds the pod. No room is planned for a driver that is in no task group."""
        return not pod.required_node and (self.ref is not None or pod.facts.gang.group in self.quorum)

    def cast(self, candidates: Iterable[Pod]) -> dict[str, list[Pod]]:
        """Each group's places, filled by the first of these pods that suit them."""
        quorum, spills = self.quorum, self.ref is not None and ANY_ROLE in self.quorum
        places: dict[str, list[Pod]] = {name: [] for name in quorum}
        for pod in candidates:
            group = self.group_of(pod)
            if spills and not pod.is_placeholder and len(places[group]) == quorum[group]:
                group = ANY_ROLE
            if group in places and len(places[group]) < quorum[group]:
                places[group].append(pod)
        return places

    def members(self) -> set[Pod]:
        """The real pods that it needs: the oldest that have room, then the oldest that wait.

        Its other pods are elastic. This sorts them all, so keep the answer while nothing changes.
        """
        staying = [pod for pod in self.pods if pod.facts.deleted_at is None and not pod.leaving]
        staying.sort(key=lambda pod: (not pod.node, pod.facts.created, pod.facts.name))
        return {pod for places in self.cast(staying).values() for pod in places}
