"""A DaemonSet pod takes its node, at the least cost that the order of victims allows."""

import pytest

from app.core.intake.pod_changes import STUCK_AFTER
from app.model.cluster import DaemonSetFacts, PriorityClassFacts
from app.model.constraints import Constraints, HostPort, PodTerm, Taint
from app.model.refusals import AwaitingVictims, OverQuota, Predicate
from tests.core.scenes import holding_back_evictions, leaf, let_through, refusing, reserved, running
from tests.core.world import World, selecting

PORT = Constraints(host_ports=(HostPort(8080),))


def a_node(cpu, **fields):
    return World(leaf("a"), leaf("b", max=2)).node("n", cpu, **fields)


@pytest.mark.parametrize("sizes", [(5, 15), (15, 5)], ids=["newer-is-large", "older-is-large"])
def test_only_the_pod_that_frees_enough_goes(sizes):
    world = a_node(20)
    for cpu in sizes:
        world.pod(f"of{cpu}", cpu, "a", node_name="n")
    world.daemon("agent", "n", 15)
    world.run(60)
    assert world.evicted == ["of15"]
    assert world.bound() == {"of5": "n", "agent": "n"}
    assert world.events("of15", "Preempted") == [
        "evicted to make room for default/agent, a DaemonSet pod that can run only on node n"
    ]
    assert world.events("agent", "Preempting") == ["evicted default/of15 to make room"]


@pytest.mark.parametrize(("cpu", "victims"), [(1, "S"), (2, "SR"), (3, "SRQ"), (4, "SRP"), (5, "SRQP")])
def test_ordinary_pods_go_before_opted_out_ones_and_originators(cpu, victims):
    world = a_node(5)
    world.pod("P", 2, "a", "job", node_name="n")
    world.pod("Q", 1, "a", "job", node_name="n", allows_preemption=False)
    world.pod("R", 1, "a", "job", node_name="n", priority=5)
    world.pod("S", 1, "a", "job", node_name="n")
    world.daemon("agent", "n", cpu, priority=10)
    world.run(5)
    assert "".join(world.evicted) == victims
    assert "agent" in world.bound()


@pytest.mark.parametrize(("own_word", "victim"), [(None, "old0"), (True, "new0")])
def test_a_priority_class_opts_out_unless_the_pod_says_otherwise(own_word, victim):
    world = a_node(2)
    world.put(PriorityClassFacts("precious", allows_preemption=False))
    running(world, "old", 1, 1, "a")
    running(world, "new", 1, 1, "a", priority_class="precious", allows_preemption=own_word)
    world.daemon("agent", "n")
    assert world.run(5).evicted == [victim]


def test_free_room_counts():
    world = a_node(4)
    running(world, "p", 3, 1, "a")
    world.daemon("agent", "n", 2)
    assert world.run(5).evicted == ["p2"]


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        pytest.param({"constraints": PORT}, PORT, id="host-port"),
        pytest.param(
            {"labels": {"kind": "noisy"}},
            Constraints(
                anti_affinity=(
                    PodTerm("kubernetes.io/hostname", selecting(kind="noisy"), frozenset({"default"})),
                )
            ),
            id="anti-affinity",
        ),
    ],
)
def test_the_pod_that_clashes_goes_and_no_other(theirs, ours):
    world = a_node(8)
    running(world, "clash", 1, 1, "a", **theirs)
    running(world, "newer", 3, 1, "a")
    world.daemon("agent", "n", constraints=ours)
    assert world.run(5).evicted == ["clash0"]
    assert "agent" in world.bound()


def test_nothing_goes_for_a_pod_that_does_not_tolerate_the_node():
    world = a_node(2, taints=(Taint("dedicated"),))
    running(world, "p", 2, 1, "a")
    world.daemon("agent", "n")
    assert world.run(25).evicted == []
    assert world.why("agent").cause.predicate is Predicate.TAINT_TOLERATION
    assert reserved(world) == {"agent": "n"}


@pytest.mark.parametrize(
    "add_obstacle",
    [
        pytest.param(lambda w: w.pod("x", 1, "a", node_name="n", priority=1), id="higher-priority"),
        pytest.param(lambda w: w.pod("x", 1, node_name="n"), id="in-no-queue"),
        pytest.param(lambda w: w.daemon("x", "n", queue="a", node_name="n"), id="another-daemon"),
        pytest.param(
            lambda w: (w.pod("x", 1, "a", node_name="n", labels={"k": "v"}), w.budget("b", 0, k="v")),
            id="budget",
        ),
    ],
)
def test_nothing_goes_unless_the_pod_then_fits(add_obstacle):
    world = a_node(3)
    add_obstacle(world)
    running(world, "p", 2, 1, "a")
    world.daemon("agent", "n", 3)
    assert world.run(25).evicted == []


def test_guarantees_and_preemption_settings_do_not_stop_it():
    world = World(leaf("a", guaranteed=2, preemption_policy="disabled"), preemption={"enabled": False})
    running(world.node("n", 2), "p", 2, 1, "a")
    world.daemon("agent", "n", may_preempt=False)
    assert world.settle().evicted == ["p1"]


def test_a_labelled_daemon_pod_over_quota_evicts_nothing():
    world = a_node(4)
    running(world, "p", 2, 1, "a")
    running(world, "q", 2, 1, "b")
    world.daemon("agent", "n", queue="b")
    assert world.run(25).evicted == []
    assert isinstance(world.why("agent"), OverQuota)


