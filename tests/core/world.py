"""An in-memory cluster around the engine, on a virtual clock.

To the simulator's API server it adds kubelets and a scheduler that knows only resources. Pods are named by
name, amounts of cpu are in cores, and the books are validated after every step.
"""

import json
from collections import deque
from itertools import count

from app.config.loading import load_document
from app.core.engine import Engine
from app.core.views.waiting.explain import why_waiting
from app.model import instructions as do
from app.model import names
from app.model.cluster import BudgetFacts, DaemonSetFacts, NamespaceFacts, NodeFacts
from app.model.constraints import Requirement, Selector
from app.model.gang import GangSpec, TaskGroup
from app.model.pod import FailedAttempt, GangMarks, PodFacts, Submission, User
from app.model.resources import Tally, fits_within
from app.simulator.api_server import ApiServer

START = 1_000_000.0


def cores(cpu, **others):
    return {**({"cpu": round(cpu * 1000)} if cpu else {}), **others}


def queue(name, *children, max=None, guaranteed=None, properties=None, **fields):
    """A queue of queues.yaml. An amount is a number of cores, or a map."""
    amounts = {"max": max, "guaranteed": guaranteed}
    resources = {k: v if isinstance(v, dict) else {"cpu": v} for k, v in amounts.items() if v is not None}
    parts = {"queues": list(children), "resources": resources, "properties": properties}
    return {"name": name, **{key: value for key, value in parts.items() if value}, **fields}


def partition(*queues, root=None, **fields):
    top = queue("root", *queues, **{"submitacl": "*", **(root or {})})
    return load_document(
        json.dumps({"partitions": [{"name": "default", "queues": [top], **fields}]})
    ).partition


def gang_of(timeout=900.0, hard=False, **groups):
    """`gang_of(workers=(4, 2))` is four workers of two cores. A third item holds constraints."""
    made = (TaskGroup(name, size, cores(cpu, pods=1), *rest) for name, (size, cpu, *rest) in groups.items())
    return GangSpec(tuple(made), timeout, hard)


def selecting(**labels):
    return Selector(tuple(Requirement(key, "In", (value,)) for key, value in labels.items()))


