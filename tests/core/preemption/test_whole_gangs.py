"""A gang that is not of task groups is evicted whole or not at all, on every path that evicts."""

import pytest

from app.core.preemption.gang_evictions import LOOK_AGAIN, PATIENCE
from app.core.preemption.stock_preemption import SYSTEM_CRITICAL
from app.model import instructions as do
from app.model import refusals
from app.model.gang import GangRef
from app.model.owners import OwnerFacts
from tests.core.preemption.test_preempt_webhook import propose
from tests.core.preemption.test_quota_preemption import ON, limited
from tests.core.scenes import DELAY, leaf, quiet_world, recreate, recreating_victims, running, running_job
from tests.core.world import World, queue

JOB = ["job0", "job1", "job2", "job3"]


def cluster(nodes="nm", cpu=2, a=2, b=None, **fields):
    world = World(leaf("a", a), leaf("b", b), **fields)
    for name in nodes:
        world.node(name, cpu)
    return world


def claimed(world, cpu=2):
    world.pod("owner", cpu, "a")
    return world.run(DELAY + 1)


def marked(world):
    return [name for name, pod in world.pods.items() if pod.gang.evicted]


def controller(world, refuses=lambda name: False):
    """Makes each evicted pod again. The API server refuses some evictions."""

    def intercept(instruction):
        if not (isinstance(instruction, do.Evict) and instruction.pod.name in world.pods):
            return False
        if refuses(instruction.pod.name):
            world.engine.eviction_refused(instruction.pod.uid, "too many requests", world.now)
        else:
            world.carry_out(instruction)
            recreate(world, instruction.pod)
        return True

    world.intercept = intercept
    return world


def test_all_members_go_and_are_told_and_none_starts_again_alone():
    world = recreating_victims(cluster())
    running_job(world, "job", "nnmm")
    assert sorted(claimed(world).evicted) == JOB
    for name in JOB:
        assert world.events(name, "Preempted") == [
            "evicted to make room for default/owner, whose queue root.a is below its guarantee of cpu 2; "
            "its gang of 4 goes whole"
        ]
    told = " ".join(world.events("owner", "Preempting"))
    assert all(name in told for name in JOB)
    assert set(world.run(60).bound()) == {"owner"}
    world.delete("owner")
    assert len(world.run(1).bound("job")) == 4


@pytest.mark.parametrize(("allowed", "evicted"), [(3, []), (4, JOB)])
def test_budgets_must_let_every_member_go(allowed, evicted):
    world = cluster()
    world.budget("job", allowed, app="job")
    running_job(world, "job", "nnmm", labels={"app": "job"})
    assert sorted(claimed(world).run(60).evicted) == evicted


def test_two_gangs_share_a_budget():
    world = cluster(a=4)
    world.budget("both", 3, team="x")
    for name in ("one", "two"):
        running_job(world, name, "nm", labels={"team": "x"})
    assert claimed(world).run(60).evicted == []


def test_one_member_that_may_not_be_a_victim_protects_all():
    world = cluster()
    running_job(world, "job", "nnmm")
    world.change("job3", priority=5)
    assert claimed(world).run(60).evicted == []


def test_elastic_pods_go_first_and_alone():
    world = cluster()
    running_job(world, "job", "nnmm", size=2)
    assert sorted(claimed(world).evicted) == ["job2", "job3"]


def test_elastic_pods_go_with_the_members():
    world = cluster()
    running_job(world, "job", "nmnm", size=2)
    assert sorted(claimed(world).evicted) == JOB


def test_an_elastic_pod_that_waits_does_not_run_once_its_gang_is_evicted():
    world = recreating_victims(cluster())
    world.pods_of("job", 5, 1, "b", "job", ref=GangRef("application", "", asked=True, size=4))
    assert world.run(1).pods["job4"].gang.outcome
    assert set(claimed(world).run(60).bound()) == {"owner"}
    world.delete("owner")
    assert len(world.run(1).bound("job")) == 4


def test_single_pods_go_before_a_gang():
    world = cluster("nmo")
    running(world, "single", 2, 1, "b", "o")
    running_job(world, "job", "nnmm")
    assert sorted(claimed(world).evicted) == ["single0", "single1"]


def test_the_smaller_gang_goes_though_the_larger_has_most_nodes():
    large, small = [f"n{index}" for index in range(40)], ["x", "y"]
    world = cluster([*large, *small])
    running_job(world, "small", small, cpu=2)
    running_job(world, "large", large, cpu=2)
    assert sorted(claimed(world).evicted) == ["small0", "small1"]


def test_a_gang_that_opts_out_goes_after_a_larger_one():
    world = cluster("nmo")
    running_job(world, "shy", "oo", allows_preemption=False)
    running_job(world, "job", "nnmm")
    assert sorted(claimed(world).evicted) == JOB


