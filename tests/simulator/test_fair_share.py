"""Weights, decayed usage and queue states in the simulator."""

import json

import pytest

from app.model.snapshot import encode
from tests.core.world import World
from tests.simulator.builders import queue, queues, trace
from tests.simulator.contests import CONTESTS, ratio


@pytest.mark.parametrize("name", CONTESTS)
def test_weights_of_one_and_three_divide_the_gpu_hours(name):
    assert ratio(CONTESTS[name], hours=144) == pytest.approx(3, rel=0.05)


def test_with_no_half_life_weights_cannot_divide_a_cluster_that_takes_one_job():
    assert ratio(CONTESTS["One at a time"], hours=24, halflife="0") != pytest.approx(3, rel=0.05)


def test_a_snapshot_carries_decayed_usage_and_when_a_queue_closed(simulate):
    def document(state):
        leaves = (queue("a"), queue("b"), queue("old", max=1, properties={"queue.state": state}))
        return queues(queue("p", *leaves, properties={"fairshare.halflife": "1h"}))

    def tree(state):
        return document(state)["partitions"][0]["queues"][0]["queues"]

    world = World(*tree("open"), explains=False).node("n")
    world.now = 1.7e9  # a snapshot needs a real date
    world.pod("night", 4, "p.a")
    world.run(3600).delete("night")
    world.pod("early", 1, "p.old")
    world.scheduler_runs = False
    world.run(2).reload(*tree("closed"))
    world.run(2).pod("late", 1, "p.old")
    world.pod("a", 4, "p.a")
    world.pod("b", 4, "p.b")
    snapshot = b"".join(map(encode, world.engine.view.snapshot(json.dumps(document("closed")), world.now)))

    result = simulate(nodes=None, snapshot=snapshot, duration="100")
    waits = {name[-3:]: each["wait"]["max"] for name, each in result["queues"].items() if each["wait"]}
    assert waits["p.b"] < waits["p.a"]
    assert [(each["example"], "closed" in each["reason"]) for each in result["unstarted"]] == [
        ("default/late", True)
    ]


def test_a_change_that_removes_a_queue_says_where_its_pods_fall_and_points_to_closed(usher, save):
    def report(after):
        before, jobs = (
            queues(queue("a", max=1), queue("default")),
            trace("0,100,root.a,1,1", "0,100,root.a,2,1"),
        )
        files = ("--queues", save(before), "--trace", save(jobs), "--change-to", save(after))
        return usher("--nodes", "1:cpu=4", *files, "--change-at", "10")

    removed = report(queues(queue("default")))
    assert "removes root.a" in removed.stderr
    assert "queue.state: closed" in removed.stderr
    assert ["root.a", "2", "root.default"] in [line.split() for line in removed.stdout.splitlines()]
    closed = report(queues(queue("a", max=1, properties={"queue.state": "closed"}), queue("default")))
    assert "removes" not in closed.stdout + closed.stderr
