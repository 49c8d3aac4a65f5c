"""What one tenant can cost the rest: `python -m tests.bench.tenants [NAME ...]`.

Each trial runs in a process of its own, under a cap on memory and CPU time. To add one, put a function of a
`Trial` in TRIALS.
"""

import argparse
import gc
import multiprocessing
import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import NamedTuple

from app.model.storage import ClaimFacts
from app.sandbox import build
from tests.bench import crowds, odd_gangs, odd_pods
from tests.bench.odd_pods import odd_pod
from tests.bench.trial import Trial

STEP_MS, MEMORY_MIB = 100, 300  # the targets
CAP_SECONDS, CAP_BYTES = 120, 2 * 2**30
COPIES = 50  # of an odd pod, no two alike
HOLDS = 500  # that a filter call for a pod in no queue must look after


def pending(make, size, trial):
    """Odd pods wait in a queue, before and after a restart."""
    _add_claims(make, size, trial)
    for copy in range(trial.scaled(COPIES, 2)):
        trial.submit(odd_pod(f"odd-{copy}", **make(size, f"m{copy}")))
    trial.carry_on()


def bound(make, size, trial):
    """Odd pods are born bound, so that nothing can refuse them."""
    for copy in range(trial.scaled(COPIES, 2)):
        trial.submit(odd_pod(f"odd-{copy}", node=trial.names[copy], **make(size, f"m{copy}")))
    trial.carry_on()


def in_no_queue(make, size, trial):
    """The scheduler offers an odd pod every node, and many of them are held for others."""
    _add_claims(make, size, trial)
    for index in range(trial.scaled(HOLDS)):
        trial.submit(build.pod(f"held-{index}", 32, queue="root.plain"))
    trial.settle(schedules=False)
    for copy in range(2):
        options = {"queue": "", "app": "", "scheduler": "default-scheduler", **make(size, f"m{copy}")}
        trial.filter(trial.submit(odd_pod(f"odd-{copy}", **options)), trial.names)
    trial.plain_pod()


def _add_claims(make, size, trial):
    for index in range(size) if make is odd_pods.claims else ():
        trial.objects.append(ClaimFacts("default", f"claim-{index}", f"volume-{index}"))
        trial.engine.seen(trial.objects[-1], trial.now)


TRIALS = (
    {
        f"{make.__name__}.{times}x.{scenario.__name__}": partial(scenario, make, size * times)
        for make, size in odd_pods.SIZES.items()
        for times in (1, 10)
        for scenario in (pending, bound, in_no_queue)
    }
    | {trial.__name__: trial for trial in crowds.TRIALS}
    | odd_gangs.TRIALS
)


class Result(NamedTuple):
    step_ms: float
    step: str
    plain_ms: float
    memory_mib: float

    @property
    def on_target(self):
        return self.step_ms < STEP_MS and self.memory_mib < MEMORY_MIB


def measure(name, scale):
    """Raises if the trial fails or passes a cap."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tests.bench.trial"])
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(_run_capped, name, scale).result()


def _run_capped(name, scale):
    resource.setrlimit(resource.RLIMIT_CPU, (CAP_SECONDS, CAP_SECONDS))
    resource.setrlimit(resource.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES))
    gc.disable()  # as in the service, old objects are not collected
    trial = Trial(scale)
    TRIALS[name](trial)
    seconds, step = trial.longest
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return Result(seconds * 1000, step, trial.plain_wait * 1000, peak)


def tenants(rig):
    results = [measure(name, rig.scale) for name in TRIALS]
    for figure in ("step_ms", "plain_ms", "memory_mib"):
        yield f"tenants.{figure}", max(getattr(result, figure) for result in results)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.bench.tenants", description="Try odd tenants.")
    parser.add_argument("names", nargs="*", metavar="NAME", help="run only trials whose names contain one")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the numbers of nodes and pods")
    options = parser.parse_args()
    chosen = [name for name in TRIALS if not options.names or any(part in name for part in options.names)]
    if not chosen:
        parser.error(f"no trial has such a name; they are {', '.join(TRIALS)}")
    missed = []
    print(f"{'trial':44} {'step ms':>8} {'plain ms':>9} {'MiB':>5}  longest step")
    for name in chosen:
        try:
            result = measure(name, options.scale)
        except Exception as error:  # the other trials are still worth having
            print(f"{name:44} failed: {error!r}", flush=True)
            missed.append(name)
            continue
        figures = f"{result.step_ms:8.1f} {result.plain_ms:9.1f} {result.memory_mib:5.0f}"
        print(f"{name:44} {figures}  {result.step}", flush=True)
        missed += [] if result.on_target else [name]
    sys.exit(f"Past {STEP_MS} ms or {MEMORY_MIB} MiB: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
