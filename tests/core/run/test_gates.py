"""Waiting pods stay gated until they have a hold, and autoscalers see those that lack only room."""

from dataclasses import replace

import pytest

from app.core.run import exposure
from app.model import instructions as do
from tests.core.scenes import running
from tests.core.topology.racks import IN_RACK, ZONE, job, racks
from tests.core.world import World, cores, gang_of, queue

BY_NAMESPACE = [{"name": "tag", "value": "namespace", "create": True}]


def ungated(world, prefix=""):
    return [name for name, pod in world.pods.items() if name.startswith(prefix) and not pod.gated]


def seen(world):
    """The waiting pods that an autoscaler would count."""
    world.run(1)
    waiting = (pod for pod in world.pods.values() if not pod.node_name)
    return [pod.name for pod in waiting if (pod.shown if pod.gated else pod.failed_attempt)]


def would_wait(world, *arguments, **fields):
    twin = World()
    return world.engine.would_wait(twin.pods[twin.pod("new", *arguments, **fields)], world.now)


def configured(world, **settings):
    world.partition = replace(world.partition, **settings)
    world.engine.configure(world.partition, world.now)
    return world


@pytest.fixture(params=[False, True], ids=["marked", "ungated"])
def either_way(request):
    return lambda world: configured(world, ungate_for_autoscalers=request.param)


def test_a_pod_would_wait_if_it_does_not_fit_behind_those_that_wait():
    world = World(queue("q", max=3)).node("n", 8)
    world.pods_of("p", 2, 1, "q")
    assert [would_wait(world.settle(), cpu, "q") for cpu in (1, 2)] == [False, True]
    assert not would_wait(world, 9)


def test_the_first_pod_of_a_new_queue_is_judged_by_its_namespace_quota():
    world = World(placementrules=BY_NAMESPACE).node("n")
    world.namespace("team", quota=cores(1))
    waits = [would_wait(world, cpu, namespace="team", scheduler_name="yunikorn") for cpu in (1, 2)]
    assert waits == [False, True]


def test_a_pod_would_wait_for_room_for_a_reservation_and_for_its_gang():
    world = World(queue("q")).node("n", 4)
    running(world, "old", 3, 1, "q")
    assert [would_wait(world.settle(), cpu, "q") for cpu in (1, 2)] == [False, True]
    assert would_wait(world, 1, "q", gang=gang_of(w=(2, 1)), group="w")
    world.pod("large", 4, "q")
    assert would_wait(world.run(3), 1, "q")


def test_a_gate_goes_when_the_pods_turn_comes():
    world = World(queue("q", max=1)).node("n")
    world.pods_of("p", 3, 1, "q", gated=True)
    assert ungated(world.run(10)) == ["p0"]
    world.delete("p0")
    assert ungated(world.settle()) == list(world.bound()) == ["p1"]


def test_pods_that_lack_only_room_are_seen_in_fair_order_up_to_the_quota(either_way):
    world = either_way(World(queue("org", queue("a", guaranteed=1), queue("b", guaranteed=3), max=4)))
    world.pods_of("a", 6, 1, "org.a", gated=True)
    world.pods_of("b", 6, 1, "org.b", gated=True)
    assert seen(world) == ["a0", "b0", "b1", "b2"]
    world.delete("b0")
    assert seen(world) == ["a0", "b1", "b2", "b3"]
    assert ungated(world) == (seen(world) if world.partition.ungate_for_autoscalers else [])


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        pytest.param(lambda w: w.reload(queue("q", max=1)), ["p0"], id="a-lower-max"),
        pytest.param(lambda w: w.reload(queue("q", max=4)), ["p0", "p1", "p2", "p3"], id="a-higher-max"),
        pytest.param(lambda w: w.reload(queue("q", max=0.5)), [], id="too-large-for-the-max"),
        pytest.param(lambda w: w.pod("x", 2, "q", node_name="elsewhere"), ["p0"], id="quota-is-used"),
        pytest.param(lambda w: w.pod("vip", 2, "q", gated=True, priority=1), ["p0", "vip"], id="overtaken"),
        pytest.param(lambda w: w.node("n", 1), ["p1", "p2"], id="one-starts"),
    ],
)
@pytest.mark.parametrize("restart", [False, True], ids=["", "restarted"])
def test_the_marks_follow_the_quota_and_the_line(change, expected, restart):
    world = World(queue("q", max=3))
    world.pods_of("p", 5, 1, "q", gated=True)
    assert seen(world) == ["p0", "p1", "p2"]
    change(world)
    if restart:
        world.restart()
    assert seen(world) == expected


