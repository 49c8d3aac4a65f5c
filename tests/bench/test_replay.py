"""The reference must be right for the replay's ratios to mean anything."""

import pytest

from tests.bench import replay, report
from tests.bench.easy import LoggedJob, easy_starts


def job(arrival, duration, processors, declared=None):
    return LoggedJob(arrival, duration, processors, declared or duration)


HEAD = [job(0, 100, 4), job(1, 50, 8)]  # on two nodes of 4, the second job is due at 100


@pytest.mark.parametrize(
    ("jobs", "starts"),
    [
        pytest.param([*HEAD, job(2, 98, 4)], [0, 100, 2], id="ends-in-time"),
        pytest.param([*HEAD, job(2, 99, 1)], [0, 100, 150], id="would-delay"),
        pytest.param([*HEAD, job(2, 10, 1, declared=99)], [0, 100, 150], id="declared-too-long"),
        pytest.param([job(0, 20, 4, declared=100), job(1, 50, 8)], [0, 20], id="an-early-end"),
        pytest.param(
            [job(0, 100, 4), job(0, 900, 2), job(1, 50, 4), job(2, 900, 2)], [0, 0, 100, 2], id="spare-room"
        ),
        pytest.param([job(0, 9, 3), job(0, 9, 1), job(0, 9, 4)], [0, 0, 0], id="best-fit"),
        pytest.param([job(0, 9, 5), job(0, 9, 1)], [0, 9], id="whole-nodes"),
    ],
)
def test_easy(jobs, starts):
    assert easy_starts(jobs, nodes=2, per_node=4) == starts


@pytest.mark.skipif(not replay.CORPUS.is_dir(), reason="the public traces are absent")
def test_easy_gives_the_known_figures():
    measured = replay.easy(replay.read_window(replay.CORPUS, "lublin-1.swf:1", 1024))
    known = {"utilisation": 0.738, "mean_wait_h": 3.7, "longest_wait_h": 84}
    assert measured == pytest.approx(known, rel=0.01)


def test_usher_and_easy_agree_where_there_is_no_choice(tmp_path):
    (tmp_path / "x.swf").write_text(
        "; two jobs that each fill the cluster\n1 50 -1 1800 256\n2 50 -1 1800 256\n"
    )
    found = dict(replay.figures(tmp_path, ["x.swf:1"], 2, replay.VARIANTS))
    for run in ("easy", "declared", "undeclared", "overstated"):
        measured = [
            found[f"replay.{run}.{name}"] for name in ("utilisation", "mean_wait_h", "longest_wait_h")
        ]
        assert measured == pytest.approx([1, 0.25, 0.5], rel=0.01)
    assert found["replay.estimates.given"] == 1
    table = report.table({figure: [value] for figure, value in found.items()})
    assert "| Replay, none declared: mean wait, against EASY |" in table


def test_without_the_traces_it_says_so(tmp_path, capsys):
    assert not list(replay.figures(tmp_path / "absent", replay.WINDOWS, 20, replay.VARIANTS))
    assert "skipped" in capsys.readouterr().err
