import json
from textwrap import indent

import pytest
from typer.testing import CliRunner

from app.cli.main import cli
from app.config.schema import SCHEMA
from tests.config.documents import SAMPLE, manifest

DOUBTFUL = SAMPLE.replace("policy: fair", "policy: fiar")


@pytest.fixture
def validate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(content, *options):
        (tmp_path / "q.yaml").write_text(content)
        result = CliRunner().invoke(cli, ["validate", *options, "q.yaml"], catch_exceptions=False)
        return result.exit_code, result.stdout, result.stderr.splitlines()

    return run


@pytest.mark.parametrize("content", [SAMPLE, manifest(SAMPLE)], ids=["plain", "manifest"])
def test_a_valid_file(validate, content):
    assert validate(content) == (0, "q.yaml: valid\n", [])


def test_helm_values_are_read_with_their_own_lines(validate):
    head = "replicas: 3\nyunikornDefaults:\n  queues.yaml: |\n"
    assert validate(head + indent(SAMPLE, "    ")) == (0, "q.yaml: valid\n", [])
    [warning] = validate(head + indent(DOUBTFUL, "    "))[2]
    assert warning.startswith("q.yaml:22: warning: application.sort.policy")


def test_warnings_fail_only_when_strict(validate):
    warning = (
        "q.yaml:19: warning: application.sort.policy: 'fiar' is not one of fifo, fair, stateaware,"
        " so the default applies"
    )
    assert validate(DOUBTFUL) == (0, "q.yaml: valid\n", [warning])
    assert validate(DOUBTFUL, "--strict") == (1, "", [warning])


def test_errors_and_warnings_come_together(validate):
    code, output, lines = validate(DOUBTFUL.replace("adminacl", "adminAcl").replace("vcore: 8", "vcore: 1"))
    assert (code, output) == (1, "")
    assert lines[0].startswith("q.yaml:19: warning: ")
    assert lines[1:] == [
        "q.yaml:23: error: unknown key 'adminAcl' in a queue; did you mean 'adminacl'?",
        "q.yaml:25: error: root.ml is guaranteed more than its max: cpu 1.5 > 1",
        "q.yaml:31: error: maxresources is above the queue's max: cpu 4 > 1",
    ]


def test_standard_input():
    result = CliRunner().invoke(cli, ["validate", "-"], input=SAMPLE)
    assert (result.exit_code, result.stdout) == (0, "-: valid\n")


@pytest.mark.parametrize(
    ("name", "reason"), [("missing", "No such file or directory"), ("", "Is a directory")]
)
def test_an_unreadable_file(tmp_path, name, reason):
    result = CliRunner().invoke(cli, ["validate", str(tmp_path / name)], catch_exceptions=False)
    assert (result.exit_code, result.stderr) == (1, f"{tmp_path / name}: cannot read it: {reason}\n")


def test_schema_prints_the_schema():
    assert json.loads(CliRunner().invoke(cli, ["schema"]).stdout) == SCHEMA
