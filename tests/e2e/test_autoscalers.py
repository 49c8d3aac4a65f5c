"""What an autoscaler would read: pods that lack only room, and neither those over quota nor preemptors."""

import time

import pytest

from app.model import names
from app.sandbox import build
from app.sandbox.process import LOOPBACK
from tests.e2e.harness import gangs
from tests.e2e.harness.admission import admitting, expect_wanting_nodes, gated, scheduled_condition
from tests.e2e.harness.usher import queue, queues_file
from tests.e2e.harness.waiting import consistently, eventually

SOON = {"preemption.delay": "1s"}


def capped(max):
    return queues_file(queue("a", max=max), queue("default"))


def versions(cluster, pods):
    return [cluster.pod(pod)["metadata"]["resourceVersion"] for pod in pods]


def nominated(cluster, pod):
    return cluster.pod(pod)["status"].get("nominatedNodeName")


def test_the_marks_follow_the_quota_and_the_line_across_a_restart(cluster):
    usher = admitting(cluster, capped(3))
    pods = [cluster.add_pod(f"p-{i}", queue="root.a") for i in range(5)]
    expect_wanting_nodes(cluster, "p-0", "p-1", "p-2")
    assert scheduled_condition(cluster.pod("p-0"))["message"].startswith(names.GATED_PREFIX)
    usher.write_queues(capped(4))
    expect_wanting_nodes(cluster, "p-0", "p-1", "p-2", "p-3")
    cluster.add_pod("urgent", 2, queue="root.a", priority=100)
    expect_wanting_nodes(cluster, "urgent", "p-0", "p-1")
    assert scheduled_condition(cluster.pod("p-2"))["reason"] == "SchedulingGated"

    untouched = versions(cluster, ["urgent", "p-0"])
    usher.kill()
    usher.write_queues(capped(3))
    usher.start()
    expect_wanting_nodes(cluster, "urgent", "p-0")
    assert versions(cluster, ["urgent", "p-0"]) == untouched
    assert len(gated(cluster)) == 6
    assert not any(cluster.events(pod, "FailedScheduling") for pod in pods)

    cluster.add_node("grown", cpu=8)
    assert set(cluster.wait_bound_count(2, settle=0)) == {"urgent", "p-0"}
    expect_wanting_nodes(cluster)


def test_a_gang_is_shown_whole_or_not_at_all(cluster):
    usher = admitting(cluster, capped(3))
    cluster.add_node("small", cpu=1)
    for pod in (*gangs.members("x", 2), *gangs.members("y", 2)):
        cluster.create(pod)
    expect_wanting_nodes(cluster, "x-0", "x-1")
    usher.write_queues(capped(4))
    expect_wanting_nodes(cluster, "x-0", "x-1", "y-0", "y-1")
    usher.write_queues(capped(2))
    expect_wanting_nodes(cluster, "x-0", "x-1")

    cluster.add_node("grown", cpu=4)
    assert set(cluster.wait_bound_count(2, settle=0)) == {"x-0", "x-1"}
    expect_wanting_nodes(cluster)


def test_the_backlog_of_a_version_that_ungated_for_autoscalers_is_taken_over(cluster):
    """That version left the first pods with no gate, and the rest gated with no mark."""
    cluster.scheduler.start()
    for index in range(5):
        gates = build.gates(names.GATE) if index >= 2 else []
        cluster.add_pod(f"p-{index}", queue="root.a", app="old", schedulingGates=gates)
    expect_wanting_nodes(cluster, "p-0", "p-1", seconds=0)

    admitting(cluster, capped(3))
    expect_wanting_nodes(cluster, "p-0", "p-1", "p-2")
    assert gated(cluster) == {"p-2", "p-3", "p-4"}
    cluster.add_node("grown", cpu=8)
    cluster.finish(list(cluster.wait_bound_count(3, settle=0.5)))
    cluster.wait_bound("p-3", "p-4")