def test_a_single_pod_is_spared_once_a_gang_must_go_anyway():
    world = cluster("nm", cpu=3)
    running_job(world, "job", "nnmm")
    running(world, "single", 1, 1, "b", "n")
    running(world, "other", 1, 1, "b", "m")
    assert sorted(claimed(world).evicted) == JOB


def test_a_gang_that_preempts_uses_all_the_room_of_its_victim():
    world = cluster("nmop", a=8)
    running_job(world, "job", "nmop", cpu=2)
    world.put(OwnerFacts("new", "default", "Job", "new", 4, 4))
    world.pods_of("new", 4, 2, "a", "new", ref=GangRef("Job", "new", "new", asked=True))
    assert sorted(world.run(DELAY + 1).evicted) == JOB
    assert len(world.bound("new")) == 4


def test_a_gang_goes_for_a_parents_max():
    world = World(queue("org", leaf("a", 2), leaf("b"), max=4)).node("n", 100)
    running_job(world, "job", "nnnn", "org.b")
    world.pod("owner", 1, "org.a")
    assert (sorted(world.run(DELAY + 1).evicted), set(world.bound())) == (JOB, {"owner"})


@pytest.mark.parametrize(("guaranteed", "evicted"), [(3, JOB), (4, [])])
def test_it_may_go_only_while_its_queue_is_above_its_guarantee_and_never_strikes_back(guaranteed, evicted):
    world = recreating_victims(cluster(b=guaranteed))
    running_job(world, "job", "nnmm")
    world.pods_of("more", 2, 1, "a")
    assert sorted(claimed(world, 1).run(300).evicted) == evicted


def test_elastic_pods_alone_do_not_put_its_queue_above():
    world = cluster(b=2)
    running_job(world, "job", "nmnm", size=2)
    assert claimed(world).run(60).evicted == []


def test_usher_evicts_in_place_of_the_scheduler():
    world = cluster(a=None)
    running_job(world, "job", "nnmm")
    world.pod("urgent", 2, "a", priority=10)
    assert propose(world, "urgent", n=["job0", "job1"]) == {}
    assert (sorted(world.run(1).evicted), set(world.bound())) == (JOB, {"urgent"})


def test_a_pod_in_no_queue_is_steered_away_from_gangs():
    world = cluster("nmo")
    running_job(world, "job", "nnmm")
    running(world, "single", 1, 2, "b", "o")
    world.pod("dns", 2, priority=10)
    assert propose(world, "dns", n=["job0", "job1"], o=["single0"]) == {"o": ["single0"]}
    assert world.run(60).evicted == []


def test_the_rest_follows_though_another_plan_for_the_gang_is_dropped():
    world = cluster()
    running_job(world, "job", "nnmm")
    world.intercept = lambda instruction: isinstance(instruction, do.CatchUp)
    assert claimed(world).record("job0").leaving
    world.pod("dns", 2, priority=10)
    assert propose(world, "dns", n=["job0", "job1"]) == {"n": ["job0", "job1"]}
    world.delete("owner", "job0", "job1")
    assert world.run(1).bound("job") == {}


@pytest.mark.parametrize(
    ("allowed", "priority", "answered", "left"), [(4, 10, 1, 0), (0, 10, 0, 4), (0, SYSTEM_CRITICAL, 1, 2)]
)
def test_the_rest_follows_what_the_scheduler_deletes_for_a_pod_in_no_queue(allowed, priority, answered, left):
    world = cluster()
    world.budget("job", allowed, app="job")
    running_job(world, "job", "nnmm", labels={"app": "job"})
    world.pod("dns", 2, priority=priority)
    answer = propose(world, "dns", n=["job0", "job1"], m=["job2", "job3"])
    assert len(answer) == answered
    world.delete(*(name for names in answer.values() for name in names if name in world.pods))
    assert len(world.run(60).bound("job")) == left
    world.budget("job", 4, app="job")
    assert len(world.run(LOOK_AGAIN + 1).bound("job")) == (0 if answered else 4)


@pytest.mark.parametrize(
    ("max", "evicted"),
    [(8, ["job4"]), (6, ["small"]), (5, ["job4", "small"]), (4, ["job", "job4"]), (0.5, ["job", "small"])],
)
def test_a_lowered_max_takes_elastic_pods_and_then_the_smallest_gang_that_will_do(max, evicted):
    world = World(limited(20), **ON).node("n", 100)
    running_job(world, "job", "nnnnn", "q", size=4)
    running_job(world, "small", "nnn", "q")
    running(world, "kept", 1, 1, "q", labels={"app": "kept"})
    world.budget("kept", 0, app="kept")
    world.reload(limited(max if max > 1 else "500m"), **ON)
    pods = {"job": [*JOB, "job4"], "job4": ["job4"], "small": ["small0", "small1", "small2"]}
    assert sorted(world.run(60).evicted) == sorted({pod for name in evicted for pod in pods[name]})


