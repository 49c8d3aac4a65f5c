"""Racks of different GPUs. A node has two, and a member takes both."""

from app.model.wording import describe
from tests.core.flavored import FLAVORS, GPU, H100, T4
from tests.core.scenes import leaf
from tests.core.topology.racks import IN_RACK, RACK, busy, job, racks, reserved_racks, spread


def gpu_racks(*models, **own):
    """`["t4", "h100"]` is a rack with a node of each."""
    world = racks(queues=[leaf("a", **own), leaf("b")], flavors=FLAVORS, explains=False)
    for rack, each in enumerate(models):
        for index, model in enumerate(each):
            world.node(f"r{rack}n{index}", 8, {GPU: 2}, {"model": model, RACK: f"r{rack}"})
    return world


def train(world, size=2):
    job(world, size, IN_RACK, cpu=1, resources={GPU: 2})
    return world


def test_a_gang_gets_one_rack_and_one_flavor():
    assert spread(train(gpu_racks(["t4", "h100"], ["h100"], ["t4", "t4"])).run(1)) == {"r2": 2}


def test_it_waits_for_a_rack_of_the_flavor_that_its_quota_allows():
    world = gpu_racks(*[["t4", "t4"]] * 20, ["h100", "h100"], max={T4: 0})
    busy(world, "r20n0", resources={GPU: 1})
    assert "rack r20 has 1 of 2" in describe(train(world).run(5).why("job0"))
    assert reserved_racks(world) == {"r20": 2}


def test_the_explanation_leads_with_the_flavor_that_has_a_rack_large_enough():
    world = gpu_racks(["h100"], ["t4", "t4"])
    busy(world, "r1n0", resources={GPU: 1})
    message = describe(train(world).run(1).why("job0"))
    assert message.startswith(f"with {T4}, no rack has room for its gang of 2: rack r1")


def test_never_is_said_only_of_the_flavor_whose_racks_are_too_small():
    world = gpu_racks(["t4"], ["h100", "h100"], ["h100"], max={H100: 4})
    busy(world, "r2n0", leaf="a", resources={GPU: 1})
    message = describe(train(world).run(1).why("job0"))
    assert message.startswith(f"with {T4}, no rack could ever take its gang of 2")
    assert f"; with {H100}, queue root.a is at its max" in message


def test_it_preempts_in_a_rack_of_the_flavor_that_it_is_owed():
    world = gpu_racks(["t4", "t4"], ["h100", "h100"], guaranteed={H100: 4})
    busy(world, "r0n0", "r1n0", "r1n1", resources={GPU: 1})
    assert (spread(train(world).run(40)), sorted(world.evicted)) == ({"r1": 2}, ["r1n0", "r1n1"])
