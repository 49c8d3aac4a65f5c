"""A queue under its guarantee takes room back: what it needs, from those who can spare it."""

import pytest

from app.core.preemption.planning import room_making
from app.model import instructions as do
from app.model.refusals import AwaitingVictims
from tests.core.scenes import (
    DELAY,
    holding_back_evictions,
    leaf,
    let_through,
    recreating_victims,
    refusing,
    reserved,
    running,
    running_gang,
)
from tests.core.world import World, gang_of, queue

WEB = {"labels": {"tier": "web"}}


def borrowed(cpu=4, a=None, b=None, **fields):
    """Queue b fills the only node with pods of one core."""
    world = World(a or leaf("a", guaranteed=cpu), b or leaf("b"), **fields).node("n", cpu)
    running(world, "b", cpu, 1, "b")
    return world


def test_it_waits_for_the_delay_and_tells_both_sides():
    world = borrowed()
    world.pod("owner", 2, "a")
    assert world.run(DELAY - 0.1).evicted == []
    assert world.run(0.2).evicted == ["b3", "b2"]
    assert "owner" in world.bound()
    assert world.events("b2", "Preempted") == [
        "evicted to make room for default/owner, whose queue root.a is below its guarantee of cpu 4"
    ]
    assert world.events("owner", "Preempting") == ["evicted default/b3, default/b2 to make room"]


@pytest.mark.parametrize("grace", [0, 30])
def test_it_takes_exactly_what_the_guarantee_needs(grace):
    world = recreating_victims(borrowed(10, a=leaf("a", guaranteed=5)))
    world.grace = grace
    world.pods_of("a", 8, 1, "a")
    assert len(world.run(80).evicted) == 5
    assert (world.used("a"), world.used("b")) == (5, 5)


@pytest.mark.parametrize("grace", [0, 30])
@pytest.mark.parametrize("cpu", [12, 100], ids=["node-full-too", "only-the-max"])
def test_a_parents_max_is_made_room_in(cpu, grace):
    parent = queue("p", leaf("a", 5, 10), leaf("b", 5, 10), max=12)
    world = recreating_victims(World(parent).node("n", cpu))
    world.grace = grace
    running(world, "a", 10, 1, "p.a")
    world.pods_of("b", 10, 1, "p.b")
    assert len(world.run(80).evicted) == 3
    assert (world.used("p.a"), world.used("p.b")) == (7, 5)


def test_under_a_full_parent_only_its_own_queues_give():
    world = World(queue("p", leaf("a", 2), leaf("b"), max=2), leaf("outside")).node("n", 4)
    running(world, "b", 2, 1, "p.b")
    running(world, "outside", 2, 1, "outside")
    world.pod("owner", 1, "p.a")
    assert world.run(25).evicted == ["b1"]


def test_one_victim_may_free_both_the_quota_and_the_node():
    world = World(queue("p", leaf("a", 3), leaf("b"), max=5)).node("n", 3).node("m", 3)
    running(world, "large", 1, 3, "p.b", "m")
    running(world, "small", 1, 1, "p.b", "n")
    world.pod("outsider", 1, node_name="n")
    world.pod("owner", 3, "p.a")
    assert world.run(25).evicted == ["large0"]


def test_two_queues_do_not_take_the_same_room_from_each_other():
    world = recreating_victims(World(leaf("a", 5, 10), leaf("b", 5, 10)).node("n", 11))
    running(world, "a", 5, 2, "a")
    world.pods_of("b", 5, 2, "b")
    assert len(world.run(120).evicted) == 2
    assert (world.used("a"), world.used("b")) == (6, 4)


def test_siblings_that_share_a_guarantee_do_not_evict_each_other():
    world = recreating_victims(World(queue("p", leaf("a"), leaf("b"), guaranteed=8)).node("n", 4))
    running(world, "b", 4, 1, "p.b")
    world.pods_of("a", 2, 1, "p.a")
    assert world.run(45).evicted == []


def test_a_parents_guarantee_serves_and_protects_its_leaves():
    queues = queue("p", leaf("x"), guaranteed=3), queue("pq", leaf("y"), guaranteed=2)
    world = World(*queues).node("n", 4)
    running(world, "y", 4, 1, "pq.y")
    world.pods_of("x", 4, 1, "p.x")
    assert world.run(45).evicted == ["y3", "y2"]


