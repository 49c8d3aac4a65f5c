"""Nodes, pods, namespaces and the scheduler going wrong under holds and reservations."""

import time

import pytest

from app.sandbox import build
from app.sandbox.client import path_of
from tests.e2e.harness.faults import GUARANTEES, cores, used
from tests.e2e.harness.proxy import BINDINGS, FaultProxy, Trouble
from tests.e2e.harness.usher import queue, queues_file
from tests.e2e.harness.waiting import eventually

MISHAPS = {
    "removed": lambda client, node: client.delete("Node", node),
    "cordoned": lambda client, node: client.patch("Node", node, {"spec": {"unschedulable": True}}),
    "shrunk": lambda client, node: client.patch(
        "Node", f"{node}/status", {"status": {"allocatable": {"cpu": "1"}}}
    ),
}


@pytest.fixture
def proxy(cluster):
    with FaultProxy(cluster.plane) as proxy:
        yield proxy


def nodes(usher):
    return {node["nodeID"]: node for node in usher.get("nodes")}


def available(usher, node):
    return cores(nodes(usher).get(node, {}).get("available"))


def test_a_node_that_registers_again_keeps_its_charges(cluster):
    cluster.add_node("n1", cpu=4)
    usher = cluster.start_usher(queues_file(queue("a", max=3)))
    cluster.wait_running(cluster.add_pods("old", 2, queue="root.a"))
    cluster.add_pod("foreign", scheduler="other", node="n1")

    def register_again(away, allocated):
        cluster.client.delete("Node", "n1")
        eventually(lambda: not nodes(usher))
        time.sleep(away)
        cluster.add_node("n1", cpu=4)
        node = eventually(lambda: nodes(usher).get("n1"))
        assert (cores(node["allocated"]), cores(node["occupied"])) == (allocated, 1)
        assert used(usher, "root.a") == allocated

    register_again(away=2, allocated=2)
    cluster.add_pods("new", 2, queue="root.a")
    cluster.wait_bound_count(1, "new", settle=0)
    for _ in range(3):
        register_again(away=0, allocated=3)
    cluster.wait_bound_count(1, "new")


def test_a_hold_leaves_a_node_that_is_removed_cordoned_or_shrunk(cluster):
    """With the scheduler frozen, each pod has a hold and nothing more when its node goes wrong."""
    usher = cluster.start_usher(queues_file(queue("a", max=6)))
    cluster.scheduler.process.freeze()
    for name, mishap in MISHAPS.items():
        cluster.add_node(name, cpu=2, labels={"for": name})
        cluster.add_pod(name, cpu=2, queue="root.a", nodeSelector={"for": name})
        eventually(lambda name=name: name in nodes(usher) and available(usher, name) == 0)
        cluster.add_node(f"spare-{name}", cpu=2, labels={"for": name})
        mishap(cluster.client, name)
    cluster.scheduler.process.thaw()
    assert cluster.wait_bound(list(MISHAPS)) == [f"spare-{name}" for name in MISHAPS]
    eventually(lambda: used(usher, "root.a") == 6)


def test_a_reservation_leaves_a_node_that_is_removed_cordoned_or_shrunk(cluster):
    usher = cluster.start_usher(queues_file(queue("a")))
    cluster.add_node("elsewhere", cpu=64)  # reservations may keep only a share of the cluster
    for name in MISHAPS:
        cluster.add_node(name, cpu=2, labels={"for": name})
        cluster.add_pod(f"blocker-{name}", scheduler="other", node=name)
        cluster.add_pod(name, cpu=2, queue="root.a", app=name, nodeSelector={"for": name})
    eventually(lambda: all(nodes(usher)[name]["isReserved"] for name in MISHAPS))
    for name, mishap in MISHAPS.items():
        mishap(cluster.client, name)
    eventually(lambda: not any(node["isReserved"] for node in nodes(usher).values()))
    for name in MISHAPS:
        cluster.add_node(f"spare-{name}", cpu=2, labels={"for": name})
    assert cluster.wait_bound(list(MISHAPS)) == [f"spare-{name}" for name in MISHAPS]


