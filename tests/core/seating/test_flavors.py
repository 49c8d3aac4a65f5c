"""Flavors: a quota for each type of GPU."""

import pytest

from app.core.views.waiting.estimates import expected_start
from app.model import refusals as r
from app.model.constraints import Constraints, NodeRules, NodeTerm, Requirement
from app.model.gang import GangSpec, TaskGroup
from app.model.pod import User
from app.model.wording import describe
from tests.core.flavored import FLAVORS, GPU, H100, T4, gpu_node, gpu_pods, gpus, on, world_of
from tests.core.world import queue


def test_pods_get_flavors_in_the_order_listed_as_far_as_quota_allows():
    world = world_of(queue("a", max={H100: 3}))
    gpu_pods(world, "p", 6, "a")
    assert on(world.settle()) == {"h100": 3, "t4": 3}
    assert gpus(world, "a") == {GPU: 6, H100: 3, T4: 3}


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        ({H100: 0}, {"t4": 4}),
        ({T4: 0}, {"h100": 4}),
        ({H100: 0, T4: 0}, {}),
        ({H100: 1, T4: 2}, {"h100": 1, "t4": 2}),
        ({GPU: 3, H100: 1}, {"h100": 1, "t4": 2}),
    ],
)
def test_maxima(limits, expected):
    world = world_of(queue("a", max=limits))
    gpu_pods(world, "p", 10, "a")
    assert on(world.run(60)) == expected


def test_nodes_of_no_flavor_come_last_and_count_only_for_the_resource():
    world = world_of(queue("a", max={H100: 1, T4: 1}))
    gpu_node(world, "a10-0")
    gpu_pods(world, "p", 3, "a")
    assert on(world.settle()) == {"h100": 1, "t4": 1, "a10": 1}
    assert gpus(world, "a") == {GPU: 3, H100: 1, T4: 1}


def test_a_pod_without_the_resource_is_not_charged_or_confined():
    world = world_of(queue("a", max={H100: 0, T4: 0}))
    world.pods_of("p", 4, 16, "a")
    assert on(world.settle()) == {"h100": 2, "t4": 2}
    assert gpus(world, "a") == {}


def test_user_limits():
    world = world_of(queue("a", limits=[{"users": ["*"], "maxresources": {H100: 1}}]))
    for user in ("ana", "bo"):
        gpu_pods(world, user, 2, "a", user=User(user))
    assert [on(world.settle(), user) for user in ("ana", "bo")] == [{"h100": 1, "t4": 1}] * 2


def test_a_pod_that_selects_a_flavor_waits_for_its_quota_and_blocks_nobody():
    world = world_of(queue("a", max={H100: 1}))
    gpu_pods(world, "picky", 3, "a", model="h100")
    gpu_pods(world, "any", 2, "a")
    assert (on(world.run(10), "picky"), on(world, "any")) == ({"h100": 1}, {"t4": 2})
    assert world.why("picky2") == r.OverQuota(r.LimitOwner("root.a"), {H100: 1}, {H100: 1}, {H100: 1})
    assert world.queue("a").pending[H100] == 2
    world.delete("picky0")
    assert "picky1" in world.settle().bound()


def test_the_explanation_covers_every_flavor():
    world = world_of(queue("a", max={H100: 1}))
    gpu_pods(world, "p", 7, "a")
    assert describe(world.settle().why("p6")) == (
        f"0 of 4 nodes can take cpu 1, {GPU} 1: 2 not of flavor {T4} (Flavor), "
        f"2 insufficient {GPU} (NodeResourcesFit); "
        f"with {H100}, queue root.a is at its max: {H100} 1 of 1 in use, 1 more needed"
    )


@pytest.mark.parametrize("freed", ["h100", "t4"])
def test_a_waiting_pod_takes_whichever_comes_free(freed):
    world = world_of(queue("a", max={H100: 1}))
    gpu_pods(world, "p", 6, "a")
    world.delete(next(name for name, node in world.run(10).bound().items() if node.startswith(freed)))
    assert on(world.settle(), "p5") == {freed: 1}


def test_a_new_node_opens_a_flavor_for_a_pod_that_waited_for_quota():
    world = world_of(queue("a", max={H100: 0}), t4=0)
    gpu_pods(world, "p", 1, "a")
    assert isinstance(world.run(5).why("p0"), r.TooLargeForQuota)
    gpu_node(world, "t4-0")
    assert on(world.settle()) == {"t4": 1}


def test_fair_share_measures_a_flavor_against_its_own_capacity():
    world = world_of(queue("a"), queue("b"), h100=1, t4=4)
    gpu_pods(world, "a", 1, "a", model="h100")
    gpu_pods(world, "b", 1, "b", model="t4")
    world.settle()
    assert [world.queue(name).rank.share for name in "ab"] == [1 / 2, 1 / 8]


