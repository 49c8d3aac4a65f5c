"""Small traces whose figures can be worked out by hand."""

import gc
import os
import subprocess
import sys
from dataclasses import replace

import pytest

from app.core.books import parts
from app.core.preemption.plans import GATHER
from app.core.records import budgets
from app.simulator import simulation
from app.simulator.inputs.loading import load_scenario
from app.simulator.simulation import Simulation
from app.web.api.status import Status
from app.web.observers import consumption, counters
from tests.simulator import traces
from tests.simulator.builders import queue, queues, trace

TWO = queues(queue("a"), queue("b"))
GUARANTEED = queues(queue("a"), queue("b", guaranteed=2))


def test_waits_and_utilisation_under_a_quota(simulate):
    result = simulate(queues=queues(queue("a", max=2)), trace=trace("0,100,root.a,6,1"))
    a = result["queues"]["root.a"]
    assert (result["ended"], result["seconds"], a["completed"]) == ("finished", 300, 6)
    assert a["wait"] == {"mean": 100, "p50": 100, "p95": 200, "p99": 200, "max": 200}
    assert (a["usage"]["cpu"]["mean"], a["usage"]["cpu"]["utilisation"]) == (2, 0.5)
    assert result["interval"] == 2
    assert a["waiting_series"] == [4] * 50 + [2] * 50 + [0] * 50


def test_a_parent_sums_its_children(simulate):
    tree = queues(queue("p", queue("a"), queue("b")))
    found = simulate(queues=tree, trace=trace("0,100,root.p.a,1,1", "0,50,root.p.b,2,1"))["queues"]
    assert [(name, q["kind"], q["pods"], q["usage"]["cpu"]["mean"]) for name, q in found.items()] == [
        ("(cluster)", "cluster", 3, 2),
        ("root.p", "parent", 3, 2),
        ("root.p.a", "leaf", 1, 1),
        ("root.p.b", "leaf", 2, 1),
    ]


@pytest.mark.parametrize(
    ("late", "index", "shares"),
    [
        pytest.param(0, 1.0, [1.0, 1.0], id="together-they-get-half-each"),
        pytest.param(1, 0.5, [2.0, 0.0], id="the-first-has-everything"),
    ],
)
def test_fairness(simulate, late, index, shares):
    result = simulate(queues=TWO, trace=trace("0,1h,root.a,8,1", f"{late},1h,root.b,8,1"), until="10m")
    assert (result["ended"], result["seconds"], result["fairness"]) == ("time_limit", 600, index)
    assert [result["queues"][name]["relative_share"] for name in ("root.a", "root.b")] == shares


def test_a_victim_has_its_grace_period_and_runs_again_from_the_start(simulate):
    rows = trace("0,1000,root.a,2,2,7", "100,50,root.b,1,2,", extra="grace")
    result = simulate(queues=GUARANTEED, trace=rows)
    a, b = result["queues"]["root.a"], result["queues"]["root.b"]
    assert b["wait"]["max"] == b["below_guarantee_seconds"] == pytest.approx(30 + GATHER + 7)
    assert (a["pods"], a["completed"], a["evictions"], a["lost_seconds"]) == (
        3,
        2,
        {"guarantee": 1},
        pytest.approx(130 + GATHER),
    )
    assert result["seconds"] == pytest.approx(137 + GATHER + 50 + 1000)


def test_a_higher_priority_preempts_as_the_stock_scheduler_has_it(simulate):
    rows = trace("0,1000,root.a,4,1,0", "10,50,root.a,1,2,5", extra="priority")
    result = simulate(queues=TWO, trace=rows)
    assert [(victim["at"], victim["cause"]) for victim in result["evictions"]] == [(10, "priority")] * 2
    assert result["queues"]["root.a"]["completed"] == 5


@pytest.mark.parametrize(("gang", "victims"), [("job", 4), ("wait", 1)])
def test_a_jobs_gang_is_evicted_whole_and_runs_again(simulate, gang, victims):
    rows = trace(f"0,1000,root.a,4,1,{gang}", "10,50,root.b,1,1,", extra="gang")
    result = simulate(queues=queues(queue("a"), queue("b", guaranteed=1)), trace=rows)
    assert [victim["cause"] for victim in result["evictions"]] == ["guarantee"] * victims
    assert result["queues"]["root.a"]["completed"] == 4


def test_a_pod_preempts_within_its_queue_for_quota(simulate):
    within = queues(queue("a", max=2, properties={"preemption.within.queue": "priority"}))
    result = simulate(
        queues=within, trace=trace("0,1000,root.a,2,1,0", "10,50,root.a,1,1,5", extra="priority")
    )
    assert [(victim["at"], victim["cause"]) for victim in result["evictions"]] == [(10, "within_queue")]


@pytest.mark.parametrize(("gang", "mean_wait"), [("no", 90 / 3), ("soft", 90)])
def test_a_gang_starts_whole(simulate, gang, mean_wait):
    rows = trace("0,100,root.a,1,2,", f"10,500,root.b,3,1,{gang}", extra="gang")
    assert simulate(queues=TWO, trace=rows)["queues"]["root.b"]["wait"]["mean"] == mean_wait


@pytest.mark.parametrize(("style", "completed", "failed"), [("soft", 5, 0), ("hard", 0, 5)])
def test_the_run_outlasts_a_gangs_timeout(simulate, style, completed, failed):
    result = simulate(queues=TWO, trace=trace(f"0,10,root.a,5,1,{style},5h", extra="gang,gang_timeout"))
    assert (result["queues"]["root.a"]["completed"], result["queues"]["root.a"]["failed"]) == (
        completed,
        failed,
    )
    assert result["seconds"] == pytest.approx(5 * 3600, abs=30)


