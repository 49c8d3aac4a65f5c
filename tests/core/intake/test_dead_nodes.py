import pytest

from app.core.intake.pod_kinds import ABANDONED_AFTER
from app.model.constraints import Taint
from tests.core.world import World, gang_of, queue

GRACE = 30
DOWN = (Taint("node.kubernetes.io/unreachable", effect="NoExecute"),)
LIMITS = {
    "max": {"max": 2},
    "user": {"limits": [{"users": ["*"], "maxresources": {"cpu": 2}}]},
    "applications": {"maxapplications": 1},
}


def stuck(limit="max", **member):
    """Two pods stay Terminating on n1, and their replacements wait for quota."""
    world = World(queue("a", **LIMITS[limit])).node("n1", 2)
    old = world.pods_of("old", 2, 1, "a", "old", **member)
    world.settle().node("n2", 2)
    for name in old:
        world.change(name, deleted_at=world.now + GRACE)
    world.pods_of("new", 2, 1, "a", "new", **member)
    return world


FATES = {
    "unreachable": (lambda world: world.node("n1", 2, taints=DOWN), True),
    "not ready": (lambda world: world.node("n1", 2, taints=(Taint("node.kubernetes.io/not-ready"),)), True),
    "deleted": (lambda world: world.remove_node("n1"), True),
    "healthy": (lambda world: None, False),
    "cordoned": (lambda world: world.node("n1", 2, unschedulable=True), False),
    "tainted": (lambda world: world.node("n1", 2, taints=(Taint("gpu", effect="NoExecute"),)), False),
}


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("after", [0, 600], ids=["at once", "long after"])
@pytest.mark.parametrize("fate", FATES)
def test_only_a_node_that_is_down_gives_up_its_pods_quota(fate, after, restarts):
    befall, is_down = FATES[fate]
    world = stuck()
    befall(world.run(after))
    if restarts:
        world.restart()
    if not after:
        assert not world.run(GRACE + ABANDONED_AFTER - 1).bound("new")
    assert len(world.run(1).bound("new")) == (2 if is_down else 0)
    assert world.used("a") == 2


@pytest.mark.parametrize("limit", LIMITS)
@pytest.mark.parametrize("member", [{}, {"gang": gang_of(w=(2, 1)), "group": "w"}], ids=["pods", "gang"])
def test_every_limit_is_freed(limit, member):
    world = stuck(limit, **member).node("n1", 2, taints=DOWN)
    assert world.run(GRACE + ABANDONED_AFTER + 1).bound("new") == {"new0": "n2", "new1": "n2"}
    assert len(world.events("old0", "QuotaReleased")) == 1


def test_a_pod_that_nobody_deleted_stays_charged():
    world = stuck()
    world.change("old0", deleted_at=None)
    assert len(world.node("n1", 2, taints=DOWN).run(600).bound("new")) == 1


def test_a_node_that_returns_has_its_pods_charged_until_they_end():
    world = stuck().node("n1", 2, taints=DOWN).run(60)
    assert (world.node("n1", 2).settle().used("a"), world.engine.state.nodes.free("n1")["cpu"]) == (4, 0)
    world.restart()
    assert world.settle().used("a") == 4
    world.delete("old0", "old1")
    assert (world.settle().used("a"), world.evicted) == (2, [])
