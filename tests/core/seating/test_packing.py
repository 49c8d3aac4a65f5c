"""Seating a gang: against a search for each member, and against every possible set of seats.

`python -m tests.core.seating.test_packing` prints the figures of docs/preemption.md.
"""

import random
from collections import Counter
from functools import partial

import pytest

from app.core.seating import free_room
from app.core.seating.trial_seats import TrialSeats, kinds
from app.model.constraints import Constraints, HostPort
from app.model.gang import GangSpec, TaskGroup
from app.model.refusals import NoRoom
from tests.core.world import World, cores, gang_of, queue


def waiting_ask(world, name):
    """The pod's ask, queued and not yet tried."""
    while not ((ask := world.record(name).ask) and ask.lane):
        world.engine.work(world.now, steps=1)
    return ask


def a_mixed_case(seed, nodes, shapes):
    """Nodes with 2 to 12 free cores and as many GPUs, and a gang that asks for most of them."""
    rng = random.Random(seed)
    while True:
        rooms = [(rng.randint(2, 12), rng.randint(2, 12)) for _ in range(nodes)]
        groups = [(rng.randint(1, nodes), rng.randint(1, 6), rng.randint(1, 6)) for _ in range(shapes)]
        load = max(sum(g[0] * g[1 + i] for g in groups) / sum(room[i] for room in rooms) for i in (0, 1))
        if 0.7 <= load <= 1:
            return rooms, groups


def can_fit(rooms, members):
    """Every way, remembering only what each leaves free."""
    ways = {tuple(sorted(rooms))}
    for cpu, gpu in sorted(members, reverse=True):
        ways = {
            tuple(sorted([*way[:index], (room[0] - cpu, room[1] - gpu), *way[index + 1 :]]))
            for way in ways
            for index, room in enumerate(way)
            if room[0] >= cpu and room[1] >= gpu
        }
    return bool(ways)


def compare(cases, nodes, shapes):
    figures = Counter()
    for seed in range(cases):
        rooms, groups = a_mixed_case(seed, nodes, shapes)
        world = World(queue("a"))
        for index, (cpu, gpu) in enumerate(rooms):
            world.node(f"n{index}", cpu, {"gpu": gpu})
        made = [TaskGroup(f"g{i}", size, cores(c, gpu=g, pods=1)) for i, (size, c, g) in enumerate(groups)]
        for group, (size, cpu, gpu) in zip(made, groups, strict=True):
            marks = {"gang": GangSpec(tuple(made), 900, False), "group": group.name}
            world.pods_of(f"{group.name}-", size, cpu, "a", "job", resources={"gpu": gpu}, **marks)
        members = [group[1:] for group in groups for _ in range(group[0])]
        started, possible = len(world.settle().bound()), can_fit(rooms, members)
        assert started in ((0, len(members)) if possible else (0,)), seed
        figures["possible"] += possible
        figures["missed"] += possible and not started
    return figures


def test_members_of_different_shapes_are_seated_if_they_can_be():
    figures = compare(120, nodes=3, shapes=3)
    assert figures["possible"] > 25
    assert figures["missed"] == 0


def test_a_large_gang_is_packed_where_spreading_would_leave_gaps():
    world = World(queue("a"))
    for index in range(90):
        world.node(f"n{index}", 10 if index < 45 else 6)
    spec = gang_of(large=(90, 5), small=(135, 2))
    world.pods_of("large", 90, 5, "a", "job", gang=spec, group="large")
    world.pods_of("small", 135, 2, "a", "job", gang=spec, group="small")
    assert len(world.settle().bound()) == 225


@pytest.mark.parametrize("seed", range(40))
def test_like_members_get_what_a_search_for_each_would_give(seed):
    rng = random.Random(seed)
    policy = {"nodesortpolicy": {"type": rng.choice(["fair", "binpacking"])}}
    world = World(queue("a"), queue("b"), **policy)
    for index in range(6):
        world.node(f"n{index}", 8)
        world.pod(f"old{index}", rng.randint(1, 7), "b", node_name=f"n{index}")
    world.pod("large", 8, "b", priority=rng.choice([-1, 1]))
    world.run(rng.choice([3, 40]))
    rules = Constraints(host_ports=(HostPort(80),)) if seed % 4 == 0 else Constraints()
    size, cpu = rng.randint(2, 14), rng.randint(1, 3)
    spec = gang_of(w=(size, cpu, rules))
    world.pods_of("job", size, cpu, "a", "job", gang=spec, group="w", constraints=rules)
    state, ask = world.engine.state, waiting_ask(world, "job0")
    assert len(kinds(state, ask)) == 1
    with TrialSeats(state, ask) as trial:
        find = partial(free_room.find_node, state, ask)
        expected = dict(trial.seats) if not (stuck := trial.seat_members(lambda p: find(p)[0])) else None
        if stuck:
            failures = state.nodes.diagnose(stuck.facts)
            expected = NoRoom(stuck.facts.request, 6, failures, find(stuck)[1], size, len(trial.seats))
    assert free_room.find_seats(state, ask) == expected


if __name__ == "__main__":
    for nodes, shapes in ((3, 3), (5, 3), (5, 4)):
        print(f"{nodes} nodes, {shapes} shapes:", dict(compare(500, nodes, shapes)), flush=True)
