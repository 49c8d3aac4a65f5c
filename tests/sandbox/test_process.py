import sys
from pathlib import Path

import pytest

from app.sandbox.errors import SandboxError
from app.sandbox.plane import ControlPlane
from app.sandbox.process import Process, free_port
from tests.e2e.harness.waiting import eventually

PARENT = """
import pathlib, sys, time
from app.sandbox.process import Process
child = Process(["sh", "-c", "echo started; exec sleep 600"], pathlib.Path(sys.argv[1]))
child.wait_until(child.log)
child.freeze() if sys.argv[2] == "frozen" else None
print(child.pid, flush=True)
time.sleep(600)
"""


def is_alive(pid):
    try:
        return "State:\tZ" not in Path(f"/proc/{pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return False


@pytest.mark.parametrize("state", ["running", "frozen"])
def test_a_child_dies_with_a_parent_that_is_killed(tmp_path, state):
    parent = Process([sys.executable, "-c", PARENT, tmp_path / "child.log", state], tmp_path / "parent.log")
    parent.wait_until(lambda: parent.log().endswith("\n"))
    child = int(parent.log())
    assert is_alive(child)
    parent.kill()
    eventually(lambda: not is_alive(child), what="the child to die")


def test_a_program_that_ends_early_is_reported_with_its_last_words(tmp_path):
    process = Process(["sh", "-c", "echo no such flag >&2; exit 3"], tmp_path / "log")
    with pytest.raises(SandboxError, match="sh ended with status 3:\nno such flag"):
        process.wait_until(lambda: False)
    assert process.kill() == 3


def test_a_program_that_ignores_sigterm_is_killed(tmp_path):
    process = Process(["sh", "-c", "trap '' TERM; echo deaf; sleep 600"], tmp_path / "log")
    process.wait_until(process.log)
    assert process.stop(grace=0.1) == -9


def test_a_missing_program_is_named(tmp_path):
    with pytest.raises(SandboxError, match="etcd: there is no such program"), ControlPlane(bin_dir=tmp_path):
        pass


def test_no_port_is_given_twice():
    assert len({free_port() for _ in range(50)}) == 50
