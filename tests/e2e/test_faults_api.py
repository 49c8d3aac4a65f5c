"""Trouble between Usher and the API server."""

import time

import pytest

from tests.e2e.harness.faults import GUARANTEES, used
from tests.e2e.harness.proxy import (
    BINDINGS,
    EVERYTHING,
    EVICTIONS,
    NODE_WATCH,
    POD_WATCH,
    WRITES,
    FaultProxy,
    Trouble,
)
from tests.e2e.harness.usher import queue, queues_file
from tests.e2e.harness.waiting import eventually


@pytest.fixture
def proxy(cluster):
    with FaultProxy(cluster.plane) as proxy:
        yield proxy


PATIENT = queues_file(queue("a", guaranteed=4, properties={"preemption.delay": "4s"}), queue("b"))
TROUBLES = {
    "throttled": (Trouble.REFUSE, WRITES, {"status": 429, "seconds": 1}),
    "unavailable": (Trouble.REFUSE, WRITES, {"status": 503}),
    "failed-after-applying": (Trouble.APPLY_THEN_FAIL, WRITES, {"status": 500}),
    "slow": (Trouble.SLOW, WRITES, {"seconds": 1}),
}


def test_whatever_becomes_of_its_writes_the_quota_is_filled_and_not_passed(cluster, proxy):
    cluster.add_node("n", cpu=16)
    queues = queues_file(*(queue(name, max=2) for name in TROUBLES))
    usher = cluster.start_usher(queues, kubeconfig=proxy.kubeconfig)
    for name, (trouble, pattern, details) in TROUBLES.items():
        with proxy.fault(trouble, pattern, times=4, **details) as fault:
            cluster.add_pods(name, 4, queue=f"root.{name}", app=name)
            cluster.wait_bound_count(2, name, settle=0)
        assert fault.struck, name
    cluster.wait_bound_count(2 * len(TROUBLES))
    assert [used(usher, f"root.{name}") for name in TROUBLES] == [2] * len(TROUBLES)


def test_a_binding_that_times_out_keeps_its_quota_until_its_fate_is_known(cluster, proxy):
    cluster.add_node("n", cpu=8)
    cluster.start_usher(queues_file(queue("a", max=1)), kubeconfig=proxy.kubeconfig)
    with proxy.fault(Trouble.HOLD, BINDINGS, times=1) as unanswered:
        cluster.add_pod("first", queue="root.a", app="first")
        eventually(lambda: unanswered.struck)
        cluster.add_pod("urgent", queue="root.a", app="urgent", priority=100)
        cluster.wait_bound_count(1, settle=0)
    assert unanswered.late_statuses == [409]
    assert len(cluster.bound()) == 1


def test_watches_come_back_from_cuts_throttling_and_a_rotated_token(cluster, proxy):
    cluster.add_node("n", cpu=8)
    usher = cluster.start_usher(queues_file(queue("a", max=1)), kubeconfig=proxy.kubeconfig)
    first, second, third = (cluster.add_pod(f"p{index}", queue="root.a", app="x") for index in range(3))
    cluster.wait_running(first)

    with proxy.fault(Trouble.REFUSE, EVERYTHING, status=429, seconds=2) as throttled:
        assert proxy.cut_watches()
        cluster.finish(first)
        eventually(lambda: POD_WATCH.strip("^$") in throttled.struck)
        time.sleep(1)
        assert not usher.is_ready()
    assert throttled.struck.count(POD_WATCH.strip("^$")) == 1, "it did not wait for Retry-After"
    cluster.wait_running(second)

    proxy.rotate_token()
    proxy.cut_watches()
    cluster.finish(second)
    cluster.wait_bound(third)


def test_a_gap_in_the_watch_hides_neither_deletes_nor_a_reused_name(cluster, proxy):
    cluster.add_node("n", cpu=8)
    usher = cluster.start_usher(
        queues_file(queue("a", max=2), queue("b", max=2)), kubeconfig=proxy.kubeconfig
    )
    cluster.wait_running(*(cluster.add_pod(name, queue="root.a", app=name) for name in "pq"))
    cluster.wait_explained(cluster.add_pod("w", cpu=2, queue="root.a", app="w"), "root.a")

    with proxy.fault(Trouble.STALL, POD_WATCH):
        cluster.delete("p", "q", gracePeriodSeconds=0)
        reused = cluster.add_pod("p", cpu=2, queue="root.b", app="new")
        cluster.stays_pending("w", seconds=0.5)
        assert proxy.cut_watches(POD_WATCH, expired=True)
    cluster.wait_bound("w", "p", timeout=10)

    eventually(lambda: (used(usher, "root.a"), used(usher, "root.b")) == (2, 2))
    assert cluster.pod("p")["metadata"]["annotations"]["kube-usher/queue"] == "root.b"
    charged = [allocation["allocationKey"] for allocation in usher.get("node/n")["allocations"]]
    assert sorted(charged) == sorted(pod["metadata"]["uid"] for pod in (reused, cluster.pod("w")))
    assert cluster.is_untouched("p")


