"""The core alone, in memory: every shape at the usual size and at ten times that, to show up quadratic work.

Each pod goes the whole way: seen, held, filtered, bound and seen bound. Decoding is not on the clock.
"""

import cProfile
import gc
import json
import time
from collections import deque
from contextlib import contextmanager, nullcontext
from functools import partial

from app.config.loading import load_document
from app.core.base.journal import Kind
from app.core.engine import Engine
from app.core.seating.reserving import RESERVE_AFTER
from app.kube.decode import decode_node, decode_pod
from app.model import names
from app.model.cluster import NamespaceFacts
from app.model.instructions import Bind
from tests.bench import workloads
from tests.bench.probe import save_profile

USUAL = {"nodes": 500, "queues": 100, "pods": 1000}
SAMPLE = 100  # nodes that the scheduler offers
SECONDS_PER_POD = 0.001  # of the virtual clock


class Driver:
    """Plays the scheduler and the API server."""

    def __init__(self, nodes, queues):
        self.now = 2e9
        self.queues = queues
        self.nodes = [decode_node(workloads.node(index)) for index in range(nodes)]
        self.bound = deque()
        partition = load_document(json.dumps(workloads.tree(queues))).partition
        self.engine = Engine(partition, names.DEFAULT_SCHEDULER_NAMES, self.now)
        self._held = deque()
        self._samples = deque([n.name for n in self.nodes[i : i + SAMPLE]] for i in range(0, nodes, SAMPLE))
        self.engine.state.journal.listeners.append(self._note)
        self.engine.set_leading(True, self.now)
        for facts in (NamespaceFacts("default"), *self.nodes):
            self.engine.seen(facts, self.now)
        self.engine.synced(self.now)
        self.settle()

    def pods(self, shape, count):
        manifests = [shape(index, self.queues) for index in range(count)]
        for manifest in manifests:
            manifest["metadata"]["uid"] = manifest["metadata"]["name"]
        return [decode_pod(manifest)._replace(created=self.now, version="1") for manifest in manifests]

    def submit(self, pods):
        for pod in pods:
            self.engine.pod_seen(pod, self.now)
        self.settle()

    def end_oldest(self):
        self.engine.pod_gone(self.bound.popleft(), self.now)
        self.settle()

    def settle(self):
        engine = self.engine
        while True:
            more, instructions = engine.work(self.now), engine.take_instructions()
            for bind in instructions:
                if isinstance(bind, Bind):
                    engine.bind_succeeded(bind.pod.uid, self.now)
                    engine.pod_seen(bind.pod._replace(node_name=bind.node, receipt=bind.receipt), self.now)
                    self.bound.append(bind.pod.uid)
            if self._held:
                self._schedule(self._held.popleft())
            elif not (more or instructions):
                return

    def _schedule(self, pod):
        self.now += SECONDS_PER_POD
        self._samples.rotate()
        passed = self.engine.filter(pod, self._samples[0], self.now).passed
        if not passed:  # a real scheduler offers only nodes that fit
            passed = self.engine.filter(pod, [self.engine.state.books.pods[pod.uid].node], self.now).passed
        self.engine.bind(pod.uid, passed[0], self.now)

    def _note(self, entry):
        if entry.kind is Kind.POD_HELD:
            self._held.append(entry.pod)


def burst(shape, driver, count, clock):
    pods = driver.pods(shape, count)
    with clock(count):
        driver.submit(pods)
    assert len(driver.bound) == count


def full_cluster(driver, count, clock):
    """Every node is taken, and `count` pods wait. Each that ends lets one more in."""
    nodes = len(driver.nodes)
    driver.submit(driver.pods(partial(workloads.plain, cpu=workloads.NODE_CORES), nodes + count))
    driver.now += RESERVE_AFTER
    driver.settle()
    with clock(count // 10):
        for _ in range(count // 10):
            driver.end_oldest()
    assert len(driver.bound) == nodes


def churn(driver, count, clock):
    """One pod ends and another arrives, over and over."""
    pods = driver.pods(workloads.plain, count)
    driver.submit(pods[: count // 2])
    with clock(count // 2):
        for pod in pods[count // 2 :]:
            driver.end_oldest()
            driver.submit([pod])
    assert len(driver.bound) == count // 2


SHAPES = {
    "plain": partial(burst, workloads.plain),
    "gangs": partial(burst, workloads.gang),
    **{name: partial(burst, shape) for name, shape in workloads.HARD_SHAPES.items()},
    "full": full_cluster,
    "churn": churn,
}


def core(rig):
    for _ in rig.each_run():
        for name, scenario in SHAPES.items():
            for times in (1, 10):
                profile = rig.profiles and rig.profiles / f"core-{name}-{times}x.txt"
                nodes = rig.scaled(USUAL["nodes"], workloads.GROUP_SIZE) * times
                driver, cost = Driver(nodes, rig.scaled(USUAL["queues"]) * times), []
                scenario(
                    driver, nodes * USUAL["pods"] // USUAL["nodes"] // 8 * 8, partial(_clock, cost, profile)
                )
                yield f"core.{name}.{times}x.us", cost[0] * 1e6
                if (name, times) == ("plain", 10):
                    yield "core.rate", 1 / cost[0]


@contextmanager
def _clock(cost, profile_path, pods):
    """Adds the CPU seconds for each pod to `cost`. As in the service, old objects are not collected."""
    gc.collect()
    gc.disable()
    with cProfile.Profile() if profile_path else nullcontext() as profile:
        started = time.thread_time()
        yield
        cost.append((time.thread_time() - started) / pods)
    gc.enable()
    if profile:
        save_profile(profile, profile_path)
