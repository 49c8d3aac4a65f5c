"""`preemption.within.queue: priority`: a pod evicts its own leaf's pods of lower priority."""

import pytest

from app.model.pod import User
from app.model.refusals import AwaitingVictims, OverQuota
from tests.core.scenes import DELAY, leaf, recreating_victims, running, running_job
from tests.core.world import World, gang_of, queue

WITHIN = {"preemption.within.queue": "priority"}


def own(name="a", **fields):
    return leaf(name, preemption_within_queue="priority", **fields)


@pytest.mark.parametrize(
    ("queues", "cpu", "path"),
    [
        pytest.param([own(max=4)], 100, "a", id="its-max"),
        pytest.param([own()], 4, "a", id="room"),
        pytest.param([own(max=4)], 4, "a", id="both"),
        pytest.param([queue("org", leaf("a"), max=4, properties=WITHIN)], 100, "org.a", id="inherited"),
    ],
)
def test_it_takes_the_lowest_that_it_needs_at_once_and_they_do_not_strike_back(queues, cpu, path):
    world = recreating_victims(World(*queues).node("n", cpu))
    running(world, "low", 2, 1, path)
    running(world, "mid", 2, 1, path, priority=5)
    world.pod("urgent", 2, path, priority=10)
    assert sorted(world.run(0.1).evicted) == ["low0", "low1"]
    assert world.events("low0", "Preempted") == [
        f"evicted to make room for default/urgent, which has the higher priority 10 within queue root.{path}"
    ]
    assert (set(world.run(120).bound()), len(world.evicted)) == ({"mid0", "mid1", "urgent"}, 2)


@pytest.mark.parametrize(
    ("a", "settings", "facts"),
    [
        pytest.param(leaf("a", max=2), {}, {}, id="off-by-default"),
        pytest.param(own(max=2), {"preemption": {"enabled": False}}, {}, id="preemption-is-off"),
        pytest.param(own(max=2), {}, {"priority": 0}, id="equal-priority"),
        pytest.param(own(max=2), {}, {"may_preempt": False}, id="never"),
        pytest.param(own(max=2), {}, {"cpu": 3}, id="larger-than-the-max"),
        pytest.param(own(max=2), {}, {"cpu": 2}, id="a-budget-allows-too-few"),
        pytest.param({**own(), "maxapplications": 1}, {}, {}, id="too-many-applications"),
    ],
)
def test_nobody_is_evicted(a, settings, facts):
    world = World(a, **settings).node("n", 100)
    world.budget("low", 1, app="low")
    running(world, "low", 2, 1, "a", labels={"app": "low"})
    world.pod("urgent", queue="a", **{"priority": 10, **facts})
    assert (world.run(120).evicted, world.bound("urgent")) == ([], {})


def test_a_sibling_under_the_same_max_is_safe():
    world = World(queue("org", leaf("a"), leaf("b"), max=3, properties=WITHIN)).node("n", 100)
    running(world, "own", 1, 1, "org.a")
    running(world, "other", 2, 1, "org.b")
    world.pod("urgent", 2, "org.a", priority=10)
    assert world.run(120).evicted == []
    assert isinstance(world.why("urgent"), OverQuota)


def test_for_a_users_limit_only_that_users_pods_go():
    world = World({**own(), "limits": [{"users": ["*"], "maxresources": {"cpu": 2}}]}).node("n", 100)
    for name in ("ann", "bob"):
        world.pods_of(name, 2, 1, "a", name, user=User(name))
    world.settle().pod("urgent", 1, "a", priority=10, user=User("ann"))
    assert (world.run(1).evicted, len(world.bound("urgent"))) == (["ann1"], 1)


def test_the_freed_quota_is_kept_for_it_and_it_says_whom_it_waits_for():
    world = World(own(max=2)).node("n", 100)
    world.grace = 10
    running(world, "low", 2, 1, "a")
    world.pod("older", 1, "a")
    world.settle().pod("urgent", 1, "a", priority=10, gated=True)
    assert world.run(1).why("urgent") == AwaitingVictims(("n",), ("default/low1",))
    world.restart()
    assert (set(world.run(30).bound()), world.evicted) == ({"low0", "urgent"}, ["low1"])


@pytest.mark.parametrize(("guaranteed", "evicted"), [(None, ["other1"]), (2, ["own1"])])
def test_within_its_guarantee_it_first_takes_back_what_others_borrowed(guaranteed, evicted):
    world = World(own(guaranteed=4), leaf("b", guaranteed)).node("n", 4)
    running(world, "other", 2, 1, "b")
    running(world, "own", 2, 1, "a")
    world.pod("urgent", 1, "a", priority=10)
    assert world.run(DELAY + 2).evicted == evicted


def test_a_gang_evicts_a_whole_gang():
    world = World(own(max=4)).node("n", 100)
    low = running_job(world, "low", "nnn", "a")
    world.pods_of("urgent", 2, 1, "a", "urgent", priority=10, gang=gang_of(w=(2, 1)), group="w")
    assert (sorted(world.run(1).evicted), len(world.bound("urgent"))) == (low, 2)
