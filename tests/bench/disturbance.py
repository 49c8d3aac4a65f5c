"""Tells whether the machine was quiet during a run, without looking at the run's own figures."""

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

MOST_FOREIGN = 0.1  # of all cores' time, taken by other programs or by the hypervisor
MOST_SLOWDOWN = 1.25  # of a fixed loop. This shows a neighbour that shares the cores or their caches.
_LEAST_TICKS = 200  # over less time the kernel's counts are too coarse


class Reading(NamedTuple):
    """The first three are in clock ticks, and count up."""

    elapsed: int
    busy: int
    own: int
    loop_seconds: float


def read(usual_loop_seconds):
    """The loop gets a few seconds to show its usual speed, as the run's own programs may still be busy."""
    loop_seconds = min(_time_loop() for _ in range(10))
    for _ in range(200):
        if loop_seconds <= usual_loop_seconds * MOST_SLOWDOWN:
            break
        time.sleep(0.01)
        loop_seconds = min(loop_seconds, _time_loop())
    ticks = list(map(int, Path("/proc/stat").read_text().split()[1:9]))
    elapsed, idle = sum(ticks), ticks[3] + ticks[4]
    return Reading(elapsed, elapsed - idle, _own_ticks(), loop_seconds)


def disturbance(before, after, usual_loop_seconds):
    """What disturbed the run between two readings, if anything."""
    foreign = (after.busy - before.busy) - (after.own - before.own)
    if (share := foreign / max(after.elapsed - before.elapsed, _LEAST_TICKS)) > MOST_FOREIGN:
        return f"others took {share:.0%} of the cores"
    if (slowdown := max(before.loop_seconds, after.loop_seconds) / usual_loop_seconds) > MOST_SLOWDOWN:
        return f"the machine was {slowdown:.2f} times as slow as usual"
    return None


def _own_ticks():
    """Of this process and its descendants, also those that have ended."""
    children, ticks = {}, {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            fields, pid = path.read_text().rpartition(")")[2].split(), int(path.parent.name)
            children.setdefault(int(fields[1]), []).append(pid)
            ticks[pid] = sum(map(int, fields[11:15]))
    family = [os.getpid()]
    for pid in family:
        family += children.get(pid, ())
    return sum(ticks[pid] for pid in family)


def _time_loop():
    started = time.thread_time()
    sorted(map(str, range(50_000)))
    return time.thread_time() - started
