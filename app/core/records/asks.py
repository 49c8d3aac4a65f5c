"""What waits for room: an ask is one pod, or a whole gang. Like asks share a lane."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field

from app.core.base.journal import Cause
from app.core.base.ranking import Rank, Ranking
from app.core.records.application import Application
from app.core.records.pod import Pod
from app.core.records.queue import Queue
from app.core.records.victim_search import Search
from app.model.refusals import BackingOff, Refusal
from app.model.resources import Resources


@dataclass(slots=True, eq=False)
class Ask:
    pods: list[Pod]
    app: Application | None  # None for a DaemonSet pod in no queue
    since: float
    is_gang: bool = False
    urgent: bool = False  # a gang's member whose room was granted before: it does not queue again

    # Set each time it joins a lane.
    request: Resources = field(default_factory=dict)
    shape: Hashable = None
    priority: int = 0
    lane: Lane | None = None

    reservation: Reservation | None = None
    first_reserved: float | None = None
    has_evicted: bool = False
    untold_victims: list[str] = field(default_factory=list)  # evicted, and not yet named in an event
    spent: bool = False  # its victims went in vain, so it evicts no more until it is offered a node

    held_at: float | None = None
    swapped: bool = False  # it takes a placeholder's room, which nothing may displace
    lapses: int = 0
    backoff: BackingOff | None = None
    culprit: Pod | None = None  # of the last lapse

    @property
    def required_node(self) -> str:
        return "" if self.is_gang else self.pods[0].required_node

    @property
    def queue(self) -> Queue | None:
        return self.app.queue if self.app else None

    @property
    def plan(self) -> Plan | None:
        return self.reservation.plan if self.reservation else None

    @property
    def is_gated(self) -> bool:
        return any(pod.is_gated for pod in self.pods)


@dataclass(slots=True, eq=False)
class Lane:
    """Asks that differ only in order. What refuses the first refuses them all, so a backlog costs one try."""

    key: Hashable
    queue: Queue | None  # None for an urgent lane, which is tried before the tree
    owner: Application | None  # set if its rank depends on that application's usage
    gated: bool
    asks: Ranking[Ask] = field(default_factory=Ranking)
    refusal: Refusal | None = None
    triggers: tuple[Hashable, ...] = ()  # what it is parked on
    reserver: Ask | None = None
    alarm: float | None = None
    rests_until: float = 0.0
    next_search: float = 0.0  # for victims
    failed_searches: int = 0
    search: Search | None = None  # one that is unfinished


@dataclass(slots=True, eq=False)
class Plan:
    """Pods whose room an ask is waiting for."""

    cause: Cause | None  # None for a member that swaps with a placeholder
    awaited: list[Pod]  # its victims, and pods that were leaving anyway
    unsent: list[Pod] = field(default_factory=list)
    in_flight: set[Pod] = field(default_factory=set)
    not_before: float = 0.0
    unproven: bool = False  # the watches have yet to catch up with the moment that it was made


@dataclass(slots=True, eq=False)
class Reservation:
    ask: Ask
    seats: dict[Pod, str]
    request: Resources
    made_at: float
    serial: int
    plan: Plan | None = None


def order(ask: Ask, *, with_usage: bool = False) -> Rank:
    """An ask's rank in its leaf. Within one lane, usage is the same for all."""
    facts, app = ask.pods[0].facts, ask.app
    ties = (facts.created, facts.name)
    if app is None or app.queue is None:
        return (-ask.priority, (), (facts.created, facts.namespace, ""), 0, *ties)
    properties = app.queue.allowance.properties
    usage: tuple[float, ...] = ()
    if with_usage and properties.fair_applications:
        usage = tuple(sorted(app.queue.ratios(app.used), reverse=True))
    age = (app.submitted, app.namespace, app.id)
    if properties.sorts_by_priority:
        return (-ask.priority, usage, age, 0, *ties)
    if properties.fair_applications:
        return (0, usage, (-ask.priority, "", ""), age, *ties)
    return (0, usage, age, -ask.priority, *ties)
