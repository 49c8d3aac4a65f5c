import pytest

from tests.core.world import World, queue


def order_of_binds(world, cpu=100):
    """Let every waiting pod start, once all are there."""
    started = []
    world.on_bind = lambda pod: started.append(pod.name)
    for index in range(cpu):
        if len(world.settle().bound()) < len(world.pods):
            world.node(f"new{index}", 1)
    return started


def test_freed_room_is_split_by_guarantee():
    world = World(queue("a", guaranteed=3), queue("b", guaranteed=9)).node("n", 12)
    world.pod("filler", 12)
    world.settle().pods_of("a", 20, 1, "a")
    world.pods_of("b", 20, 1, "b")
    world.run(40).delete("filler")
    assert (world.settle().used("a"), world.used("b")) == (3, 9)


def test_share_is_measured_against_guarantee_then_max_then_cluster():
    world = World(queue("a", guaranteed=20), queue("b", max=40), queue("c")).node("n", 100)
    for name, used in [("a", 10), ("b", 16), ("c", 30)]:
        world.pod(f"running-{name}", used, name)
    world.settle()
    assert sorted("abc", key=lambda name: world.queue(name).rank) == ["c", "b", "a"]


def test_offsets_and_fences_set_a_queues_priority():
    world = World(
        queue("x", properties={"priority.offset": 100}),
        queue("y"),
        queue("z", properties={"priority.offset": 10, "priority.policy": "fence"}),
    )
    for name, leaf, priority in [("z-low", "z", 0), ("z-high", "z", 9000), ("y", "y", 120), ("x", "x", 50)]:
        world.pod(name, 1, leaf, priority=priority)
    assert [world.queue(name).priority for name in "xyz"] == [150, 120, 10]
    assert order_of_binds(world) == ["x", "y", "z-high", "z-low"]


@pytest.mark.parametrize(
    ("policy", "by_priority", "expected"),
    [
        ("fifo", "enabled", ["urgent", "a0", "a1", "b0", "b1"]),
        ("fifo", "disabled", ["a0", "a1", "b0", "b1", "urgent"]),
        ("fair", "enabled", ["urgent", "a0", "b0", "a1", "b1"]),
        ("fair", "disabled", ["urgent", "a0", "b0", "a1", "b1"]),
    ],
)
def test_applications_in_a_leaf(policy, by_priority, expected):
    properties = {"application.sort.policy": policy, "application.sort.priority": by_priority}
    world = World(queue("q", properties=properties))
    for name in ("a0", "b0", "b1", "a1"):
        world.pod(name, 1, "q", app=name[0])
    world.pod("urgent", 1, "q", priority=5)
    assert order_of_binds(world) == expected


def test_a_pod_that_does_not_fit_is_passed_over():
    world = World(queue("q", max=8)).node("n", 4)
    world.pod("over-quota", 9, "q")
    world.pod("over-node", 5, "q")
    world.pod("small", 1, "q")
    assert list(world.run(10).bound()) == ["small"]


@pytest.mark.parametrize(("policy", "node"), [("fair", "empty"), ("binpacking", "busy")])
def test_node_sort_policy(policy, node):
    world = World(queue("q"), nodesortpolicy={"type": policy}).node("busy").node("empty")
    world.pod("foreign", node_name="busy")
    world.pod("p", 1, "q")
    assert world.settle().bound()["p"] == node


def test_order_survives_a_restart_after_the_first_pod_has_gone():
    world = World(queue("q", max=2)).node("n")
    world.pods_of("old", 2, 1, "q", app="old")
    world.run(5).pod("young", 1, "q")
    world.run(5).pods_of("late", 3, 1, "q", app="old")
    world.delete("old0", "old1")
    world.settle().restart()
    world.settle().delete("late0")
    assert list(world.settle().bound()) == ["late1", "late2"]


def test_a_freed_pod_costs_the_same_behind_any_backlog():
    world = World(queue("q", max=1)).node("n")
    for index in range(300):
        world.pod(f"p{index}", 1, "q", labels={"index": str(index)})
    world.settle()
    before = world.engine.tries
    world.delete("p0")
    assert list(world.settle().bound()) == ["p1"]
    assert world.engine.tries - before == 2
