"""Pods that the scheduler refuses for a cause that Usher has no predicate for."""

import os
import random

import pytest

from app.core.base.journal import Kind
from app.core.holds import grants, setting_aside
from app.model import instructions as do
from app.model.pod import FailedAttempt
from app.model.refusals import StockRefusal
from tests.core.nodes.test_storage import claim
from tests.core.world import World, gang_of, queue

CAUSE = "cannot allocate all claims"
SEEDS = range(int(os.environ.get("USHER_SEEDS", "12")))


def counting_holds(world):
    held = []
    world.engine.state.journal.listeners.append(lambda entry: entry.kind is Kind.POD_HELD and held.append(1))
    return held


def behind_broken_pods(number, **facts):
    world = World(queue("q", max=1)).node("n")
    world.refuse(CAUSE, *world.pods_of("broken", number, 1, "q", **facts))
    return world


@pytest.mark.parametrize(("gated", "most_holds"), [(False, 2), (True, 7)])
def test_a_sound_pod_of_the_same_shape_waits_for_one_lapse_however_many_are_ahead(gated, most_holds):
    world = behind_broken_pods(200, gated=gated)
    held = counting_holds(world)
    world.pod("sound", 1, "q", gated=gated)
    assert list(world.run(grants.RETRY_LIMIT).bound()) == ["sound"]
    assert len(held) <= most_holds
    assert world.why("broken150") == StockRefusal(CAUSE, "default/broken150")


@pytest.mark.parametrize("gated", [False, True])
def test_pods_that_the_scheduler_never_tries_do_not_each_take_a_turn(gated):
    world = World(queue("q", max=1)).node("n")
    world.ignored.update(world.pods_of("broken", 20, 1, "q", unchecked=("device claims",), gated=gated))
    world.pod("sound", 1, "q", unchecked=("device claims",), gated=gated)
    assert list(world.run((2 if gated else 1) * grants.IDLE_LIMIT).bound()) == ["sound"]


def test_one_broken_pod_does_not_ungate_a_sound_backlog():
    world = behind_broken_pods(1, gated=True)
    world.pods_of("sound", 100, 1, "q", gated=True)
    assert len(world.run(10).bound()) == 1
    assert sum(isinstance(each, do.Ungate) for each in world.log) <= 10


def test_pods_are_back_in_their_order_when_the_cause_goes():
    world = behind_broken_pods(5)
    world.pod("sound", 1, "q")
    world.run(10).pod("later", 1, "q")
    world.mend("broken3")
    world.settle().delete("sound")
    assert list(world.settle().bound()) == ["broken3"]


def test_a_pod_whose_refusal_changes_is_back_in_line():
    world = behind_broken_pods(5).run(10)
    world.change("broken3", failed_attempt=FailedAttempt(1, by_usher=False))
    assert [world.settle().record(name).ask.lapses for name in ("broken2", "broken3")] == [0, 1]


def test_pods_that_passed_once_are_set_aside_too_when_they_are_refused_later():
    world = World(queue("q", max=1)).node("n")
    world.pod("first", 1, "q")
    waiting = world.pods_of("p", 20, 1, "q")
    for name in waiting:
        world.settle().engine.filter(world.pods[name], ["n"], world.now)
        world.change(name, failed_attempt=FailedAttempt(0, False, CAUSE))
    world.refuse(CAUSE, *waiting)
    world.pod("sound", 1, "q")
    world.delete("first")
    assert list(world.run(grants.IDLE_LIMIT).bound()) == ["sound"]


def test_each_gets_a_turn_in_the_end_even_if_the_scheduler_says_nothing():
    world = behind_broken_pods(3).run(10)
    world.unschedulable.discard("broken2")
    assert list(world.run(3 * setting_aside.FIRST_TURN).bound()) == ["broken2"]


def test_a_cause_is_kept_to_its_leaf_and_forgotten_with_its_pods():
    world = World(queue("q", max=1), queue("other")).node("n")
    world.refuse(CAUSE, *world.pods_of("broken", 3, 1, "q"))
    world.run(10).refuse(CAUSE, world.pod("stranger", 1, "other"))
    assert world.settle().record("stranger").has_hold
    world.delete(*world.pods)
    assert not world.run(200).engine.state.known_causes


def test_gangs_do_not_each_take_a_turn_and_come_back_when_mended():
    world = World(queue("q", max=2)).node("n")
    for index in range(10):
        world.refuse(
            CAUSE, *world.pods_of(f"g{index}-", 2, 1, "q", f"g{index}", gang=gang_of(w=(2, 1)), group="w")
        )
    world.pod("sound", 2, "q")
    assert list(world.run(grants.RETRY_LIMIT).bound()) == ["sound"]
    world.run(10).delete("sound")
    world.mend("g7-0", "g7-1")
    assert list(world.run(grants.FIRST_BACKOFF).bound()) == ["g7-0", "g7-1"]


def test_a_pod_for_which_the_scheduler_finds_victims_is_not_kept_aside():
    world = World(queue("q", max=1), queue("other")).node("n")
    world.pod("low", 1, "other")
    world.refuse(CAUSE, *world.pods_of("high", 2, 1, "q", priority=9))
    assert isinstance(world.run(4).why("high1"), StockRefusal)
    world.engine.preempt(world.pods["high1"], {"n": [world.pods["low"].uid]}, world.now)
    assert world.settle().record("high1").has_hold


@pytest.mark.parametrize("seed", SEEDS)
def test_in_a_steady_stream_a_sound_pod_waits_a_bounded_time_behind_broken_ones(seed):
    """Sound pods use half of the quota. Broken ones arrive faster than each could be given a turn."""
    dice = random.Random(seed)
    world = World(queue("q", max=dice.choice([2, None]))).node("n", 2)
    gated, causes = dice.random() < 0.5, [f"cause {letter}" for letter in "abc"[: dice.randint(1, 3)]]
    arrived, waits = {}, []

    def started(pod):
        waits.append(world.now - arrived.pop(pod.name))
        world.after(dice.uniform(1, 3), lambda: world.delete(pod.name))

    def add_broken(name):
        if dice.random() < 0.3:
            world.put(claim(name, "no such class", namespace="default"))
            world.unschedulable.add(world.pod(name, 1, "q", claims=(name,), gated=gated))
        else:
            world.refuse(dice.choice(causes), world.pod(name, dice.choice([1, 2]), "q", gated=gated))

    world.on_bind = started
    for index in range(dice.choice([0, 40])):
        add_broken(f"early{index}")
    for second in range(0, 80, 2):
        add_broken(f"broken{second}")
        arrived[world.pod(f"sound{second}", 1, "q", gated=gated)] = world.now
        world.run(2)
    # One lapse to learn each cause, one turn of each in every while, and the sound pods ahead.
    bound = 2 * len(causes) * grants.IDLE_LIMIT + 5
    world.run(bound)
    assert not arrived
    assert max(waits) <= bound
