"""Usher is killed, or loses the lead, after every single step of a gang's life."""

from itertools import count

import pytest

from app.core.engine import Engine
from app.model import instructions as do
from app.model import names
from tests.core.gangs.gang_world import SPARK, a_world, driver, members, refuse_creations
from tests.core.world import START, gang_of


def kill(world):
    world.restart()


def lose_and_regain_the_lead(world):
    world.engine.set_leading(False, world.now)
    world.calls.extend(world.engine.take_instructions())
    for call in [call for call in world.calls if not isinstance(call, do.AnswerBind)]:
        world.calls.remove(call)
        if isinstance(call, do.Bind):
            world.engine.bind_failed(call.pod.uid, "not leading", world.now)
    world.engine.set_leading(True, world.now)


MISHAPS = pytest.mark.parametrize("mishap", [kill, lose_and_regain_the_lead])


def at_every_step(make_world, seconds, mishap):
    """Yields a world for each step that `seconds` hold, in which the mishap followed that step."""
    for steps in count(1):
        world, taken = make_world(), count(1)

        def step(world=world, taken=taken, steps=steps, step=world.step):
            more = step()
            if more and next(taken) == steps:
                mishap(world)
            return more

        world.step = step
        world.run(seconds)
        if next(taken) <= steps:
            assert steps > 5
            return
        yield world


@MISHAPS
def test_members_that_came_together_start_whole(mishap):
    def make():
        world = a_world(3)
        members(world, 3)
        world.pod("rival", 1, "a")
        return world

    for world in at_every_step(make, 5, mishap):
        assert (world.bound().keys(), world.created) == ({"job0", "job1", "job2"}, [])


@MISHAPS
def test_a_lone_driver_and_its_late_members_keep_their_room(mishap):
    def make():
        world = a_world(4)
        driver(world)
        world.after(4, lambda: world.pod("rival", 1, "a", priority=10, may_preempt=False))
        world.after(5, lambda: world.pods_of("w", 2, 1, "a", "job", group="w"))
        return world

    for world in at_every_step(make, 10, mishap):
        assert world.bound().keys() == {"driver", "w0", "w1"}
        assert (len(world.created), len(world.placeholders())) == (3, 1)


@MISHAPS
@pytest.mark.parametrize("hard", [False, True], ids=["soft", "hard"])
def test_a_waiting_gang_keeps_its_placeholders_and_its_deadline(mishap, hard):
    def make():
        world = a_world(2)
        driver(world, gang_of(20, hard, **SPARK))
        world.pod("w0", 1, "a", "job", group="w")
        return world

    for world in at_every_step(make, 21.1, mishap):
        assert (len(world.created), world.placeholders()) == (2, [])
        assert (world.failed if hard else world.run(2).bound()).keys() == {"driver", "w0"}
        assert set(world.failed.values()) <= {"ResourceReservationTimeout"}


@MISHAPS
def test_a_hard_gang_whose_creation_failed_fails_whole(mishap):
    def make():
        world = a_world(4)
        refuse_creations(world)
        refuse = world.intercept
        world.intercept = lambda call: not world.failed and refuse(call)  # a failed pod frees the quota
        driver(world, gang_of(hard=True, **SPARK))
        world.pods_of("w", 2, 1, "a", "job", group="w")
        return world

    for world in at_every_step(make, 12, mishap):
        assert world.failed == dict.fromkeys(["driver", "w0", "w1"], "PlaceholderCreateFailed")
        assert not world.pods


@MISHAPS
def test_placeholders_go_with_the_driver(mishap):
    def make():
        world = a_world(4)
        driver(world)
        world.after(3, lambda: world.delete("driver"))
        return world

    for world in at_every_step(make, 4, mishap):
        assert (world.pods, len(world.created)) == ({}, 3)


def test_a_gang_that_waits_for_a_volume_keeps_its_deadline():
    world = a_world(2)
    world.provisioning.add("job1")
    members(world, 2, gang_of(60, w=(2, 1)))
    world.run(4).restart()
    assert world.run(1).app("job").gang.deadline == START + 60


def test_a_restart_does_not_start_the_clock_of_a_gang_that_waits_in_line():
    world = a_world(4)
    world.pod("other", 4, "a")
    world.settle().pod("first", 1, "a", "first", gang=gang_of(100, w=(1, 1), v=(3, 1)), group="w")
    members(world.run(2), 2, gang_of(10, hard=True, w=(2, 1)))
    world.delete(world.run(2).created[0])
    world.restart()
    assert not world.run(60).failed


@pytest.mark.parametrize("comes_back", [False, True])
def test_orphans_are_removed_and_not_handed_to_a_new_driver_of_the_same_id(comes_back):
    world = a_world(2)
    driver(world, gang_of(20, hard=True, **SPARK))
    orphans = {pod.uid for pod in world.run(2).placeholders()}
    world.engine.set_leading(False, world.now)
    world.delete("driver")
    world.run(60)
    if comes_back:
        driver(world, gang_of(20, hard=True, **SPARK))
    world.restart()
    assert len(world.run(10).placeholders()) == 3 * comes_back
    assert not (world.failed or orphans & {pod.uid for pod in world.pods.values()})


@pytest.mark.parametrize(("seconds", "outcome"), [(5, None), (11, "dissolved")])
def test_a_standby_learns_the_deadline_and_the_outcome(seconds, outcome):
    world = a_world(2)
    standby = Engine(world.partition, names.DEFAULT_SCHEDULER_NAMES, world.now)
    for facts in (*world.objects.values(), *world.nodes.values()):
        standby.seen(facts, world.now)
    standby.synced(world.now)
    while standby.work(world.now):
        pass
    world.pod("other", 2, "a")
    members(world.settle(), 2, gang_of(10, w=(2, 1)))
    for delay in (0, seconds):
        for pod in list((world.run(delay) if delay else world).pods.values()):
            standby.pod_seen(pod, world.now)
    gang = standby.state.books.find_app("default", "job").gang
    assert (gang.deadline, gang.outcome) == (START + 10, outcome)
