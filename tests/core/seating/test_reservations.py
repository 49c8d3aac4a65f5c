"""Room is kept for a pod that waits, no more than it needs and never in vain."""

import pytest

from app.core.seating.lasting_pods import PATIENCE
from app.core.seating.reservations import SENIOR_AFTER
from app.core.seating.reserving import MAX_RESERVATIONS, MOVE_AFTER, RESERVE_AFTER
from app.model.constraints import Taint
from app.model.refusals import NoRoom
from tests.core.scenes import leaf, quiet_world, reserved, running
from tests.core.world import START, World, gang_of, queue


def full_nodes(*queues, nodes="nm", cpu=4):
    world = World(queue("a"), queue("b"), *queues)
    for node in nodes:
        running(world.node(node, cpu), f"old-{node}", cpu, 1, "a", node)
    return world


def endings_until(world, awaited, limit, gap=1.0):
    """End the oldest small pod of each node in turn. Returns how many ended before `awaited` was bound."""
    for ended in range(limit):
        if world.bound(awaited):
            return ended
        node = list(world.nodes)[ended % len(world.nodes)]
        world.delete(next(name for name, at in world.bound().items() if at == node))
        world.run(gap)
    return None


@pytest.mark.parametrize("path", ["a", "b"], ids=["same-queue", "other-queue"])
def test_small_pods_do_not_starve_a_large_one(path):
    world = full_nodes()
    world.pod("large", 4, path)
    world.pods_of("small", 50, 1, "a")
    assert endings_until(world.run(3), "large", 50) <= 8


@pytest.mark.parametrize("cpu", [3, 4], ids=["within-the-bound", "past-the-bound"])
def test_a_pod_that_is_always_behind_in_fair_order_starts_once_it_is_senior(cpu):
    world = full_nodes()
    world.pod("resident", 100, "b", node_name="elsewhere")  # a share that queue a never reaches
    world.pods_of("small", 80, 1, "a")
    world.pod("large", cpu, "b")
    ended = endings_until(world.run(3), "large", 70)
    assert SENIOR_AFTER - 3 < ended <= SENIOR_AFTER + 8


def test_it_reserves_after_two_seconds():
    world = full_nodes()
    world.pod("large", 4, "a")
    assert reserved(world.run(RESERVE_AFTER - 0.1)) == {}
    assert list(reserved(world.run(0.2))) == ["large"]


def test_it_keeps_only_what_is_needed():
    world = World(queue("a")).node("n", 8, {"gpu": 1})
    world.pod("holder", 1, "a", resources={"gpu": 1}, node_name="n")
    world.pod("wants-gpu", 3, "a", resources={"gpu": 1})
    world.run(3).pods_of("small", 7, 1, "a")
    assert len(world.run(3).bound("small")) == 4


def test_room_elsewhere_is_taken_if_it_comes_first():
    world = full_nodes()
    world.pod("large", 4, "a")
    world.run(3).node("new", 4)
    assert world.settle().bound("large") == {"large": "new"}
    assert reserved(world) == {}


def test_a_pod_too_large_for_every_node_holds_up_nobody():
    world = World(queue("a")).node("n", 8)
    world.daemon("agent", "n", node_name="n")
    world.pod("nine", 9, "a")
    world.pod("eight", 8, "a")
    world.run(10).pod("small", 1, "a")
    assert set(world.settle().bound()) == {"agent", "small"}
    assert reserved(world) == {}
    assert isinstance(world.why("nine"), NoRoom)
    assert isinstance(world.why("eight"), NoRoom)


@pytest.mark.parametrize(
    "spoil",
    [
        pytest.param(lambda w: w.node("n", 4, taints=(Taint("k"),)), id="tainted"),
        pytest.param(lambda w: w.node("n", 4, unschedulable=True), id="cordoned"),
        pytest.param(lambda w: w.node("n", 3), id="shrunk"),
        pytest.param(lambda w: w.remove_node("n"), id="removed"),
        pytest.param(lambda w: w.daemon("agent", "n"), id="a-daemon-pod-moves-in"),
    ],
)
def test_it_leaves_a_node_where_its_pod_could_no_longer_fit(spoil):
    world = full_nodes()
    world.delete("old-n0")
    world.pod("large", 4, "a")
    assert reserved(world.run(3)) == {"large": "n"}
    spoil(world)
    assert reserved(world.settle()) == {"large": "m"}


def test_it_ends_when_its_queue_fills_up():
    world = full_nodes(queue("c", max=4), nodes="n")
    world.pod("large", 4, "c")
    world.run(3).node("tiny", 1).pod("small", 1, "c", priority=1)
    assert reserved(world.run(MOVE_AFTER)) == {}


def test_it_stays_on_the_node_that_it_has_drained():
    world = full_nodes(nodes="nmop")
    world.delete("old-n0", "old-n1")
    world.pod("large", 4, "a")
    world.pod("medium", 3, "a")
    for node in "mop":
        world.node(node, 4, unschedulable=True)
    world.run(3)
    for node in "mop":
        world.node(node, 4)
    assert reserved(world.run(2 * MOVE_AFTER))["large"] == "n"


@pytest.mark.parametrize(
    ("age", "path", "priority", "yields"),
    [
        pytest.param(3, "a", 0, False, id="young-to-a-pod-behind"),
        pytest.param(3, "b", 0, True, id="young-to-a-pod-ahead"),
        pytest.param(40, "b", 0, False, id="senior-to-a-pod-ahead"),
        pytest.param(40, "b", 1, True, id="senior-to-higher-priority"),
        pytest.param(40, "sure", 0, True, id="senior-to-a-queue-under-its-guarantee"),
        pytest.param(40, "", 0, False, id="to-a-pod-in-no-queue"),
        pytest.param(40, "", 1, True, id="to-a-pod-in-no-queue-of-higher-priority"),
    ],
)
def test_to_whom_it_yields(age, path, priority, yields):
    world = full_nodes(leaf("sure", guaranteed=2), nodes="n")
    world.delete("old-n0")
    world.pod("large", 4, "a")
    world.run(age).pod("small", 1, path, priority=priority)
    assert bool(world.run(1).bound("small")) == yields