def test_an_ungated_pod_too_large_for_its_quota_hides_no_other(cluster):
    cluster.scheduler.start()
    cluster.add_pod("too-large", 4, queue="root.a")  # while there is no webhook
    admitting(cluster, capped(3))
    for index in range(4):
        cluster.add_pod(f"p-{index}", queue="root.a")
    expect_wanting_nodes(cluster, "too-large", "p-0", "p-1", "p-2")


def test_a_pod_whose_wait_usher_cannot_judge_is_left_to_the_scheduler(cluster):
    admitting(cluster, capped(2))
    disk = {"name": "disk", "iscsi": {"targetPortal": LOOPBACK, "iqn": "iqn.2001-04.com.example:a", "lun": 0}}
    cluster.add_pod("first", queue="root.a")
    for name in ("second", "third"):
        cluster.add_pod(name, queue="root.a", volumes=[disk])
    expect_wanting_nodes(cluster, "first", "second")
    assert gated(cluster) == {"first", "third"}


def test_freed_room_is_used_while_the_whole_backlog_stays_shown_and_out_of_the_schedulers_line(cluster):
    teams = [f"team-{i}" for i in range(4)]
    admitting(cluster, queues_file(*map(queue, teams), queue("default")))
    nodes = cluster.add_nodes(3, cpu=1)
    cluster.wait_bound(old := cluster.add_pods("old", 3, queue="root.default"))
    backlog = [pod for team in teams for pod in cluster.add_pods(team, 10, queue=f"root.{team}", app=team)]
    waiting = {pod["metadata"]["name"] for pod in backlog}
    expect_wanting_nodes(cluster, *waiting, seconds=0)
    before = dict(zip(waiting, versions(cluster, waiting), strict=True))

    cluster.finish(old)
    started = cluster.wait_bound_count(3, "team", settle=0)
    assert sorted(started.values()) == nodes
    waiting -= started.keys()
    expect_wanting_nodes(cluster, *waiting)
    assert gated(cluster) == waiting
    assert versions(cluster, waiting) == [before[name] for name in waiting]
    assert not cluster.client.items("Event", "default", fieldSelector="reason=FailedScheduling")


def test_binds_do_not_rewrite_the_status_of_refused_pods(cluster):
    usher = cluster.start_usher(capped(4))
    cluster.add_node("n", cpu=16)
    cluster.wait_bound(cluster.add_pod("first", 2, queue="root.a", app="first"))
    refused = cluster.add_pods("refused", 3, 3, queue="root.a", app="refused")

    def is_refused(pod):
        return "root.a is at its max" in scheduled_condition(cluster.pod(pod)).get("message", "")

    eventually(lambda: all(map(is_refused, refused)))
    before = versions(cluster, refused)
    for index in range(3):  # each changes the queue's usage, and has the scheduler try the refused pods again
        small = cluster.add_pod(f"small-{index}", "100m", queue="root.a", app="small", priority=100)
        cluster.wait_bound(small)
    consistently(lambda: versions(cluster, refused) == before, 2.5)
    assert "cpu 2.3 of 4 in use" in str(usher.get("/usher/v1/explain/default/refused-0"))


def fill_with_slow_pods(cluster, admission=True, within=False):
    default = queue("default", max=4, properties={"preemption.within.queue": "priority"})
    queues = queues_file(queue("a", guaranteed=2, properties=SOON), default if within else queue("default"))
    usher = admitting(cluster, queues) if admission else cluster.start_usher(queues)
    cluster.add_nodes(2, cpu=2)
    slow = cluster.add_pods("slow", 2, 2, queue="root.default", app="slow", priority=1)
    cluster.wait_running(slow)
    for pod in slow:
        cluster.kubelet.linger(pod["metadata"]["name"])
    return usher


def wait_victim(cluster):
    """Returns the name and the node of the one pod that is stopping."""
    [victim] = eventually(lambda: [pod for pod in cluster.pods() if "deletionTimestamp" in pod["metadata"]])
    return victim["metadata"]["name"], victim["spec"]["nodeName"]


def add_gang(cluster, **options):
    marks = gangs.declaring(gangs.group("w", 2))
    return cluster.add_pods("gang", 2, app="gang", annotations=marks, **options)