class World(ApiServer):
    def __init__(self, *queues, explains=True, **fields):
        self.explains = explains  # its ticks make long waits slow
        super().__init__(START)
        self.partition = partition(*queues, **fields)
        self.nodes = {}
        self.objects = {}  # every other watched object
        self.evicted = []  # names, in order
        self.created = []  # placeholders
        self.failed = {}  # name -> reason
        self.log = []  # every instruction
        self.calls = deque()  # instructions that are not carried out yet

        self.grace = 0.0  # how long a deleted pod takes to go
        self.scheduler_runs = True
        self.unschedulable = set()  # pods that the stock filters refuse on every node
        self.causes = {}  # name -> the scheduler's reason for that, where Usher has no predicate for it
        self.ignored = set()  # pods that never enter the scheduler's queue
        self.provisioning = set()  # pods that pass filter, and reach bind only once taken out of here
        self.intercept = lambda instruction: False  # return True to swallow an instruction
        self.on_bind = lambda pod: None

        self._serials = count(1)
        self._active = {}  # the scheduler's queue
        self._assumed = {}  # name -> node
        self._at_bind = set()
        self._later = []
        self._boot()
        self.namespace("default")

    # The cluster

    def put(self, facts):
        self.objects[
            type(facts), getattr(facts, "namespace", ""), getattr(facts, "name", None) or facts.uid
        ] = facts
        self.engine.seen(facts, self.now)
        return facts

    def namespace(self, name, **fields):
        return self.put(NamespaceFacts(name, **fields))

    def budget(self, name, allowed, **labels):
        return self.put(BudgetFacts("default", name, selecting(**labels), allowed))

    def node(self, name, cpu=4, resources=None, labels=None, **fields):
        labels = {"kubernetes.io/hostname": name, **(labels or {})}
        self.nodes[name] = NodeFacts(name, cores(cpu, **{"pods": 110, **(resources or {})}), labels, **fields)
        self.engine.seen(self.nodes[name], self.now)
        self._retry_all()
        return self

    def remove_node(self, name):
        self.engine.gone(self.nodes.pop(name), self.now)

    def reload(self, *queues, **fields):
        self.partition = partition(*queues, **fields)
        self.engine.configure(self.partition, self.now)

    def pod(
        self,
        name,
        cpu=1,
        queue="",
        app=None,
        *,
        resources=None,
        user=None,
        gang=None,
        group="",
        ref=None,
        topology=None,
        **facts,
    ):
        """Each pod is a little younger than the last, and its own application unless `app` says otherwise."""
        serial = next(self._serials)
        path = queue and f"root.{queue}"
        submission = Submission((app or name) if queue else (app or ""), path, user or User())
        defaults = {
            "uid": f"{name}#{serial}",
            "namespace": "default",
            "name": name,
            "created": self.now - 1 + serial * 1e-6,
            "request": cores(cpu, pods=1, **(resources or {})),
            "scheduler_name": "yunikorn" if queue else "default-scheduler",
            "submission": submission,
            "gang": GangMarks(gang, group, ref=ref, topology=topology),
            "running": bool(facts.get("node_name")),
        }
        if ("namespace" in facts) and (NamespaceFacts, "", facts["namespace"]) not in self.objects:
            self.namespace(facts["namespace"])
        return self._create(PodFacts(**{**defaults, **facts}))

    def pods_of(self, prefix, number, *arguments, **fields):
        return [self.pod(f"{prefix}{index}", *arguments, **fields) for index in range(number)]

    def daemon(self, name, node, cpu=1, **facts):
        self.put(DaemonSetFacts(f"set-{name}", "default", selecting(daemon=name)))
        return self.pod(
            name,
            cpu,
            **{"daemon_set": f"set-{name}", "pinned_node": node, "labels": {"daemon": name}, **facts},
        )

    def delete(self, *pods):
        """The pods are gone at once, as when they finish."""
        for name in pods:
            self.remove(name)

    def refuse(self, cause, *pods):
        self.unschedulable.update(pods)
        self.causes.update(dict.fromkeys(pods, cause))

    def mend(self, *pods):
        """The cause is gone, which the scheduler notices."""
        self.unschedulable.difference_update(pods)
        self._retry_all()

    def restart(self):
        """SIGKILL: unsent calls are lost, and a new engine reads the cluster."""
        self.calls.clear()
        for name in [name for name in self._assumed if self.pods[name].uid in self._at_bind]:
            del self._assumed[name]
            self._active[name] = None
        self._at_bind.clear()
        self._boot()

    # Time

    def settle(self):
        """Do all that is due now."""
        self._take_due_steps()
        self.engine.validate_state()
        return self

    def run(self, seconds):
        end = self.settle().now + seconds
        while self.now < end:
            deadlines = [end, self.engine.next_deadline() or end, *(when for when, _ in self._later)]
            self.now = max(self.now, min(deadlines))
            if self._take_due_steps() or self.now >= end:  # most timers find nothing to do
                self.engine.validate_state()
        return self

    def _take_due_steps(self):
        for steps in range(20_000):
            if not self.step():
                return steps
        raise AssertionError(f"the world does not settle: {[type(each).__name__ for each in self.log[-10:]]}")

    def step(self):
        """One slice of the engine's work, call or scheduling attempt. False if there was none."""
        more = self.engine.work(self.now)
        self.calls.extend(self.engine.take_instructions())
        due = [entry for entry in self._later if entry[0] <= self.now]
        if self.calls:
            instruction = self.calls.popleft()
            self.log.append(instruction)
            if not self.intercept(instruction):
                self.carry_out(instruction)
        elif due:
            self._later.remove(due[0])
            due[0][1]()
        elif not more:
            return self.scheduler_runs and self._schedule_one()
        return True

    def after(self, seconds, action):
        self._later.append((self.now + seconds, action))

    # Looking

    def bound(self, prefix=""):
        """Real pods that have a node, by name."""
        pods = [
            pod for name, pod in self.pods.items() if name.startswith(prefix) and not pod.gang.placeholder
        ]
        return {pod.name: pod.node_name for pod in pods if pod.node_name}

    def placeholders(self):
        return [pod for pod in self.pods.values() if pod.gang.placeholder]

    def record(self, name):
        return self.engine.state.books.pods[self.pods[name].uid]

    def why(self, name):
        return why_waiting(self.engine.state, self.record(name))

    def remedies(self, name):
        view, pod = self.engine.view, self.record(name)
        job = view.remedies(pod, view.blockers(with_figures=True).of(pod))
        while True:
            try:
                next(job)
            except StopIteration as end:
                return end.value

    def queue(self, path):
        return self.engine.state.tree.queues[f"root.{path}" if path else "root"]

    def used(self, path):
        return self.queue(path).used.get("cpu", 0) / 1000

    def app(self, app_id, namespace="default"):
        return self.engine.state.books.find_app(namespace, app_id)

    def events(self, name, reason=None):
        events = [i for i in self.log if isinstance(i, do.Announce) and i.pod.name == name]
        return [event.message for event in events if reason in (None, event.reason)]

    # The API server's writes, as the kubelets and the scheduler see them

    def key(self, pod):
        return pod.name

    def new_uid(self, name):
        return f"{name}#{next(self._serials)}"

    def create(self, pod):
        assert pod.name not in self.pods
        super().create(pod)
        self._active[pod.name] = None

    def remove(self, name):
        super().remove(name)
        self._active.pop(name, None)
        self._assumed.pop(name, None)
        self._retry_all()

    def fail(self, name, reason):
        self.failed[name] = reason
        super().fail(name, reason)

    def evict(self, name):
        self.evicted.append(name)
        self.terminate(name)

    def apply_binding(self, bind):
        if stored := super().apply_binding(bind):
            self._assumed.pop(bind.pod.name, None)
            self.on_bind(self.pods[bind.pod.name])
        return stored

    def carry_out(self, instruction):
        if isinstance(instruction, do.CreatePlaceholder) and instruction.pod.name not in self.pods:
            self.created.append(instruction.pod.name)
        super().carry_out(instruction)
        match instruction:
            case do.AnswerBind():
                self._bind_answered(instruction)
            case do.Wake(pod) | do.Ungate(pod) if (
                pod.name in self.pods and self.pods[pod.name].uid == pod.uid
            ):
                self._active[pod.name] = None

    def terminate(self, name):
        uid = self.change(name, deleted_at=self.now + self.grace).uid
        self.after(self.grace, lambda: name in self.pods and self.pods[name].uid == uid and self.delete(name))

    def _create(self, pod):
        self.create(pod)
        return pod.name

    def _boot(self):
        self.engine = Engine(self.partition, names.DEFAULT_SCHEDULER_NAMES, self.now, explains=self.explains)
        self.engine.set_leading(True, self.now)
        for facts in (*self.objects.values(), *self.nodes.values()):
            self.engine.seen(facts, self.now)
        for name in sorted(self.pods):
            self.engine.pod_seen(self.pods[name], self.now)
        self.engine.synced(self.now)
        while not self.engine.ready or self.engine.state.jobs.block_grants:
            self.engine.work(self.now, steps=1)

    # The scheduler

    def _schedule_one(self):
        for name, node in self._assumed.items():
            if name not in self.provisioning and self.pods[name].uid not in self._at_bind:
                self._at_bind.add(self.pods[name].uid)
                self.engine.bind(self.pods[name].uid, node, self.now)
                return True
        if not self._active:
            return False
        name = next(iter(self._active))
        del self._active[name]
        pod = None if name in self.ignored else self.pods.get(name)
        if pod and not (pod.node_name or pod.gated or pod.other_gates or name in self._assumed):
            offered = self.feasible(pod)
            verdict = self.engine.filter(pod, offered, self.now) if offered else None
            if verdict and verdict.passed:
                assert set(verdict.passed) <= set(offered)
                self._assumed[name] = verdict.passed[0]
            else:
                self._failed_attempt(name, verdict and verdict.refusal)
        return True

    def feasible(self, pod):
        if pod.name in self.unschedulable:
            return []
        free = {name: Tally(node.capacity) for name, node in self.nodes.items() if not node.unschedulable}
        for other in self.pods.values():
            if (node := other.node_name or self._assumed.get(other.name)) in free:
                free[node].subtract(other.request)
        return [
            node
            for node, room in free.items()
            if fits_within(pod.request, room) and pod.pinned_node in ("", node)
        ]

    def _failed_attempt(self, name, refusal):
        failed_attempt = FailedAttempt(len(type(refusal).__name__), by_usher=refusal is not None)
        if name in self.unschedulable and name in self.causes and not refusal:
            failed_attempt = FailedAttempt(0, False, self.causes[name])
        if self.pods[name].failed_attempt != failed_attempt:
            self.change(name, failed_attempt=failed_attempt)

    def _bind_answered(self, answer):
        self._at_bind.discard(answer.uid)
        name = answer.uid.partition("#")[0]
        if answer.refusal and name in self._assumed and self.pods[name].uid == answer.uid:
            del self._assumed[name]
            self._failed_attempt(name, answer.refusal)
            self.after(1, lambda: self._active.setdefault(name))
            self._retry_all()

    def _retry_all(self):
        """Freed room makes the scheduler try the pods that its own filters refused."""
        for name, pod in self.pods.items():
            if pod.failed_attempt and not pod.failed_attempt.by_usher and not pod.node_name:
                self._active[name] = None
