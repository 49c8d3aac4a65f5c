"""Whatever a file holds, the simulator gives a report or one plain message."""

import copy
import json
import random

import orjson
import pytest

from app.sandbox import build
from app.simulator.inputs.files import InputError
from app.simulator.inputs.loading import load_scenario
from app.simulator.reports.page import as_page
from app.simulator.reports.tables import as_text
from app.simulator.simulation import Simulation
from tests.e2e.harness.gangs import recipe
from tests.e2e.harness.operators import VOLCANO, resource
from tests.simulator.builders import timing
from tests.simulator.test_snapshot import VERSION_1

ROUNDS = 150
WORDS = (
    "",
    " ",
    "0",
    "-1",
    "3",
    "1e400",
    "9" * 30,
    "nan",
    "true",
    "hard",
    "forever",
    "1h",
    "50%",
    "a=b",
    "x/y",
)
WORDS += (
    "2026-01-01",
    "9999-12-31T00:00:00Z",
    "1-00:00:00",
    "1.5Gi",
    "\x00",
    '"',
    "\n",
    "é",
    "root",
    "{",
    "[",
)
VALUES = (*WORDS, None, True, 0, -1, 2, 0.5, 1e300, 2**63, [], [1], [{}], {}, {"a": {}})

ROW = {"arrival": 0, "duration": 5, "queue": "root.a", "pods": 2, "parallelism": 2, "gang": "soft", "cpu": 1}
ROW |= {"run_time": 9}
ROW |= {"gang_timeout": 9, "priority": 1, "grace": 1, "memory": "1Gi", "node_selector": "", "namespace": "n"}
MANIFESTS = [
    build.node("n", taints=[build.taint("k", effect="PreferNoSchedule")]),
    build.namespace("default", annotations={"yunikorn.apache.org/namespace.quota": '{"cpu": "2"}'}),
    build.priority_class("high", 5),
    build.disruption_budget("b", {"workload": "d"}, maxUnavailable=1),
    build.pod("p", node="n", priorityClassName="high", annotations=timing(0, 5)),
    build.job("j", 2, annotations=timing(1, 5)),
    build.daemon_set("d", host_port=80),
    *json.loads(json.dumps([recipe("jobset"), recipe("leaderworkerset")])),
    resource(VOLCANO, "PodGroup", "g", minMember=2, minTaskMember={"a": 1}),
    build.job("v", 2, annotations={"scheduling.k8s.io/group-name": "g"}),
]


def mutated(document, chance):
    """One value somewhere in it is replaced or removed."""
    document = copy.deepcopy(document)
    holders = [document]
    for holder in holders:
        items = holder.values() if isinstance(holder, dict) else holder
        holders += [item for item in items if item and isinstance(item, dict | list)]
    holder = chance.choice(holders)
    key = chance.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
    if chance.random() < 0.1:
        del holder[key]
    else:
        holder[key] = chance.choice(VALUES)
    return document


def spliced(text, chance):
    at = chance.randrange(len(text))
    return text[:at] + chance.choice(WORDS) + text[at + chance.randrange(4) :]


def lines(documents):
    return "\n".join(map(json.dumps, documents))


CSV = "\n".join([",".join(ROW), *[",".join(map(str, ROW.values()))] * 4])
SWF = "; Version: 2.2\n" + "1 0 -1 5 6 -1 -1 6 9 -1 1 1 1 -1 1 -1 -1 -1\n" * 3
FILES = {
    "swf": ("traces", lambda chance: spliced(SWF, chance)),
    "csv": ("traces", lambda chance: spliced(CSV, chance)),
    "json-lines": ("traces", lambda chance: lines(mutated([dict(ROW), dict(ROW)], chance))),
    "json-manifests": ("workloads", lambda chance: json.dumps(mutated(MANIFESTS, chance))),
    "yaml-manifests": (
        "workloads",
        lambda chance: spliced("\n---\n".join(map(json.dumps, MANIFESTS)), chance),
    ),
    "snapshot": (
        "snapshot",
        lambda chance: lines(mutated([*map(json.loads, VERSION_1.splitlines())], chance)),
    ),
}


@pytest.mark.parametrize("kind", FILES)
def test_a_damaged_file_never_crashes(save, kind):
    option, damage = FILES[kind]
    refused = 0
    for seed in range(ROUNDS):
        path = save(damage(random.Random(seed)))
        given = {option: path if option == "snapshot" else [path]}
        try:
            scenario = load_scenario(nodes=["1:cpu=4,memory=4Gi"], **given)
        except InputError as error:
            assert str(error).startswith((path, "there are no pods")), seed
            refused += 1
        else:
            result = Simulation(scenario).run(until=60)
            assert as_text(result) and as_page(result) and orjson.dumps(result)
    assert 0 < refused < ROUNDS
