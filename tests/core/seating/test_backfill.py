"""Reservations with a due time: which nodes they take, who may pass them, and what a wrong run time costs."""

import pytest

from app.core.records.run_time import GRACE
from app.model.refusals import NoRoom
from tests.core.scenes import due, quiet_world, reserved, timed
from tests.core.world import START, gang_of, queue

HOUR = 3600.0


def half_busy(**fields):
    """One node of four cores. Two are in use for an hour, and a pod of four has reserved it."""
    world = quiet_world(queue("q", **fields)).node("n", 4)
    timed(world, "old", 2, HOUR)
    world.settle().pod("large", 4, "q")
    return world.run(3)


def test_it_reserves_the_node_that_is_free_soonest_not_the_emptiest():
    world = quiet_world(queue("q")).node("n", 4).node("m", 4)
    timed(world, "long", 1, 5 * HOUR, node_name="n", started=START)
    timed(world, "short", 4, HOUR, node_name="m", started=START)
    world.pod("large", 4, "q")
    assert (reserved(world.run(3)), due(world, "large")) == ({"large": "m"}, START + HOUR)


def test_a_gang_leaves_alone_the_nodes_that_it_can_do_without():
    world = quiet_world(queue("q"))
    for node in ("free", "a", "b", "late"):
        world.node(node, 4)
    for node, hours in (("a", 1), ("b", 1), ("late", 9)):
        timed(world, f"on-{node}", 4, hours * HOUR, node_name=node, started=START)
    world.pods_of("g", 2, 4, "q", "g", gang=gang_of(timeout=9 * HOUR, w=(2, 4)), group="w")
    assert sorted(reserved(world.run(3)).values()) == ["a", "b"]
    world.pod("endless", 4, "q")
    assert world.settle().bound("endless") == {"endless": "free"}


@pytest.mark.parametrize(
    ("facts", "passes"),
    [
        pytest.param({"run_time": HOUR - 10}, True, id="ends-in-time"),
        pytest.param({"run_time": HOUR}, False, id="ends-too-late"),
        pytest.param({"active_deadline": 60}, True, id="by-its-deadline"),
        pytest.param({"run_time": 9 * HOUR, "active_deadline": 60}, True, id="the-least-counts"),
        pytest.param({}, False, id="unknown"),
    ],
)
def test_a_pod_may_use_reserved_room_if_it_ends_before_that_is_due(facts, passes):
    world = half_busy()
    world.pod("small", 1, "q", **facts)
    assert bool(world.run(1).bound("small")) == passes
    if passes:
        assert world.pods["small"].receipt.backfilled_for == pytest.approx(min(facts.values()))
    else:
        assert isinstance(world.why("small"), NoRoom)


def test_a_pod_may_use_room_that_the_reservation_will_not_need():
    world = quiet_world(queue("q")).node("n", 8)
    timed(world, "old", 6, HOUR)
    world.settle().pod("large", 7, "q")
    world.run(3).pods_of("endless", 2, 1, "q")
    assert list(world.run(1).bound("endless")) == ["endless0"]
    assert world.pods["endless0"].receipt.backfilled_for is None


def test_a_short_pod_passes_a_long_one_of_its_own_shape():
    world = half_busy()
    world.pod("long", 1, "q", run_time=2 * HOUR)
    world.pod("short", 1, "q", run_time=60)
    assert set(world.run(1).bound()) == {"old", "short"}


def test_a_gang_is_backfilled_whole_or_not_at_all():
    world = half_busy()
    for name, last in (("late", 2 * HOUR), ("short", 60)):
        for index, seconds in enumerate((60, last)):
            world.pod(f"{name}{index}", 1, "q", name, gang=gang_of(w=(2, 1)), group="w", run_time=seconds)
    assert set(world.run(3).bound()) == {"old", "short0", "short1"}


def test_only_the_first_of_a_line_reserves_and_the_next_when_that_has_started():
    world = quiet_world(queue("q"))
    for index in range(6):
        timed(world.node(f"n{index}", 4), f"old{index}", 4, (index + 1) * HOUR, node_name=f"n{index}")
    for name, cpu in (("first", 4), ("second", 3), ("third", 2)):
        world.pod(name, cpu, "q")
    assert reserved(world.run(60)) == {"first": "n0"}
    assert reserved(world.run(HOUR)) == {"second": "n1"}


