"""The stage itself: what the other end-to-end tests take for granted."""

import pytest

from app.sandbox import build
from app.sandbox.errors import RequestFailed, SandboxError
from tests.e2e.harness.waiting import consistently, eventually

STOCK = {
    "apiVersion": "kubescheduler.config.k8s.io/v1",
    "kind": "KubeSchedulerConfiguration",
    "leaderElection": {"leaderElect": False},
}


def test_the_kubelet_runs_ends_and_removes_pods(cluster):
    brief = cluster.add_pod("brief", node="a", run_seconds=0.2)
    slow = cluster.add_pod("slow", node="a", linger_seconds="soon")
    cluster.wait_running(slow)
    cluster.wait_phase(brief, "Succeeded")

    cluster.kubelet.linger("slow")
    cluster.delete(slow)
    consistently(lambda: cluster.pod(slow), 0.5)
    cluster.kubelet.release("slow")
    cluster.wait_gone(slow)

    cluster.kubelet.pause()
    late = cluster.add_pod("late", node="a")
    consistently(lambda: cluster.pod(late)["status"]["phase"] == "Pending", 0.5)
    cluster.kubelet.resume()
    cluster.wait_running(late)
    cluster.finish(late, phase="Failed")
    assert cluster.bound() == {}


def test_real_controllers_and_a_real_scheduler_run_workloads(cluster):
    cluster.add_nodes(2)
    cluster.start_controllers("job", "disruption")
    cluster.start_scheduler(STOCK)
    cluster.create(build.job("sum", pods=2, scheduler="default-scheduler", run_seconds=0))
    cluster.create(build.disruption_budget("agents", {"workload": "agent"}, minAvailable=0))

    assert cluster.wait_bound(cluster.add_daemon_pod("agent", "node-1", priority=5)) == "node-1"
    eventually(lambda: cluster.client.get("Job", "sum")["status"].get("succeeded") == 2)
    eventually(lambda: cluster.client.get("PodDisruptionBudget", "agents")["status"]["disruptionsAllowed"])


def test_the_printed_configuration_places_nothing_while_usher_is_down(cluster):
    cluster.scheduler.start()
    cluster.add_node("a")
    for name in ("default-scheduler", "yunikorn"):
        pod = cluster.add_pod(name, scheduler=name)
        cluster.wait_explained(pod, f":{cluster.scheduler.extender_port}/filter", "connection refused")
    assert cluster.bound() == {}


def test_a_program_that_fails_says_why(cluster):
    with pytest.raises(SandboxError, match=r"(?s)kube-scheduler ended with status 1.*colour"):
        cluster.start_scheduler(STOCK | {"colour": "red"})


def test_another_user_has_only_their_own_rights(cluster):
    with pytest.raises(RequestFailed, match=r'403 .*User "alice"'):
        cluster.client.as_user("alice", ["staff"]).create(build.pod("mine"))


def test_a_sweep_leaves_nothing_behind(cluster, sweeper):
    cluster.add_nodes(2)
    cluster.add_pods("web", 3, namespace="team", node="node-0", priority=7, linger_seconds=600)
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    cluster.create(build.manifest("PersistentVolumeClaim", "data", "team", spec=claim))

    sweeper.sweep()

    assert [cluster.client.items(kind) for kind in ("Pod", "Node", "PersistentVolumeClaim")] == [[], [], []]
    assert cluster.client.find("PriorityClass", "priority-7") is None
    assert cluster.client.find("PriorityClass", "system-node-critical")
    assert cluster.client.find("Namespace", "team") is None
    cluster.add_namespace("team")
    cluster.add_pod("again", namespace="team")