def test_soft_preferences_choose_only_within_the_flavor():
    world = world_of(queue("a", max={T4: 0}))
    world.scheduler_runs = False
    world.pod("p", 1, "a", resources={GPU: 1}, constraints=Constraints(has_preferences=True))
    pod = world.settle().pods["p"]
    assert set(world.engine.filter(pod, list(world.nodes), world.now).passed) == {"h100-0", "h100-1"}
    world.engine.bind(pod.uid, "t4-0", world.now)
    assert on(world.settle()) == {}
    assert gpus(world, "a") == {GPU: 1, H100: 1}


def test_a_flavor_whose_nodes_the_scheduler_refuses_gives_way_to_the_next():
    world = world_of(queue("a"))
    world.feasible = lambda pod: ["t4-0", "t4-1"]
    gpu_pods(world, "p", 1, "a")
    assert on(world.run(30)) == {"t4": 1}


# Gangs


def gang(world, name, queue_name, present=None, **groups):
    """Each group is a number of members with one GPU."""
    request = {"cpu": 1000, "pods": 1, GPU: 1}
    spec = GangSpec(tuple(TaskGroup(group, size, request) for group, size in groups.items()), 900.0, False)
    for group, size in groups.items():
        gpu_pods(world, f"{name}-{group}", present or size, queue_name, app=name, gang=spec, group=group)
    return spec


def test_a_group_gets_one_flavor():
    world = world_of(queue("a", max={H100: 2}))
    gang(world, "g", "a", w=3)
    assert on(world.settle()) == {"t4": 3}


def test_a_group_is_not_spread_over_flavors_to_fit():
    world = world_of(queue("a"))
    gang(world, "g", "a", w=5)
    assert on(world.run(10)) == {}
    assert world.why("g-w0").members_with_room == 4


def test_groups_may_differ_in_flavor():
    world = world_of(queue("a"))
    gang(world, "g", "a", x=3, y=3)
    assert (on(world.settle(), "g-x"), on(world, "g-y")) == ({"h100": 3}, {"t4": 3})


def test_many_groups_are_shared_out_without_trying_every_combination():
    world = world_of(queue("a", max={H100: 5}), h100=8, t4=8)
    gang(world, "g", "a", **{f"x{index}-": 1 for index in range(20)})
    assert on(world.settle()) == {"h100": 5, "t4": 15}


def test_late_and_further_members_keep_to_their_groups_flavor():
    world = world_of(queue("a", max={H100: 2}))
    spec = gang(world, "g", "a", present=1, w=3)
    assert gpus(world.run(2), "a") == {GPU: 3, T4: 3}
    gpu_pods(world, "g-late", 4, "a", app="g", gang=spec, group="w")
    assert on(world.run(10)) == {"t4": 4}


# Reservations


def test_room_is_reserved_in_the_flavor_that_is_free_soonest():
    world = world_of(queue("a"), h100=1, t4=1)
    gpu_pods(world, "long", 1, "a", model="h100", run_time=1000.0)
    gpu_pods(world, "short", 1, "a", model="t4", run_time=100.0)
    world.settle().pod("big", 1, "a", resources={GPU: 2})
    reservation = world.run(5).record("big").ask.reservation
    assert (list(reservation.seats.values()), reservation.charge[T4]) == (["t4-0"], 2)
    gpu_pods(world, "slow", 1, "a", model="t4", run_time=500.0)
    gpu_pods(world, "quick", 1, "a", model="t4", run_time=50.0)
    assert set(world.run(5).bound()) == {"long0", "short0", "quick0"}


def test_a_gang_reserves_in_a_flavor_that_could_hold_it():
    world = world_of(queue("a"), h100=1, t4=2)
    gpu_pods(world, "old", 1, "a", model="t4")
    gang(world.settle(), "g", "a", w=4)
    assert set(world.run(5).record("g-w0").ask.reservation.seats.values()) == {"t4-0", "t4-1"}


def test_a_flavors_quota_is_reserved_and_other_flavors_stay_open():
    world = world_of(queue("a", max={H100: 2}))
    gpu_pods(world, "old", 1, "a")
    gpu_pods(world.settle(), "big", 1, "a", model="h100", each=2)
    gpu_pods(world.run(5), "small", 1, "a")
    assert on(world.settle(), "small") == {"t4": 1}
    world.delete("old0")
    assert on(world.settle(), "big") == {"h100": 1}


def test_the_expected_start_counts_on_any_flavors_quota():
    world = world_of(queue("a", max={H100: 1, T4: 1}))
    start = world.now
    for name, seconds in (("x", 500.0), ("y", 200.0), ("z", 400.0), ("last", 400.0)):
        gpu_pods(world, name, 1, "a", run_time=seconds)
    steps = expected_start(world.settle().engine.state, world.record("last0"))
    with pytest.raises(StopIteration) as done:
        while True:
            next(steps)
    assert done.value.value.at == start + 500


# Autoscalers


def shown(world):
    return sorted(pod.facts.name for pod in world.engine.state.shown_pods)


def test_autoscalers_see_as_many_as_all_flavors_quotas_allow():
    world = world_of(queue("a", max={H100: 1, T4: 2}), queue("b"))
    gpu_pods(world, "b", 8, "b")
    gpu_pods(world.settle(), "p", 6, "a", gated=True)
    assert shown(world.run(5)) == ["p0", "p1", "p2"]


