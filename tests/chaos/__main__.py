"""`python -m tests.chaos --seed 1 --faults 200`. The seed fixes the faults, but not their timing."""

import argparse
import json
import os
import shutil
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from app.sandbox.plane import ControlPlane
from app.sandbox.programs import DEFAULT_VERSION
from tests.chaos.observer import API_SERVER_ARGS
from tests.chaos.run import Run


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--short", action="store_true", help="leave out the faults that take long")
    options = parser.parse_args()
    version, bin_dir = os.environ.get("USHER_KUBERNETES") or DEFAULT_VERSION, os.environ.get("USHER_BIN_DIR")
    started = time.monotonic()
    with ControlPlane(version, Path(bin_dir) if bin_dir else None, API_SERVER_ARGS) as plane:
        run = Run(plane, options.seed, partial(print, flush=True))
        verdict = run.perform(options.faults, options.short)
        failures = verdict.violations + run.problems
        if not verdict.bindings:
            failures.append("Nothing was bound, so the run proves nothing.")
        if failures:
            failures.append(f"The logs and the events are in {keep_evidence(run)}")
    print(f"\nSeed {options.seed}, Kubernetes {version}, {time.monotonic() - started:.0f} s")
    print(f"Faults: {run.struck.total()} struck, {run.missed} met no request; {dict(run.struck)}")
    print(f"Churn: {dict(run.churn.counts)}; {len(run.observer.events)} events")
    print(f"Bindings: {verdict.bindings}; {verdict.bindings_at_limit} filled a quota")
    print(f"Placeholders bound: {verdict.placeholders}. Evictions: {verdict.evictions}")
    print(f"Gangs: {len(verdict.started_gangs)} started, {len(verdict.evicted_gangs)} evicted whole")
    print(f"Calm checks: {len(run.calm_waits)}; longest wait {max(run.calm_waits, default=0):.1f} s")
    print(
        "\n".join(failures)
        or "No overshoot, no stranded pod, no needless eviction, no broken gang, no drift."
    )
    return bool(failures)


def keep_evidence(run):
    directory = Path(tempfile.mkdtemp(prefix="usher-chaos-"))
    for log in run.plane.directory.glob("*.log"):
        shutil.copy(log, directory)
    (directory / "events.json").write_text(json.dumps(run.observer.events))
    return directory


if __name__ == "__main__":
    sys.exit(main())
