"""Quotas and holds, beside a real kube-scheduler that tries pods in its own order or not at all."""

from app.config.scheduler import scheduler_configuration
from app.model import names
from app.sandbox import build
from tests.e2e.harness.figures import expect_usage
from tests.e2e.harness.usher import queue, queues_file
from tests.e2e.harness.waiting import eventually

GPU = "nvidia.com/gpu"
A = {"queue": "root.a", "app": "job"}
UNMANAGED = {"scheduler": "default-scheduler"}


def hold_back_the_scheduler(cluster):
    """Until Usher has started, so that every hold is granted before the first filter call."""
    cluster.scheduler.start()
    cluster.scheduler.process.freeze()


def test_every_ancestors_max_holds_under_a_burst(cluster):
    cluster.add_nodes(4, cpu=32, resources={GPU: 8})
    team = queue("team", queue("x", max=4), queue("y"), max=7)
    cluster.start_usher(queues_file(queue("org", team, queue("z"), max={"vcore": 20, GPU: 3})))
    burst = [
        pod
        for i in range(20)
        for pod in (
            build.pod(f"team-x-{i}", queue="root.org.team.x", app=f"x{i % 3}"),
            build.pod(f"team-y-{i}", queue="root.org.team.y", app=f"y{i % 3}"),
            build.pod(f"gpu-{i}", queue="root.org.z", app=f"z{i % 3}", resources={GPU: 1}),
        )
    ]
    cluster.client.create_all(burst)

    cluster.wait_bound_count(7 + 3)
    assert len(cluster.bound("gpu")) == 3
    assert len(cluster.bound("team-x")) <= 4
    gpu_waiter = next(f"gpu-{i}" for i in range(20) if not cluster.node_of(f"gpu-{i}"))
    cluster.wait_explained(gpu_waiter, "queue root.org ", f"{GPU} 3 of 3")

    cluster.add_pods("late", 15, queue="root.org.z", app="late")
    cluster.wait_bound_count(20)


def test_freed_quota_is_reused_with_no_other_activity(cluster):
    cluster.add_node("n", cpu=8)
    cluster.start_usher(queues_file(queue("a", max=1)))
    running = cluster.add_pod("first", **A)
    cluster.wait_running(running)
    # Each way for a pod to end. Unwoken, the scheduler would not come back for five minutes.
    for i, end in enumerate(
        [cluster.finish, lambda pod: cluster.finish(pod, phase="Failed"), cluster.delete]
    ):
        waiting = cluster.add_pod(f"next-{i}", **A)
        cluster.wait_explained(waiting, "root.a", "1 of 1")
        end(running)
        cluster.wait_running(waiting)
        running = waiting


def test_a_pod_that_the_stock_scheduler_refuses_does_not_pin_the_quota(cluster):
    cluster.add_node("n", cpu=8)
    cluster.start_usher(queues_file(queue("a", max=1)))
    # Only the stock filters know that a claim with no class and no volume cannot be used.
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    cluster.create(build.manifest("PersistentVolumeClaim", "unbound", "default", spec=claim))
    volume = {"name": "data", "persistentVolumeClaim": {"claimName": "unbound"}}
    broken = cluster.add_pod("broken", volumes=[volume], **A)
    cluster.wait_explained(broken, "unbound immediate PersistentVolumeClaims")

    cluster.wait_bound(cluster.add_pod("sound", **A))
    assert not cluster.node_of(broken)


def test_soft_preferences_count(cluster):
    cluster.add_nodes(3, cpu=8, prefix="a-shunned", taints=[build.taint("spot", effect="PreferNoSchedule")])
    cluster.add_node("b-plain", cpu=8)
    cluster.add_node("c-fast", cpu=8, labels={"disk": "ssd"})
    cluster.start_usher(queues_file(queue("a")))
    term = {"matchExpressions": [{"key": "disk", "operator": "In", "values": ["ssd"]}]}
    preferred = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": term}]}

    fussy = cluster.add_pods("fussy", 3, affinity={"nodeAffinity": preferred}, **A)
    assert cluster.wait_bound(fussy) == ["c-fast"] * 3
    assert set(cluster.wait_bound(cluster.add_pods("easy", 4, **A))) <= {"b-plain", "c-fast"}


