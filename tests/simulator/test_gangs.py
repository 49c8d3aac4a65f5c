"""Every way of declaring a gang, in manifests, traces and snapshots.

A pod holds two of four cores for 100 s. So a gang of three waits that long, and loose pods do not.
"""

import json

import pytest

from app.model import names
from app.sandbox import build
from tests.core.gangs.gang_world import owner, pods_of
from tests.core.world import World
from tests.e2e.harness.gangs import AS_GANG, recipe
from tests.e2e.harness.operators import COSCHEDULING, VOLCANO, owned_by, pod_from, resource
from tests.simulator.builders import queue, queues, timing, trace
from tests.simulator.test_snapshot import take

QUEUES = queues(queue("a"), queue("batch"), queue("auto", properties={"gang.scheduling": "auto"}))
AHEAD = build.pod("ahead", 2, queue="root.a", annotations=timing(0, 100))
TIMES = timing(10, 500)


def job(annotations=None, leaf="root.batch", **options):
    return build.job("j", 3, queue=leaf, annotations=TIMES | (annotations or {}), **options)


def replicas(kind):
    return build.deployment("d", 3, queue="root.batch", annotations=TIMES | AS_GANG) | {"kind": kind}


def timed(manifest, **spec):
    manifest["metadata"]["annotations"] = TIMES
    return manifest | {"spec": manifest["spec"] | spec}


KUEUE = {"kueue.x-k8s.io/pod-group-name": "g", "kueue.x-k8s.io/pod-group-total-count": "3"}
GANGS = {
    "Job": [job(AS_GANG)],
    "auto": [job(leaf="root.auto")],
    "Deployment": [replicas("Deployment")],
    "StatefulSet": [replicas("StatefulSet")],
    "LeaderWorkerSet": [timed(recipe("leaderworkerset"), replicas=1)],
    "Kueue": [job(KUEUE)],
    "coscheduling": [
        resource(COSCHEDULING, "PodGroup", "g", minMember=3),
        job(labels={"scheduling.x-k8s.io/pod-group": "g"}),
    ],
    "Volcano": [
        resource(VOLCANO, "PodGroup", "g", minMember=3, queue="batch"),
        job({"scheduling.k8s.io/group-name": "g"}, leaf=""),
    ],
    "PodGroup": [
        resource("scheduling.k8s.io/v1beta1", "PodGroup", "g", schedulingPolicy={"gang": {"minCount": 3}}),
        job(schedulingGroup={"podGroupName": "g"}),
    ],
    "Workload": [
        resource(
            "scheduling.k8s.io/v1alpha1",
            "Workload",
            "w",
            podGroups=[{"name": "g", "policy": {"gang": {"minCount": 3}}}],
        ),
        job(workloadRef={"name": "w", "podGroup": "g"}),
    ],
}


def mean_wait(result):
    (found,) = [
        each
        for path, each in result["queues"].items()
        if path in ("root.batch", "root.auto") and each["pods"]
    ]
    assert found["completed"] == found["pods"]
    return found["wait"]["mean"]


@pytest.mark.parametrize("kind", GANGS)
def test_a_gang_in_manifests_starts_whole(simulate, kind):
    assert mean_wait(simulate(queues=QUEUES, workload=[AHEAD, *GANGS[kind]])) == 90


def test_pods_that_opt_out_start_one_by_one(simulate):
    assert mean_wait(simulate(queues=QUEUES, workload=[AHEAD, job({names.GANG: "false"}, "root.auto")])) == 30


def test_a_job_set_is_one_gang_in_its_own_queue(simulate, usher, save):
    workload = [AHEAD, timed(recipe("jobset"))]
    assert mean_wait(simulate("1:cpu=6", queues=QUEUES, workload=workload)) == 90
    assert "start-up order is ignored" in usher("--nodes", "1:cpu=6", "--workload", save(workload)).stderr


def test_jobs_of_one_generated_name_are_gangs_of_their_own(simulate):
    each = job(AS_GANG)
    each["metadata"] = {"generateName": "j-"}
    assert mean_wait(simulate("1:cpu=5", queues=QUEUES, workload=[each, each])) == 250


@pytest.mark.parametrize(
    ("leaf", "style", "expected"),
    [("batch", "job", 90), ("batch", "wait", 90), ("batch", "", 30), ("auto", "", 90), ("auto", "false", 30)],
)
def test_a_row_of_a_trace(simulate, leaf, style, expected):
    rows = trace("0,100,root.a,1,2,", f"10,500,root.{leaf},3,1,{style}", extra="gang")
    assert mean_wait(simulate(queues=QUEUES, trace=rows)) == expected


@pytest.mark.parametrize("style", ["job", "soft", "wait"])
def test_the_last_pod_of_a_row_waits_for_nobody(simulate, style):
    rows = trace(f"0,100,root.batch,5,1,4,{style}", "50,1000,root.a,1,1,,", extra="parallelism,gang")
    assert mean_wait(simulate(queues=QUEUES, trace=rows)) == 0


def test_in_the_dump_of_a_cluster_a_job_still_sizes_its_gang(simulate):
    dumped = job(AS_GANG)
    dumped["metadata"]["uid"] = "1"
    pods = [pod_from(dumped["spec"]["template"], f"j-{index}", dumped) for index in range(3)]
    assert pods[0]["metadata"].items() >= owned_by(dumped).items()
    assert mean_wait(simulate(queues=QUEUES, workload=[AHEAD, dumped, *pods])) == 90


def test_a_missing_pod_group_is_named(simulate):
    result = simulate(queues=QUEUES, workload=GANGS["coscheduling"][1:])
    assert result["ended"] == "stuck" and "coscheduling PodGroup g" in json.dumps(result["unstarted"])


def test_a_snapshot_keeps_an_owners_gang(simulate):
    world = World(queue("a"), queue("b")).node("n", cpu=4)
    world.pod("ahead", 2, "a")
    pods_of(world.settle(), owner(world, "job", 3), 3, leaf="b")
    found = simulate(None, snapshot=take(world.settle()).content, duration="100")["queues"]["root.b"]
    assert (found["completed"], found["wait"]["mean"]) == (3, pytest.approx(found["wait"]["max"], abs=1))


def test_a_job_that_is_evicted_whole_starts_whole_again(simulate):
    rows = trace("0,500,root.batch,4,1,job", "10,100,root.a,1,1,", extra="gang")
    found = simulate(queues=queues(queue("a", guaranteed=1), queue("batch")), trace=rows)["queues"][
        "root.batch"
    ]
    assert (found["pods"], found["completed"]) == (8, 4)
    assert (
        found["wait"]["mean"] == pytest.approx(found["wait"]["max"] / 2, abs=1)
        and found["wait"]["max"] >= 100
    )
