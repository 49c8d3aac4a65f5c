"""The observer must catch each kind of violation, and pass the innocent history that is closest to it."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from app.sandbox import build
from tests.chaos import promises
from tests.chaos.world import ENDED_BY_OWNER, FAULTS_MAP, IN_FORCE, QUEUES_MAP, WHOLE_GANG, World
from tests.e2e.harness.faults import gang
from tests.e2e.harness.usher import queue, queues_file


class History:
    """One 4-CPU node. `a` is guaranteed 2 CPUs and `b` 1, under a parent with the given maximum."""

    def __init__(self, most=8):
        self.events = []
        self._pods = {}
        self.note("ADDED", build.node("n", 4))
        self.configure(most, in_force=True)

    def note(self, change, item):
        identity = {"uid": item["metadata"]["name"], "resourceVersion": str(len(self.events) + 1)}
        self.events.append((change, item | {"metadata": item["metadata"] | identity}))
        return self

    def configure(self, most, in_force):
        queues = queues_file(queue("org", queue("a", guaranteed=2), queue("b", guaranteed=1), max=most))
        metadata = {"annotations": {IN_FORCE: "true"} if in_force else {}}
        data = {"queues.yaml": json.dumps(queues)}
        return self.note("MODIFIED", build.manifest("ConfigMap", QUEUES_MAP, "default", metadata, data=data))

    def fault(self):
        return self.note("MODIFIED", build.manifest("ConfigMap", FAULTS_MAP, data={"fault": "any"}))

    def pods(self, names, node="", **options):
        """A pod's queue is the first letter of its name."""
        for name in names.split():
            self._pods[name] = build.pod(
                name, queue=f"root.org.{name[0]}", node=node, **{"app": name, **options}
            )
            self.note("MODIFIED", self._pods[name])
        return self

    def run(self, names, **options):
        return self.pods(names, "n", **options)

    def evict(self, names):
        for pod in map(self._pods.get, names.split()):
            self.note("MODIFIED", pod | {"metadata": pod["metadata"] | {"deletionTimestamp": "now"}})
        return self

    def remove(self, name):
        return self.note("DELETED", self._pods[name])

    def finish(self, name):
        return self.note("MODIFIED", self._pods[name] | {"status": {"phase": "Succeeded"}})


def full():
    return History().run("b1 b2 b3 b4")


def whole(size):
    return {"app": "gang", "annotations": {WHOLE_GANG: str(size)}}


OVERSHOOT, NEEDLESS, PARTIAL = "overshoot", "needless eviction", "partial start"
HISTORIES = {
    "fills-a-quota": (History(2).run("a1 b1"), None),
    "passes-a-parent": (History(2).run("a1 b1 b2"), OVERSHOOT),
    "takes-a-finished-pods-quota": (History(2).run("a1 b1").finish("a1").run("b2"), None),
    "binds-before-it-is-freed": (History(2).run("a1 b1 b2").finish("a1"), OVERSHOOT),
    "a-lower-limit-on-its-way": (History(3).run("a1").configure(1, in_force=False).run("b1"), None),
    "a-lower-limit-in-force": (History(3).run("a1").configure(1, in_force=True).run("b1"), OVERSHOOT),
    "evicts-for-a-guarantee": (full().pods("a1 a2").evict("b1 b2"), None),
    "evicts-for-a-parents-quota": (History(2).run("b1 b2").pods("a1").evict("b1"), None),
    "evicts-for-nobody": (full().evict("b1"), NEEDLESS),
    "deletes-outright": (full().remove("b1"), NEEDLESS),
    "deleted-by-its-owner": (History().run("b1", annotations={ENDED_BY_OWNER: "true"}).remove("b1"), None),
    "evicts-one-too-many": (full().pods("a1").evict("b1 b2"), NEEDLESS),
    "evicts-past-the-guarantee": (full().pods("a1 a2 a3").evict("b1 b2 b3"), NEEDLESS),
    "evicts-beside-free-room": (History().run("b1 b2 b3").pods("a1").evict("b1"), NEEDLESS),
    "takes-the-victim-below-its-own": (History(2).run("a1 a2").pods("b1").evict("a1"), NEEDLESS),
    "starts-a-gang-that-fits": (History().run("a1").run("b1 b2 b3", **whole(3)), None),
    "starts-a-gang-without-room": (History().run("a1 a2").run("b1 b2", **whole(3)), PARTIAL),
    "starts-task-groups-without-quota": (History(2).run("b1", annotations=gang(3)), PARTIAL),
    "evicts-a-gang-whole": (History().run("b1 b2 b3 b4", **whole(4)).pods("a1").evict("b1 b2 b3 b4"), None),
    "evicts-a-gang-for-nobody": (History().run("b1 b2", **whole(2)).evict("b1 b2"), NEEDLESS),
    "the-need-just-ended": (full().pods("a1").finish("b4").fault().evict("b1"), None),
    "the-need-ended-long-ago": (full().pods("a1").finish("b4").fault().fault().evict("b1"), NEEDLESS),
}


@pytest.mark.parametrize(("history", "expected"), HISTORIES.values(), ids=HISTORIES)
def test_overshoots_and_needless_evictions_in_whatever_order_the_events_came(history, expected):
    found = [violation.partition(":")[0] for violation in promises.judge(history.events[::-1]).violations]
    assert found == ([expected] if expected else [])


@pytest.mark.parametrize(
    ("history", "expected"),
    [
        pytest.param(History().run("b1").pods("a1"), ["a1"], id="fits"),
        pytest.param(History(1).run("b1").pods("a1"), [], id="no-quota"),
        pytest.param(full().pods("a1"), [], id="no-room"),
        pytest.param(History().run("b1").pods("b2", cpu=4).pods("a1"), [], id="the-room-may-be-reserved"),
        pytest.param(History().run("b1").pods("a1", annotations=gang(3)), ["a1"], id="a-gang-that-fits"),
        pytest.param(History().run("b1").pods("a1", annotations=gang(4)), [], id="a-gang-that-does-not"),
    ],
)
def test_stranded_pods(history, expected):
    world = World()
    for event in history.events:
        world = world.after(*event)
    assert promises.stranded(world) == expected


@pytest.mark.parametrize(
    ("history", "expected"),
    [
        pytest.param(History().run("b1 b2", **whole(2)), [], id="runs"),
        pytest.param(History().pods("b1 b2", **whole(2)), [], id="waits"),
        pytest.param(History().pods("b2", **whole(2)).run("b1", **whole(2)), ["b1"], id="started-in-part"),
        pytest.param(History().run("b1 b2", **whole(2)).evict("b1 b2"), [], id="evicted-whole"),
        pytest.param(History().run("b1 b2", **whole(2)).evict("b1"), ["b2"], id="evicted-in-part"),
        pytest.param(History().run("b1 b2", **whole(2)).finish("b1"), [], id="one-finished"),
    ],
)
def test_broken_gangs(history, expected):
    assert promises.broken(history.events) == expected


def test_the_judge_loads_none_of_ushers_code():
    probe = "import sys, tests.chaos.promises; print([m for m in sys.modules if m.split('.')[0] == 'app'])"
    assert subprocess.check_output([sys.executable, "-c", probe], cwd=Path(__file__).parents[2]) == b"[]\n"
