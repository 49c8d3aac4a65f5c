"""Several gangs in one application, at once and in turn, and a gang after its start."""

from dataclasses import replace

import pytest

from app.model import instructions as do
from app.model.gang import GangRef
from tests.core.gangs.gang_world import (
    SPARK,
    a_world,
    driver,
    members,
    owner,
    pods_of,
    refuse_creations,
    reports,
)
from tests.core.gangs.test_gang_restarts import MISHAPS, at_every_step
from tests.core.world import World, gang_of, queue

RESTARTS = pytest.mark.parametrize("restarts", [False, True], ids=["running", "restarted"])
WAITING = replace(gang_of(10, **SPARK), waits=True)


def marks(kind, size):
    """What makes a gang of an owner's pods, in each way."""
    return {"task-groups": {"gang": gang_of(w=(size, 1)), "group": "w", "ref": None}, "annotation": {}}[kind]


KINDS = pytest.mark.parametrize("kind", ["task-groups", "annotation"])


@KINDS
@RESTARTS
def test_a_restarted_gang_starts_whole_while_an_old_pod_is_still_stopping(kind, restarts):
    world = a_world(1, 1, 1, 1)
    job = owner(world, "job", 4)
    old = pods_of(world, job, 4, "old", **marks(kind, 4))
    node = world.run(1).bound()["old0"]
    world.grace = 20
    world.node(node, 1, unschedulable=True).terminate("old0")
    world.delete(*old[1:])
    pods_of(world, job, 4, "new", **marks(kind, 4))
    if restarts:
        world.restart()
    assert not world.run(30).bound()
    assert len(world.node(node, 1).run(2).bound("new")) == 4


@KINDS
def test_the_last_pod_of_a_job_waits_for_nobody(kind):
    world = World(queue("a"), queue("b")).node("n")
    job = owner(world, "job", 4)
    first = pods_of(world, job, 4, **marks(kind, 4))
    world.settle().pod("other", 1, "b")
    world.settle().delete(*first)
    pods_of(world.settle(), job, 1, "last", **marks(kind, 4))
    world.run(0.5).put(replace(job, size=1))  # its status follows its pods
    assert (world.run(1).bound().keys(), world.created) == ({"other", "last0"}, [])


def test_a_job_that_only_runs_a_driver_does_not_shrink_its_gang():
    world = a_world(4)
    pods_of(world, owner(world, "job", 1), 1, **marks("task-groups", 4))
    assert len(world.run(2).placeholders()) == 3


@KINDS
@RESTARTS
@pytest.mark.parametrize("in_turn", [False, True], ids=["one-after-the-other", "pods-in-turn"])
def test_a_second_job_under_one_id_is_a_gang_of_its_own(kind, restarts, in_turn):
    world = a_world(5)
    jobs = [owner(world, name, 3) for name in ("first", "second")]
    order = [(job, index) for job in jobs for index in range(3)]
    for job, index in sorted(order, key=lambda each: each[1]) if in_turn else order:
        pods_of(world, job, 1, f"{job.name}{index}", **marks(kind, 3))
    if restarts:
        world.run(1).restart()
    assert len(world.run(5).bound()) == len(world.bound("first")) == 3
    world.delete("first00")
    assert len(world.run(2).bound("second")) == 3


def test_task_groups_span_jobs_until_their_group_is_full():
    world = a_world(3)
    for name in ("one", "two"):
        pods_of(world, owner(world, name, 2), 2, **marks("task-groups", 4))
    assert (world.run(3).bound(), world.created) == ({}, [])
    assert len(world.node("n1", 1).run(1).bound()) == 4


def test_each_gangs_placeholders_stay_its_own_across_a_restart():
    world = a_world(8)
    for name in ("one", "two"):
        pods_of(world, owner(world, name, 1), 1, gang=gang_of(**SPARK), group="driver", ref=None)
    world.run(2).restart()
    world.pod("executor", 1, "a", "shared", group="w", owner=world.pods["two0"].uid, owner_kind="Pod")
    assert [len(gang.placeholders) for gang in world.run(2).app("shared").gangs] == [3, 2]
    assert len(world.created) == 6


def test_a_running_pod_of_the_application_does_not_pass_for_a_started_gang():
    world = a_world(3)
    world.pod("service", 1, "a", "job")
    members(world.settle(), 3)
    assert not world.run(5).bound("job")


