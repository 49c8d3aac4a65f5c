"""Schemathesis against the served description, briefly and with a fixed seed."""

import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings, strategies
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from tests.web.api.served import busy_cluster

KNOWN = {
    "partition": "default",
    "queue": "root.org.ml",
    "application": "train",
    "state": "active",
    "node": "a",
}
KNOWN |= {"user": "ann", "group": "staff", "namespace": "default", "pod": "train3"}
CHECKS = (
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
)

schema = schemathesis.openapi.from_asgi("/openapi.json", busy_cluster().api).exclude(
    path="/ws/v1/events/stream"
)
OPERATIONS = {result.ok().label: result.ok() for result in schema.get_all_operations()}


@pytest.mark.parametrize("label", OPERATIONS)
def test_a_reply_about_known_things_matches_the_description(label):
    operation = OPERATIONS[label]
    case = operation.Case(path_parameters={name: KNOWN[name] for name in KNOWN if f"{{{name}}}" in label})
    response = case.call_and_validate(checks=CHECKS, allow_redirects=False)
    assert response.status_code in (200, 301)


@pytest.mark.parametrize(
    "label", [label for label in OPERATIONS if "{" in label or OPERATIONS[label].query or "POST" in label]
)
def test_generated_requests_get_described_replies(label):
    modes = (OPERATIONS[label].as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode)

    @given(strategies.one_of(*modes), strategies.booleans())
    @settings(
        max_examples=15,
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    def ask(case, in_the_real_partition):
        if in_the_real_partition and "{partition}" in label:
            case.path_parameters["partition"] = "default"
        case.call_and_validate(checks=CHECKS)

    ask()