def test_a_silently_stalled_watch_makes_it_unready_and_stops_evictions(cluster, proxy):
    cluster.add_node("n", cpu=4)
    usher = cluster.start_usher(GUARANTEES, kubeconfig=proxy.kubeconfig)
    borrowers = cluster.add_pods("borrower", 4, queue="root.b")
    cluster.wait_running(borrowers)

    with proxy.fault(Trouble.STALL, NODE_WATCH), proxy.fault(Trouble.SLOW, EVICTIONS) as evictions:
        eventually(lambda: not usher.is_ready())
        assert "nodes is stale" in usher.http.get("/readyz").text
        assert usher.http.get("/healthz").status_code == 200
        owner = cluster.add_pod("owner", queue="root.a", app="owner")
        cluster.stays_untouched(borrowers, seconds=2)
        assert not evictions.struck
    cluster.wait_bound(owner)
    assert len(cluster.bound("borrower")) == 3


@pytest.mark.parametrize("watch", [POD_WATCH, NODE_WATCH])
def test_room_that_a_stall_hides_costs_no_eviction_even_before_it_is_noticed(cluster, proxy, watch):
    cluster.add_node("n", cpu=4)
    usher = cluster.start_usher(PATIENT, kubeconfig=proxy.kubeconfig)
    borrowers = cluster.add_pods("borrower", 4, queue="root.b")
    cluster.wait_running(borrowers)
    owner = cluster.add_pod("owner", queue="root.a", app="owner")
    eventually(lambda: usher.get("queue/root.a").get("pendingResource"))
    with proxy.fault(Trouble.STALL, watch), proxy.fault(Trouble.SLOW, EVICTIONS) as evictions:
        if watch == POD_WATCH:
            cluster.finish(borrowers.pop(0))
        else:
            cluster.add_node("new", cpu=4)
        cluster.stays_untouched(borrowers, seconds=6.5)
    cluster.wait_bound(owner)
    assert not evictions.struck
    cluster.stays_untouched(borrowers, seconds=0.5)


def test_room_that_a_lagging_watch_cache_hides_costs_no_eviction(cluster, proxy):
    cluster.add_node("n", cpu=4)
    usher = cluster.start_usher(PATIENT, kubeconfig=proxy.kubeconfig)
    cluster.wait_running(cluster.add_pods("borrower", 4, queue="root.b"))
    owner = cluster.add_pod("owner", queue="root.a", app="owner")
    eventually(lambda: usher.get("queue/root.a").get("pendingResource"))
    with proxy.fault(Trouble.LAG, POD_WATCH), proxy.fault(Trouble.SLOW, EVICTIONS) as evictions:
        cluster.finish("borrower-0")
        eventually(lambda: evictions.struck or used(usher, "root.a"))
        assert not evictions.struck
    cluster.wait_bound(owner)


def test_a_throttled_eviction_is_repeated_and_is_no_refusal(cluster, proxy):
    cluster.add_node("n", cpu=4)
    cluster.start_usher(GUARANTEES, kubeconfig=proxy.kubeconfig)
    cluster.wait_running(cluster.add_pods("borrower", 4, queue="root.b"))
    with (
        proxy.fault(Trouble.REFUSE, EVICTIONS, status=429, seconds=1, times=2) as throttled,
        proxy.fault(Trouble.SLOW, EVICTIONS) as passed,
    ):
        cluster.wait_bound(cluster.add_pod("owner", queue="root.a", app="owner"))
    assert throttled.struck == passed.struck * 2
    assert len(cluster.bound("borrower")) == 3


def test_a_throttled_eviction_is_dropped_once_room_comes_free(cluster, proxy):
    cluster.add_node("n", cpu=4)
    cluster.start_usher(GUARANTEES, kubeconfig=proxy.kubeconfig)
    borrowers = cluster.add_pods("borrower", 4, queue="root.b")
    cluster.wait_running(borrowers)
    with proxy.fault(Trouble.REFUSE, EVICTIONS, status=429, seconds=1) as throttled:
        owner = cluster.add_pod("owner", queue="root.a", app="owner")
        eventually(lambda: throttled.struck)
        cluster.add_node("new", cpu=4)
        cluster.wait_bound(owner)
    cluster.stays_untouched(borrowers, seconds=2.5)


def test_an_eviction_that_fails_and_lands_late_costs_no_second_victim(cluster, proxy):
    cluster.add_node("n", cpu=4)
    cluster.start_usher(GUARANTEES, kubeconfig=proxy.kubeconfig)
    cluster.wait_running(cluster.add_pods("borrower", 4, queue="root.b"))

    with proxy.fault(Trouble.FAIL_THEN_APPLY, EVICTIONS, status=504, times=1) as lost:
        owner = cluster.add_pod("owner", queue="root.a", app="owner")
        eventually(lambda: lost.struck)
        time.sleep(0.5)
    cluster.wait_bound(owner)
    cluster.wait_bound_count(3, "borrower")


def test_it_outlives_a_restart_of_the_api_server(cluster):
    cluster.add_node("n", cpu=8)
    usher = cluster.start_usher(queues_file(queue("a", max=1)))
    cluster.wait_running(first := cluster.add_pod("first", queue="root.a"))
    cluster.wait_explained(second := cluster.add_pod("second", queue="root.a"), "root.a")

    cluster.plane.api_server.kill()
    eventually(lambda: not usher.is_ready())
    assert usher.http.get("/healthz").status_code == 200
    cluster.plane.start_api_server()
    cluster.scheduler.restart()  # its own watches back off for up to 30 s
    cluster.finish(first)
    cluster.wait_bound(second)
    assert len(usher.runs) == 1
    assert used(usher, "root.a") == 1
