"""Nobody is evicted for a pod that the stock filters would then refuse."""

import pytest

from app.model import storage as s
from app.model.cluster import UnreadableKind
from app.model.constraints import Constraints, NodeRules
from app.model.refusals import ClaimProblem, UnusableClaim
from tests.core.nodes import test_storage as make
from tests.core.scenes import DELAY, leaf, recreating_victims, running
from tests.core.world import World, gang_of

HOST = "kubernetes.io/hostname"


def full(guaranteed=4, grace=0):
    world = World(leaf("a", guaranteed=guaranteed), leaf("b"))
    world.grace = grace
    for name in ("n1", "n2", "n3"):
        running(world.node(name), f"{name}-", 4, 1, "b", name)
    world.put(make.LOCAL)
    world.put(make.CLOUD)
    return world.settle()


def pinned_to(node):
    return Constraints(NodeRules(affinity=make.within(HOST, node)))


def claiming(world, name, storage_class="local", **facts):
    world.put(make.claim(name, storage_class, namespace="default"))
    return world.pod(name, 1, "a", claims=(name,), **facts)


@pytest.mark.parametrize("volumes", [0, 1, 2, 3])
@pytest.mark.parametrize("grace", [0, 10])
def test_victims_are_where_the_volumes_are_and_no_more_than_they(volumes, grace):
    world = full(grace=grace)
    for index in range(volumes):
        world.put(make.volume(f"v{index}", "n3", key=HOST))
    claiming(world, "p0"), claiming(world, "p1")
    assert list(world.run(60).bound("p").values()) == ["n3"] * min(volumes, 2)
    assert [name[:2] for name in world.evicted] == ["n3"] * min(volumes, 2)


def test_preemptors_on_different_nodes_do_not_count_on_one_volume():
    world = full(grace=10)
    world.put(make.volume("anywhere"))
    for index in range(2):
        world.put(make.claim(f"p{index}", namespace="default"))
        world.pod(f"p{index}", 2, "a", claims=(f"p{index}",), constraints=pinned_to(f"n{index + 1}"))
    assert (len(world.run(60).bound("p")), len(world.evicted)) == (1, 2)


def test_replicas_that_share_a_claim_for_one_pod_evict_for_one():
    world = full(grace=10)
    world.put(make.claim("data", volume="v", modes=make.ONE_POD, namespace="default"))
    world.put(make.volume("v"))
    world.pods_of("p", 3, 1, "a", claims=("data",))
    assert (list(world.run(60).bound("p")), len(world.evicted)) == (["p0"], 1)
    world.delete("p0")
    assert list(world.settle().bound("p")) == ["p1"]


@pytest.mark.parametrize(("volumes", "victims"), [(2, 0), (3, 3)])
def test_a_gang_needs_a_volume_for_each_member(volumes, victims):
    world = full()
    for index in range(volumes):
        world.put(make.volume(f"v{index}", f"n{index % 2 + 1}", key=HOST))
    for index in range(3):
        claiming(world, f"p{index}", app="g", gang=gang_of(w=(3, 1)), group="w")
    assert (len(world.run(60).bound("p")), len(world.evicted)) == (victims, victims)


def test_the_victim_is_one_that_frees_an_attach_slot():
    world = World(leaf("a", guaranteed=1), leaf("b")).node("n", 3)
    world.put(make.CLOUD)
    world.put(s.CsiNodeFacts("n", {"disks": 1}))
    world.put(make.claim("old", "cloud", namespace="default"))
    running(world, "attached", 1, 1, "b", claims=("old",))
    running(world, "plain", 2, 1, "b")
    claiming(world, "p", "cloud")
    assert ("p" in world.run(10).bound(), world.evicted) == (True, ["attached0"])


def test_a_claim_that_cannot_be_used_is_named_and_costs_nothing():
    world = full()
    claiming(world, "p", "typo")
    assert world.run(60).why("p") == UnusableClaim("p", ClaimProblem.NO_CLASS, "typo")
    assert not world.evicted
    world.put(s.StorageClassFacts("typo", "disks", waits_for_consumer=True))
    assert "p" in world.run(1).bound()


@pytest.mark.parametrize("kind", [s.STORAGE_CLASSES, s.CSI_NODES, s.CSI_DRIVERS])
def test_without_the_rights_nobody_is_evicted_until_they_are_granted(kind):
    world = full()
    off = world.put(UnreadableKind(kind, "forbidden"))
    claiming(world, "p", "cloud")
    (event,) = world.run(60).events("p", "PreemptionSkipped")
    assert (f"cannot read {kind}" in event, world.evicted) == (True, [])
    assert f"list and watch {kind}" in world.remedies("p")[-1]
    world.engine.gone(off, world.now)
    assert "p" in world.run(1).bound()


@pytest.mark.parametrize("how", ["unchecked", "refused"])
def test_a_doubtful_pod_evicts_nobody_and_does_not_delay_its_lane(how):
    world = full()
    world.pod("doubtful", 1, "a", unchecked=("device claims",) if how == "unchecked" else ())
    if how == "refused":
        world.refuse("no licence", "doubtful")
    world.pod("sound", 1, "a")
    assert "sound" in world.run(DELAY + 1).bound()
    assert (len(world.run(60).evicted), len(world.events("doubtful", "PreemptionSkipped"))) == (1, 1)


def test_a_pod_that_keeps_lapsing_does_not_delay_preemption_for_its_lane():
    world = recreating_victims(World(leaf("a", guaranteed=4), leaf("b")).node("n"))
    world.unschedulable.add(world.pod("broken", 1, "a"))
    world.run(400).pods_of("b", 8, 1, "b", "b")
    assert len(world.run(400).bound("b")) == 4
    world.pods_of("sound", 2, 1, "a")
    assert len(world.run(DELAY + 1).bound("sound")) == 2
