"""The planner against every possible set of victims, where some are whole gangs.

`python -m tests.core.preemption.test_gang_optimum` prints the figures of docs/preemption.md.
"""

import random
from collections import Counter
from itertools import combinations, product

from app.model.gang import GangRef
from tests.core.scenes import DELAY, leaf, quiet_world, running, running_job

NODES = "nmo"


def a_case(seed):
    """Three nodes of 8 cores, nearly full. A victim is its queue, and its pods as (node, cores)."""
    rng = random.Random(seed)
    free, victims = dict.fromkeys(NODES, 8), []
    for _ in range(14):
        cpu = rng.randint(1, 3)
        nodes = rng.choices(NODES, k=rng.choice([1, 2, 3, 4]))
        if len(victims) < 9 and all(free[node] >= cpu * nodes.count(node) for node in nodes):
            victims.append((rng.choice("bc"), [(node, cpu) for node in nodes]))
            for node in nodes:
                free[node] -= cpu
    return rng, victims, {path: rng.randint(0, 12) for path in "bc"}


def is_allowed(chosen, victims, floors):
    """Single pods must leave the guarantee met. A gang needs only that it was exceeded before."""
    for path, floor in floors.items():
        left = sum(cpu for queue, pods in victims if queue == path for _, cpu in pods)
        own = [(len(pods) > 1, sum(cpu for _, cpu in pods)) for queue, pods in chosen if queue == path]
        for is_gang, cpu in sorted(own):
            if left - (1 if is_gang else cpu) < floor:
                return False
            left -= cpu
    return True


def makes_room(chosen, victims, members):
    free = dict.fromkeys(NODES, 8)
    for sign, some in ((-1, victims), (1, chosen)):
        for node, cpu in (pod for _, pods in some for pod in pods):
            free[node] += sign * cpu
    return any(
        all(sum(cpu for cpu, seat in zip(members, seats, strict=True) if seat == n) <= free[n] for n in NODES)
        for seats in product(NODES, repeat=len(members))
    )


def cost(chosen):
    """Pods of gangs count before all others."""
    return sum(len(pods) for _, pods in chosen if len(pods) > 1), sum(len(pods) for _, pods in chosen)


def evicted_by_usher(victims, floors, members):
    """None if the preemptor did not start."""
    world = quiet_world(leaf("a", 24), *(leaf(name, floor or None) for name, floor in floors.items()))
    for node in NODES:
        world.node(node, 8)
    names = [
        running_job(world, f"v{index}-", [node for node, _ in pods], path, pods[0][1])
        if len(pods) > 1
        else running(world, f"v{index}-", 1, pods[0][1], path, pods[0][0])
        for index, (path, pods) in enumerate(victims)
    ]
    ref = GangRef("application", "", asked=True, size=len(members)) if len(members) > 1 else None
    for index, cpu in enumerate(members):
        world.pod(f"owner{index}", cpu, "a", "owner", ref=ref)
    evicted = set(world.run(DELAY + 1).evicted)
    assert all(evicted.issuperset(pods) or evicted.isdisjoint(pods) for pods in names)
    chosen = [victim for victim, pods in zip(victims, names, strict=True) if pods[0] in evicted]
    if world.bound("owner"):
        return chosen
    assert not evicted
    return None


def compare(cases, size):
    figures = Counter()
    for seed in range(cases):
        rng, victims, floors = a_case(seed)
        members = [rng.randint(2, 8 if size == 1 else 5) for _ in range(size)]
        subsets = (some for number in range(len(victims) + 1) for some in combinations(victims, number))
        allowed = (some for some in sorted(subsets, key=cost) if is_allowed(some, victims, floors))
        best = next((some for some in allowed if makes_room(some, victims, members)), None)
        chosen = evicted_by_usher(victims, floors, members)
        assert chosen is None or is_allowed(chosen, victims, floors), seed
        if best:
            figures["solvable"] += 1
            figures["missed"] += chosen is None
        if best and chosen:
            figures["optimal"] += cost(chosen) == cost(best)
            figures["needless gang"] += cost(chosen)[0] > cost(best)[0] == 0
            figures["victims"] += cost(chosen)[1]
            figures["fewest"] += cost(best)[1]
    return figures


def test_the_planner_stays_close_to_the_optimum():
    figures = compare(25, size=1) + compare(25, size=3)
    assert figures["solvable"] > 25
    assert figures["missed"] <= 0.1 * figures["solvable"]
    assert figures["victims"] <= 1.25 * figures["fewest"]


if __name__ == "__main__":
    for size in (1, 3):
        figures = compare(300, size)
        print(f"{size} pod(s): ratio {figures['victims'] / figures['fewest']:.3f}", dict(figures), flush=True)
