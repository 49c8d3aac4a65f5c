"""Pods that end while others arrive, on a real control plane: with room to spare, and on a full cluster."""

import statistics
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import partial

from app.model import names
from app.sandbox import build
from tests.bench import workloads
from tests.bench.plane import PATIENCE, QUEUES, scheduler_for, watch_binds
from tests.e2e.harness.usher import as_config_map
from tests.e2e.harness.waiting import eventually

AT_ONCE = 16  # pods that are being replaced
ENDING_GAP = 0.2  # seconds, on the full cluster
LONGEST_PASS = 180
FEW_UNGATED = {"admissionController.gates.maxUngatedPods": "50"}


def churn(rig):
    """For each pod that is bound, the oldest ends and another arrives."""

    def replace(name, index):
        client.delete("Pod", name, gracePeriodSeconds=0)
        client.create(workloads.plain(index, QUEUES))

    rig.have_nodes(rig.scaled(500, workloads.GROUP_SIZE))
    client, count = rig.plane.client, rig.scaled(500, AT_ONCE)
    for arm in ("stock", "usher") * rig.runs:
        client.create_all(workloads.plain(index, QUEUES) for index in range(count))
        binds = watch_binds(rig, 2 * count)
        with _scheduling(rig, arm, "churn"), ThreadPoolExecutor(4) as tenants:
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
    """Each pod takes a whole node. In the `gated` arm, all but a few of the backlog keep their gates."""
    nodes = rig.scaled(500, workloads.GROUP_SIZE)
    rig.have_nodes(nodes)
    client, gates = rig.plane.client, {"schedulingGates": build.gates(names.GATE)}
    for arm in ("stock", "usher", "gated") * rig.runs:
        waiting = gates if arm == "gated" else {}
        client.create_all(_whole_node(index, node=f"node-{index}") for index in range(nodes))
        client.create_all(_whole_node(index, **waiting) for index in range(nodes, 3 * nodes))
        with _scheduling(rig, arm, "full-cluster"):
            eventually(partial(_has_settled, client, arm), LONGEST_PASS)
            yield f"full-cluster.{arm}.idle_ms", _median_idle_seconds(rig, nodes // 10) * 1000
        rig.delete_pods()


def _whole_node(index, **options):
    return workloads.plain(index, QUEUES, cpu=workloads.NODE_CORES, size=1, **options)


def _has_settled(client, arm):
    """Usher has written its receipts, and the scheduler has tried the backlog."""
    return all(
        arm == "stock" or names.CHARGED_QUEUE in pod["metadata"].get("annotations", {})
        if "nodeName" in pod["spec"]
        else "conditions" in pod["status"]
        for pod in client.items("Pod")
    )


def _median_idle_seconds(rig, count):
    """From asking for a pod's deletion until a watch shows another on its node."""
    binds, freed = watch_binds(rig, count), {}
    for index in range(count):
        freed[f"node-{index}"] = time.monotonic()
        rig.plane.client.delete("Pod", f"pod-{index}", gracePeriodSeconds=0)
        time.sleep(ENDING_GAP)
    refills = [binds.get(timeout=LONGEST_PASS) for _ in range(count)]
    return statistics.median(refill.at - freed[refill.node] for refill in refills)


@contextmanager
def _scheduling(rig, arm, name):
    tree = as_config_map(workloads.tree(QUEUES), FEW_UNGATED if arm == "gated" else {})
    with (
        nullcontext() if arm == "stock" else rig.usher(tree, f"{name}-{arm}") as usher,
        scheduler_for(rig, usher),
        usher.profiled() if usher else nullcontext(),
    ):
        yield
