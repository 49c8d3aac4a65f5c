"""Gangs in racks, with the real scheduler's sample, scoring and affinity."""

import pytest

from app.model import names
from app.sandbox import build
from tests.e2e.harness.gangs import History, declaring, group, wait_placeholders
from tests.e2e.harness.usher import queue, queues_file

BLOCK, RACK, GPU = "example.com/block", "example.com/rack", "nvidia.com/gpu"
IN_RACK = {names.REQUIRED_TOPOLOGY: RACK}


@pytest.fixture
def usher(cluster):
    owed = queue("owed", guaranteed={GPU: 64}, properties={"preemption.delay": "1s"})
    return cluster.start_usher(queues_file(queue("a"), queue("b"), owed, topology=[BLOCK, RACK]))


def add_racks(cluster, racks, size):
    """Nodes of 8 GPUs, named like `r1-n2`."""
    cluster.client.create_all(
        build.node(f"r{rack}-n{n}", resources={GPU: 8}, labels={BLOCK: f"b{rack // 10}", RACK: f"r{rack}"})
        for rack in range(racks)
        for n in range(size)
    )


def use_a_gpu(cluster, nodes, prefix="on"):
    pods = [build.pod(f"{prefix}-{node}", queue="root.b", node=node, resources={GPU: 1}) for node in nodes]
    return cluster.client.create_all(pods)


def member(name, app, annotations, path="root.a", **options):
    return build.pod(name, app=app, queue=path, resources={GPU: 8}, annotations=annotations, **options)


def gang(cluster, app, size, annotations, **options):
    annotations = {names.GANG: str(size), **annotations}
    return cluster.client.create_all(member(f"{app}-{i}", app, annotations, **options) for i in range(size))


def racks_of(cluster, pods):
    return {node.partition("-")[0] for node in cluster.wait_bound(pods)}


def test_a_gang_finds_the_one_free_rack_of_forty_however_it_asks(cluster, usher):
    add_racks(cluster, 40, 8)
    use_a_gpu(cluster, [f"r{rack}-n{rack % 8}" for rack in range(40) if rack != 27])
    term = {"topologyKey": RACK, "labelSelector": {"matchLabels": {names.APP_ID: "affine"}}}
    elsewhere = {"matchExpressions": [{"key": RACK, "operator": "In", "values": ["r3"]}]}
    lure = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": elsewhere}]}
    for app, annotations, affinity in [
        ("affine", {}, {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}),
        ("annotated", IN_RACK, {}),
        ("lured", {"kueue.x-k8s.io/podset-preferred-topology": RACK}, {"nodeAffinity": lure}),
    ]:
        pods = gang(cluster, app, 8, annotations, affinity=affinity)
        assert racks_of(cluster, pods) == {"r27"}, app
        cluster.finish(*pods)


def test_placeholders_wait_for_a_rack_and_a_replacement_keeps_to_it_after_a_restart(cluster, usher):
    add_racks(cluster, 2, 3)
    first, *others = use_a_gpu(cluster, ["r1-n0", "r0-n0", "r0-n1"])
    marks = declaring({**group("w", 3), "minResource": {"cpu": "1", GPU: "8"}}) | IN_RACK
    cluster.create(member("w-0", "job", marks))
    cluster.wait_explained("w-0", "rack r1 has 2 of 3")
    wait_placeholders(cluster, 2)
    cluster.finish(first)
    cluster.wait_bound("w-0")
    cluster.finish(*others)
    late = cluster.client.create_all(member(f"w-{i}", "job", marks) for i in (1, 2))
    assert racks_of(cluster, ["w-0", *late]) == {"r1"}

    node = cluster.node_of("w-2")
    usher.kill()
    cluster.finish("w-2")
    intruder = use_a_gpu(cluster, [node], "intruder")
    cluster.create(member("w-3", "job", marks))
    usher.start()
    cluster.wait_explained("w-3", "it must join its gang in rack r1")
    cluster.finish(*intruder)
    assert cluster.wait_bound("w-3") == node


def test_it_preempts_in_the_cheapest_rack_past_a_gang_with_an_unknown_level(cluster, usher):
    add_racks(cluster, 3, 2)
    stay = use_a_gpu(cluster, ["r0-n0", "r0-n1", "r2-n0", "r2-n1"])
    victims = use_a_gpu(cluster, ["r1-n0"])
    history = History(cluster)
    faulty = gang(cluster, "faulty", 2, {names.REQUIRED_TOPOLOGY: "example.com/shelf"}, path="root.owed")
    cluster.wait_explained(faulty[0], "unknown topology level 'example.com/shelf'")
    assert racks_of(cluster, gang(cluster, "job", 2, IN_RACK, path="root.owed")) == {"r1"}
    assert [cluster.is_untouched(pod) for pod in victims + stay] == [False, True, True, True, True]
    assert not [pod for pod in history.bindings() if pod["metadata"]["name"].startswith("faulty")]


def test_by_priority_it_clears_one_rack(cluster, usher):
    add_racks(cluster, 2, 2)
    stay = use_a_gpu(cluster, ["r0-n0", "r0-n1"])
    use_a_gpu(cluster, ["r1-n0"])
    cluster.create(build.priority_class("urgent", 100))
    cluster.add_pod("probe", priorityClassName="urgent", scheduler="nobody")  # waits until admission knows it
    assert racks_of(cluster, gang(cluster, "job", 2, IN_RACK, priorityClassName="urgent")) == {"r1"}
    assert all(map(cluster.is_untouched, stay))
