"""Flavors in traces, in manifests and in a change of the queue file."""

from app.sandbox import build
from tests.core.flavored import FLAVORS, GPU, H100, T4
from tests.simulator.builders import queue, queues, timing, trace

NODES = [
    build.node(model, 16, resources={GPU: 4}, labels={"model": model}) for model in ("h100", "t4", "a10")
]
QUEUES = queues(queue("a", max={H100: 2}), flavors=FLAVORS)


def at_end(result):
    usage = result["queues"]["root.a"]["usage"]
    return [usage[name]["at_end"] if name in usage else 0 for name in (GPU, H100, T4)]


def test_a_trace_names_flavors_by_their_labels(simulate):
    jobs = trace("0,forever,root.a,8,1,1,model=h100|t4", extra="gpu,node_selector")
    result = simulate(NODES, queues=QUEUES, trace=jobs)
    assert at_end(result) == [6, 2, 4]
    assert (result["capacity"][H100], result["queues"]["root.a"]["waiting"]) == (4, 2)


def test_manifests(simulate):
    job = build.job("train", 3, queue="root.a", resources={GPU: 1})
    job["metadata"]["annotations"] = timing()
    assert at_end(simulate(NODES, queues=QUEUES, workload=[job])) == [3, 2, 1]


def test_priority_evicts_in_a_later_flavor(simulate):
    rows = ["0,forever,root.a,1,1,2,model=h100,20", "0,forever,root.a,1,1,4,model=t4,0"]
    rows += ["0,forever,root.b,1,1,2,model=h100,0", "10,forever,root.a,1,1,2,model=h100|t4,10"]
    both = queues(queue("a", max={H100: 2}), queue("b"), flavors=FLAVORS)
    result = simulate(NODES, queues=both, trace=trace(*rows, extra="gpu,node_selector,priority"))
    assert [result["queues"][name]["evicted"] for name in ("root.a", "root.b")] == [1, 0]
    assert at_end(result) == [4, 2, 2]


def test_new_flavors_charge_running_pods_and_evict_none(simulate):
    jobs = trace("0,forever,root.a,3,1,1,model=h100", extra="gpu,node_selector")
    outcome = simulate(NODES, queues=queues(queue("a")), trace=jobs, change_to=QUEUES, change_at="1m")
    assert (at_end(outcome["before"]), at_end(outcome["after"])) == ([3, 0, 0], [3, 3, 0])
    assert outcome["would_evict"] == []
