"""Owners, PodGroups, and the marks that tie a pod to one."""

import pytest

from app.kube.decode import decode_pod, owners, pod_groups
from app.model import names
from app.model.gang import GangRef
from app.sandbox import build

LWS, JOB_SET = "leaderworkerset.sigs.k8s.io/", "jobset.sigs.k8s.io/"


def item(spec, status=None, **metadata):
    return {
        "metadata": {"name": "x", "namespace": "ns", "uid": "u", **metadata},
        "spec": spec,
        "status": status,
    }


def template(mark=None, **spec):
    container = {
        "name": "main",
        "resources": {"requests": {"cpu": "2"}, "limits": {"cpu": "3", "a.b/gpu": "1"}},
    }
    return {"metadata": {"annotations": {names.GANG: mark}}, "spec": {"containers": [container], **spec}}


def pod_of(api_version="", kind="", mark=None, annotations=None, **options):
    pod = build.pod("p", annotations={names.GANG: mark, **(annotations or {})}, **options)
    if kind:
        reference = {"apiVersion": api_version, "kind": kind, "name": "x", "uid": "u", "controller": True}
        pod["metadata"]["ownerReferences"] = [reference]
    return decode_pod(pod)


@pytest.mark.parametrize(
    ("spec", "status", "size", "width", "stopped"),
    [
        ({}, {}, 1, 1, False),
        ({"parallelism": 8, "completions": 3}, {}, 3, 3, False),
        ({"parallelism": 4, "completions": 5}, {"succeeded": 4}, 1, 4, False),
        (
            {"parallelism": 4, "completions": 5},
            {"succeeded": 1, "uncountedTerminatedPods": {"succeeded": ["a", "b"]}},
            2,
            4,
            False,
        ),
        (
            {"parallelism": 6, "completions": 6, "completionMode": "Indexed"},
            {"succeeded": 1, "failedIndexes": "0,2-4"},
            1,
            6,
            False,
        ),
        ({"parallelism": 4}, {"active": 2}, 4, 4, False),
        ({"parallelism": 4}, {"active": 2, "succeeded": 1}, 2, 4, False),
        ({"parallelism": 4, "suspend": True}, {}, 4, 4, True),
        ({"parallelism": 4}, {"conditions": [{"type": "Failed", "status": "True"}]}, 0, 4, True),
    ],
)
def test_a_jobs_size_is_what_it_still_has_to_run_at_once(spec, status, size, width, stopped):
    job = owners.decode_job(item(spec, status))
    assert (job.size, job.width, job.stopped) == (size, width, stopped)


def test_a_job_has_its_queue_and_its_deadline():
    status = {"startTime": "1970-01-01T00:01:00Z"}
    job = owners.decode_job(item({"activeDeadlineSeconds": 90}, status, labels={names.QUEUE: "root.a"}))
    assert (job.queue, job.active_deadline, job.started) == ("root.a", 90, 60)


def test_a_job_set_counts_pods_and_knows_the_shape_of_its_later_jobs():
    def jobs(name, replicas, pods, mark=None, **fields):
        job = {"parallelism": pods, "template": template(mark, nodeSelector={"a": "b"})}
        return {"name": name, "replicas": replicas, "template": {"spec": job}, **fields}

    roles = [jobs("a", 1, 1, "true"), jobs("b", 2, 3, dependsOn=[{"name": "a"}]), jobs("c", 5, 1, "false")]
    job_set = owners.decode_job_set(item({"replicatedJobs": roles}))
    first, second = job_set.roles
    assert (job_set.size, job_set.marked, first.later) == (7, True, None)
    assert second.later.request == {"cpu": 2000, "a.b/gpu": 1, "pods": 1}
    assert second.later.template == {"nodeSelector": {"a": "b"}}


