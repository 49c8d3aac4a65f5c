"""Measures on a real etcd, kube-apiserver and kube-scheduler. Each yields (figure, one run's value)."""

import queue as queues
import statistics
import threading
import time
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import NamedTuple

from app.config.scheduler import scheduler_configuration
from app.model import names
from app.sandbox import build
from app.sandbox.client import path_of
from tests.bench import workloads
from tests.e2e.harness.usher import queue

QUEUES = 50
PATIENCE = 40  # seconds without a bind

PACKED = {"packed": {}, "unsampled": {"percentageOfNodesToScore": 100}}  # arms, with the scheduler's changes


class Bound(NamedTuple):
    name: str
    node: str
    at: float


def small_cluster(rig):
    arms = {"stock": workloads.plain, "usher": workloads.plain, "gangs": workloads.gang}
    return _race(rig, "500-nodes", 500, 2000, arms)


def large_cluster(rig):
    return _race(rig, "5000-nodes", 5000, 2000, dict.fromkeys(("stock", "usher"), workloads.plain))


def packed_cluster(rig):
    """What `binpacking` costs: the scheduler's sample of 100 nodes mostly lacks the best one."""
    return _race(rig, "packed-nodes", 500, 2000, dict.fromkeys(("usher", *PACKED), workloads.gpus))


def hard_shapes(rig):
    """The four shapes in turn, forty pods at a time."""

    def mixed(index, queues):
        shapes = list(workloads.HARD_SHAPES.values())
        return shapes[index // workloads.GROUP_SIZE % len(shapes)](index, queues)

    return _race(rig, "hard-shapes", 500, 2000, dict.fromkeys(("stock", "usher"), mixed))


def large_gang(rig):
    size = _whole_applications(rig, 1000)
    arms = dict.fromkeys(("stock", "usher"), lambda index, queues: workloads.gang(index, queues, size))
    return _race(rig, "large-gang", 500, 1000, arms)


def gang_start(rig):
    """One gang of 2,000 by its annotation, against as many plain pods. The rest of each pod is the same."""
    size = _whole_applications(rig, 2000)

    plain = partial(workloads.plain, size=size)
    arms = {"stock": plain, "usher": partial(plain, annotations={names.GANG: str(size)})}
    return _race(rig, "gang-start", 500, 2000, arms)


def backlog(rig):
    """The backlog is slow to make, so the idle runs all come first."""
    rig.have_nodes(rig.scaled(500, workloads.GROUP_SIZE))
    client, tree = rig.plane.client, workloads.tree(QUEUES, queue("full", max=1))
    full = {"queue": "root.full", "schedulingGates": build.gates(names.GATE)}
    client.create(build.pod("occupant", queue="root.full", app="occupant", node="node-0"))
    for arm, waiting in [("idle", 0), ("gated", rig.scaled(10_000))]:
        client.create_all(build.pod(f"gated-{i}", app=f"gated-{i // 100}", **full) for i in range(waiting))
        for _ in rig.each_run():
            with rig.usher(tree, f"backlog-{arm}") as usher, scheduler_for(rig, usher), usher.profiled():
                yield f"backlog.{arm}.p99_ms", _fresh_pods_p99(rig) * 1000
            rig.delete_pods(labelSelector="fresh")
    rig.delete_pods()


def _race(rig, name, nodes, pods, arms):
    rig.have_nodes(rig.scaled(nodes, workloads.GROUP_SIZE))
    count = _whole_applications(rig, pods)
    for _ in rig.each_run():
        for arm, shape in arms.items():
            rig.plane.client.create_all(shape(index, QUEUES) for index in range(count))
            with ExitStack() as running:
                usher = None
                if arm != "stock":
                    tree = workloads.tree(QUEUES, policy="binpacking" if arm in PACKED else "fair")
                    usher = running.enter_context(rig.usher(tree, f"{name}-{arm}"))
                    running.enter_context(usher.profiled())
                    cpu = usher.cpu_seconds()
                binds = watch_binds(rig, count)
                started = time.monotonic()
                running.enter_context(scheduler_for(rig, usher, **PACKED.get(arm, {})))
                times = [binds.get(timeout=PATIENCE).at for _ in range(count)]
                if usher:
                    yield f"{name}.{arm}.cpu_ms", (usher.cpu_seconds() - cpu) / count * 1000
            yield f"{name}.{arm}.rate", (count - 1) / (times[-1] - times[0])
            yield f"{name}.{arm}.seconds", times[-1] - started
            rig.delete_pods()


def _fresh_pods_p99(rig):
    """One pod at a time, from the request that creates it until a watch shows it bound."""
    count, warm_up = rig.scaled(300, 10), 5
    binds, waits = watch_binds(rig, warm_up + count), []
    for index in range(warm_up + count):
        started = time.monotonic()
        rig.plane.client.create(workloads.plain(index, QUEUES, labels={"fresh": "true"}))
        waits.append(binds.get(timeout=PATIENCE).at - started)
    return statistics.quantiles(waits[warm_up:], n=100, method="inclusive")[-1]


@contextmanager
def scheduler_for(rig, usher, **changes):
    """As shipped or, with no Usher, the defaults with the same client QPS."""
    config = scheduler_configuration(usher.extender_url if usher else "", lease=None) | changes
    if not usher:
        kept = ("apiVersion", "kind", "clientConnection", "leaderElection", "profiles")
        config = {key: config[key] for key in kept}
    process = rig.plane.start_scheduler(config)
    try:
        yield
    finally:
        process.kill()


def watch_binds(rig, count):
    """A queue that gets each of the next `count` binds."""
    client, binds = rig.plane.client, queues.SimpleQueue()
    version = client.request("GET", path_of("Pod"), limit=1)["metadata"]["resourceVersion"]

    def follow(version, left):
        while True:  # the server ends a watch that falls behind
            for change, pod in client.watch("Pod", fieldSelector="spec.nodeName!=", resourceVersion=version):
                version = pod["metadata"]["resourceVersion"]
                if change == "ADDED" and names.PLACEHOLDER not in pod["metadata"].get("annotations", {}):
                    binds.put(Bound(pod["metadata"]["name"], pod["spec"]["nodeName"], time.monotonic()))
                    if not (left := left - 1):
                        return

    threading.Thread(target=follow, args=(version, count), daemon=True).start()
    return binds


def _whole_applications(rig, pods):
    return rig.scaled(pods // workloads.APPLICATION_SIZE) * workloads.APPLICATION_SIZE
