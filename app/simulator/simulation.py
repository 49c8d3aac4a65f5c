"""The virtual clock: do all that is due, then jump to whatever comes next.

The core retries some things for ever, so an empty agenda does not mark the end. A run ends once nothing is
left to arrive or to finish, and every delay and time-out in force has passed without a change.
"""

import heapq
import math
from collections import Counter
from collections.abc import Callable
from itertools import chain
from typing import NamedTuple

from app.config.partition import Partition
from app.core.engine import Engine
from app.model.memory import Memory
from app.model.pod import PodFacts
from app.model.wording import describe
from app.simulator.claims import unallocated
from app.simulator.cluster import Cluster, LivePod
from app.simulator.measures import interval
from app.simulator.recorder import in_units, rounded
from app.simulator.result import Comparison, Ended, JobTimes, Moved, Result, Unstarted, Victim
from app.simulator.scenario import Scenario
from app.simulator.scheduler import Scheduler

PATIENCE = 900.0  # on top of configured delays: longer than any back-off in the core
LONGEST_QUIET = 30 * 24 * 3600.0
THRASHING_EVICTIONS = 100  # for each pod that exists, with none arriving or completing meanwhile
_WORK_STEPS = 1000


class QueueChange(NamedTuple):
    at: float
    partition: Partition | None  # None only notes which pods run at that time


class RunProgress(NamedTuple):
    seconds: float
    completed: int  # pods
    existing: int


