"""Memory as a long trace is simulated. `python -m tests.simulator.memory DIRECTORY NODES` prints a table."""

import resource
import sys
import time

from app.simulator.inputs.loading import load_scenario
from app.simulator.simulation import Simulation
from app.web.api.status import Status


def main(directory, nodes):
    scenario = load_scenario(
        queues=f"{directory}/queues.yaml", nodes=[nodes], traces=[f"{directory}/trace.csv"]
    )
    marks = [scenario.pods * tenth // 10 for tenth in range(10, 0, -1)]

    def sample(progress):
        if marks and progress.completed >= marks[-1]:
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            figures = (
                f"{progress.existing:,} exist, peak RSS {peak:.1f} MiB, {time.process_time():.0f} s of CPU"
            )
            print(f"{marks.pop():,} pods completed: {figures}", flush=True)

    simulation = Simulation(scenario)
    Status(simulation.engine, scenario.configuration)  # subscribes the histories that `usher serve` keeps
    cluster = simulation.run(on_progress=sample).queues[0]
    print(f"{cluster.evicted:,} evictions, longest wait {cluster.wait.max:.0f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
