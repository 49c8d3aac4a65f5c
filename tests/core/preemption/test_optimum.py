"""The planner against every possible set of victims, on small random clusters.

`python -m tests.core.preemption.test_optimum` prints the figures of docs/preemption.md.
"""

import random
from collections import Counter
from itertools import combinations, product

from app.model.resources import Tally, fits_within
from tests.core.scenes import DELAY, leaf, running
from tests.core.world import World, gang_of


def a_case(seed, members):
    """Three nodes of 8 cores, filled by two queues with pods of one class and priority."""
    rng = random.Random(seed)
    floors = {"b": rng.randint(0, 12), "c": rng.randint(0, 12)}
    world = World(leaf("a", 24), *(leaf(name, floor or None) for name, floor in floors.items()))
    for node in "nmo":
        world.node(node, 8)
        free = 8
        while (cpu := rng.randint(1, 4)) <= free:
            running(world, f"{node}{free}-", 1, cpu, rng.choice("bc"), node)
            free -= cpu
    cpu = rng.randint(2, 8 if members == 1 else 5)
    gang = {"gang": gang_of(w=(members, cpu)), "group": "w"} if members > 1 else {}
    world.pods_of("owner", members, cpu, "a", "owner", **gang)
    return world, floors


def fewest_victims(world, floors):
    """None if no set of victims that keeps the guarantees makes room."""
    pods = [pod for pod in world.pods.values() if pod.node_name]
    asked = [pod for pod in world.pods.values() if not pod.node_name]

    def cpu_of(path, among):
        return sum(pod.request["cpu"] for pod in among if pod.submission.queue == f"root.{path}")

    surplus = {path: max(cpu_of(path, pods) - 1000 * floor, 0) for path, floor in floors.items()}
    for size in range(len(pods) + 1):
        allowed = [
            victims
            for victims in combinations(pods, size)
            if all(cpu_of(path, victims) <= surplus[path] for path in floors)
        ]
        for victims, nodes in product(allowed, product(world.nodes, repeat=len(asked))):
            used = {node: Tally() for node in nodes}
            for pod, node in [*zip(asked, nodes, strict=True), *((p, p.node_name) for p in pods)]:
                if node in used and all(pod is not victim for victim in victims):
                    used[node].add(pod.request)
            if all(fits_within(used[node], world.nodes[node].capacity) for node in used):
                return size
        if not allowed:
            break
    return None


def compare(cases, members):
    figures = Counter()
    for seed in range(cases):
        world, floors = a_case(seed, members)
        best = fewest_victims(world, floors)
        evicted = len(world.run(DELAY + 1).evicted)
        started = len(world.bound("owner")) == members
        assert (started and evicted >= best) if evicted else (started == (best == 0)), seed
        if best:
            figures["solvable"] += 1
            figures["missed"] += not started
            figures["optimal"] += evicted == best
            figures["victims"] += evicted
            figures["fewest"] += best if started else 0
    return figures


def test_the_planner_stays_close_to_the_optimum():
    figures = compare(100, members=1) + compare(30, members=2)
    assert figures["solvable"] > 80
    assert figures["missed"] <= 0.03 * figures["solvable"]
    assert figures["victims"] <= 1.2 * figures["fewest"]


if __name__ == "__main__":
    for members in (1, 2):
        figures = compare(1000, members)
        print(f"{members} pod(s): ratio {figures['victims'] / figures['fewest']:.3f}", dict(figures))
