"""How soon a waiting pod is bound after a restart and after a failover, on a real control plane."""

import json
import time
from contextlib import ExitStack
from datetime import datetime

from app.sandbox import build
from tests.bench import workloads
from tests.bench.plane import PATIENCE, QUEUES, scheduler_for, watch_binds
from tests.bench.rig import REPEATS
from tests.e2e.harness.pair import LEASE, Pair, lease_holder
from tests.e2e.harness.usher import queue
from tests.e2e.harness.waiting import eventually

TREE = workloads.tree(QUEUES, queue("single", max=1))


def recovery(rig):
    rig.have_nodes(rig.scaled(500, workloads.GROUP_SIZE))
    count = rig.scaled(2000)
    rig.plane.client.create_all(workloads.plain(index, QUEUES) for index in range(count))
    binds = watch_binds(rig, count + 1 + 2 * (rig.runs + REPEATS))
    line = _Line(rig.plane.client)
    with rig.usher(TREE, "recovery") as usher, scheduler_for(rig, usher):
        for _ in range(count + 1):
            binds.get(timeout=PATIENCE)
        for _ in rig.each_run():
            line.join()
            usher.kill()
            line.make_room()
            usher.start()
            ready_at = time.monotonic()
            yield "recovery.restart_seconds", max(binds.get(timeout=PATIENCE).at - ready_at, 0.001)
    with ExitStack() as stack:
        pairs = [stack.enter_context(Pair(rig.plane, name, json.dumps(TREE))) for name in ("left", "right")]
        for _ in rig.each_run():
            yield "recovery.failover_seconds", _fail_over(rig.plane.client, pairs, line, binds)
    rig.delete_pods()


def _fail_over(client, pairs, line, binds):
    eventually(lambda: all([pair.revive().usher.is_ready() for pair in pairs]))  # noqa: C419 (revive both)
    line.join()
    leader = next(pair for pair in pairs if pair.name == lease_holder(client))
    leader.usher.kill()
    leader.scheduler.kill()
    line.make_room()
    bound_at = binds.get(timeout=PATIENCE).at + time.time() - time.monotonic()
    moved = client.get("Lease", LEASE.name, LEASE.namespace)["spec"]["acquireTime"]
    return bound_at - datetime.fromisoformat(moved).timestamp()


class _Line:
    """Pods of a queue that has quota for one at a time."""

    def __init__(self, client):
        self._client = client
        self._last = 0
        self._create()

    def join(self):
        """Add one that Usher refuses, so that the scheduler will not try it again unless it is woken."""
        self._last += 1
        self._create()
        eventually(lambda: "root.single" in str(self._client.get("Pod", f"single-{self._last}")["status"]))

    def make_room(self):
        self._client.delete("Pod", f"single-{self._last - 1}", gracePeriodSeconds=0)

    def _create(self):
        self._client.create(build.pod(f"single-{self._last}", queue="root.single", app="single"))
