"""The properties for fairness over time and the operator's controls, and the priority annotation."""

import json

import pytest

from app.config.loading import load_document
from app.kube.decode import decode_pod
from app.model import names
from app.sandbox import build
from tests.simulator.builders import queue, queues


def loaded(key, value):
    """The warnings, and the properties of a parent that has the key and of its child."""
    configuration = load_document(json.dumps(queues(queue("p", queue("a"), properties={key: value}))))
    [parent] = configuration.partition.root.children
    return configuration.warnings, parent.allowance.properties, parent.children[0].allowance.properties


@pytest.mark.parametrize(
    ("key", "value", "field", "own", "inherited"),
    [
        ("fairshare.halflife", "1d12h", "halflife", 129_600, 129_600),
        ("fairshare.halflife", 0, "halflife", 0, 0),
        ("fairshare.weight", 3, "weight", 3, 1),
        ("fairshare.weight", " .5", "weight", 0.5, 1),
        ("queue.state", "Paused", "state", "paused", "paused"),
        ("priority.annotation", "enabled", "annotated_priorities", True, True),
    ],
)
def test_values_and_inheritance(key, value, field, own, inherited):
    warnings, parent, child = loaded(key, value)
    assert (list(warnings), getattr(parent, field), getattr(child, field)) == ([], own, inherited)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *(("fairshare.weight", value) for value in (0, -1, "nan", "inf", "1,5", "")),
        *(("fairshare.halflife", value) for value in (24, "-1h", "a week")),
        ("queue.state", "stopped"),
    ],
)
def test_a_bad_value_is_named_and_gives_the_default(key, value):
    [warning], parent, _ = loaded(key, value)
    assert key in str(warning)
    assert (parent.halflife, parent.weight, parent.state) == (0, 1, "open")


@pytest.mark.parametrize(("written", "priority"), [(" -5 ", -5), ("+7", 7), ("high", 0), ("9" * 11, 0)])
def test_the_priority_annotation(written, priority):
    facts = decode_pod(build.pod("p", annotations={names.PRIORITY: written}))
    assert (facts.leaf_priority, bool(facts.leaf_priority_fault)) == (priority, not priority)


def test_a_finished_pod_ended_with_its_last_container():
    stopped = [{"state": {"terminated": {"finishedAt": f"1970-01-01T00:0{minute}:00Z"}}} for minute in (3, 1)]
    unready = [{"type": "Ready", "status": "False", "lastTransitionTime": "1970-01-01T00:01:00Z"}]
    status = {"containerStatuses": stopped, "conditions": unready}
    pods = (build.pod("p") | {"status": status | {"phase": phase}} for phase in ("Running", "Failed"))
    assert [decode_pod(pod).ended for pod in pods] == [None, 180]
