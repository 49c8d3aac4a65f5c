"""Many lanes that wait for one thing are served fairly, without all being tried at every release."""

import pytest

from tests.core.world import World, queue

TEAMS = 100


def backlogged(cores, max=None):
    """Each team has three pods of one core waiting behind `blocker`s."""
    teams = [queue(f"t{i}") for i in range(TEAMS)]
    world = World(queue("org", queue("first"), *teams, max=max)).node(
        "n", 1000 if max else cores, {"pods": 999}
    )
    world.pods_of("blocker", cores, 1, "org.first")
    world.settle()
    for i in range(TEAMS):
        world.pods_of(f"t{i}-", 3, 1, f"org.t{i}")
    return world.settle()


@pytest.mark.parametrize("max", [pytest.param(None, id="room"), pytest.param(20, id="quota")])
def test_one_release_costs_a_few_tries_and_goes_to_the_first_in_fair_order(max):
    world = backlogged(20, max)
    before = world.engine.tries
    for i in range(5):
        world.delete(f"blocker{i}")
        world.settle()
    assert set(world.bound("t")) == {f"{name}-0" for name in sorted(f"t{i}" for i in range(TEAMS))[:5]}
    assert world.engine.tries - before < TEAMS / 2


def test_a_large_release_is_shared_at_once():
    world = backlogged(50)
    world.delete(*world.bound("blocker"))
    assert [name.partition("-")[2] for name in world.settle().bound("t")] == ["0"] * 50


def test_those_behind_a_refused_probe_get_their_turn():
    world = backlogged(20, max=20)
    world.pod("large", 5, "org.first", priority=10, may_preempt=False)
    world.settle().delete("blocker0")
    assert len(world.run(1).bound("t")) == 1
