"""Where features meet: every kind of gang, in racks of two flavors, under limits, evictions and restarts.

The checks read the API server's pods and nodes.
"""

import os
import random
from collections import Counter, defaultdict

import pytest

from app.model import owners
from app.model.gang import ANY_ROLE, GangRef, GangSpec, TaskGroup
from app.model.owners import OwnerRole
from app.model.pod import User
from app.model.topology import TopologyRequest
from tests.core.flavored import FLAVORS, GPU, H100, T4
from tests.core.gangs.gang_world import owner
from tests.core.gangs.kinds import ALL_KINDS, AUTO_GANGS, declare
from tests.core.scenes import quiet_world, recreating_victims
from tests.core.topology.racks import BLOCK, IN_BLOCK, IN_RACK, NEAR_RACK, RACK
from tests.core.world import cores, queue

SEEDS = range(int(os.environ.get("USHER_SEEDS", "40")) // 4)
IN_STAGES = (owners.JOB_SET, owners.LEADER_WORKER_SET, owners.STATEFUL_SET, owners.TASK_GROUPS)
WISHES = (None, IN_RACK, IN_RACK, IN_BLOCK, NEAR_RACK, TopologyRequest(BLOCK, RACK))
USER_LIMIT = 6
SETTINGS = {"flavors": FLAVORS, "topology": [BLOCK, RACK]}


class GpuGangs:
    """No gang needs more than 4 GPUs, which every rack has and every quota allows in some flavor."""

    def __init__(self, seed):
        self.dice = dice = random.Random(seed)
        self.maxima = {path: dice.choice([{}, {H100: 0}, {H100: 4, T4: 2}, {GPU: 6}]) for path in "ab"}
        self.world = world = recreating_victims(quiet_world(*self.queues(), **SETTINGS))
        for rack, model in enumerate(["h100", "t4", dice.choice(["h100", "t4"])]):
            for index in range(2):
                labels = {"model": model, BLOCK: f"b{rack // 2}", RACK: f"r{rack}"}
                world.node(f"r{rack}n{index}", 16, {GPU: 2}, labels)
        world.grace, world.on_bind = dice.choice([0, 2]), self.on_bind
        self.sizes, self.wishes, self.next_stage, self.task_groups = {}, {}, {}, set()

    def queues(self):
        return [
            queue(
                path,
                max=most,
                guaranteed={name: min(4, most.get(name, 4)) for name in [self.dice.choice([GPU, H100, T4])]},
                limits=[{"limit": "each", "users": ["*"], "maxresources": {GPU: USER_LIMIT}}],
                properties={**AUTO_GANGS, "preemption.delay": "1s"},
            )
            for path, most in self.maxima.items()
        ]

    def add_gang(self):
        dice, world, name = self.dice, self.world, f"g{len(self.sizes)}-"
        size, gpus = dice.choice([(2, 1), (3, 1), (4, 1), (2, 2)])
        self.sizes[name], self.wishes[name] = size, (wish := dice.choice(WISHES))
        path, user, run_time = dice.choice("ab"), User(dice.choice("uv")), dice.choice([None, 600.0])

        def add(prefix, number, **facts):
            fields = {"resources": {GPU: gpus}, "user": user, "run_time": run_time, **facts}
            world.pods_of(name + prefix, number, 1, path, name, **fields)

        if dice.random() < 0.4:
            kind = dice.choice(IN_STAGES)
            self.add_in_stages(name, kind, cores(1, pods=1, **{GPU: gpus}), add)
        else:
            facts = declare(world, kind := dice.choice(ALL_KINDS), name, size)
            add("first", 1, topology=wish, **facts)
            add("rest", size - 1, topology=dice.choice([wish, None]), **facts)
        if kind == owners.TASK_GROUPS:
            self.task_groups.add(name)

    def add_in_stages(self, name, kind, request, add):
        """The first pod comes alone, and the rest a moment after it is bound."""
        world, size, wish = self.world, self.sizes[name], self.wishes[name]
        role, number = (ANY_ROLE, size) if kind == owners.STATEFUL_SET else ("w", size - 1)
        group = TaskGroup(role, number, request, topology=wish)
        if kind == owners.TASK_GROUPS:
            spec = GangSpec((TaskGroup("driver", 1, request), group), waits=True)
            first, rest = {"gang": spec, "group": "driver"}, {"gang": spec, "group": role}
        else:
            roles = (*[OwnerRole("first", 1)] * (size - number), OwnerRole(role, number, later=group))
            owner(world, name, size, kind, roles=roles)
            first = {"ref": GangRef(kind, name, name, asked=True), "owner": name, "owner_kind": kind}
            rest = {**first, "ref": first["ref"]._replace(role=role)}

        def next_stage():
            if kind == owners.JOB_SET:
                owner(world, f"{name}w", number, parent=name, role=role)
            world.after(0.5, lambda: name in self.wishes and add("rest", size - 1, topology=wish, **rest))

        add("first", 1, **first)
        self.next_stage[name] = lambda: world.after(1, next_stage)

    def add_pod(self):
        dice = self.dice
        fields = {"resources": {GPU: dice.choice([1, 2])}, "run_time": dice.choice([None, 100.0])}
        self.world.pod(f"p{self.world.new_uid('')[1:]}-", 1, dice.choice("ab"), **fields)

    def end(self, name):
        self.wishes.pop(name, None)
        self.world.delete(*[pod for pod in self.world.pods if pod.startswith(name)])

    def end_one(self):
        if running := self.running():
            self.end(self.dice.choice(sorted(running)))

    def running(self, *, placeholders=False):
        pods = [pod for pod in self.world.pods.values() if pod.node_name and pod.deleted_at is None]
        return Counter(pod.submission.app_id for pod in pods if placeholders or not pod.gang.placeholder)

    def on_bind(self, pod):
        if not pod.gang.placeholder:
            self.next_stage.pop(pod.submission.app_id, lambda: None)()
        used, domains = Counter(), defaultdict(set)
        for each in [each for each in self.world.pods.values() if each.node_name]:
            labels, path = self.world.nodes[each.node_name].labels, each.receipt.queue[-1]
            for name in (GPU, f"example.com/{labels['model']}", each.receipt.user):
                used[path, name] += each.request.get(GPU, 0)
            wish = self.wishes.get(each.submission.app_id)
            if wish and wish.required and each.deleted_at is None:
                domains[each.submission.app_id].add(labels[wish.required])
        for (path, name), amount in used.items():
            assert amount <= (USER_LIMIT if isinstance(name, User) else self.maxima[path].get(name, amount))
        assert all(len(each) == 1 for each in domains.values()), domains

    def assert_whole(self):
        """Task groups may lose single members."""
        lost = {name.partition("-")[0] + "-" for name in self.world.evicted} & self.task_groups
        running = self.running(placeholders=True)
        assert {
            n: running[n] for n, size in self.sizes.items() if 0 < running[n] < size and n not in lost
        } == {}

    def play(self):
        world, dice = self.world, self.dice
        weights = {
            self.add_gang: 6,
            self.add_pod: 3,
            self.end_one: 1.5,
            world.restart: 1.5,
            lambda: world.reload(*self.queues(), **SETTINGS): 1,
            lambda: world.run(dice.choice([0.06, 1.1, 3])): 5,
        }
        for event in dice.choices(list(weights), list(weights.values()), k=16):
            event()
            for _ in range(dice.choice([0, 2, 10, 30])):
                if not world.step():
                    world.now += 0.005
        evictions = len(world.run(30).evicted)
        assert len(world.run(10).evicted) == evictions, "evictions did not stop"
        self.assert_whole()
        while world.run(10).pods:
            assert self.running(), {name: world.why(name) for name in world.pods}
            for name in self.running():
                self.end(name)


@pytest.mark.parametrize("seed", SEEDS)
def test_every_gang_starts_whole_within_its_quotas_and_its_domain(seed):
    GpuGangs(seed).play()
