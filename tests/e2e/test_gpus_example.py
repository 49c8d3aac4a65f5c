"""The example in docs/gpus.md, from its files."""

import re
import shlex
from pathlib import Path

import yaml
from typer.testing import CliRunner

from app.cli.main import cli
from tests.e2e.harness.gangs import named
from tests.e2e.harness.waiting import eventually

CHECKOUT = Path(__file__).parents[2]
FILES = CHECKOUT / "config/examples/gpus"
PAGE = (CHECKOUT / "docs/gpus.md").read_text()


def read(name):
    return list(yaml.safe_load_all((FILES / f"{name}.yaml").read_text()))


def in_default(manifest, **metadata):
    return manifest | {"metadata": manifest["metadata"] | {"namespace": "default", **metadata}}


def test_the_page_shows_the_files_and_its_command_runs(monkeypatch):
    shown = [yaml.safe_load(block) for block in re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL)]
    assert shown[:2] == [read("queues")[0], read("jobs")[0]]
    monkeypatch.chdir(FILES)
    command = shlex.split(re.search(r"^usher (simulate .*)", PAGE, re.MULTILINE)[1])
    result = yaml.safe_load(CliRunner().invoke(cli, [*command, "-o", "json"]).stdout)
    completed = {queue["queue"]: queue["completed"] for queue in result["queues"]}
    assert (completed["root.training"], completed["root.notebooks"]) == (2, 1)


def test_the_jobs_go_where_the_page_says(cluster):
    [nodes], [queues], (job, notebook) = read("nodes"), read("queues"), read("jobs")
    cluster.client.create_all(nodes["items"])
    cluster.start_usher(queues)
    cluster.start_controllers("job")
    cluster.create(in_default(job))
    assert cluster.wait_bound(cluster.create(in_default(notebook))) == "t4-1"
    assert set(cluster.wait_bound_count(2, "train", settle=0).values()) == {"h100-4", "h100-5"}
    cluster.create(in_default(job, name="second"))
    assert set(cluster.wait_bound_count(2, "second", settle=0).values()) < {"h100-1", "h100-2", "h100-3"}
    cluster.create(in_default(job, name="third"))
    waiting = eventually(lambda: named(cluster, "third"))[0]
    cluster.wait_explained(waiting, "root.training is at its max", "example.com/h100")
