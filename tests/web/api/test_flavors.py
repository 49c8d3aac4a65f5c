"""A flavor is one more resource in REST and in the metrics."""

import pytest

from tests.core.flavored import FLAVORS, GPU, H100, T4, gpu_node, gpu_pods
from tests.core.world import queue
from tests.web.api.served import P, Served


@pytest.fixture
def served():
    served = Served(queue("a", max={H100: 1}), flavors=FLAVORS)
    for name in ("h100-0", "t4-0"):
        gpu_node(served, name)
    gpu_pods(served, "p", 4, "a")
    gpu_pods(served, "picky", 1, "a", model="h100")
    return served.settle()


def flavored(amounts):
    return [amounts.get(name, 0) for name in (GPU, H100, T4)]


def test_the_overview_adds_up(served):
    overview = served.own("overview")
    figures = [flavored(overview[key]) for key in ("capacity", "usable", "used", "allocated", "pending")]
    assert figures == [[4, 2, 2], [4, 2, 2], [3, 1, 2], [3, 1, 2], [2, 1, 0]]


def test_queues_and_nodes(served):
    assert flavored(served.get(f"{P}/queue/root.a")["allocatedResource"]) == [3, 1, 2]
    assert [node["flavors"] for node in served.own("nodes")["items"]] == [[H100], [T4]]


def test_the_explanation_has_a_remedy_for_each_flavor(served):
    remedies = " ".join(served.own("explain/default/p3")["remedies"])
    assert "Free room on 1 node" in remedies
    # `picky` goes first.
    assert f"Raise the max of queue root.a to {H100} 3. That also covers 1 pod that goes first." in remedies


def test_metrics(served):
    lines = [line for line in served.request("/metrics").text.splitlines() if 'queue="root.a"' in line]
    allocated = [line for line in lines if T4 in line and 'state="allocated"' in line]
    assert [float(line.split()[-1]) for line in allocated] == [2]
