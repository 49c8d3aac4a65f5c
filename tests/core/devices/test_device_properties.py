"""Seeded clusters and streams of pods with device claims."""

import os
import random
from itertools import count

import pytest

from app.model import devices as d
from tests.core.devices.device_world import DeviceWorld, manifests, ways
from tests.core.world import gang_of, queue
from tests.e2e.harness.devices import GPUS, model_is, option

SEEDS = range(int(os.environ.get("USHER_SEEDS", 40)))
SOON = {"preemption.delay": "1s"}
MODELS = ("h100", "t4")


def any_option(dice):
    return option(dice.choice([1, 1, 1, 2, "All"]), dice.choice(["", *map(model_is, MODELS)]))


def any_models(dice):
    return dice.choices(MODELS, k=dice.randint(1, 4))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_node_passes_just_if_some_allocation_meets_all_its_claims(seed):
    dice, world = random.Random(seed), DeviceWorld(queue("a"))
    slices = {f"n{index}": world.gpu_node(f"n{index}", any_models(dice)) for index in range(5)}
    cache, awaiting, taken = world.engine.state.nodes, {node: [] for node in slices}, set()
    for index in range(12):
        requests = [any_option(dice) for _ in range(dice.randint(1, 2))]
        seats = dice.random() < 0.6
        if not seats:  # a seated pod is given the first of its options, as by the scheduler
            requests[0] = [requests[0], any_option(dice)]
        spec = world.apply(manifests.claim(f"c{index}", *requests)).spec
        facts = world.record(world.claiming(f"p{index}", "", claim=f"c{index}")).facts
        fitting = {
            node
            for node, published in slices.items()
            if next(ways([*awaiting[node], *spec.requests], published.devices, taken), None)
        }
        assert {node for node in slices if cache.check(facts, node) is None} == fitting
        assert set(cache.candidates(facts, None)) == fitting
        assert sum(cache.diagnose(facts).values()) == len(slices) - len(fitting)
        if seats and fitting:
            node = dice.choice(sorted(fitting))
            if dice.random() < 0.5:
                awaiting[node] += spec.requests
            else:
                chosen = next(ways([*spec.requests, *awaiting[node]], slices[node].devices, taken))
                alone = len(next(ways(spec.requests, slices[node].devices, taken)))
                taken.update(chosen[:alone])
                world.put(
                    d.DeviceClaimFacts("default", f"c{index}", spec, d.DeviceAllocation(chosen[:alone]))
                )
            world.change(f"p{index}", node_name=node)


@pytest.mark.parametrize("seed", SEEDS)
def test_no_max_is_passed_no_gang_is_split_and_nothing_is_left_behind(seed):
    dice, serials = random.Random(seed), count()
    limits = {path: dice.randint(2, 4) for path in "ab"}
    queues = (
        queue(path, max={GPUS: n}, guaranteed={GPUS: n // 2}, properties=SOON) for path, n in limits.items()
    )
    world = DeviceWorld(*queues, explains=False)
    world.controller_delay = dice.choice([0, 0.5])
    for index in range(2):
        world.gpu_node(f"n{index}", ["t4", "h100"])
    world.apply(manifests.template("two", option(2)), manifests.template("h100", option(1, model_is("h100"))))
    world.apply(manifests.claim("ours"))

    def check(_=None):
        for path, limit in limits.items():
            pods = [pod for pod in world.pods.values() if pod.node_name and pod.submission.queue[-1] == path]
            claims = {entry.claim for pod in pods for entry in pod.device_claims}
            assert sum(len(world.allocated()[claim]) for claim in claims) <= limit

    world.on_bind = check
    for _ in range(8):
        name, path, step = f"j{next(serials)}-", dice.choice("ab"), dice.random()
        wanted = dice.choice(
            [{"template": "one"}, {"template": "two"}, {"template": "h100"}, {"claim": "ours"}]
        )
        if step < 0.5:
            world.claiming(name, path, **wanted)
        elif step < 0.8 and wanted.get("template") != "two":
            for index in range(2):
                world.claiming(f"{name}{index}", path, name, gang=gang_of(1e9, w=(2, 1)), group="w", **wanted)
        elif step < 0.9:
            world.restart()
        else:
            world.apply(manifests.slice("n0", ["t4", "h100", "t4"][: dice.randint(2, 3)]))
        world.run(dice.choice([0, 1, 3]))

    while world.pods:
        bound = world.run(2).bound() or world.run(40).bound()
        assert bound, {name: world.why(name) for name in world.pods}
        job = next(iter(bound)).partition("-")[0] + "-"
        members = [name for name in world.pods if name.startswith(job)]
        assert all(name in bound for name in members) or world.evicted
        world.delete(*members)
    assert (world.run(5).allocated(), world.queue("").used, world.engine.state.cluster.device_pods) == (
        {},
        {},
        {},
    )