def test_a_pod_that_ends_early_brings_the_due_time_forward():
    world = quiet_world(queue("q")).node("n", 4).node("m", 4)
    for name, node, hours in (("a", "n", 3), ("b", "n", 3), ("c", "m", 1), ("d", "m", 9)):
        timed(world, name, 2, hours * HOUR, node_name=node, started=START)
    world.pod("large", 4, "q")
    assert reserved(world.run(60)) == {"large": "n"}
    world.delete("d")
    assert (reserved(world.run(1)), due(world, "large")) == ({"large": "m"}, START + HOUR)


def overstaying(world):
    world.pod("slow", 2, "q", run_time=60)
    assert world.run(1).bound("slow")
    return world


@pytest.mark.parametrize("restart", [False, True], ids=["", "restarted"])
def test_a_backfilled_pod_is_evicted_once_it_is_all_that_delays_the_reservation(restart):
    world = overstaying(half_busy())
    assert world.run(HOUR - 100).evicted == []
    if restart:
        world.restart()
    assert world.run(100 + 2 * GRACE).evicted == ["slow"]
    assert world.bound() == {"large": "n"}
    assert "on a run time that has now passed" in world.events("slow", "Preempted")[0]


def test_raising_the_annotation_does_not_save_it():
    world = overstaying(half_busy())
    world.change("slow", run_time=9 * HOUR)
    assert world.run(HOUR + 2 * GRACE).evicted == ["slow"]


def test_nothing_is_evicted_while_a_pod_that_was_not_backfilled_overstays_too():
    world = quiet_world(queue("q")).node("n", 4)
    world.pod("old", 2, "q", run_time=HOUR)
    world.settle().pod("large", 4, "q")
    assert overstaying(world.run(3)).run(3 * HOUR).evicted == []
    world.delete("old")
    assert (world.run(5).evicted, world.bound()) == (["slow"], {"large": "n"})


@pytest.mark.parametrize("ran", [30, 65, 600])
@pytest.mark.parametrize(("cores", "limit"), [(4, None), (16, 4)], ids=["room", "quota"])
def test_an_overstayer_is_evicted_for_a_reservation_that_is_made_anew(cores, limit, ran):
    world = quiet_world(queue("q", max=limit)).node("n", cores)
    world.pod("old", 2, "q", run_time=HOUR)
    world.settle().pod("large", 4, "q")
    world.run(3).pod("slow", 2, "q", run_time=60)
    world.run(ran).delete("old")
    world.restart()
    assert (world.run(max(85 - ran, 15)).evicted, world.bound()) == (["slow"], {"large": "n"})


def test_an_overstayer_is_evicted_as_soon_as_the_rest_have_ended_early():
    world = quiet_world(queue("q")).node("n", 4)
    world.pod("old", 2, "q", run_time=HOUR)
    world.settle().pod("large", 4, "q")
    world.run(3).pod("slow", 2, "q", run_time=1)
    assert world.run(15).evicted == []
    world.delete("old")
    assert (world.run(2).evicted, world.bound()) == (["slow"], {"large": "n"})


def test_nothing_more_is_backfilled_once_the_due_time_has_passed():
    world = quiet_world(queue("q")).node("n", 4)
    world.pod("old", 2, "q", run_time=HOUR)
    world.settle().pod("large", 4, "q")
    world.run(HOUR + 60).pod("short", 1, "q", run_time=1)
    assert (set(world.run(60).bound()), due(world, "large")) == ({"old"}, None)


def test_a_budget_and_the_operator_can_protect_an_overstayer():
    world = half_busy()
    world.budget("web", 0, tier="web")
    world.pod("slow", 2, "q", run_time=60, labels={"tier": "web"})
    assert world.run(HOUR + 60).evicted == []
    world.budget("web", 1, tier="web")
    assert world.run(20).evicted == ["slow"]
    assert overstaying(half_busy(properties={"preemption.policy": "disabled"})).run(2 * HOUR).evicted == []
