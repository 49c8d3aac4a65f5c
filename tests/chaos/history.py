"""Made-up watch events, in which the tests of the checker plant their breaches."""

import json
from datetime import UTC, datetime

from app.sandbox import build
from tests.chaos import layout
from tests.chaos.facts import DEVICES
from tests.chaos.layout import FLAVORS, GPU, H100, MODEL
from tests.chaos.world import FAULTS_MAP, FIRST_MAP, IN_FORCE, QUEUES_MAP, World
from tests.e2e.harness.devices import Manifests
from tests.e2e.harness.usher import queue, queues_file


class History:
    """One node of 4 CPUs, two H100s and two devices, and two queues under a parent with these limits.

    `a` is guaranteed 2 CPUs, so many H100s and a device, and `b` 1 CPU.
    """

    def __init__(self, most=8, h100s=1, **users):
        self._h100s = h100s
        self.events = []
        self._pods = {}
        self._now = 0
        self.node("n", "h100")
        self.note("ADDED", Manifests().slice("n", ["any"] * 2))
        self.configure(most, in_force=True, **users)

    @property
    def world(self):
        world = World()
        for event in self.events:
            world = world.after(*event)
        return world

    def note(self, change, item):
        identity = {"uid": item["metadata"]["name"], "resourceVersion": str(len(self.events) + 1)}
        self.events.append((change, item | {"metadata": item["metadata"] | identity}))
        return self

    def node(self, name, model="t4", change="ADDED"):
        return self.note(change, build.node(name, 4, resources={GPU: 2}, labels={MODEL: model}))

    def configure(self, most, in_force, **users):
        """A bare number is CPUs. The user `each` stands for `*`."""
        org = queue(
            "org",
            queue("a", guaranteed={"cpu": 2, H100: self._h100s, DEVICES: 1}),
            queue("b", guaranteed={"cpu": 1}),
            max=_amounts(most),
            limits=[layout.limit(user.replace("each", "*"), _amounts(users[user])) for user in users],
        )
        text = json.dumps(queues_file(org, flavors=FLAVORS))
        return self._write(QUEUES_MAP, {"queues.yaml": text}, {IN_FORCE: "true"} if in_force else {})

    def fault(self):
        return self._write(FAULTS_MAP, {"fault": "any"})

    def reserves(self, app):
        return self._write(FIRST_MAP, {"application": app})

    def later(self, seconds):
        self._now += seconds
        return self

    def pods(self, names, node="", **options):
        """A pod's queue is the first letter of its name."""
        now = self._timestamp()
        for name in names.split():
            pod = layout.pod(name, queue=f"root.org.{name[0]}", node=node, **{"app": name, **options})
            pod["metadata"]["creationTimestamp"] = now
            self._pods[name] = pod | ({"status": {"startTime": now}} if node else {})
            self.note("MODIFIED", self._pods[name])
        return self

    def run(self, names, node="n", **options):
        return self.pods(names, node, **options)

    def evict(self, names):
        deletion = {"deletionTimestamp": self._timestamp(30), "deletionGracePeriodSeconds": 30}
        for pod in map(self._pods.get, names.split()):
            self.note("MODIFIED", pod | {"metadata": pod["metadata"] | deletion})
        return self

    def remove(self, name):
        return self.note("DELETED", self._pods[name])

    def finish(self, name):
        return self.note("MODIFIED", self._pods[name] | {"status": {"phase": "Succeeded"}})

    def _write(self, name, data, annotations=None):
        metadata = {"annotations": annotations}
        return self.note("MODIFIED", build.manifest("ConfigMap", name, "default", metadata, data=data))

    def _timestamp(self, ahead=0):
        return datetime.fromtimestamp(self._now + ahead, UTC).isoformat()


def _amounts(limit):
    return limit if isinstance(limit, dict) else {"cpu": limit}
