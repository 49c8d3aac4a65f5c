"""Public job traces through the simulator, beside EASY backfilling: `python -m tests.bench.replay`.

docs/performance.md gives the method.
"""

import argparse
import json
import random
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import fmean, geometric_mean

import numpy

from app.simulator.inputs.loading import load_scenario
from app.simulator.simulation import Simulation
from tests.bench import report
from tests.bench.easy import LoggedJob, easy_starts, shape
from tests.core.scenes import finish

CORPUS = Path(__file__).parents[3] / "shared/corpus/traces"
WINDOWS = ("lublin-1.swf:1", "lublin-2.swf:1", "lublin-1.swf:5001")  # a file, and the first job
SIZE, NODES, GPUS = 1024, 32, 8
VARIANTS = ("declared", "undeclared", "overstated", "estimates", "roomy")
HOUR = 3600
QUEUE = {"name": "default", "properties": {"application.sort.policy": "fifo"}}
PARTITION = {
    "name": "default",
    "queues": [{"name": "root", "submitacl": "*", "queues": [QUEUE]}],
    "nodesortpolicy": {"type": "binpacking", "resourceweights": {"nvidia.com/gpu": 1}},
}


def read_window(corpus, window, size):
    """Its jobs, with their true run times declared. The first arrives at 0."""
    name, _, first = window.partition(":")
    lines = [line.split() for line in (corpus / name).read_text().splitlines() if line[:1] not in ("", ";")]
    chosen = lines[int(first or 1) - 1 :][:size]
    origin = float(chosen[0][1])
    return [LoggedJob(float(job[1]) - origin, float(job[3]), int(job[4]), float(job[3])) for job in chosen]


def overstated(jobs):
    chance = random.Random(1)
    return [job._replace(declared=round(job.duration * chance.uniform(1, 5))) for job in jobs]


def measures(jobs, starts):
    """Utilisation counts the GPUs that jobs hold, from the first arrival to the last end."""
    waits = [start - job.arrival for job, start in zip(jobs, starts, strict=True)]
    span = max(start + job.duration for job, start in zip(jobs, starts, strict=True)) - jobs[0].arrival
    held = sum(job.duration * count * each for job in jobs for count, each in [shape(job.processors, GPUS)])
    return {
        "utilisation": held / (span * NODES * GPUS),
        "mean_wait_h": fmean(waits) / HOUR,
        "longest_wait_h": max(waits) / HOUR,
    }


def simulation_of(jobs, nodes):
    with tempfile.TemporaryDirectory() as directory:
        queues, trace = Path(directory, "queues.yaml"), Path(directory, "window.swf")
        queues.write_text(json.dumps({"partitions": [PARTITION]}))
        trace.write_text("".join(_swf_line(index, job) for index, job in enumerate(jobs, 1)))
        scenario = load_scenario(queues=str(queues), nodes=[f"{nodes}:gpu={GPUS}"], traces=[str(trace)])
        scenario.arrivals = [list(arrivals) for arrivals in scenario.arrivals]
    return Simulation(scenario)


def _swf_line(index, job):
    known = f"{index} {job.arrival} -1 {job.duration} {job.processors} -1 -1 -1 {job.declared or -1}"
    return known + " -1" * 9 + "\n"


def usher(jobs, nodes=NODES):
    """The same measures as EASY's, and the CPU time of the run."""
    simulation, rows = simulation_of(jobs, nodes), []
    began = time.process_time()
    result = simulation.run(on_job=rows.append)
    cpu_seconds = time.process_time() - began
    assert result.ended == "finished" and all(row.end is not None for row in rows), result.unstarted
    ends = {row.name: row.end for row in rows}
    # Not the first pod's start: a job that was evicted, or whose gang started in part, waited for longer.
    starts = [max(job.arrival, ends[f"job-{index}"] - job.duration) for index, job in enumerate(jobs, 1)]
    return measures(jobs, starts) | {"cpu_seconds": cpu_seconds}


def estimate_errors(jobs):
    """How far off each job's `expectedStart` was at its arrival, for the jobs that had to wait."""
    simulation, rows, expected = simulation_of(jobs, NODES), [], {}
    cluster, view = simulation.cluster, simulation.engine.view

    def ask_about_arrivals(_):
        for pod in [pod for pod in view.unbound if pod.facts.created == cluster.now and pod.app]:
            if (name := _number_in(pod.app.id)) not in expected:
                expected[name] = finish(view.expected_start(pod)).at

    simulation.run(on_progress=ask_about_arrivals, on_job=rows.append)
    starts = {_number_in(row.name): cluster.start + row.start for row in rows}
    errors = [abs(at - starts[job]) / HOUR for job, at in expected.items() if at is not None]
    median, p90 = numpy.percentile(errors, [50, 90]).tolist()
    return {"median_error_h": median, "p90_error_h": p90, "given": len(errors) / len(expected)}


def _number_in(name):
    return int(name.removeprefix("job-"))


def easy(jobs):
    return measures(jobs, easy_starts(jobs, NODES, GPUS))


def runs(jobs, variants):
    """Each run's name and its measures."""
    yield "easy", easy(jobs)
    if "declared" in variants:
        yield "declared", usher(jobs)
    if "undeclared" in variants:
        yield "undeclared", usher([job._replace(declared=None) for job in jobs])
    if "overstated" in variants:
        yield "easy-overstated", easy(overstated(jobs))
        yield "overstated", usher(overstated(jobs))
    if "estimates" in variants:
        yield "estimates", estimate_errors(jobs)
    if "roomy" in variants:
        yield "roomy", {"cpu_seconds": usher(jobs, 10 * NODES)["cpu_seconds"]}


def figures(corpus, windows, size, variants):
    if not corpus.is_dir():
        print(f"The replay is skipped: there are no public traces in {corpus}.", file=sys.stderr)
        return
    samples = defaultdict(list)
    for window in windows:
        for run, measured in runs(read_window(corpus, window, size), variants):
            cells = "  ".join(f"{name} {value:.3f}" for name, value in measured.items())
            print(f"  {window:18} {run:16} {cells}", file=sys.stderr)
            for name, value in measured.items():
                samples[f"replay.{run}.{name}"].append(value)
    for figure, values in samples.items():
        yield figure, over_windows(figure, values)


def over_windows(figure, values):
    if figure.endswith("_error_h"):  # often zero, which would swamp a geometric mean
        return max(values)
    return geometric_mean(max(value, 1 / HOUR) for value in values)  # a zero has no logarithm


def replay(rig):
    return figures(CORPUS, WINDOWS, rig.scaled(SIZE, least=20), VARIANTS)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.bench.replay", description=__doc__)
    parser.add_argument("--window", action="append", metavar="FILE:JOB", help=f"repeats (default: {WINDOWS})")
    parser.add_argument("--size", type=int, default=SIZE, help=f"jobs in a window (default: {SIZE})")
    parser.add_argument("--variant", action="append", choices=VARIANTS, help="repeats (default: all)")
    parser.add_argument("--corpus", type=Path, default=CORPUS, help="the directory of the traces")
    options = parser.parse_args()
    found = figures(options.corpus, options.window or WINDOWS, options.size, options.variant or VARIANTS)
    if samples := {figure: [value] for figure, value in found}:
        print(report.table(samples), end="")


if __name__ == "__main__":
    main()
