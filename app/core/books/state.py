"""Everything that the core knows. The other modules are functions over it."""

from collections import deque
from collections.abc import Collection, Iterator
from itertools import count

from cachetools import FIFOCache

from app.config.partition import Partition
from app.core.base.journal import Entry, Eviction, Journal, Kind
from app.core.base.timers import Timers
from app.core.nodes.cache import Layout
from app.core.ordering.waitlist import Waitlist
from app.core.records.application import Application
from app.core.records.asks import Ask, Reservation
from app.core.records.budgets import Budgets
from app.core.records.pod import Pod, Stage
from app.core.records.queue import Queue
from app.core.records.scheduler_queue import SchedulerQueue
from app.core.records.tree import QueueTree
from app.model.cluster import DaemonSetFacts, NamespaceFacts, PriorityClassFacts
from app.model.instructions import Announce, Instruction

STORY_LENGTH = 30
FINISHED_APPLICATIONS = 5_000
TOMBSTONES = 20_000


class State:
    def __init__(
        self,
        partition: Partition,
        scheduler_names: Collection[str],
        now: float,
        *,
        gangs_enabled: bool,
        unique_app_ids: bool,
    ) -> None:
        self.now = now
        self.partition = partition
        self.scheduler_names = frozenset(scheduler_names)
        self.gangs_enabled = gangs_enabled
        self.unique_app_ids = unique_app_ids
        self.ready = False
        self.leading = False
        self.stale = False
        self.caught_up_to = float("-inf")

        self.outbox: list[Instruction] = []
        self.timers = Timers()
        self.catch_ups = Timers()  # these run by `caught_up_to`
        self.journal = Journal()
        self.chores: deque[Iterator[None]] = deque()  # long jobs, done in slices before anything is granted
        self.serials = count()

        self.layout = Layout()
        self.namespaces: dict[str, NamespaceFacts] = {}
        self.priority_classes: dict[str, PriorityClassFacts] = {}
        self.daemon_sets: dict[str, DaemonSetFacts] = {}
        self.budgets = Budgets()

        self.tree = QueueTree(self.layout.capacity, self.namespaces, self.note_queue)
        self.apps: dict[str, dict[str, Application]] = {}  # by namespace, then id
        self.finished_apps: deque[Application] = deque(maxlen=FINISHED_APPLICATIONS)
        self.waitlist = Waitlist(self.tree.root, self.layout, self.timers)

        self.pods: dict[str, Pod] = {}  # by UID
        self.stand_ins: dict[str, Pod] = {}
        self.unbound: dict[Pod, None] = {}
        self.on_node: dict[str, dict[Pod, None]] = {}  # bound or held
        self.held_on: dict[str, int] = {}  # how many of them are not bound
        self.leaving: dict[Pod, None] = {}
        self.daemon_pods: dict[str, dict[Pod, None]] = {}  # by the UID of the DaemonSet that they name
        self.receipts_owed: dict[str, None] = {}  # UIDs
        self.tombstones: FIFOCache[str, None] = FIFOCache(TOMBSTONES)

        self.reservations: dict[Reservation, None] = {}
        self.ordinary_reservations: dict[Reservation, None] = {}  # neither required-node nor planned
        self.reserved: dict[str, dict[Pod, Reservation]] = {}  # by node
        self.evicting: dict[str, tuple[Pod, Ask | None, Eviction]] = {}  # by the victim's UID
        self.scheduler_queue = SchedulerQueue()
        self.last_uptake = 0.0  # when the scheduler last came for a hold
        self.selected_labels_in_use = 0  # when they were last counted
        self.releases = 0  # counts holds and reservations that ended

        # Work that is put off until just before the next grant, so that a burst of events shares it.
        self.apps_to_review: dict[Application, None] = {}
        self.apps_to_relane: dict[Application, None] = {}
        self.queues_to_watch: dict[Queue, None] = {}  # they may be above their max
        self.stalled_binds: dict[Pod, None] = {}
        self.to_fence: dict[Pod, None] = {}
        self.to_explain: dict[Pod, None] = {}
        self.capacity_changed = False

    @property
    def acting(self) -> bool:
        return self.ready and self.leading

    def find_app(self, namespace: str, app_id: str) -> Application | None:
        return self.apps.get(namespace, {}).get(app_id)

    def all_apps(self) -> list[Application]:
        return [app for apps in self.apps.values() for app in apps.values()]

    def emit(self, instruction: Instruction) -> None:
        if self.acting:
            self.outbox.append(instruction)

    def announce(self, pod: Pod, reason: str, message: str, *, warning: bool = False) -> None:
        if self.acting:
            self.emit(Announce(pod.facts, reason, message, warning))
            self.note(Kind.POD_NOTICE, pod, detail=message)

    def note(self, kind: Kind, pod: Pod, node: str = "", detail: object = None) -> None:
        if pod.stand_in:
            return
        app = pod.app
        queue = app.queue.path if app and app.queue else ""
        app_id = app.id if app else ""
        entry = Entry(self.now, kind, queue, pod.facts.namespace, app_id, pod.facts, node or pod.node, detail)
        if pod.stage is not Stage.BOUND:
            pod.story = [*pod.story[1 - STORY_LENGTH :], entry] if pod.story else [entry]
        self.journal.note(entry)

    def note_queue(self, kind: Kind, queue: Queue, detail: object) -> None:
        self.journal.note(Entry(self.now, kind, queue.path, detail=detail))
