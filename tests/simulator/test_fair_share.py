"""Queues that always want the whole cluster get its GPU-hours by their weights."""

import random

import pytest

from tests.simulator.builders import queue, queues

HOUR = 3600
COLUMNS = "arrival,duration,queue,pods,gpu,gang,run_time"


def weighted(halflife="24h"):
    light, heavy = queue("light"), queue("heavy", properties={"fairshare.weight": 3})
    document = queues(light, heavy)
    document["partitions"][0]["queues"][0]["properties"] = {"fairshare.halflife": halflife}
    return document


def backlog(name, shapes, hours, gpus, declared, seed=0):
    """More jobs of these (pods, GPUs each, hours) than the cluster could run."""
    choose, rows, work = random.Random(f"{name}{seed}").choice, [], 0
    while work < hours * gpus:
        pods, each, length = choose(shapes)
        work += pods * each * length
        seconds = round(length * HOUR)
        gang, run_time = "true" if pods > 1 else "", seconds if declared else ""
        rows.append(f"0,{seconds},root.{name},{pods},{each},{gang},{run_time}")
    return rows


def ratio(simulate, nodes, light, heavy, *, declared, hours=96, halflife="24h", seed=0):
    rows = [
        *backlog("light", light, hours * 0.6, 4 * nodes, declared, seed),
        *backlog("heavy", heavy, hours, 4 * nodes, declared, seed),
    ]
    found = simulate(
        f"{nodes}:cpu=64,gpu=4",
        queues=weighted(halflife),
        trace="\n".join([COLUMNS, *rows, ""]),
        until=f"{hours}h",
    )["queues"]
    assert found["root.light"]["waiting"]
    assert found["root.heavy"]["waiting"]
    light, heavy = (found[f"root.{name}"]["usage"]["nvidia.com/gpu"] for name in ("light", "heavy"))
    assert light["utilisation"] + heavy["utilisation"] > 0.8
    return heavy["mean"] / light["mean"]


WHOLE, HALF, SMALL = [(1, 4, 1)], [(1, 2, 1)], [(1, 1, 0.7), (1, 1, 1.3)]
MIXED = [(1, 1, 0.5), (1, 2, 2), (1, 4, 1), (2, 4, 1)]


@pytest.mark.parametrize(
    ("nodes", "light", "heavy", "declared"),
    [
        pytest.param(1, WHOLE, WHOLE, False, id="one-job-at-a-time"),
        pytest.param(1, WHOLE, [(1, 4, 0.4)], True, id="one-at-a-time-of-unlike-lengths"),
        pytest.param(1, HALF, HALF, False, id="two-at-a-time"),
        pytest.param(1, WHOLE, SMALL, False, id="large-against-small"),
        pytest.param(1, SMALL, WHOLE, True, id="small-against-large-with-backfill"),
        pytest.param(2, MIXED, MIXED, True, id="mixed-gangs-with-backfill"),
    ],
)
def test_weights_of_one_and_three_divide_the_gpu_hours(simulate, nodes, light, heavy, declared):
    assert ratio(simulate, nodes, light, heavy, declared=declared) == pytest.approx(3, rel=0.05)


def test_with_no_half_life_weights_cannot_divide_a_cluster_that_takes_one_job(simulate):
    assert ratio(simulate, 1, WHOLE, WHOLE, declared=False, hours=24, halflife="0") != pytest.approx(
        3, rel=0.3
    )
