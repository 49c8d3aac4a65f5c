"""Small, crowded clusters, each with one pod that waits. The same seed gives the same."""

import random

from app.model import refusals as r
from app.model.constraints import Constraints, NodeRules, Taint
from app.model.pod import User
from app.model.topology import TopologyRequest
from tests.core import flavored
from tests.core.topology.racks import BLOCK, IN_RACK, RACK, job
from tests.core.world import World, gang_of, queue, selecting

GPU = "example.com/gpu"
LEAVES = ("org.a", "org.b", "c")
DOWN = Taint("node.kubernetes.io/unreachable", "", "NoSchedule")
SPECIAL = Taint("special", "", "NoSchedule")
PROPERTIES = [
    ("application.sort.policy", "fair", 0.3),
    ("fairshare.weight", "3", 0.2),
    ("queue.state", "paused", 0.04),
    ("application.runtime.max", "30m", 0.06),
]
ENOUGH = 100_000  # for a pod to be patient


def _cause(refusal):
    if isinstance(refusal, r.NoRoom):
        failures = {(failure.predicate, failure.detail): n for failure, n in refusal.failures.items()}
        return failures, refusal.kept, refusal.domain is None
    return type(refusal), getattr(refusal, "owner", None), getattr(refusal, "pod", None)


class Scene:
    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.queues = {path: self._queue(path) for path in ("org", *LEAVES)}
        org = self.queues["org"].get("resources", {}).get("max", {})
        for child in ("org.a", "org.b"):  # as validation demands
            limits = self.queues[child].get("resources", {}).get("max", {})
            limits.update({name: min(limits[name], org[name]) for name in limits.keys() & org})
        if rng.random() < 0.3:
            self.limit_of("org.a", "ann")["maxresources"] = {"cpu": 2}
        self.queues["org"]["queues"] = [self.queues["org.a"], self.queues["org.b"]]
        self.world = world = World(self.queues["org"], self.queues["c"], explains=False)
        for index in range(rng.randint(1, 4)):
            odd = rng.choice(
                [{}, {}, {}, {"unschedulable": True}, {"taints": (DOWN,)}, {"taints": (SPECIAL,)}]
            )
            world.node(f"n{index}", rng.choice([2, 4, 8]), {GPU: rng.choice([0, 2]), "memory": 2**35}, **odd)
        self._crowd()

    def _crowd(self):
        rng, world = self.rng, self.world
        for index in range(rng.randint(4, 12)):
            self._submit(f"p{index}")
            world.settle()
        waiting = [
            name for name, pod in world.run(3).pods.items() if not (pod.node_name or pod.gang.placeholder)
        ]
        self.name = rng.choice(waiting) if waiting else None

    def _queue(self, path):
        rng, name = self.rng, path.rpartition(".")[2]
        options = [("cpu", rng.randint(2, 6), 0.5), (GPU, 1, 0.2), ("memory", 2**31 + 1, 0.15)]
        most = {key: amount for key, amount, chance in options if rng.random() < chance}
        is_top_leaf = path == "c"
        return queue(
            name,
            max=most or None,
            guaranteed=2 if is_top_leaf and rng.random() < 0.4 else None,
            properties={
                key: value for key, value, chance in PROPERTIES if path != "org" and rng.random() < chance
            },
            **({"maxapplications": 2} if path != "org" and rng.random() < 0.2 else {}),
        )

    def _submit(self, name):
        rng = self.rng
        leaf, user, cpu = rng.choice(LEAVES), rng.choice(["ann", "bob"]), rng.choice([1, 1, 2, 3, 5])
        if rng.random() < 0.12:
            self.world.pods_of(
                f"{name}+", 2, cpu, leaf, name, user=User(user), gang=gang_of(ENOUGH, w=(2, cpu)), group="w"
            )
            return
        leaf = "missing" if rng.random() < 0.03 else leaf
        selects = NodeRules(selector=selecting(zone="east")) if rng.random() < 0.1 else NodeRules()
        self.world.pod(
            name,
            cpu,
            leaf,
            rng.choice([name, f"{leaf}-{user}"]),
            user=User(user),
            resources=rng.choice([{}, {}, {GPU: 1}, {"memory": 1_234_567_891}]),
            constraints=Constraints(node_rules=selects),
            run_time=rng.choice([None, None, 3600.0]),
        )

    @property
    def facts(self):
        return self.world.pods[self.name]

    def members(self):
        return [name for name in self.world.pods if name.partition("+")[0] == self.name.partition("+")[0]]

    def limit_of(self, path, user):
        fields = self.queues[path.removeprefix("root.")]
        return fields.setdefault("limits", [{"limit": user, "users": [user]}])[0] if user else fields

    def reload(self):
        self.world.reload(self.queues["org"], self.queues["c"])

    def cause(self):
        """What the explanation names, less the figures that are not part of it."""
        refusal = self.world.engine.view.blockers(with_figures=True).of(self.world.record(self.name))
        return [_cause(each) for each in (refusal, *dict(getattr(refusal, "alternatives", ())).values())]

    def running(self, path="root", user=None):
        apps = {name: self.world.record(name).app for name in self.world.bound()}
        return {
            name: app
            for name, app in apps.items()
            if f"{app.queue.path}.".startswith(f"{path}.") and user in (None, "", app.submission.user.name)
        }

    def end(self, pods):
        self.world.delete(*dict.fromkeys(pods))

    def add_node(self, room):
        capacity = {**self.facts.request, "memory": 2**35, **room, "pods": 110}
        labels = {"zone": "east"} if self.facts.constraints.node_rules.selector.requirements else {}
        self.world.node("new", capacity.pop("cpu") / 1000, capacity, labels)

    def edit_rules(self, **changes):
        rules = self.facts.constraints.node_rules._replace(**changes)
        for name in self.members():
            self.world.change(name, constraints=Constraints(node_rules=rules))