def test_one_that_was_evicted_for_yields_to_no_managed_pod():
    world = full_nodes(leaf("sure", guaranteed=4), leaf("other", guaranteed=1), nodes="n")
    world.grace = 10
    world.delete("old-n0")
    world.pod("large", 4, "sure")
    world.run(6).pod("small", 1, "other", priority=100)
    assert not world.run(3).bound("small")
    assert world.run(10).bound() == {"large": "n"}


def test_a_gang_reserves_for_all_its_members_or_none():
    world = full_nodes()
    world.pods_of("three", 3, 3, "a", "three", gang=gang_of(w=(3, 3)), group="w")
    assert reserved(world.run(10)) == {}
    world.pods_of("two", 2, 3, "a", "two", gang=gang_of(w=(2, 3)), group="w")
    assert sorted(reserved(world.run(3)).values()) == ["m", "n"]


def test_two_gangs_that_want_the_same_nodes_both_run():
    world = full_nodes()
    for name, path in (("x", "a"), ("y", "b")):
        world.pods_of(name, 2, 4, path, name, gang=gang_of(w=(2, 4)), group="w")
    world.run(3).delete(*world.bound("old"))
    first = world.run(3).bound()
    world.delete(*first)
    assert sorted([*first, *world.run(3).bound()]) == ["x0", "x1", "y0", "y1"]


@pytest.mark.parametrize(("nodes", "standing"), [(1, 1), (10, 5), (80, MAX_RESERVATIONS)])
def test_the_reserved_part_of_the_cluster_is_bounded(nodes, standing):
    world = full_nodes(*(queue(f"q{i}") for i in range(50)), nodes=[f"n{i}-" for i in range(nodes)], cpu=2)
    for index in range(50):
        world.pod(f"large{index}", 2, f"q{index}")
    assert len(reserved(world.run(3))) == standing
    assert len(reserved(world.run(2 * SENIOR_AFTER))) == standing


@pytest.mark.parametrize("bystanders", [0, 8], ids=["at-the-bound", "on-one-node"])
def test_asks_that_outrank_each_other_in_a_ring_all_run(bystanders):
    """By age x is before y, by seniority z is before x, and by priority y is before z."""
    world = full_nodes(queue("c", properties={"application.sort.priority": "disabled"}), nodes="n")
    for index in range(bystanders):
        world.node(f"cordoned{index}", 4, unschedulable=True)
    world.pod("z", 3.5, "c")
    world.run(5).pod("x", 4, "c", created=world.now - 100)
    world.run(SENIOR_AFTER).pod("y", 3, "c", priority=10, created=world.now - 90)
    world.run(2 * SENIOR_AFTER).delete(*world.bound())
    started = []
    for _ in range(3):
        started += world.run(1).bound()
        world.delete(*world.bound())
    assert sorted(started) == ["x", "y", "z"]


def beside_one_pod(**facts):
    """Node n is empty but for one pod, and m is full of jobs."""
    world = quiet_world(queue("a")).node("n", 4).node("m", 4)
    world.pod("stays", 1, "a", node_name="n", started=START, **facts)
    running(world, "old", 4, 1, "a", "m")
    return world


def test_it_does_not_wait_for_a_service_while_another_node_could_drain():
    world = beside_one_pod(endless=True)
    world.pod("large", 4, "a")
    assert reserved(world.run(3)) == {"large": "m"}
    world.pods_of("small", 9, 1, "a")
    for index in range(4):
        world.run(60).delete(f"old{index}")
    assert world.run(1).bound("large") == {"large": "m"}


def test_a_gang_counts_on_just_the_room_that_services_leave():
    world = beside_one_pod(endless=True)
    world.pods_of("g", 4, 1, "a", "g", gang=gang_of(w=(4, 1)), group="w")
    assert sorted(reserved(world.run(3)).values()) == ["m", "n", "n", "n"]


def test_it_waits_for_services_where_every_node_has_one():
    world = beside_one_pod(endless=True)
    world.delete("old0")
    world.pod("web", 1, "a", node_name="m", endless=True)
    world.pod("large", 4, "a")
    assert reserved(world.run(3)) == {"large": "n"}


@pytest.mark.parametrize("run_time", [600, 5 * PATIENCE])
def test_it_gives_up_on_a_pod_that_overstays_for_an_hour_and_as_long_as_it_had_waited(run_time):
    world = beside_one_pod(run_time=run_time)
    world.pod("large", 4, "a")
    assert reserved(world.run(run_time + max(PATIENCE, run_time) - 10)) == {"large": "n"}
    assert (reserved(world.run(PATIENCE + 30)), world.evicted) == ({"large": "m"}, [])


def test_a_pod_that_ends_does_not_retry_every_holder_of_a_reservation():
    world = World(*(queue(f"q{index}") for index in range(100)))
    for index in range(100):
        world.node(f"n{index}", 1).pod(f"old{index}", 1, f"q{index}")
    world.settle()
    for index in range(200):
        world.pod(f"new{index}", 1, f"q{index % 100}")
    holders, before = len(world.run(3).engine.state.reservations.ordinary), world.engine.tries
    world.delete("old59")
    assert len(world.settle().bound("new")) == 1
    assert world.engine.tries - before < 10 < holders
