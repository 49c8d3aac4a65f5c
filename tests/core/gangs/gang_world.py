"""Shorthands for tests of gangs. The gang is application `job` in queue `a`, and its group is `w`."""

from collections import Counter

from app.model import instructions as do
from tests.core.world import World, gang_of, queue

SPARK = {"driver": (1, 1), "w": (3, 1)}


def a_world(*cores_of_nodes, **queue_fields):
    world = World(queue("a", **queue_fields))
    for index, cpu in enumerate(cores_of_nodes):
        world.node(f"n{index}", cpu)
    return world


def members(world, number, spec=None, **facts):
    spec = spec or gang_of(w=(number, 1))
    return world.pods_of("job", number, 1, "a", "job", gang=spec, group="w", **facts)


def driver(world, spec=None):
    return world.pod("driver", 1, "a", "job", gang=spec or gang_of(**SPARK), group="driver")


def reports(world, originator="driver"):
    return world.events(originator, "GangScheduling")


def refuse_creations(world, allowed=0):
    """Returns a count of the refusals, by the placeholder's name."""
    refused = Counter()

    def refuse(instruction):
        if isinstance(instruction, do.CreatePlaceholder) and len(world.placeholders()) >= allowed:
            refused[instruction.pod.name] += 1
            world.engine.placeholder_failed(instruction.pod.uid, "exceeded quota", world.now)
            return True
        return False

    world.intercept = refuse
    return refused
