"""Do what a remedy says, going by its words alone. The pod must then start, or name a different cause."""

import os
import random
import re
from dataclasses import replace

import pytest

from app.model import refusals as r
from app.model.constraints import Constraints, NodeRules, Taint, Toleration
from app.model.pod import User
from app.model.quantity import parse_quantity
from app.model.resources import Tally, fits_within
from tests.core.world import World, gang_of, queue, selecting

SEEDS = int(os.environ.get("USHER_SEEDS", "120"))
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
OWNER = r"(?:user (\w+) in )?queue (root[\w.]*\w)"
SURE_OF_A_NODE = r"(?!.*may be taken)(Uncordon|Bring|Give|Loosen|Free room|Guarantee).*"
ENOUGH = 100_000  # for a pod to be patient


class Scene:
    """A small, crowded cluster, and one pod that waits in it. The same seed gives the same."""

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
        if isinstance(refusal, r.NoRoom):
            return {
                (failure.predicate, failure.detail): n for failure, n in refusal.failures.items()
            }, refusal.kept
        return type(refusal), getattr(refusal, "owner", None), getattr(refusal, "pod", None)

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


def amounts(text):
    return {name: parse_quantity(name, value) for name, value in re.findall(r"([\w./]+) ([\w.]*\w)", text)}


def as_written(text):
    return dict(re.findall(r"([\w./]+) ([\w.]*\w)", text))


def raise_limits(scene, clauses):
    for clause in clauses.split(", and "):
        kind, user, path, figure = re.fullmatch(rf"the (max\w*) of {OWNER} to (.*)", clause).groups()
        limit = scene.limit_of(path, user)
        if kind == "maxapplications":
            limit[kind] = int(figure)
        else:
            (limit["maxresources"] if user else limit["resources"]["max"]).update(as_written(figure))
    scene.reload()


def end_pods(scene, clauses):
    """As few as the words ask for, and all at once."""
    before = {name: scene.world.pods[name].request for name in scene.running()}
    going = []
    for clause in clauses.split(", and "):
        if match := re.fullmatch(rf"pods of {OWNER} free (.*)", clause):
            freed = Tally()
            for name in sorted(scene.running(match[2], match[1]), key=lambda name: name not in going):
                if not fits_within(amounts(match[3]), freed):
                    freed.add(before[name])
                    going.append(name)
            assert fits_within(amounts(match[3]), freed), "not so much is running"
        else:
            number, _, path = re.fullmatch(rf"(\d+) of the applications of {OWNER} end", clause).groups()
            apps = list(dict.fromkeys(app for app in scene.world.queue(path[5:]).apps if app.counted))
            going += [pod.facts.name for app in apps[: int(number)] for pod in app.pods]
    scene.end(going)


def let_pods_end(scene, *_):
    """One by one, until its turn has come."""
    cause = scene.cause()
    while not scene.facts.node_name and scene.cause() == cause and (running := scene.running()):
        scene.end([next(iter(running))])
        scene.world.run(3)


def await_start(scene, name):
    for _ in range(100):
        if scene.world.pods[name].node_name:
            return
        scene.end([*scene.running()][:1])
        scene.world.run(3)
    pytest.fail(f"{name} never starts")


def request_less(scene, text, whole_gang):
    facts, world = scene.facts, scene.world
    if whole_gang:
        each = amounts(text)["cpu"] // 2
        members = scene.members()
        world.delete(*members)
        spec = gang_of(ENOUGH, w=(2, each / 1000))
        for name in members:
            world.pod(
                name,
                each / 1000,
                facts.submission.queue[5:],
                facts.submission.app_id,
                user=facts.submission.user,
                gang=spec,
                group="w",
            )
    else:
        world.change(scene.name, request={**facts.request, **amounts(text)})


def mend_node(scene, name, labels=None, **fields):
    node = scene.world.nodes[name]
    node = scene.world.nodes[name] = replace(node, labels={**node.labels, **(labels or {})}, **fields)
    scene.world.engine.seen(node, scene.world.now)


def free_a_node(scene, resource):
    state, facts = scene.world.engine.state, scene.facts
    node = next(
        name
        for name in state.nodes.closest(facts)
        if getattr(state.nodes.check(facts, name), "detail", "") == f"insufficient {resource}"
    )
    scene.end([name for name, on in scene.world.bound().items() if on == node])


