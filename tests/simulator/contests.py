"""Two queues, of weights 1 and 3, that always want the whole cluster."""

import json
import random
import tempfile
from pathlib import Path
from typing import NamedTuple

from app.simulator.inputs.loading import load_scenario
from app.simulator.simulation import Simulation
from tests.simulator.builders import queue, queues

HOUR = 3600
# Pods, GPUs for each, and hours.
WHOLE, HALF, SMALL = [(1, 4, 1)], [(1, 2, 1)], [(1, 1, 0.7), (1, 1, 1.3)]
MIXED = [(1, 1, 0.5), (1, 2, 2), (1, 4, 1), (2, 4, 1)]


class Contest(NamedTuple):
    light: list
    heavy: list
    declared: bool = False  # with run times there is backfill
    nodes: int = 1


CONTESTS = {
    "One at a time": Contest(WHOLE, WHOLE),
    "One at a time, of unlike lengths": Contest(WHOLE, [(1, 4, 0.4)], declared=True),
    "Two at a time": Contest(HALF, HALF),
    "Whole node against single GPUs": Contest(WHOLE, SMALL),
    "Single GPUs against whole node": Contest(SMALL, WHOLE),
    "The same, with run times": Contest(SMALL, WHOLE, declared=True),
    "Pods and gangs of all sizes, with run times": Contest(MIXED, MIXED, declared=True, nodes=2),
}


def backlog(name, shapes, declared, gpu_hours, hours):
    """Jobs come evenly, and faster than they can run."""
    choose, work = random.Random(name).choice, 0
    while work < gpu_hours:
        pods, gpus, length = choose(shapes)
        arrival, seconds = max(work / gpu_hours - 0.2, 0) * hours * HOUR, round(length * HOUR)
        gang, run_time = "true" if pods > 1 else "", seconds if declared else ""
        yield arrival, f"{arrival:.0f},{seconds},root.{name},{pods},{gpus},{gang},{run_time}"
        work += pods * gpus * length


def ratio(contest, hours, halflife="24h"):
    """The heavy queue's GPU-hours over the light one's."""
    document = queues(queue("light"), queue("heavy", properties={"fairshare.weight": 3}))
    document["partitions"][0]["queues"][0]["properties"] = {"fairshare.halflife": halflife}
    whole = 4 * contest.nodes * hours
    rows = [
        *backlog("light", contest.light, contest.declared, 0.6 * whole, hours),
        *backlog("heavy", contest.heavy, contest.declared, whole, hours),
    ]
    with tempfile.TemporaryDirectory() as directory:
        files = [Path(directory, name) for name in ("queues.yaml", "trace.csv")]
        files[0].write_text(json.dumps(document))
        files[1].write_text(
            "\n".join(["arrival,duration,queue,pods,gpu,gang,run_time", *(row for _, row in sorted(rows))])
        )
        scenario = load_scenario(
            queues=str(files[0]), nodes=[f"{contest.nodes}:cpu=64,gpu=4"], traces=[str(files[1])]
        )
        found = {each.queue: each for each in Simulation(scenario).run(hours * HOUR).queues}
    light, heavy = (found[f"root.{name}"].usage["nvidia.com/gpu"] for name in ("light", "heavy"))
    assert found["root.light"].waiting
    assert found["root.heavy"].waiting
    assert light.utilisation + heavy.utilisation > 0.8
    return heavy.mean / light.mean
