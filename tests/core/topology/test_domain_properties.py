"""Seeded clusters of racks, against brute force and against the promises."""

import os
import random
from collections import Counter, defaultdict

import pytest

from app.core.seating.free_room import find_seats
from app.model.refusals import NoRoom
from app.model.topology import TopologyRequest
from tests.bench.topology import small_case
from tests.core.gangs.gang_world import pods_of
from tests.core.scenes import leaf, reserved
from tests.core.topology.racks import BLOCK, IN_BLOCK, IN_RACK, NEAR_RACK, RACK, busy, job, racks, spread
from tests.core.world import gang_of

SEEDS = range(int(os.environ.get("USHER_SEEDS", 40)))


def random_racks(dice, **fields):
    blocks = [[dice.randint(1, 3) for _ in range(dice.randint(1, 3))] for _ in range(dice.randint(1, 3))]
    return racks(*blocks, explains=False, **fields)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_gang_takes_the_fullest_of_the_narrowest_domains_or_hears_of_the_closest(seed):
    dice = random.Random(seed)
    world, cpu, size = random_racks(dice), dice.choice([3, 4, 8]), dice.randint(2, 6)
    places = {RACK: Counter(), BLOCK: Counter()}
    for name, node in list(world.nodes.items()):
        if used := dice.choice([0, 0, 2, 5, 8]):
            busy(world, name, cpu=used)
        for label, counts in places.items():
            counts[node.labels[label]] += (8 - used) // cpu
    wish = dice.choice([IN_RACK, IN_BLOCK])
    job(world, size, wish, cpu=cpu)
    world.run(1)
    for label in dict.fromkeys([RACK, wish.required]):
        if enough := [count for count in places[label].values() if count >= size]:
            [(domain, members)] = spread(world, label=label).items()
            assert (members, places[label][domain]) == (size, min(enough))
            return
    refusal = world.why("job0")
    assert refusal.members_with_room == places[wish.required][refusal.domain.name]


def test_a_preference_comes_within_a_twentieth_of_the_fewest_racks():
    cases = list(filter(None, map(small_case, range(len(SEEDS)))))
    assert any(fewest > 2 for _, fewest in cases)
    assert sum(used for used, _ in cases) <= 1.05 * sum(fewest for _, fewest in cases)


def assert_nobody_sleeps(world):
    state = world.engine.state
    for lane in state.waitlist.lanes.values():
        if isinstance(lane.refusal, NoRoom):
            assert isinstance(find_seats(state, lane.asks.first()), NoRoom)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_gang_starts_as_soon_as_a_domain_has_room(seed):
    dice = random.Random(seed)
    world = random_racks(dice)
    busy(world, *world.nodes, cpu=8)
    for index in range(3):
        job(world, dice.randint(2, 3), dice.choice([IN_RACK, IN_BLOCK]), f"j{index}-", dice.choice([4, 8]))
    world.run(dice.choice([0, 5]))  # the first in line then has a reservation
    for node in dice.sample(sorted(world.nodes), len(world.nodes)):
        world.delete(node)
        assert_nobody_sleeps(world.settle())


class Storm:
    """Gangs come, lose members, preempt and end, while nodes come and go and Usher restarts."""

    def __init__(self, seed):
        self.dice = random.Random(seed)
        self.world = random_racks(self.dice, queues=[leaf("a", guaranteed=32), leaf("b")])
        self.labels = {name: node.labels for name, node in self.world.nodes.items()}
        self.jobs = {}
        self.world.on_bind = lambda _: self.check()

    def submit(self, name):
        dice, world = self.dice, self.world
        wish = dice.choice([IN_RACK, IN_RACK, IN_BLOCK, NEAR_RACK, TopologyRequest(BLOCK, RACK)])
        size, cpu, path = dice.randint(2, 4), dice.choice([2, 4, 8]), dice.choice("ab")
        fields = {"topology": wish, "run_time": dice.choice([None, 500.0])}
        if dice.random() < 0.3:
            spec = gang_of(20, hard=True, w=(size, cpu))
            again = lambda pod: world.pod(pod, cpu, path, name, gang=spec, group="w", **fields)  # noqa: E731
            again(f"{name}0")
        else:
            facts = job(world, size, name=name, cpu=cpu, leaf=path, **fields)
            again = lambda pod: pods_of(world, facts, 1, pod, cpu=cpu, leaf=path, app=name, **fields)  # noqa: E731
        self.jobs[name] = (wish, again)

    def step(self, serial):
        dice, world = self.dice, self.world
        action, node = dice.random(), dice.choice(sorted(self.labels))
        name = dice.choice(sorted(self.jobs)) if self.jobs else None
        if action < 0.35 or name is None:
            self.submit(f"j{serial}-")
        elif action < 0.5:
            world.pod(f"plain{serial}", dice.randint(1, 8), "b")
        elif action < 0.7:
            world.delete(*list(world.bound(name))[:1])
            self.jobs[name][1](f"{name}again{serial}-")
        elif action < 0.8:
            world.delete(*[pod for pod, facts in world.pods.items() if facts.submission.app_id == name])
        elif action < 0.9:
            world.node(node, 8, labels=self.labels[node], unschedulable=not world.nodes[node].unschedulable)
        else:
            world.restart()
        world.run(dice.choice([0, 1, 3, 7]))
        self.check()
        assert_nobody_sleeps(world)

    def check(self):
        world, domains = self.world, defaultdict(set)
        seats = {name: pod.node_name for name, pod in world.pods.items() if pod.deleted_at is None}
        for name, node in [*seats.items(), *reserved(world).items()]:
            app = world.pods[name].submission.app_id if name in world.pods else None
            if node and app in self.jobs and (label := self.jobs[app][0].required):
                domains[app].add(self.labels[node][label])
        assert all(len(each) == 1 for each in domains.values()), domains


@pytest.mark.parametrize("seed", SEEDS)
def test_no_gang_spans_two_required_domains_or_waits_beside_a_free_one(seed):
    storm = Storm(seed)
    for serial in range(9):
        storm.step(serial)