@pytest.mark.parametrize("important_first", [False, True])
def test_the_least_important_pods_go(important_first):
    world = World(leaf("a", 5), leaf("b", 3)).node("n", 8)
    for priority, number in sorted([(10, 5), (100, 3)], reverse=important_first):
        world.pods_of(f"of{priority}-", number, 1, "b", "job", node_name="n", priority=priority)
    world.pod("owner", 4, "a", priority=100)
    assert world.run(25).evicted == ["of10-4", "of10-3", "of10-2", "of10-1"]


def test_a_large_victim_does_not_take_its_queue_below_its_guarantee():
    world = World(leaf("a", 2), leaf("b", 3)).node("n", 4)
    running(world, "b", 2, 2, "b")
    world.pod("owner", 1, "a")
    assert world.run(25).evicted == []


def test_a_small_victim_does_not_use_up_the_surplus_that_a_large_one_needs():
    world = World(leaf("a", 3), leaf("b", 1)).node("n", 4)
    running(world, "large", 1, 3, "b")
    running(world, "small", 1, 1, "b")
    world.pod("owner", 3, "a")
    assert world.run(25).evicted == ["large0"]


@pytest.mark.parametrize(
    ("guaranteed", "wanted", "evicts"),
    [
        pytest.param({"cpu": 1, "memory": 100}, {}, True, id="unused-memory-is-no-shelter"),
        pytest.param({"cpu": 1, "memory": 100}, {"memory": 30}, False, id="the-contested-one-is-below"),
        pytest.param({"cpu": 1, "memory": 35}, {}, False, id="another-would-fall-below"),
        pytest.param({"gpu": 1}, {}, True, id="it-uses-nothing-guaranteed"),
    ],
)
def test_a_guarantee_of_several_resources(guaranteed, wanted, evicts):
    world = World(leaf("a", 4), leaf("b", guaranteed)).node("n", 4, {"memory": 60})
    running(world, "b", 4, 1, "b", resources={"memory": 10})
    world.pod("owner", 1, "a", resources=wanted)
    assert bool(world.run(25).evicted) == evicts


@pytest.mark.parametrize(
    ("setting", "pod"),
    [
        pytest.param({"preemption": {"enabled": False}}, {}, id="partition-switch"),
        pytest.param({"a": leaf("a")}, {}, id="no-guarantee"),
        pytest.param({"a": leaf("a")}, {"priority": 1000}, id="priority-alone"),
        pytest.param({"a": leaf("a", 1)}, {}, id="more-than-the-guarantee"),
        pytest.param({"a": leaf("a", 4, preemption_policy="fence")}, {}, id="fenced-in"),
        pytest.param({"b": leaf("b", preemption_policy="disabled")}, {}, id="victims-disabled"),
        pytest.param({"b": leaf("b", 4)}, {}, id="victims-within-their-guarantee"),
        pytest.param({}, {"may_preempt": False}, id="policy-never"),
        pytest.param({}, {"priority": -1}, id="victims-of-higher-priority"),
        pytest.param({}, {"claims": ("missing",)}, id="missing-claim"),
        pytest.param({}, {"resources": {"gpu": 1}}, id="no-node-could-take-it"),
    ],
)
def test_nothing_is_evicted(setting, pod):
    world = borrowed(**setting)
    world.pod("owner", 2, "a", **pod)
    assert world.run(45).evicted == []


@pytest.mark.parametrize(
    "setting",
    [
        pytest.param({"a": leaf("a", 4, preemption_policy="disabled")}, id="a-disabled-leaf-may-preempt"),
        pytest.param({"b": leaf("b", preemption_policy="fence")}, id="a-fence-keeps-nobody-out"),
    ],
)
def test_policies_that_work_one_way(setting):
    world = borrowed(**setting)
    world.pod("owner", 1, "a")
    assert world.run(25).evicted == ["b3"]


def test_a_fenced_parent_keeps_its_preemptors_in():
    fenced = queue("p", leaf("a", 3), leaf("b"), properties={"preemption.policy": "fence"})
    world = World(fenced, leaf("outside")).node("n", 3)
    running(world, "b", 1, 1, "p.b")
    running(world, "outside", 2, 1, "outside")
    world.pods_of("a", 3, 1, "p.a")
    assert world.run(25).evicted == ["b0"]


