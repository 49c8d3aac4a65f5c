"""Shorthands for tests of gangs. The gang is application `job` in queue `a`, and its group is `w`."""

from collections import Counter

from app.model import instructions as do
from app.model.gang import GangRef
from app.model.owners import OwnerFacts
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


def owner(world, name, size, kind="Job", **fields):
    """An owner, whose UID is its name."""
    return world.put(OwnerFacts(name, "default", kind, name, size, **{"width": size, **fields}))


def ref_of(facts, **fields):
    return GangRef(facts.kind, facts.name, **{"instance": facts.uid, "asked": True, **fields})


def pods_of(world, facts, number, prefix=None, *, cpu=1, leaf="a", app="shared", **fields):
    """Pods of this owner, in one application with those of all others. By default they ask for its gang."""
    fields = {"ref": ref_of(facts), "owner": facts.uid, "owner_kind": facts.kind, **fields}
    return world.pods_of(prefix or facts.name, number, cpu, leaf, app, **fields)


def three_jobs(world, leaf="a"):
    """In one application: a gang that runs with an elastic pod, one that waits, and a single pod."""
    first = owner(world, "first", 3)
    pods_of(world.node("n", cpu=4), first, 3, leaf=leaf, ref=ref_of(first, size=2))
    pods_of(world.settle(), owner(world, "single", 1), 1, leaf=leaf)
    pods_of(world.settle(), owner(world, "second", 2), 2, leaf=leaf)
    return world.run(3)
