"""The scheduler may call for a pod that the watch has yet to show, or never will."""

import pytest

from app.model import instructions as do
from tests.core.scenes import let_through
from tests.core.world import World, queue

WEBHOOKS = {
    "filter": lambda world, pod: world.engine.filter(pod, ["n"], world.now),
    "preempt": lambda world, pod: world.engine.preempt(pod, {"n": []}, world.now),
}


def unseen_by_the_watch():
    """A pod of 2 CPUs that was deleted while Usher restarted, and a node where it would reserve."""
    world = World(queue("q")).node("n", cpu=2)
    world.pod("running", 1, "q")
    world.pod("unseen", 2, "q")
    pod = world.settle().pods["unseen"]
    world.delete("unseen")
    world.restart()
    return world.settle(), pod


@pytest.mark.parametrize("call", WEBHOOKS.values(), ids=WEBHOOKS)
def test_a_pod_that_went_before_the_list_does_not_keep_room(call):
    world, pod = unseen_by_the_watch()
    call(world, pod)
    world.run(3).pod("next", 1, "q")
    assert "next" in world.run(5).bound()
    call(world, pod)
    assert pod.uid not in world.engine.pod_uids()


def test_a_pod_stays_while_the_watch_is_only_behind():
    (world, pod), proofs = unseen_by_the_watch(), []
    world.intercept = lambda each: isinstance(each, do.CatchUp) and not proofs.append(each)
    WEBHOOKS["filter"](world, pod)
    assert pod.uid in world.run(60).engine.pod_uids()
    world.engine.pod_seen(pod, world.now)
    let_through(world, proofs)
    assert pod.uid in world.run(60).engine.pod_uids()
