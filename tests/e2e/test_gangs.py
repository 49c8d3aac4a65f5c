"""A gang starts whole or not at all, whatever the stock scheduler makes of its members."""

import os
import random
import time
from collections import Counter

import pytest

from app.model import names
from app.sandbox import build
from tests.e2e.harness.figures import expect_usage
from tests.e2e.harness.gangs import History, members
from tests.e2e.harness.usher import queue, queues_file
from tests.e2e.harness.waiting import consistently, eventually

ZONE = "topology.kubernetes.io/zone"
PROVISIONING_SECONDS = float(os.environ.get("USHER_PROVISIONING_SECONDS", "23"))  # a bind call waits 20


@pytest.fixture
def usher(cluster):
    return cluster.start_usher(queues_file(queue("a"), queue("small", max=4)))


def with_claim(pod, claim):
    pod["spec"]["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]


def add_claim(cluster, name, mode):
    cluster.create(
        build.manifest("StorageClass", name, provisioner="example.com/disk", volumeBindingMode=mode)
    )
    spec = {"storageClassName": name, "accessModes": ["ReadWriteOnce"]}
    spec["resources"] = {"requests": {"storage": "1Gi"}}
    cluster.create(build.manifest("PersistentVolumeClaim", name, "default", spec=spec))


def provision(cluster, name):
    """Do what a provisioner and the volume controller would."""
    claim = cluster.client.get("PersistentVolumeClaim", name)
    volume = {
        "storageClassName": name,
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": "1Gi"},
        "csi": {"driver": "example.com", "volumeHandle": name},
        "claimRef": {key: claim["metadata"][key] for key in ("name", "namespace", "uid")},
    }
    cluster.create(build.manifest("PersistentVolume", name, spec=volume))
    bound = {
        "metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}},
        "spec": {"volumeName": name},
    }
    cluster.client.patch("PersistentVolumeClaim", name, bound)


@pytest.mark.parametrize(("leaf", "cpu", "missing"), [("a", 2, "3 of 4"), ("small", 8, "0 of 4")])
def test_members_that_come_together_start_whole_with_no_placeholder(cluster, usher, leaf, cpu, missing):
    history = History(cluster)
    cluster.add_nodes(2, cpu=cpu)
    cluster.wait_bound(cluster.add_pod("other", queue=f"root.{leaf}", app="other"))
    gang = cluster.client.create_all(members("job", 4, f"root.{leaf}"))

    report = f"reserving: {missing} gang members have room"
    eventually(lambda: any(report in cluster.explanation(pod) for pod in gang), what=report)
    cluster.stays_pending(gang, seconds=1)
    expect_usage(usher, f"root.{leaf}", 1)

    cluster.finish("other")
    cluster.wait_bound(gang)
    assert not history.placeholders()


def test_rules_among_members_hold(cluster, usher):
    def selector(app):
        return {"labelSelector": {"matchLabels": {names.APP_ID: app}}}

    def required(kind, app, key):
        return {
            kind: {"requiredDuringSchedulingIgnoredDuringExecution": [selector(app) | {"topologyKey": key}]}
        }

    for index in range(3):
        cluster.add_node(f"n{index}", 32, labels={ZONE: f"z{index}"})
    spread = selector("spread") | {"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    pods = [
        *members("apart", 4, affinity=required("podAntiAffinity", "apart", build.HOSTNAME)),
        *members("ports", 4, host_port=8080),
        *members("spread", 30, topologySpreadConstraints=[spread]),
        *members("close", 3, affinity=required("podAffinity", "close", build.HOSTNAME)),
    ]
    cluster.client.create_all(pods)
    assert set(Counter(cluster.wait_bound_count(30, "spread", settle=0).values()).values()) == {10}
    assert len(set(cluster.wait_bound_count(3, "close").values())) == 1
    assert not (cluster.bound("apart") or cluster.bound("ports"))

    cluster.add_node("n3", 32, labels={ZONE: "z0"})
    for app in ("apart", "ports"):
        assert len(set(cluster.wait_bound_count(4, app, settle=0).values())) == 4
    assert not any("was given up" in event["message"] for event in cluster.client.items("Event"))


def test_shuffled_gangs_five_times_the_cluster_each_start_whole_and_all_finish(cluster, usher):
    history = History(cluster)
    cluster.add_nodes(4, cpu=3)
    sizes = {f"g{index}": size for index, size in enumerate([7, 5, 8, 4, 6, 12, 3, 7, 2, 6])}
    pods = [pod for app, size in sizes.items() for pod in members(app, size)]
    random.Random(4).shuffle(pods)
    cluster.client.create_all(pods)

    def finish_whole_gangs():
        """No member ends before all run, so gangs that each held a part would stay so for ever."""
        running = Counter(name.partition("-")[0] for name in cluster.bound("g"))
        for app in [app for app, number in running.items() if number == sizes[app]]:
            cluster.finish([f"{app}-{index}" for index in range(sizes[app])])
            unfinished.remove(app)
        return not unfinished

    unfinished = set(sizes)
    eventually(finish_whole_gangs, timeout=120)
    started = set()
    for running in history.running():
        started.update(pod["metadata"]["name"] for pod in running)
        bound = Counter(name.partition("-")[0] for name in started)
        yet_to_bind = sum(sizes[app] - number for app, number in bound.items())
        assert len(running) + yet_to_bind <= 12, f"a gang began without room for all: {bound}"


@pytest.mark.parametrize("fault", ["missing", "unbound"])
def test_one_member_that_the_scheduler_refuses_binds_none_and_other_work_goes_on(cluster, usher, fault):
    cluster.add_node("n", 3)
    if fault == "unbound":
        add_claim(cluster, "data", "Immediate")
    gang = members("job", 3)
    with_claim(gang[2], "data")
    for pod in gang:
        cluster.create(pod)
    cluster.wait_bound(cluster.add_pod("other", 3, queue="root.a", app="other"))
    cluster.wait_explained("job-0", "claim data " + ("is missing" if fault == "missing" else "must be bound"))
    assert not cluster.bound("job")

    if fault == "missing":
        add_claim(cluster, "data", "Immediate")
    provision(cluster, "data")
    cluster.finish("other")

    def started():
        # The scheduler may hear of a claim's change before its cache has it, and then waits for another.
        touch = {"metadata": {"annotations": {"touched": str(time.time())}}}
        cluster.client.patch("PersistentVolumeClaim", "data", touch)
        return len(cluster.bound("job")) == 3

    eventually(started)


def test_a_slow_volume_only_delays_its_gang(cluster, usher):
    def chosen_node():
        annotations = cluster.client.get("PersistentVolumeClaim", "data")["metadata"].get("annotations", {})
        return annotations.get("volume.kubernetes.io/selected-node")

    cluster.add_nodes(2, cpu=2)
    add_claim(cluster, "data", "WaitForFirstConsumer")
    gang = members("job", 3, timeout=15, style="Hard")
    with_claim(gang[2], "data")
    for pod in gang:
        cluster.create(pod)
    node = eventually(chosen_node)
    cluster.wait_bound(cluster.add_pod("small", queue="root.a", app="small"))
    cluster.add_pod("rival", queue="root.a", app="rival")
    consistently(lambda: cluster.bound().keys() == {"small"}, PROVISIONING_SECONDS)
    cluster.wait_explained("job-0", "the scheduler has yet to accept job-2")

    provision(cluster, "data")
    assert cluster.wait_bound(gang)[2] == node
    assert not cluster.node_of("rival")