@pytest.mark.parametrize(("ends", "victims"), [("p2", ["p3"]), ("p0", ["p3"]), ("p3", ["p2"])])
def test_a_pod_that_ends_by_itself_spares_a_victim(ends, victims):
    world = a_node(4)
    running(world, "p", 4, 1, "a")
    held = holding_back_evictions(world)
    world.daemon("agent", "n", 2)
    world.settle().delete(ends)
    let_through(world, held)
    assert world.run(30).evicted == victims
    assert "agent" in world.bound()


def test_room_that_is_being_freed_is_waited_for():
    world = a_node(2)
    world.grace = 20
    running(world, "p", 2, 1, "a")
    world.terminate("p0")
    world.daemon("agent", "n")
    assert world.run(10).why("agent") == AwaitingVictims(("n",), ("default/p0",))
    assert world.run(11).evicted == []
    assert "agent" in world.bound()


def test_no_waiting_pod_takes_the_freed_room_first():
    world = a_node(3)
    world.grace = 10
    running(world, "p", 3, 1, "a")
    world.pods_of("managed", 2, 1, "a", priority=100)
    world.pod("outsider", 1)
    world.run(60).daemon("agent", "n", 3)
    world.settle().delete("p0")
    assert set(world.run(5).bound()) == {"p1", "p2"}
    assert world.run(6).bound() == {"agent": "n"}


def test_two_daemon_pods_do_not_count_on_the_same_victim():
    world = a_node(4)
    world.grace = 10
    running(world, "p", 4, 1, "a")
    world.daemon("agent1", "n")
    world.daemon("agent2", "n")
    assert world.settle().evicted == ["p3", "p2"]
    assert len(world.run(11).bound("agent")) == 2


def test_a_refused_eviction_leads_to_another_victim():
    world = a_node(2)
    running(world, "p", 2, 1, "a")
    refusing(world, "p1")
    world.daemon("agent", "n")
    assert world.settle().evicted == ["p0"]
    assert world.events("agent", "EvictionRefused") == ["could not evict default/p1: too many requests"]
    assert world.events("p1", "Preempted") == []


def test_a_stuck_victim_costs_no_second_one():
    world = a_node(2)
    running(world, "p", 2, 1, "a")
    world.terminate = lambda name: world.change(name, deleted_at=world.now)
    world.daemon("agent", "n")
    assert world.run(3 * STUCK_AFTER).evicted == ["p1"]
    world.delete("p1")
    assert "agent" in world.settle().bound()


def test_a_pod_whose_freed_room_was_taken_evicts_no_more():
    world = a_node(3)
    world.grace = 5
    running(world, "p", 3, 1, "a")
    world.daemon("agent", "n")
    world.settle().pod("intruder", 1, node_name="n")
    assert world.run(300).evicted == ["p2"]


def test_a_pod_that_the_scheduler_keeps_refusing_evicts_once():
    world = a_node(2)
    running(world, "p", 2, 1, "a")
    world.pods_of("waiting", 5, 1, "a")
    world.unschedulable.add("agent")
    world.daemon("agent", "n")
    assert world.run(120).evicted == ["p1"]


def test_a_pod_too_large_for_its_node_keeps_no_room():
    world = a_node(4)
    world.daemon("agent", "n", 5)
    world.pod("small", 1, "a")
    assert world.run(5).bound() == {"small": "n"}


def test_its_deletion_spares_the_victims_that_are_left():
    world = a_node(3)
    running(world, "p", 3, 1, "a")
    held = holding_back_evictions(world)
    world.daemon("agent", "n", 3)
    world.settle().delete("agent")
    let_through(world, held)
    assert world.run(25).evicted == ["p2"]
    assert not world.queue("a").leaving


@pytest.mark.parametrize(
    "owner",
    [
        pytest.param(None, id="does-not-exist"),
        pytest.param(DaemonSetFacts("set", "default", selecting(daemon="other")), id="selects-other-pods"),
        pytest.param(DaemonSetFacts("set", "elsewhere", selecting(daemon="x")), id="in-another-namespace"),
    ],
)
def test_an_owner_reference_alone_evicts_nothing(owner):
    world = a_node(2)
    running(world, "p", 2, 1, "a")
    if owner:
        world.put(owner)
    world.pod("claimant", 1, "a", daemon_set="set", pinned_node="n", labels={"daemon": "x"})
    assert world.run(25).evicted == []


def test_an_owner_that_the_watch_shows_late_counts():
    world = a_node(2)
    running(world, "p", 2, 1, "a")
    world.pod("agent", 1, daemon_set="set", pinned_node="n", labels={"daemon": "x"})
    world.run(5).put(DaemonSetFacts("set", "default", selecting(daemon="x")))
    assert world.settle().evicted == ["p1"]


RELEASES = {
    "set deleted": lambda world: world.engine.gone(
        world.engine.state.cluster.daemon_sets["set-d"], world.now
    ),
    "owner removed": lambda world: world.change("d", daemon_set=""),
    "relabelled": lambda world: world.change("d", labels={}),
}


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("node", ["", "n"])
def test_a_pod_that_leaves_its_daemon_set_is_an_ordinary_one(release, node):
    world = World(leaf("a")).node("n", 2)
    world.pod("victim", 1, "a", node_name="n")
    world.daemon("d", "n", cpu=1 if node else 2, node_name=node)
    assert world.record("d").permanent
    RELEASES[release](world)
    assert world.run(60).evicted == []
    assert (world.record("d").permanent, world.record("d").required_node) == (False, "")