def test_a_daemon_set_pod_takes_the_whole_gang():
    world = cluster()
    running_job(world, "job", "nnmm")
    world.daemon("agent", "n")
    assert (sorted(world.run(1).evicted), world.bound()) == (JOB, {"agent": "n"})


def test_a_gang_ends_with_its_first_member_past_the_max_run_time_if_budgets_allow():
    world = quiet_world(queue("b", properties={"application.runtime.max": "10m"})).node("n", 4)
    world.budget("job", 3, app="job")
    running_job(world, "job", "nnnn", labels={"app": "job"}, started=world.now)
    world.run(500).change("job3", started=world.now)
    assert world.run(200).evicted == []
    world.budget("job", 4, app="job")
    assert sorted(world.run(25).evicted) == JOB
    assert "running past the 10" in world.events("job3", "Preempted")[0]


def test_a_gang_that_overstays_goes_whole():
    world = quiet_world(queue("q")).node("n", 4).node("m", 1)
    world.pod("old", 3, "q", run_time=600)
    world.settle().pod("large", 4, "q")
    world.run(3).put(OwnerFacts("job", "default", "Job", "job", 2, 2))
    world.pods_of("job", 2, 1, "q", "job", ref=GangRef("Job", "job", "job", asked=True), run_time=60)
    assert set(world.run(590).bound("job").values()) == {"n", "m"}
    world.delete("old")
    assert (sorted(world.run(60).evicted), world.bound()) == (["job0", "job1"], {"large": "n"})


def test_a_gang_that_is_still_starting_is_no_victim():
    world = cluster()
    running_job(world, "job", "nnmm")
    lost = world.pods["job3"]
    world.delete("job3")
    world.provisioning.add(recreate(world, lost))
    assert claimed(world).evicted == []


def test_if_the_first_eviction_is_refused_the_gang_is_untouched():
    world = controller(cluster(), refuses=lambda _: True)
    running_job(world, "job", "nnmm")
    assert claimed(world).evicted == []
    assert len(world.events("owner", "EvictionRefused")) == 1
    world.delete("owner")
    assert (world.run(2 * LOOK_AGAIN).evicted, marked(world), world.engine.state.books.leaving) == (
        [],
        [],
        {},
    )


def test_a_refusal_half_way_is_tried_again_and_costs_no_other_victim():
    refused = {"job2"}
    world = controller(cluster("nmop"), refused.__contains__)
    running_job(world, "job", "nmnm")
    running_job(world, "larger", "ooopp", cpu=0.66)
    assert sorted(claimed(world).run(10).evicted) == ["job0", "job1"]
    new = [name for name in world.pods if "+" in name]
    assert [world.why(name) for name in new] == [refusals.GangBeingEvicted()] * 2
    refused.clear()
    assert sorted(world.run(3).evicted) == JOB
    assert "owner" in world.bound() and not world.bound("job")


def test_a_gang_goes_whole_though_its_preemptor_has_started():
    refused = {"job2"}
    world = controller(cluster(), refused.__contains__)
    running_job(world, "job", "nnmm")
    assert set(claimed(world).bound()) == {"owner", "job2", "job3"}
    (warning,) = world.run(PATIENCE + 5).events("job2", "GangEvictedInPart")
    assert "but for job2, job3" in warning
    refused.clear()
    assert set(world.run(LOOK_AGAIN + 1).bound()) == {"owner"}


def test_a_gang_that_cannot_be_evicted_to_its_end_heals():
    world = controller(cluster(), "job2".__eq__)
    running_job(world, "job", "nnmm")
    claimed(world).delete("owner")
    assert len(world.run(PATIENCE + 2 * LOOK_AGAIN).bound("job")) == 4
    assert (sorted(world.run(300).evicted), marked(world)) == (["job0", "job1"], [])


@pytest.mark.parametrize("evicted", range(4))
@pytest.mark.parametrize("fails_over", [False, True])
def test_a_restart_finishes_what_has_begun_and_nothing_else(evicted, fails_over):
    world = controller(cluster())
    running_job(world, "job", "nnmm")
    world.pod("owner", 2, "a")
    world.run(DELAY - 2)
    while not (marked(world) and len(world.evicted) == evicted):
        if not world.step():
            world.now = world.engine.next_deadline()
    world.delete("owner")
    if fails_over:
        world.engine.set_leading(False, world.now)
        world.run(1).engine.set_leading(True, world.now)
        evicted = len(world.evicted)
    else:
        world.restart()
    world.on_bind = lambda pod: (len(world.evicted) == 4) or pytest.fail(f"{pod.name} ran beside old members")
    assert sorted(world.run(60).evicted) == (JOB if evicted else [])
    assert (len(world.bound("job")), marked(world)) == (4, [])