@pytest.mark.parametrize("limit", [{"max": 2}, {"max": 2, "maxapplications": 1}], ids=["max", "applications"])
@pytest.mark.parametrize(
    ("cpu", "facts"), [(2, {"claims": ("missing",)}), (3, {})], ids=["a-missing-claim", "too-large"]
)
def test_an_ungated_pod_that_no_node_would_start_hides_no_other(limit, cpu, facts):
    world = World(queue("q", **limit))
    world.pod("stuck", cpu, "q", **facts)
    world.pod("sound", 1, "q", gated=True)
    assert "sound" in seen(world)


def test_an_ungated_pod_of_a_paused_queue_hides_none_under_their_parent():
    world = World(queue("org", queue("paused", properties={"queue.state": "paused"}), queue("q"), max=2))
    world.pod("stuck", 2, "org.paused")
    world.pod("sound", 1, "org.q", gated=True)
    assert "sound" in seen(world)


def test_an_ungated_gang_with_an_unknown_level_hides_no_other():
    world = racks(queues=[queue("a", max=16)], topology=[ZONE])
    job(world, 2, IN_RACK)
    world.pod("sound", 1, "a", gated=True)
    assert "sound" in seen(world)


def test_pods_whose_wait_usher_cannot_judge_are_ungated_within_the_quota():
    world = World(queue("q", max=3))
    world.pod("plain", 1, "q", gated=True)
    world.pods_of("p", 3, 1, "q", gated=True, unchecked=("resource claims",))
    assert len(seen(world)) == 3
    assert ungated(world) == [name for name in seen(world) if name != "plain"] != []


def test_a_restart_rewrites_no_mark():
    world = World(queue("q"))
    world.pods_of("p", 5, 1, "q", gated=True)
    world.run(5).restart()
    assert len(seen(world.run(5))) == len([each for each in world.log if isinstance(each, do.Show)]) == 5


def test_a_gang_is_seen_whole_or_not_at_all():
    world = World(queue("q", max=3))
    for name in "xy":
        world.pods_of(name, 2, 1, "q", name, gated=True, gang=gang_of(w=(2, 1)), group="w")
    assert seen(world.run(2)) == ["x0", "x1"]


def test_marks_are_written_at_a_bounded_pace():
    world = World(queue("q"))
    world.pods_of("p", 3 * exposure.WRITES_PER_TICK, 1, "q", gated=True)
    assert sum(pod.shown for pod in world.settle().pods.values()) == exposure.WRITES_PER_TICK
    assert len(seen(world)) == 3 * exposure.WRITES_PER_TICK


def test_a_limit_hides_the_rest_of_a_backlog_until_their_turn(either_way):
    world = either_way(configured(World(queue("a", guaranteed=1), queue("b", guaranteed=1)), max_ungated=2))
    for name in "ab":
        world.pods_of(name, 3, 1, name, gated=True)
    assert seen(world) == ["a0", "b0"]
    world.node("n", 2)
    assert (seen(world), list(world.bound())) == (["a1", "b1"], ["a0", "b0"])
    world.node("more", 4)
    assert len(world.settle().bound()) == 6


def test_a_crowd_hides_no_other_queue_no_higher_priority_and_no_gang_whose_time_runs(either_way):
    world = either_way(configured(World(queue("a"), queue("b")), max_ungated=2))
    world.pods_of("crowd", 2, 1000, "a")
    world.pods_of("other", 2, 1, "b", gated=True)
    world.pods_of("urgent", 2, 1, "a", gated=True, priority=9)
    world.pods_of("gang", 2, 1, "a", "gang", gated=True, gang=gang_of(all=(2, 1)), group="all")
    assert seen(world.run(5))[2:] == ["other0", "urgent0", "gang0", "gang1"]


def test_only_as_many_applications_are_seen_as_may_run(either_way):
    world = either_way(World(queue("q", maxapplications=2)))
    world.pods_of("p", 4, 1, "q", gated=True)
    assert seen(world) == ["p0", "p1"]


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        pytest.param({"priority": 1}, ["p0"], id="higher"),
        pytest.param({"priority": 0}, [], id="equal"),
        pytest.param({"priority": 1, "may_preempt": False}, [], id="never"),
        pytest.param({"priority": 1, "resources": {"gpu": 1}}, [], id="no-victim-would-help"),
    ],
)
def test_pods_that_could_preempt_by_priority_are_ungated_one_at_a_time(facts, expected):
    world = World(queue("q")).node("n", 2)
    running(world, "old", 2, 1, "q")
    world.pods_of("p", 3, 1, "q", gated=True, **facts)
    assert ungated(world.run(5), "p") == expected
    if expected:
        assert world.engine.preempt(world.pods["p0"], {"n": [world.pods["old1"].uid]}, world.now)
        assert ungated(world.settle(), "p") == ["p0", "p1"]


def test_a_gated_pod_that_usher_does_not_manage_is_freed():
    world = World()
    world.pod("p", gated=True)
    assert ungated(world.settle()) == ["p"]
