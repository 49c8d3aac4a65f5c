"""Every way of declaring a gang, for tests that mix them."""

from dataclasses import replace

from app.model import owners
from app.model.gang import GangRef
from app.model.owners import OwnerFacts, PodGroupFacts
from tests.core.world import gang_of

OWNERS = (owners.JOB, owners.STATEFUL_SET, owners.REPLICA_SET, owners.LEADER_WORKER_SET, owners.JOB_SET)
POD_GROUPS = (owners.COSCHEDULING, owners.VOLCANO, owners.POD_GROUP)
KINDS = (*OWNERS, *POD_GROUPS, owners.KUEUE, owners.APPLICATION, owners.TASK_GROUPS)
AUTO = "auto"  # a Job that asks for nothing, and is a gang only in a queue with `AUTO_GANGS`
AUTO_GANGS = {"gang.scheduling": "auto"}
ALL_KINDS = (*KINDS, owners.WORKLOAD, AUTO)


def declare(world, kind, name, size, cpu=1):
    """Make what the gang takes its size from. Returns what each of its pods passes to `World.pod`."""
    if kind == owners.TASK_GROUPS:
        return {"gang": replace(gang_of(w=(size, cpu)), waits=True), "group": "w"}
    if kind == AUTO:
        return {**declare(world, owners.JOB, name, size), "ref": GangRef(owners.JOB, name, name)}
    if kind == owners.WORKLOAD:
        world.put(PodGroupFacts("default", kind, name, parts={"basic": 0, "w": size}))
        return {"ref": GangRef(kind, name, "w/0", part="w", asked=True)}
    if kind in OWNERS:
        world.put(OwnerFacts(name, "default", kind, name, size, size))
        return {"ref": GangRef(kind, name, name, asked=True), "owner": name, "owner_kind": kind}
    if kind in POD_GROUPS:
        world.put(PodGroupFacts("default", kind, name, size))
        return {"ref": GangRef(kind, name, asked=True)}
    return {"ref": GangRef(kind, name, asked=True, size=size)}
