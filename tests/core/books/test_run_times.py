"""Where a pod's run time comes from, and what a queue's max does to it."""

import math

import pytest

from app.core.records.run_time import GRACE
from app.model.owners import OwnerFacts
from app.model.refusals import RunTimeTooLong
from tests.core.world import START, World, queue

OF_JOB = {"owner": "job", "owner_kind": "Job"}


def timed_queue(**keys):
    return queue("q", properties={f"application.runtime.{key}": value for key, value in keys.items()})


def job(world, deadline, started):
    world.put(OwnerFacts("job", "default", "Job", "job", active_deadline=deadline, started=started))


@pytest.mark.parametrize(
    ("default", "facts", "job_deadline", "seconds"),
    [
        pytest.param("0", {}, None, math.inf, id="unknown"),
        pytest.param("1h", {}, None, 3600, id="the-queues-default"),
        pytest.param("1h", {"run_time": 7200}, None, 7200, id="the-annotation-before-the-default"),
        pytest.param("0", {"run_time": 90, "active_deadline": 60}, None, 60, id="the-least"),
        pytest.param("1h", {}, 9000, 8000, id="what-is-left-of-the-jobs-deadline"),
        pytest.param("0", {"run_time": 90}, 9000, 90, id="less-than-that"),
    ],
)
def test_it_counts_from_the_start_also_after_a_restart(default, facts, job_deadline, seconds):
    world = World(timed_queue(default=default)).node("n")
    world.pod("p", 1, "q", **facts, **OF_JOB)
    job(world.settle(), job_deadline, START - 1000)
    assert world.settle().record("p").ends_at == START + seconds
    world.run(30).restart()
    assert world.settle().record("p").ends_at == START + seconds


def test_a_new_default_reaches_pods_that_run_already():
    world = World(queue("q")).node("n")
    world.pod("p", 1, "q")
    world.run(100).reload(timed_queue(default="10m"))
    assert world.settle().record("p").ends_at == START + 600


@pytest.mark.parametrize(
    "mend",
    [
        pytest.param(lambda world: world.reload(timed_queue(max="2h")), id="a-higher-max"),
        pytest.param(lambda world: world.change("p", run_time=3600), id="a-shorter-run-time"),
    ],
)
def test_a_longer_declaration_is_refused_until_it_is_mended(mend):
    world = World(timed_queue(max="1h")).node("n")
    world.pod("p", 1, "q", run_time=7200)
    assert world.run(5).why("p") == RunTimeTooLong("root.q", 7200, 3600)
    mend(world)
    assert world.run(1).bound("p")


def test_a_jobs_deadline_is_a_declaration_too():
    world = World(timed_queue(max="1h"))
    world.pod("p", 1, "q", **OF_JOB)
    job(world.settle(), 7200, START)
    assert world.settle().why("p") == RunTimeTooLong("root.q", 7200, 3600)


@pytest.mark.parametrize("restart", [False, True], ids=["", "restarted"])
def test_only_the_max_ends_a_pod(restart):
    world = World(timed_queue(max="2h"), queue("free")).node("n")
    world.pod("limited", 1, "q", run_time=60)
    world.pod("free", 1, "free", run_time=60)
    world.run(7000)
    if restart:
        world.restart()
    assert world.run(200).evicted == []
    assert world.run(GRACE + 1).evicted == ["limited"]
    assert world.events("limited", "Preempted") == [
        "evicted for running past the 2h that queue root.q allows"
    ]


def test_a_max_that_comes_later_and_a_budget_are_both_respected():
    world = World(queue("q")).node("n")
    world.budget("web", 0, tier="web")
    world.pod("p", 1, "q", labels={"tier": "web"})
    world.run(100).reload(timed_queue(max="1m"))
    assert world.run(100).evicted == []
    world.budget("web", 1, tier="web")
    assert world.run(30).evicted == ["p"]


def test_a_faulty_annotation_gets_an_event_and_the_pod_runs():
    world = World(queue("q")).node("n")
    world.pod("p", 1, "q", run_time_fault="'soon' is not a run time")
    assert world.settle().bound("p")
    assert "'soon' is not a run time" in world.events("p", "RunTimeIgnored")[0]
