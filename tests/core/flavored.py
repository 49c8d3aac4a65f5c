"""A world with two flavors of GPU. A node's name starts with its model, and it has two GPUs."""

from collections import Counter

from app.model.constraints import Constraints, NodeRules
from tests.core.world import World, selecting

GPU, H100, T4 = "nvidia.com/gpu", "example.com/h100", "example.com/t4"
FLAVORS = [
    {"name": H100, "resource": GPU, "nodeselector": {"model": "h100"}},
    {"name": T4, "resource": GPU, "nodeselector": {"model": "t4"}},
]


def world_of(*queues, h100=2, t4=2, **fields):
    world = World(*queues, flavors=FLAVORS, **fields)
    for model, number in (("t4", t4), ("h100", h100)):
        for index in range(number):
            gpu_node(world, f"{model}-{index}")
    return world


def gpu_node(world, name, model=None):
    world.node(name, 16, {GPU: 2}, {"model": model or name.partition("-")[0]})


def gpu_pods(world, prefix, number, queue, *, model=None, each=1, **fields):
    if model:
        fields["constraints"] = Constraints(NodeRules(selecting(model=model)))
    return world.pods_of(prefix, number, 1, queue, resources={GPU: each}, **fields)


def on(world, prefix=""):
    """How many of the bound pods are on each model."""
    return dict(Counter(world.nodes[node].labels["model"] for node in world.bound(prefix).values()))


def gpus(world, path):
    return {name: amount for name, amount in world.queue(path).used.items() if name in (GPU, H100, T4)}
