"""Pods that end while others arrive, on a real control plane: with room to spare, and on a full cluster."""

import statistics
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext

from app.model import names
from app.sandbox import build
from tests.bench import workloads
from tests.bench.plane import PATIENCE, QUEUES, scheduler_for, watch_binds
from tests.e2e.harness.admission import wants_node
from tests.e2e.harness.waiting import eventually

AT_ONCE = 16  # pods that are being replaced
ENDING_GAP = 0.2  # seconds, on the full cluster
LONGEST_PASS = 400


def churn(rig):
    """For each pod that is bound, the oldest ends and another arrives."""

    def replace(name, index):
        client.delete("Pod", name, gracePeriodSeconds=0)
        client.create(workloads.plain(index, QUEUES))

    rig.have_nodes(rig.scaled(500, workloads.GROUP_SIZE))
    client, count = rig.plane.client, rig.scaled(500, AT_ONCE)
    for arm in (arm for _ in rig.each_run() for arm in ("stock", "usher")):
        client.create_all(workloads.plain(index, QUEUES) for index in range(count))
        binds = watch_binds(rig, 2 * count)
        with (
            _scheduling(rig, arm, "churn", workloads.tree(QUEUES)) as usher,
            _profiled(usher),
            ThreadPoolExecutor(4) as tenants,
        ):
            bound = deque(binds.get(timeout=PATIENCE).name for _ in range(count))
            started = time.monotonic()
            for step in range(count + AT_ONCE):
                if step >= AT_ONCE:
                    bound.append(binds.get(timeout=PATIENCE).name)
                if step < count:
                    tenants.submit(replace, bound.popleft(), count + step)
            yield f"churn.{arm}.rate", count / (time.monotonic() - started)
        rig.delete_pods()


def full_cluster(rig):
    return _idle_behind(rig, "full-cluster", 600)


def long_line(rig):
    return _idle_behind(rig, "long-line", 10_000)


def _idle_behind(rig, name, backlog):
    """Each pod takes a whole node. Usher's backlog is gated, as its admission webhook would leave it.

    A backlog is slow to make, so an arm's runs share one, and each run puts back as many pods as it used.
    """
    nodes = rig.scaled(200, workloads.GROUP_SIZE)
    ending, waiting = nodes // 5, rig.scaled(backlog, nodes)
    rig.have_nodes(nodes)
    client, tree = rig.plane.client, workloads.tree(QUEUES)
    for arm, options in [("stock", {}), ("usher", {"schedulingGates": build.gates(names.GATE)})]:
        client.create_all(_whole_node(index, node=f"node-{index}") for index in range(nodes))
        made = nodes
        for run in rig.each_run():
            batch = ending if run else waiting
            client.create_all(_whole_node(index, **options) for index in range(made, made + batch))
            made += batch
            with _scheduling(rig, arm, name, tree) as usher:
                _await_settled(client, arm, waiting)
                running = client.items("Pod", fieldSelector="spec.nodeName!=")
                cpu = usher and usher.cpu_seconds()
                with _profiled(usher):
                    idle = _median_idle_seconds(rig, running[:ending])
                if usher:
                    yield f"{name}.{arm}.cpu_ms", (usher.cpu_seconds() - cpu) / ending * 1000
                assert _count_unschedulable(client) == waiting - ending, "an autoscaler lost sight of pods"
                yield f"{name}.{arm}.idle_ms", idle * 1000
        rig.delete_pods()


def _whole_node(index, **options):
    return workloads.plain(index, QUEUES, cpu=workloads.NODE_CORES, size=1, **options)


def _await_settled(client, arm, waiting):
    """Until Usher has written its receipts, and an autoscaler would see every waiting pod."""

    def has_settled():
        time.sleep(waiting / 2000)  # a long list takes the API server from those that write
        bound = client.items("Pod", fieldSelector="spec.nodeName!=")
        charged = all(names.CHARGED_QUEUE in pod["metadata"].get("annotations", {}) for pod in bound)
        return (charged or arm == "stock") and _count_unschedulable(client) == waiting

    eventually(has_settled, LONGEST_PASS, "every waiting pod to be Unschedulable")


def _count_unschedulable(client):
    pods = client.items("Pod", fieldSelector="spec.nodeName=")
    return sum(map(wants_node, pods))


def _median_idle_seconds(rig, pods):
    """From asking for a pod's deletion until a watch shows another on its node."""
    binds, freed = watch_binds(rig, len(pods)), {}
    for pod in pods:
        freed[pod["spec"]["nodeName"]] = time.monotonic()
        rig.plane.client.delete("Pod", pod["metadata"]["name"], gracePeriodSeconds=0)
        time.sleep(ENDING_GAP)
    refills = [binds.get(timeout=LONGEST_PASS) for _ in pods]
    return statistics.median(refill.at - freed[refill.node] for refill in refills)


@contextmanager
def _scheduling(rig, arm, name, tree):
    with (
        nullcontext() if arm == "stock" else rig.usher(tree, f"{name}-{arm}") as usher,
        scheduler_for(rig, usher),
    ):
        yield usher


def _profiled(usher):
    return usher.profiled() if usher else nullcontext()
