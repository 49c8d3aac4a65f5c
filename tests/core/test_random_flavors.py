"""The storm of random events, on a cluster whose cpus and memory come in flavors."""

import pytest

from app.model import refusals
from app.model.constraints import Constraints, NodeRules
from app.model.resources import total
from tests.core import test_random_events as plain
from tests.core.world import queue, selecting

FAST, SLOW, SPOT = "example.com/fast", "example.com/slow", "example.com/spot"
FLAVORS = [
    {"name": FAST, "resource": "cpu", "nodeselector": {"speed": "fast"}},
    {"name": SLOW, "resource": "cpu", "nodeselector": {"speed": "slow"}},
    {"name": SPOT, "resource": "pods", "nodeselector": {"spot": "yes"}},
]


def random_queues(dice):
    def leaf(name):
        limits = {FAST: dice.choice([0, 2000, 4000]), SLOW: dice.choice([0, 3000]), SPOT: 2, "cpu": 6}
        most = {name: amount for name, amount in limits.items() if dice.random() < 0.6}
        owed = dice.choice([FAST, SLOW, "cpu"])
        return queue(
            name,
            max=most,
            guaranteed={owed: min(2 if owed == "cpu" else 2000, most.get(owed, 2000))},
            properties={"preemption.delay": "1s", "quota.preemption.delay": "2s"},
        )

    return [queue("org", leaf("a"), leaf("b"), max=dice.choice([None, {FAST: 5000}])), leaf("c")]


class FlavoredStorm(plain.Storm):
    def __init__(self, seed):
        super().__init__(seed)
        self.world.explains = False
        self.reload()
        self.world.restart()
        for index in range(4):
            self.label(f"n{index}")

    def label(self, name, cpu=None):
        dice = self.dice
        labels = {"speed": dice.choice(["fast", "slow", "slow", "other"]), "spot": dice.choice(["yes", "no"])}
        self.reloaded_at = self.world.now
        self.world.node(name, cpu or dice.choice([2, 4, 6]), labels=labels)

    def change_node(self):
        name = f"n{self.dice.randrange(4)}"
        if name in self.world.nodes and self.dice.random() < 0.2:
            self.reloaded_at = self.world.now
            self.world.remove_node(name)
        else:
            self.label(name)

    def reload(self):
        dice, self.reloaded_at = self.dice, self.world.now
        self.flavors = dice.sample(FLAVORS, dice.choice([0, 1, 2, 3, 3, 3]))
        preemption = {"quotapreemptionenabled": dice.random() < 0.5}
        self.world.reload(*random_queues(dice), flavors=self.flavors, preemption=preemption)

    def add_pod_with_claim(self):
        rules = NodeRules(selecting(speed=self.dice.choice(["fast", "slow"])))
        self.world.pod(self.name(), 1, self.dice.choice(plain.LEAVES), constraints=Constraints(rules))

    def charge(self, pod, node):
        labels = self.world.nodes[node].labels if node in self.world.nodes else {}
        own = [each for each in self.flavors if each["nodeselector"].items() <= labels.items()]
        return {**pod.request, **{each["name"]: pod.request[each["resource"]] for each in own}}

    def check_bind(self, bind):
        """From the API server's pods and nodes alone."""
        if bind.receipt is None or self.reloaded_at == self.world.now:
            return
        own = self.charge(bind.pod, bind.node)
        others = [p for p in self.world.pods.values() if p.receipt and p.uid != bind.pod.uid]
        for each in self.world.engine.state.tree.queues[bind.receipt.queue].lineage:
            inside = [p for p in others if f"{p.receipt.queue}.".startswith(f"{each.path}.")]
            used = total([own, *(self.charge(p, p.node_name) for p in inside)])
            assert all(used[name] <= each.max[name] for name in own.keys() & each.max.keys()), each.path

    def assert_nobody_could_start(self):
        """No waiting pod has both room and quota on any node that is not reserved."""
        world, state = self.world, self.world.engine.state
        for name, pod in world.pods.items():
            record = world.record(name)
            if pod.node_name or record.queue is None or record.gang or record.required_node:
                continue
            assert not isinstance(world.why(name), refusals.AwaitingTurn | refusals.AwaitingVictims), name
            for node in set(state.nodes.fitting(pod._replace(uid=""))) - set(state.reservations.by_node):
                charge = self.charge(pod, node)
                lineage = record.queue.lineage
                assert any(each.exceeded_by(charge, {}) or each.reservations for each in lineage), (
                    name,
                    node,
                )


@pytest.mark.parametrize("seed", plain.SEEDS[::3])
def test_flavors_quotas_hold_and_no_room_idles_under_random_events(seed):
    storm = FlavoredStorm(seed)
    world = storm.world
    storm.rage(60)
    storm.calm = True
    world.mend(*world.unschedulable)
    evictions = len(world.run(100).evicted)
    assert len(world.run(20).evicted) == evictions
    storm.assert_nobody_could_start()
    plain.assert_gangs_are_whole_or_hold_nothing(world)
    world.delete(*[name for name, pod in world.pods.items() if not pod.gang.placeholder])
    state = world.run(45).engine.state
    root = state.tree.root
    assert not (root.used or root.pending or root.promised or root.exposed or state.nodes.flavors.confined)
