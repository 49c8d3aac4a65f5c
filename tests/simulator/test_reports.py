import io
from html.parser import HTMLParser
from itertools import count
from pathlib import Path

import pytest

from app.simulator.measures import Waits
from app.simulator.reports import progress
from app.simulator.reports.tables import format_seconds
from app.simulator.simulation import RunProgress
from tests.simulator.builders import trace

CONFIG = Path(__file__).parents[2] / "config"
EXAMPLE = ["-q", f"{CONFIG}/queues.yaml", "--nodes", f"{CONFIG}/examples/nodes.yaml"]
EXAMPLE += ["-t", f"{CONFIG}/examples/trace.csv"]
CHANGE = ["--change-to", f"{CONFIG}/examples/smaller-batch.yaml", "--change-at", "3m"]


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.texts = [], set(), []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.texts.append(data)


def test_the_shipped_example(usher):
    ran = usher(*EXAMPLE, *CHANGE)
    assert (ran.exit_code, ran.stderr) == (0, "")
    assert ran.stdout.count("Every pod ended.") == 2
    assert "Running pods that the change would evict" in ran.stdout
    assert "evicted to bring queue root.batch back under its max" in ran.stdout


@pytest.mark.parametrize(("options", "plots"), [([], 4), (CHANGE, 8)])
def test_the_page_has_plots_and_loads_nothing(usher, options, plots):
    page = Page(usher(*EXAMPLE, *options, "-o", "html").stdout)
    assert page.tags.count("svg") == plots
    assert not {"src", "href"} & page.attributes


def test_names_stay_text(usher, save):
    name = "<script>\x1b[2J"
    options = ["--nodes", "1:cpu=1", "-t", save(trace(f"0,1,,1,2,{name}", extra="name"))]
    page = Page(usher(*options, "-o", "html").stdout)
    assert "script" not in page.tags
    assert f"default/{name}" in page.texts
    assert "<script>\\x1b[2J" in usher(*options).stdout


def test_many_queues_share_the_last_colour(usher, save):
    rows = (f"0,10,,1,1,team-{index}" for index in range(12))
    ran = usher("--nodes", "1:cpu=8", "-t", save(trace(*rows, extra="namespace")), "-o", "html")
    assert Page(ran.stdout).tags.count("li") == 9


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "there are no nodes"),
        (["--nodes", "1:cpu=1"], "there are no pods"),
        (["--nodes", "1:cpuu=1"], "--nodes '1:cpuu=1': 'cpuu' is not cpu"),
        (["--nodes", "0:cpu=1"], "0 is not between 1 and 100000"),
        (["--nodes", "missing.yaml"], "missing.yaml: cannot read it: No such file"),
        (["-q", f"{CONFIG}/scheduler.yaml"], "scheduler.yaml:"),
        ([*EXAMPLE, "--until", "noon"], "--until: 'noon' is not a time"),
        ([*EXAMPLE, "--change-at", "1h"], "--change-at needs --change-to"),
        ([*EXAMPLE, *CHANGE, "--until", "1"], "--change-at is later than --until"),
    ],
)
def test_bad_options_get_a_plain_message(usher, arguments, message):
    ran = usher(*arguments)
    assert (ran.exit_code, ran.stdout) == (1, "")
    assert message in ran.stderr


def test_a_log_gets_progress_every_ten_seconds(monkeypatch):
    clock, stream = count(), io.StringIO()
    with monkeypatch.context() as patch:
        patch.setattr(progress.time, "monotonic", clock.__next__)
        line = progress.ProgressLine(stream, 5000)
        for _ in range(15):
            line(RunProgress(5400, 1200, 7))
    assert stream.getvalue() == "simulated 1h30m: 1,200 of 5,000 pods completed, 7 exist\n"


@pytest.mark.parametrize(
    ("seconds", "text"),
    [
        (0, "0s"),
        (1.26, "1.3s"),
        (59.97, "1m"),
        (65, "1m05s"),
        (3599.7, "1h"),
        (90_000, "25h"),
        (180_000, "2d02h"),
    ],
)
def test_times(seconds, text):
    assert format_seconds(seconds) == text


def test_percentiles_are_within_one_percent():
    waits = Waits()
    for seconds in range(1, 10_001):
        waits.add(seconds)
    for percent in (50, 95, 99, 100):
        assert percent * 100 <= waits.percentile(percent) <= percent * 101
