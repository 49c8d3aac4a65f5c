"""What measures share: the options, one control plane with its nodes, and Usher under observation."""

import math
import os
import signal
import sys
import time
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cached_property
from pathlib import Path
from statistics import median
from types import MappingProxyType

from app.sandbox.client import path_of
from app.sandbox.plane import ControlPlane
from app.sandbox.programs import DEFAULT_VERSION
from tests.bench import disturbance, workloads
from tests.e2e.harness.usher import Usher
from tests.e2e.harness.waiting import eventually

CHECKOUT = Path(__file__).parents[2]
KUBERNETES = os.environ.get("USHER_KUBERNETES") or DEFAULT_VERSION
REPEATS = 3  # of disturbed runs, in one series


class Rig(ExitStack):
    def __init__(self, scale, runs, profiles):
        super().__init__()
        self.runs = runs
        self.profiles = profiles  # a directory, or None
        self.scale = scale
        self.figures = []  # (name, value), of the measure under way
        self._nodes = 0
        self._loop_seconds = []

    def each_run(self, read=disturbance.read):
        """Numbers the runs. One that is disturbed has its figures dropped, and is repeated."""
        if self.profiles or self.scale != 1:  # these give nothing to publish
            yield from range(self.runs)
            return
        quiet = 0
        for number in range(self.runs + REPEATS):
            usual = median(self._loop_seconds or [math.inf])
            kept, before = len(self.figures), read(usual)
            yield number
            after = read(min(usual, before.loop_seconds))
            self._loop_seconds += [before.loop_seconds, after.loop_seconds]
            if cause := disturbance.disturbance(before, after, median(self._loop_seconds)):
                print(f"  This run does not count: {cause}.", file=sys.stderr)
                del self.figures[kept:]
            elif (quiet := quiet + 1) == self.runs:
                return
        raise RuntimeError(f"The machine is not quiet: only {quiet} of {number + 1} runs were undisturbed.")

    def scaled(self, count, least=1):
        return max(least, round(count * self.scale))

    @cached_property
    def plane(self):
        bin_dir = os.environ.get("USHER_BIN_DIR")
        plane = ControlPlane(
            KUBERNETES, Path(bin_dir) if bin_dir else None, ["--delete-collection-workers=16"]
        )
        self.enter_context(plane).kubelet.pause()  # a real one would not share the scheduler's cores
        return plane

    def have_nodes(self, count):
        """Nodes last from one measure to the next."""
        client = self.plane.client
        client.create_all(map(workloads.node, range(self._nodes, count)))
        for index in range(count, self._nodes):
            client.delete("Node", f"node-{index}")
        self._nodes = count

    def delete_pods(self, **query):
        self.plane.client.request("DELETE", path_of("Pod"), {"gracePeriodSeconds": 0}, **query)

    @contextmanager
    def usher(self, queues, name, kubeconfig=None, args=(), **env):
        profile = self.profiles and self.profiles / f"{name}.txt"
        usher = ProbedUsher(self.plane, queues, kubeconfig, profile, args, env)
        try:
            started = time.monotonic()
            usher.start(wait=False).process.wait_until(usher.is_ready, timeout=600)
            usher.seconds_to_ready = time.monotonic() - started
            yield usher
            assert "Traceback" not in usher.log()
        except Exception as error:
            error.add_note(f"Usher's log ends:\n{usher.process.tail()}")
            raise
        finally:
            usher.kill()
            usher.http.close()


class ProbedUsher(Usher):
    settings = MappingProxyType({})  # as shipped

    def __init__(self, plane, queues, kubeconfig, profile, args, env):
        env = env | {"PYTHONPATH": str(CHECKOUT), "BENCH_PROFILE": str(profile or "")}
        super().__init__(plane, queues, args, kubeconfig, env=env)
        self.longest_stall = self.seconds_to_ready = None
        self._profile = profile
        self._notes = plane.new_file("notes")
        self._command[:1] = [sys.executable, "-m", "tests.bench.probe", self._notes]

    @contextmanager
    def watched(self):
        """Sets `longest_stall`."""
        self._notes.write_text("")
        os.kill(self.process.pid, signal.SIGUSR1)
        yield
        os.kill(self.process.pid, signal.SIGUSR2)
        self.longest_stall = float(eventually(self._notes.read_text))

    def profiled(self):
        return self.watched() if self._profile else nullcontext()

    def cpu_seconds(self):
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def peak_mebibytes(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1024
