"""A queue above a lowered max is brought back under it."""

import pytest

from app.core.base import jobs
from tests.core.scenes import recreating_victims, refusing, running, running_gang
from tests.core.world import World, gang_of, queue

ON = {"preemption": {"quotapreemptionenabled": True}}


def limited(max, *children, delay="10s", **fields):
    return queue("q", *children, max=max, properties={"quota.preemption.delay": delay}, **fields)


def lowered(before=6, after=4):
    world = World(limited(before), **ON).node("n", 100)
    running(world, "p", before, 1, "q")
    world.run(100).reload(limited(after), **ON)
    return world


def test_the_excess_goes_after_the_delay_and_is_told_why():
    world = recreating_victims(lowered())
    assert world.run(9.9).evicted == []
    assert world.run(0.2).evicted == ["p5", "p4"]
    assert world.events("p5", "Preempted") == ["evicted to bring queue root.q back under its max of cpu 4"]
    assert len(world.run(40).evicted) == 2


@pytest.mark.parametrize(
    ("queues", "settings"),
    [
        pytest.param(limited(4), {}, id="not-enabled"),
        pytest.param(queue("q", max=4), ON, id="no-delay"),
        pytest.param(limited(6), ON, id="max-raised-again"),
        pytest.param(limited(None), ON, id="max-removed"),
    ],
)
def test_a_reload_calls_it_off(queues, settings):
    world = lowered()
    world.run(5).reload(queues, **settings)
    assert world.run(40).evicted == []


def test_a_further_cut_keeps_the_deadline():
    world = lowered()
    world.run(5).reload(limited(3), **ON)
    assert len(world.run(5.1).evicted) == 3


def test_a_changed_delay_moves_the_deadline():
    world = lowered()
    world.run(5).reload(limited(4, delay="20s"), **ON)
    assert world.run(14.9).evicted == []
    assert len(world.run(0.2).evicted) == 2


@pytest.mark.parametrize("by_itself", [False, True])
def test_a_later_cut_gets_a_delay_of_its_own(by_itself):
    world = lowered()
    if by_itself:
        world.run(1).delete("p5", "p4")
    before = len(world.run(4 if by_itself else 60).evicted)
    world.reload(limited(3), **ON)
    assert len(world.run(9.9).evicted) == before
    assert len(world.run(0.2).evicted) == before + 1


def test_the_delay_starts_again_after_a_restart():
    world = lowered()
    world.run(9).restart()
    assert world.run(9).evicted == []
    assert len(world.run(2).evicted) == 2


def test_pods_that_are_ending_count():
    world = lowered()
    world.grace = 60
    world.terminate("p0")
    assert world.run(100).evicted == ["p5"]


@pytest.mark.parametrize("pods_per_slice", [jobs.STEPS_PER_SLICE, 3])
@pytest.mark.parametrize(("size", "left"), [(1, (25, 25)), (2, (24, 26))])
def test_children_give_in_proportion_to_their_surplus(monkeypatch, pods_per_slice, size, left):
    monkeypatch.setattr(jobs, "STEPS_PER_SLICE", pods_per_slice)
    children = queue("a", guaranteed=10), queue("b", guaranteed=20)
    world = World(limited(50, *children), **ON).node("n", 100)
    running(world, "a", 40, 1, "q.a")
    running(world, "b", 30 // size, size, "q.b")
    world.run(11)
    assert (world.used("q.a"), world.used("q.b")) == left


def test_what_a_child_gives_for_its_own_max_counts_for_the_parent():
    world = World(limited(6, queue("a", max=2), queue("b")), **ON).node("n", 100)
    running(world, "a", 4, 1, "q.a")
    running(world, "b", 4, 1, "q.b")
    assert world.run(60).evicted == ["a3", "a2"]


def test_no_queue_is_taken_below_its_guarantee():
    world = World(limited(4, queue("a", guaranteed=3), queue("b", guaranteed=1)), **ON).node("n", 100)
    running(world, "a", 2, 2, "q.a")
    running(world, "b", 2, 1, "q.b")
    assert world.run(60).evicted == ["b1"]


def test_the_order_of_victims():
    world = World(limited(1), **ON).node("n", 100)
    world.daemon("agent", "n", queue="q", node_name="n")
    world.pod("originator", 1, "q", "job", node_name="n")
    world.pod("opted-out", 1, "q", "job", node_name="n", allows_preemption=False)
    world.pod("old", 1, "q", "job", node_name="n")
    world.pod("new", 1, "q", "job", node_name="n")
    world.pod("important", 1, "q", "job", node_name="n", priority=5)
    world.pod("no-cpu", 0, "q", "job", node_name="n")
    assert world.run(60).evicted == ["new", "old", "important", "opted-out", "originator"]


def test_a_pod_larger_than_the_excess_goes_and_spares_the_small():
    world = World(limited(3), **ON).node("n", 100)
    running(world, "large", 1, 4, "q")
    running(world, "small", 1, 1, "q")
    assert world.run(60).evicted == ["large0"]


def test_ordinary_pods_go_first_and_then_one_gang():
    world = World(limited(3), **ON).node("n", 100)
    running(world, "plain", 1, 1, "q")
    running_gang(world, "x", gang_of(w=(3, 1)), "q", "nnn")
    running_gang(world, "y", gang_of(w=(2, 1)), "q", "nn")
    assert world.run(60).evicted == ["plain0", "x2", "x1"]


def test_a_budget_slows_it_down():
    world = World(limited(1), **ON).node("n", 100)
    running(world, "p", 3, 1, "q", labels={"k": "v"})
    world.budget("b", 1, k="v")
    assert world.run(11).evicted == ["p2"]
    world.budget("b", 0, k="v")
    assert world.run(60).evicted == ["p2"]
    world.budget("b", 1, k="v")
    assert world.run(6).evicted == ["p2", "p1"]


def test_a_refused_eviction_leads_to_another_victim():
    world = lowered()
    refusing(world, "p5")
    assert world.run(20).evicted == ["p4", "p3"]


def test_a_hold_is_given_up_before_a_running_pod():
    world = World(limited(3), **ON).node("n", 100)
    running(world, "p", 2, 1, "q")
    world.provisioning.add("held")
    world.pod("held", 1, "q")
    world.settle().reload(limited(2), **ON)
    assert world.run(12).evicted == []
    assert world.used("q") == 2


def test_nothing_is_evicted_on_a_stale_view():
    world = lowered()
    world.engine.set_stale(True, world.now)
    assert world.run(60).evicted == []
    world.engine.set_stale(False, world.now)
    assert len(world.run(2).evicted) == 2


def test_pods_that_end_between_slices_spare_victims(monkeypatch):
    monkeypatch.setattr(jobs, "STEPS_PER_SLICE", 2)
    world = lowered(before=20, after=15)
    world.run(10 + 13 * jobs.SLICE_GAP).delete("p19", "p0")
    assert world.evicted == []
    assert len(world.run(60).evicted) == 3
