"""The benchmark: `python -m tests.bench`. docs/performance.md gives the method."""

import argparse
import json
import os
import platform
import re
import sys
import time
import traceback
from pathlib import Path

from tests.bench import (
    admitted,
    core,
    large_gangs,
    packing,
    plane,
    recovery,
    replay,
    report,
    scale,
    tenants,
    topology,
    turnover,
)
from tests.bench.rig import KUBERNETES, Rig

# In an order that only ever adds nodes.
MEASURES = {
    "core": core.core,
    "tenants": tenants.tenants,
    "topology": topology.topology,
    "gang-steps": large_gangs.large_gangs,
    "replay": replay.replay,
    "packing": packing.packing,
    "scale": scale.scale,
    "full-cluster": turnover.full_cluster,
    "long-line": turnover.long_line,
    "500-nodes": plane.small_cluster,
    "admitted": admitted.admitted,
    "hard-shapes": plane.hard_shapes,
    "packed-nodes": plane.packed_cluster,
    "churn": turnover.churn,
    "recovery": recovery.recovery,
    "large-gang": plane.large_gang,
    "gang-start": plane.gang_start,
    "backlog": plane.backlog,
    "5000-nodes": plane.large_cluster,
}


def parse_options():
    parser = argparse.ArgumentParser(
        prog="python -m tests.bench", description="Measure Usher against its targets."
    )
    parser.add_argument("--only", action="append", choices=MEASURES, help="a measure to run; repeats")
    parser.add_argument("--runs", type=int, default=3, help="of each measure (default: 3)")
    parser.add_argument("--scale", type=float, default=1, help="multiplies every size, for a trial")
    parser.add_argument("--out", type=Path, default=Path("bench-results"), help="the directory of results")
    parser.add_argument("--profile", action="store_true", help="save profiles of Usher, and no figures")
    return parser.parse_args()


def processor():
    """With family and model: a hypervisor gives one name to generations that differ twofold in speed."""
    facts = dict(
        re.findall(r"^(model name|cpu family|model)\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.M)
    )
    if len(facts) < 3:
        return platform.machine()
    return f"{facts['model name']} (family {facts['cpu family']}, model {facts['model']})"


def machine():
    return {
        "cores": len(os.sched_getaffinity(0)),
        "processor": processor(),
        "memory_gib": round(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30),
        "kubernetes": KUBERNETES,
        "python": platform.python_version(),
    }


def earlier_results(options):
    """Those of other measures stay, if they are of the same machine and scale."""
    setting, path = {"machine": machine(), "scale": options.scale}, options.out / "results.json"
    earlier = json.loads(path.read_text()) if path.exists() and not options.profile else {}
    return earlier if setting.items() <= earlier.items() else {**setting, "samples": {}, "took_seconds": {}}


def save(results, directory):
    (directory / "results.json").write_text(json.dumps(results, indent=2) + "\n")
    (directory / "results.md").write_text(report.markdown(results))
    (directory / "results.svg").write_text(report.plot(results))


def run(name, rig, results, options):
    started, rig.figures, fresh = time.monotonic(), [], {}
    for figure, value in MEASURES[name](rig):
        print(f"  {figure} {value:.4g}", file=sys.stderr)
        rig.figures.append((figure, value))
    for figure, value in rig.figures:
        fresh.setdefault(figure, []).append(round(value, 4))
    results["samples"] |= fresh
    results["took_seconds"][name] = round(time.monotonic() - started)
    if not options.profile:
        save(results, options.out)
    print(f"{name} took {time.monotonic() - started:.0f} s", file=sys.stderr)


def main():
    options = parse_options()
    options.out.mkdir(parents=True, exist_ok=True)
    results, failed = earlier_results(options), []
    profiles = options.out.absolute() if options.profile else None
    with Rig(options.scale, options.runs, profiles) as rig:
        for name in options.only or MEASURES:
            try:
                run(name, rig, results, options)
            except Exception:  # the other measures are still worth having
                traceback.print_exc()
                failed.append(name)
                rig.delete_pods()
    if not options.profile:
        print(report.markdown(results))
    print(f"Saved in {options.out}.", file=sys.stderr)
    sys.exit(f"These measures failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
