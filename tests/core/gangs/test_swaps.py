"""A gang after its start: late members take the placeholders' room, and the rest is given back."""

import pytest

from app.model import instructions as do
from app.model import refusals
from app.model.constraints import Constraints, HostPort
from app.model.storage import ClaimFacts
from tests.core.gangs.gang_world import SPARK, a_world, driver, reports
from tests.core.world import gang_of

FULL = pytest.mark.parametrize(("cpu", "limit"), [(4, None), (8, 4)], ids=["node-full", "quota-full"])


def started(*nodes, spec=None, **queue_fields):
    """The driver runs beside three placeholders, and a rival that is first in order waits."""
    world = a_world(*nodes, **queue_fields)
    driver(world, spec)
    assert world.run(2).bound("driver")
    world.pod("rival", 1, "a", priority=10, may_preempt=False)
    return world.run(3)


def delay_deletions(world, seconds):
    def delay(instruction):
        if isinstance(instruction, do.DeletePlaceholder):
            world.after(seconds, lambda: world.carry_out(instruction))
            return True
        return False

    world.intercept = delay


@FULL
@pytest.mark.parametrize("delay", [0, 10])
def test_nobody_gets_between_a_placeholder_and_its_member(cpu, limit, delay):
    world = started(cpu, max=limit)
    delay_deletions(world, delay)
    for index in range(3):
        world.pod(f"w{index}", 1, "a", "job", group="w")
        assert len(world.run(delay + 1).placeholders()) == 2 - index
    world.pod("w3", 1, "a", "job", group="w")
    assert world.run(delay + 1).bound().keys() == {"driver", "w0", "w1", "w2"}
    assert world.app("job").gang.replaced == {"w": 3}


def test_a_pod_in_no_queue_does_not_get_in_between_either():
    world = started(4)
    world.pod("outsider", 1)
    world.settle().pod("w0", 1, "a", "job", group="w")
    assert world.run(2).bound().keys() == {"driver", "w0"}


def test_a_smaller_member_gives_back_the_difference():
    world = started(4)
    world.pods_of("w", 2, 0.5, "a", "job", group="w")
    assert world.run(1).bound().keys() == {"driver", "w0", "w1", "rival"}


def test_a_member_relabelled_in_mid_swap_keeps_its_room():
    world = started(4)
    delay_deletions(world, 2)
    world.pod("w0", 1, "a", "job", group="w")
    world.run(1).change("w0", labels={"unread": "x"})
    assert (world.run(5).bound().keys(), len(world.placeholders())) == ({"driver", "w0"}, 2)


@pytest.mark.parametrize("spare", [0, 2], ids=["full", "room-elsewhere"])
def test_a_member_whose_claim_is_made_after_it_keeps_its_room(spare):
    world = started(4)
    world.node("n1", spare).settle()
    world.pod("w0", 1, "a", "job", group="w", claims=("data",))
    assert len(world.run(5).placeholders()) == 3
    world.put(ClaimFacts("default", "data"))
    assert (world.run(2).bound("w").keys(), len(world.placeholders())) == ({"w0"}, 2)
    assert bool(world.bound("rival")) == bool(spare)


def test_a_member_that_suits_no_placeholders_node_takes_its_quota_elsewhere():
    world = started(4, max=4)
    port = Constraints(host_ports=(HostPort(80),))
    world.node("n1", 4).pod("outsider", 0, node_name="n0", constraints=port)
    world.pod("w0", 1, "a", "job", group="w", constraints=port)
    assert (world.run(1).bound("w"), len(world.placeholders()), world.bound("rival")) == ({"w0": "n1"}, 2, {})


def test_a_member_that_the_scheduler_refuses_uses_up_one_placeholder_only():
    world = started(4)
    world.unschedulable.add("w0")
    world.pod("w0", 1, "a", "job", group="w")
    world.run(30).pod("w1", 1, "a", "job", group="w")
    world.node("n0", 4, labels={"changed": "yes"})
    assert (world.run(60).bound().keys(), len(world.placeholders())) == ({"driver", "w1", "rival"}, 1)


def test_members_larger_than_their_placeholders_release_them():
    world = a_world(8, max=5)
    driver(world)
    world.run(2).pods_of("w", 3, 2, "a", "job", group="w")
    while world.step():
        assert world.used("a") <= 5
    assert (world.bound("w").keys(), world.placeholders()) == ({"w0", "w1"}, [])
    assert isinstance(world.why("w2"), refusals.OverQuota)
    assert "asks for cpu 2" in reports(world)[-1] and "more than the cpu 1" in reports(world)[-1]


@pytest.mark.parametrize("hard", [False, True], ids=["soft", "hard"])
@pytest.mark.parametrize("restarts", [False, True])
def test_unused_placeholders_go_at_the_time_out_and_the_application_runs_on(hard, restarts):
    world = started(4, spec=gang_of(60, hard, **SPARK))
    if restarts:
        world.restart()
    assert len(world.run(55.9).placeholders()) == 3
    assert world.run(0.2).pods.keys() == world.bound().keys() == {"driver", "rival"}
    assert world.app("job").gang.timed_out == {"w": 3}


def test_a_started_gang_stays_started_when_it_loses_a_placeholder_or_a_node():
    world = started(1, 1, 1, 1)
    deleted, stranded, kept = world.placeholders()
    world.delete(deleted.name)
    world.remove_node(stranded.node_name)
    world.run(5).restart()
    assert (world.run(5).placeholders(), len(world.created)) == ([kept], 3)
    world.pod("w0", 1, "a", "job", group="w")
    assert world.run(1).bound("w") == {"w0": kept.node_name}