class GpuScene(Scene):
    """With flavors, racks, Jobs as gangs, and a queue that may be closed."""

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.levels = [RACK]
        self.queues = {path: self._queue(path) for path in LEAVES}
        self.queues["org"] = queue("org", self.queues["org.a"], self.queues["org.b"])
        self.world = World(*self._tops(), explains=False, flavors=flavored.FLAVORS, topology=self.levels)
        self.models = {f"r{rack}": rng.choice(["h100", "t4"]) for rack in range(rng.randint(1, 3))}
        for rack in self.models:
            for index in range(rng.randint(1, 3)):
                self.add_to_rack(rack, f"{rack}n{index}")
        self._crowd()

    def _tops(self):
        return self.queues["org"], self.queues["c"]

    def _queue(self, path):
        rng = self.rng
        most = {name: rng.randint(0, 4) for name in (flavored.H100, flavored.T4) if rng.random() < 0.4}
        state = {"queue.state": "closed"} if path != "c" and rng.random() < 0.1 else {}
        return queue(path.rpartition(".")[2], max=most or None, properties=state)

    def _submit(self, name):
        rng, leaf = self.rng, self.rng.choice(LEAVES)
        rules = NodeRules(selecting(model=rng.choice([*self.models.values()])))
        facts = {"resources": {flavored.GPU: rng.choice([1, 2])}}
        facts |= {"constraints": Constraints(rules)} if rng.random() < 0.4 else {}
        if rng.random() < 0.4:
            wish = rng.choice([IN_RACK, IN_RACK, IN_RACK, None, TopologyRequest(BLOCK)])
            job(self.world, rng.randint(2, 3), wish, f"{name}+", cpu=1, leaf=leaf, **facts)
        else:
            self.world.pod(name, 1, leaf, **facts)

    def reload(self):
        self.world.reload(*self._tops(), flavors=flavored.FLAVORS, topology=self.levels)

    def add_to_rack(self, rack, name):
        self.world.node(name, 16, {flavored.GPU: 2}, {"model": self.models[rack], RACK: rack, BLOCK: "b"})

    def add_node(self, room):
        """A rack of one large node, of each model."""
        for model in ("h100", "t4"):
            gpus = room.get(flavored.GPU, self.facts.request[flavored.GPU])
            self.world.node(
                f"new-{model}", 64, {flavored.GPU: gpus}, {"model": model, RACK: model, BLOCK: "b"}
            )

    def edit_gang(self, **changes):
        for name in self.members():
            self.world.change(name, gang=self.world.pods[name].gang._replace(**changes))