PREEMPTORS = {
    "guarantee": lambda cluster: [cluster.add_pod("p", 2, queue="root.a", priority=1)],
    "guarantee-gang": lambda cluster: add_gang(cluster, queue="root.a", priority=1),
    "priority": lambda cluster: [cluster.add_pod("p", 2, queue="root.default", priority=100)],
    "priority-gang": lambda cluster: add_gang(cluster, queue="root.default", priority=100),
    "within-queue": lambda cluster: [cluster.add_pod("p", 2, queue="root.default", priority=100)],
    "required-node": lambda cluster: [cluster.add_daemon_pod("agent", "node-1", 2, priority=1)],
}


@pytest.mark.parametrize(
    ("kind", "admission"), [*((kind, True) for kind in PREEMPTORS), ("guarantee", False)]
)
def test_a_preemptor_is_nominated_while_its_victim_stops(cluster, kind, admission):
    fill_with_slow_pods(cluster, admission, within=kind == "within-queue")
    pods = PREEMPTORS[kind](cluster)
    admitted_gated = admission and kind != "required-node"
    assert all(bool(pod["spec"].get("schedulingGates")) == admitted_gated for pod in pods)
    victim, node = wait_victim(cluster)
    eventually(lambda: all(nominated(cluster, pod) == node for pod in pods))

    history = gangs.History(cluster)
    for index in range(3):  # the scheduler tries its refused pods again at each
        cluster.client.patch("Node", node, {"metadata": {"labels": {"touched": str(index)}}})
        cluster.delete(cluster.add_pod(f"passing-{index}", None, node=node), gracePeriodSeconds=0)
        time.sleep(0.7)
        expect_wanting_nodes(cluster, seconds=0)
    preemptors = {pod["metadata"]["name"] for pod in pods}
    writes = [pod for _, pod in history.changes() if pod["metadata"]["name"] in preemptors]
    # The scheduler clears the nomination of a pod that it tries and finds no victims for. Usher puts it back.
    allowed = {node} if admitted_gated else {node, None}
    assert {pod["status"].get("nominatedNodeName") for pod in writes} <= allowed

    cluster.kubelet.release(victim)
    assert set(cluster.wait_bound(pods)) == {node}
    assert len(cluster.bound("slow")) == 1


@pytest.mark.parametrize("kind", ["guarantee", "priority"])
def test_a_nomination_outlasts_a_restart_and_goes_with_its_plan(cluster, kind):
    usher = fill_with_slow_pods(cluster)
    [pod] = PREEMPTORS[kind](cluster)
    _, node = wait_victim(cluster)
    eventually(lambda: nominated(cluster, pod) == node)
    usher.restart()
    consistently(lambda: nominated(cluster, pod) == node and wait_victim(cluster)[1] == node, 2)

    for name in ("node-0", "node-1"):
        cluster.client.patch("Node", name, {"spec": {"taints": [build.taint("closed")]}})
    eventually(lambda: not nominated(cluster, pod))
    expect_wanting_nodes(cluster, "p")


def test_a_nomination_is_cleared_after_a_veto_and_stays_so(cluster):
    usher = cluster.start_usher(queues_file(queue("a"), queue("b")))
    cluster.add_node("n", cpu=2)
    cluster.wait_running(cluster.add_pod("low", 2, queue="root.b", app="low"))
    cluster.kubelet.linger("low")
    pod = cluster.add_pod("p", 2, queue="root.a", app="p", priority=100)
    wait_victim(cluster)
    eventually(lambda: nominated(cluster, pod) == "n")

    usher.write_queues(queues_file(queue("a", max=1), queue("b")))
    eventually(lambda: not nominated(cluster, pod))
    history = gangs.History(cluster)
    cluster.kubelet.release("low")
    # The scheduler would keep a nominated pod's room from one of a lower priority.
    cluster.wait_bound(cluster.add_pod("next", 2, queue="root.b", app="low"))
    cluster.stays_untouched("next", seconds=2)
    assert not any(each["status"].get("nominatedNodeName") for _, each in history.changes())
