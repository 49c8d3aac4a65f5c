"""Gangs of Jobs, StatefulSets and Deployments, under the real controllers."""

import pytest

from app.model import names
from app.sandbox import build
from tests.e2e.harness.gangs import (
    AS_GANG,
    History,
    declaring,
    group,
    lacks_one_core,
    members,
    named,
    placeholders,
    starts_with_one_more_core,
    wait_told,
)
from tests.e2e.harness.usher import queue, queues_file
from tests.e2e.harness.waiting import eventually


@pytest.fixture
def usher(cluster):
    return cluster.start_usher(
        queues_file(queue("a"), queue("b"), queue("auto", properties={"gang.scheduling": "auto"}))
    )


def a_job(name, pods, annotations=AS_GANG, queue="root.a", app="", **spec):
    job = build.job(name, pods, queue=queue, app=app, annotations=annotations)
    job["spec"] |= spec
    return job


def running(cluster, prefix):
    return [pod for pod in named(cluster, prefix) if pod["status"]["phase"] == "Running"]


def wait_running(cluster, prefix, count):
    eventually(lambda: len(running(cluster, prefix)) == count, what=f"{count} pods {prefix}* to run")
    return running(cluster, prefix)


def test_a_restarted_gang_starts_whole_while_an_old_pod_is_still_stopping(cluster, usher):
    """Task groups and a Job side by side, each on four nodes of its own. Usher restarts too."""
    cluster.start_controllers("job")
    job = a_job("job", 4, backoffLimit=10)
    job["spec"]["template"]["spec"]["nodeSelector"] = {"pool": "job"}
    for pool in ("job", "groups"):
        cluster.add_nodes(4, 1, prefix=pool, labels={"pool": pool})
    cluster.create(job)
    cluster.client.create_all(members("groups", 4, nodeSelector={"pool": "groups"}))
    old = wait_running(cluster, "job", 4) + wait_running(cluster, "groups", 4)
    for pod in (old[0], old[4]):
        cluster.kubelet.linger(pod["metadata"]["name"])
    for pod in (old[1], old[5]):
        cluster.client.patch("Node", pod["spec"]["nodeName"], {"spec": {"unschedulable": True}})
    # Suspending deletes the Job's pods with no back-off before the next ones.
    cluster.client.patch("Job", "job", {"spec": {"suspend": True}})
    cluster.delete(old[4:])
    eventually(lambda: not named(cluster, ""))
    cluster.client.patch("Job", "job", {"spec": {"suspend": False}})
    for pod in members("groups", 4, nodeSelector={"pool": "groups"}):
        pod["metadata"]["name"] += "-again"
        cluster.create(pod)
    for prefix in ("job", "groups"):
        wait_told(cluster, prefix, "of 4 gang members have room")
    usher.restart()
    cluster.kubelet.resume()
    for prefix in ("job", "groups"):
        lacks_one_core(cluster, prefix, 4)
    for pod in (old[1], old[5]):
        cluster.client.patch("Node", pod["spec"]["nodeName"], {"spec": {"unschedulable": False}})
    wait_running(cluster, "", 8)


@pytest.mark.parametrize("annotations", [AS_GANG, declaring(group("w", 4))], ids=["owner", "task groups"])
def test_the_last_pod_of_a_job_waits_for_nobody(cluster, usher, annotations):
    cluster.start_controllers("job")
    cluster.add_node("n", 4)
    cluster.create(a_job("job", 4, annotations, completions=5))
    first = wait_running(cluster, "job", 4)
    other = cluster.add_pod("other", queue="root.b")
    cluster.finish(first)
    cluster.wait_bound(other)
    cluster.finish(wait_running(cluster, "job", 1))
    eventually(lambda: cluster.client.get("Job", "job")["status"].get("succeeded") == 5)
    assert not placeholders(cluster)


def test_a_second_job_under_one_id_or_none_waits_whole(cluster, usher):
    cluster.start_controllers("job")
    cluster.add_node("n", 5)
    task_groups = declaring(group("w", 3))
    for index, (annotations, app) in enumerate([(task_groups, "shared"), (task_groups, ""), (AS_GANG, "")]):
        cluster.create(a_job(f"first{index}", 3, annotations, app=app))
        first = wait_running(cluster, f"first{index}", 3)
        cluster.create(a_job(f"second{index}", 3, annotations, app=app))
        lacks_one_core(cluster, f"second{index}", 3)
        cluster.finish(first[0])
        cluster.finish(first[1:], wait_running(cluster, f"second{index}", 3))


