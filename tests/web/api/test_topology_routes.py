import pytest

from tests.core.topology.racks import BLOCK, IN_RACK, RACK, job
from tests.core.world import queue
from tests.web.api.served import Served


@pytest.fixture(scope="module")
def world():
    world = Served(queue("a"), topology=[BLOCK, RACK])
    for name, block, rack in [("a", "b1", "r1"), ("b", "b1", "r1"), ("c", "b1", "r2"), ("d", "b0", "r1")]:
        world.node(name, 8, labels={BLOCK: block, RACK: rack}, unschedulable=name == "c")
    world.node("bare").pod("running", 1, "a", node_name="a")
    world.daemon("agent", "d", node_name="d")
    job(world, 2, IN_RACK)
    return world.run(5)


def test_the_levels_count_their_domains_and_the_nodes_in_none(world):
    assert world.own("topology")["levels"] == [
        {"label": BLOCK, "domains": 2, "unlabelledNodes": 1},
        {"label": RACK, "domains": 3, "unlabelledNodes": 1},
    ]
    metrics = world.request("/metrics").text
    assert f'usher_topology_domains{{level="{RACK}"}} 3' in metrics
    assert f'usher_topology_unlabelled_nodes{{level="{RACK}"}} 1' in metrics


def test_domains_come_as_a_tree_with_how_full_they_are(world):
    rows = [
        (
            "/".join(row["path"]),
            row["nodes"],
            row["schedulableNodes"],
            row["idleNodes"],
            *(row[field].get("cpu", 0) // 1000 for field in ("capacity", "used", "reserved")),
        )
        for row in world.own("domains")["items"]
    ]
    assert rows == [
        ("b0", 1, 1, 1, 8, 1, 0),
        ("b0/r1", 1, 1, 1, 8, 1, 0),
        ("b1", 3, 2, 1, 24, 1, 16),
        ("b1/r1", 2, 2, 1, 16, 1, 16),
        ("b1/r2", 1, 0, 0, 8, 0, 0),
    ]


def test_domains_can_be_narrowed(world):
    assert [row["name"] for row in world.own("domains", level=RACK, search="B1")["items"]] == ["r1", "r2"]
    assert world.request("/usher/v1/domains?level=shelf").status_code == 404


def test_a_partition_without_levels_has_no_domains():
    world = Served(queue("a")).node("n", labels={RACK: "r"})
    assert (world.own("topology"), world.own("domains")["total"]) == ({"levels": []}, 0)
