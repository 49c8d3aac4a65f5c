"""Random trees, pods and gangs. The checks read the API server's pods, never the planner's own sums.

Set USHER_SEEDS for a longer run.
"""

import os
import random
from collections import Counter, defaultdict

import pytest

from app.core.preemption.other_schedulers import FIRST_PAUSE
from app.model import instructions as do
from app.model.resources import fits_within, total
from tests.core.scenes import DELAY, SecondScheduler, leaf, recreate
from tests.core.world import World, cores, gang_of, queue

SEEDS = range(int(os.environ.get("USHER_SEEDS", "30")))


class Scene:
    """Some queues borrow the whole cluster. Then others come for their guarantees."""

    def __init__(self, seed):
        self.random = rng = random.Random(seed)
        self.guaranteed, self.max, self.leaves = {}, {}, []
        sizes = [rng.choice([4, 6, 8]) for _ in range(rng.randint(1, 4))]
        self.world = world = World(*self._queues("", sum(sizes), depth=2))
        for index, cpu in enumerate(sizes):
            world.node(f"n{index}", cpu, {"memory": 2 * cpu})
        world.grace = rng.choice([0, 0, 3])
        self.borrowers = rng.sample(self.leaves, max(1, len(self.leaves) // 2))
        for index in range(sum(sizes)):
            self.submit(f"old{index}-", rng.choice(self.borrowers), self._priority() - 1)
        world.settle().delete(*(name for name, pod in world.pods.items() if not pod.node_name))
        world.settle()

    def _queues(self, parent, cpu, depth):
        rng, queues = self.random, []
        count = rng.randint(2, 3)
        for index in range(count):
            path = f"{parent}.q{index}".lstrip(".")
            share = cpu // count if rng.random() < 0.8 else 0
            guaranteed = (
                {"cpu": share, **({"memory": 2 * share} if rng.random() < 0.3 else {})} if share else None
            )
            self.guaranteed[path] = cores(
                share, **{k: v for k, v in (guaranteed or {}).items() if k != "cpu"}
            )
            if depth > 1 and share >= 2 and rng.random() < 0.5:
                self.max[path] = rng.choice([share, share + 2, 100])
                children = self._queues(path, share, depth - 1)
                queues.append(queue(f"q{index}", *children, guaranteed=guaranteed, max=self.max[path]))
            else:
                self.leaves.append(path)
                queues.append(leaf(f"q{index}", guaranteed))
        return queues

    def _priority(self):
        return self.random.choice([0, 0, 0, 1])

    def submit(self, name, path, priority):
        rng = self.random
        cpu = rng.choice([0.5, 1, 1, 2, 3])
        facts = {"priority": priority, "allows_preemption": rng.choice([None, None, None, False])}
        if rng.random() < 0.25:
            members = rng.randint(2, 3)
            gang = gang_of(w=(members, cpu))
            return self.world.pods_of(name, members, cpu, path, name, gang=gang, group="w", **facts)
        memory = {"memory": rng.randint(1, 4)} if rng.random() < 0.5 else {}
        return [self.world.pod(name, cpu, path, path, resources=memory, **facts)]

    def claimants(self):
        return [path for path in self.leaves if path not in self.borrowers]

    def staying(self):
        return [pod for pod in self.world.pods.values() if pod.node_name and pod.deleted_at is None]

    def usage(self, path, pods):
        return total(pod.request for pod in pods if f"{pod.submission.queue}.".startswith(f"root.{path}."))

    def is_feasible(self, pods):
        return all(
            fits_within(total(pod.request for pod in pods if pod.node_name == name), node.capacity)
            for name, node in self.world.nodes.items()
        ) and all(self.usage(path, pods).get("cpu", 0) <= 1000 * cpu for path, cpu in self.max.items())

    def assert_guarantees_kept(self, victim, preemptor, pods):
        """Below the queue that the two share, nothing that met its guarantee may fall short of it."""
        for path, guaranteed in self.guaranteed.items():
            if self.usage(path, [victim]) and not self.usage(path, [preemptor]):
                used = self.usage(path, pods)
                names = guaranteed.keys() & victim.request.keys()
                left = {name: used[name] - victim.request[name] - guaranteed[name] for name in names}
                assert not any(-victim.request[name] <= left[name] < 0 for name in names), (path, victim.name)
                assert not names or max(left.values()) >= 0, (path, victim.name)


def one_preemptor_at_a_time(seed):
    scene = Scene(seed)
    world, evictions = scene.world, 0
    for turn in range(5):
        before, already = scene.staying(), len(world.evicted)
        asked = scene.submit(f"new{turn}-", scene.random.choice(scene.claimants()), priority=0)
        world.run(DELAY + 4)
        victims = [pod for pod in before if pod.name in world.evicted[already:]]
        assert not victims or all(world.pods[name].node_name for name in asked), "a preemptor did not start"
        for victim in victims:
            assert not scene.is_feasible([*scene.staying(), victim]), f"{victim.name} could have been spared"
            assert victim.priority <= 0
            scene.assert_guarantees_kept(victim, world.pods[asked[0]], before)
            before.remove(victim)
        evictions += len(victims)
        world.delete(*(name for name in asked if not world.pods[name].node_name))
    return evictions


def everyone_at_once(seed):
    """Victims are recreated, and each eviction takes a while to be answered."""
    scene = Scene(seed)
    world, rng = scene.world, scene.random
    preemptors = Counter()

    def intercept(instruction):
        if not isinstance(instruction, do.Evict):
            return False
        state = world.engine.state
        preemptor = state.evictions.in_flight[instruction.pod.uid][2].preemptor.partition("/")[2]
        # A pod that has a hold counts as its queue's, though it is not bound yet.
        counted = [world.pods[p.facts.name] for p in state.books.pods.values() if p.has_hold]
        scene.assert_guarantees_kept(instruction.pod, world.pods[preemptor], scene.staying() + counted)
        preemptors[preemptor] += 1
        world.after(rng.choice([0, 0.1, 1]), lambda: evict(instruction))
        return True

    def evict(instruction):
        world.carry_out(instruction)
        recreate(world, instruction.pod)

    world.intercept = intercept
    for index in range(10):
        scene.submit(f"new{index}-", rng.choice(scene.claimants()), priority=rng.choice([0, 1]))
        world.run(rng.choice([0, 0, 0.5]))
    evictions = len(world.run(40).evicted)
    assert len(world.run(40).evicted) == evictions, "evictions did not stop"
    assert scene.is_feasible(scene.staying())
    for name in preemptors:
        assert name in world.evicted or world.pods[name].node_name, f"{name} evicted and did not start"
    for name in world.evicted:
        assert len(world.events(name, "Preempted")) == 1
    return evictions


@pytest.mark.parametrize("play", [one_preemptor_at_a_time, everyone_at_once])
def test_every_eviction_is_needed_helps_and_keeps_guarantees(play):
    evictions = 0
    for seed in SEEDS:
        try:
            evictions += play(seed)
        except AssertionError as error:
            raise AssertionError(f"seed {seed}: {error}") from error
    assert evictions > len(SEEDS)


def beside_a_second_scheduler(seed):
    """Its pods take any room that they fit. Usher can foresee that only if they show as refused."""
    scene = Scene(seed)
    world, rng = scene.world, scene.random
    other, foreseeable = SecondScheduler(world), rng.random() < 0.3
    evicted_at = defaultdict(list)

    def intercept(instruction):
        if isinstance(instruction, do.Evict):
            ask = world.engine.state.evictions.in_flight[instruction.pod.uid].ask
            evicted_at[ask.queue.path].append(world.now)

    world.intercept = intercept
    for index in range(70):
        other.submit(f"other{index}", 0.5, shows_refusal=foreseeable)
    for index in range(10):
        scene.submit(f"new{index}-", rng.choice(scene.claimants()), priority=0)
        world.run(FIRST_PAUSE / 10)
    assert not (foreseeable and evicted_at), "a loss was not foreseen"
    for path, times in evicted_at.items():
        assert max(times) - min(times) < world.grace + 1, f"{path} went on evicting after it had lost room"
    return len(world.evicted)


def test_a_second_scheduler_costs_a_queue_one_round_of_victims_at_most():
    evictions = 0
    for seed in SEEDS:
        try:
            evictions += beside_a_second_scheduler(seed)
        except AssertionError as error:
            raise AssertionError(f"seed {seed}: {error}") from error
    assert evictions


@pytest.mark.parametrize("seed", [312, 340])
def test_a_new_plan_does_not_use_up_the_surplus_that_a_half_done_one_needs(seed):
    assert everyone_at_once(seed)


def test_a_parent_stays_protected_while_its_children_preempt_each_other():
    assert everyone_at_once(892)