@pytest.mark.parametrize(
    ("ours", "theirs", "priority", "evicts"),
    [
        pytest.param({"priority_offset": 100}, {}, 0, True, id="high-offset"),
        pytest.param({"priority_offset": -100}, {}, 0, False, id="low-offset"),
        pytest.param({}, {"priority_offset": 100}, 99, False, id="their-offset-counts"),
        pytest.param({}, {"priority_offset": 100}, 100, True, id="their-offset-is-matched"),
        pytest.param({"priority_policy": "fence"}, {"priority_offset": 1}, 999, False, id="our-fence"),
        pytest.param({}, {"priority_policy": "fence", "priority_offset": 1}, 0, False, id="fence-above-us"),
        pytest.param({}, {"priority_policy": "fence", "priority_offset": -5}, -5, True, id="fence-below-us"),
    ],
)
def test_priority_is_relative(ours, theirs, priority, evicts):
    world = borrowed(a=leaf("a", 4, **ours), b=leaf("b", 1, **theirs))
    world.pod("owner", 1, "a", priority=priority)
    assert bool(world.run(25).evicted) == evicts


def test_a_user_at_their_limit_evicts_nothing():
    limited = {**leaf("a", 3), "limits": [{"users": ["*"], "maxresources": {"cpu": 1}}]}
    world = World(queue("p", limited, leaf("b"), max=4)).node("n", 8)
    running(world, "b", 3, 1, "p.b")
    world.pods_of("a", 3, 1, "p.a")
    assert world.run(25).evicted == []


@pytest.mark.parametrize(
    ("on_n", "on_m", "victims"),
    [
        pytest.param((2, {}), (1, {}), {"m0"}, id="fewest"),
        pytest.param((2, {}), (1, {"allows_preemption": False}), {"n0", "n1"}, id="not-opted-out"),
        pytest.param((2, {"priority": -1}), (1, {}), {"n0", "n1"}, id="lowest-priority"),
    ],
)
def test_the_choice_of_node(on_n, on_m, victims):
    world = World(leaf("a", 2), leaf("b"))
    for node, (number, facts) in (("n", on_n), ("m", on_m)):
        running(world.node(node, 2), node, number, 2 / number, "b", node, **facts)
    world.pod("owner", 2, "a")
    assert set(world.run(25).evicted) == victims


def test_a_reservation_that_cannot_preempt_does_not_block_a_guarantee():
    world = World(leaf("a", 4), leaf("b"), leaf("c", 1)).node("n", 4)
    running(world, "b", 4, 1, "b")
    world.pod("meek", 4, "a", may_preempt=False)
    world.run(60).pod("owner", 1, "c")
    assert world.run(10).evicted == ["b3"]
    assert "owner" in world.bound()


def test_a_hold_is_taken_before_a_running_pod():
    world = World(leaf("a", 1, preemption_delay="1s"), leaf("b")).node("n", 2)
    world.scheduler_runs = False
    running(world, "b", 1, 1, "b")
    world.pod("held", 1, "b")
    world.settle().pod("owner", 1, "a")
    world.run(2).scheduler_runs = True
    assert set(world.run(2).bound()) == {"b0", "owner"}


@pytest.mark.parametrize(("allowed", "victims"), [(0, 0), (1, 0), (2, 2)])
def test_a_budget_is_counted_across_the_whole_plan(allowed, victims):
    world = World(leaf("a", 4), leaf("b")).node("n", 4)
    running(world, "b", 4, 1, "b", **WEB)
    world.budget("web", allowed, tier="web")
    world.pod("owner", 2, "a")
    assert len(world.run(25).evicted) == victims


def test_two_plans_share_a_budget():
    world = World(leaf("a", 4), leaf("b")).node("n", 4)
    running(world, "b", 4, 1, "b", **WEB)
    world.budget("web", 3, tier="web")
    world.pods_of("owner", 2, 2, "a")
    assert len(world.run(DELAY + 1).evicted) == 2


