"""The chart with its defaults, from install to uninstall, under a real kubelet."""

import json
import os
import signal
import time

import pytest

from app.model import names
from app.sandbox import build
from app.sandbox.errors import RequestFailed
from tests.e2e.harness.admission import user_of
from tests.e2e.harness.manifests import MANIFESTS, helm
from tests.e2e.harness.usher import queue, queues_file
from tests.e2e.harness.waiting import consistently
from tests.nodes import images
from tests.nodes.cluster import Cluster, container, is_ready, name_of, rest, restarts, tenant, wait
from tests.nodes.node import KUBECONFIG

QUEUES = queues_file(
    queue("open"),
    queue("small", max=0.1),
    queue("owner", guaranteed=0.2, properties={"preemption.delay": "1s"}),
)
REPOSITORY, TAG = images.USHER.split(":")
VALUES = {
    "image": {"repository": REPOSITORY, "tag": TAG},
    "yunikornDefaults": {"queues.yaml": json.dumps(QUEUES)},
}


def release(verb, *arguments, **options):
    return helm(verb, "usher", *arguments, "-n", "usher", kubeconfig=KUBECONFIG, **options)


@pytest.fixture(scope="module", autouse=True)
def _leave_nothing(node):
    yield
    release("uninstall", "--ignore-not-found")
    Cluster(node.client).kubectl("delete", "namespace", "usher", "--ignore-not-found")


@pytest.fixture(autouse=True)
def _installed(cluster):
    if not cluster.client.find("Deployment", "usher", "usher"):
        release("install", MANIFESTS / "chart", "--create-namespace", values=VALUES)
    cluster.wait_for_rollout()
    wait(lambda: user_of(cluster.client.create(tenant("probe"), dryRun="All")), "the webhook")


def gang(size, **resources):
    groups = [{"name": "all", "minMember": size, "minResource": resources}]
    annotations = {names.TASK_GROUPS: json.dumps(groups), names.TASK_GROUP_NAME: "all"}
    return {"queue": "root.open", "app": f"gang-{time.time_ns()}", "annotations": annotations}


def fill(cluster):
    cluster.run(*(f"filler-{index}" for index in range(5)), queue="root.open")
    return cluster.running()


def test_both_pairs_start_at_the_first_try_and_a_pod_runs(cluster):
    cluster.run("first", queue="root.open")
    assert [restarts(pod) for pod in cluster.pairs()] == [0, 0]
    for pod in cluster.pairs():
        assert rest(pod["status"]["podIP"], "/usher/v1/overview")["leading"]


def test_admission_names_the_user_gates_and_leaves_other_pods_alone(cluster):
    cluster.run("first", queue="root.small")
    assert user_of(cluster.add("second", queue="root.small")) == "admin"
    cluster.run("plain", scheduler="default-scheduler")
    assert user_of(cluster.client.get("Pod", "plain")) is None
    assert cluster.gated() == {"second"}

    broken = build.manifest("ConfigMap", "yunikorn-configs", "usher", data={"queues.yaml": "partitions: 1"})
    with pytest.raises(RequestFailed, match=r"queues\.admission.*denied"):
        cluster.client.create(broken)

    cluster.client.delete("Pod", "first")
    wait(lambda: cluster.running("second"))


def test_the_standby_and_the_service_answer_with_the_leaders_view(cluster):
    cluster.run("first", queue="root.small")
    cluster.add("second", queue="root.small")
    leader, standby = (pod["status"]["podIP"] for pod in cluster.leader_and_standby())
    service = cluster.client.get("Service", "usher", "usher")["spec"]["clusterIP"]
    assert "usher_leading 0" in rest(standby, "/metrics")
    wait(lambda: rest(leader, "/usher/v1/waiting")["total"] == 1)
    for address in (standby, *[service] * 10):
        assert rest(address, "/usher/v1/overview")["leading"]
        assert [pod["name"] for pod in rest(address, "/usher/v1/waiting")["items"]] == ["second"]


def test_a_gang_starts_whole_and_its_members_replace_its_placeholders(cluster):
    cluster.run("blocker", cpu="300m", queue="root.open")
    member = gang(3, cpu="100m")
    cluster.add("member-0", **member)
    consistently(lambda: not cluster.client.get("Pod", "member-0")["spec"].get("nodeName"), 5)

    cluster.client.delete("Pod", "blocker")
    wait(lambda: cluster.running("member-0") and len(cluster.running("tg-")) == 2)
    cluster.run("member-1", "member-2", **member)
    wait(lambda: len(cluster.client.items("Pod", "default")) == 3, "the placeholders to go")


