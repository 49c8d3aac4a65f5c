"""What the tests of reservations and preemption set up again and again."""

from app.model import instructions as do
from app.model.gang import GangOutcome, GangRef
from app.model.owners import OwnerFacts
from app.model.pod import FailedAttempt
from tests.core.world import World, queue

DELAY = 5.0


def leaf(name, guaranteed=None, max=None, **properties):
    """A queue that preempts after DELAY. Write `preemption_policy` for `preemption.policy`."""
    written = {key.replace("_", "."): str(value) for key, value in properties.items()}
    return queue(name, guaranteed=guaranteed, max=max, properties={"preemption.delay": "5s", **written})


def running(world, prefix, number, cpu, path, node="n", **facts):
    """Bound pods of one application. Its originator has ended, so that they are all of one class."""
    world.pod(f"{prefix}-first", 0, path, prefix, node_name=node)
    names = world.pods_of(prefix, number, cpu, path, prefix, node_name=node, **facts)
    world.delete(f"{prefix}-first")
    return names


def running_gang(world, name, spec, path, nodes, **facts):
    """A gang that has started, with a pod of its first group on each of `nodes`."""
    group = spec.groups[0]
    for index, node in enumerate(nodes):
        cpu = group.request["cpu"] / 1000
        world.pod(f"{name}{index}", cpu, path, name, gang=spec, group=group.name, node_name=node, **facts)
    assert world.app(name).gang.outcome is GangOutcome.STARTED


def running_job(world, name, nodes, path="b", cpu=1, size=None, **facts):
    """A Job's gang that has started, with a pod on each of `nodes`. Those past `size` are elastic."""
    world.put(OwnerFacts(name, "default", "Job", name, len(nodes), len(nodes)))
    ref = GangRef("Job", name, name, asked=True, size=size or 0)
    facts = {"ref": ref, "owner": name, "owner_kind": "Job", **facts}
    pods = [world.pod(f"{name}{i}", cpu, path, name, node_name=node, **facts) for i, node in enumerate(nodes)]
    assert world.settle().record(pods[0]).gang.evicted_whole
    return pods


def recreate(world, victim):
    """What a controller does: the same pod under a new name."""
    serial = len(world.log)
    name = f"{victim.name.partition('+')[0]}+{serial}"
    fresh = {"node_name": "", "receipt": None, "running": False, "failed_attempt": None, "deleted_at": None}
    pod = victim._replace(uid=f"{name}#{serial}", name=name, created=world.now - 1, woken=False, **fresh)
    return world._create(
        pod._replace(nominated_node="", gang=pod.gang._replace(outcome=None, deadline=None, evicted=None))
    )


def recreating_victims(world):
    def intercept(instruction):
        if isinstance(instruction, do.Evict) and instruction.pod.name in world.pods:
            world.carry_out(instruction)
            recreate(world, instruction.pod)
            return True
        return False

    world.intercept = intercept
    return world


def refusing(world, *names):
    """The API server answers 429 for these pods."""

    def intercept(instruction):
        refused = isinstance(instruction, do.Evict) and instruction.pod.name in names
        if refused:
            world.engine.eviction_refused(instruction.pod.uid, "too many requests", world.now)
        return refused

    world.intercept = intercept


def holding_back_evictions(world):
    """Returns the list in which evictions gather. Pass it to `let_through` to go on."""
    held = []
    world.intercept = lambda instruction: isinstance(instruction, do.Evict) and not held.append(instruction)
    return held


def let_through(world, held):
    world.intercept = lambda instruction: False
    world.calls.extend(held)


def reserved(world):
    """Pod name to node."""
    return {
        pod.facts.name: node for node, pods in world.engine.state.reservations.by_node.items() for pod in pods
    }


class SecondScheduler:
    """Binds its pending pods to any free room, before Usher hears that the room is free."""

    NAME = "other-scheduler"

    def __init__(self, world):
        self.world, self.pending = world, []
        remove = world.remove

        def remove_and_take(name):
            remove(name)
            self.take_room()

        world.remove = remove_and_take

    def submit(self, name, cpu=1, shows_refusal=True, **facts):
        refused = FailedAttempt(0, by_usher=False)
        self.pending.append(self.world.pod(name, cpu, scheduler_name=self.NAME, **facts))
        self.world._active.pop(name)
        self.take_room()
        if name in self.pending and shows_refusal:
            self.world.change(name, failed_attempt=refused)

    def take_room(self):
        world = self.world
        for name in list(self.pending):
            world._active.pop(name, None)
            nodes = world.feasible(world.pods[name]) if name in world.pods else []
            if nodes:
                self.pending.remove(name)
                world.change(name, node_name=nodes[0], failed_attempt=None, running=True)


def finish(sliced):
    """Run a sliced answer to its end."""
    try:
        while True:
            next(sliced)
    except StopIteration as end:
        return end.value


def due(world, name):
    return world.record(name).ask.reservation.due


def timed(world, name, cpu, seconds, path="q", *arguments, declared=1, **facts):
    """A pod that ends `seconds` after its start, and declares `declared` times that: with 0, nothing."""

    def end_later(pod):
        if pod.name in world.durations:
            uid = pod.uid
            still_there = lambda: pod.name in world.pods and world.pods[pod.name].uid == uid  # noqa: E731
            world.after(world.durations[pod.name], lambda: still_there() and world.delete(pod.name))

    if not hasattr(world, "durations"):
        world.durations, world.on_bind = {}, end_later
    world.durations[name] = seconds
    world.pod(name, cpu, path, *arguments, run_time=declared * seconds or None, **facts)
    if facts.get("node_name"):
        end_later(world.pods[name])


def quiet_world(*queues, **fields):
    """For tests in which pods wait for hours: it raises no events that say why."""
    return World(*queues, explains=False, **fields)
