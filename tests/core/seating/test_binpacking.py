"""`binpacking`: devices, soft preferences, and the best node whatever the scheduler's sample."""

import os
import random

import pytest

from app.kube.decode import decode_pod
from app.model import instructions as do
from app.model.constraints import Taint
from app.model.snapshot import encode
from app.sandbox import build
from app.simulator.inputs.snapshots import read_snapshot
from tests.core.devices.device_world import DeviceWorld
from tests.core.world import World, gang_of, queue

GPU = "nvidia.com/gpu"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
HOST = "kubernetes.io/hostname"


def packed(**policy):
    return World(queue("a"), nodesortpolicy={"type": "binpacking", **policy})


def constraints(**spec):
    manifest = build.pod("p", **spec)
    manifest["metadata"]["uid"] = "p"
    return decode_pod(manifest).constraints


def preferring(**zones):
    terms = [
        {
            "weight": weight,
            "preference": {"matchExpressions": [{"key": "zone", "operator": "In", "values": [zone]}]},
        }
        for zone, weight in zones.items()
    ]
    return constraints(affinity={"nodeAffinity": {PREFERRED: terms}})


def minding(kind, key):
    term = {"labelSelector": {"matchLabels": {"kind": "x"}}, "topologyKey": key}
    return constraints(affinity={kind: {PREFERRED: [{"weight": 1, "podAffinityTerm": term}]}})


SPREAD = constraints(
    topologySpreadConstraints=[
        {
            "maxSkew": 1,
            "topologyKey": "zone",
            "whenUnsatisfiable": "ScheduleAnyway",
            "labelSelector": {"matchLabels": {"kind": "x"}},
        }
    ]
)


def place(world, cpu=1, gpus=0, **facts):
    name = world.pod(f"p{len(world.pods)}", cpu, "a", resources={GPU: gpus} if gpus else {}, **facts)
    return world.settle().bound()[name]


def test_a_pod_goes_where_it_leaves_fewest_gpus():
    world = packed().node("a", 16, {GPU: 8}).node("b", 64, {GPU: 2})
    world.pod("busy", 4, node_name="a")
    assert place(world, gpus=2) == "b"


def test_a_pod_that_needs_no_gpu_keeps_away_from_them_while_it_can():
    world = packed().node("gpu", 16, {GPU: 4}).node("plain", 2)
    world.pod("busy", 4, resources={GPU: 1}, node_name="gpu")
    assert [place(world) for _ in range(3)] == ["plain", "plain", "gpu"]


def test_a_pod_does_not_take_the_cpu_that_free_gpus_need():
    world = packed().node("small", 8, {GPU: 4}).node("large", 64, {GPU: 8})
    assert place(world, 8, gpus=1) == "large"


def test_resourceweights_keep_their_meaning():
    world = packed(resourceweights={"cpu": 1}).node("gpu", 16, {GPU: 4}).node("plain", 2)
    world.pod("busy", 4, node_name="gpu")
    assert place(world) == "gpu"


@pytest.mark.parametrize(("amount", "used"), [(1000, 1), (8, 0)])
def test_a_token_that_every_node_has_does_not_spread_pods(amount, used):
    world = packed().node("a", 4, {"example.com/kvm": amount}).node("b", 4, {"example.com/kvm": amount})
    world.pod("busy", 1, resources={"example.com/kvm": used} if used else {}, node_name="b")
    assert [place(world) for _ in range(3)] == ["b"] * 3


def zones():
    """The fullest node is in zone a, and the fullest of zone b is b1."""
    world = packed()
    for name, busy in {"a0": 5, "b0": 0, "b1": 2, "c0": 1}.items():
        world.node(name, 8, labels={"zone": name[0]})
        world.pod(f"busy-{name}", busy, node_name=name, labels={"kind": "x"} if name in ("a0", "b0") else {})
    return world


@pytest.mark.parametrize(
    ("own", "node"),
    [
        (preferring(b=1), "b1"),
        (preferring(b=1, c=2), "c0"),
        (preferring(nowhere=1), "a0"),
        (minding("podAntiAffinity", HOST), "b1"),
        (minding("podAntiAffinity", "zone"), "c0"),
        (minding("podAffinity", "zone"), "a0"),
        (SPREAD, "c0"),
    ],
)
def test_preferences_come_first_and_packing_breaks_their_ties(own, node):
    assert place(zones(), constraints=own) == node


def test_a_soft_taint_comes_before_a_preferred_node():
    world = zones().node("b1", 8, labels={"zone": "b"}, taints=(Taint("old", "", "PreferNoSchedule"),))
    assert place(world, constraints=preferring(b=1)) == "b0"