@pytest.mark.parametrize(
    ("policy", "annotations", "is_later"),
    [
        ("LeaderCreated", {}, False),
        ("LeaderReady", {}, True),
        ("", {f"{LWS}exclusive-topology": "rack"}, True),
    ],
)
def test_a_leader_worker_set_may_make_its_workers_later(policy, annotations, is_later):
    spec = {"startupPolicy": policy, "leaderWorkerTemplate": {"size": 4, "workerTemplate": template()}}
    lws = owners.decode_leader_worker_set(item(spec, annotations=annotations))
    assert (lws.size, lws.roles[1].pods, bool(lws.roles[1].later)) == (4, 3, is_later)


@pytest.mark.parametrize(("members", "roles"), [(4, {"ps": 1, "worker": 2}), (2, {})])
def test_volcanos_tasks_count_unless_they_pass_min_member(members, roles):
    spec = {"minMember": members, "minTaskMember": {"ps": 1, "worker": 2, "none": 0}, "queue": "default"}
    group = pod_groups.decode_volcano_group(item(spec))
    assert (group.size, group.roles, group.queue) == (members, roles, "")


def test_kubernetes_own_groups_of_each_release():
    gang, basic = {"gang": {"minCount": 3}}, {"basic": {}}
    assert pod_groups.decode_pod_group(item({"schedulingPolicy": gang})).size == 3
    assert pod_groups.decode_pod_group(item({"schedulingPolicy": basic})).size == 0
    groups = [{"name": "workers", "policy": gang}, {"name": "driver", "policy": basic}]
    assert pod_groups.decode_workload(item({"podGroups": groups})).parts == {"workers": 3, "driver": 0}


@pytest.mark.parametrize(
    ("pod", "ref"),
    [
        (pod_of(), None),
        (pod_of("apps/v1", "DaemonSet"), None),
        (pod_of("batch/v1", "Job"), GangRef("Job", "x", "u")),
        (pod_of("batch/v1", "Job", "true"), GangRef("Job", "x", "u", asked=True)),
        (pod_of("batch/v1", "Job", "False", labels={"scheduling.x-k8s.io/pod-group": "g"}), None),
        (
            pod_of("batch.volcano.sh/v1alpha1", "Job", "3"),
            GangRef("Job.batch.volcano.sh", "x", "u", asked=True, size=3),
        ),
        (pod_of(mark="3"), GangRef("application", "", asked=True, size=3)),
        (
            pod_of(
                "batch/v1", "Job", labels={f"{JOB_SET}jobset-name": "s", f"{JOB_SET}restart-attempt": "2"}
            ),
            GangRef("JobSet", "s", "/2"),
        ),
        (
            pod_of(
                "apps/v1",
                "StatefulSet",
                None,
                {f"{LWS}size": "4"},
                labels={f"{LWS}name": "s", f"{LWS}group-index": "1"},
            ),
            GangRef("LeaderWorkerSet", "s", "1/", "worker", size=4),
        ),
        (
            pod_of(labels={"scheduling.x-k8s.io/pod-group": "g"}),
            GangRef("coscheduling PodGroup", "g", asked=True),
        ),
        (
            pod_of(annotations={"scheduling.k8s.io/group-name": "g", "volcano.sh/task-spec": "ps"}),
            GangRef("Volcano PodGroup", "g", role="ps", asked=True),
        ),
        (
            pod_of(
                labels={"kueue.x-k8s.io/pod-group-name": "g"},
                annotations={"kueue.x-k8s.io/pod-group-total-count": "2"},
            ),
            GangRef("Kueue pod group", "g", asked=True, size=2),
        ),
        (pod_of(schedulingGroup={"podGroupName": "g"}), GangRef("PodGroup", "g", asked=True)),
        (
            pod_of(workloadRef={"name": "w", "podGroup": "g", "podGroupReplicaKey": "1"}),
            GangRef("Workload", "w", "g/1", part="g", asked=True),
        ),
    ],
)
def test_every_mark_becomes_the_same_value(pod, ref):
    assert pod.gang.ref == ref


@pytest.mark.parametrize("size", ["four", "0", "-1", "2.5", "10001", "²", "9" * 5000])
def test_a_size_that_cannot_be_used_is_quoted(size):
    ref = pod_of(mark=size).gang.ref
    assert (ref.size, size[:5] in ref.bad_size, len(ref.bad_size) < 100) == (0, True, True)
