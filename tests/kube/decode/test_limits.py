"""Each limit on a pod, at its edge, and what is kept of a pod that is past it."""

import pytest

from app.kube.decode import decode_budget, decode_daemon_set, decode_pod
from app.model import names, snapshot
from app.model import pod_limits as limits
from app.model.advice import remedies
from app.model.gang import GangSpec
from app.model.refusals import PastLimit
from app.model.wording import describe
from app.sandbox import build
from app.simulator.inputs.snapshots import _decode
from tests.bench import odd_pods
from tests.bench.odd_pods import odd_pod

WAYS = [
    (odd_pods.affinity_terms, limits.POD_TERMS),
    (odd_pods.anti_affinity_terms, limits.POD_TERMS),
    (odd_pods.spread_constraints, limits.SPREADS),
    (odd_pods.selector_requirements, limits.POD_REQUIREMENTS),
    (odd_pods.selector_values, limits.POD_VALUES),
    (odd_pods.namespaces, limits.POD_VALUES),
    (odd_pods.node_terms, limits.NODE_REQUIREMENTS),
    (odd_pods.node_values, limits.NODE_VALUES),
    (odd_pods.tolerations, limits.TOLERATIONS),
    (odd_pods.host_ports, limits.HOST_PORTS),
    (odd_pods.claims, limits.CLAIMS),
    (odd_pods.labels, limits.LABELS),
    (odd_pods.resource_names, limits.RESOURCE_NAMES),
    (odd_pods.user_groups, limits.USER_GROUPS),
]


def decoded(make, size, **options):
    return decode_pod(odd_pod("p", **make(size, "m"), **options))


@pytest.mark.parametrize(("make", "limit"), WAYS)
def test_a_limit_holds_at_its_edge_and_the_benchmark_tries_that_size(make, limit):
    assert decoded(make, limit.most).past_limit is None
    assert decoded(make, limit.most + 1).past_limit == PastLimit(limit.what, limit.most + 1, limit.most)
    assert odd_pods.SIZES[make] == limit.most


def test_the_refusal_gives_the_figures_and_the_remedy():
    refusal = decoded(odd_pods.tolerations, 101).past_limit
    assert describe(refusal) == "it has 101 tolerations, and the limit is 100"
    assert remedies(refusal) == ["Submit the pod again with at most 100 tolerations."]


def test_only_the_part_that_is_too_large_is_left_out():
    pod = decoded(odd_pods.tolerations, 101, host_port=80, **odd_pods.anti_affinity_terms(1, "m"))
    assert [len(pod.constraints.anti_affinity), len(pod.constraints.host_ports)] == [1, 1]
    pod = decoded(odd_pods.anti_affinity_terms, 21, nodeSelector={"disk": "ssd"})
    assert pod.constraints.anti_affinity == ()
    assert not pod.constraints.node_rules.selector.matches({})


def test_a_pod_past_a_limit_keeps_its_queue_and_its_whole_request():
    manifest = odd_pod("p", **odd_pods.resource_names(1000, "m"))
    manifest["metadata"]["labels"] = {f"a-{i}": "x" for i in range(1000)} | manifest["metadata"]["labels"]
    pod = decode_pod(manifest)
    assert (pod.submission.queue, pod.labels[names.APP_ID], len(pod.request)) == ("root.odd", "p", 1000)
    assert len(pod.labels) == limits.LABELS.most + 2


def test_a_task_group_has_the_limits_of_a_pod():
    assert isinstance(decoded(odd_pods.task_group_terms, 20).gang.spec, GangSpec)
    fault = decoded(odd_pods.task_group_terms, 21).gang.spec
    assert fault.past_limit
    assert fault.problem.startswith("group 1: it has 21 required pod affinity")


@pytest.mark.parametrize("decode", [decode_budget, decode_daemon_set])
@pytest.mark.parametrize(("size", "is_read"), [(100, True), (101, False)])
def test_another_objects_selector_past_the_limit_selects_nothing(decode, size, is_read):
    spec = {"selector": {"matchLabels": {f"key-{i}": "x" for i in range(size)}}}
    assert (decode(build.manifest("DaemonSet", "d", "default", spec=spec)).selector is not None) == is_read


def test_a_snapshot_keeps_the_refusal_and_long_lists_of_values():
    pod = decoded(odd_pods.tolerations, 101, **odd_pods.selector_values(50, "m"))
    again = _decode(snapshot.encode(pod).decode())
    assert again.past_limit == pod.past_limit
    (requirement,) = again.constraints.anti_affinity[0].selector.requirements
    assert set(requirement.values) == {f"m-{i}" for i in range(50)}
