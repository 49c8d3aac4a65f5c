"""The stock scheduler's priority preemption goes on, within what protects Usher's own victims."""

import pytest

from app.core.preemption.evictions import DELETION_LAG
from tests.core.scenes import leaf, reserved, running, running_gang
from tests.core.world import World, gang_of, queue


def propose(world, name, **victims):
    """Call the webhook with victims by node, and return its answer in names."""
    proposals = {node: [world.pods[victim].uid for victim in names] for node, names in victims.items()}
    answer = world.settle().engine.preempt(world.pods[name], proposals, world.now)
    world.settle()
    return {node: [uid.partition("#")[0] for uid in uids] for node, uids in answer.items()}


def full_node(a=None, b=None, **facts):
    world = World(a or leaf("a"), b or leaf("b")).node("n", 3)
    running(world, "b", 3, 1, "b", **facts)
    return world


def test_the_victims_are_told_and_the_room_is_kept():
    world = full_node()
    world.pod("urgent", 2, "a", priority=10)
    assert propose(world, "urgent", n=["b1", "b2"]) == {"n": ["b2", "b1"]}
    assert world.events("b1", "Preempted") == [
        "evicted to make room for default/urgent, which has the higher priority 10"
    ]
    assert world.events("urgent", "Preempting") == ["evicted default/b2, default/b1 to make room"]
    world.pod("rival", 1, "a", priority=99)
    world.delete("b2")
    world.run(1).delete("b1")
    assert set(world.settle().bound()) == {"b0", "urgent"}
    assert world.evicted == []  # the scheduler deletes them itself


@pytest.mark.parametrize(
    "queues",
    [
        pytest.param({"a": leaf("a", max=1)}, id="over-quota"),
        pytest.param({"b": leaf("b", guaranteed=2)}, id="another-queues-guarantee"),
        pytest.param({"b": leaf("b", preemption_policy="disabled")}, id="victims-disabled"),
        pytest.param({"a": leaf("a", preemption_policy="fence")}, id="fenced-in"),
        pytest.param({"b": leaf("b", priority_offset=10)}, id="not-higher-after-offsets"),
    ],
)
def test_it_is_vetoed(queues):
    world = full_node(**queues)
    world.pod("urgent", 2, "a", priority=10)
    assert propose(world, "urgent", n=["b1", "b2"]) == {}
    assert not world.queue("b").leaving


def test_a_guarantee_does_not_protect_a_queue_from_its_own_pods():
    world = full_node(b=leaf("b", guaranteed=3))
    world.pod("urgent", 1, "b", priority=10)
    assert propose(world, "urgent", n=["b2"]) == {"n": ["b2"]}


def test_two_preemptors_cannot_share_one_surplus():
    world = full_node(b=leaf("b", guaranteed=2))
    world.pods_of("urgent", 2, 1, "a", priority=10)
    assert propose(world, "urgent0", n=["b2"]) == {"n": ["b2"]}
    assert propose(world, "urgent1", n=["b1"]) == {}


def test_two_preemptors_cannot_share_one_quota():
    world = full_node(a=leaf("a", max=1))
    world.pods_of("urgent", 2, 1, "a", priority=10)
    assert propose(world, "urgent0", n=["b2"]) == {"n": ["b2"]}
    assert propose(world, "urgent1", n=["b1"]) == {}


def test_a_budget_is_kept():
    world = full_node(labels={"k": "v"})
    world.budget("b", 1, k="v")
    world.pod("urgent", 2, "a", priority=10)
    assert propose(world, "urgent", n=["b1", "b2"]) == {}


def test_a_protected_victim_is_replaced_by_one_that_is_not():
    world = World(leaf("a"), leaf("b"), leaf("safe", 1)).node("n", 2)
    running(world, "b", 1, 1, "b")
    running(world, "safe", 1, 1, "safe")
    world.pod("urgent", 1, "a", priority=10)
    assert propose(world, "urgent", n=["safe0"]) == {"n": ["b0"]}


def test_a_node_where_no_gang_breaks_is_chosen():
    world = World(queue("a"), queue("b")).node("n", 2).node("m", 2)
    running_gang(world, "g", gang_of(w=(2, 1)), "b", "nn")
    running(world, "plain", 2, 1, "b", "m", priority=5)
    world.pod("urgent", 1, "a", priority=10)
    assert propose(world, "urgent", n=["g1"], m=["plain1"]) == {"m": ["plain1"]}


def test_a_pod_with_a_plan_gets_no_second_one():
    world = full_node()
    world.pod("urgent", 1, "a", priority=10)
    propose(world, "urgent", n=["b2"])
    assert propose(world, "urgent", n=["b1"]) == {}


def test_a_pod_in_no_queue_is_a_victim_only_if_proposed():
    world = World(leaf("a")).node("n", 2)
    world.pods_of("outsider", 2, 1, node_name="n")
    world.pod("urgent", 1, "a", priority=10)
    assert propose(world, "urgent", n=["outsider0"]) == {"n": ["outsider0"]}


@pytest.mark.parametrize("path", ["a", ""], ids=["managed", "in-no-queue"])
def test_a_daemon_pod_is_nobodys_victim(path):
    world = World(leaf("a")).node("n", 1).node("m", 1)
    world.daemon("agent", "n", node_name="n")
    world.pod("plain", 1, "a", node_name="m")
    world.pod("urgent", 1, path, priority=10)
    assert propose(world, "urgent", n=["agent"], m=["plain"]) == {"m": ["plain"]}


def test_a_hold_and_a_running_pod_can_make_room_together():
    world = World(leaf("a"), leaf("b")).node("n", 2)
    running(world, "b", 1, 1, "b")
    world.provisioning.add("held")
    world.pod("held", 1, "b")
    world.settle().pod("urgent", 2, "a", priority=10)
    assert propose(world, "urgent", n=["b0"]) == {"n": ["b0"]}
    assert not world.record("held").has_hold


def test_victims_that_the_scheduler_does_not_delete_are_released():
    world = full_node()
    world.pod("urgent", 1, "a", priority=10)
    propose(world, "urgent", n=["b2"])
    assert not world.run(DELETION_LAG + 1).queue("b").leaving
    assert world.evicted == []
    assert propose(world, "urgent", n=["b2"]) == {"n": ["b2"]}


@pytest.mark.parametrize(("members", "victims"), [(3, 3), (4, 0)])
def test_for_a_gang_usher_evicts_for_all_or_none(members, victims):
    world = full_node()
    world.pods_of("g", members, 1, "a", "g", gang=gang_of(w=(members, 1)), group="w", priority=10)
    assert propose(world, "g0", n=["b2"]) == {}
    assert len(world.run(5).evicted) == len(world.bound("g")) == victims
    assert reserved(world) == {}


def test_it_is_vetoed_on_a_stale_view():
    world = full_node()
    world.pod("urgent", 1, "a", priority=10)
    world.engine.set_stale(True, world.now)
    assert propose(world, "urgent", n=["b2"]) == {}
