"""`engine.view`: every lookup and question that a reader has."""

from collections.abc import Collection, Iterator, Mapping
from typing import Final, Literal, NamedTuple, cast

from app.config.partition import Partition
from app.core.base.jobs import Sliced
from app.core.books.state import State
from app.core.intake import membership
from app.core.records.gang import Gang
from app.core.records.pod import Pod
from app.core.records.queues.queue import Queue
from app.core.views.domains import DomainUsage, LevelSize, domain_usage, level_sizes
from app.core.views.gangs import GangStanding, gang_standing
from app.core.views.memory import memory
from app.core.views.records import ApplicationView, GangView, PodView, QueueView, ReservationView
from app.core.views.snapshot import snapshot
from app.core.views.summary import Summary, summarise
from app.core.views.timeline import JobSpan, timeline
from app.core.views.usage import OwnerUsage, usage_by
from app.core.views.waiting.estimates import expected_start
from app.core.views.waiting.explain import Blockers, why_no_node, why_waiting
from app.core.views.waiting.place_in_line import Line, place_in_line
from app.core.views.waiting.remedies import remedies
from app.model.cluster import NamespaceFacts, NodeFacts
from app.model.estimates import StartEstimate
from app.model.memory import Memory
from app.model.pod import PodFacts
from app.model.refusals import LimitOwner, QueueOverridden, Refusal
from app.model.resources import Resources, tightest
from app.model.snapshot import Record

_PIECE = 500


class ReservedSeat(NamedTuple):
    pod: PodView
    node: str
    reservation: ReservationView