@MISHAPS
@pytest.mark.parametrize("kind", ["task-groups", "number"])
def test_an_extra_pod_that_outlasts_the_members_stays_ordinary(mishap, kind):
    def make():
        world = a_world(2)
        world.engine._pending_events = None  # which a long backlog would keep busy
        by_number = {"ref": GangRef("application", "", asked=True, size=2)}
        fields = by_number if kind == "number" else {"gang": gang_of(w=(2, 1)), "group": "w"}
        world.pods_of("job", 3, 1, "a", "job", **fields)
        world.after(0.3, lambda: (world.node("n0", 0), world.delete("job0", "job1")))
        world.after(0.6, lambda: world.node("n0", 1))
        return world

    for world in at_every_step(make, 0.9, mishap):
        assert (world.run(7).bound().keys(), world.created) == ({"job2"}, [])


@MISHAPS
def test_a_jobs_pods_start_whole(mishap):
    def make():
        world = a_world(3)
        pods_of(world, owner(world, "job", 3), 3)
        world.pod("rival", 1, "a")
        return world

    for world in at_every_step(make, 5, mishap):
        assert world.bound().keys() == {"job0", "job1", "job2"}


@KINDS
@RESTARTS
@pytest.mark.parametrize(("priority", "winner"), [(0, "again0"), (1, "rival")])
def test_a_replacement_goes_ahead_of_new_work_of_its_priority(kind, restarts, priority, winner):
    world = World(queue("a"), queue("b")).node("n")
    job = owner(world, "job", 3)
    pods_of(world, job, 3, **marks(kind, 3))
    world.pod("other", 1, "b")
    world.settle().pod("early", 1, "b")
    world.settle().delete("job0")
    assert world.settle().bound("early")  # no room is kept before the replacement exists
    world.pod("rival", 1, "b", priority=priority, may_preempt=False)
    pods_of(world, job, 1, "again", **marks(kind, 3))
    if restarts and not priority:
        world.restart()
    world.run(1).delete("other")
    assert world.run(1).bound().keys() == {"job1", "job2", "early", winner}


def test_a_gang_that_grows_waits_its_turn_for_the_new_pods():
    world = World(queue("a"), queue("b")).node("n", 2)
    job = owner(world, "job", 2)
    pods_of(world, job, 2)
    world.settle().put(replace(job, size=4, width=4))
    pods_of(world, job, 2, "more")
    world.pod("rival", 1, "b")
    assert world.run(1).node("n", 3).run(1).bound().keys() == {"job0", "job1", "rival"}


def test_members_are_told_from_elastic_pods():
    world = a_world(3)
    job = owner(world, "job", 4)
    pods_of(world, job, 4, ref=GangRef("Job", "job", "job", asked=True, size=2))
    gang = world.settle().record("job0").gang
    assert gang.evicted_whole and len(world.bound()) == 3
    assert {pod.facts.name for pod in gang.members()} == {"job0", "job1"}
    world.delete("job0")
    assert {pod.facts.name for pod in gang.members()} == {"job1", "job2"}


def test_a_gang_that_waits_never_gives_up_and_keeps_its_placeholders():
    world = a_world(2)
    driver(world, WAITING)
    assert (len(world.run(1000).placeholders()), world.bound()) == (3, {})
    assert world.node("n1", 2).run(5).bound()
    world.restart()
    assert len(world.run(4).placeholders()) == 3
    assert not world.run(2).placeholders()


def test_a_gang_that_waits_lets_go_of_its_room_while_it_can_have_no_placeholder():
    world = a_world(4)
    refuse_creations(world)
    driver(world, WAITING)
    world.run(2).pod("other", 4, "a")
    assert world.run(10).bound().keys() == {"other"}
    assert any("could not be created: exceeded quota" in report for report in reports(world))
    world.intercept = lambda instruction: False
    world.delete("other")
    assert world.run(60).bound().keys() == {"driver"}


@pytest.mark.parametrize(
    ("second", "expected"),
    [
        (
            replace(gang_of(w=(2, 1)), zero_timeout=True),
            "=0 means 900 s; to wait for as long as it takes, write",
        ),
        (gang_of(w=(3, 1)), "its task groups are w (3), but its gang's first pod has set w (2)"),
    ],
)
def test_doubtful_task_groups_are_warned_of(second, expected):
    world = a_world(4)
    first = second if second.zero_timeout else gang_of(w=(2, 1))
    for name, spec in (("p0", first), ("p1", second)):
        world.pod(name, 1, "a", "job", gang=spec, group="w")
    [warning] = [i.message for i in world.run(1).log if isinstance(i, do.Announce) and i.warning]
    assert expected in warning
