"""The stock scheduler, as far as it bears on Usher: filter, bind, and preemption by priority.

Its filters are the core's own predicates. It comes for a pod in a queue once that has a hold, as refusing the
others would change nothing. Pods that are left waiting are retried a group of equals at a time.
"""

from collections import deque
from collections.abc import Hashable, Iterator, Sequence
from itertools import islice

from app.core.base.journal import Entry, Kind
from app.core.records.pod import Pod, Stage
from app.core.views.waiting.explain import why_waiting
from app.model import instructions as do
from app.model.pod import PodFacts
from app.model.refusals import NoRoom
from app.simulator.cluster import Cluster

BACKOFF = 2.0  # the shipped `podMaxBackoffSeconds`, and the second until the scheduler next looks
SAMPLED_NODES = 100  # the least that stock scoring and stock preemption look at


class Scheduler:
    def __init__(self, cluster: Cluster, active: dict[str, None]) -> None:
        self._cluster, self._engine, self._state = cluster, cluster.engine, cluster.engine.state
        self._active = active  # by UID
        self._at_bind: set[str] = set()
        self._refused: dict[Hashable, dict[str, None]] = {}
        self._group_of: dict[str, Hashable] = {}
        self._untried: dict[Hashable, None] = {}  # groups with a newcomer
        self._nominees: dict[str, list[str]] = {}  # pods in no queue, with their victims
        self._departures_seen, self._retry_due = 0, False
        self._state.journal.listeners.append(self._follow)

    def hear(self, instruction: do.Instruction) -> None:
        if isinstance(instruction, do.Wake | do.Ungate):
            self._activate(instruction.pod.uid)
        elif isinstance(instruction, do.AnswerBind):
            self._at_bind.discard(instruction.uid)
            if instruction.refusal:
                self._cluster.agenda.at(self._cluster.now + BACKOFF, self._activate, instruction.uid)

    def place_nominees(self) -> None:
        """The room that a pod's victims leave is that pod's, so this comes before Usher's next grant."""
        for uid, victims in list(self._nominees.items()):
            if not any(victim in self._cluster.pods for victim in victims):
                del self._nominees[uid]
                self._attempt(uid)

    def step(self) -> bool:
        """Returns whether there was anything to do."""
        if self._active:
            batch = list(self._active)
            self._active.clear()
            for uid in batch:
                self._attempt(uid)
            return True
        if self._refused and not self._retry_due and self._departures_seen != self._cluster.departures:
            self._retry_due = True
            self._cluster.agenda.at(self._cluster.now + BACKOFF, self._retry_all)
        while self._untried:
            key = next(iter(self._untried))
            if key in self._refused and self._retry(self._state.books.pods[next(iter(self._refused[key]))]):
                return True
            del self._untried[key]
        return False

    def _activate(self, uid: str) -> None:
        self._active[uid] = None

    def _follow(self, entry: Entry) -> None:
        if entry.pod and entry.kind in (Kind.POD_HELD, Kind.POD_ENDED, Kind.POD_REVOKED, Kind.POD_LAPSED):
            self._forget(entry.pod.uid)
            self._activate(entry.pod.uid)

    def _attempt(self, uid: str) -> None:
        pod = self._state.books.pods.get(uid)
        if pod is None or pod.stage is Stage.BOUND or uid in self._at_bind or uid in self._nominees:
            return
        if pod.facts.gated or pod.facts.other_gates:
            return
        self._forget(uid)
        if pod.has_hold:
            spreads = self._state.nodes.spreads_by_default(pod.facts)
            sample = islice(self._state.nodes.fitting(pod.facts), SAMPLED_NODES) if spreads else ()
            self._send(pod.facts, list(dict.fromkeys([pod.node, *sample])))
        elif not (not pod.is_managed and self._place_unmanaged(pod.facts)) and not pod.is_placeholder:
            self._set_aside(pod)

    def _send(self, facts: PodFacts, nodes: list[str]) -> bool:
        passed = self._engine.filter(facts, nodes, self._cluster.now).passed
        if passed:
            self._at_bind.add(facts.uid)
            self._engine.bind(facts.uid, self._choose(facts, passed), self._cluster.now)
        return bool(passed)

    def _choose(self, facts: PodFacts, nodes: Sequence[str]) -> str:
        """In place of scoring: the first node or, for a pod that spreads, the first with fewest peers."""
        if len(nodes) == 1 or not self._state.nodes.spreads_by_default(facts):
            return nodes[0]

        def alike(node: str) -> int:
            return sum(
                other.facts.labels == facts.labels and other.facts.namespace == facts.namespace
                for other in self._state.books.on_node.get(node, ())
                if not other.has_hold
            )

        return next((node for node in nodes if not alike(node)), None) or min(nodes, key=alike)

    def _place_unmanaged(self, facts: PodFacts) -> bool:
        if self._state.nodes.obstacle(facts):
            return False
        deque(self._state.nodes.count_neighbours([facts]), maxlen=0)  # the stock scheduler leaves none out
        nodes = list(islice(self._state.nodes.fitting(facts), SAMPLED_NODES))
        if nodes and facts.scheduler_name not in self._state.options.scheduler_names:
            self._cluster.place(facts.uid, nodes[0])
            return True
        return bool(nodes) and self._send(facts, nodes)

    def _set_aside(self, pod: Pod) -> None:
        facts, app = pod.facts, pod.app
        if not (facts.may_preempt or not pod.is_managed):
            return
        whose = (pod.awaited_gang or app.accounts) if app else facts.scheduler_name
        key = (whose, facts.priority, facts.may_preempt, self._state.waitlist.own_shape(facts))
        if key not in self._refused:
            self._untried[key] = None
        self._refused.setdefault(key, {})[facts.uid] = None
        self._group_of[facts.uid] = key

    def _forget(self, uid: str) -> None:
        if (key := self._group_of.pop(uid, None)) is not None:
            del self._refused[key][uid]
            if not self._refused[key]:
                del self._refused[key]

    def _retry_all(self) -> None:
        self._retry_due, self._departures_seen = False, self._cluster.departures
        self._untried = dict.fromkeys(self._refused)

    def _retry(self, pod: Pod) -> bool:
        """Returns whether the pod got somewhere, and so left its group."""
        facts = pod.facts
        if not ((not pod.is_managed and self._place_unmanaged(facts)) or self._preempt(pod)):
            return False
        self._forget(facts.uid)
        return True

    def _preempt(self, pod: Pod) -> bool:
        facts, cluster = pod.facts, self._cluster
        if not facts.may_preempt or facts.priority <= min(cluster.running_priorities, default=facts.priority):
            return False
        if pod.is_managed and not isinstance(why_waiting(self._state, pod), NoRoom):
            return False  # Usher would veto, or has a plan for it
        with self._state.nodes.flavors.trying(facts, None):  # the stock scheduler knows no flavors
            candidates = dict(islice(self._candidates(facts), SAMPLED_NODES))
        if not candidates:
            return False
        if not pod.is_managed:  # for any other pod, Usher picks the victims from the candidates
            candidates = {node: self._needed(facts, node, lower) for node, lower in candidates.items()}
        proposals = {node: [other.uid for other in others] for node, others in candidates.items() if others}
        if facts.scheduler_name in self._state.options.scheduler_names:
            proposals = self._engine.preempt(facts, proposals, cluster.now)
        if not proposals:
            return pod.ask is not None and pod.ask.plan is not None
        victims = min(proposals.values(), key=self._harm)
        if not pod.is_managed:
            self._nominees[facts.uid] = victims
        for uid in victims:
            cluster.evict(uid, facts.full_name)
        return True

    def _candidates(self, facts: PodFacts) -> Iterator[tuple[str, list[PodFacts]]]:
        """Each node on which the pod would fit without the pods of a lower priority, and those pods."""
        cache = self._state.nodes
        for node in cache.closest(facts):
            lower = [
                other.facts
                for other in self._state.books.on_node.get(node, ())
                if other.facts.priority < facts.priority and other.stage is Stage.BOUND and not other.leaving
            ]
            if lower and cache.check(facts, node, without=lower) is None:
                yield node, lower

    def _needed(self, facts: PodFacts, node: str, lower: list[PodFacts]) -> list[PodFacts]:
        """Spare as many as can be, the most important first."""
        victims = lower
        for spared in sorted(lower, key=lambda other: (-other.priority, other.created)):
            others = [victim for victim in victims if victim is not spared]
            if self._state.nodes.check(facts, node, without=others) is None:
                victims = others
        return victims

    def _harm(self, victims: list[str]) -> tuple[int, int]:
        return max(self._cluster.pods[uid].priority for uid in victims), len(victims)
