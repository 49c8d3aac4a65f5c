"""SIGKILL at awkward moments. Whatever the dead process left behind, no quota is passed, no pod lost."""

import time

import pytest

from app.model import names
from tests.e2e.harness.faults import gang, used
from tests.e2e.harness.proxy import BINDINGS, FaultProxy, Trouble
from tests.e2e.harness.usher import queue, queues_file
from tests.e2e.harness.waiting import eventually


@pytest.fixture
def proxy(cluster):
    with FaultProxy(cluster.plane) as proxy:
        yield proxy


def books(usher):
    queue_fields = ("allocatedResource", "pendingResource", "maxResource", "runningApps")
    app_fields = ("queueName", "user", "applicationState", "usedResource", "pendingResource")
    return (
        {path: [usher.get(f"queue/{path}").get(f) for f in queue_fields] for path in ("root.a", "root.b")},
        {app["applicationID"]: [app.get(f) for f in app_fields] for app in usher.get("applications/active")},
    )


def test_it_rebuilds_the_same_books_order_and_limits_and_wakes_whoever_should_run(cluster):
    cluster.add_node("n", cpu=16)
    per_user = [{"limit": "each", "users": ["*"], "maxresources": {"vcore": 1}}]
    usher = cluster.start_usher(queues_file(queue("a", max=2), queue("b", limits=per_user)))
    running = cluster.add_pods("running", 2, queue="root.a", app="running")
    cluster.wait_running(running, cluster.add_pod("allowed", queue="root.b", app="allowed"))
    line = []
    for name in ("z", "y", "x"):  # against the order of names, which decides within a second
        line.append(cluster.add_pod(name, queue="root.a", app=name))
        time.sleep(1.05 if name != "x" else 0)
    over_limit = cluster.add_pod("over-limit", queue="root.b", app="over-limit")
    for pod in (*line, over_limit):
        cluster.wait_explained(pod, "Usher: ")
    before = books(usher)

    usher.restart()
    assert books(usher) == before

    usher.kill()
    cluster.finish(running[0])
    usher.start()
    cluster.wait_bound("z", timeout=5)
    cluster.stays_pending("y", "x", over_limit, seconds=1)
    cluster.finish(running[1])
    cluster.wait_bound("y")
    assert used(usher, "root.a") == 2


def test_relabelling_a_running_pod_moves_no_charge_whoever_bound_it(cluster):
    cluster.add_node("n", cpu=8)
    inherited = cluster.add_pod("inherited", queue="root.a", app="inherited", node="n")
    usher = cluster.start_usher(queues_file(queue("a"), queue("b")))
    cluster.wait_running(inherited, cluster.add_pod("own", queue="root.a", app="own"))
    eventually(lambda: names.CHARGED_QUEUE in cluster.pod(inherited)["metadata"].get("annotations", {}))
    for name in ("inherited", "own"):
        cluster.client.patch(
            "Pod", name, {"metadata": {"labels": {names.QUEUE: "root.b", names.APP_ID: "x"}}}
        )
    usher.restart()
    assert (used(usher, "root.a"), used(usher, "root.b")) == (2, 0)


def test_a_gang_keeps_its_placeholders_and_their_room(cluster):
    cluster.add_node("n", cpu=8)
    usher = cluster.start_usher(queues_file(queue("a", max=3)))
    member = {"queue": "root.a", "app": "job", "annotations": gang(3)}
    cluster.wait_bound(cluster.add_pod("driver", **member))
    rival = cluster.add_pod("rival", queue="root.a", app="rival")
    placeholders = cluster.bound("tg-")
    assert len(placeholders) == 2

    usher.restart()
    cluster.stays_untouched(list(placeholders), seconds=1)
    assert cluster.bound("tg-") == placeholders
    cluster.wait_bound(cluster.add_pods("executor", 2, **member))
    assert cluster.bound("tg-") == {}
    assert cluster.node_of(rival) is None


def test_a_binding_from_the_dead_process_cannot_land_once_its_quota_is_given_away(cluster, proxy):
    cluster.add_node("n", cpu=8)
    usher = cluster.start_usher(queues_file(queue("a", max=1)), kubeconfig=proxy.kubeconfig)
    with proxy.fault(Trouble.HOLD, BINDINGS, times=1) as in_flight:
        cluster.add_pod("first", queue="root.a", app="first")
        eventually(lambda: in_flight.struck)
        usher.kill()
        urgent = cluster.add_pod("urgent", queue="root.a", app="urgent", priority=100)
        usher.start()
        cluster.wait_bound(urgent)
    assert in_flight.late_statuses == [409]
    assert list(cluster.bound()) == ["urgent"]
    cluster.finish(urgent)
    cluster.wait_bound("first")


def test_a_binding_that_fails_and_lands_late_passes_no_quota(cluster, proxy):
    cluster.add_node("n", cpu=8)
    usher = cluster.start_usher(queues_file(queue("a", max=1)), kubeconfig=proxy.kubeconfig)
    with proxy.fault(Trouble.FAIL_THEN_APPLY, BINDINGS, status=504, times=1) as late:
        cluster.add_pod("first", queue="root.a", app="first")
        eventually(lambda: late.struck)
        cluster.add_pod("second", queue="root.a", app="second")
        cluster.wait_bound_count(1, settle=0)
    assert late.late_statuses == [409]
    cluster.wait_bound_count(1)
    assert used(usher, "root.a") == 1
