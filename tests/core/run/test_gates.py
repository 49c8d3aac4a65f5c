from dataclasses import replace

from tests.core.world import World, cores, gang_of, queue

BY_NAMESPACE = [{"name": "tag", "value": "namespace", "create": True}]


def ungated(world, prefix=""):
    return [name for name, pod in world.pods.items() if name.startswith(prefix) and not pod.gated]


def would_wait(world, *arguments, **fields):
    twin = World()
    return world.engine.would_wait(twin.pods[twin.pod("new", *arguments, **fields)], world.now)


def test_a_pod_would_wait_if_it_does_not_fit_behind_those_that_wait():
    world = World(queue("q", max=3))
    world.pods_of("p", 2, 1, "q")
    assert [would_wait(world.settle(), cpu, "q") for cpu in (1, 2)] == [False, True]
    assert not would_wait(world, 9)


def test_the_first_pod_of_a_new_queue_is_judged_by_its_namespace_quota():
    world = World(placementrules=BY_NAMESPACE)
    world.namespace("team", quota=cores(1))
    assert [would_wait(world, cpu, namespace="team", scheduler_name="yunikorn") for cpu in (1, 2)] == [
        False,
        True,
    ]


def test_a_gate_goes_when_the_pods_turn_comes():
    world = World(queue("q", max=1)).node("n")
    world.pods_of("p", 3, 1, "q", gated=True)
    assert ungated(world.run(10)) == ["p0"]
    world.delete("p0")
    assert ungated(world.settle()) == list(world.bound()) == ["p1"]


def test_pods_that_lack_only_room_are_ungated_in_fair_order_up_to_the_quota():
    world = World(queue("org", queue("a", guaranteed=1), queue("b", guaranteed=3), max=4))
    world.pods_of("a", 6, 1, "org.a", gated=True)
    world.pods_of("b", 6, 1, "org.b", gated=True)
    assert ungated(world.settle()) == ["a0", "b0", "b1", "b2"]
    world.delete("b0")
    assert ungated(world.settle()) == ["a0", "b1", "b2", "b3"]


def test_a_limit_keeps_the_rest_of_a_backlog_gated_until_their_turn():
    world = World(queue("a", guaranteed=1), queue("b", guaranteed=1))
    world.engine.configure(replace(world.partition, max_ungated=2), world.now)
    assert not would_wait(world.settle(), 1, "a")
    for name in "ab":
        world.pods_of(name, 3, 1, name, gated=True)
    assert ungated(world.settle()) == ["a0", "b0"]
    assert would_wait(world, 1, "a")
    world.node("n", 2)
    assert (list(world.settle().bound()), ungated(world)) == (["a0", "b0"], ["a0", "a1", "b0", "b1"])
    world.node("more", 4)
    assert len(world.settle().bound()) == 6


def test_a_crowd_hides_no_other_queue_no_higher_priority_and_no_gang_whose_time_runs():
    world = World(queue("a"), queue("b"))
    world.engine.configure(replace(world.partition, max_ungated=2), world.now)
    world.pods_of("crowd", 2, 1000, "a")
    world.pods_of("other", 2, 1, "b", gated=True)
    world.pods_of("urgent", 2, 1, "a", gated=True, priority=9)
    world.pods_of("gang", 2, 1, "a", "gang", gated=True, gang=gang_of(all=(2, 1)), group="all")
    assert ungated(world.run(5))[2:] == ["other0", "urgent0", "gang0", "gang1"]


def test_only_as_many_applications_are_ungated_as_may_run():
    world = World(queue("q", maxapplications=2))
    world.pods_of("p", 4, 1, "q", gated=True)
    assert ungated(world.settle()) == ["p0", "p1"]


def test_a_gated_pod_that_usher_does_not_manage_is_freed():
    world = World()
    world.pod("p", gated=True)
    assert ungated(world.settle()) == ["p"]
