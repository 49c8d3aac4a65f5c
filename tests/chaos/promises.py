"""The promises, judged from watch events alone: no overshoot, needless eviction, stranded pod or broken gang.

Events of all kinds are replayed in the order of etcd's revisions, so no clock takes part.
"""

from dataclasses import dataclass, field, replace

from tests.chaos.world import World, lineage

REMEMBERED_FAULTS = 2  # an eviction may rest on a view from this fault or the one before


@dataclass
class Verdict:
    violations: list = field(default_factory=list)
    bindings: int = 0
    bindings_at_limit: int = 0  # those that left no room in some quota
    placeholders: int = 0  # among the bindings
    evictions: int = 0
    started_gangs: set = field(default_factory=set)
    evicted_gangs: set = field(default_factory=set)  # of those that go whole


def judge(events):
    verdict, world, recent, evicted = Verdict(), World(), [], set()
    for change, item in _in_order(events):
        uid, version = item["metadata"]["uid"], item["metadata"]["resourceVersion"]
        before, world = world, world.after(change, item)
        old, new = before.pods.get(uid), world.pods.get(uid)
        problem = None
        if new and new.node and not (old and old.node):
            verdict.bindings += 1
            verdict.bindings_at_limit += world.headroom(new.queue, max) == 0
            verdict.placeholders += new.placeholder
            problem = _overshoot(world, new)
            if new.gang_cpu and not new.placeholder and new.app not in verdict.started_gangs:
                verdict.started_gangs.add(new.app)
                problem = problem or _partial_start(world, new, recent)
        elif old and _was_evicted(old, new, change):
            verdict.evictions += 1
            follows = old.app in verdict.evicted_gangs  # its gang's first victim was judged for all
            if not follows and not any(_needs_eviction(_with_leaving(view, evicted), old) for view in recent):
                problem = f"needless eviction: {old.name} of {old.queue}"
            evicted.add(uid)
            if old.whole:
                verdict.evicted_gangs.add(old.app)
        if problem:
            verdict.violations.append(f"{problem}, at version {version}, after {world.faults[-2:]}")
        recent = [view for view in recent if len(world.faults) - len(view.faults) < REMEMBERED_FAULTS]
        if world.configurations:
            recent.append(world)
    return verdict


def stranded(world):
    """Who waits although quota and a node have room. Only a lasting answer is a violation."""
    queues = world.configurations[-1]
    asks = [(p, cpu) for p, cpu in world.asks() if p.queue in queues and cpu <= world.headroom(p.queue, min)]
    free = world.free()

    def fits(pod, cpu, room):
        return sum(each // pod.cpu for each in room) * pod.cpu >= cpu

    # Whoever has quota but no room may have reserved what is free, on one node for each of its pods.
    reserved = sum(cpu // pod.cpu for pod, cpu in asks if not fits(pod, cpu, free))
    unreserved = sorted(free, reverse=True)[reserved:]
    return sorted(pod.name for pod, cpu in asks if fits(pod, cpu, unreserved))


def broken(events):
    """Who runs in a gang that started or was evicted in part. Only a lasting answer is a violation."""
    world, evicted = World(), set()
    for change, item in _in_order(events):
        uid, before, world = item["metadata"]["uid"], world, world.after(change, item)
        if (old := before.pods.get(uid)) and _was_evicted(old, world.pods.get(uid), change):
            evicted.add(old.app)
    members = [pod for pod in world.pods.values() if pod.whole and not pod.leaving]
    in_part = evicted | {pod.app for pod in members if pod.waiting}
    return sorted(pod.name for pod in members if pod.node and pod.app in in_part)


def _in_order(events):
    return sorted(events, key=lambda event: int(event[1]["metadata"]["resourceVersion"]))


def _partial_start(world, first, recent):
    """When a gang's first pod is bound, there must be room and quota for all the others."""
    lacking = first.gang_cpu - world.cpu(lambda pod: pod.node and pod.app == first.app)
    free = max(sum(view.nodes.values()) for view in (*recent, world)) - world.cpu(lambda pod: pod.node)
    if not first.gave_up and lacking > max(min(free, world.headroom(first.queue, max)), 0):
        return f"partial start: {first.name} was bound with no room for {lacking} more CPUs of its gang"
    return None


def _overshoot(world, pod):
    for queue in lineage(pod.queue):
        if (used := world.used(queue)) > (limit := world.limit(queue, max)):
            return f"overshoot: binding {pod.name} took {queue} to {used} of {limit:g} CPUs"
    return None


def _was_evicted(old, new, change):
    going = change == "DELETED" or (new and new.leaving)
    return going and not (old.leaving or old.ended_by_owner or old.placeholder)


def _with_leaving(world, uids):
    pods = {uid: replace(pod, leaving=True) if uid in uids else pod for uid, pod in world.pods.items()}
    return replace(world, pods=pods)


def _needs_eviction(world, victim):
    """Whether guarantees call for more than is free or being freed, and the victim's queue can spare it."""

    def staying(queue):
        return world.cpu(lambda pod: pod.node and not pod.leaving and pod.is_under(queue))

    # A gang that goes whole may leave its queue below the guarantee.
    if not victim.node or staying(victim.queue) - victim.cpu < world.guarantee(victim.queue):
        return False
    asks = list(world.asks())
    wanted = {pod.queue: sum(cpu for other, cpu in asks if other.queue == pod.queue) for pod, _ in asks}
    owed = {leaf: max(0, min(cpu, world.guarantee(leaf) - staying(leaf))) for leaf, cpu in wanted.items()}
    # Holds leave no event, so free room may be taken by anyone who has quota for it.
    held = {leaf: max(0, min(cpu, world.headroom(leaf, max)) - owed[leaf]) for leaf, cpu in wanted.items()}
    for scope in lineage(victim.queue)[1:]:
        if scope == "root":
            free, soon_free = sum(world.free()), sum(world.free(lambda pod: not pod.leaving))
        else:
            free, soon_free = (world.limit(scope, min) - cpu for cpu in (world.used(scope), staying(scope)))
        inside = [leaf for leaf in wanted if scope in lineage(leaf)]
        supply = max(0, soon_free - min(max(free, 0), sum(held[leaf] for leaf in inside)))
        if sum(owed[leaf] for leaf in inside if leaf != victim.queue) > supply:
            return True
    return False
