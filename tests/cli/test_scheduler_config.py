import shlex
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from app.cli.main import cli

ROOT = Path(__file__).parents[2]
URL = ("--extender-url", "https://usher.example:9081/")


def run(*args):
    return CliRunner().invoke(cli, ["scheduler-config", *args])


@pytest.mark.parametrize(
    "path",
    [
        "config/scheduler.yaml",
        "manifests/second-scheduler/scheduler.yaml",
        "manifests/default-scheduler/static-pod/scheduler.yaml",
    ],
)
def test_a_shipped_file_is_the_output_of_the_command_in_its_first_line(path):
    command, _, body = (ROOT / path).read_text().partition("\n")
    assert run(*shlex.split(command.removeprefix("# usher scheduler-config"))).stdout == body


def test_every_verb_goes_to_usher_and_none_may_be_skipped():
    config = yaml.safe_load(run(*URL).stdout)
    [extender] = config["extenders"]
    verbs = ["filter", "prioritize", "bind", "preempt"]
    assert [extender[f"{verb}Verb"] for verb in verbs] == verbs
    assert extender["urlPrefix"] == "https://usher.example:9081"
    assert extender["ignorable"] is False
    assert [profile["schedulerName"] for profile in config["profiles"]] == ["default-scheduler", "yunikorn"]


def test_options_reach_the_configuration():
    names = ("--scheduler-name", "batch") * 2
    tls = ("--extender-ca", "ca", "--extender-cert", "cert", "--extender-key", "key")
    config = yaml.safe_load(run(*URL, *names, *tls, "--no-leader-elect").stdout)
    assert config["profiles"] == [{"schedulerName": "batch"}]
    assert config["leaderElection"] == {"leaderElect": False}
    assert config["extenders"][0]["tlsConfig"] == {"caFile": "ca", "certFile": "cert", "keyFile": "key"}


@pytest.mark.parametrize(
    ("args", "culprit"),
    [
        (("--extender-url", "localhost:9081"), "--extender-url"),
        (("--extender-url", "http://localhost:port"), "--extender-url"),
        ((*URL, "--lease", "yunikorn"), "--lease"),
        ((*URL, "--scheduler-name", "Two Words"), "--scheduler-name"),
        ((*URL, "--extender-cert", "cert"), "--extender-key"),
        (("--extender-url", "http://localhost:9081", "--extender-ca", "ca"), "https://"),
    ],
)
def test_a_bad_option_is_named_and_nothing_is_printed(args, culprit):
    result = run(*args)
    assert (result.exit_code, result.stdout) == (2, "")
    assert culprit in result.stderr


def test_the_sample_can_be_the_whole_cluster():
    assert yaml.safe_load(run(*URL, "--sample-percent", "100").stdout)["percentageOfNodesToScore"] == 100
    assert run(*URL, "--sample-percent", "101").exit_code == 2