def test_a_tiny_placeholder_runs(cluster):
    cluster.run("member", cpu="1m", **gang(2, cpu="1m", memory="100Ki", **{"ephemeral-storage": "1Ki"}))
    placeholder = wait(lambda: cluster.running("tg-"))
    consistently(lambda: cluster.running("tg-") == placeholder, 30)  # the kubelet looks at storage slowly


def test_a_queue_takes_back_its_guarantee_and_no_more(cluster):
    fill(cluster)
    for index in range(3):
        cluster.add(f"owner-{index}", queue="root.owner")

    def settled():
        return (len(cluster.running("owner")), len(cluster.running("filler"))) == (2, 3)

    wait(settled)
    consistently(settled, 5)


def test_the_healthy_pair_takes_over_from_a_hung_leader_within_30_seconds(cluster):
    leader, standby = cluster.leader_and_standby()
    os.kill(cluster.process_of(leader, "usher"), signal.SIGSTOP)
    hung_at = time.monotonic()
    cluster.add("urgent", queue="root.open")
    wait(lambda: cluster.client.get("Pod", "urgent")["spec"].get("nodeName"))
    seconds = time.monotonic() - hung_at
    print(f"Bound {seconds:.1f} s after the leader hung")
    assert cluster.leader() == name_of(standby)
    assert seconds < 30

    def healed():
        pod = cluster.client.get("Pod", name_of(leader), "usher")
        return container(pod, "usher")["restartCount"] and is_ready(pod)

    wait(healed)


@pytest.mark.parametrize("crashing", ["kube-scheduler", "usher"])
def test_a_rollout_that_crashes_stops_with_an_old_pair_serving(cluster, crashing):
    old = {name_of(pod) for pod in cluster.pairs()}

    def new_pairs():
        return [pod for pod in cluster.pairs() if name_of(pod) not in old]

    def has_crashed_twice_or_is_ready():
        return any(restarts(pod) >= 2 or is_ready(pod) for pod in new_pairs())

    cluster.set_command(crashing, [crashing, "--no-such-flag"])
    try:
        wait(has_crashed_twice_or_is_ready)
        [serving] = filter(is_ready, cluster.pairs())
        assert cluster.leader() == name_of(serving) and name_of(serving) in old
        cluster.run("meanwhile", queue="root.open")
    finally:
        cluster.kubectl("-n", "usher", "rollout", "undo", "deployment/usher")
    cluster.wait_for_rollout()


def test_a_start_of_two_minutes_is_not_killed(cluster):
    old = {name_of(pod) for pod in cluster.pairs()}
    cluster.set_command("usher", ["sh", "-c", 'sleep 120 && exec usher "$@"', "usher"])
    try:
        [slow] = wait(lambda: {name_of(pod) for pod in cluster.pairs()} - old)
        cluster.run("meanwhile", queue="root.open")
        assert not is_ready(cluster.client.get("Pod", slow, "usher"))
        wait(lambda: is_ready(cluster.client.get("Pod", slow, "usher")))
        assert restarts(cluster.client.get("Pod", slow, "usher")) == 0
    finally:
        cluster.kubectl("-n", "usher", "rollout", "undo", "deployment/usher")


def test_an_upgrade_on_a_full_cluster_evicts_nobody_and_finishes(cluster, node):
    before, old = fill(cluster), {name_of(pod) for pod in cluster.pairs()}
    for index in range(3):
        cluster.add(f"waiting-{index}", queue="root.open")
    node.default_scheduler.freeze()  # as in a backoff, so that a tenant could have the room first
    try:
        release("upgrade", MANIFESTS / "chart", values=VALUES | {"podLabels": {"round": str(time.time_ns())}})
        wait(lambda: old.difference(map(name_of, cluster.pairs())), "an old pair to go")
        consistently(lambda: not cluster.running("waiting"), 8)
    finally:
        node.default_scheduler.thaw()
    cluster.wait_for_rollout()
    assert old.isdisjoint(map(name_of, cluster.pairs()))
    assert cluster.running() == before

    cluster.kubectl("delete", "pod", "filler-0", "filler-1", "filler-2")
    wait(lambda: len(cluster.running("waiting")) == 3)


def test_uninstall_on_a_full_cluster_leaves_no_gate_and_no_placeholder(cluster):
    cluster.run("member", **gang(5, cpu="100m"))
    cluster.add("waiting", queue="root.open")
    wait(lambda: len(cluster.running("tg-")) == 4 and cluster.gated() == {"waiting"})
    member = cluster.running("member")

    release("uninstall")
    assert cluster.gated() == set()
    wait(lambda: [name_of(pod) for pod in cluster.client.items("Pod")] == ["member", "waiting"])
    assert cluster.running() == member
    assert "usher" not in cluster.kubectl("get", "clusterroles,mutatingwebhookconfigurations,priorityclasses")
