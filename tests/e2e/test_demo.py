"""`usher demo` as a user gets it: from a built wheel, outside the checkout."""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
import yaml
from rich.console import Console

from app.sandbox.demo.cluster import DemoPod
from app.sandbox.demo.narrator import Narrator
from app.sandbox.errors import SandboxError
from tests.e2e.harness.waiting import eventually

CHECKOUT = Path(__file__).parents[2]
BIN_DIR = ["--bin-dir", os.environ["USHER_BIN_DIR"]] if os.environ.get("USHER_BIN_DIR") else []


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    python = [sys.executable, "-m"]
    subprocess.run([*python, "hatchling", "build", "-t", "wheel", "-d", folder], cwd=CHECKOUT, check=True)
    [wheel] = folder.glob("*.whl")
    install = ["pip", "install", "--quiet", "--no-deps", "--no-index", "--target", folder / "site", wheel]
    subprocess.run([*python, *install], check=True)
    return folder / "site"


@pytest.fixture
def start_demo(installed, tmp_path):
    """Starts it in a folder with an `app` of the user's own, and with `tmp_path / "tmp"` for its files."""
    for folder in ("tmp", "app"):
        (tmp_path / folder).mkdir()
    (tmp_path / "app" / "__init__.py").write_text("raise SystemExit('this is not Usher')")
    env = {**os.environ, "PYTHONPATH": str(installed), "TMPDIR": str(tmp_path / "tmp")}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
    started = []

    def start(*args):
        command = [installed / "bin" / "usher", "demo", *args]
        started.append(subprocess.Popen(command, cwd=tmp_path, env=env, **pipes))
        return started[-1]

    yield start
    for demo in started:
        demo.kill()
        demo.wait()


def read_until(demo, phrase):
    text = ""
    while phrase not in text:
        line = demo.stdout.readline()
        assert line, f"The demo ended early:\n{text}{demo.stderr.read()}"
        text += line
    return text


def programs_using(folder):
    commands = []
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):  # it has just ended
            commands.append(file.read_bytes())
    return [command for command in commands if bytes(folder) in command]


def assert_nothing_is_left(folder):
    eventually(lambda: not programs_using(folder), what="every program to end")
    assert not list(folder.iterdir())


def test_it_tells_the_story_and_stays_up_until_ctrl_c(start_demo, tmp_path):
    demo = start_demo("--keep", *BIN_DIR)
    output = read_until(demo, "kubectl delete")
    prose = " ".join(output.split())

    assert "\x1b" not in output
    assert re.search(
        r"short-1 starts on node-\d.* long-1: .* reserved .* The large job starts on time", prose
    )
    assert "report-5: queue root.etl is at its max: cpu 8 of 8 in use, 2 more needed" in prose
    assert re.search(r'kube-usher/gang: "true".* train-\w{5}: .*2 of 3 gang members have room', prose)
    assert re.search(r"sweep-\d: evicted .* default/agent-\w+, a DaemonSet pod", prose)
    assert re.search(r"sweep-\d: evicted .* root.web is below its guarantee of cpu 4", prose)
    assert "root.web 4 cpu guaranteed 4 │ │ waiting shop-5, shop-6" in prose

    dashboard = re.search(r"Dashboard +(http://127.0.0.1:\d+)/", output)[1]
    kubeconfig = yaml.safe_load(Path(re.search(r"KUBECONFIG=(\S+)", output)[1]).read_text())
    bearer = {"Authorization": f"Bearer {kubeconfig['users'][0]['user']['token']}"}
    with httpx.Client(trust_env=False, verify=False, timeout=40) as http:
        assert "<title>Usher</title>" in http.get(dashboard).text
        assert http.get(f"{dashboard}/ui/main.js").status_code == 200
        nodes = http.get(f"{kubeconfig['clusters'][0]['cluster']['server']}/api/v1/nodes", headers=bearer)
        assert len(nodes.json()["items"]) == 3
    assert len(programs_using(tmp_path / "tmp")) >= 5

    demo.send_signal(signal.SIGINT)
    rest, errors = demo.communicate()
    assert (demo.returncode, rest.strip()) == (0, "Everything is stopped."), errors
    assert_nothing_is_left(tmp_path / "tmp")


def test_sigterm_in_the_middle_stops_everything(start_demo, tmp_path):
    demo = start_demo(*BIN_DIR)
    read_until(demo, "1. A short job slips in")
    demo.terminate()
    _, errors = demo.communicate()
    assert (demo.returncode, errors.strip()) == (143, "Interrupted. Everything is stopped.")
    assert_nothing_is_left(tmp_path / "tmp")


def test_a_missing_program_is_named(start_demo, tmp_path):
    demo = start_demo("--bin-dir", tmp_path)
    _, errors = demo.communicate()
    assert (demo.returncode, errors) == (1, f"usher: Cannot run {tmp_path}/etcd: there is no such program.\n")
    assert_nothing_is_left(tmp_path / "tmp")


def test_a_step_that_does_not_happen_is_a_failure():
    stuck = SimpleNamespace(
        check_programs=lambda: None, pods=lambda: [DemoPod("report-1", "root.etl", 2, "")]
    )
    narrator = Narrator(stuck, Console(), patience=0)
    with pytest.raises(SandboxError, match=r"still waits for a start. The pods are: report-1 \(waiting\)"):
        narrator.expect("a start", lambda: narrator.pods[0].node)
    with pytest.raises(SandboxError, match="expected no pods"):
        narrator.insist("no pods", lambda: not narrator.pods)
