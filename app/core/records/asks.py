"""What waits for room: an ask is one pod, or a whole gang. Like asks share a lane."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from app.core.base.journal import Cause
from app.core.base.ranking import Ranking
from app.core.records.application import Application
from app.core.records.gang import Gang
from app.core.records.pod import Pod
from app.core.records.queues.accounts import Account
from app.core.records.queues.contention import Competitor
from app.core.records.queues.meters import UsageMeter
from app.core.records.queues.queue import Queue
from app.core.records.ranks import AskRank
from app.core.records.run_time import UNKNOWN, RunTime
from app.core.records.shapes import AskShape
from app.core.records.triggers import LineKey, Trigger
from app.core.records.victim_search import VictimSearch
from app.model.devices import DeviceClaimKey
from app.model.refusals import BackingOff, CannotTell, Refusal, StockRefusal
from app.model.resources import Resources, total_of_like


@dataclass(slots=True, eq=False)
class Ask:
    """What needs room all at once: one pod, or the members of a gang. It starts with none; see `take`."""

    app: Application | None  # None for a DaemonSet pod in no queue
    since: float
    is_gang: bool = False
    gang: Gang | None = None  # whose members it asks for, if `is_gang`
    pods: list[Pod] = field(default_factory=list)
    request: Resources = field(default_factory=dict)  # what its pods need of nodes
    charge: Resources = field(default_factory=dict)  # what they need of quota, as of when it last waited

    # Written by `gangs`.
    urgent: bool = False  # a gang's member whose room was granted before: it does not queue again
    swapped: bool = False  # it takes a placeholder's room, which nothing may displace
    replaces: bool = False  # a started gang's lost member, so it goes ahead of new work of its priority

    # Written by `ordering`, each time it joins a lane.
    shape: AskShape = frozenset()
    priority: int = 0
    leaf_priority: int = 0  # from the annotation, where that is enabled
    longest_run: RunTime = UNKNOWN  # of its pods
    lane: Lane | None = None

    # Written by `seating`.
    reservation: Reservation | None = None
    first_reserved: float | None = None
    displaced_at: float = -math.inf
    domains_tried: dict[Hashable, set[int]] | None = None  # in a search of several slices; by flavors

    # Written by `holds`.
    held_at: float | None = None
    lapses: int = 0
    backoff: BackingOff | StockRefusal | None = None
    was_set_aside: bool = False
    culprit: Pod | None = None  # of the last lapse

    # Written by `preemption`.
    has_evicted: bool = False
    evicted_in_vain: bool = False  # so it evicts no more until it is offered a node
    told_doubt: CannotTell | None = None
    untold_victims: list[str] = field(default_factory=list)  # evicted, and not yet named in an event

    def take(self, pods: list[Pod]) -> None:
        """Make these its pods, in place of those that it had."""
        for pod in self.pods:
            pod.ask = None
        self.pods = pods
        for pod in pods:
            pod.ask = self
        self.add_up()

    def add_up(self) -> None:
        pods = self.pods
        if len(pods) == 1:
            self.request, self.charge = pods[0].facts.request, pods[0].needed_quota
        else:
            self.request = total_of_like([pod.facts.request for pod in pods])
            self.charge = joint_charge(pods, flavored=True)

    def fulfil(self) -> None:
        """Its one pod is bound. The ask still names it, for events about its victims."""
        self.held_at = self.pods[0].ask = None

    def forfeit_claims(self) -> None:
        """Lose what it earned by waiting, swapping or evicting, because it did not use its room."""
        self.evicted_in_vain = self.has_evicted
        self.urgent = self.swapped = False
        self.first_reserved = None

    @property
    def allowed_nodes(self) -> Sequence[str] | None:
        """The only nodes that its pods may be given, or None for any."""
        return None if self.is_gang or not self.pods[0].required_node else [self.pods[0].required_node]

    @property
    def required_node(self) -> str:
        return "" if self.is_gang else self.pods[0].required_node

    @property
    def queue(self) -> Queue | None:
        return self.app.queue if self.app else None

    @property
    def user_meter(self) -> UsageMeter | None:
        return self.app.user_meter if self.app else None

    @property
    def plan(self) -> Plan | None:
        return self.reservation.plan if self.reservation else None

    @property
    def is_gated(self) -> bool:
        return self.pods[0].is_gated if len(self.pods) == 1 else any(pod.is_gated for pod in self.pods)


@dataclass(slots=True, eq=False)
class Lane:
    """Asks that differ only in order. What refuses the first refuses them all, so a backlog costs one try."""

    key: Hashable
    queue: Queue | None  # None for an urgent lane, which is tried before the tree
    owner: Application | None  # set if its rank depends on that application's usage
    gated: bool
    user: UsageMeter | None = None  # set if its rank depends on that user's usage
    asks: Ranking[Ask, AskRank] = field(default_factory=Ranking)
    refusal: Refusal | None = None
    triggers: tuple[Trigger, ...] = ()  # what it is parked on

    # Written by `run`.
    rests_until: float = 0.0
    flavor_turn: int = 0  # with `failed_searches`, in which of its flavors victims are sought next
    flavor_charges: Sequence[tuple[str, Resources]] = ()  # of each of its asks, as of the last try
    just_caught_up: bool = False  # the node cache, for its first ask
    just_counted: bool = False  # its first ask's neighbours

    # Written by `preemption`.
    next_search: float = 0.0  # for victims
    failed_searches: int = 0
    search: VictimSearch | None = None  # one that takes more than a slice
    competitor: Competitor | None = None  # for whom its last plan was dropped


@dataclass(slots=True, eq=False)
class KnownCause:
    """A cause for which the scheduler refused a hold in one leaf. Written by `holds`."""

    leaf: Queue | None
    cause: str
    lapsed_at: float = 0.0
    kept_aside: dict[Ask, None] = field(default_factory=dict)  # the next to get a turn first
    is_rationed: bool = False  # a timer gives them their turns
    example: Hashable = None  # what the last pod to lapse was like
    batch: int = 0  # how many gated pods like it that lapse allowed to be ungated
    to_ungate: int = 0  # what is left of that


@dataclass(slots=True, eq=False)
class Plan:
    """Pods whose room an ask is waiting for."""

    cause: Cause | None  # None for a member that swaps with a placeholder
    awaited: list[Pod]  # its victims, and pods that were leaving anyway
    unsent: list[Pod] = field(default_factory=list)
    in_flight: set[Pod] = field(default_factory=set)
    whole: frozenset[Gang] = frozenset()  # the gangs of which all pods are victims
    going: set[Gang] = field(default_factory=set)  # those whose eviction is under way
    not_before: float = 0.0
    unproven: bool = False  # the watches have yet to catch up with the moment that it was made

    @property
    def awaits_answers(self) -> bool:
        return bool(self.in_flight or self.going)


@dataclass(slots=True, eq=False)
class Reservation:
    """Nodes and quota kept for an ask. One without seats keeps only quota."""

    ask: Ask
    seats: dict[Pod, str]
    request: Resources
    charge: Resources
    made_at: float
    serial: int
    plan: Plan | None = None
    accounts: tuple[Account, ...] = ()  # where it keeps quota; a plan's is `promised` instead
    due: float | None = None  # when the ask is expected to start, if run times tell
    overdue: bool = False  # pods ran past their run times, so it trusts those no more
    line: LineKey | None = None  # of an ordinary reservation of nodes
    surprises_seen: int = 0  # the books' count, when its seats were chosen


def joint_charge(pods: Sequence[Pod], *, flavored: bool = False) -> Resources:
    """Of waiting pods, with each claim that they share once. `flavored` adds the flavors that they try."""
    charge = total_of_like([pod.needed_quota if flavored else pod.charge for pod in pods])
    payers: dict[DeviceClaimKey, Pod] = {}
    for pod in pods:
        for need in pod.paid_claims:
            if payers.setdefault(need.key, pod) is not pod:
                again = need.spec.charge()
                charge.subtract(pod.flavoring.added_to(again) if flavored and pod.flavoring else again)
    return charge


def order(ask: Ask, *, with_usage: bool = False) -> AskRank:
    """An ask's rank in its leaf. Within one lane, usage is the same for all."""
    facts, app, priority = ask.pods[0].facts, ask.app, -ask.priority
    if app is None or app.queue is None:
        return AskRank(
            priority, 0, 0, (), 0, (facts.created, facts.namespace, ""), 0, facts.created, facts.name
        )
    properties = app.queue.allowance.properties
    usage: tuple[float, ...] = ()
    user_share = 0.0
    if with_usage and properties.fair_applications:
        if meter := app.user_meter:
            user_share = app.queue.blended_share(meter, meter.used)
        usage = tuple(sorted(app.queue.ratios(app.used), reverse=True))
    return AskRank(
        priority if properties.sorts_by_priority else 0,
        -ask.leaf_priority,
        user_share,
        usage,
        priority if properties.fair_applications else 0,
        (app.submitted, app.namespace, app.id),
        priority,
        facts.created,
        facts.name,
    )