def test_a_job_that_is_suspended_and_resized(cluster, usher):
    cluster.start_controllers("job")
    cluster.add_node("n", 3)
    cluster.create(a_job("job", 5, completionMode="Indexed", suspend=True))
    cluster.client.patch("Job", "job", {"spec": {"suspend": False}})
    wait_told(cluster, "job", "3 of 5 gang members have room")
    assert not cluster.bound()
    cluster.client.patch("Job", "job", {"spec": {"parallelism": 2, "completions": 2}})
    wait_running(cluster, "job", 2)
    # A gang that has started grows pod by pod.
    cluster.client.patch("Job", "job", {"spec": {"parallelism": 4, "completions": 4}})
    wait_running(cluster, "job", 3)
    cluster.client.patch("Job", "job", {"spec": {"suspend": True}})
    eventually(lambda: not cluster.bound())
    cluster.client.patch("Job", "job", {"spec": {"suspend": False}})
    starts_with_one_more_core(cluster, "job", 4)


def test_a_cron_jobs_job_is_a_gang_by_its_queue_and_may_opt_out(cluster, usher):
    cluster.add_node("n", 2)
    template = {
        "metadata": {"labels": {names.QUEUE: "root.auto"}},
        "spec": a_job("cron", 3, {}, queue="")["spec"],
    }
    spec = {"schedule": "0 0 1 1 *", "jobTemplate": template}
    cluster.create(build.manifest("CronJob", "cron", "default", spec=spec))
    # A run is overdue, so the controller need not wait for the next minute.
    cluster.client.patch("CronJob", "cron/status", {"status": {"lastScheduleTime": "2020-01-01T00:00:00Z"}})
    cluster.start_controllers("job", "cronjob")
    lacks_one_core(cluster, "cron", 3)
    cluster.create(a_job("loose", 3, {names.GANG: "false"}, queue="root.auto"))
    cluster.finish(wait_running(cluster, "loose", 2))
    cluster.finish(wait_running(cluster, "loose", 1))
    starts_with_one_more_core(cluster, "cron", 3)


@pytest.mark.parametrize("kind", ["Deployment", "Parallel", "OrderedReady"])
def test_replicas_start_whole_and_a_rolling_update_on_a_full_cluster_finishes(cluster, usher, kind):
    history = History(cluster)
    cluster.start_controllers("deployment", "replicaset", "statefulset")
    cluster.add_node("n", 2)
    workload = build.deployment("web", 3, queue="root.a", annotations=AS_GANG)
    if kind == "Deployment":
        workload["spec"]["strategy"] = {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 1}}
    else:
        workload["kind"], workload["spec"]["podManagementPolicy"] = "StatefulSet", kind
    cluster.create(workload)
    starts_with_one_more_core(cluster, "web", 3)
    wait_running(cluster, "web", 3)
    assert len(history.placeholders()) == (2 if kind == "OrderedReady" else 0)
    change = {"spec": {"template": {"metadata": {"labels": {"version": "2"}}}}}
    cluster.client.patch(workload["kind"], "web", change)
    eventually(
        lambda: [pod["metadata"]["labels"].get("version") for pod in running(cluster, "web")] == ["2"] * 3
    )
    assert not placeholders(cluster)


def test_a_lost_member_is_replaced_ahead_of_older_work_after_a_restart(cluster, usher):
    cluster.start_controllers("deployment", "replicaset")
    cluster.add_node("n", 3)
    cluster.create(build.deployment("web", 3, queue="root.a", annotations=AS_GANG))
    lost = wait_running(cluster, "web", 3)[0]
    other = cluster.add_pod("other", queue="root.a")
    usher.restart()
    cluster.kubelet.linger(lost["metadata"]["name"])
    cluster.delete(lost)
    wait_told(cluster, "web", "insufficient cpu")
    cluster.kubelet.resume()
    wait_running(cluster, "web", 3)
    assert not cluster.node_of(other)


def test_a_restart_does_not_forget_that_a_gang_started_while_an_extra_pod_waits(cluster, usher):
    cluster.add_node("n", 4)
    numbered = {"app": "numbered", "queue": "root.a", "annotations": {names.GANG: "2"}}
    started = cluster.client.create_all(members("groups", 2)) + cluster.add_pods("numbered", 2, **numbered)
    cluster.wait_running(started)
    extra = members("groups", 2)[0]
    extra["metadata"]["name"] = "groups-extra"
    extras = [cluster.create(extra), cluster.add_pod("numbered-extra", **numbered)]
    eventually(
        lambda: all(names.GANG_OUTCOME in cluster.pod(pod)["metadata"]["annotations"] for pod in extras)
    )
    usher.kill()
    cluster.finish(started)
    history = History(cluster)
    usher.start()
    cluster.wait_bound(extras)
    assert not history.placeholders()
