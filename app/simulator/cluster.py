"""The kubelets and the workload controllers, around the API server.

It keeps only the pods that exist, so that a long trace costs no more memory than a short one.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import count

from app.core.base.timers import Timers
from app.core.engine import Engine
from app.core.views import Cause, Entry, Eviction, Kind
from app.model import instructions as do
from app.model.cluster import NamespaceFacts
from app.model.counts import Counts, Groups
from app.model.pod import PodFacts
from app.model.resources import Resources
from app.simulator.api_server import ApiServer
from app.simulator.claims import ClaimController
from app.simulator.disruption import DisruptionController
from app.simulator.owner_status import OwnerStatus
from app.simulator.recorder import Recorder
from app.simulator.result import NO_QUEUE, JobTimes, Victim
from app.simulator.scenario import Job, Scenario


@dataclass(slots=True, eq=False)
class Controller:
    job: Job
    remaining: int  # completions
    active: int = 0
    created: int = 0
    existing: int = 0  # pods, terminating ones too
    started: float | None = None  # seconds after the start


@dataclass(slots=True, eq=False)
class LivePod:
    """What the simulator knows of a pod beside its facts."""

    uid: str
    controller: Controller | None  # None for a placeholder
    queue: str = NO_QUEUE
    started: float | None = None
    ends: bool = False  # by itself, or because it is terminating
    eviction: Eviction | None = None  # as the core has announced it
    charge: Resources = field(default_factory=dict)  # as recorded, while it runs
    ran_at_change: bool = False


class Cluster(ApiServer):
    def __init__(self, engine: Engine, scenario: Scenario, on_created: Callable[[str], None]) -> None:
        super().__init__(scenario.start)
        self.engine = engine
        self.start = scenario.start
        self.agenda = Timers()
        self.live: dict[str, LivePod] = {}  # by UID
        self.recorder = Recorder(engine.view.queues.get)
        self.budgets = DisruptionController(scenario.budgets)
        self._claims = ClaimController(engine, scenario.objects)
        self._running_with: Groups[str, LivePod] = Groups()  # by the name of a device claim
        self.ending = 0  # pods whose end is on the agenda
        self.completed = self.departures = 0
        self.evictions_in_a_row = 0  # since a pod last arrived or completed
        self.running_priorities: Counts[int] = Counts()
        self.victims_of_change: list[Victim] = []
        self.on_job: Callable[[JobTimes], None] | None = None  # hears of each job once it has no pods left
        self._owners = OwnerStatus(engine, scenario.objects)
        self._on_created = on_created
        self._serials = count(1)
        engine.listen(self._note_eviction)

    @property
    def elapsed(self) -> float:
        return self.now - self.start

    def load(self, present: list[Job], bound_at: Mapping[str, float]) -> None:
        """Show the engine the pods that exist at the start, as its first listing would."""
        for job in present:
            self._owners.add(job, self.now)
            self._store(job.template)
        self.engine.synced(self.now)
        while not self.engine.ready:
            self.engine.work(self.now)
        for job in present:
            controller = None if job.template.gang.placeholder else Controller(job, 1, active=1, created=1)
            pod = self._track(job.template, controller)
            if job.template.uid in bound_at:
                self.engine.set_bound_since(job.template.uid, bound_at[job.template.uid])
            if job.template.deleted_at is not None and pod.started is not None:
                if controller:
                    controller.job = job._replace(replaced=False)
                self._wind_down(pod, max(self.now, job.template.deleted_at))
        self.budgets.infer_bounds()

    def submit(self, job: Job) -> None:
        self.evictions_in_a_row = 0
        self._owners.add(job, self.now)
        self._top_up(controller := Controller(job, job.completions))
        if not controller.existing:
            self._report(controller, "")

    def report_unfinished(self) -> None:
        """Call once, at the end of a run."""
        queues = {pod.controller: pod.queue for pod in self.live.values() if pod.controller}
        for controller, queue in queues.items():
            self._report(controller, queue)

    def key(self, pod: PodFacts) -> str:
        return pod.uid  # the rows of a trace may share a name

    def new_uid(self, name: str) -> str:
        return f"{next(self._serials):09}"

    def carry_out(self, instruction: do.Instruction) -> None:
        # The scheduler hears a wake directly, and no restart will read a receipt.
        if not isinstance(instruction, do.Wake | do.WriteReceipt):
            super().carry_out(instruction)

    def create(self, pod: PodFacts, controller: Controller | None = None) -> None:
        self._store(pod)
        self._track(pod, controller)

    def bind(self, key: str, bind: do.Bind) -> bool:
        if stored := super().bind(key, bind):
            self._start(self.live[key])
        return stored

    def place(self, uid: str, node: str) -> None:
        """Bind a pod as another scheduler does, without asking Usher."""
        self.change(uid, node_name=node, running=True)
        self._start(self.live[uid])

    def eviction_objection(self, pod: PodFacts) -> str:
        return self.budgets.objection(pod) if pod.deleted_at is None else ""

    def evict(self, key: str, preemptor: str = "") -> None:
        """`preemptor` names the pod in no queue that the scheduler deletes this one for."""
        facts, pod = self.pods[key], self.live[key]
        controller = pod.controller
        if facts.deleted_at is not None:
            return
        self.evictions_in_a_row += 1
        if controller:
            message = f"evicted to make room for {preemptor}, which has a higher priority"
            cause, _, message = pod.eviction or (Cause.PRIORITY, preemptor, message)
            at = round(self.elapsed, 3)
            victim = Victim(at, facts.full_name, facts.uid, pod.queue, facts.node_name, cause.value, message)
            self.recorder.evicted(victim, self.now - (pod.started or self.now))
            if pod.ran_at_change:
                self.victims_of_change.append(victim)
        gone_at = self.now + (controller.job.grace if controller else 0)
        self.change(key, deleted_at=gone_at)
        self._wind_down(pod, gone_at)
        if controller and controller.job.replaced_early:
            self._replace(controller)

    def fail(self, key: str, reason: str) -> None:
        self.refile(pod := self.live[key])
        self.recorder.meters[pod.queue].failed += 1
        super().fail(key, reason)
        self._count_out(pod)

    def remove(self, key: str) -> None:
        facts, pod = self.pods[key], self.live.pop(key)
        self.ending -= pod.ends
        self.departures += 1
        if facts.deleted_at is None:
            self.budgets.count(facts, expected=-1, healthy=-(pod.started is not None))
        if pod.started is not None:
            self._count_running(pod, -1)
        elif pod.controller:
            self.recorder.count_waiting(pod.queue, -1, self.elapsed)
        super().remove(key)
        self._claims.pod_gone(key, self.now)
        for entry in facts.device_claims:  # another pod may now pay for the claim
            for other in self._running_with.get(entry.claim, ()):
                self.recount(other)

    def recount(self, pod: LivePod) -> None:
        """Record a running pod's charge anew, if it has changed."""
        if pod.started is not None and (charge := self.engine.view.pods[pod.uid].charge) != pod.charge:
            self.recorder.count_usage(pod.queue, pod.charge, -1, self.elapsed)
            self.recorder.count_usage(pod.queue, charge, 1, self.elapsed)
            pod.charge = charge

    def refile(self, pod: LivePod) -> None:
        """A waiting pod moves to another queue when the placement rules change."""
        if pod.started is None and (queue := self._queue_of(pod.uid)) != pod.queue:
            for path, sign in ((pod.queue, -1), (queue, 1)) if pod.controller else ():
                self.recorder.count_waiting(path, sign, self.elapsed)
                self.recorder.meters[path].pods += sign
            pod.queue = queue

    def _top_up(self, controller: Controller) -> None:
        job = controller.job
        template = job.template if job.duration is not None else job.template._replace(endless=True)
        while controller.active < min(job.parallelism, controller.remaining):
            alone = job.completions == 1 and not controller.created
            name = template.name if alone else f"{template.name}-{controller.created}"
            controller.active += 1
            controller.created += 1
            self.create(template._replace(uid=self.new_uid(name), name=name, created=self.now), controller)

    def _replace(self, controller: Controller) -> None:
        job = controller.job
        if job.replaced:
            marks = job.template.gang._replace(deadline=None, outcome=None, evicted=None)
            fresh = job.template._replace(node_name="", receipt=None, running=False, gang=marks)
            controller.job = job._replace(template=fresh)
            controller.active -= 1
            self._top_up(controller)

    def _store(self, facts: PodFacts) -> None:
        if facts.namespace not in self.engine.view.namespaces:
            labels = {"kubernetes.io/metadata.name": facts.namespace}
            self.engine.seen(NamespaceFacts(facts.namespace, labels), self.now)
        super().create(self._claims.with_claims(facts, self.now) if facts.device_claims else facts)

    def _track(self, facts: PodFacts, controller: Controller | None) -> LivePod:
        pod = self.live[facts.uid] = LivePod(facts.uid, controller, self._queue_of(facts.uid))
        self.budgets.count(facts, expected=1)
        if controller:
            self.recorder.meters[pod.queue].pods += 1
            controller.existing += 1
        if facts.node_name:
            self._run(pod)
            return pod
        if controller:
            self.recorder.count_waiting(pod.queue, 1, self.elapsed)
        self._on_created(facts.uid)
        return pod

    def _start(self, pod: LivePod) -> None:
        self.refile(pod)
        if pod.controller:
            self.recorder.count_waiting(pod.queue, -1, self.elapsed)
            self.recorder.meters[pod.queue].waits.add(max(0.0, self.now - self.pods[pod.uid].created))
        self._run(pod)

    def _run(self, pod: LivePod) -> None:
        pod.started = self.now
        if pod.controller and pod.controller.started is None:
            pod.controller.started = self.elapsed
        self._count_running(pod, 1)
        self.budgets.count(self.pods[pod.uid], healthy=1)
        if pod.controller and pod.controller.job.duration is not None:
            self._expect_end(pod, self.now + pod.controller.job.duration, self._complete)

    def _wind_down(self, pod: LivePod, gone_at: float) -> None:
        self.budgets.count(self.pods[pod.uid], expected=-1, healthy=-1)
        self._expect_end(pod, gone_at, self._finish_deletion)

    def _expect_end(self, pod: LivePod, when: float, end: Callable[[LivePod], None]) -> None:
        self.ending += not pod.ends
        pod.ends = True
        self.agenda.at(when, end, pod)

    def _complete(self, pod: LivePod) -> None:
        if pod.controller and pod.uid in self.pods and self.pods[pod.uid].deleted_at is None:
            self.evictions_in_a_row = 0
            self.recorder.meters[pod.queue].completed += 1
            self.completed += 1
            pod.controller.remaining -= 1
            pod.controller.active -= 1
            self.remove(pod.uid)
            self._owners.pod_completed(pod.controller.job, self.now)
            self._top_up(pod.controller)
            self._count_out(pod)

    def _finish_deletion(self, pod: LivePod) -> None:
        if pod.uid in self.pods:
            self.remove(pod.uid)
            if pod.controller and not pod.controller.job.replaced_early:
                self._replace(pod.controller)
            self._count_out(pod)

    def _count_out(self, pod: LivePod) -> None:
        """Call once the pod is gone and whatever follows it has been created."""
        if controller := pod.controller:
            controller.existing -= 1
            if not controller.existing:
                self._owners.ended(controller.job, self.now)
                self._report(controller, pod.queue)

    def _report(self, controller: Controller, queue: str) -> None:
        if self.on_job:
            job, started = controller.job, controller.started
            end = None if controller.remaining or started is None else self.elapsed
            self.on_job(JobTimes(job.template.name, queue, job.arrival, started, end))

    def _count_running(self, pod: LivePod, sign: int) -> None:
        if sign > 0:
            pod.charge = self.engine.view.pods[pod.uid].charge
        self.recorder.count_usage(pod.queue, pod.charge, sign, self.elapsed)
        for entry in self.pods[pod.uid].device_claims:
            (self._running_with.add if sign > 0 else self._running_with.discard)(entry.claim, pod)
        self.recorder.meters[pod.queue].running += sign if pod.controller else 0
        self.running_priorities.change(self.pods[pod.uid].priority, sign)

    def _queue_of(self, uid: str) -> str:
        record = self.engine.view.pods.get(uid)
        return record.app.queue.path if record and record.app and record.app.queue else NO_QUEUE

    def _note_eviction(self, entry: Entry) -> None:
        if entry.kind is Kind.POD_EVICTED and entry.pod and isinstance(entry.detail, Eviction):
            self.live[entry.pod.uid].eviction = entry.detail