def test_pods_that_can_never_run_end_the_run_and_are_explained(simulate):
    rows = trace("0,10,root.a,1,1", "0,10,root.a,3,3", "0,10,root.b,2,5", "0,10,root.c,1,1")
    result = simulate(queues=queues(queue("a", max=2), queue("b", guaranteed=8)), trace=rows)
    assert (result["ended"], result["seconds"]) == ("stuck", 10)
    found = [(row["queue"], row["pods"]) for row in result["unstarted"]]
    assert found == [("root.a", 3), ("root.b", 2), ("(no queue)", 1)]
    for row, words in zip(
        result["unstarted"], ("can never fit", "insufficient cpu", "no queue"), strict=True
    ):
        assert words in row["reason"]


def test_endless_evictions_stop_the_run(simulate, monkeypatch):
    monkeypatch.setattr(simulation, "THRASHING_EVICTIONS", 0)
    result = simulate(queues=GUARANTEED, trace=trace("0,forever,root.a,2,2", "1,forever,root.b,1,2"))
    assert (result["ended"], result["seconds"]) == ("thrashing", pytest.approx(31 + GATHER))


def shrunk(delay):
    limited = queue("a", max=1, properties={"quota.preemption.delay": delay})
    return queues(limited, queue("b"), preemption={"quotapreemptionenabled": True})


def test_a_change_names_the_running_pods_that_it_would_evict(simulate):
    rows = trace("0,forever,root.a,1,1,old", "5,forever,root.a,2,1,new", extra="name")
    outcome = simulate(queues=TWO, trace=rows, change_to=shrunk("6h"), change_at="1m")
    victims = sorted((victim["pod"], victim["at"], victim["cause"]) for victim in outcome["would_evict"])
    assert victims == [(f"default/new-{index}", 60 + 6 * 3600, "quota") for index in range(2)]
    assert (outcome["before"]["ended"], outcome["after"]["ended"]) == ("steady", "stuck")


def test_an_eviction_that_happens_anyway_is_not_blamed_on_the_change(simulate):
    rows = trace("0,1000,root.a,2,2", "100,50,root.b,1,2")
    same = simulate(queues=GUARANTEED, trace=rows, change_to=GUARANTEED, change_at="50")
    assert same["before"] == same["after"]
    assert (len(same["after"]["evictions"]), same["would_evict"], same["would_spare"]) == (1, [], [])
    assert len(simulate(queues=GUARANTEED, trace=rows, change_to=TWO, change_at="50")["would_spare"]) == 1


def test_a_change_places_pods_that_had_no_queue(simulate):
    outcome = simulate(
        queues=queues(queue("a")), trace=trace("0,10,root.b,1,1"), change_to=TWO, change_at="1h"
    )
    assert outcome["before"]["ended"] == "stuck"
    assert outcome["after"]["queues"]["root.b"]["wait"]["max"] == 3600
    assert outcome["after"]["queues"]["(cluster)"]["pods"] == 1


def test_a_busy_trace_gives_the_same_bytes_under_any_hash_seed(tmp_path):
    traces.write(tmp_path, 200, 0.02)
    command = [sys.executable, "-c", "from app.cli.main import main; main()", "simulate", "-o", "json"]
    command += [
        "-q",
        tmp_path / "queues.yaml",
        "-t",
        tmp_path / "trace.csv",
        "--nodes",
        "8:cpu=32,memory=128Gi",
    ]
    outputs = {
        subprocess.run(
            command, env=os.environ | {"PYTHONHASHSEED": seed}, capture_output=True, check=True
        ).stdout
        for seed in ("1", "2")
    }
    assert len(outputs) == 1
    assert b'"cause":"guarantee"' in outputs.pop()


def test_memory_is_flat(tmp_path, monkeypatch):
    """The histories are made short, so that they fill early. Anything kept for each pod would then show."""
    monkeypatch.setattr(parts, "TOMBSTONES", 20)
    monkeypatch.setattr(budgets, "_REMEMBERED_PODS", 5)
    monkeypatch.setattr(parts, "FINISHED_APPLICATIONS", 5)
    monkeypatch.setattr(consumption, "FINISHED_APPLICATIONS", 5)
    monkeypatch.setattr(consumption, "MAX_ENDED", 5)
    monkeypatch.setattr(counters, "RECENT_PREEMPTIONS", 5)
    rows = []
    for start in range(0, 120_000, 1000):
        rows += [
            f"{start},200,root.a,12,1,",
            f"{start + 9},20,root.b,2,1,soft",
            f"{start + 20},9,root.a,1,4,",
        ]
    (tmp_path / "trace").write_text(trace(*rows, extra="gang"))
    (tmp_path / "queues").write_text(str(GUARANTEED))
    scenario = load_scenario(queues=f"{tmp_path}/queues", nodes=["2:cpu=4"], traces=[f"{tmp_path}/trace"])
    blocks = {}

    def sample(progress):
        if progress.completed in (60 * 15, 120 * 15) and progress.completed not in blocks:
            gc.collect()
            blocks[progress.completed] = sys.getallocatedblocks()

    run = Simulation(scenario)
    settings = replace(scenario.configuration.settings, event_capacity=100)
    Status(run.engine, replace(scenario.configuration, settings=settings))
    assert run.run(on_progress=sample).queues[0].evicted >= 120
    run.engine.validate_state()
    first, last = blocks.values()
    assert last - first < 60 * 15 / 3
