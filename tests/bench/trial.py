"""The core behind the decoder, with every call on the clock, for measuring what one tenant costs the rest."""

import gc
import json
import time
from collections import deque

import orjson

from app.config.loading import load_document
from app.core.base.journal import Kind
from app.core.engine import Engine
from app.kube.decode import decode_node, decode_pod
from app.model import names
from app.model.cluster import NamespaceFacts
from app.model.instructions import Bind
from app.sandbox import build
from tests.bench import workloads
from tests.e2e.harness.usher import queue, queues_file

NODES = 5000
QUEUES = (queue("odd"), queue("plain"))
TICK = 0.002  # of the virtual clock, for each slice of work


class Trial:
    """Plays the scheduler and the API server. A step is one call, in which nothing else could be served."""

    def __init__(self, scale=1.0):
        self.scale = scale
        self.now = 2e9
        self.longest = (0.0, "")  # CPU seconds, and the call that took them
        self.spent = 0.0
        self.plain_wait = 0.0  # the most CPU seconds from a plain pod's arrival to its Binding
        self.nodes = [decode_node(workloads.node(index)) for index in range(self.scaled(NODES, 10))]
        self.names = [node.name for node in self.nodes]
        self.objects = [NamespaceFacts("default"), NamespaceFacts("other")]
        self.pods = {}  # the API server's, by UID
        self.instructions = []  # all but Bindings, for a trial to act on
        self.start()

    def scaled(self, count, least=1):
        return max(least, round(count * self.scale))

    def start(self, *queues):
        """Start Usher, or start it again, on the cluster as it stands."""
        self._queues = queues or getattr(self, "_queues", QUEUES)
        partition = load_document(json.dumps(queues_file(*self._queues))).partition
        self.engine, self._held = None, deque()
        gc.collect(0)  # the engine before this one, where the collector is off
        self.engine = Engine(partition, names.DEFAULT_SCHEDULER_NAMES, self.now)
        self.engine.state.journal.listeners.append(self._note)
        self.engine.set_leading(True, self.now)
        for facts in (*self.objects, *self.nodes):
            self.engine.seen(facts, self.now)
        for pod in self.pods.values():
            self.engine.pod_seen(pod, self.now)
        self.engine.synced(self.now)
        while not self.engine.ready:
            self.work()

    def step(self, name, call, *arguments):
        started = time.thread_time()
        result = call(*arguments)
        took = time.thread_time() - started
        self.spent += took
        self.longest = max(self.longest, (took, name))
        return result

    def put(self, decode, manifest):
        """Show an object that is not a pod."""

        def arrive(line):
            self.objects.append(decode(orjson.loads(line)))
            self.engine.seen(self.objects[-1], self.now)

        self.step(manifest["kind"], arrive, _line(manifest))

    def submit(self, manifest):
        def arrive(line):
            pod = decode_pod(orjson.loads(line))._replace(created=self.now)
            self.engine.pod_seen(pod, self.now)
            self.pods[pod.uid] = pod
            return pod

        return self.step("a pod's arrival", arrive, _line(manifest))

    def delete(self, pod):
        del self.pods[pod.uid]
        self.step("a pod's end", self.engine.pod_gone, pod.uid, self.now)

    def filter(self, pod, nodes):
        return self.step("filter", self.engine.filter, pod, nodes, self.now).passed

    def work(self, *, schedules=True):
        """One slice, and the scheduler's turn. Returns whether more is waiting."""
        self.now += TICK
        more = self.step("a slice of work", self.engine.work, self.now)
        while schedules and self._held:
            pod = self._held.popleft()
            if pod.uid in self.pods and (passed := self.filter(pod, self.names)):
                self.step("bind", self.engine.bind, pod.uid, passed[0], self.now)
        for instruction in self.engine.take_instructions():
            more = True
            if isinstance(instruction, Bind):
                self.step("a Binding's outcome", self._bound, instruction)
            else:
                self.instructions.append(instruction)
        return more

    def settle(self, seconds=0.1, *, schedules=True):
        """Work until nothing is waiting, and that long has passed on the virtual clock."""
        until = self.now + seconds
        while (more := self.work(schedules=schedules)) or self.now < until:
            if not more:
                self.now = max(self.now, min(until, self.engine.next_deadline() or until))

    def audit(self):
        pieces = self.engine.audit(repair=False)
        while (finding := self.step("a piece of the audit", next, pieces, self)) is not self:
            assert not finding, finding

    def plain_pod(self):
        """Another tenant's pod must bind, whatever else is going on."""
        before, until = self.spent, self.now + 60
        pod = self.submit(build.pod(f"plain-{self.now}", "100m", namespace="other", queue="root.plain"))
        while not self.pods[pod.uid].node_name:
            assert self.now < until, "the plain pod was not bound"
            self.work()
        self.plain_wait = max(self.plain_wait, self.spent - before)

    def carry_on(self):
        """Plain pods must bind now and after a restart, and the audit must find nothing."""
        self.plain_pod()
        self.settle(2)
        self.audit()
        self.start()
        self.plain_pod()
        self.settle()

    def _bound(self, bind):
        pod = self.pods[bind.pod.uid] = bind.pod._replace(node_name=bind.node, receipt=bind.receipt)
        self.engine.bind_succeeded(pod.uid, self.now)
        self.engine.pod_seen(pod, self.now)

    def _note(self, entry):
        if entry.kind is Kind.POD_HELD:
            self._held.append(entry.pod)


def _line(manifest):
    metadata = manifest["metadata"]
    return orjson.dumps(
        manifest | {"metadata": {"uid": metadata["name"], "resourceVersion": "1", **metadata}}
    )
