"""The simulator against the real control plane."""

import json

from typer.testing import CliRunner

from app.cli.main import cli
from app.model import names
from app.sandbox import build
from app.simulator.inputs.loading import load_scenario
from app.simulator.inputs.manifests import ARRIVAL, DURATION
from app.simulator.simulation import Simulation
from tests.e2e.harness.usher import queue, queues_file
from tests.e2e.harness.waiting import consistently, eventually

STEP = 10  # simulated seconds
GANG = {
    names.TASK_GROUPS: json.dumps([{"name": "all", "minMember": 3, "minResource": {"cpu": "1"}}]),
    names.TASK_GROUP_NAME: "all",
}


def pod(name, cpu, leaf, **options):
    return build.pod(name, cpu, queue=f"root.{leaf}", **{"app": name, **options})


# Pods to create, or the name of one that finishes.
STEPS = [
    [pod("a1", 2, "a")],
    [pod("a2", 1, "a")],
    [pod("a3", 1, "a")],  # over a's max
    [pod("b1", 3, "b")],
    [pod("b2", 2, "b")],  # fills the cluster
    [pod("b3", 2, "b"), pod("lost", 1, "nowhere")],
    "a1",  # a has the smaller share, so a3 goes before b3
    [pod(f"g{index}", 1, "c", app="gang", annotations=dict(GANG)) for index in range(3)],  # room for one
    "b1",  # the gang goes before b3
    "a2",
]


def test_it_admits_the_same_pods_to_the_same_nodes_as_the_real_control_plane(cluster, tmp_path):
    queues = queues_file(queue("a", max=3, guaranteed=3), queue("b"), queue("c", guaranteed=3))
    queues["partitions"][0]["preemption"] = {"enabled": False}
    nodes = [build.node("small", 3), build.node("large", 5)]
    expected = simulated_placements(tmp_path, queues, nodes)
    assert [sorted(step) for step in expected[6:]] == [
        ["a2", "a3", "b1", "b2"],
        ["a2", "a3", "b1", "b2"],
        ["a2", "a3", "b2", "g0", "g1", "g2"],
        ["a3", "b2", "g0", "g1", "g2"],
    ]

    for node in nodes:
        cluster.create(node)
    usher = cluster.start_usher(queues)
    live = set()
    for step, placements in zip(STEPS, expected, strict=True):
        if isinstance(step, str):
            cluster.finish(step)
            live.remove(step)
        else:
            live.update(cluster.create(manifest)["metadata"]["name"] for manifest in step)

        def agrees(placements=placements):
            assert {name: node for name, node in cluster.bound("").items() if name in live} == placements
            return snapshot_pods(usher) == live

        eventually(agrees)
    consistently(agrees)


def simulated_placements(directory, queues, nodes):
    """Who is on which node after each step."""
    manifests = list(nodes)
    for index, step in enumerate(STEPS):
        for manifest in json.loads(json.dumps(step)) if isinstance(step, list) else ():
            metadata = manifest["metadata"]
            times = metadata.setdefault("annotations", {})
            times[ARRIVAL] = str(index * STEP)
            if metadata["name"] in STEPS:
                times[DURATION] = str((STEPS.index(metadata["name"]) - index) * STEP)
            manifests.append(manifest)
    (directory / "queues.json").write_text(json.dumps(queues))
    (directory / "all.json").write_text(json.dumps(manifests))
    scenario = load_scenario(queues=f"{directory}/queues.json", workloads=[f"{directory}/all.json"])
    placements = []
    for index in range(len(STEPS)):
        simulation = Simulation(scenario)
        simulation.run(until=(index + 1) * STEP - 1)
        pods = simulation.cluster.pods.values()
        placements.append({each.name: each.node_name for each in pods if each.node_name})
    return placements


def snapshot_pods(usher):
    records = map(json.loads, usher.http.get("/usher/v1/snapshot").text.splitlines())
    return {record["pod"]["name"] for record in records if "pod" in record}


def test_a_snapshot_foretells_whom_a_change_evicts(cluster, tmp_path):
    cluster.add_node("n", cpu=4)
    usher = cluster.start_usher(queues_file(queue("a"), queue("b")))
    for index in range(4):
        cluster.wait_bound(cluster.add_pod(f"a{index}", queue="root.a", app="a"))
    cluster.add_pod("b", cpu=2, queue="root.b", app="b")
    eventually(lambda: "b" in snapshot_pods(usher))
    changed = queues_file(queue("a"), queue("b", guaranteed=2, properties={"preemption.delay": "1s"}))
    (tmp_path / "changed.json").write_text(json.dumps(changed))
    (tmp_path / "snapshot").write_bytes(usher.http.get("/usher/v1/snapshot").content)

    options = ["--snapshot", f"{tmp_path}/snapshot", "--change-to", f"{tmp_path}/changed.json", "-o", "json"]
    ran = CliRunner().invoke(cli, ["simulate", *options], catch_exceptions=False)
    foretold = {victim["pod"].removeprefix("default/") for victim in json.loads(ran.stdout)["would_evict"]}
    assert len(foretold) == 2

    usher.write_queues(changed)
    cluster.wait_bound("b")
    assert set(cluster.bound("a")) == {"a0", "a1", "a2", "a3"} - foretold
