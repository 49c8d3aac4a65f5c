"""Careless tenants, another scheduler and a dead node, none of which may cost anybody else."""

import pytest

from app.model import names
from app.sandbox import build
from tests.e2e.harness.admission import admitting
from tests.e2e.harness.figures import expect_usage
from tests.e2e.harness.usher import queue, queues_file, scheduler_config
from tests.e2e.harness.waiting import consistently, eventually
from tests.e2e.test_tenancy import sent_by

FIRST_ID = "yunikorn-default-autogen"
STOCK_SCHEDULER = {
    "apiVersion": "kubescheduler.config.k8s.io/v1",
    "kind": "KubeSchedulerConfiguration",
    "leaderElection": {"leaderElect": False},
}


def charge(cluster, pod):
    annotations = cluster.pod(pod)["metadata"]["annotations"]
    return annotations[names.CHARGED_QUEUE], annotations[names.CHARGED_APPLICATION]


def explained(usher, name):
    return usher.get(f"/usher/v1/explain/default/{name}")


@pytest.mark.parametrize("admission", [False, True])
def test_a_pod_does_not_run_in_its_neighbours_queue(cluster, admission):
    def send(user, name, leaf, cpu=1, **options):
        if admission:
            client = cluster.client.as_user(user, ["system:masters"])
            return client.create(build.pod(name, cpu, queue=leaf, **options))
        return cluster.add_pod(name, cpu, queue=leaf, **sent_by(user), **options)

    queues = queues_file(queue("ann", submitacl="ann"), queue("bob", max=1, submitacl="bob"))
    del queues["partitions"][0]["queues"][0]["submitacl"]
    cluster.add_node("n", cpu=16)
    usher = admitting(cluster, queues) if admission else cluster.start_usher(queues)
    cluster.wait_bound(send("ann", "own", "ann"))
    send("bob", "large", "bob", cpu=8)
    send("bob", "intruder", "ann")
    cluster.wait_explained("intruder", "no ACL lets this user submit to root.ann")
    usher.restart()
    cluster.wait_bound(send("bob", "small", "bob"))
    cluster.stays_pending("large", "intruder")
    assert charge(cluster, "own") == ("root.ann", FIRST_ID)
    assert charge(cluster, "small") == ("root.bob", explained(usher, "large")["application"])

    cluster.wait_bound(send("ann", "driver", "ann", app="spark"))
    cluster.wait_bound(send("bob", "executor", "bob", app="spark"))
    assert charge(cluster, "executor") == ("root.ann", "spark")
    cluster.wait_explained("executor", "its queue label bob is overridden")
    assert "its queue label bob is overridden" in explained(usher, "executor")["message"]


def test_a_dead_node_does_not_keep_its_queues_quota(cluster):
    cluster.add_node("dead")
    usher = cluster.start_usher(queues_file(queue("a", max=3)))
    old = cluster.add_pods("old", 2, queue="a", linger_seconds=600)
    cluster.wait_running(old)
    cluster.add_node("healthy")
    cluster.wait_running(cluster.add_pod("slow", queue="a", node="healthy", linger_seconds=600))
    taints = [build.taint("node.kubernetes.io/unreachable", effect=e) for e in ("NoSchedule", "NoExecute")]
    cluster.client.patch("Node", "dead", {"spec": {"taints": taints}})
    cluster.delete(old, "slow", gracePeriodSeconds=1)
    cluster.add_pods("new", 3, queue="a")
    assert set(cluster.wait_bound_count(2, "new", timeout=40).values()) == {"healthy"}
    cluster.wait_explained("old-0", "node dead is down")

    usher.restart()
    expect_usage(usher, "root.a", 3)
    cluster.client.patch("Node", "dead", {"spec": {"taints": None}})
    expect_usage(usher, "root.a", 5)


@pytest.mark.parametrize("foreseen", [True, False])
def test_a_second_scheduler_does_not_turn_a_guarantee_into_a_purge(cluster, foreseen):
    cluster.add_nodes(2, cpu=6)
    queues = queues_file(queue("a", guaranteed=2, properties={"preemption.delay": "1s"}), queue("b"))
    usher = cluster.start_usher(queues, ["--scheduler-name", "yunikorn"], scheduler=False)
    cluster.start_scheduler(
        scheduler_config(usher.extender_port, "--no-leader-elect", "--scheduler-name", "yunikorn")
    )
    cluster.start_scheduler(STOCK_SCHEDULER)
    borrowers = cluster.add_pods("b", 12, queue="b", linger_seconds=600)
    cluster.wait_running(borrowers)

    def victims():
        return [pod for pod in borrowers if not cluster.is_untouched(pod)]

    def compete():
        for pod in cluster.add_pods("other", 12, scheduler="default-scheduler"):
            cluster.wait_explained(pod, "Insufficient cpu")

    if foreseen:
        compete()
    cluster.add_pods("a", 6, cpu=2, queue="a")
    if not foreseen:  # they come while the victims stop, and take the core of the first to go
        eventually(lambda: len(victims()) == 2)
        compete()
        cluster.delete(victims()[0], gracePeriodSeconds=0)
    for name in ("a-0", "a-5"):
        cluster.wait_explained(
            name, "default-scheduler", "would take" if foreseen else "took", "schedulerName"
        )
    consistently(lambda: len(victims()) == (0 if foreseen else 2), 3)
    assert "admission webhook" in explained(usher, "a-5")["remedies"][0]


@pytest.mark.parametrize(("policy", "nodes"), [("fair", 3), ("binpacking", 1)])
def test_replicas_and_the_pods_of_a_service_spread_unless_packing_is_asked_for(cluster, policy, nodes):
    for node in cluster.add_nodes(3, cpu=8)[1:]:
        cluster.add_pod(f"load-{node}", cpu=3, scheduler="default-scheduler", node=node)
    spec = {"selector": {"tier": "db"}, "clusterIP": "None"}
    cluster.create(build.manifest("Service", "db", "default", spec=spec))
    cluster.start_usher(queues_file(queue("a"), nodesortpolicy={"type": policy}))
    cluster.start_controllers("deployment", "replicaset")
    cluster.create(build.deployment("web", 6, cpu="100m", queue="a"))
    cluster.add_pods("db", 6, cpu="100m", queue="a", labels={"tier": "db"})
    for prefix in ("web", "db"):
        assert len(set(cluster.wait_bound_count(6, prefix, settle=0.1).values())) == nodes
