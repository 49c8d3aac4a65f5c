"""A stalled watch looks like a quiet one, and may hide what makes an eviction needless."""

import pytest

from app.model import instructions as do
from tests.core.scenes import DELAY, leaf, let_through, running
from tests.core.world import World, queue


def test_a_pod_evicts_nothing_until_the_watch_has_shown_it():
    world = World(queue("a", guaranteed=2, properties={"preemption.delay": "1s"}), queue("b"))
    world.node("n", cpu=2)
    world.pods_of("b", 2, 1, "b")
    world.run(1)
    engine = world.engine
    engine.pod_seen = lambda *_: None
    world.pod("owner", 1, "a")
    facts = world.pods["owner"]
    engine.filter(facts, ["n"], world.now)
    assert world.run(5).evicted == []

    del engine.pod_seen
    engine.pod_seen(facts, world.now)
    assert world.run(5).evicted == ["b1"]


def for_a_guarantee(world):
    world.pod("owner", 2, "a")


def for_a_daemon_set(world):
    world.daemon("owner", "n", cpu=2)


def for_a_lowered_max(world):
    shrunk = leaf("b", max=2, quota_preemption_delay="1s")
    world.reload(leaf("a", 2), shrunk, preemption={"quotapreemptionenabled": True})


@pytest.mark.parametrize("preempt", [for_a_guarantee, for_a_daemon_set, for_a_lowered_max])
@pytest.mark.parametrize("ended_unseen", [0, 1, 2])
def test_no_eviction_comes_before_the_watch_has_caught_up(preempt, ended_unseen):
    world, proofs = World(leaf("a", 2), leaf("b")).node("n", cpu=4), []
    borrowers = running(world, "b", 4, 1, "b")
    world.intercept = lambda instruction: (
        isinstance(instruction, do.CatchUp) and not proofs.append(instruction)
    )
    preempt(world)
    assert world.run(DELAY + 5).evicted == []

    world.delete(*borrowers[:ended_unseen])
    let_through(world, proofs)
    assert len(world.run(5).evicted) == 2 - ended_unseen


def test_the_next_wave_waits_until_the_watch_shows_the_last():
    world = World(leaf("a", 2), leaf("b")).node("n", cpu=4)
    running(world, "b", 4, 1, "b")
    world.terminate = lambda name: None
    world.pod("owner", 2, "a")
    assert world.run(DELAY + 5).evicted == ["b3"]

    del world.terminate
    world.delete("b0")
    world.terminate("b3")
    assert world.run(5).evicted == ["b3"]
    assert world.bound("owner")
