"""Quota for each type of GPU, beside the real scheduler."""

import json
from collections import Counter

from app.model import names
from tests.core.flavored import FLAVORS, GPU, H100, T4
from tests.e2e.harness.usher import queue, queues_file
from tests.e2e.harness.waiting import consistently, eventually

ONE_GPU = {"cpu": "100m", "resources": {GPU: 1}}
PREFERS_H100 = {
    "nodeAffinity": {
        "preferredDuringSchedulingIgnoredDuringExecution": [
            {
                "weight": 100,
                "preference": {"matchExpressions": [{"key": "model", "operator": "In", "values": ["h100"]}]},
            }
        ]
    }
}


def start(cluster, *queues):
    """Two nodes of each model, with two GPUs each."""
    usher = cluster.start_usher(queues_file(*queues, flavors=FLAVORS))
    for model in ("h100", "t4"):
        cluster.add_nodes(2, prefix=model, resources={GPU: 2}, labels={"model": model})
    eventually(lambda: len(usher.get("nodes")) == 4)
    return usher


def models(bound):
    return Counter(node.partition("-")[0] for node in bound.values())


def used(usher, name):
    amounts = usher.get(f"queue/root.{name}").get("allocatedResource", {})
    return {flavor: amounts[flavor] for flavor in (H100, T4) if flavor in amounts}


def test_maxima_hold_through_preferences_a_restart_and_a_relabelling(cluster):
    usher = start(cluster, queue("a", max={H100: 1}), queue("none", max={H100: 0, T4: 0}))
    refused = cluster.add_pod("refused", queue="root.none", app="refused", **ONE_GPU)
    cluster.add_pods("a", 7, queue="root.a", app="a", affinity=PREFERS_H100, **ONE_GPU)
    assert models(cluster.wait_bound_count(5)) == {"h100": 1, "t4": 4}
    cluster.wait_explained(refused, f"has a max of {H100} 0", f"has a max of {T4} 0")

    usher.restart()
    assert used(usher, "a") == {H100: 1, T4: 4}
    cluster.client.patch("Node", "t4-0", {"metadata": {"labels": {"model": "h100"}}})
    eventually(lambda: used(usher, "a") == {H100: 3, T4: 2})
    consistently(lambda: len(cluster.bound()) == 5, 1)


def test_a_gang_gets_one_flavor(cluster):
    start(cluster, queue("a", max={H100: 2}))
    groups = [{"name": "w", "minMember": 3, "minResource": {"cpu": "100m", GPU: "1"}}]
    marks = {names.TASK_GROUPS: json.dumps(groups), names.TASK_GROUP_NAME: "w"}
    member = {"queue": "root.a", "app": "g", "annotations": marks, **ONE_GPU}
    cluster.wait_bound(cluster.add_pod("first", **member))
    cluster.wait_bound(*cluster.add_pods("late", 2, **member))
    assert models(cluster.bound("first") | cluster.bound("late")) == {"t4": 3}


def test_a_queue_owed_h100s_evicts_only_on_h100_nodes(cluster):
    owed = queue("a", guaranteed={H100: 2}, properties={"preemption.delay": "1s"})
    start(cluster, owed, queue("b"))
    cluster.add_pods("b", 8, queue="root.b", app="b", **ONE_GPU)
    cluster.wait_bound_count(8, settle=0)
    cluster.add_pods("a", 3, queue="root.a", app="a", **ONE_GPU)
    assert models(cluster.wait_bound_count(2, "a", settle=2)) == {"h100": 2}
    assert models(cluster.bound("b")) == {"h100": 2, "t4": 4}
