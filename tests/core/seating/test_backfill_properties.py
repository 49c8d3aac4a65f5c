"""Seeded streams of jobs on a full cluster."""

import os
import random

import pytest

from app.core.views import Kind
from tests.core.scenes import timed
from tests.core.world import World, gang_of, queue

SEEDS = range(int(os.environ.get("USHER_SEEDS", 40)))
MINUTE = 60.0


class Stream:
    def __init__(self, seed, *, shared):
        self.dice = dice = random.Random(seed)
        self.nodes = dice.randint(1, 3)
        self.limit = dice.choice([None, None, dice.randint(4, 4 * self.nodes)])
        self.paths = ["p.a", "p.b"] if shared else ["p.a"]
        self.world = World(queue("p", queue("a"), queue("b"), max=self.limit), explains=False)
        for index in range(self.nodes):
            self.world.node(f"n{index}", 4)
        self.jobs = 0

    def submit(self, cpu, members, declared):
        self.jobs += 1
        name, path = f"j{self.jobs}-", self.dice.choice(self.paths)
        seconds = self.dice.randint(1, 20) * MINUTE + self.dice.random()
        gang = {"gang": gang_of(1e9, w=(members, cpu)), "group": "w"} if members > 1 else {}
        for index in range(members):
            timed(self.world, f"{name}{index}", cpu, seconds, path, name, declared=declared, **gang)
        return f"{name}0"

    def any_size(self):
        cpu = self.dice.randint(1, 4)
        return cpu, self.dice.randint(1, min(self.nodes, (self.limit or 99) // cpu))


def yielding_to_none(world):
    """Any other reservation may be delayed by a job that is ahead in line, or that reserved quota before."""
    oldest = next((name for name, pod in world.pods.items() if not pod.node_name), None)
    senior = min(world.engine.state.reservations.all, key=lambda each: each.ask.first_reserved, default=None)
    return senior if senior and senior.ask.pods[0].facts.name == oldest else None


@pytest.mark.parametrize("seed", SEEDS)
def test_backfill_never_delays_a_reservation_when_run_times_are_true(seed):
    stream = Stream(seed, shared=False)
    world, promised, started = stream.world, {}, {}
    world.engine.listen(
        lambda entry: entry.kind is Kind.POD_BOUND and started.setdefault(entry.pod.name, entry.at)
    )
    for _ in range(14):
        stream.submit(*stream.any_size(), declared=1)
        world.run(stream.dice.uniform(3, 4 * MINUTE))
        if (reservation := yielding_to_none(world)) and reservation.seats:
            promised.setdefault(reservation.ask.pods[0].facts.name, reservation.due)
    world.run(14 * 21 * MINUTE)
    assert (world.pods, world.evicted) == ({}, [])
    assert {name: started[name] - due for name, due in promised.items() if started[name] > due} == {}


@pytest.mark.parametrize("seed", SEEDS)
def test_an_ask_that_can_fit_starts_under_endless_smaller_arrivals(seed):
    """Whether run times are true, too long, too short or missing."""
    stream = Stream(seed, shared=seed % 2)
    world, dice = stream.world, stream.dice
    honesty = dice.choice([[1], [0], [3], [0.3], [0, 0.3, 1, 3]])

    def keep_full():
        while sum(not pod.node_name for pod in world.pods.values()) < 5:
            stream.submit(dice.randint(1, 2), 1, dice.choice(honesty))
            world.settle()

    keep_full()
    large = stream.submit(4, min(stream.nodes, (stream.limit or 99) // 4), dice.choice(honesty))
    for _ in range(200):
        keep_full()
        if large not in world.run(5 * MINUTE).pods or world.bound(large):
            return
    pytest.fail(f"it still waits: {world.why(large)}")


def test_an_ask_that_the_bound_kept_from_reserving_is_woken_when_a_reservation_is_met():
    test_an_ask_that_can_fit_starts_under_endless_smaller_arrivals(154)
