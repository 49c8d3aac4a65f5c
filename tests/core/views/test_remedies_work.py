"""Do what a remedy says, going by its words alone. The pod must then start, or name a different cause."""

import os
import re
from dataclasses import replace

import pytest

from app.model import refusals as r
from app.model.constraints import Toleration
from app.model.quantity import parse_quantity
from app.model.resources import Tally, fits_within, total
from app.model.topology import TopologyRequest
from tests.core.flavored import GPU
from tests.core.topology.racks import RACK
from tests.core.views.remedy_scenes import ENOUGH, GpuScene, Scene
from tests.core.world import gang_of, queue

SEEDS = int(os.environ.get("USHER_SEEDS", "120"))
OWNER = r"(?:user (\w+) in )?queue (root[\w.]*\w)"
SURE_OF_A_NODE = r"(?!.*may be taken)(Uncordon|Bring|Give|Loosen|Free room|Guarantee).*"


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
    before = {name: scene.world.record(name).charge for name in scene.running()}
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
        if scene.world.pods[name].node_name or scene.facts.node_name:
            return
        scene.end([*scene.running()][:1])
        scene.world.run(3)
    pytest.fail(f"{name} never starts")


def request_less(scene, text, whole_gang):
    facts, world = scene.facts, scene.world
    if whole_gang and facts.gang.ref:
        members = scene.members()
        for name in members:
            each = {resource: amount // len(members) for resource, amount in amounts(text).items()}
            world.change(name, request=dict(total([{**facts.request, **each}])))
    elif whole_gang:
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
        world.change(scene.name, request=dict(total([{**facts.request, **amounts(text)}])))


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
    for name in scene.members():
        scene.world.change(name, run_time=int(hours or 0) * 3600.0 + int(minutes or 0) * 60)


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


def submit_again(scene):
    pods = [scene.world.pods[name] for name in scene.members()]
    scene.world.delete(*scene.members())
    for pod in pods:
        scene.world.pod(pod.name, 1, "c", "again", request=pod.request, ref=pod.gang.ref)


def add_level(scene, label):
    scene.levels.insert(0, label)
    scene.reload()


def grow_rack(scene, rack, text=None):
    for index in range(-(-amounts(text)[GPU] // 2) if text else len(scene.members())):
        scene.add_to_rack(rack, f"new{index}")


ACTIONS = {
    r"Submit it again to a queue that is open, .*": submit_again,
    r"Name one of the partition's levels: (.*)\.": lambda scene, level: scene.edit_gang(
        topology=TopologyRequest(level)
    ),
    r"Add (\S+) to the partition's topology, .*": add_level,
    r"Require a wider level, or only prefer .*": lambda scene: scene.edit_gang(
        topology=TopologyRequest(preferred=RACK)
    ),
    r"Make the gang smaller, or add nodes to rack (\w+)\.": grow_rack,
    r"Add nodes that suit it to rack (\w+), with (.*) in all, for .*": grow_rack,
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
        scene,
        node,
        {each.key: each.values[0] for each in scene.facts.constraints.node_rules.selector.requirements},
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
@pytest.mark.parametrize("kind", [Scene, GpuScene])
def test_a_remedy_starts_the_pod_or_leads_to_another_cause(kind, seed):
    first = kind(seed)
    if first.name is None:
        return
    cause, remedies = first.cause(), first.world.remedies(first.name)
    assert remedies, f"nothing is advised for {cause}"
    for index, remedy in enumerate(remedies):
        scene = kind(seed) if index else first
        apply(scene, remedy)
        scene.world.run(3)
        if not scene.facts.node_name:
            assert scene.cause() != cause, remedy
        # With flavors and racks, a smaller pod may slip in while a gang waits for the rest of its room.
        if not scene.facts.node_name and kind is Scene:
            refusal, is_single = scene.world.why(scene.name), len(scene.members()) == 1
            if remedy.startswith(("Raise the max", "Wait until pods")):  # every limit, not only the one named
                assert not isinstance(refusal, r.OverQuota | r.TooLargeForQuota | r.TooManyApplications), (
                    remedy
                )
            if remedy.startswith(("Add a node", "Add nodes")) or (
                is_single and re.fullmatch(SURE_OF_A_NODE, remedy)
            ):
                assert not isinstance(refusal, r.NoRoom), remedy
