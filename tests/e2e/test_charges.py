"""What a pod costs its queue and its node."""

import pytest

from app.sandbox import build
from app.sandbox.client import STRATEGIC, path_of
from tests.e2e.harness.figures import expect_node, expect_usage
from tests.e2e.harness.usher import queue, queues_file

A = {"queue": "root.a", "app": "job"}


def init(name, cpu, **fields):
    return {"name": name, "image": "pause", "resources": {"requests": {"cpu": str(cpu)}}, **fields}


def sidecar(cpu):
    return init("sidecar", cpu, restartPolicy="Always")


def test_init_containers_and_sidecars_are_charged_by_their_order(cluster):
    cluster.add_node("n", cpu=32)
    usher = cluster.start_usher(queues_file(queue("a", max=13)))
    for name, containers, total in [
        ("sidecar-first", [sidecar(1), init("setup", 4)], 5),
        ("sidecar-last", [init("setup", 4), sidecar(1)], 5 + 4),
        ("sidecar-only", [sidecar(3)], 5 + 4 + 4),
    ]:
        cluster.wait_bound(cluster.add_pod(name, initContainers=containers, **A))
        expect_usage(usher, "root.a", total)

    plain = cluster.add_pod("plain", **A)
    cluster.wait_explained(plain, "root.a", "13 of 13")
    cluster.stays_pending(plain, seconds=0.5)

    cluster.delete(plain, "sidecar-first", "sidecar-last", "sidecar-only")
    expect_usage(usher, "root.a", 0)


def test_pod_level_requests_replace_the_containers_sum(cluster):
    if int(cluster.client.request("GET", "/version")["minor"].rstrip("+")) < 34:
        pytest.skip("this Kubernetes has no pod-level resources")
    cluster.add_node("n", cpu=32)
    usher = cluster.start_usher(queues_file(queue("a")))
    for name, cpu, resources, total in [
        ("requested", 1, {"requests": {"cpu": "4"}}, 4),
        ("only-a-limit", None, {"limits": {"cpu": "3"}}, 4 + 3),
        ("a-limit-above-its-container", 1, {"limits": {"cpu": "3"}}, 4 + 3 + 1),
    ]:
        pod = build.pod(name, cpu, **A)
        pod["spec"]["resources"] = resources
        cluster.create(pod)
        cluster.wait_bound(name)
        expect_usage(usher, "root.a", total)


def test_a_resized_pod_is_charged_the_larger_of_its_spec_and_status(cluster):
    if not any(r["name"] == "pods/resize" for r in cluster.client.request("GET", "/api/v1")["resources"]):
        pytest.skip("this Kubernetes has no pods/resize")

    def resize(cpu):
        containers = [{"name": "main", "resources": {"requests": {"cpu": cpu}}}]
        cluster.client.patch("Pod", "p/resize", {"spec": {"containers": containers}}, patch_type=STRATEGIC)

    def report(cpu):
        status = {"name": "main", "image": "pause", "resources": {"requests": {"cpu": cpu}}}
        cluster.client.patch("Pod", "p/status", {"status": {"containerStatuses": [status]}})

    cluster.add_node("n", cpu=16)
    usher = cluster.start_usher(queues_file(queue("a", max=4)))
    cluster.wait_running(cluster.add_pod("p", **A))
    resize("3")
    expect_usage(usher, "root.a", 3)
    report("3")
    waiting = cluster.add_pod("w", cpu=2, **A)
    cluster.wait_explained(waiting, "root.a", "3 of 4")

    resize("1")
    cluster.stays_pending(waiting)
    report("1")
    cluster.wait_bound(waiting)
    expect_usage(usher, "root.a", 3)

    cluster.delete("p", waiting)
    expect_usage(usher, "root.a", 0)


def test_pods_that_something_else_bound_take_room_but_no_quota(cluster):
    cluster.add_node("n", cpu=4)
    usher = cluster.start_usher(queues_file(queue("a")))
    cluster.add_pod("bound-later", cpu=3, scheduler="another")
    binding = build.manifest("Pod", "bound-later", target={"name": "n"}) | {"kind": "Binding"}
    cluster.client.request("POST", path_of("Pod", "bound-later/binding"), binding)
    cluster.add_pod("born-bound", scheduler="default-scheduler", node="n")
    expect_node(usher, "n", occupied=4, allocated=0, available=0)

    waiting = cluster.add_pod("w", cpu=2, **A)
    cluster.stays_pending(waiting, seconds=1)
    expect_usage(usher, "root.a", 0)

    cluster.delete("bound-later")
    cluster.wait_bound(waiting)
    expect_node(usher, "n", occupied=1, allocated=2, available=1)
