"""Run times, backfill, reserved quota and start estimates."""

from datetime import datetime

import pytest

from app.model import names
from app.sandbox import build
from tests.e2e.harness import gangs
from tests.e2e.harness.admission import admitting, start_controllers
from tests.e2e.harness.usher import queue, queues_file
from tests.e2e.harness.waiting import eventually
from tests.e2e.test_operator import run

QUEUES = queues_file(queue("a"), queue("default"))


def add(cluster, name, cpu=1, run_time=None, **options):
    annotations = {names.RUN_TIME: run_time} if run_time else {}
    return cluster.add_pod(name, cpu, annotations=annotations, **{"queue": "root.a", "app": name, **options})


def wait_reserved(usher):
    eventually(lambda: any(node.get("isReserved") for node in usher.get("nodes")), what="a reservation")


@pytest.mark.parametrize("admission", [True, False], ids=["gated", "without-admission"])
def test_pods_that_end_in_time_start_ahead_of_a_large_one(cluster, admission):
    usher = admitting(cluster, QUEUES) if admission else cluster.start_usher(QUEUES)
    start_controllers(cluster, "job")
    cluster.add_node("n", cpu=8)
    cluster.wait_running(add(cluster, "first", 2, "1h"))
    add(cluster, "large", 8)
    wait_reserved(usher)

    def add_job(name, deadline):
        job = build.job(name, queue="root.a", app=name)
        job["spec"]["activeDeadlineSeconds"] = deadline
        cluster.create(job)

    add(cluster, "long-unknown")
    add(cluster, "long-annotated", run_time="2h")
    add(cluster, "long-deadline", activeDeadlineSeconds=7200)
    add_job("long-job", 7200)
    add(cluster, "short-annotated", run_time="30m")
    add(cluster, "short-deadline", run_time="2h", activeDeadlineSeconds=1800)
    add_job("short-job", 1800)
    short = cluster.wait_bound_count(3, "short")
    assert not cluster.bound("long")

    cluster.finish("first", *short)
    cluster.wait_bound("large")
    assert not cluster.bound("long")


def test_expected_starts_count_from_the_pods_own_start_across_a_restart(cluster):
    usher = admitting(cluster, QUEUES)
    cluster.add_node("n", cpu=4)
    cluster.wait_running(add(cluster, "first", 4, "1h"))
    started = datetime.fromisoformat(cluster.pod("first")["status"]["startTime"]).timestamp()
    # Pods of the same second go by name.
    for name, run_time in [("p2", "2h"), ("p3", None), ("p4", "1h")]:
        cluster.wait_explained(add(cluster, name, 4, run_time, app="line"), "insufficient cpu")
    wait_reserved(usher)

    def told(name):
        report = usher.get(f"/usher/v1/explain/default/{name}")
        return report["runTime"], report["expectedStart"], report["expectedStartUnknown"]

    def agrees():
        assert told("p2") == (7200, started + 3600, "")
        assert told("p3") == (None, started + 3 * 3600, "")
        assert told("p4") == (3600, None, "it waits for pods whose run time is unknown or has passed")
        return True

    eventually(agrees)
    usher.restart()
    eventually(agrees)
    assert "Expected start in 59m" in " ".join(run(usher, "explain", "p2").split())
    assert "unknown: it waits for pods" in run(usher, "explain", "p4")


def test_an_overstayer_is_evicted_after_a_restart_though_it_raised_its_run_time(cluster):
    usher = admitting(cluster, QUEUES)
    cluster.add_node("n", cpu=4)
    cluster.wait_running(add(cluster, "first", 2, "1h"))
    add(cluster, "large", 4)
    wait_reserved(usher)
    cluster.wait_running(add(cluster, "overstayer", run_time="1s"))
    cluster.kubelet.linger("overstayer")

    usher.kill()
    cluster.client.patch("Pod", "overstayer", {"metadata": {"annotations": {names.RUN_TIME: "5h"}}})
    usher.start()
    cluster.finish("first")
    eventually(lambda: not cluster.is_untouched("overstayer"), what="the eviction")
    eventually(lambda: cluster.pod("large")["status"].get("nominatedNodeName") == "n", what="a nomination")
    cluster.kubelet.release("overstayer")
    cluster.wait_bound("large")
    cluster.wait_explained("overstayer", "default/large, ahead of which it started on a run time")
    assert [each["cause"] for each in usher.get("/usher/v1/preemptions")["items"]] == ["overstay"]


def test_a_queues_max_run_time_refuses_a_longer_one_and_ends_a_pod_across_a_restart(cluster):
    brief = queue("a", properties={"application.runtime.max": "1s"})
    usher = admitting(cluster, queues_file(brief, queue("default")))
    cluster.add_node("n")
    cluster.wait_running(add(cluster, "silent"), add(cluster, "elsewhere", 1, "1s", queue="root.default"))
    cluster.wait_explained(add(cluster, "long", run_time="1h"), "queue root.a allows at most 1s")

    usher.restart()
    cluster.wait_gone("silent")
    cluster.wait_explained("silent", "running past the 1s that queue root.a allows")
    assert [each["cause"] for each in usher.get("/usher/v1/preemptions")["items"]] == ["run_time"]
    assert cluster.is_untouched("elsewhere")
    assert not cluster.node_of("long")


USER_LIMIT = [{"limit": "each user", "users": ["*"], "maxresources": {"vcore": "4"}}]
GROUP_LIMIT = [{"limit": "admins", "groups": ["system:masters"], "maxresources": {"vcore": "4"}}]


@pytest.mark.parametrize(
    ("limited", "small_queue", "members"),
    [
        pytest.param(queue("p", queue("a", max=4)), "root.p.a", 4, id="a-gang"),
        pytest.param(queue("p", queue("a", max=4)), "root.p.a", 1, id="one-pod"),
        pytest.param(queue("p", queue("a"), queue("b"), max=4), "root.p.b", 1, id="a-parents-max"),
        pytest.param(queue("p", queue("a", limits=USER_LIMIT)), "root.p.a", 1, id="a-users-limit"),
        pytest.param(queue("p", queue("a", limits=GROUP_LIMIT)), "root.p.a", 1, id="a-groups-limit"),
    ],
)
def test_small_pods_do_not_starve_a_large_job_of_quota(cluster, limited, small_queue, members):
    admitting(cluster, queues_file(limited, queue("default")))
    cluster.add_node("n", cpu=16)
    cluster.wait_bound(old := cluster.add_pods("old", 4, queue=small_queue, app="small"))
    cluster.create(build.priority_class("patient", 100, preemptionPolicy="Never"))
    marks = gangs.declaring(gangs.group("w", members)) if members > 1 else {}
    options = {"queue": "root.p.a", "app": "large", "priorityClassName": "patient", "annotations": marks}
    large = cluster.add_pods("large", members, 4 // members, **options)
    cluster.stays_pending(large, seconds=2.5)  # it reserves after two

    for index, pod in enumerate(old):
        cluster.finish(pod)
        cluster.stays_pending(cluster.add_pod(f"new-{index}", queue=small_queue, app="small"), seconds=0.3)
    cluster.wait_bound(large)
    assert not cluster.bound("new")
