"""A production cluster's pods through the simulator, beside best fit: `python -m tests.bench.packing`.

docs/performance.md gives the method. Every figure is the share of GPUs in use, as a mean over seeds.
"""

import argparse
import csv
import json
import random
import sys
import tempfile
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from app.sandbox import build
from app.simulator.inputs.loading import load_scenario
from app.simulator.simulation import Simulation
from tests.bench import report
from tests.bench.replay import CORPUS
from tests.bench.workloads import GPU
from tests.e2e.harness.usher import queue, queues_file

NODE_LIST = "openb_node_list_gpu_node.csv"
POD_LISTS = ("default", "multigpu50")
EVERY, SEEDS = 6, 5
GAP = 10  # seconds between arrivals


class Size(NamedTuple):
    millicores: int
    mebibytes: int
    gpus: int


def read_sizes(path, gpus):
    """`num_gpu` is 1 for a share of a GPU."""
    with path.open(newline="") as file:
        rows = csv.DictReader(file)
        return [Size(int(row["cpu_milli"]), int(row["memory_mib"]), int(row[gpus])) for row in rows]


def draw(pods, gpus, seed):
    """At random, until they ask for this many GPUs."""
    chance, drawn = random.Random(seed), []
    while gpus > 0:
        drawn.append(chance.choice(pods))
        gpus -= drawn[-1].gpus
    return drawn


def best_fit(nodes, pods):
    """Each pod goes where it leaves least cpu and fewest GPUs, each as a share of the largest node's."""
    free = list(nodes)
    cpu, gpus = max(node.millicores for node in nodes), max(node.gpus for node in nodes)
    for pod in pods:
        left = {
            i: Size(*(has - needs for has, needs in zip(node, pod, strict=True)))
            for i, node in enumerate(free)
        }
        if fitting := [index for index, room in left.items() if min(room) >= 0]:
            index = min(fitting, key=lambda index: left[index].millicores / cpu + left[index].gpus / gpus)
            free[index] = left[index]
    return 1 - sum(node.gpus for node in free) / sum(node.gpus for node in nodes)


def usher(nodes, pods):
    manifests = [
        build.node(f"node-{index:04}", f"{cpu}m", f"{memory}Mi", resources={GPU: gpus})
        for index, (cpu, memory, gpus) in enumerate(nodes)
    ]
    rows = (
        f"{i * GAP},forever,root.a,{cpu}m,{memory}Mi,{gpus}\n" for i, (cpu, memory, gpus) in enumerate(pods)
    )
    with tempfile.TemporaryDirectory() as directory:
        queues, cluster, trace = (Path(directory, name) for name in ("queues.yaml", "nodes.json", "pods.csv"))
        queues.write_text(json.dumps(queues_file(queue("a"), nodesortpolicy={"type": "binpacking"})))
        cluster.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": manifests}))
        trace.write_text("arrival,duration,queue,cpu,memory,gpu\n" + "".join(rows))
        simulation = Simulation(load_scenario(queues=str(queues), nodes=[str(cluster)], traces=[str(trace)]))
        simulation.run()
    view = simulation.engine.view
    return view.root.used.get(GPU, 0) / view.capacity[GPU]


def figures(corpus, seeds, every=EVERY):
    if not (corpus / NODE_LIST).is_file():
        print(f"The packing run is skipped: there are no public traces in {corpus}.", file=sys.stderr)
        return
    nodes = read_sizes(corpus / NODE_LIST, "gpu")[::every]
    for name in POD_LISTS:
        pods = read_sizes(corpus / f"openb_pod_list_{name}.csv", "num_gpu")
        draws = [draw(pods, sum(node.gpus for node in nodes), seed) for seed in range(seeds)]
        for arm, place in (("best-fit", best_fit), ("usher", usher)):
            shares = [place(nodes, drawn) for drawn in draws]
            print(f"  {name:12} {arm:10} {'  '.join(f'{share:.4f}' for share in shares)}", file=sys.stderr)
            yield f"packing.{name}.{arm}", fmean(shares)


def packing(rig):
    return figures(CORPUS, rig.scaled(SEEDS), max(1, round(EVERY / rig.scale)))


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.bench.packing", description=__doc__)
    parser.add_argument("--seeds", type=int, default=SEEDS, help=f"for each pod list (default: {SEEDS})")
    parser.add_argument("--corpus", type=Path, default=CORPUS, help="the directory of the traces")
    options = parser.parse_args()
    if samples := {figure: [value] for figure, value in figures(options.corpus, options.seeds)}:
        print(report.table(samples), end="")


if __name__ == "__main__":
    main()
