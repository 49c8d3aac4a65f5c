import csv
from pathlib import Path

import pytest

from tests.simulator.builders import queue, queues, trace


@pytest.fixture
def jobs(usher, save, tmp_path):
    def rows(content, *options):
        path, tree = tmp_path / "jobs.csv", save(queues(queue("a"), queue("b")))
        ran = usher("-q", tree, "--nodes", "1:cpu=4", "-t", save(content), "--jobs", str(path), *options)
        assert ran.exit_code == 0, ran.stderr
        header, *written = csv.reader(path.read_text().splitlines())
        assert header == ["name", "queue", "arrival", "start", "end"]
        return [",".join(row) for row in written]

    return rows


def test_a_job_runs_from_its_first_pod_to_its_last(jobs):
    assert jobs(trace("0,100,root.a,2,4,two", "1000,0.5,root.b,2,2,pair", extra="name")) == [
        "two,root.a,0,0,200",
        "pair,root.b,1000,1000,1000.5",
    ]


def test_what_never_happened_is_empty(jobs):
    rows = ("0,forever,root.a,1,4,runs", "10,5,root.a,2,1,waits", "100,5,root.a,1,1,late")
    assert jobs(trace(*rows, extra="name"), "--until", "50") == [
        "runs,root.a,0,0,",
        "waits,root.a,10,,",
        "late,,,,",
    ]


def test_an_evicted_job_has_one_row_with_its_first_start(jobs):
    rows = ("0,1000,root.a,1,4,low,0", "10,100,root.a,1,4,high,9")
    high, low = (row.split(",") for row in jobs(trace(*rows, extra="name,priority")))
    assert (low[0], low[3], float(low[4])) == ("low", "0", float(high[4]) + 1000)


def test_a_gang_that_fails_has_one_row(jobs):
    rows = ("0,5000,root.a,1,3,first,", "1,5,root.a,2,2,gang,hard")
    assert jobs(trace(*rows, extra="name,gang")) == ["gang,root.a,1,,", "first,root.a,0,0,5000"]


def test_with_a_change_the_rows_are_of_the_changed_run(jobs, save):
    smaller = save(queues(queue("a", max=1)))
    assert jobs(trace("5,10,root.a,2,1"), "--change-to", smaller) == ["job-0000001,root.a,5,5,25"]


@pytest.mark.parametrize("name", ["=1+1", "+1", "-x", "@sum"])
def test_a_name_is_no_formula(jobs, name):
    assert jobs(trace(f"0,1,root.a,1,1,{name}", extra="name")) == [f"'{name},root.a,0,0,1"]


def test_a_file_that_must_not_or_cannot_be_written_is_refused(usher, save, tmp_path):
    path = save(content := trace("0,1,,1,1"))
    for target, message in [(path, "would overwrite the input"), (str(tmp_path), "cannot write it")]:
        ran = usher("--nodes", "1:cpu=4", "-t", path, "--jobs", target)
        assert ran.exit_code == 1 and message in ran.stderr
    assert Path(path).read_text() == content
