"""The tenants: they keep a small cluster full, so that quotas bind and guarantees call for evictions."""

import itertools
import json
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress

from app.sandbox import build
from app.sandbox.errors import SandboxError
from tests.chaos import gangs, layout
from tests.chaos.facts import ENDED_BY_OWNER, TASK_GROUPS
from tests.chaos.layout import BATCH, GUARANTEED, NODE_CPU, PASSING
from tests.chaos.world import IN_FORCE, QUEUES_MAP
from tests.e2e.harness.usher import FREQUENT_CHECKS
from tests.e2e.harness.waiting import eventually

USERS = ["", "", "ann", "bob"]
RUN_TIMES = [0, 1, *[300, 600, 1200, 2400] * 3]  # none, one that is overstayed, and those that are kept
STEP_SECONDS = 0.12
BACKLOG = 4  # of each queue
HARDWARE_BACKLOG = 2  # besides, of pods with GPUs or devices


class Churn:
    def __init__(self, plane, observer, devices, random):
        self.counts = Counter()
        self._client = plane.client
        self._kubelet = plane.kubelet
        self._observer = observer
        self._devices = devices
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
        """Returns the text."""
        self.counts["reloads"] += 1
        text = json.dumps(layout.queues(random, every_queue))
        self._write_map(text, {})
        return text

    def declare_in_force(self, text):
        self._write_map(text, {IN_FORCE: "true"})

    def submit(self, path, cpu=1, name="", owners=(), **options):
        name = name or f"{path.rpartition('.')[2]}-{next(self._serial)}"
        options = {"app": name, "linger_seconds": self._random.choice([0, 0, 0.5]), **options}
        self.counts["pods"] += 1
        pod = layout.pod(name, cpu, queue=path, **options)
        pod["metadata"]["ownerReferences"] = owners
        return self._client.create(pod)

    def add_whole_gang(self, path, size, shape):
        """Of each kind in turn, unless its pods ask for more than an owner's template. Returns its name."""
        kind = "a number" if shape.keys() & {"cpu", "gpus", "devices"} else next(self._gang_kinds)
        self.counts[f"gangs of {kind}"] += 1
        self.whole_gangs.add(kind, name := f"gang-{next(self._serial)}", path, size, shape)
        return name

    def tend(self):
        """The controllers' part, which goes on while the churn is paused."""
        self.whole_gangs.tend()
        self._devices.collect_claims(self._client, self._observer.deleted)

    def withdraw(self, app):
        for pod in self.pods(lambda pod: pod.app == app):
            if pod.whole:
                self.whole_gangs.end(app)
            else:
                self.delete(pod)

    def empty(self):
        def emptied():
            for app in {pod.app for pod in self.pods(lambda pod: pod.waiting)}:
                self.withdraw(app)
            for pod in self.pods(lambda pod: pod.node):
                self.finish(pod)
            self.tend()
            return not self._observer.world.pods

        eventually(emptied, what="the cluster to empty")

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
        steps = {
            self._top_up: 10,
            self._finish_one: 7,
            self._burst: 3,
            self._finish_queue: 2,
            self._gang: 3,
            self._recreate: 1,
            self._hardware: 5,
            self._large: 1,
        }
        while not self._stopped.is_set():
            with self._turn, suppress(SandboxError):  # the API server may be down
                self._send_executors()
                self.tend()
                self._random.choices(list(steps), list(steps.values()))[0]()
            time.sleep(STEP_SECONDS)

    def _waiting(self, path, hardware):
        pods = self.pods(lambda pod: pod.waiting and pod.queue == path)
        return sum((pod.request.keys() != {"cpu"}) == hardware for pod in pods)

    def _has_backlog(self, path):
        return self._waiting(path, hardware=False) >= BACKLOG

    def _tenant(self):
        return {"user": self._random.choice(USERS), "run_time": self._random.choice(RUN_TIMES)}

    def _top_up(self):
        for path in (BATCH, BATCH, self._random.choice([BATCH, PASSING])):
            if not self._has_backlog(path):
                self.submit(path, self._random.choice([1, 1, 1, 2]), **self._tenant())

    def _burst(self):
        if not self._has_backlog(path := self._random.choice(GUARANTEED)):
            tenant = self._tenant()
            for _ in range(self._random.randint(2, 5)):
                self.submit(path, **tenant)

    def _hardware(self):
        """GPUs of any flavor or of one, or devices: for two pods, or for a gang of two."""
        choice = self._random.choice
        if self._waiting(path := choice([*GUARANTEED, BATCH, BATCH]), hardware=True) >= HARDWARE_BACKLOG:
            return
        resource = choice(["gpus", "gpus", "devices"]) if self._devices else "gpus"
        shape = {"cpu": choice([0, 1]), resource: 1, **self._tenant()}
        if self._random.random() < 0.2:
            self.add_whole_gang(path, 2, shape)
            return
        if resource == "gpus":
            shape["model"] = choice(["", "t4", "h100"])
        self.submit(path, **shape)
        self.submit(path, **shape | {resource: choice([1, 2]) if path == BATCH else 1})

    def _large(self):
        """It gets most of a node only by reserving."""
        if not self.pods(lambda pod: pod.request["cpu"] > 2):
            cpu = self._random.randint(NODE_CPU - 2, NODE_CPU)
            self.submit(BATCH, cpu, run_time=self._random.choice(RUN_TIMES))

    def _finish_one(self):
        if running := self.pods(lambda pod: pod.node):
            self.finish(self._random.choice(running))

    def _finish_queue(self):
        """Others then borrow its room, which its next burst must take back."""
        path = self._random.choice(GUARANTEED)
        for pod in self.pods(lambda pod: pod.waiting and pod.queue == path and not pod.gang_size):
            self.delete(pod)
        for pod in self.pods(lambda pod: pod.node and pod.queue == path):
            self.finish(pod)

    def _recreate(self):
        """At whatever stage it is, a pod gives its name to one of another queue."""
        if pods := self.pods(lambda pod: pod.namespace == "default" and not pod.gang_size):
            self.delete(pod := self._random.choice(pods))
            if not self._has_backlog(path := self._random.choice([*GUARANTEED, BATCH])):
                self.submit(path, name=pod.name, app=f"again-{next(self._serial)}")

    def _gang(self):
        """A gang that goes whole, or task groups: all at once, or a driver whose executors come later."""
        if len({pod.app for pod in self.pods(lambda pod: pod.waiting and pod.gang_size)}) >= 3:
            return
        path, size = self._random.choice([*GUARANTEED, BATCH]), self._random.randint(2, 4)
        if self._random.random() < 0.6:
            self.add_whole_gang(path, size, self._tenant())
            return
        app, tenant = f"gang-{next(self._serial)}", self._tenant()
        annotations = {
            TASK_GROUPS: json.dumps([{"name": "all", "minMember": size, "minResource": {"cpu": "1"}}]),
            "yunikorn.apache.org/task-group-name": "all",
            "yunikorn.apache.org/schedulingPolicyParameters": "placeholderTimeoutInSeconds=30",
        }
        members = [
            {"path": path, "name": f"{app}-{index}", "app": app, "annotations": annotations, **tenant}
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
