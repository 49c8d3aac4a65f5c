"""Fairness over time, the operator's controls and the usage history, on the real control plane."""

import base64
import csv
import json
import subprocess
import time
from contextlib import ExitStack
from datetime import datetime

import pytest

from app.model import names
from app.sandbox import build
from tests.e2e.harness.pair import Pair, lease_holder
from tests.e2e.harness.usher import USHER, queue, queues_file
from tests.e2e.harness.waiting import eventually

STORE = ("ConfigMap", "usher-usage", "default")


def remembering(*queues):
    document = queues_file(*queues)
    document["partitions"][0]["queues"][0]["properties"] = {"fairshare.halflife": "1h"}
    return document


def rows(usher):
    return {row["name"]: row for row in usher.get("/usher/v1/queues")["children"]}


def reload(usher, *queues):
    def reloads():
        return [line for line in usher.http.get("/metrics").text.splitlines() if 'result="applied"' in line]

    before = reloads()
    usher.write_queues(queues_file(*queues))
    eventually(lambda: reloads() != before, what="the reload")


def own_core_seconds(pod):
    """From the times that its kubelet wrote."""
    [ready] = [each for each in pod["status"]["conditions"] if each["type"] == "Ready"]
    start, end = map(datetime.fromisoformat, (pod["status"]["startTime"], ready["lastTransitionTime"]))
    return (end - start).total_seconds() * int(pod["spec"]["containers"][0]["resources"]["requests"]["cpu"])


def assert_totals(cluster, usher, pods):
    def agree():
        found = {
            row["queue"]: row["hours"]["cpu"] * 3600
            for row in usher.get("/usher/v1/usage", by="queue")["rows"]
        }
        assert found == pytest.approx(expected, rel=0.01)
        return True

    expected = {f"root.{leaf}": own_core_seconds(cluster.pod(pod)) for leaf, pod in pods.items()}
    eventually(agree)


def test_usage_and_fair_order_survive_a_crash_and_a_shutdown(cluster):
    cluster.add_node("n", cpu=4)
    usher = cluster.start_usher(remembering(queue("a"), queue("b"), queue("c"), queue("gate")))
    eventually(lambda: cluster.client.find(*STORE))
    time.sleep(1)  # a start time is rounded down, and nothing counts from before the history began
    cluster.wait_running(cluster.add_pod("a", cpu=3, queue="root.a"), cluster.add_pod("c", queue="root.c"))
    time.sleep(2)
    usher.kill()
    cluster.finish("c")
    usher.start()
    cluster.finish("a")
    cluster.wait_running(cluster.add_pod("gate", cpu=4, queue="root.gate"))
    assert usher.stop() == 0
    for name in "ab":  # with no past, the first name would win
        cluster.add_pod(f"next-{name}", cpu=4, queue=f"root.{name}", app=name)
    time.sleep(1)
    cluster.finish("gate")
    usher.start()

    cluster.wait_bound("next-b")
    assert rows(usher)["a"]["decayedShare"] > 0
    cluster.delete("next-a")
    cluster.wait_running("next-b")
    time.sleep(1)
    cluster.finish("next-b")
    assert_totals(cluster, usher, {"a": "a", "b": "next-b", "c": "c", "gate": "gate"})

    def command(*arguments):
        return subprocess.run(
            [USHER, "usage", "--url", usher.api_url, *arguments], capture_output=True, check=True
        ).stdout

    table = list(csv.DictReader(command("-o", "csv", "--by", "queue").decode("utf-8-sig").splitlines()))
    assert [row["queue"] for row in table] == ["root.a", "root.b", "root.c", "root.gate"]
    assert json.loads(command("-o", "json", "--month", "2020-01"))["rows"] == []
    assert command("--by", "user").decode().split()[-6::3] == ["nobody", "Total"]


def test_the_standby_carries_the_history_on(cluster):
    cluster.scheduler.stop()
    cluster.add_node("n", cpu=4)
    with ExitStack() as stack:
        pairs = [stack.enter_context(Pair(cluster.plane, name, remembering(queue("a")))) for name in "xy"]
        leader, standby = pairs
        cluster.ushers += [leader.revive().usher, standby.usher]
        cluster.wait_running(cluster.add_pod("first", cpu=2, queue="root.a"))
        time.sleep(2)
        cluster.finish("first")
        earned = own_core_seconds(cluster.pod("first"))
        cluster.wait_running(cluster.add_pod("a", queue="root.a"))
        eventually(lambda: leader.usher.get("/usher/v1/usage")["total"])
        leader.usher.stop()
        cluster.delete("first")  # so only the stored history can tell the standby of it
        leader.scheduler.stop()
        standby.revive()
        eventually(lambda: lease_holder(cluster.client) == "y" and standby.usher.is_ready())
        cluster.finish("a")
        earned += own_core_seconds(cluster.pod("a"))

        def stored():
            report = standby.usher.get("/usher/v1/usage")
            assert report["total"]["cpu"] * 3600 == pytest.approx(earned, rel=0.01)
            return report["savedAt"]

        eventually(stored)
        assert rows(standby.usher)["a"]["decayedShare"] > 0


@pytest.mark.parametrize(("version", "words"), [("1", "it is damaged"), ("2", "it has version 2")])
def test_a_history_that_cannot_be_read_is_kept_and_stops_nothing(cluster, version, words):
    content = {
        "data": {"version": version},
        "binaryData": {"history.jsonl.gz": base64.b64encode(b"?").decode()},
    }
    before = cluster.create(build.manifest(*STORE, **content))
    cluster.add_node("n")
    usher = cluster.start_usher(queues_file(queue("a")))
    cluster.wait_bound(cluster.add_pod("p", queue="root.a"))

    assert words in usher.get("/usher/v1/usage")["problem"]
    assert any(words in problem for problem in usher.get("/usher/v1/overview")["problems"])
    eventually(lambda: any(words in event["message"] for event in cluster.client.items("Event", "default")))
    assert usher.stop() == 0
    assert cluster.client.get(*STORE) == before


def test_pause_reorder_close_and_remove(cluster):
    def leaf(state):
        return queue("a", max=1, properties={"queue.state": state, "priority.annotation": "enabled"})

    cluster.add_node("n")
    usher = cluster.start_usher(queues_file(leaf("paused"), queue("default")))
    for name in ("first", "second", "urgent"):
        cluster.wait_explained(cluster.add_pod(name, queue="root.a", app=name), "root.a is paused")
    assert rows(usher)["a"]["state"] == "paused"
    cluster.client.patch("Pod", "urgent", {"metadata": {"annotations": {names.PRIORITY: "10"}}}, "default")
    eventually(lambda: usher.get("/usher/v1/explain/default/urgent")["line"]["position"] == 1)

    time.sleep(1)  # creation times are whole seconds
    reload(usher, leaf("closed"), queue("default"))
    cluster.wait_bound("urgent")
    cluster.wait_explained(cluster.add_pod("late", queue="root.a", app="late"), "root.a is closed")
    assert usher.stop() == 0
    cluster.finish("urgent")
    usher.start()
    cluster.wait_bound("first")
    assert usher.get("/usher/v1/explain/default/late")["reason"] == "QueueClosed"

    reload(usher, queue("default"))
    cluster.wait_bound("second", "late")
    [event] = eventually(lambda: cluster.events("second", "QueueRemoved"))
    assert "root.default" in event["message"]
