"""Placeholder pods: made for missing members, swapped for late ones, and never left behind."""

import json
import time
from pathlib import Path

import pytest

from app.model import names
from app.sandbox import build
from tests.e2e.harness.figures import cores, expect_usage
from tests.e2e.harness.gangs import (
    History,
    declaring,
    driver,
    group,
    is_placeholder,
    members,
    placeholders,
    wait_placeholders,
    worker,
)
from tests.e2e.harness.usher import queue, queues_file
from tests.e2e.harness.waiting import consistently, eventually


@pytest.fixture
def usher(cluster):
    return cluster.start_usher(queues_file(queue("a")))


def uids(pods):
    return {pod["metadata"]["uid"] for pod in pods}


def test_a_lone_driver_follows_its_placeholders_under_restricted_pod_security(cluster, usher):
    history = History(cluster)
    cluster.add_namespace("strict", labels={"pod-security.kubernetes.io/enforce": "restricted"})
    cluster.add_node("plain", 8)
    cluster.add_node("fast", 8, labels={"disk": "ssd"}, taints=[build.taint("fast")])
    rules = {"nodeSelector": {"disk": "ssd"}, "tolerations": [{"key": "fast", "operator": "Exists"}]}
    groups = (group("driver", 1), group("Big_Workers.", 3, "500m", labels={"role": "w"}, **rules))
    annotations = declaring(*groups, member_of="driver") | {names.APP_ID: "_Spark PI/é " + "x" * 80}
    pod = build.pod("driver", namespace="strict", queue="root.a", annotations=annotations)
    pod["spec"]["containers"][0]["securityContext"] = {
        "runAsNonRoot": True,
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    pod = cluster.create(pod)
    cluster.wait_bound(pod)

    assert [is_placeholder(each) for each in history.bindings()] == [True, True, True, False]
    for each in placeholders(cluster):
        assert (each["spec"]["nodeName"], each["metadata"]["labels"]["role"]) == ("fast", "w")
        assert [owner["uid"] for owner in each["metadata"]["ownerReferences"]] == [pod["metadata"]["uid"]]
    expect_usage(usher, "root.a", 2.5)


def test_late_members_swap_in_ahead_of_waiting_competitors_across_a_restart(cluster, usher):
    history = History(cluster)
    cluster.add_nodes(2, cpu=2)
    cluster.wait_bound(cluster.create(driver("job", 3)))
    cluster.create(build.priority_class("patient", 10, preemptionPolicy="Never"))
    rivals = [
        cluster.add_pod("rival", queue="root.a", app="rival", priorityClassName="patient"),
        cluster.add_pod("outsider", scheduler="default-scheduler"),
    ]
    cluster.wait_explained("rival", "insufficient cpu")

    cluster.wait_bound(cluster.create(worker("w-0", "job")))
    assert len(placeholders(cluster)) == 2
    cluster.delete(rivals.pop())  # nothing keeps a pod in no queue from room that is freed across a restart
    cluster.create(worker("w-1", "job"))
    usher.restart()
    cluster.create(worker("w-2", "job"))
    cluster.wait_bound("w-1", "w-2")
    cluster.stays_pending(rivals, seconds=0.5)
    assert (placeholders(cluster), len(history.placeholders())) == ([], 3)


def test_members_larger_than_their_placeholders_release_them(cluster):
    history = History(cluster)
    usher = cluster.start_usher(queues_file(queue("a", max=5)))
    cluster.add_node("n", 8)
    cluster.wait_bound(cluster.create(driver("job", 3)))
    cluster.client.create_all(worker(f"w-{index}", "job", 2) for index in range(3))

    (waiting,) = {"w-0", "w-1", "w-2"} - cluster.wait_bound_count(2, "w-").keys()
    cluster.wait_explained(waiting, "root.a is at its max")
    cluster.wait_explained("job", "asks for cpu 2", "more than the cpu 1")
    assert not placeholders(cluster)
    expect_usage(usher, "root.a", 5)
    for running in history.running():
        assert sum(int(pod["spec"]["containers"][0]["resources"]["requests"]["cpu"]) for pod in running) <= 5


def test_a_resource_quota_makes_a_soft_gang_ordinary_and_fails_a_hard_one(cluster, usher):
    history = History(cluster)
    cluster.add_node("n", 16)
    for style in ("Soft", "Hard"):
        namespace, limit = style.lower(), {"hard": {"pods": "3"}}
        cluster.create(build.manifest("ResourceQuota", "few", namespace, spec=limit))
        status = {"status": limit | {"used": {"pods": "0"}}}  # as its controller would
        cluster.client.patch("ResourceQuota", "few/status", status, namespace)
        cluster.create(driver("job", 4, style=style, namespace=namespace))

    cluster.wait_bound("soft/job")
    cluster.wait_phase("hard/job", "Failed")
    assert cluster.pod("hard/job")["status"]["reason"] == "PlaceholderCreateFailed"
    for pod in ("soft/job", "hard/job"):
        cluster.wait_explained(pod, "a placeholder could not be created", "exceeded quota: few")
    wait_placeholders(cluster, 0)
    # Two in each namespace, or three where the driver came before the API server's cache had the quota.
    assert 4 <= len(history.placeholders()) <= 6
    expect_usage(usher, "root.a", 1)


def test_time_outs_keep_their_deadlines_across_a_kill(cluster):
    history = History(cluster)
    usher = cluster.start_usher(queues_file(queue("a")))
    cluster.add_node("n", 4)
    cluster.wait_bound(cluster.create(driver("started", 1, timeout=10)))
    for style in ("Soft", "Hard"):
        cluster.create(driver(style.lower(), 4, timeout=10, style=style))
    cluster.create(worker("hard-w", "hard"))

    def deadline():
        return cluster.pod("hard")["metadata"]["annotations"].get(names.GANG_DEADLINE)

    due = float(eventually(deadline))
    wait_placeholders(cluster, 8)
    usher.kill()
    made = len(history.placeholders())
    time.sleep(max(0, due - 3 - time.time()))
    usher.start()
    restarted = time.time()

    for pod in ("hard", "hard-w"):
        cluster.wait_phase(pod, "Failed")
        assert cluster.pod(pod)["status"]["reason"] == "ResourceReservationTimeout"
    assert due <= time.time() < restarted + 10, "the deadline moved"
    cluster.wait_bound("soft")
    wait_placeholders(cluster, 0)
    assert cluster.bound().keys() == {"started", "soft"}
    assert len(history.placeholders()) == made


def test_lost_placeholders_are_made_again_and_orphans_are_removed(cluster, usher):
    cluster.add_node("n", 2)
    cluster.create(driver("job", 3))
    deleted, failed, kept = wait_placeholders(cluster, 3)
    cluster.delete(deleted)
    cluster.finish(failed, phase="Failed")
    eventually(lambda: len(now := uids(placeholders(cluster))) == 3 and not now & uids([deleted, failed]))

    cluster.add_node("more", 2)
    cluster.wait_bound("job")
    assert uids([kept]) < uids(placeholders(cluster))
    usher.kill()
    cluster.delete("job")
    cluster.wait_gone("job")
    usher.start()
    wait_placeholders(cluster, 0)
    expect_usage(usher, "root.a", 0)


@pytest.mark.parametrize("workers", [5, 3], ids=["waiting", "bound"])
def test_placeholders_go_with_a_deleted_driver(cluster, usher, workers):
    history = History(cluster)
    cluster.add_nodes(2, cpu=2)
    cluster.create(driver("job", workers))
    wait_placeholders(cluster, workers)
    if workers == 3:
        cluster.wait_bound("job")
    else:
        cluster.wait_explained("job", "reserving: 4 of 6 gang members have room", "insufficient cpu")
        assert [app["state"] for app in usher.get("/usher/v1/applications")["items"]] == ["Reserving"]
    cluster.delete("job")
    cluster.wait_bound(cluster.add_pod("w", 2, queue="root.a", app="w"))

    wait_placeholders(cluster, 0)
    consistently(lambda: not placeholders(cluster))
    assert len(history.placeholders()) == workers
    expect_usage(usher, "root.a", 2)
    assert not cores(usher.get("queue/root.a").get("pendingResource"))
    assert usher.get("application/job")["applicationState"] in ("Completing", "Completed")


def test_faulty_annotations_are_named_and_make_nothing(cluster, usher):
    history = History(cluster)
    cluster.add_node("n", 16)
    faults = {
        "not JSON": json.dumps([group("w", 2)])[:-5],
        "must be a JSON list": json.dumps(group("w", 2)),
        "name is missing": json.dumps([group("", 2)]),
        "minMember": json.dumps([group("w", -1)]),
        "lots": json.dumps([group("w", 2, "lots")]),
        "two groups are named": json.dumps([group("w", 2), group("w", 3)]),
        "10001 members, and the limit is 10000": json.dumps([group("w", 10_001)]),
        "101 groups, and the limit is 100": json.dumps([group(f"w{i}", 1) for i in range(101)]),
    }
    for index, text in enumerate(faults.values()):
        annotations = {names.TASK_GROUPS: text, names.TASK_GROUP_NAME: "w"}
        cluster.add_pod(f"p{index}", queue="root.a", app=f"p{index}", annotations=annotations)
    cluster.wait_bound(cluster.client.create_all(members("valid", 2)))

    for index, fault in enumerate(faults):
        (event,) = eventually(lambda index=index: cluster.events(f"p{index}", "TaskGroupsError"))
        assert event["type"] == "Warning" and fault in event["message"]
    assert cluster.wait_bound_count(6, "p").keys() == {f"p{index}" for index in range(6)}
    expect_usage(usher, "root.a", 8)
    assert not history.placeholders()


def test_a_gang_that_can_never_fit_its_quota_is_refused_at_once(cluster):
    history = History(cluster)
    rules = [{"name": "provided"}, {"name": "tag", "value": "namespace", "create": True}]
    cluster.start_usher(queues_file(queue("org", queue("leaf"), max=4), placementrules=rules))
    cluster.add_nodes(2, cpu=8)
    cluster.add_namespace("t", annotations={"yunikorn.apache.org/namespace.quota": '{"cpu": "4"}'})
    for namespace, leaf, limited in [("t", "", "root.t"), ("default", "root.org.leaf", "root.org")]:
        large = cluster.create(driver("large", 5, leaf, namespace=namespace))
        cluster.wait_explained(large, "refused: the gang of 6 needs cpu 6", f"{limited} has a max of cpu 4")
        cluster.wait_bound(cluster.client.create_all(members("fits", 4, leaf, namespace=namespace)))
    cluster.stays_pending("t/large", "large")
    assert not history.placeholders()


def test_a_flood_of_declared_gangs_costs_other_tenants_nothing(cluster):
    usher = cluster.start_usher(queues_file(queue("a", max=1), queue("b")))
    cluster.add_node("node", 4)
    huge = declaring({"name": "w", "minMember": 10_000, "minResource": {"memory": "16Mi"}})
    cluster.client.create_all(
        build.pod(f"flood-{index}", None, app=f"flood-{index}", queue="root.a", annotations=huge)
        for index in range(150)
    )
    cluster.wait_explained("flood-149", "needs 9999 placeholders", "root.a may have 2000 that lack room")
    cluster.wait_bound(cluster.add_pod("plain", queue="root.b"))
    assert not placeholders(cluster)

    cluster.create(driver("larger-than-the-cluster", 9, "root.b"))
    wait_placeholders(cluster, 9)
    status = Path(f"/proc/{usher.process.pid}/status").read_text()
    assert int(status.partition("VmHWM:")[2].split()[0]) < 300 * 1024