def test_a_flavor_without_nodes_has_its_quota_all_the_same():
    world = world_of(queue("a", max={H100: 2, T4: 0}), h100=0)
    gpu_pods(world, "p", 4, "a", model="h100", gated=True)
    either = NodeRules(affinity=(NodeTerm((Requirement("model", "In", ("h100", "t4")),)),))
    world.pod("either", 1, "a", resources={GPU: 1}, constraints=Constraints(either), gated=True)
    assert shown(world.run(5)) == ["p0", "p1"]
    world.delete("p0", "p1", "p2")
    assert shown(world.run(5)) == ["either", "p3"]


# Preemption


def test_a_queue_owed_h100s_evicts_only_on_h100_nodes():
    world = world_of(queue("a", guaranteed={H100: 2}), queue("b"))
    gpu_pods(world, "b", 8, "b")
    before = world.settle().bound()
    gpu_pods(world, "a", 4, "a")
    assert on(world.run(120), "a") == {"h100": 2}
    assert [before[name][:4] for name in world.evicted] == ["h100"] * 2


def test_a_guarantee_of_the_second_flavor_is_claimed_too():
    world = world_of(queue("a", guaranteed={T4: 1}), queue("b"))
    gpu_pods(world, "b", 8, "b")
    gpu_pods(world.settle(), "a", 2, "a")
    assert (on(world.run(120), "a"), len(world.evicted)) == ({"t4": 1}, 1)


def test_victims_are_sought_in_the_next_flavor_when_the_first_is_guaranteed_to_others():
    world = world_of(queue("a", guaranteed={GPU: 2}), queue("b", guaranteed={H100: 6, "cpu": 1}))
    gpu_pods(world, "b", 8, "b")
    gpu_pods(world.settle(), "a", 2, "a")
    assert (on(world.run(120), "a"), len(world.evicted)) == ({"t4": 2}, 2)


def test_priority_evicts_only_where_quota_would_let_the_pod_run():
    world = world_of(queue("a", max={H100: 0}), queue("b"))
    gpu_pods(world, "b", 8, "b")
    gpu_pods(world.settle(), "urgent", 1, "a", priority=10)
    proposals = {node: [world.pods[name].uid] for name, node in world.settle().bound().items()}
    pod = world.pods["urgent0"]
    assert world.engine.preempt(pod, {"h100-0": proposals["h100-0"]}, world.now) == {}
    [node] = world.engine.preempt(pod, proposals, world.now)
    assert node.startswith("t4")


# Changes


@pytest.mark.parametrize("quota_preemption", [False, True])
@pytest.mark.parametrize("change", ["relabel", "reload"])
def test_a_change_recharges_and_evicts_only_with_quota_preemption(change, quota_preemption):
    a = queue("a", max={H100: 1}, properties={"quota.preemption.delay": "10s"})
    fields = {"preemption": {"quotapreemptionenabled": quota_preemption}}
    world = world_of(a, h100=0, t4=1, **fields)
    gpu_pods(world, "p", 2, "a")
    assert gpus(world.settle(), "a") == {GPU: 2, T4: 2}
    if change == "relabel":
        gpu_node(world, "t4-0", model="h100")
    else:
        world.reload(a, flavors=[FLAVORS[1] | {"name": H100}], **fields)
    assert gpus(world.settle(), "a") == {GPU: 2, H100: 2}
    assert len(world.run(120).evicted) == quota_preemption


@pytest.mark.parametrize("returns", [False, True])
def test_a_pod_keeps_its_flavor_while_its_node_is_deleted(returns):
    world = world_of(queue("a", max={H100: 1}), t4=0)
    gpu_pods(world, "p", 2, "a")
    [(first, node)] = world.settle().bound().items()
    world.remove_node(node)
    if returns:
        gpu_node(world.settle(), node)
    assert gpus(world.run(5), "a") == {GPU: 1, H100: 1}
    world.delete(first)
    assert len(world.run(5).bound().keys() - {first}) == 1


def test_a_hold_leaves_a_node_that_changes_its_flavor():
    world = world_of(queue("a", max={H100: 0}), h100=0, t4=1)
    world.scheduler_runs = False
    gpu_pods(world, "p", 1, "a")
    gpu_node(world.settle(), "t4-0", model="h100")
    world.scheduler_runs = True
    assert (world.run(5).bound(), gpus(world, "a")) == ({}, {})


def test_dropping_the_flavors_frees_waiting_pods():
    a = queue("a", max={H100: 1, T4: 1})
    world = world_of(a)
    gpu_pods(world, "p", 4, "a")
    world.run(5).reload(a)
    assert (len(world.settle().bound()), gpus(world, "a")) == (4, {GPU: 4})


def test_charges_survive_a_restart():
    world = world_of(queue("a", max={H100: 1, T4: 1}))
    gpu_pods(world, "p", 3, "a")
    world.settle().restart()
    assert gpus(world.run(70), "a") == {GPU: 2, H100: 1, T4: 1}