def test_a_gangs_members_keep_their_preferences_among_themselves():
    world = packed()
    for index in range(6):
        world.node(f"n{index}", 8, labels={"zone": "abc"[index % 3]})
    world.pods_of(
        "g", 6, 1, "a", "g", gang=gang_of(w=(6, 1)), group="w", constraints=SPREAD, labels={"kind": "x"}
    )
    assert sorted(world.settle().bound().values()) == ["n0", "n0", "n1", "n1", "n2", "n2"]


def test_preferences_past_the_limits_are_left_to_the_scheduler():
    world = zones()
    world.scheduler_runs = False
    world.pod("p", 1, "a", constraints=preferring(**{f"z{index}": 1 for index in range(21)}))
    assert len(world.settle().engine.filter(world.pods["p"], list(world.nodes), world.now).passed) == 4


def sampled(policy="binpacking", busy=1):
    """A held pod whose best node is not among the hundred others."""
    world = World(queue("a"), nodesortpolicy={"type": policy})
    world.scheduler_runs = False
    for name in ["best", *(f"n{index:02}" for index in range(100))]:
        world.node(name)
    world.pod("busy", busy, node_name="best" if policy == "binpacking" else "n99")
    world.pod("p", 1, "a")
    assert world.settle().record("p").node == "best"
    return world, list(world.nodes)[1:]


def offer(world, nodes):
    return world.engine.filter(world.pods["p"], nodes, world.now).passed


def test_a_better_node_outside_the_sample_is_nominated():
    world, sample = sampled()
    assert offer(world, sample) == []
    assert [each.nominate for each in world.run(1).log if isinstance(each, do.Wake)] == ["best"]
    assert offer(world, ["best"]) == ["best"]


def test_the_scheduler_has_the_last_word_on_a_nominated_node():
    world, sample = sampled()
    offer(world, sample)
    assert offer(world.run(1), sample) == ["n00"]


@pytest.mark.parametrize(
    ("policy", "busy", "offered"),
    [("binpacking", 0, 100), ("binpacking", 1, 99), ("fair", 1, 100)],
    ids=["as good", "no sample", "fair"],
)
def test_no_retry_is_spent_in_vain(policy, busy, offered):
    world, sample = sampled(policy, busy)
    assert offer(world, sample[:offered]) == ["n00"]


@pytest.mark.parametrize("seed", range(int(os.environ.get("USHER_SEEDS", "20"))))
def test_columns_and_single_nodes_give_one_order(seed):
    dice, world = random.Random(seed), packed()
    for index in range(8):
        devices = {name: dice.choice([1, 8]) for name in (GPU, "example.com/nic") if dice.random() < 0.6}
        taints = (Taint("old", "", "PreferNoSchedule"),) if dice.random() < 0.1 else ()
        labels = {"zone": dice.choice("abc")} if dice.random() < 0.8 else {}
        world.node(f"n{index}", dice.choice([8, 64]), devices, labels, taints=taints)
    nodes = world.engine.state.nodes
    for index in range(12):
        own = dice.choice([constraints(), preferring(a=1, b=2), SPREAD, minding("podAffinity", "zone")])
        resources = {GPU: dice.choice([1, 4])} if dice.random() < 0.5 else {}
        pod = world.pods[
            world.pod(
                f"p{index}",
                dice.choice([1, 6]),
                "a",
                resources=resources,
                constraints=own,
                labels={"kind": "x"},
            )
        ]
        passing = [name for name in sorted(world.nodes) if nodes.check(pod, name) is None]
        expected = sorted(passing, key=nodes.order_for(pod).rank)
        assert list(nodes.fitting(pod)) == expected
        assert world.settle().bound().get(pod.name) == next(iter(expected), None)


def test_claimed_devices_are_packed_and_kept_clear_too():
    world = DeviceWorld(queue("a"), nodesortpolicy={"type": "binpacking"})
    world.gpu_node("four", ["a100"] * 4)
    world.gpu_node("one", ["a100"])
    world.node("plain", 64).pod("busy", 8, node_name="four")
    world.claiming("claiming")
    assert (world.run(1).bound()["claiming"], place(world)) == ("one", "plain")


@pytest.mark.parametrize("own", [preferring(b=1), minding("podAntiAffinity", "zone"), SPREAD])
def test_a_snapshot_keeps_preferences(own, tmp_path):
    world = zones()
    place(world, constraints=own)
    path = tmp_path / "snapshot"
    records = world.engine.view.snapshot("partitions: [{queues: [{name: root}]}]", 1.8e9)
    path.write_bytes(b"".join(map(encode, records)))
    assert read_snapshot(str(path), None).present[-1].template.constraints.preferences == own.preferences
