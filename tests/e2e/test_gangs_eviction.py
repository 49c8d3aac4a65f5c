"""Real Jobs are evicted whole, and pods preempt within their queue."""

import pytest

from app.model import names
from app.sandbox import build
from app.sandbox.errors import RequestFailed
from tests.e2e.harness.gangs import History
from tests.e2e.harness.usher import queue, queues_file
from tests.e2e.harness.waiting import eventually
from tests.e2e.test_preemption import expect_to_settle, sure, victims

POLICIES = "/apis/admissionregistration.k8s.io/v1"


def run_job(cluster, name, pods, workload=build.job):
    """Returns the names of its pods, once they run."""
    cluster.create(workload(name, pods, queue="root.b", annotations={names.GANG: "true"}))
    members = sorted(cluster.wait_bound_count(pods, name, settle=0))
    cluster.wait_running(members)
    return members


def allowed(cluster):
    return cluster.client.get("PodDisruptionBudget", "train")["status"]["disruptionsAllowed"]


def test_a_job_goes_whole_once_its_budget_allows(cluster):
    usher = cluster.start_usher(queues_file(sure("a", 1), sure("b", 3)))
    cluster.start_controllers("job", "disruption")
    cluster.add_nodes(2, cpu=2)
    members = run_job(cluster, "train", 4)
    cluster.create(build.disruption_budget("train", {"workload": "train"}, minAvailable=1))
    eventually(lambda: allowed(cluster) == 3)

    cluster.add_pod("owner", queue="root.a")
    cluster.stays_untouched(members, seconds=2.5)
    history = History(cluster)
    cluster.client.patch("PodDisruptionBudget", "train", {"spec": {"minAvailable": 0}})
    expect_to_settle(cluster, {"owner": 1, "train": 0}, evictions=4, seconds=2)
    cluster.wait_explained(members[0], "below its guarantee", "its gang of 4 goes whole")
    assert {pod["metadata"]["name"] for pod in history.bindings()} == {*members, "owner"}
    assert 'usher_evictions_total{cause="guarantee"} 4' in usher.http.get("/metrics").text


@pytest.mark.parametrize(
    "place", [{"queue": "root.a"}, {"scheduler": "default-scheduler"}], ids=["queue", "none"]
)
def test_the_schedulers_preemption_takes_the_smaller_job_from_every_node(cluster, place):
    cluster.start_usher(queues_file(queue("a"), queue("b")))
    cluster.start_controllers("job")
    cluster.add_nodes(2, cpu=1, prefix="first")
    small = run_job(cluster, "small", 2)
    cluster.add_nodes(3, cpu=1)
    large = run_job(cluster, "large", 3)

    cluster.wait_bound(cluster.add_pod("urgent", priority=10, **place))
    cluster.wait_gone(small)
    cluster.stays_untouched(large, seconds=1)
    assert cluster.bound("small") == {}


def refusing_evictions(cluster, pod):
    """An admission policy, which Usher cannot foresee as it does a budget. Returns what lifts it."""
    api = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": "keep"}}
    rule = {
        "apiGroups": [""],
        "apiVersions": ["v1"],
        "operations": ["CREATE"],
        "resources": ["pods/eviction"],
    }
    check = {"expression": f"request.name != '{pod}'", "message": "it must stay"}
    specs = {
        "validatingadmissionpolicies": (
            "ValidatingAdmissionPolicy",
            {"matchConstraints": {"resourceRules": [rule]}, "validations": [check]},
        ),
        "validatingadmissionpolicybindings": (
            "ValidatingAdmissionPolicyBinding",
            {"policyName": "keep", "validationActions": ["Deny"]},
        ),
    }
    for plural, (kind, spec) in specs.items():
        cluster.client.request("POST", f"{POLICIES}/{plural}", {**api, "kind": kind, "spec": spec})

    def is_in_force():
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
        try:
            cluster.client.request(
                "POST", f"/api/v1/namespaces/default/pods/{pod}/eviction", eviction, dryRun="All"
            )
        except RequestFailed as error:
            return "it must stay" in error.message

    def lift():
        for plural in specs:
            cluster.client.request("DELETE", f"{POLICIES}/{plural}/keep")
        eventually(lambda: not is_in_force())

    eventually(is_in_force)
    return lift


def test_an_eviction_that_is_refused_half_way_is_finished_after_a_restart(cluster):
    usher = cluster.start_usher(queues_file(sure("a", 1), queue("b")))
    cluster.start_controllers("deployment", "replicaset")  # a Job would wait before it made new pods
    cluster.add_nodes(2, cpu=2)
    members = run_job(cluster, "train", 4, build.deployment)
    usher.restart()  # it then lists the members by age and name, so the third is neither first nor last
    members.sort(key=lambda name: cluster.pod(name)["metadata"]["creationTimestamp"])
    history = History(cluster)
    lift = refusing_evictions(cluster, members[2])
    try:
        cluster.add_pod("owner", queue="root.a")
        cluster.wait_gone(members[:2])
        cluster.wait_explained(eventually(lambda: new_pods(cluster, members))[0], "its gang is being evicted")
        assert names.GANG_EVICTED in cluster.pod(members[3])["metadata"]["annotations"]
        usher.kill()
    finally:
        lift()
    usher.start()
    cluster.wait_gone(members)
    cluster.wait_bound("owner")
    assert {pod["metadata"]["name"] for pod in history.bindings()} <= {*members, "owner"}
    cluster.finish("owner")
    cluster.wait_bound_count(4, "train", settle=0)


def new_pods(cluster, old):
    listed = cluster.pods(labelSelector="workload=train")
    return [pod for pod in listed if pod["metadata"]["name"] not in old]


def test_a_pod_evicts_its_own_queues_lower_priority_for_quota(cluster):
    within = {"preemption.within.queue": "priority"}
    cluster.start_usher(queues_file(queue("b", max=3, properties=within), queue("plain", max=1)))
    cluster.start_controllers("job")
    cluster.add_node("n", cpu=16)
    members = run_job(cluster, "train", 2)
    kept = [cluster.add_pod("mid", queue="root.b", priority=10), cluster.add_pod("other", queue="root.plain")]
    cluster.wait_bound(kept)

    cluster.add_pod("waits", queue="root.plain", priority=10)
    cluster.add_pod("urgent", queue="root.b", priority=10)
    expect_to_settle(cluster, {"urgent": 1, "mid": 1, "train": 0, "other": 1, "waits": 0}, 2, seconds=1)
    assert victims(cluster) == members
    cluster.wait_explained(members[0], "default/urgent, which has the higher priority 10 within queue root.b")