def guarantee(scene, path, text):
    scene.limit_of(path, None).setdefault("resources", {}).setdefault("guaranteed", {}).update(
        as_written(text)
    )
    scene.reload()
    scene.world.run(60)


def declare_run_time(scene, hours, minutes):
    scene.world.change(scene.name, run_time=int(hours or 0) * 3600.0 + int(minutes or 0) * 60)


def set_property(scene, key, path, value):
    scene.limit_of(path, None)["properties"][key] = value
    scene.reload()


def add_queue(scene):
    scene.world.reload(scene.queues["org"], scene.queues["c"], queue("missing"))


def name_another_queue(scene):
    """For its whole application, as its Job's template would."""
    for name, pod in list(scene.world.pods.items()):
        if pod.submission.app_id == scene.facts.submission.app_id:
            scene.world.change(name, submission=pod.submission._replace(queue="root.c"))


ACTIONS = {
    r"Set the property (\S+) of (\S+) to (\w+)\.": set_property,
    r"Raise (application.runtime.max) of queue (\S+) to (\w+)\.": set_property,
    r"Set the annotation \S+run-time to (?:(\d+)h)?(?:(\d+)m)? or less\.": declare_run_time,
    r"Set the label \S+ to a leaf that .*": name_another_queue,
    r"Add the queue, .*": add_queue,
    r"Raise (the max.*?)\.(?: (?:That|It) also .*)?": raise_limits,
    r"Wait until ((?:pods of|\d+ of the applications).*?)\.(?: That also covers .*)?": end_pods,
    r"Wait for its turn as pods end.*": let_pods_end,
    r"Wait until the pods for which .*": let_pods_end,
    r"Wait until default/(\S+) has started\.": await_start,
    r"Wait: room that is freed on .*|Wait for pods to end: .*": let_pods_end,
    r"Wait: it is within the guarantee .*": lambda scene: scene.world.run(60),
    r"Guarantee (\S+) (.*), so that it may preempt .*": guarantee,
    r"Request at most (.*?)( for the whole gang)?\.": request_less,
    r"Add nodes that suit it, with (.*) in all, for .*": lambda scene, text: scene.add_node(amounts(text)),
    r"Add a node that (?:is large enough .*|suits it\.)": lambda scene: scene.add_node({}),
    r"Free room on .* \(insufficient (\S+)\), or add a node\.": free_a_node,
    r"Uncordon node (\w+)\..*": lambda scene, node: mend_node(scene, node, unschedulable=False),
    r"Bring node (\w+) back: .*": lambda scene, node: mend_node(scene, node, taints=()),
    r"Loosen the pod's node selector .* label node (\w+) .*": lambda scene, node: mend_node(
        scene, node, {"zone": "east"}
    ),
    r"Give the pod a toleration .* \(untolerated taint (\S+)\)\..*": lambda scene, key: scene.edit_rules(
        tolerations=(Toleration(key, "Exists"),)
    ),
    r"If it ends within (?:(\d+)h)?(?:(\d+)m)?, say so .*": declare_run_time,
    r"Set \S+run-time, if the pod will end before .*": lambda scene: declare_run_time(scene, 0, 1),
}


def apply(scene, remedy):
    for pattern, action in ACTIONS.items():
        if match := re.fullmatch(pattern, remedy):
            return action(scene, *match.groups())
    return pytest.fail(f"this test cannot follow: {remedy}")


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_remedy_starts_the_pod_or_leads_to_another_cause(seed):
    first = Scene(seed)
    if first.name is None:
        return
    cause, remedies = first.cause(), first.world.remedies(first.name)
    assert remedies, f"nothing is advised for {cause}"
    for index, remedy in enumerate(remedies):
        scene = Scene(seed) if index else first
        apply(scene, remedy)
        scene.world.run(3)
        if not scene.facts.node_name:
            assert scene.cause() != cause, remedy
            refusal, is_single = scene.world.why(scene.name), not scene.facts.gang.spec
            if remedy.startswith(("Raise the max", "Wait until pods")):  # every limit, not only the one named
                assert not isinstance(refusal, r.OverQuota | r.TooLargeForQuota | r.TooManyApplications), (
                    remedy
                )
            if remedy.startswith(("Add a node", "Add nodes")) or (
                is_single and re.fullmatch(SURE_OF_A_NODE, remedy)
            ):
                assert not isinstance(refusal, r.NoRoom), remedy
