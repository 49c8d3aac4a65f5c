"""A cluster of racks, and gangs that ask for them. A node has 8 cores, and by default a member takes all."""

from collections import Counter

from app.model.topology import TopologyRequest
from tests.core.gangs.gang_world import owner, pods_of
from tests.core.scenes import reserved
from tests.core.world import World, queue

ZONE, BLOCK, RACK = LEVELS = ["topology.kubernetes.io/zone", "example.com/block", "example.com/rack"]
IN_RACK, IN_BLOCK = TopologyRequest(RACK), TopologyRequest(BLOCK)
NEAR_RACK = TopologyRequest(preferred=RACK)


def racks(*blocks, queues=None, topology=LEVELS, **fields):
    """`racks([2, 3], [4])` has racks r0 and r1 in block b0, and r2 in b1. Nodes are named like `r1n2`."""
    world = World(*(queues or [queue("a"), queue("b")]), topology=topology, **fields)
    sizes = [(block, size) for block, each in enumerate(blocks) for size in each]
    for rack, (block, size) in enumerate(sizes):
        for index in range(size):
            world.node(f"r{rack}n{index}", 8, labels={ZONE: "z", BLOCK: f"b{block}", RACK: f"r{rack}"})
    return world


def busy(world, *nodes, cpu=1, leaf="b", **facts):
    """A running pod on each node, named like it."""
    for node in nodes:
        world.pod(node, cpu, leaf, node_name=node, **facts)


def job(world, size, topology, name="job", cpu=8, **fields):
    pods_of(
        world, facts := owner(world, name, size), size, cpu=cpu, topology=topology, **{"app": name, **fields}
    )
    return facts


def spread(world, prefix="job", label=RACK):
    """How many of these pods are bound in each domain."""
    return Counter(world.nodes[node].labels.get(label) for node in world.bound(prefix).values())


def reserved_racks(world, prefix="job"):
    return Counter(
        world.nodes[node].labels[RACK] for pod, node in reserved(world).items() if pod.startswith(prefix)
    )
