"""The longest step of the core while a gang of 2,000 starts: from its pods' arrival to their Bindings."""

import gc
from functools import partial

from app.model import instructions as do
from app.model import names
from app.model.gang import parse_evicted
from app.sandbox import build
from tests.bench import workloads
from tests.bench.trial import Trial
from tests.e2e.harness.usher import queue

MEMBERS = 2000
HALF_A_NODE = workloads.NODE_CORES // 2
QUEUES = (queue("owner", guaranteed=MEMBERS * HALF_A_NODE), queue("other"), queue("late"))


def on_free_room(trial, **options):
    trial.start(*QUEUES)
    _await_start(trial, _submit(trial, "owner", **options))


def one_on_each_node(trial):
    term = {"labelSelector": {"matchLabels": {"job": "owner"}}, "topologyKey": build.HOSTNAME}
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    on_free_room(trial, labels={"job": "owner"}, affinity=affinity)


def after_reserving(trial):
    """It has no guarantee, so it waits for pods to end."""
    running = _fill(trial)
    members = _submit(trial, "late")
    trial.settle(5)
    assert trial.engine.state.reservations.by_node
    for index, pod in enumerate(running[: len(members)]):
        trial.delete(pod)
        if index % 100 == 0:
            trial.settle(1)
    _await_start(trial, members)


def with_victims(trial, gang_size=0):
    _fill(trial, gang_size)
    _await_start(trial, _submit(trial, "owner"))


def evicted_for_one_pod(trial):
    _fill(trial, MEMBERS)
    before = len(trial.pods)
    _await_start(trial, [trial.submit(build.pod("one", HALF_A_NODE, queue="root.owner"))])
    for _ in range(10):
        _answer(trial)
    assert len(trial.pods) == before + 1 - trial.scaled(MEMBERS, 4)


def _fill(trial, gang_size=0):
    """Two pods take all of each node."""
    trial.start(*QUEUES)
    size = trial.scaled(gang_size, 4) if gang_size else 0
    pods = []
    for index in range(2 * len(trial.names)):
        app, marks = f"other-{index // (size or 8)}", {names.GANG: str(size)} if size else {}
        place = {"queue": "root.other", "app": app, "node": trial.names[index // 2]}
        pods.append(trial.submit(build.pod(f"other-{index}", HALF_A_NODE, annotations=marks, **place)))
    trial.settle()
    return pods


def _submit(trial, leaf, **options):
    size = trial.scaled(MEMBERS, 4)
    options |= {"queue": f"root.{leaf}", "app": "job", "annotations": {names.GANG: str(size)}}
    members = []
    for index in range(size):
        members.append(trial.submit(build.pod(f"member-{index}", HALF_A_NODE, **options)))
        trial.work()
    return members


def _await_start(trial, members):
    until = trial.now + 120
    while not all(trial.pods[pod.uid].node_name for pod in members):
        assert trial.now < until, "the gang did not start"
        _answer(trial)


def _answer(trial):
    """Work for a moment, and then play the API server."""
    trial.settle()
    instructions, trial.instructions = trial.instructions, []
    for instruction in instructions:
        if isinstance(instruction, do.CatchUp):
            trial.engine.caught_up(instruction.at, trial.now)
        elif isinstance(instruction, do.Annotate) and (pod := trial.pods.get(instruction.pod.uid)):
            mark = parse_evicted(instruction.annotations.get(names.GANG_EVICTED))
            pod = trial.pods[pod.uid] = pod._replace(gang=pod.gang._replace(evicted=mark))
            trial.step("a pod's change", trial.engine.pod_seen, pod, trial.now)
        elif isinstance(instruction, do.Evict):
            trial.step(
                "an eviction's outcome", trial.engine.eviction_accepted, instruction.pod.uid, trial.now
            )
            trial.delete(instruction.pod)


SCENES = {
    "free": ("on free room", on_free_room),
    "apart": ("with a node for each member", one_on_each_node),
    "reserved": ("that reserves", after_reserving),
    "victims": ("that evicts as many pods", with_victims),
    "gang-victim": ("that evicts another", partial(with_victims, gang_size=MEMBERS)),
    "evicted": ("that is evicted for one pod", evicted_for_one_pod),
}


def large_gangs(rig):
    gc.disable()  # as in the service, old objects are not collected
    try:
        for _ in rig.each_run():
            for name, (_, scene) in SCENES.items():
                scene(trial := Trial(rig.scale))
                yield f"gang-steps.{name}_ms", trial.longest[0] * 1000
    finally:
        gc.enable()
