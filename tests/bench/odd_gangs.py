"""Trials for `tenants`: groups, members and placeholders at their limits, and at ten times those."""

import json
from functools import partial

from app.model import names
from app.model.gang import MAX_GROUPS, MAX_MEMBERS, MAX_ROOMLESS
from app.sandbox import build
from tests.e2e.harness.usher import queue

LEAVES = 10


def declared(gangs, groups, members, trial):
    """Each gang's first pod comes alone, and its members fit no node."""
    trial.start(queue("plain"), *(queue(f"odd{leaf}") for leaf in range(LEAVES)))
    for gang in range(trial.scaled(gangs, 2)):
        shape = {
            "minMember": members,
            "minResource": {"memory": "16Mi"},
            "nodeSelector": {"pool": "none"},
        }
        written = json.dumps([{"name": f"g{index}", **shape} for index in range(groups)])
        marks = {names.TASK_GROUPS: written, names.TASK_GROUP_NAME: "g0"}
        name = f"odd-{gang}"
        trial.submit(build.pod(name, app=name, queue=f"root.odd{gang % LEAVES}", annotations=marks))
    for _ in range(2):
        trial.settle(1)
        trial.plain_pod()
        trial.settle(3)
        trial.audit()
        trial.start()


TRIALS = {
    f"{name}.{times}x": partial(declared, *sizes)
    for times in (1, 10)
    for name, sizes in {
        "gang_groups": (50, MAX_GROUPS * times, 1),
        "gang_members": (150, 1, MAX_MEMBERS * times),
        "placeholders": (MAX_ROOMLESS * times // 1000, 1, 1000),
    }.items()
}
