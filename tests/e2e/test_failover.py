"""Two real scheduler and Usher pairs on one Lease."""

import time
from contextlib import ExitStack
from datetime import datetime

import pytest

from app.sandbox import build
from app.sandbox.process import LOOPBACK
from tests.e2e.harness.faults import used
from tests.e2e.harness.pair import LEASE, Pair, lease_holder
from tests.e2e.harness.proxy import BINDINGS, EVERYTHING, LEASES, POD_WATCH, WRITES, Trouble
from tests.e2e.harness.usher import queue, queues_file
from tests.e2e.harness.waiting import eventually

# Seconds from the Lease moving. The aim is 2; this allows for a loaded machine, but not for a lost wake.
RESUMES_WITHIN = 5


@pytest.fixture
def pairs(cluster):
    """The leader, and the standby."""
    cluster.scheduler.stop()
    cluster.add_node("n", cpu=16)
    queues = queues_file(queue("a", max=1), queue("open"))
    with ExitStack() as stack:
        pairs = [
            stack.enter_context(Pair(cluster.plane, name, queues)).revive() for name in ("left", "right")
        ]
        cluster.ushers += [pair.usher for pair in pairs]
        eventually(lambda: all(pair.usher.is_ready() for pair in pairs))
        cluster.wait_bound(cluster.add_pod("proof", queue="root.open", app="open"))
        yield sorted(pairs, key=lambda pair: pair.name != lease_holder(cluster.client))


def wait_for_lease(cluster, pair):
    """Returns when the pair's scheduler took it."""
    eventually(lambda: lease_holder(cluster.client) == pair.name, what="the Lease to move")
    taken = cluster.client.get("Lease", LEASE.name, LEASE.namespace)["spec"]["acquireTime"]
    return datetime.fromisoformat(taken).timestamp()


def seconds_to_resume(cluster, pair, pod):
    moved = wait_for_lease(cluster, pair)
    for _, current in cluster.client.watch("Pod", fieldSelector=f"metadata.name={pod}", timeoutSeconds=40):
        if "nodeName" in current["spec"]:
            return time.time() - moved
    raise AssertionError(f"{pod} was never bound")


def test_the_standby_is_warm_writes_nothing_and_takes_over_in_time(cluster, pairs):
    leader, standby = pairs
    with standby.proxy.fault(Trouble.SLOW, f"{WRITES}|/events") as writes:
        cluster.wait_running(cluster.add_pod("running", queue="root.a"))
        cluster.wait_explained(cluster.add_pod("waiting", queue="root.a"), "root.a")
        eventually(lambda: used(standby.usher, "root.a") == 1)
    assert writes.struck == []

    # The leading Usher dies alone. The liveness probe of its scheduler's container fails, and ends that too.
    leader.usher.kill()
    cluster.finish("running")
    cluster.stays_pending("waiting", seconds=1)
    leader.scheduler.stop()
    times = [seconds_to_resume(cluster, standby, "waiting")]

    # And back, as when a node is lost.
    eventually(leader.revive().usher.is_ready)
    standby.usher.kill()
    standby.scheduler.kill()
    cluster.add_pod("new", queue="root.open", app="open")
    times.append(seconds_to_resume(cluster, leader, "new"))
    assert max(times) < RESUMES_WITHIN


def test_a_frozen_leader_that_thaws_binds_nothing(cluster, pairs):
    leader, standby = pairs
    with leader.proxy.fault(Trouble.HOLD, BINDINGS) as in_flight:
        cluster.add_pod("first", queue="root.a", app="first")
        eventually(lambda: in_flight.struck)
        leader.freeze()
        urgent = cluster.add_pod("urgent", queue="root.a", app="urgent", priority=100)
        cluster.wait_bound(urgent)
    assert in_flight.late_statuses == [409]

    with leader.proxy.fault(Trouble.SLOW, WRITES) as writes:
        leader.thaw()
        bind = {"PodUID": cluster.pod("first")["metadata"]["uid"], "Node": "n"}
        assert leader.usher.webhook("bind", bind).json()["Error"]
        cluster.stays_pending("first")
    assert writes.struck == []
    assert lease_holder(cluster.client) == standby.name
    cluster.finish(urgent)
    cluster.wait_bound("first")


def test_a_standby_whose_watch_lags_does_not_act_on_what_it_has_missed(cluster, pairs):
    leader, standby = pairs
    with standby.proxy.fault(Trouble.STALL, POD_WATCH):
        cluster.wait_bound(cluster.add_pod("unseen", queue="root.a"))
        leader.scheduler.stop()
        wait_for_lease(cluster, standby)
        cluster.stays_pending(cluster.add_pod("over", queue="root.a"), seconds=2.5)
    cluster.wait_explained("over", "root.a")
    cluster.finish("unseen")
    cluster.wait_bound("over")


def test_a_leader_that_cannot_read_the_lease_stops_by_itself(cluster, pairs):
    leader, _ = pairs
    with leader.proxy.fault(Trouble.REFUSE, LEASES):
        eventually(lambda: "standing by" in leader.usher.log().rpartition('"leading"')[2])
        pods = [
            cluster.add_pod("managed", queue="root.open"),
            cluster.add_pod("plain", scheduler="default-scheduler"),
        ]
        cluster.stays_pending(pods, seconds=1)
    cluster.wait_bound(pods, timeout=10)


def test_a_scheduler_whose_usher_alone_is_cut_off_is_told_to_give_up_the_lease(cluster, pairs):
    def probe(pair, path):
        return pair.usher.http.get(path).status_code

    leader, standby = pairs
    cluster.wait_running(cluster.add_pod("running", queue="root.a"))
    cluster.wait_explained(pod := cluster.add_pod("waiting", queue="root.a"), "root.a")
    with leader.proxy.fault(Trouble.REFUSE, EVERYTHING):
        leader.proxy.cut_watches()
        cluster.finish("running")
        eventually(lambda: probe(leader, "/healthz/scheduler") == 503)
        assert (probe(leader, "/healthz"), probe(standby, "/healthz/scheduler")) == (200, 200)
        leader.scheduler.stop()  # as the kubelet would
        cluster.wait_bound(pod)
    eventually(lambda: probe(leader, "/healthz/scheduler") == 200)


def test_a_standby_answers_with_the_leaders_view_for_as_long_as_it_can(cluster, pairs):
    leader, standby = pairs
    cluster.wait_running(cluster.add_pod("running", queue="root.a"))
    cluster.wait_explained(cluster.add_pod("waiting", queue="root.a"), "root.a")
    assert not standby.usher.get("/usher/v1/overview")["leading"]

    own = build.pod(leader.name, scheduler="other")
    own["spec"]["containers"][0]["ports"] = [{"name": "api", "containerPort": leader.usher.api_port}]
    cluster.create(own)
    cluster.client.patch("Pod", f"{leader.name}/status", {"status": {"podIP": LOOPBACK}})
    eventually(lambda: standby.usher.get("/usher/v1/overview")["leading"])
    assert standby.usher.get("/usher/v1/explain/default/waiting")["reason"] == "OverQuota"
    assert standby.usher.get("/usher/v1/waiting", search="a b&%")["items"] == []
    assert standby.usher.http.get("/usher/v1/explain/default/none").status_code == 404
    assert "usher_leading 0" in standby.usher.http.get("/metrics").text
    with standby.usher.http.stream("GET", "/ws/v1/events/stream") as stream:
        assert next(stream.iter_lines())

    leader.usher.kill()
    leader.usher.check_health = False
    assert not standby.usher.get("/usher/v1/overview")["leading"]
