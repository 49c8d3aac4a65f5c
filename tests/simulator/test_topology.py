"""Racks in the simulator's three inputs: traces, manifests and snapshots."""

import json

import pytest

from app.model import names
from app.model.snapshot import encode
from app.sandbox import build
from tests.core.topology.racks import IN_RACK, LEVELS, RACK, job, racks
from tests.e2e.harness.gangs import declaring, group
from tests.e2e.harness.usher import queue, queues_file

QUEUES = queues_file(queue("a"), queue("b"), topology=LEVELS)
NODES = f"4:cpu=8,domain:{RACK}=2"


@pytest.mark.parametrize(("column", "completed"), [("required_topology", 2), ("preferred_topology", 5)])
def test_a_trace_asks_for_racks(simulate, column, completed):
    rows = f"arrival,duration,cpu,queue,pods,gang,{column}\n"
    rows += "".join(f"0,10,8,root.a,{size},hard,{RACK}\n" for size in (3, 2))
    assert simulate(NODES, queues=QUEUES, trace=rows)["queues"]["root.a"]["completed"] == completed


def test_a_manifest_is_told_of_the_closest_rack(simulate):
    annotations = declaring(group("w", 3, 8), style="Wait") | {names.REQUIRED_TOPOLOGY: RACK}
    manifest = build.job("train", 3, cpu=8, queue="root.a", app="train", annotations=annotations)
    [unstarted] = simulate(NODES, queues=QUEUES, workload=[manifest], until="1m")["unstarted"]
    assert "rack rack-0 has 2 of 3" in unstarted["reason"]


def test_a_snapshot_keeps_a_gang_waiting_for_its_rack(simulate):
    world = racks([2, 2])
    job(world, 3, IN_RACK)
    taken = b"".join(map(encode, world.run(1).engine.view.snapshot(json.dumps(QUEUES), 1.8e9)))
    assert "rack r0 has 2 of 3" in simulate(None, snapshot=taken, until="1m")["unstarted"][0]["reason"]


def test_a_domain_needs_a_size(usher):
    ran = usher("--nodes", f"4:cpu=8,domain:{RACK}=r1", "--trace", "none")
    assert "takes the number of nodes in each domain" in ran.stderr
