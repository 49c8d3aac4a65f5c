"""The tenants: they keep a small cluster full, so that quotas bind and guarantees call for evictions."""

import itertools
import json
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress

from app.sandbox import build
from app.sandbox.errors import SandboxError
from tests.chaos import gangs
from tests.chaos.world import ENDED_BY_OWNER, IN_FORCE, QUEUES_MAP, TASK_GROUPS
from tests.e2e.harness.usher import FREQUENT_CHECKS, queue, queues_file

NODES = [f"node-{index}" for index in range(4)]
NODE_CPU = 6
GUARANTEED, BATCH, PASSING = ["root.org.a", "root.org.b"], "root.batch", "root.passing"
STEP_SECONDS = 0.12
BACKLOG = 4  # of each queue


class Churn:
    def __init__(self, plane, observer, random):
        self.counts = Counter()
        self._client = plane.client
        self._kubelet = plane.kubelet
        self._observer = observer
        self._random = random
        self._serial = itertools.count()
        self._drivers = {}  # name -> the executors that follow once it runs
        self.whole_gangs = gangs.WholeGangs(plane.client, self)
        self._gang_kinds = itertools.cycle(random.sample(list(gangs.KINDS), len(gangs.KINDS)))
        self._turn = threading.Lock()
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def start(self):
        self._thread.start()

    def stop(self):
        self._stopped.set()
        if self._thread.ident:
            self._thread.join()

    @property
    def running(self):
        return self._thread.is_alive()

    @contextmanager
    def paused(self):
        with self._turn:
            yield

    def write_queues(self, random, every_queue=False):
        """New maxima, and one queue that comes and goes. Returns the text."""
        eager = {"properties": {"preemption.delay": "100ms"}}
        a = queue("a", max=random.randint(6, 9), guaranteed=6, **eager)
        b = queue("b", max=random.randint(5, 9), guaranteed=4, **eager)
        queues = [queue("org", a, b, max=random.randint(11, 15)), queue("batch", max=random.randint(17, 22))]
        if every_queue or random.random() < 0.7:
            queues.append(queue("passing", max=2))
        self.counts["reloads"] += 1
        text = json.dumps(queues_file(*queues, placementrules=[{"name": "provided"}]))
        self._write_map(text, {})
        return text

    def declare_in_force(self, text):
        self._write_map(text, {IN_FORCE: "true"})

    def submit(self, path, cpu=1, name="", owners=(), **options):
        name = name or f"{path.rpartition('.')[2]}-{next(self._serial)}"
        options = {"app": name, "linger_seconds": self._random.choice([0, 0, 0.5]), **options}
        self.counts["pods"] += 1
        pod = build.pod(name, cpu, queue=path, **options)
        pod["metadata"]["ownerReferences"] = owners
        return self._client.create(pod)

    def add_whole_gang(self, path, size):
        """Of each kind in turn."""
        kind = next(self._gang_kinds)
        self.counts[f"gangs of {kind}"] += 1
        self.whole_gangs.add(kind, f"gang-{next(self._serial)}", path, size)

    def delete(self, pod):
        with suppress(SandboxError):
            ended = {"metadata": {"annotations": {ENDED_BY_OWNER: "true"}}}
            self._client.patch("Pod", pod.name, ended, pod.namespace)
            self._client.delete("Pod", pod.name, pod.namespace, gracePeriodSeconds=0)

    def finish(self, pod):
        if pod.whole:
            self.whole_gangs.end(pod.app)
            return
        with suppress(SandboxError):
            self._kubelet.finish(pod.name, pod.namespace)
        self.delete(pod)

    def pods(self, chosen=lambda pod: True):
        pods = self._observer.world.pods.values()
        return [pod for pod in pods if not (pod.placeholder or pod.leaving) and chosen(pod)]

    def _write_map(self, text, annotations):
        metadata = {"annotations": annotations}
        self._client.apply(
            build.manifest(
                "ConfigMap", QUEUES_MAP, "default", metadata, data={"queues.yaml": text, **FREQUENT_CHECKS}
            )
        )

    def _run(self):
        steps = [self._top_up, self._finish_one, self._burst, self._finish_queue, self._gang, self._recreate]
        while not self._stopped.is_set():
            with self._turn, suppress(SandboxError):  # the API server may be down
                self._send_executors()
                self.whole_gangs.tend()
                self._random.choices(steps, weights=[10, 4, 3, 2, 3, 1])[0]()
            time.sleep(STEP_SECONDS)

    def _has_backlog(self, path):
        return len(self.pods(lambda pod: pod.waiting and pod.queue == path)) >= BACKLOG

    def _top_up(self):
        for path in (BATCH, BATCH, self._random.choice([BATCH, PASSING])):
            if not self._has_backlog(path):
                self.submit(path, self._random.choice([1, 1, 1, 2]))

    def _burst(self):
        if not self._has_backlog(path := self._random.choice(GUARANTEED)):
            for _ in range(self._random.randint(2, 5)):
                self.submit(path)

    def _finish_one(self):
        if running := self.pods(lambda pod: pod.node):
            self.finish(self._random.choice(running))

    def _finish_queue(self):
        """Others then borrow its room, which its next burst must take back."""
        path = self._random.choice(GUARANTEED)
        for pod in self.pods(lambda pod: pod.waiting and pod.queue == path and not pod.gang_cpu):
            self.delete(pod)
        for pod in self.pods(lambda pod: pod.node and pod.queue == path):
            self.finish(pod)

    def _recreate(self):
        """At whatever stage it is, a pod gives its name to one of another queue."""
        if pods := self.pods(lambda pod: pod.namespace == "default" and not pod.gang_cpu):
            self.delete(pod := self._random.choice(pods))
            if not self._has_backlog(path := self._random.choice([*GUARANTEED, BATCH])):
                self.submit(path, name=pod.name, app=f"again-{next(self._serial)}")

    def _gang(self):
        """A gang that goes whole, or task groups: all at once, or a driver whose executors come later."""
        if len({pod.app for pod in self.pods(lambda pod: pod.waiting and pod.gang_cpu)}) >= 3:
            return
        path, size = self._random.choice([*GUARANTEED, BATCH]), self._random.randint(2, 4)
        if self._random.random() < 0.6:
            self.add_whole_gang(path, size)
            return
        app = f"gang-{next(self._serial)}"
        annotations = {
            TASK_GROUPS: json.dumps([{"name": "all", "minMember": size, "minResource": {"cpu": "1"}}]),
            "yunikorn.apache.org/task-group-name": "all",
            "yunikorn.apache.org/schedulingPolicyParameters": "placeholderTimeoutInSeconds=30",
        }
        members = [
            {"path": path, "name": f"{app}-{index}", "app": app, "annotations": annotations}
            for index in range(size)
        ]
        self.counts["gangs of task groups"] += 1
        if self._random.random() < 0.5:
            self._drivers[members[0]["name"]], members = members[1:], members[:1]
        for member in members:
            self.submit(**member)

    def _send_executors(self):
        for driver in self.pods(lambda pod: pod.node and pod.name in self._drivers):
            for member in self._drivers.pop(driver.name):
                self.submit(**member)