def test_a_pod_replaced_by_a_namesake_at_any_stage_leaves_no_charge(cluster, proxy):
    cluster.add_node("n", cpu=8)
    usher = cluster.start_usher(queues_file(queue("a", max=1), queue("b")), kubeconfig=proxy.kubeconfig)

    def replace(name):
        cluster.delete(name, gracePeriodSeconds=0)
        return cluster.add_pod(name, queue="root.b", app="namesakes")

    cluster.scheduler.process.freeze()
    cluster.add_pod("held", queue="root.a")
    eventually(lambda: available(usher, "n") == 7)
    replace("held")
    cluster.scheduler.process.thaw()

    with proxy.fault(Trouble.HOLD, "/binding/binding$") as in_flight:
        cluster.add_pod("binding", queue="root.a")
        eventually(lambda: in_flight.struck)
        in_flight.times = 1
        replace("binding")
    assert in_flight.late_statuses == [409]

    cluster.wait_running(cluster.add_pod("running", queue="root.a"))
    cluster.wait_explained(cluster.add_pod("waiting", queue="root.a"), "root.a")
    replace("waiting")
    replace("running")

    cluster.wait_bound("held", "binding", "running", "waiting")
    eventually(lambda: (used(usher, "root.a"), used(usher, "root.b"), available(usher, "n")) == (0, 4, 4))


def test_a_namesake_inherits_no_reservation_and_no_plan(cluster):
    cluster.add_node("n", cpu=4)
    cluster.add_node("elsewhere", cpu=64, labels={"for": "nobody"})  # reservations may keep only a share
    usher = cluster.start_usher(GUARANTEES)
    here = {"nodeSelector": {build.HOSTNAME: "n"}}
    victim = cluster.add_pod("victim", cpu=3, queue="root.b", **here)
    cluster.wait_running(victim)

    def replace_with_one_that_fits_elsewhere(name):
        eventually(lambda: nodes(usher)["n"]["isReserved"])
        cluster.delete(name, gracePeriodSeconds=0)
        cluster.wait_bound(cluster.add_pod(name, queue="root.b", nodeSelector={"for": "nobody"}))
        eventually(lambda: not nodes(usher)["n"]["isReserved"])

    cluster.add_pod("reserver", cpu=4, queue="root.b", **here)
    replace_with_one_that_fits_elsewhere("reserver")

    cluster.plane.kubelet.linger("victim")
    cluster.add_pod("preemptor", cpu=4, queue="root.a", app="preemptor", **here)
    eventually(lambda: not cluster.is_untouched(victim))
    replace_with_one_that_fits_elsewhere("preemptor")
    cluster.plane.kubelet.release("victim")
    eventually(lambda: (used(usher, "root.a"), used(usher, "root.b"), available(usher, "n")) == (0, 2, 4))


def test_a_deleted_namespace_gives_its_quota_back(cluster):
    cluster.add_node("n", cpu=8)
    cluster.start_usher(queues_file(queue("a", max=2)))
    tenants = cluster.add_pods("tenant", 4, queue="root.a", namespace="leaving")
    cluster.wait_bound_count(2, "tenant", settle=0)
    staying = cluster.add_pod("staying", cpu=2, queue="root.a")

    cluster.client.delete("Namespace", "leaving")
    cluster.delete(tenants)  # this and the rest is the namespace controller's part
    cluster.wait_gone(tenants)
    emptied = cluster.client.get("Namespace", "leaving") | {"spec": {"finalizers": []}}
    cluster.client.request("PUT", path_of("Namespace", "leaving/finalize"), emptied)
    cluster.wait_bound(staying)

    cluster.create(build.namespace("leaving"))
    again = cluster.add_pod("tenant-0", queue="root.a", namespace="leaving")
    cluster.wait_explained(again, "root.a")
    cluster.finish(staying)
    cluster.wait_bound(again)


def test_a_scheduler_killed_in_the_middle_of_binds_loses_and_doubles_nothing(cluster, proxy):
    cluster.add_node("n", cpu=8)
    usher = cluster.start_usher(queues_file(queue("a", max=3)), kubeconfig=proxy.kubeconfig)
    with proxy.fault(Trouble.HOLD, BINDINGS, times=2) as in_flight:
        cluster.add_pods("early", 2, queue="root.a")
        eventually(lambda: len(in_flight.struck) == 2)
        cluster.scheduler.stop()
        cluster.add_pods("late", 2, queue="root.a")
        cluster.scheduler.start()
        cluster.wait_bound_count(1, "late", settle=0)
    cluster.wait_bound_count(3)
    assert used(usher, "root.a") == 3
    cluster.finish("early-0")
    cluster.wait_bound("late-0", "late-1")