def test_a_budget_turns_the_plan_to_other_pods_until_it_allows_more():
    world = World(leaf("a", 3), leaf("b")).node("n", 3)
    running(world, "batch", 1, 1, "b")
    running(world, "web", 2, 1, "b", **WEB)
    world.budget("web", 0, tier="web")
    world.pods_of("owner", 2, 1, "a")
    assert world.run(25).evicted == ["batch0"]
    world.budget("web", 1, tier="web")
    assert world.run(16).evicted == ["batch0", "web1"]


def test_a_pod_under_two_budgets_cannot_be_evicted():
    world = World(leaf("a", 1), leaf("b")).node("n", 1)
    running(world, "b", 1, 1, "b", **WEB)
    world.budget("one", 5, tier="web")
    world.budget("two", 5, tier="web")
    world.pod("owner", 1, "a")
    assert world.run(25).evicted == []


def test_a_refusal_halfway_keeps_what_was_freed():
    world = borrowed()
    refusing(world, "b2")
    world.pod("owner", 2, "a")
    assert world.run(DELAY + 1).evicted == ["b3", "b1"]
    assert "owner" in world.bound()


def test_nothing_is_evicted_on_a_stale_view():
    world = borrowed()
    world.engine.set_stale(True, world.now)
    world.pod("owner", 1, "a")
    assert world.run(25).evicted == []
    world.engine.set_stale(False, world.now)
    assert world.run(0.1).evicted == ["b3"]


def test_a_plan_pauses_while_the_view_is_stale():
    world = borrowed()
    world.grace = 100
    held = holding_back_evictions(world)
    world.pod("owner", 2, "a")
    world.run(DELAY + 1).engine.set_stale(True, world.now)
    let_through(world, held)
    assert world.run(30).evicted == ["b3"]
    assert isinstance(world.why("owner"), AwaitingVictims)
    world.engine.set_stale(False, world.now)
    assert world.settle().evicted == ["b3", "b2"]


def test_a_plan_that_has_begun_is_finished_though_the_guarantee_fills_meanwhile():
    world = borrowed(a=leaf("a", 2))
    held = holding_back_evictions(world)
    world.pod("owner", 2, "a")
    world.run(DELAY + 1).node("tiny", 1).pod("sibling", 1, "a")
    let_through(world.settle(), held)
    assert world.settle().evicted == ["b3", "b2"]
    assert "below its guarantee" in world.events("b2", "Preempted")[0]


def test_a_restart_evicts_nothing_twice():
    world = recreating_victims(borrowed(a=leaf("a", 2)))
    world.grace = 30
    world.pods_of("a", 4, 1, "a")
    world.run(DELAY + 1).restart()
    assert world.run(45).evicted == ["b3", "b2"]
    assert world.used("a") == 2


def test_a_pod_whose_binds_fail_does_not_evict_at_each_attempt():
    world = recreating_victims(World(queue("p", leaf("a", 1), leaf("b"), max=2)).node("n", 9))
    running(world, "b", 2, 1, "p.b")
    recreates = world.intercept

    def intercept(instruction):
        if isinstance(instruction, do.Bind) and instruction.pod.name == "owner":
            world.engine.bind_failed(instruction.pod.uid, "denied", world.now)
            return True
        return recreates(instruction)

    world.intercept = intercept
    world.pod("owner", 1, "p.a")
    assert 1 <= len(world.run(300).evicted) <= 3


def test_a_victim_gets_its_event_though_the_answer_comes_long_after_it_went():
    world = borrowed()
    held = holding_back_evictions(world)
    world.pod("owner", 1, "a")
    world.run(DELAY + 0.1).delete("b3")
    world.run(10).engine.eviction_accepted(held[0].pod.uid, world.now)
    assert len(world.settle().events("b3", "Preempted")) == 1


def test_an_earlier_preemptor_leaves_a_later_one_its_room():
    world = World(leaf("a", 3), leaf("b")).node("n", 1).node("m", 2)
    running(world, "slow", 1, 1, "b", "n")
    running(world, "quick", 1, 2, "b", "m", allows_preemption=False)
    world.grace = 60
    world.pod("first", 1, "a")
    world.run(1).pod("second", 2, "a")
    world.run(DELAY + 1).delete("quick0")
    assert world.run(60).bound() == {"first": "n", "second": "m"}


# Gangs


