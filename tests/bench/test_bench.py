"""Keeps the benchmark from rotting between runs. It asserts nothing about speed."""

import subprocess
import sys
from contextlib import nullcontext
from xml.etree import ElementTree

import pytest

from tests.bench import core, large_gangs, report, tenants, topology
from tests.bench.disturbance import Reading, read
from tests.bench.rig import REPEATS, Rig
from tests.bench.trial import Trial


@pytest.mark.parametrize("shape", core.SHAPES)
def test_every_shape_is_scheduled_whole(shape):
    driver = core.Driver(nodes=40, queues=4)
    core.SHAPES[shape](driver, 80, nullcontext)
    driver.engine.validate_state()


@pytest.mark.parametrize("name", [name for name in tenants.TRIALS if ".10x." not in name])
def test_a_plain_pod_is_bound_beside_every_odd_tenant(name):
    trial = Trial(scale=0.002)
    tenants.TRIALS[name](trial)
    assert any(pod.node_name for pod in trial.pods.values() if pod.namespace == "other")
    trial.engine.validate_state()


@pytest.mark.parametrize("situation", topology.SITUATIONS)
def test_a_large_gang_gets_one_block_in_each_situation(situation):
    topology.large_gang(situation, scale=0.05).engine.validate_state()


@pytest.mark.parametrize("name", large_gangs.SCENES)
def test_a_large_gang_starts_or_goes_in_each_scene(name):
    large_gangs.SCENES[name][1](trial := Trial(scale=0.01))
    trial.engine.validate_state()


def test_the_report_compares_medians_and_marks_a_miss():
    machine = {"cores": 2, "processor": "x", "memory_gib": 8, "kubernetes": "1", "python": "3"}
    samples = {
        "500-nodes.usher.rate": [100, 900, 200],
        "500-nodes.stock.rate": [400, 400, 400],
        "scale.memory_mib": [150],
        "core.rate": [5000],  # its baseline was not run
    }
    results = {"machine": machine, "scale": 1, "samples": samples}
    rate, memory = report.markdown(results).splitlines()[4:]
    assert rate.endswith("| 200 pods/s (100 to 900) | 400 pods/s (400 to 400) | 0.50 | ≥ 0.7 | **no** |")
    assert memory.endswith("| 150 MiB (one run) |  |  | ≤ 300 | yes |")
    bars = ElementTree.fromstring(report.plot(results)).findall("{*}rect")[1:]
    assert [bar.get("width") for bar in bars] == ["86", "240"]


START, QUIET = Reading(0, 0, 0, 1.0), Reading(1000, 950, 900, 1.1)


def figures_of_two_runs(*ends):
    rig, readings = Rig(1, 2, None), iter([reading for end in ends for reading in (START, end)])
    for number in rig.each_run(lambda _: next(readings)):
        rig.figures.append(number)
    return rig.figures


@pytest.mark.parametrize("disturbed", [QUIET._replace(own=700), QUIET._replace(loop_seconds=1.6)])
def test_a_disturbed_run_is_dropped_and_repeated(disturbed):
    assert figures_of_two_runs(QUIET, disturbed, QUIET) == [0, 2]


def test_a_machine_that_stays_busy_gives_no_figures():
    with pytest.raises(RuntimeError, match="only 1 of 5 runs"):
        figures_of_two_runs(QUIET, *[QUIET._replace(own=0)] * (REPEATS + 1))


def test_the_time_of_a_program_that_the_benchmark_started_is_its_own():
    before = read(1)
    subprocess.run([sys.executable, "-c", "import time\nwhile time.process_time() < 1: pass"], check=True)
    assert read(1).own - before.own >= 95
