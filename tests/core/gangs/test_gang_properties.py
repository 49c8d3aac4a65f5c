"""Gangs of every kind under every cause of eviction, with refusals and restarts cut in at any step.

Only Usher ever takes a single pod away here, so a gang that runs in part is its doing. The checks read the
API server's pods.
"""

import os
import random
from collections import Counter

from app.model import instructions as do
from app.model import owners
from tests.core.gangs.kinds import ALL_KINDS, AUTO_GANGS, KINDS, declare
from tests.core.scenes import quiet_world, recreate
from tests.core.world import queue

SEEDS = range(int(os.environ.get("USHER_SEEDS", "40")))
LEAVES, NODES = "abc", ("n0", "n1", "n2")
ON = {"preemption": {"quotapreemptionenabled": True}}


class Gangs:
    def __init__(self, seed, kinds=ALL_KINDS):
        self.kinds = kinds
        self.dice = dice = random.Random(seed)
        self.world = world = quiet_world(*self.queues([None]), **ON)
        for name in NODES:
            world.node(name, dice.choice([3, 4]))
        world.grace = dice.choice([0, 2])
        world.intercept = self.evict
        self.refusals = dice.choice([0, 0, 0.3])
        self.sizes, self.task_groups, self.lost = {}, set(), Counter()
        self.serial = 0

    def queues(self, maxima):
        dice = self.dice
        return [
            queue(
                name,
                max=dice.choice(maxima),
                guaranteed=dice.choice([None, 2, 3]),
                properties={
                    **AUTO_GANGS,
                    "preemption.delay": "1s",
                    "quota.preemption.delay": "1s",
                    "preemption.within.queue": dice.choice(["disabled", "priority"]),
                },
            )
            for name in LEAVES
        ]

    def name(self):
        self.serial += 1
        return f"x{self.serial}-"

    def evict(self, instruction):
        world = self.world
        if not (isinstance(instruction, do.Evict) and instruction.pod.name in world.pods):
            return False
        if self.dice.random() < self.refusals:
            world.engine.eviction_refused(instruction.pod.uid, "too many requests", world.now)
        else:
            self.replace(instruction.pod.name, lambda: world.carry_out(instruction))
        return True

    def replace(self, name, take_away):
        pod = self.world.pods[name]
        take_away()
        if pod.deleted_at is None and not pod.gang.placeholder:
            self.lost[pod.submission.app_id] += 1
            recreate(self.world, pod)

    def add_gang(self):
        dice, name = self.dice, self.name()
        kind, size, cpu = dice.choice(self.kinds), dice.randint(2, 4), dice.choice([1, 1, 2])
        facts = declare(self.world, kind, name, size, cpu)
        self.sizes[name] = size
        if kind == owners.TASK_GROUPS:
            self.task_groups.add(name)
        pods = size + (dice.random() < 0.3 and kind != owners.TASK_GROUPS)
        self.world.pods_of(
            name, pods, cpu, dice.choice(LEAVES), name, priority=dice.choice([0, 0, 5]), **facts
        )

    def add_pod(self):
        dice = self.dice
        self.world.pod(
            self.name(), dice.choice([1, 2, 3]), dice.choice(LEAVES), priority=dice.choice([0, 10])
        )

    def add_daemon(self):
        self.world.daemon(self.name(), self.dice.choice(NODES), 0.5, priority=100)

    def add_pod_in_no_queue(self):
        self.world.pod(self.name(), priority=100)

    def end_application(self):
        if self.world.pods:
            prefix = self.dice.choice(list(self.world.pods.values())).submission.app_id
            self.world.delete(*[name for name in self.world.pods if prefix and name.startswith(prefix)])

    def reload(self):
        self.world.reload(*self.queues([None, 3, 5]), **ON)

    def propose_victims(self):
        world = self.world
        if waiting := [pod for pod in world.pods.values() if not pod.node_name and pod.priority]:
            pod = self.dice.choice(waiting)
            lower = [p for p in world.pods.values() if p.node_name and p.priority < pod.priority]
            proposals = {
                node: uids for node in NODES if (uids := [p.uid for p in lower if p.node_name == node])
            }
            for uid in next(iter(world.engine.preempt(pod, proposals, world.now).values()), ()):
                name = uid.partition("#")[0]
                self.replace(name, lambda name=name: world.terminate(name))

    def wait(self):
        self.world.run(self.dice.choice([0.06, 1.1, 3]))
        self.assert_whole(but_for_evictions=True)

    def assert_whole(self, *, but_for_evictions=False):
        pods = [
            pod for pod in self.world.pods.values() if pod.deleted_at is None and not pod.gang.placeholder
        ]
        running = Counter(pod.submission.app_id for pod in pods if pod.node_name)
        for name, size in self.sizes.items():
            if not (self.lost[name] and (but_for_evictions or name in self.task_groups)):
                assert not 0 < running[name] < size, f"{running[name]} of the {size} pods of {name} run"

    def play(self):
        world, dice = self.world, self.dice
        weights = {
            self.add_gang: 5,
            self.add_pod: 3,
            self.add_daemon: 0.5,
            self.add_pod_in_no_queue: 0.3,
            self.end_application: 2,
            self.reload: 1,
            self.propose_victims: 2,
            world.restart: 1.5,
            self.wait: 5,
        }
        for _ in range(3):
            self.add_gang()
        self.wait()
        for event in dice.choices(list(weights), list(weights.values()), k=20):
            event()
            for _ in range(dice.choice([0, 2, 10, 30])):
                if not world.step():
                    world.now += 0.005
        self.refusals = 0
        evictions = len(world.run(60).evicted)
        assert len(world.run(20).evicted) == evictions, "evictions did not stop"
        self.assert_whole()
        return sum(bool(self.lost[name]) for name in self.sizes.keys() - self.task_groups)


def test_no_gang_is_started_in_part_or_left_broken():
    evicted, failures = 0, {}
    for seed in SEEDS:
        try:
            evicted += Gangs(seed).play()
        except AssertionError as error:
            failures[seed] = str(error).partition("\n")[0]
    assert failures == {}
    assert evicted > len(SEEDS) / 2


def test_a_plan_does_not_spin_once_its_victim_gang_is_gone():
    assert Gangs(93, KINDS).play()