class ClusterView:
    """Mappings and records are live, and lists are copies. The state may change wherever `Sliced` yields."""

    def __init__(self, state: State) -> None:
        self._state = state
        self.scheduler_names: Final[Collection[str]] = state.options.scheduler_names
        self.capacity: Final[Resources] = state.nodes.flavors.capacity
        self.nodes: Final[Mapping[str, NodeFacts]] = state.nodes.by_name
        self.namespaces: Final[Mapping[str, NamespaceFacts]] = state.cluster.namespaces
        self.root: Final[QueueView] = state.tree.root
        self.queues: Final[Mapping[str, QueueView]] = state.tree.queues  # by path, parents first
        self.pods: Final[Mapping[str, PodView]] = state.books.pods  # by UID
        self.unbound: Final[Collection[PodView]] = state.books.unbound

    # The whole

    @property
    def now(self) -> float:
        return self._state.now

    @property
    def leading(self) -> bool:
        return self._state.status.leading

    @property
    def partition(self) -> Partition:
        return self._state.partition

    def summarise(self, now: float) -> Sliced[Summary]:
        return summarise(self._state, now)

    def snapshot(self, configuration: str, now: float) -> Iterator[Record]:
        return snapshot(self._state, configuration, now)

    def memory(self) -> Sliced[Memory]:
        return memory(self._state)

    # Queues

    @property
    def closed_at(self) -> Mapping[str, float]:
        return self._state.books.closed_at

    def fair_share(self, queue: QueueView) -> float:
        """What orders it among its siblings, lowest first, where priority does not."""
        return cast(Queue, queue).rank.share

    def past_share(self, queue: QueueView) -> float | None:
        """Its usage as a mean in which the past fades, before its weight. None without a half-life."""
        record = cast(Queue, queue)
        return record.mean_share(record.meter.mean()) if record.meter else None

    def max_of(self, queue: QueueView) -> Resources:
        """Its own max, which for root is the cluster's capacity."""
        return queue.max if queue.parent else self.capacity

    def headroom(self, queue: QueueView) -> Resources:
        """What is left under the tightest max from the queue up. It may be negative."""
        return tightest(
            {name: amount - each.used.get(name, 0) for name, amount in self.max_of(each).items()}
            for each in queue.lineage
        )

    def usage_by(self, kind: Literal["user", "group"]) -> Sliced[dict[str, OwnerUsage]]:
        return usage_by(self._state, kind)

    # Applications

    def applications(self) -> list[ApplicationView]:
        """Those that have not finished."""
        return [*self._state.books.all_apps()]

    def timeline(self) -> Sliced[list[JobSpan]]:
        return timeline(self._state)

    def finished_applications(self) -> list[ApplicationView]:
        """The latest `FINISHED_APPLICATIONS`, oldest first."""
        return [*self._state.books.finished_apps]

    def find_application(self, namespace: str, app_id: str) -> ApplicationView | None:
        return self._state.books.find_app(namespace, app_id)

    def applications_with_id(self, app_id: str) -> list[ApplicationView]:
        """At most one from each namespace."""
        return [apps[app_id] for apps in self._state.books.apps.values() if app_id in apps]

    def has_finished(self, app: ApplicationView) -> bool:
        return self.find_application(app.namespace, app.id) is not app

    def gang_standing(self, gang: GangView) -> GangStanding:
        return gang_standing(self._state, cast(Gang, gang))

    # Pods

    def find_pod(self, namespace: str, name: str) -> Sliced[PodView | None]:
        """A search, as pods are kept by UID. The unbound come first: people ask about those."""
        for pods in (self.unbound, self.pods.values()):
            for index, pod in enumerate(list(pods), 1):
                if pod.facts.name == name and pod.facts.namespace == namespace and not pod.gone:
                    return pod
                if index % _PIECE == 0:
                    yield
        return None

    def why_waiting(self, pod: PodView) -> Refusal | None:
        return why_waiting(self._state, cast(Pod, pod))

    def use_of(self, pod: PodView, owner: LimitOwner) -> Resources:
        """What is charged to that one of the pod's accounts."""
        app = cast(Pod, pod).app
        return next((each.used for each in (app.accounts if app else ()) if each.owner == owner), {})

    def why_no_node(self, facts: PodFacts) -> Refusal:
        return why_no_node(self._state, facts)

    def blockers(self, *, with_figures: bool = False) -> Blockers:
        """It remembers its answers, so take a new one for each reply."""
        return Blockers(self._state, with_figures=with_figures)

    def place_in_line(self, pod: PodView) -> Sliced[Line | None]:
        return place_in_line(cast(Pod, pod))

    def expected_start(self, pod: PodView) -> Sliced[StartEstimate]:
        return expected_start(self._state, cast(Pod, pod))

    def overridden_queue(self, pod: PodView) -> QueueOverridden | None:
        app = cast(Pod, pod).app
        return membership.overridden_queue(self._state, app, pod.facts) if app else None

    def remedies(self, pod: PodView, refusal: Refusal | None) -> Sliced[list[str]]:
        return remedies(self._state, cast(Pod, pod), refusal)

    def reserved_node(self, pod: PodView) -> str:
        record = cast(Pod, pod)
        return record.ask.reservation.seats.get(record, "") if record.ask and record.ask.reservation else ""

    # Nodes

    def level_sizes(self) -> list[LevelSize]:
        return level_sizes(self._state)

    def domain_usage(self) -> Sliced[list[DomainUsage]]:
        return domain_usage(self._state)

    def flavors_of(self, node: str) -> list[str]:
        return [flavor.name for flavor in self._state.nodes.flavors.of_node(node)]

    def used_on(self, node: str) -> Resources:
        return self._state.nodes.in_use(node)

    def free_on(self, node: str) -> Resources:
        """It may be negative."""
        nodes = self._state.nodes
        used, in_use = nodes.used(node), nodes.in_use(node)
        return {name: n + used.get(name, 0) - in_use.get(name, 0) for name, n in nodes.free(node).items()}

    def pods_on(self, node: str) -> Collection[PodView]:
        """Bound or held, stand-ins too."""
        return self._state.books.on_node.get(node, {})

    def reserved_on(self, node: str) -> list[ReservedSeat]:
        seats = self._state.reservations.by_node.get(node, {})
        return [ReservedSeat(pod, node, reservation) for pod, reservation in seats.items()]

    def reserved_seats(self) -> list[ReservedSeat]:
        return [seat for node in self._state.reservations.by_node for seat in self.reserved_on(node)]

    def count_reserved_seats(self) -> int:
        return sum(map(len, self._state.reservations.by_node.values()))

    def nodes_held_or_reserved(self) -> set[str]:
        return self._state.books.held_on.keys() | self._state.reservations.by_node.keys()
