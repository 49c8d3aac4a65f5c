"""The parts of the state. Each names the one package that writes it."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from cachetools import FIFOCache

from app.core.base.journal import Eviction
from app.core.base.ranking import Ranking
from app.core.base.timers import Timers
from app.core.records.application import Application, Tenant
from app.core.records.asks import Ask, Lane, Reservation
from app.core.records.budgets import Budgets
from app.core.records.gang import Gang, GangKey, PlaceholderShare
from app.core.records.pod import Pod
from app.core.records.queues.idle_budget import IdleBudget
from app.core.records.queues.queue import Queue
from app.model.cluster import DaemonSetFacts, NamespaceFacts, PriorityClassFacts, UnreadableKind
from app.model.counts import Counts, Groups
from app.model.devices import DeviceClaimKey
from app.model.owners import ObjectName, OwnerFacts, PodGroupFacts
from app.model.pod import Submission

FINISHED_APPLICATIONS = 5_000
TOMBSTONES = 20_000


class EngineOptions(NamedTuple):
    """Fixed for the life of the process."""

    scheduler_names: frozenset[str]
    gangs_enabled: bool
    unique_app_ids: bool
    own_pods_only: bool  # no policy guards the receipts of other schedulers' pods


@dataclass(slots=True)
class ReplicaStatus:
    """Written by `intake`."""

    ready: bool = False  # it has read the cluster
    leading: bool = False
    configured: bool = False  # it has its first configuration
    stale: bool = False  # the watches have fallen silent


@dataclass(slots=True)
class ClusterObjects:
    """Watched objects that no predicate reads. Written by `intake`."""

    namespaces: dict[str, NamespaceFacts] = field(default_factory=dict)
    priority_classes: dict[str, PriorityClassFacts] = field(default_factory=dict)
    daemon_sets: dict[str, DaemonSetFacts] = field(default_factory=dict)
    daemon_pods: Groups[str, Pod] = field(
        default_factory=Groups
    )  # by the UID of the DaemonSet that they name
    tenant_apps: Groups[Tenant, Application] = field(
        default_factory=Groups
    )  # those with a shared generated id
    vetted_apps: dict[tuple[str, Submission], Application] = field(default_factory=dict)  # spares a placement
    foreign_pods: dict[Pod, None] = field(default_factory=dict)  # that another scheduler has refused
    unwatched: dict[str, float] = field(default_factory=dict)  # UID -> when a webhook alone showed the pod
    vacated: set[Pod] = field(default_factory=set)  # Usher's own, which have ended but keep their room
    owners: dict[str, OwnerFacts] = field(default_factory=dict)  # by UID
    owners_by_name: dict[ObjectName, OwnerFacts] = field(default_factory=dict)
    owned: Groups[str, str] = field(default_factory=Groups)  # owners' UIDs, by that of their controller
    pod_groups: dict[ObjectName, PodGroupFacts] = field(default_factory=dict)
    job_pods: Groups[str, Pod] = field(default_factory=Groups)  # by the UID of the Job that they name
    device_pods: Groups[DeviceClaimKey, Pod] = field(default_factory=Groups)  # by claim and by template
    budgets: Budgets = field(default_factory=Budgets)
    unreadable: dict[str, UnreadableKind] = field(default_factory=dict)  # optional kinds that are off


@dataclass(slots=True)
class LabelKeys:
    """The upkeep of the label keys that selectors read."""

    in_use: int = 0  # how many were, when that was last looked into
    confirmed: set[str] | None = None  # found in use so far, while it is being looked into
    new: set[str] = field(default_factory=set)  # that the waiting pods' lanes do not reflect yet


class Books:
    """Which pods and applications exist, and where the pods take room. Written by `books`."""

    def __init__(self) -> None:
        self.pods: dict[str, Pod] = {}  # by UID
        self.stand_ins: dict[str, Pod] = {}
        self.unbound: dict[Pod, None] = {}
        self.tombstones: FIFOCache[str, None] = FIFOCache(TOMBSTONES)
        self.apps: dict[str, dict[str, Application]] = {}  # by namespace, then id
        self.finished_apps: deque[Application] = deque(maxlen=FINISHED_APPLICATIONS)

        self.gangs: Groups[GangKey, Gang] = Groups()  # oldest first
        self.gangs_by_source: Groups[ObjectName, Gang] = Groups()
        self.gangs_by_owner: Groups[str, Gang] = Groups()  # by the UID of any of their pods' owners

        self.on_node: Groups[str, Pod] = Groups()  # bound or held
        self.held_on: Counts[str] = Counts()  # how many of them are not bound
        self.sharers: Groups[DeviceClaimKey, Pod] = Groups()  # those of them that name each device claim
        self.leaving: dict[Pod, None] = {}
        self.priorities_on_nodes: Counts[int] = Counts()
        self.backfilled: Ranking[Pod, tuple[float]] = Ranking()  # by the end of their run times
        self.surprises = 0  # counts room that came other than when it was expected
        self.releases = 0  # counts holds and reservations that ended

        self.closed_at: dict[str, float] = {}  # by the path of each closed queue
        self.receipts_owed: dict[str, None] = {}  # UIDs
        self.label_keys = LabelKeys()

    def find_app(self, namespace: str, app_id: str) -> Application | None:
        return self.apps.get(namespace, {}).get(app_id)

    def all_apps(self) -> list[Application]:
        return [app for apps in self.apps.values() for app in apps.values()]


@dataclass(slots=True)
class Measured:
    """When idle room was last measured."""

    taken_at: float = float("-inf")
    balance: float = float("inf")  # the lowest that a waiting ask has met since
    changes: int = 0


@dataclass(slots=True)
class Exposure:
    """The passes that choose which waiting pods autoscalers see. Written by `run`."""

    under_way: bool = False
    next_pass: float = 0.0


class Reservations:
    """Written by `seating`."""

    def __init__(self) -> None:
        self.all: dict[Reservation, None] = {}
        self.ordinary: dict[Reservation, None] = {}  # neither required-node nor planned
        self.by_node: dict[str, dict[Pod, Reservation]] = {}
        self.quota_only: dict[Reservation, None] = {}
        self.serials = count()
        self.idle_budget = IdleBudget()  # of nodes; each account has its own for quota
        self.spenders: dict[IdleBudget, None] = {}
        self.measured = Measured()


class PlaceholderUse:
    """Placeholders that lack room. Written by `gangs`."""

    def __init__(self) -> None:
        self.by_queue: Counts[str] = Counts()
        self.overall = 0
        self.turned_away: dict[Gang, PlaceholderShare] = {}  # with what each would need
        self.looking = False  # a timer is set for those


class SentEviction(NamedTuple):
    victim: Pod
    ask: Ask | None  # None for quota preemption
    eviction: Eviction


class Evictions:
    """Written by `preemption`."""

    def __init__(self) -> None:
        self.in_flight: dict[str, SentEviction] = {}  # by the victim's UID
        self.falling_due: Ranking[Lane, tuple[float]] = Ranking()  # lanes that may soon preempt
        self.caught_up_to = float("-inf")  # the watches have shown every change before then
        self.awaiting_proof = Timers()  # these run by `caught_up_to`


class Deferred:
    """Work that is put off until just before the next grant, so that a burst of events shares it.

    Any package adds to it by these verbs, and `run` takes from it.
    """

    def __init__(self) -> None:
        self.to_review: dict[Gang, None] = {}
        self.to_sweep: dict[Application, None] = {}
        self.to_relane: dict[Application, None] = {}
        self.to_check_max: dict[Queue, None] = {}
        self.to_fence: dict[Pod, None] = {}
        self.to_explain: dict[Pod, None] = {}
        self.to_nominate: dict[Pod, None] = {}
        self.must_rerank = False

    def review(self, gang: Gang) -> None:
        self.to_review[gang] = None

    def sweep(self, app: Application) -> None:
        """Have its placeholders deleted, if they are of no gang."""
        if app.placeholders:
            self.to_sweep[app] = None

    def review_for(self, pod: Pod) -> None:
        """Have the pod's gang looked at, or the placeholder itself if it has none."""
        if pod.gang:
            self.review(pod.gang)
        elif pod.app and pod.is_placeholder:
            self.sweep(pod.app)

    def relane(self, app: Application) -> None:
        self.to_relane[app] = None

    def check_max(self, queues: Iterable[Queue]) -> None:
        """They may be above their max."""
        self.to_check_max.update(dict.fromkeys(queues))

    def fence(self, pod: Pod) -> None:
        self.to_fence[pod] = None

    def explain(self, pod: Pod) -> None:
        self.to_explain[pod] = None

    def nominate(self, pod: Pod) -> None:
        """Have its nominated node brought in line with its plan."""
        self.to_nominate[pod] = None

    def forget(self, pod: Pod) -> None:
        """It waits no longer."""
        self.to_explain.pop(pod, None)

    def rerank_queues(self) -> None:
        self.must_rerank = True
