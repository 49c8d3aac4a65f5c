import json

import pytest

from app.kube.decode import decode_pod
from app.model import names
from app.model.constraints import Toleration
from app.model.gang import MAX_GROUPS, MAX_MEMBERS, GangFault
from tests.kube.decode.samples import a_group, a_pod


def declared(groups, parameters=""):
    written = groups if isinstance(groups, str) else json.dumps(groups)
    return decode_pod(
        a_pod(annotations={names.TASK_GROUPS: written, names.GANG_PARAMETERS: parameters})
    ).gang.spec


@pytest.mark.parametrize("written", ["", "[]", " [ ]\r\n", "null"])
def test_an_empty_list_is_no_gang(written):
    assert declared(written) is None


def test_a_comparing_toleration_is_planned_with_and_copied_to_placeholders():
    written = [{"key": "sla", "operator": "Gt", "value": "900"}]
    (group,) = declared([a_group(tolerations=written)]).groups
    assert group.constraints.node_rules.tolerations == (Toleration("sla", "Gt", "900"),)
    assert group.template["tolerations"] == written


def test_keys_are_case_blind_and_vcore_is_cpu():
    (group,) = declared(
        [{"NAME": "g", "minmember": 3, "MinResource": {"vcore": 0.5, "gpu": 0}, "x": 1}]
    ).groups
    assert (group.name, group.min_member, group.request) == ("g", 3, {"cpu": 500, "pods": 1})
    assert group.template["minResource"] == {"cpu": "0.5", "gpu": "0"}


@pytest.mark.parametrize(
    ("groups", "problem"),
    [
        ('[{"name": "a"', "it is not JSON"),
        (a_group(), "must be a JSON list"),
        ([3], "group 1: it must be an object"),
        ([a_group(), a_group(name="")], "group 2: name is missing"),
        ([a_group(minMember=-1)], "minMember must be a whole number, not -1"),
        ([a_group(minMember=True)], "minMember must be"),
        ([a_group(minMember="2")], "minMember must be"),
        ([a_group(minResource=None)], "minResource is missing"),
        ([a_group(minResource={"cpu": "lots"})], "minResource cpu: 'lots' is not a quantity"),
        ([a_group(minResource={"cpu": "-1"})], "is negative"),
        ([a_group(minResource={"pods": 1})], "must not name pods"),
        ([a_group(minResource={"cpu": 1, "vcore": 1})], "both cpu and vcore"),
        ([a_group(minResource={"memory": "7Ei"})], "the total of memory is too large"),
        ([a_group(), a_group(minMember=5)], "two groups are named 'workers'"),
        ([a_group(tolerations={})], "tolerations must be a list"),
        ([a_group(affinity={"x": json.loads("[" * 300 + "]" * 300)})], "nested too deeply"),
    ],
)
def test_a_fault_is_named(groups, problem):
    fault = declared(groups)
    assert problem in fault.problem
    assert not fault.past_limit


def test_limits():
    groups = [a_group(name=str(n), minMember=MAX_MEMBERS // MAX_GROUPS) for n in range(MAX_GROUPS)]
    assert len(declared(groups).groups) == MAX_GROUPS
    assert declared([*groups, a_group()]) == GangFault("it has 101 groups, and the limit is 100", True)
    assert declared([a_group(minMember=MAX_MEMBERS), a_group(name="b")]) == GangFault(
        "it has 10002 members, and the limit is 10000", True
    )


@pytest.mark.parametrize(
    ("parameters", "timeout", "hard"),
    [
        ("", 900, False),
        ("placeholderTimeoutInSeconds=30  junk a=b=c gangSchedulingStyle=Hard\r\n", 30, True),
        ("placeholderTimeoutInSeconds=0 gangSchedulingStyle=hard", 900, False),
        ("placeholderTimeoutInSeconds=-5", 900, False),
        ("placeholderTimeoutInSeconds=nan", 900, False),
        ("placeholderTimeoutInSeconds=" + "9" * 400, 900, False),
    ],
)
def test_parameters(parameters, timeout, hard):
    spec = declared([a_group()], parameters)
    assert (spec.timeout, spec.hard) == (timeout, hard)


@pytest.mark.parametrize(
    ("mark", "group", "expected"), [("true", "g", True), ("no", "g", False), ("true", "", False)]
)
def test_a_placeholder_needs_the_mark_and_a_group(mark, group, expected):
    pod = a_pod(annotations={names.PLACEHOLDER: mark, names.TASK_GROUP_NAME: group})
    assert decode_pod(pod).gang.placeholder is expected


def test_parameters_that_are_not_understood_are_kept_for_a_warning():
    assert declared([a_group()], "gangSchedulingStyle=Hard placeholderTimeoutInSeconds=5").ignored == ""
    written = "gangSchedulingStyle=hard placeholderTimeoutInSeconds=5m"
    assert declared([a_group()], written).ignored == written
