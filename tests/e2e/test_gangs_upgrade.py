"""Gangs that the first release left half way: one started, one that gave up, and one that waits."""

import time
from pathlib import Path

import yaml

from app.model import names
from tests.e2e.harness.gangs import History, lacks_one_core, placeholders, worker
from tests.e2e.harness.usher import queue, queues_file

RECORDED = Path(__file__).with_name("released_gangs.yaml")


def restore(cluster):
    """Their times are moved as if they had been recorded just now."""
    pods, uids = yaml.safe_load(RECORDED.read_text()), {}
    shift = time.time() - max(float(pod["metadata"]["annotations"].get(names.SUBMITTED, 0)) for pod in pods)
    for pod in pods:
        metadata, annotations = pod["metadata"], pod["metadata"]["annotations"]
        for key in annotations.keys() & {names.GANG_DEADLINE, names.SUBMITTED}:
            annotations[key] = str(float(annotations[key]) + shift)
        for owner in metadata.get("ownerReferences", ()):
            owner["uid"] = uids[owner["name"]]
        uids[metadata["name"]] = cluster.create(pod | {"kind": "Pod"})["metadata"]["uid"]


def test_they_go_on_with_their_placeholders_and_deadlines(cluster):
    cluster.add_node("n", 4)
    restore(cluster)
    history = History(cluster)
    deadline = float(cluster.pod("waiting")["metadata"]["annotations"][names.GANG_DEADLINE])
    usher = cluster.start_usher(queues_file(queue("a")))
    cluster.wait_bound(cluster.client.create_all(worker(f"late-{index}", "started") for index in range(2)))
    assert abs(usher.get("/usher/v1/explain/default/waiting")["gang"]["deadline"] - deadline) < 0.01
    cluster.add_node("one", 1)
    cluster.wait_bound("soft-0", "soft-1")
    cluster.add_node("two", 2)
    lacks_one_core(cluster, "waiting", 3)
    cluster.add_node("last", 1)
    cluster.wait_bound("waiting")
    assert [bool(pod["spec"].get("nodeName")) for pod in placeholders(cluster)] == [True, True]
    assert not history.placeholders()