def test_a_hold_outside_the_schedulers_sample_is_reached(cluster):
    """The scheduler offers 100 nodes at a time. While Usher holds the rest, a pod fits just one of them."""
    nodes = cluster.add_nodes(240, cpu=1)
    hold_back_the_scheduler(cluster)
    # Like pods can trade nodes. The odd ones, which are tried first, must have their own nominated.
    pods = [cluster.add_pod(f"odd-{i}", memory=f"{i + 1}Mi", priority=1, **A) for i in range(20)]
    pods += cluster.add_pods("alike", len(nodes) - len(pods), **A)
    cluster.start_usher(queues_file(queue("a")))

    assert sorted(cluster.wait_bound_count(len(pods), timeout=90, settle=0).values()) == sorted(nodes)
    assert any(names.WAKE in pod["metadata"]["annotations"] for pod in cluster.pods()), "no sample missed"


def test_unmanaged_pods_pass_and_take_no_held_room(cluster):
    cluster.add_node("n", cpu=4)
    hold_back_the_scheduler(cluster)
    # The scheduler tries the older pod first, and sees an empty node.
    outsider = cluster.add_pod("outsider", cpu=2, **UNMANAGED)
    small = cluster.add_pod("small", cpu=1, **UNMANAGED)
    managed = cluster.add_pod("managed", cpu=3, **A)
    usher = cluster.start_usher(queues_file(queue("a", max=3)))

    cluster.wait_bound(managed, small)
    assert not cluster.node_of(outsider)
    expect_usage(usher, "root", 3)
    cluster.finish(managed)
    cluster.wait_bound(outsider)
    expect_usage(usher, "root", 0)


def test_pods_are_explained_though_no_webhook_is_called(cluster):
    cluster.add_node("n", cpu=2)
    cluster.start_usher(queues_file(queue("a", max=2), queue("b")))
    cluster.wait_bound(cluster.add_pod("filler", cpu=2, **A))

    cluster.wait_explained(cluster.add_pod("over-quota", **A), "root.a", "cpu 2 of 2 in use, 1 more needed")
    cluster.wait_explained(cluster.add_pod("huge", cpu=3, **A), "root.a", "can never fit")
    no_room = cluster.add_pod("no-room", queue="root.b", app="other")
    cluster.wait_explained(no_room, "root.b", "0 of 1 nodes can take", "NodeResourcesFit")
    # The condition is the stock filters' own, so Usher was not asked.
    eventually(lambda: cluster.pod("over-quota")["status"].get("conditions"))
    assert "Usher" not in cluster.pod("over-quota")["status"]["conditions"][0]["message"]


def test_a_hold_waits_for_a_scheduler_that_is_working_through_a_backlog(cluster):
    """Throttled, the scheduler needs 8 s to reach the last pod in its line, whose turn it is."""
    cluster.add_node("n", cpu=1)
    queues = queues_file(queue("batch"), queue("first", properties={"priority.offset": "1"}))
    usher = cluster.start_usher(queues, scheduler=False)
    running = cluster.add_pod("running", queue="root.batch", node="n")
    config = scheduler_configuration(usher.extender_url, lease=None)
    cluster.start_scheduler(config | {"clientConnection": {"qps": 5, "burst": 20}})
    cluster.add_pods("backlog", 45, queue="root.batch")
    last = cluster.add_pod("last", queue="root.first", app="last")
    eventually(lambda: "conditions" in cluster.pod(last)["status"])
    cluster.finish(running)
    cluster.wait_bound(last)
    assert 'cause="ignored"} 0.0' in usher.http.get("/metrics").text