class Simulation:
    def __init__(self, scenario: Scenario, change: QueueChange | None = None) -> None:
        settings, now = scenario.configuration.settings, scenario.start
        self.engine = Engine(
            scenario.configuration.partition,
            scenario.scheduler_names,
            now,
            gangs_enabled=settings.gangs_enabled,
            unique_app_ids=settings.unique_app_ids,
            explains=False,
        )
        active: dict[str, None] = {}
        self.cluster = Cluster(self.engine, scenario, active.setdefault)
        self._scheduler = Scheduler(self.cluster, active)
        self._change = change
        self.moved: Counter[tuple[str, str]] = Counter()  # waiting pods, from a removed queue to another
        self._arrivals = heapq.merge(*scenario.arrivals, key=lambda job: job.arrival)
        self._next_job = next(self._arrivals, None)
        self._horizon = 0.0
        for facts in scenario.objects:
            self.engine.seen(unallocated(facts), now)
        # A queue that the snapshot has open, and the given queues close, is closed as of the snapshot.
        known_at = now if scenario.present else 0.0
        self.engine.recall(Memory(known_at, tuple(scenario.recent_uses), tuple(scenario.closings)), now)
        self.cluster.load(scenario.present, scenario.bound_at)
        self.engine.set_leading(True, now)

    def run(
        self,
        until: float = math.inf,
        on_progress: Callable[[RunProgress], None] | None = None,
        on_job: Callable[[JobTimes], None] | None = None,
    ) -> Result:
        """`on_job` hears of every job once: as it ends, or else at the end of the run."""
        self.cluster.on_job = on_job
        result = self._run(until, on_progress)
        if on_job:
            self.cluster.report_unfinished()
            for job in chain([self._next_job] if self._next_job else [], self._arrivals):
                on_job(JobTimes(job.template.name, ""))
        return result

    def _run(self, until: float, on_progress: Callable[[RunProgress], None] | None) -> Result:
        cluster = self.cluster
        while True:
            self._do_what_is_due()
            if on_progress:
                on_progress(RunProgress(cluster.elapsed, cluster.completed, len(cluster.pods)))
            expected = min(
                cluster.start + self._next_job.arrival if self._next_job else math.inf,
                cluster.start + self._change.at if self._change else math.inf,
            )
            timers = (cluster.agenda.next_deadline, self.engine.next_deadline())
            following = min(expected, *(when or math.inf for when in timers))
            if cluster.evictions_in_a_row > THRASHING_EVICTIONS * max(1, len(cluster.pods)):
                return self._result(Ended.THRASHING, cluster.elapsed)
            if expected == math.inf and not cluster.ending and self._is_quiet_until(following):
                return self._result(self._final_state(), cluster.recorder.last_change)
            if following > cluster.start + until and (cluster.pods or expected < math.inf):
                return self._result(Ended.TIME_LIMIT, until)
            cluster.now = max(cluster.now, following)

    def _do_what_is_due(self) -> None:
        cluster, now = self.cluster, self.cluster.now
        while cluster.agenda.fire_one(now):
            pass
        self._scheduler.place_nominees()
        if self._change and cluster.start + self._change.at <= now:
            self._reconfigure(self._change.partition)
        while self._next_job and cluster.start + self._next_job.arrival <= now:
            cluster.submit(self._next_job)
            self._next_job = next(self._arrivals, None)
        self._settle()
        cluster.recorder.judge_fairness()

    def _settle(self) -> None:
        engine, cluster, scheduler = self.engine, self.cluster, self._scheduler
        while True:
            for budget in cluster.budgets.updates():
                engine.seen(budget, cluster.now)
            more = engine.work(cluster.now, _WORK_STEPS)
            instructions = engine.take_instructions()
            for instruction in instructions:
                cluster.carry_out(instruction)
                scheduler.hear(instruction)
            if not (more or instructions or scheduler.step()):
                return

    def _reconfigure(self, partition: Partition | None) -> None:
        cluster, self._change = self.cluster, None
        for pod in cluster.live.values():
            pod.ran_at_change = pod.started is not None
        if partition:
            self.engine.configure(partition, cluster.now)
            removed = {path for path, queue in self.engine.view.queues.items() if queue.draining}
            waiting = [(pod, pod.queue) for pod in self._waiting_pods() if pod.queue in removed]
            self._settle()
            for pod in cluster.live.values():
                cluster.refile(pod)
                cluster.recount(pod)
            self.moved.update((before, pod.queue) for pod, before in waiting if pod.queue != before)
        cluster.recorder.reconfigured(cluster.elapsed)

    def _is_quiet_until(self, when: float) -> bool:
        """Whether all that could still change something is over before `when`."""
        if when > self._horizon:
            view, last = self.engine.view, self.cluster.start + self.cluster.recorder.last_change
            policies = [queue.allowance.properties for queue in view.queues.values()]
            delay = max(max(policy.preemption_delay, policy.quota_preemption_delay) for policy in policies)
            deadlines = [gang.deadline or 0.0 for app in view.applications() for gang in app.gangs]
            self._horizon = min(max([last + delay, *deadlines]) + PATIENCE, last + LONGEST_QUIET)
        return when > self._horizon

    def _final_state(self) -> Ended:
        if self._waiting_pods():
            return Ended.STUCK
        return Ended.STEADY if self.cluster.pods else Ended.FINISHED

    def _waiting_pods(self) -> list[LivePod]:
        return [pod for pod in self.cluster.live.values() if pod.started is None and pod.controller]

    def _result(self, ended: Ended, seconds: float) -> Result:
        view, recorder = self.engine.view, self.cluster.recorder
        queues = recorder.results(seconds, view.capacity)
        return Result(
            ended=ended,
            seconds=round(seconds, 3),
            nodes=len(view.nodes),
            capacity={name: in_units(name, amount) for name, amount in sorted(view.capacity.items())},
            fairness=rounded(recorder.contest.index()),
            interval=interval(seconds),
            queues=queues,
            unstarted=self._unstarted(),
            evictions=recorder.victims,
        )

    def _unstarted(self) -> list[Unstarted]:
        """The waiting pods, grouped by queue and by kind of reason."""
        view = self.engine.view
        groups: dict[object, list[LivePod]] = {}
        for pod in self._waiting_pods():
            refusal = view.why_waiting(view.pods[pod.uid])
            groups.setdefault((pod.queue, type(refusal), getattr(refusal, "owner", None)), []).append(pod)
        examples = ((pods, self.cluster.pods[pods[0].uid]) for pods in groups.values())
        rows = [Unstarted(p[0].queue, len(p), facts.full_name, self._why(facts)) for p, facts in examples]
        return sorted(rows, key=lambda row: (-row.pods, row.queue))

    def _why(self, facts: PodFacts) -> str:
        view = self.engine.view
        return describe(view.why_waiting(view.pods[facts.uid]) or view.why_no_node(facts))


def compare(
    scenario: Scenario,
    change: QueueChange,
    until: float = math.inf,
    on_progress: Callable[[RunProgress], None] | None = None,
    on_job: Callable[[JobTimes], None] | None = None,
) -> Comparison:
    """Run the scenario without the change and with it. The two runs are the same up to its time.

    `on_job` hears only of the run with the change.
    """

    def run(variant: QueueChange) -> tuple[Result, dict[str, Victim], Counter[tuple[str, str]]]:
        simulation = Simulation(scenario, variant)
        result = simulation.run(until, on_progress, on_job if variant is change else None)
        return (
            result,
            {victim.uid: victim for victim in simulation.cluster.victims_of_change},
            simulation.moved,
        )

    (before, anyway, _), (after, victims, moved) = run(change._replace(partition=None)), run(change)
    return Comparison(
        change.at,
        before,
        after,
        would_evict=[victim for uid, victim in victims.items() if uid not in anyway],
        would_spare=[victim for uid, victim in anyway.items() if uid not in victims],
        would_move=[Moved(*queues, pods) for queues, pods in sorted(moved.items())],
    )
