"""A preemptor is nominated to its victims' node for just as long as its plan stands."""

import pytest

from app.core.holds.nominations import RECHECK
from app.model import instructions as do
from tests.core.scenes import DELAY, leaf, running
from tests.core.world import World, gang_of, queue


def nominated(world):
    return {name: pod.nominated_node for name, pod in world.pods.items() if pod.nominated_node}


def full(*nodes):
    world = World(leaf("a", guaranteed=4), leaf("b"))
    world.grace = 120
    for node in nodes:
        running(world.node(node, 2), f"old-{node}", 2, 1, "b", node)
    return world


@pytest.mark.parametrize("gated", [False, True])
def test_a_pod_is_nominated_while_its_victims_stop_and_no_autoscaler_sees_it(gated):
    world = full("n")
    world.pod("p", 1, "a", gated=gated)
    assert nominated(world.run(DELAY - 1)) == {}
    assert (nominated(world.run(10)), world.pods["p"].shown) == ({"p": "n"}, False)
    assert world.run(120).bound("p") == {"p": "n"}
    assert sum(isinstance(each, do.Nominate) for each in world.log) == 1


def test_so_are_a_gangs_members_and_a_daemon_pod():
    world = full("n", "m", "o")
    world.daemon("agent", "o", 2)
    world.pods_of("g", 2, 2, "a", "g", gang=gang_of(w=(2, 2)), group="w")
    assert sorted(nominated(world.run(10)).values()) == ["m", "n", "o"]


@pytest.mark.parametrize(
    "end",
    [
        pytest.param(lambda world: world.node("n", 2, unschedulable=True), id="its-node-is-cordoned"),
        pytest.param(lambda world: world.node("new", 2), id="room-comes-elsewhere"),
        pytest.param(lambda world: world.reload(queue("a", max=0), leaf("b")), id="it-can-never-fit"),
    ],
)
@pytest.mark.parametrize("restart", [False, True])
def test_the_nomination_goes_with_the_plan(end, restart):
    world = full("n")
    world.pod("p", 1, "a")
    if restart:
        world.run(10).restart()
    world.run(10).scheduler_runs = False
    end(world)
    assert nominated(world.run(1)) == {}


def test_one_from_before_a_restart_goes_when_its_node_closes_though_the_scheduler_does_not_retry():
    world = full("n")
    world.scheduler_runs = False
    world.pod("p", 1, "b", priority=9, nominated_node="n")
    world.pods["old-n0"] = world.pods["old-n0"]._replace(deleted_at=world.now + 120)
    world.restart()
    assert nominated(world.run(10)) == {"p": "n"}
    assert nominated(world.node("n", 2, unschedulable=True).run(RECHECK + 1)) == {}


def test_it_goes_after_a_veto():
    world = World(queue("q", max=1), queue("b")).node("n", 2)
    running(world, "own", 1, 1, "q")
    running(world, "old", 1, 1, "b")
    world.pod("p", 1, "q", priority=9, nominated_node="n")
    assert world.engine.preempt(world.pods["p"], {"n": [world.pods["old0"].uid]}, world.now) == {}
    assert nominated(world.settle()) == {}


def test_one_that_the_scheduler_cleared_is_set_again_but_not_in_a_loop():
    world = full("n")
    world.pod("p", 1, "a")
    world.run(20)
    for _ in range(10):
        world.change("p", nominated_node="")
        world.run(RECHECK / 10)
    assert nominated(world.run(2 * RECHECK)) == {"p": "n"}
    assert sum(isinstance(each, do.Nominate) for each in world.log) <= 3


def test_it_outlasts_a_restart_while_the_victims_stop():
    world = full("n")
    world.pod("p", 1, "a")
    world.run(10).restart()
    assert nominated(world.run(10)) == {"p": "n"}
    assert (len(world.evicted), sum(isinstance(each, do.Nominate) for each in world.log)) == (1, 1)


@pytest.mark.parametrize("gap", [0, 0.3, 0.9])
def test_preemptors_that_fall_due_together_share_a_victim(gap):
    world = World(leaf("a", guaranteed=4), leaf("b")).node("n", 1).node("m", 4)
    running(world, "small", 1, 1, "b", "n", priority=-1)
    running(world, "large", 1, 4, "b", "m")
    world.pod("first", 1, "a", created=world.now)
    world.run(gap).pod("second", 3, "a", created=world.now)
    assert (world.run(20).evicted, set(world.bound().values())) == (["large0"], {"m", "n"})
    assert set(world.bound()) == {"small0", "first", "second"}
