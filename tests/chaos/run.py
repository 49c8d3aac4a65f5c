"""One chaos run: two scheduler and Usher pairs on a real control plane, a churn, faults, and a verdict."""

import hashlib
import itertools
import json
import time
import traceback
from collections import Counter
from contextlib import ExitStack, suppress
from random import Random

from app.sandbox import build
from app.sandbox.errors import SandboxError
from tests.chaos import faults, layout, promises, reservations
from tests.chaos.churn import Churn
from tests.chaos.observer import Observer
from tests.chaos.scenes import SCENES
from tests.chaos.world import FAULTS_MAP
from tests.e2e.harness.pair import Pair, lease_holder
from tests.e2e.harness.waiting import eventually

RELOAD_EVERY = 4  # faults
CALM_EVERY = 10
SCENE_EVERY = 20
PATIENCE = 45  # seconds for a calm cluster to serve a pod that fits


class Run:
    def __init__(self, plane, devices, seed, say=print):
        self.plane = plane
        self.client = plane.client
        self.random = Random(seed)
        self.observer = Observer(plane.client)
        self.churn = Churn(plane, self.observer, devices, Random(seed))
        self.pairs = [Pair(plane, name) for name in ("left", "right")]
        self.problems = []
        self.struck = Counter()
        self.missed = 0  # faults that met no request
        self.calm_waits = []
        self.scenes = Counter()
        self._devices = devices
        self._say = say

    def perform(self, count, short=False):
        """Returns the observer's verdict. Whatever else went wrong is in `problems`."""
        self.churn.whole_gangs.define()
        for item in self._devices.publish(self.plane):
            self.observer.note("ADDED", item)
        scenes = [name for name, scene in SCENES.items() if self._devices or not scene.needs_devices]
        in_turn = itertools.cycle(scenes)
        with ExitStack() as stack:
            for part in (self.observer, *self.pairs):
                stack.enter_context(part)
            stack.callback(self.churn.stop)
            try:
                self._set_up()
                for number, name in enumerate(faults.deal(self.random, count, short), 1):
                    self._strike(number, name)
                    if number % CALM_EVERY == 0:
                        self._check_calm(number)
                    if number % SCENE_EVERY == 0:
                        self._play(next(in_turn))
                self._drain()
                for name in [name for name in scenes if name not in self.scenes]:
                    self._play(name)
                self._check_health()
            except (AssertionError, SandboxError):
                self.problems.append(traceback.format_exc())
        self.problems += self.observer.gaps + list(self._errors_logged())
        return promises.judge(self.observer.events)

    def pause(self):
        time.sleep(self.random.uniform(0.2, 1.0))

    def leader(self):
        def leading():
            holder = lease_holder(self.client)
            return next((pair for pair in self.pairs if pair.revive().name == holder), None)

        return eventually(leading, what="a pair to hold the Lease")

    def recover(self):
        def ready():
            return all([pair.revive().usher.is_ready() for pair in self.pairs])  # noqa: C419 (revive both)

        eventually(ready, timeout=90, what="both Ushers to be ready")
        renewed = self._renewal()
        eventually(lambda: self.leader() and self._renewal() != renewed, what="the Lease to be renewed")

    def _renewal(self):
        return [lease["spec"].get("renewTime") for lease in self.client.items("Lease", "default")]

    def _set_up(self):
        self.client.create_all(map(layout.node, layout.NODES))
        self.churn.declare_in_force(self.churn.write_queues(self.random))
        self.recover()
        self.churn.start()

    def _mark(self, text):
        self.client.apply(build.manifest("ConfigMap", FAULTS_MAP, "default", data={"fault": text}))

    def _play(self, name):
        started = time.monotonic()
        with self.churn.paused():
            self.churn.empty()
            self._mark(name)
            SCENES[name].play(self)
            self._expect_none("idle room", reservations.idle, f"after {name}")
            self.churn.empty()
        self.scenes[name] += 1
        self._say(f"     {name} ({time.monotonic() - started:.1f} s)")

    def _strike(self, number, name):
        started = time.monotonic()
        self._mark(f"{number}: {name}")
        reload = self.churn.write_queues(self.random) if number % RELOAD_EVERY == 0 else None
        if faults.KINDS[name].strike(self):
            self.struck[name] += 1
        else:
            self.missed += 1
        self.recover()
        if reload:
            self._await_reload(reload)
        assert self.churn.running, "the churn died"
        self._say(f"{number:4} {name} ({time.monotonic() - started:.1f} s)")

    def _await_reload(self, text):
        checksum = hashlib.sha256(text.encode()).hexdigest().upper()

        def loaded(pair):
            return checksum in pair.usher.process.log().rpartition("loaded the configuration")[2].upper()

        eventually(lambda: all(map(loaded, self.pairs)), what="both Ushers to load the new queues")
        time.sleep(0.5)  # for Bindings that were posted just before
        self.churn.declare_in_force(text)

    def _check_calm(self, number):
        """With the churn still, no later event can wake a pod that Usher has forgotten."""
        with self.churn.paused():
            self.churn.tend()
            time.sleep(0.2)
            started, when = time.monotonic(), f"after fault {number}"
            self._expect_none("idle room", reservations.idle, when)
            self._expect_none("broken gang", lambda _: promises.broken(self.observer.events), when)
            self._expect_none("idle room", self._idle_without_excuse, f"{when}, with nobody to reserve")
            self.calm_waits.append(time.monotonic() - started)
            self._say(f"     calm after {self.calm_waits[-1]:.1f} s")

    def _idle_without_excuse(self, world):
        """Withdraws whoever could reserve, so all the others must start."""
        for ask in reservations.blocked(world):
            self.churn.withdraw(ask.pod.app)
        return [ask.pod.name for ask in world.asks if world.has_queue(ask.pod)]

    def _drain(self):
        """Pods end as they are bound, so all who wait must get a turn, and no placeholder may stay."""
        self.churn.stop()
        self._await_reload(self.churn.write_queues(self.random, every_queue=True))

        def remaining(world):
            for pod in self.churn.pods(lambda pod: pod.node):
                self.churn.finish(pod)
            return [pod.name for pod in world.pods.values()]

        self._expect_none("stranded", remaining, "at the end")

    def _expect_none(self, problem, culprits, when):
        def served():
            self.churn.tend()
            return self.leader() and not culprits(self.observer.world)

        with suppress(AssertionError):
            eventually(served, PATIENCE)
            return
        for name in culprits(self.observer.world):
            events = self.client.items("Event", fieldSelector=f"involvedObject.name={name}")
            self.problems.append(f"{problem}: {name}, {when}; {[event['message'] for event in events[-4:]]}")

    def _check_health(self):
        for pair in self.pairs:
            pair.usher.assert_sound()

    def _errors_logged(self):
        """Drift that was repaired, a dead task and an exception in the core are all logged as errors."""
        for pair in self.pairs:
            for line in filter(None, pair.usher.log().splitlines()):
                if not line.startswith("{") or json.loads(line)["level"] == "error":
                    yield f"{pair.name} logged: {line}"
