"""Everything that the core knows, in parts. The packages above are functions over it."""

from app.config.partition import Partition
from app.core.base.effort import Effort
from app.core.base.jobs import Jobs
from app.core.base.journal import Entry, Journal, Kind
from app.core.base.timers import Timers
from app.core.books.parts import (
    Books,
    ClusterObjects,
    Deferred,
    EngineOptions,
    Evictions,
    Exposure,
    PlaceholderUse,
    ReplicaStatus,
    Reservations,
)
from app.core.nodes.cache import NodeCache
from app.core.ordering.waitlist import Waitlist
from app.core.records.asks import KnownCause
from app.core.records.pod import Pod, Stage
from app.core.records.queues.queue import Queue
from app.core.records.queues.tree import QueueTree
from app.core.records.scheduler_queue import SchedulerQueue
from app.model.devices import DeviceClaimKey
from app.model.instructions import Announce, AnswerBind, CatchUp, Instruction
from app.model.refusals import Refusal

STORY_LENGTH = 30


class State:
    def __init__(self, partition: Partition, options: EngineOptions, now: float) -> None:
        self.now = now  # written by the engine
        self.options = options
        self.timers = Timers()
        self.effort = Effort()
        self.jobs = Jobs(self.timers, self.effort)
        self.journal = Journal()
        self.deferred = Deferred()
        self._outbox: list[Instruction] = []

        # Written by `intake`.
        self.partition = partition
        self.status = ReplicaStatus()
        self.cluster = ClusterObjects()

        # These change only through their own methods.
        self.nodes = NodeCache(self.effort)
        self.tree = QueueTree(
            self.nodes.flavors.capacity, self.cluster.namespaces, self.note_queue, lambda: self.now
        )
        self.waitlist = Waitlist(self.tree.root, self.nodes, self.timers)

        self.books = Books()
        self.reservations = Reservations()
        self.evictions = Evictions()
        self.placeholder_use = PlaceholderUse()

        # Written by `holds`.
        self.scheduler_queue = SchedulerQueue()
        self.known_causes: dict[Queue | None, dict[str, KnownCause]] = {}
        self.stalled_binds: dict[Pod, None] = {}
        self.unsettled_claims: set[DeviceClaimKey] = set()
        self.shown_pods: dict[Pod, None] = {}

        # Written by `run`.
        self.tries = 0  # of asks
        self.exposure = Exposure()
        self.counting_neighbours = False

    @property
    def acting(self) -> bool:
        return self.status.ready and self.status.leading

    def take_instructions(self) -> list[Instruction]:
        instructions, self._outbox = self._outbox, []
        return instructions

    def answer_bind(self, uid: str, refusal: Refusal | None) -> None:
        """Reply to the bind webhook. Unlike `emit`, this works on standby too."""
        self._outbox.append(AnswerBind(uid, refusal))

    def ask_for_proof(self) -> None:
        """Have the watches prove that they have caught up with this moment."""
        self._outbox.append(CatchUp(self.now))

    def emit(self, instruction: Instruction) -> None:
        """Send an instruction out. On standby it is dropped."""
        if self.acting:
            self._outbox.append(instruction)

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
