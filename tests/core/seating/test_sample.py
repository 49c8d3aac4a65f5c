"""A hold whose node is not among those that the scheduler offers."""

from tests.core.world import World, queue


def held(*sizes):
    """A pod of each size, with a hold on a node of its own that it nearly fills."""
    world = World(queue("a"))
    world.scheduler_runs = False
    for index, cpu in enumerate(sizes):
        world.node(f"n{index}", 4).pod(f"p{index}", cpu, "a")
    return world.settle()


def offer(world, pod, *nodes):
    passed = world.engine.filter(world.pods[pod], nodes, world.now).passed
    world.engine.validate_state()
    return passed


def test_it_moves_to_the_best_offered_node():
    world = held(3).node("w", 4).node("x", 4).node("y", 4).node("z", 2)
    world.pod("other", 1, node_name="w")
    assert offer(world, "p0", "unknown", "z", "y", "x", "w") == ["x"]


def test_it_trades_with_a_like_pod_that_the_scheduler_has_not_come_for():
    world = held(3, 3, 3)
    assert offer(world, "p1", "n1") == ["n1"]
    assert offer(world, "p0", "n1", "n2") == ["n2"]
    assert world.record("p2").node == "n0"


def test_it_does_not_trade_with_a_pod_of_another_shape():
    world = held(3, 4)
    assert offer(world, "p0", "n1") == []
    assert world.record("p1").node == "n1"