@pytest.mark.parametrize(("floor", "victims"), [(1, 3), (2, 0)])
def test_it_evicts_for_a_gang_only_if_all_of_it_then_fits(floor, victims):
    world = borrowed(a=leaf("a", 3), b=leaf("b", floor))
    world.pods_of("g", 3, 1, "a", "g", gang=gang_of(w=(3, 1)), group="w")
    assert len(world.run(25).evicted) == len(world.bound("g")) == victims


def test_it_evicts_for_members_that_are_still_to_come():
    world = borrowed()
    world.pod("driver", 1, "a", "g", gang=gang_of(d=(1, 1), w=(2, 1)), group="d")
    assert len(world.run(25).evicted) == 3
    assert "driver" in world.bound()
    assert len(world.events("driver", "Preempting")) == 1
    assert "the gang of default/driver" in world.events("b3", "Preempted")[0]


def test_a_gang_shares_one_large_victim():
    world = World(leaf("a", 4), leaf("b")).node("n", 1).node("m", 4)
    running(world, "small", 1, 1, "b", "n", priority=-1)
    running(world, "large", 1, 4, "b", "m")
    world.pods_of("g", 2, 1, "a", "g", gang=gang_of(w=(2, 1)), group="w")
    assert world.run(25).evicted == ["large0"]
    assert len(world.bound("g")) == 2


@pytest.mark.parametrize(
    ("cpu", "victims"), [(1, {"g3"}), (2, {"g3", "plain0"}), (3, {"g3", "g2", "plain0"})]
)
def test_ordinary_pods_and_surplus_members_go_before_a_gang_is_broken(cpu, victims):
    world = World(leaf("a", 5), leaf("b")).node("n", 5)
    running(world, "plain", 1, 1, "b")
    running_gang(world, "g", gang_of(w=(3, 1)), "b", "nnnn")
    world.pod("owner", cpu, "a")
    assert set(world.run(25).evicted) == victims


@pytest.mark.parametrize("how", ["a-gang", "pods-at-once", "pods-one-by-one"])
def test_as_few_gangs_as_possible_are_broken(how):
    world = recreating_victims(World(leaf("a", 3), leaf("b")))
    for node in "nmopqr":
        world.node(node, 1)
    running_gang(world, "x", gang_of(w=(3, 1)), "b", "noq")
    running_gang(world, "y", gang_of(w=(3, 1)), "b", "mpr")
    gang = {"gang": gang_of(w=(3, 1)), "group": "w"} if how == "a-gang" else {}
    for index in range(3):
        world.pod(f"owner{index}", 1, "a", "job", **gang)
        world.run(20 if how == "pods-one-by-one" else 0)
    assert len(world.run(60).bound("owner")) == 3
    assert len({name[0] for name in world.evicted}) == 1


# A search that takes many slices


@pytest.fixture
def short_slices(monkeypatch):
    monkeypatch.setattr(room_making, "EFFORT_PER_SLICE", 30)
    monkeypatch.setattr(room_making, "QUOTA_CANDIDATES", 3)


@pytest.mark.parametrize("members", [1, 2])
def test_a_long_search_reaches_the_last_nodes_before_it_breaks_a_gang(short_slices, members):
    world = World(leaf("a", 2), leaf("b"))
    nodes = [f"n{index:02}" for index in range(30)]
    for node in nodes:
        world.node(node, 1)
    running_gang(world, "g", gang_of(w=(28, 1)), "b", nodes[:28])
    for node in nodes[28:]:
        running(world, f"plain-{node}", 1, 1, "b", node)
    world.pods_of("owner", members, 1, "a", "job", gang=gang_of(w=(members, 1)), group="w")
    assert len(world.run(DELAY + 1).bound("owner")) == members
    assert all(name.startswith("plain") for name in world.evicted)


def test_a_long_search_for_quota_reaches_the_oldest_pods(short_slices):
    world = World(queue("p", leaf("a", 5), leaf("b"), max=25)).node("n", 50)
    running(world, "old", 5, 1, "p.b")
    running(world, "important", 20, 1, "p.b", priority=9)
    world.pod("owner", 5, "p.a")
    assert sorted(world.run(DELAY + 1).evicted) == [f"old{index}" for index in range(5)]
    assert reserved(world) == {}
