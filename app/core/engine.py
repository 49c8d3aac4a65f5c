"""The core's face. Events come in with the time, `work` does what is due, and instructions come out."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial

from app.config.partition import Partition
from app.core.books import registry, totals
from app.core.books.parts import EngineOptions
from app.core.books.state import State
from app.core.gangs import assembly, pod_groups
from app.core.holds import binding
from app.core.intake import (
    applications,
    bound_pods,
    cluster_changes,
    leadership,
    pod_changes,
    reconciling,
    unwatched_pods,
)
from app.core.preemption import evictions
from app.core.records.pod import Pod, Stage
from app.core.run import gates, loop, webhooks
from app.core.run.admission import Admission
from app.core.run.audit import audit
from app.core.run.pending_events import PendingEvents
from app.core.seating.screening import RoomScreen
from app.core.views import ClusterView, Entry
from app.model.cluster import ClusterFacts, NodeFacts
from app.model.instructions import Instruction
from app.model.memory import Memory
from app.model.owners import ObjectName
from app.model.pod import PodFacts
from app.model.refusals import NotActing, PodNotFound
from app.model.webhooks import Verdict

__all__ = ["Admission", "Engine", "StateDrift"]

WEBHOOK_STEPS = 20  # of allocation, run by a webhook whose pod has no hold yet


class StateDrift(AssertionError):
    """A total differs from the records beneath it."""


class Engine:
    def __init__(
        self,
        partition: Partition,
        scheduler_names: Collection[str],
        now: float,
        *,
        gangs_enabled: bool = True,
        unique_app_ids: bool = False,
        own_pods_only: bool = False,
        explains: bool = True,
    ) -> None:
        options = EngineOptions(frozenset(scheduler_names), gangs_enabled, unique_app_ids, own_pods_only)
        self.state = State(partition, options, now)
        self.state.waitlist.screen_with(partial(RoomScreen, self.state))
        self.view = ClusterView(self.state)
        self._pending_events = (
            PendingEvents(self.state) if explains else None
        )  # a simulation has nobody to tell
        self._listed: dict[str, PodFacts] = {}  # kept until all are in, to be taken oldest first
        self._synced = False
        self._memory = Memory(0.0)
        cluster_changes.configure(self.state, partition)

    @property
    def ready(self) -> bool:
        return self.state.status.ready

    @property
    def acting(self) -> bool:
        return self.state.acting

    @property
    def tries(self) -> int:
        """How many times an ask has been tried, granted or not: the measure of the loop's work."""
        return self.state.tries

    def listen(self, listener: Callable[[Entry], None]) -> None:
        """Have it called with each journal entry from now on. It may read the view, and call nothing else."""
        self.state.journal.listeners.append(listener)

    # What the watches show

    def configure(self, partition: Partition, now: float) -> None:
        cluster_changes.configure(self._at(now), partition)

    def seen(self, facts: ClusterFacts, now: float) -> None:
        cluster_changes.seen(self._at(now), facts)

    def gone(self, facts: ClusterFacts, now: float) -> None:
        cluster_changes.gone(self._at(now), facts)

    def pod_seen(self, facts: PodFacts, now: float) -> None:
        unwatched_pods.shown(self.state, facts.uid)
        if not self._synced or facts.uid in self._listed:
            self._listed[facts.uid] = facts
            return
        pod = self.state.books.pods.get(facts.uid)
        ran_ahead = pod and facts.may_preempt and not pod.facts.may_preempt  # see `_take_in`
        pod_changes.pod_seen(self._at(now), facts)
        if ran_ahead and pod and pod.ask:
            totals.relane(self.state, pod.ask)

    def pod_gone(self, uid: str, now: float) -> None:
        self._listed.pop(uid, None)
        unwatched_pods.shown(self.state, uid)
        pod_changes.pod_gone(self._at(now), uid)
        if uid in self.state.evictions.in_flight:
            self.state.timers.at(now + evictions.OUTCOME_LAG, evictions.vanished, self.state, uid)

    def pod_uids(self) -> list[str]:
        return [*self.state.books.pods, *self._listed]

    def synced(self, now: float) -> None:
        if not self._synced:
            self._synced = True
            # Charged pods come first, so that each application is found in the queue that it ran in.
            order = sorted(
                self._listed.values(),
                key=lambda pod: (pod.gang.placeholder, pod.receipt is None, pod.created, pod.name),
            )
            # Unlike a generator, a map goes on after an exception: one bad pod cannot keep Usher unready.
            self._at(now).jobs.before_grants(map(self._replay, order))
            self.state.jobs.before_grants(leadership.recall(self.state, self._memory))
            self.state.jobs.before_grants(leadership.become_ready(self.state))

    def recall(self, memory: Memory, now: float) -> None:
        """Go on from what another process saved. Before `synced`, it counts for the very first grant."""
        if self._synced:
            self._at(now).jobs.before_grants(leadership.recall(self.state, memory))
        else:
            self._memory = memory

    def set_leading(self, leading: bool, now: float) -> None:
        leadership.set_leading(self._at(now), leading)

    def set_stale(self, stale: bool, now: float) -> None:
        leadership.set_stale(self._at(now), stale)

    def set_bound_since(self, uid: str, moment: float) -> None:
        """Say when a listed pod was bound, as a snapshot can."""
        registry.set_bound_since(self.state, self.state.books.pods[uid], moment)

    # Webhooks

    def filter(self, pod: PodFacts, nodes: Sequence[str], now: float) -> Verdict:
        state = self._at(now)
        if not state.acting:
            return Verdict([], NotActing(standby=state.status.ready))
        record = self._take_in(pod)
        if record is None:
            return Verdict([], PodNotFound(pod.full_name))
        if nodes:
            webhooks.note_offer(state, record)
        self._catch_up(record)
        return webhooks.filter_nodes(state, record, nodes)

    def prioritize(self, pod: PodFacts, nodes: Sequence[str]) -> list[int]:
        record = self.state.books.pods.get(pod.uid)
        if record is None or record.app is None or not record.has_hold:
            return [0] * len(nodes)
        return webhooks.scores(self.state, record, nodes)

    def bind(self, uid: str, node: str, now: float) -> None:
        state = self._at(now)
        if not state.acting:
            state.answer_bind(uid, NotActing(standby=state.status.ready))
        elif pod := state.books.pods.get(uid):
            webhooks.bind(state, pod, node)
        else:
            state.answer_bind(uid, PodNotFound(uid))

    def preempt(
        self, pod: PodFacts, proposals: Mapping[str, Sequence[str]], now: float
    ) -> dict[str, list[str]]:
        record = self._take_in(pod) if self._at(now).acting else None
        if record is None:
            return {}
        self._catch_up(record)
        return webhooks.preempt(self.state, record, proposals)

    def would_wait(self, pod: PodFacts, now: float) -> bool:
        return gates.would_wait(self._at(now), pod)

    # Outcomes of instructions

    def bind_succeeded(self, uid: str, now: float) -> None:
        if pod := self._binding(uid, now):
            bound_pods.mark_bound(self.state, pod, pod.node, waited=now - pod.since)

    def bind_conflicted(self, fresh: PodFacts, now: float) -> None:
        if self._binding(fresh.uid, now):
            pod_changes.pod_seen(self.state, fresh)
        if pod := self._binding(fresh.uid, now):
            binding.conflicted(self.state, pod)

    def bind_failed(self, uid: str, problem: str, now: float) -> None:
        if pod := self._binding(uid, now):
            binding.failed(self.state, pod, problem)

    def bind_unknown(self, uid: str, problem: str, now: float) -> None:
        if pod := self._binding(uid, now):
            binding.unknown(self.state, pod, problem)

    def fenced(self, fresh: PodFacts, now: float) -> None:
        state = self._at(now)
        if fresh.uid in state.books.pods and state.books.pods[fresh.uid].stage is not Stage.BOUND:
            pod_changes.pod_seen(state, fresh)
        if (pod := state.books.pods.get(fresh.uid)) and pod.stage is not Stage.BOUND:
            binding.fenced(state, pod)

    def caught_up(self, to: float, now: float) -> None:
        unwatched_pods.caught_up(self._at(now), to)
        evictions.caught_up(self.state, to)

    def awaits_admission(self, group: ObjectName) -> bool:
        return pod_groups.awaits_admission(self.state, group)

    def wants_eviction(self, uid: str) -> bool:
        """Whether the plan that asked for this eviction still stands."""
        return evictions.is_wanted(self.state, uid)

    def eviction_accepted(self, uid: str, now: float) -> None:
        evictions.accepted(self._at(now), uid)

    def eviction_refused(self, uid: str, problem: str, now: float) -> None:
        evictions.refused(self._at(now), uid, problem)

    def placeholder_failed(self, stand_in_uid: str, problem: str, now: float) -> None:
        state = self._at(now)
        pod = state.books.stand_ins.get(stand_in_uid)
        if pod and pod.stand_in and (gang := pod.gang) and state.acting:
            assembly.creation_failed(state, gang, pod, pod.stand_in, problem)
            applications.update_state(state, gang.app)

    # Running

    def work(self, now: float, steps: int = 100) -> bool:
        """Do a slice of what is due. Returns whether more is waiting."""
        state = self._at(now)
        if self._pending_events:
            self._pending_events.keep_ticking()
        return loop.work(state, steps)

    def next_deadline(self) -> float | None:
        return self.state.timers.next_deadline

    def take_instructions(self) -> list[Instruction]:
        return self.state.take_instructions()

    def audit(self, repair: bool) -> Iterator[str | None]:
        return audit(self.state, repair=repair)

    def pod_drift(self, uid: str, watched: PodFacts | None) -> str:
        return reconciling.pod_drift(self.state, uid, watched)

    def repair_pod(self, uid: str, watched: PodFacts | None, now: float) -> None:
        reconciling.repair_pod(self._at(now), uid, watched)

    def node_drift(self, watched: Sequence[ClusterFacts]) -> tuple[list[NodeFacts], list[NodeFacts]]:
        return reconciling.node_drift(self.state, watched)

    def validate_state(self) -> None:
        if findings := [finding for finding in self.audit(repair=False) if finding]:
            raise StateDrift("; ".join(findings))

    def _at(self, now: float) -> State:
        self.state.now = now
        return self.state

    def _binding(self, uid: str, now: float) -> Pod | None:
        pod = self._at(now).books.pods.get(uid)
        return pod if pod and pod.stage is Stage.BINDING else None

    def _take_in(self, facts: PodFacts) -> Pod | None:
        """A webhook can outrun the watch, or lag behind it with a pod that is gone."""
        state = self.state
        if (
            facts.uid not in state.books.pods
            and facts.uid not in state.books.tombstones
            and not facts.node_name
        ):
            unwatched_pods.take_in(state, facts)
        pod = state.books.pods.get(facts.uid)
        if pod and pod.facts.other_gates and not facts.other_gates:
            pod_changes.pod_seen(state, facts)
            pod = state.books.pods.get(facts.uid)
        return pod

    def _catch_up(self, pod: Pod) -> None:
        if pod.stage is Stage.WAITING and pod.is_managed and not self.state.jobs.block_grants:
            loop.allocate(self.state, WEBHOOK_STEPS)

    def _replay(self, first_seen: PodFacts) -> None:
        if facts := self._listed.pop(first_seen.uid, None):
            # A dictionary keeps its memory as it empties, so it is copied at each power of two.
            if len(self._listed).bit_count() <= 1:
                self._listed = dict(self._listed)
            pod_changes.pod_seen(self.state, facts)
