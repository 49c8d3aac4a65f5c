"""Scenes on an emptied cluster. In the churn much can excuse a wait or an eviction; here nothing can."""

import time
from functools import partial
from typing import NamedTuple

from app.sandbox import build
from tests.chaos.layout import GUARANTEED, STAGE
from tests.chaos.world import FIRST_MAP
from tests.e2e.harness.waiting import eventually

TIME_TO_RESERVE = 3.5  # Usher takes 2 s
LONG, BRIEF, TOO_BRIEF = 600, 120, 1  # run times


class Scene(NamedTuple):
    play: object
    needs_devices: bool = False


def _bound(run, *apps):
    return run.churn.pods(lambda pod: pod.node and pod.app in apps)


def _submit(run, count, path=STAGE, **shape):
    """Returns their applications."""
    return [run.churn.submit(path, **shape)["metadata"]["name"] for _ in range(count)]


def _fill(run, count, **shape):
    apps = _submit(run, count, **shape)
    eventually(lambda: len(_bound(run, *apps)) == count, what="the first pods to start")
    return _bound(run, *apps)


def reserve(small, count, large, run, members=1, overstays=False):
    """Small pods fill what a large ask needs. They end in turn, while more wait and one could backfill."""
    earlier = _fill(run, count, run_time=LONG, **small)
    first = run.churn.add_whole_gang(STAGE, members, large) if members > 1 else _submit(run, 1, **large)[0]
    time.sleep(TIME_TO_RESERVE)
    run.client.apply(build.manifest("ConfigMap", FIRST_MAP, "default", data={"application": first}))
    for index in range(count):
        _submit(run, 1, run_time=index % 2 * 2 * LONG, **small)
    [brief] = _submit(run, 1, run_time=TOO_BRIEF if overstays else BRIEF, **small)
    for pod in earlier:
        time.sleep(0.3)
        run.churn.finish(pod)
    [backfilled] = eventually(lambda: _bound(run, brief), what=f"{brief} to be backfilled")
    if not overstays:
        time.sleep(1)  # it alone delays the reservation now, and must be left to run
        run.churn.finish(backfilled)
    eventually(lambda: len(_bound(run, first)) == members, what=f"{first}, which has reserved, to start")


def take_back(path, shape, run):
    """Borrowers have all four, beside pods that have none. A queue is owed two, and wants three."""
    _fill(run, 4, **shape)
    _fill(run, 4)
    owners = _submit(run, 3, path, **shape)
    eventually(lambda: len(_bound(run, *owners)) >= 2, what=f"{path} to get its guarantee")
    time.sleep(1)  # for an eviction too many


_ANN, _T4 = {"user": "ann"}, {"model": "t4"}
SCENES = {
    "a pod reserves a node": Scene(partial(reserve, {"cpu": 3}, 8, {"cpu": 6}, overstays=True)),
    "a gang reserves nodes": Scene(partial(reserve, {"cpu": 3}, 8, {"cpu": 4}, members=2)),
    "a pod reserves its user's limit": Scene(partial(reserve, _ANN, 3, _ANN | {"cpu": 3})),
    "a pod reserves a flavor's max": Scene(partial(reserve, _T4 | {"gpus": 1}, 2, _T4 | {"gpus": 2})),
    "a pod reserves devices": Scene(partial(reserve, {"devices": 1}, 4, {"devices": 2}), True),
    "a flavor is taken back": Scene(partial(take_back, GUARANTEED[0], {"gpus": 1, "model": "h100"})),
    "devices are taken back": Scene(partial(take_back, GUARANTEED[1], {"devices": 1}), True),
}
