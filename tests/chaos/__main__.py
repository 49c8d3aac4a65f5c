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
from tests.chaos.devices import Devices
from tests.chaos.observer import API_SERVER_ARGS
from tests.chaos.run import Run

# What the scenes bring about in every run.
BINDINGS = ["at a user limit", "at a flavor limit", "backfilled", "after reserving"]
EVICTIONS = ["for a flavor", "for overstaying"]


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--short", action="store_true", help="leave out the faults that take long")
    options = parser.parse_args()
    version, bin_dir = os.environ.get("USHER_KUBERNETES") or DEFAULT_VERSION, os.environ.get("USHER_BIN_DIR")
    started, devices = time.monotonic(), Devices(version)
    arguments = API_SERVER_ARGS + devices.api_server_args
    with ControlPlane(version, Path(bin_dir) if bin_dir else None, arguments, devices.feature_gates) as plane:
        run = Run(plane, devices, options.seed, partial(print, flush=True))
        verdict = run.perform(options.faults, options.short)
        failures = verdict.violations + run.problems + list(unexercised(verdict, devices))
        if failures:
            failures.append(f"The logs and the events are in {keep_evidence(run)}")
    print(f"\nSeed {options.seed}, Kubernetes {version}, {time.monotonic() - started:.0f} s")
    print(f"Faults: {run.struck.total()} struck, {run.missed} met no request; {dict(run.struck)}")
    print(f"Churn: {dict(run.churn.counts)}; {len(run.observer.events)} events")
    print(f"Scenes: {run.scenes.total()}{'' if devices else '; this version has no devices'}")
    for title, counts in [("Bindings", verdict.bindings), ("Evictions", verdict.evictions)]:
        kinds = ", ".join(f"{count} {kind}" for kind, count in counts.most_common() if kind != "all")
        print(f"{title}: {counts['all']}; {kinds}")
    print(f"Gangs: {len(verdict.started_gangs)} started, {len(verdict.evicted_gangs)} evicted whole")
    print(f"Calm checks: {len(run.calm_waits)}; longest wait {max(run.calm_waits, default=0):.1f} s")
    print(
        "\n".join(failures)
        or "No overshoot, no stranded pod, no needless eviction, no idle room, no broken gang, no drift."
    )
    return bool(failures)


def unexercised(verdict, devices):
    for title, counts, kinds in [
        ("binding", verdict.bindings, BINDINGS + ["with devices"] * bool(devices)),
        ("eviction", verdict.evictions, EVICTIONS + ["for devices"] * bool(devices)),
    ]:
        yield from (f"The run proves too little: no {title} {kind}." for kind in kinds if not counts[kind])


def keep_evidence(run):
    directory = Path(tempfile.mkdtemp(prefix="usher-chaos-"))
    for log in run.plane.directory.glob("*.log"):
        shutil.copy(log, directory)
    (directory / "events.json").write_text(json.dumps(run.observer.events))
    return directory


if __name__ == "__main__":
    sys.exit(main())
