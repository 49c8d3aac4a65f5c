"""An API server in memory: it stores pods, carries out the core's instructions and reports each outcome.

Every call takes no time, and the watch shows each write at once. The simulator and the core's tests each add
their own kubelets and controllers, by extending the methods that write.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from itertools import count
from typing import Any

from app.core.engine import Engine
from app.model import instructions as do
from app.model import names
from app.model.devices import DeviceClaimFacts
from app.model.gang import GangOutcome, parse_evicted
from app.model.pod import GangMarks, PodFacts


class ApiServer(ABC):
    engine: Engine

    def __init__(self, now: float) -> None:
        self.now = now
        self.pods: dict[str, PodFacts] = {}  # by `key`
        self._placeholder_names: set[str] = set()
        self._versions = count(1)

    @abstractmethod
    def key(self, pod: PodFacts) -> str:
        """What the pod is stored under."""

    @abstractmethod
    def new_uid(self, name: str) -> str: ...

    @abstractmethod
    def evict(self, key: str) -> None:
        """Begin the graceful deletion of a pod whose eviction was accepted."""

    def eviction_objection(self, pod: PodFacts) -> str:
        """Why the Eviction API would refuse, if it would."""
        return ""

    def deallocate(self, claim: DeviceClaimFacts) -> None:
        self.engine.seen(replace(claim, allocation=None, version=""), self.now)

    def create(self, pod: PodFacts) -> None:
        if pod.gang.placeholder:
            self._placeholder_names.add(pod.full_name)
        self.engine.pod_seen(self._write(pod), self.now)

    def change(self, key: str, /, **facts: Any) -> PodFacts:
        pod = self._write(self.pods[key], **facts)
        self.engine.pod_seen(pod, self.now)
        return pod

    def remove(self, key: str) -> None:
        pod = self.pods.pop(key)
        if pod.gang.placeholder:
            self._placeholder_names.discard(pod.full_name)
        self.engine.pod_gone(pod.uid, self.now)

    def fail(self, key: str, reason: str) -> None:
        """A pod in phase Failed leaves the watch, as a deleted one does."""
        self.remove(key)

    def apply_binding(self, bind: do.Bind) -> bool:
        """Store a Binding if its preconditions hold, and tell nobody."""
        pod = self.pods.get(self.key(bind.pod))
        if pod is None or pod.node_name or (pod.uid, pod.version) != (bind.pod.uid, bind.pod.version):
            return False
        marks = pod.gang._replace(outcome=bind.gang_outcome) if bind.gang_outcome else pod.gang
        if bind.gang_topology:
            marks = marks._replace(topology=bind.gang_topology._replace(needs_levels=True))
        self._write(
            pod,
            node_name=bind.node,
            receipt=bind.receipt,
            gang=marks,
            failed_attempt=None,
            shown=False,
            started=self.now,
            running=True,
        )
        return True

    def bind(self, key: str, bind: do.Bind) -> bool:
        """Post a Binding, and report the outcome. Returns whether it was stored."""
        if not self.apply_binding(bind):
            self.engine.bind_conflicted(self.pods[key], self.now)
            return False
        self.engine.bind_succeeded(bind.pod.uid, self.now)
        self.engine.pod_seen(self.pods[key], self.now)
        return True

    def carry_out(self, instruction: do.Instruction) -> None:
        match instruction:
            case do.AnswerBind() | do.AdmitPodGroup() | do.Announce():
                pass  # for the scheduler, for operators, and for people
            case do.Deallocate(claim):
                self.deallocate(claim)
            case do.CatchUp(at):
                self.engine.caught_up(at, self.now)
            case do.CreatePlaceholder(pod, _, spec):
                if pod.full_name not in self._placeholder_names:
                    marks = pod.gang._replace(spec=spec)
                    self.create(pod._replace(uid=self.new_uid(pod.name), created=self.now, gang=marks))
            case _:
                key = self.key(instruction.pod)
                if key in self.pods and self.pods[key].uid == instruction.pod.uid:
                    self._act_on(key, instruction)
                else:
                    self.engine.pod_gone(instruction.pod.uid, self.now)

    def _act_on(self, key: str, instruction: do.Instruction) -> None:
        pod = self.pods[key]
        match instruction:
            case do.Bind():
                self.bind(key, instruction)
            case do.Wake(_, node):
                self.change(key, woken=True, nominated_node=node or pod.nominated_node)
            case do.Ungate():
                self.change(key, gated=False)
            case do.Show(_, refusal) if pod.gated:
                self.change(key, shown=refusal is not None)
            case do.Nominate(_, node):
                self.change(key, nominated_node=node)
            case do.Fence():
                self.engine.fenced(self.change(key), self.now)
            case do.Annotate(_, annotations):
                self.change(key, gang=_annotated(pod.gang, annotations))
            case do.WriteReceipt(_, receipt):
                self.change(key, receipt=receipt)
            case do.Evict() if objection := self.eviction_objection(pod):
                self.engine.eviction_refused(pod.uid, objection, self.now)
            case do.Evict():
                self.engine.eviction_accepted(pod.uid, self.now)
                self.evict(key)
            case do.DeletePlaceholder():
                self.remove(key)
            case do.FailPod(_, reason):
                self.fail(key, reason)

    def _write(self, pod: PodFacts, **facts: Any) -> PodFacts:
        pod = self.pods[self.key(pod)] = pod._replace(version=str(next(self._versions)), **facts)
        return pod


def _annotated(marks: GangMarks, annotations: Mapping[str, str | None]) -> GangMarks:
    if names.GANG_DEADLINE in annotations:
        deadline = annotations[names.GANG_DEADLINE]
        marks = marks._replace(deadline=float(deadline) if deadline else None)
    if names.GANG_OUTCOME in annotations:
        outcome = annotations[names.GANG_OUTCOME]
        marks = marks._replace(outcome=GangOutcome(outcome) if outcome else None)
    if names.GANG_EVICTED in annotations:
        marks = marks._replace(evicted=parse_evicted(annotations[names.GANG_EVICTED]))
    return marks
