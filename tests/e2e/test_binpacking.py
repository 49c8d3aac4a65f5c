"""`binpacking` beside a real scheduler, which offers a sample of the nodes and would rather spread."""

from tests.core.flavored import GPU
from tests.e2e.harness.usher import queue, queues_file
from tests.e2e.harness.waiting import eventually

QUEUES = queues_file(queue("a"), nodesortpolicy={"type": "binpacking"})
ZONE_B = {"matchExpressions": [{"key": "zone", "operator": "In", "values": ["b"]}]}
PREFERS_B = {
    "nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": ZONE_B}]}
}


def test_the_best_node_is_used_whatever_the_sample(cluster):
    """Each sample has 100 of the 250 nodes, and starts where the last one ended."""
    usher = cluster.start_usher(QUEUES)
    for zone in "ab":
        cluster.add_nodes(125, 64, prefix=zone, resources={GPU: 8}, labels={"zone": zone})
    cluster.add_pod("fullest", node="a-77", resources={GPU: 3})
    cluster.add_pod("fullest-of-b", node="b-33", resources={GPU: 2})
    eventually(lambda: len(usher.get("nodes")) == 250)

    options = {"queue": "root.a", "app": "a", "resources": {GPU: 1}}
    cluster.add_pods("choosy", 4, affinity=PREFERS_B, **options)
    assert set(cluster.wait_bound_count(4, "choosy", settle=0).values()) == {"b-33"}
    cluster.add_pods("plain", 7, **options)
    assert sorted(cluster.wait_bound_count(7, "plain", settle=0).values()) == ["a-77"] * 5 + ["b-33"] * 2
