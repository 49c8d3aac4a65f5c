"""What a node decides by itself, and room."""

import pytest

from app.config.partition import NodeSorting
from app.model.constraints import HostPort, NodeRules, NodeTerm, Requirement, Taint, Toleration
from app.model.refusals import NodeNotFound, Predicate, PredicateFailure
from tests.core.nodes.builders import cache_of, drift, node, passing, pod, selector


@pytest.mark.parametrize(
    ("toleration", "expected"),
    [
        pytest.param(Toleration("other"), "ad", id="only-a-soft-taint-is-no-bar"),
        pytest.param(Toleration("k", "Equal", "v"), "abcd", id="every-effect"),
        pytest.param(Toleration("k", "Equal", "v", "NoExecute"), "acd", id="one-effect"),
        pytest.param(Toleration("k", "Equal", "w"), "ad", id="another-value"),
        pytest.param(Toleration("k", "Exists"), "abcd", id="any-value"),
        pytest.param(Toleration("node.kubernetes.io/unschedulable", "Exists"), "ade", id="the-cordon"),
        pytest.param(Toleration("", "Exists"), "abcde", id="everything"),
    ],
)
def test_taints_and_cordon(toleration, expected):
    cache = cache_of(
        node("a"),
        node("b", taints=[Taint("k", "v")]),
        node("c", taints=[Taint("k", "v", "NoExecute")]),
        node("d", taints=[Taint("k", "v", "PreferNoSchedule")]),
        node("e", unschedulable=True),
    )
    assert passing(cache, pod(rules=NodeRules(tolerations=(toleration,)))) == expected


@pytest.mark.parametrize(
    ("operator", "tolerated", "value", "passes"),
    [
        ("Gt", "900", "1000", True),
        ("Gt", "900", "900", False),
        ("Gt", "900", "95", False),
        ("Lt", "900", "95", True),
        ("Lt", "900", "900", False),
        ("Gt", "-1", "0", True),
        ("Gt", "0", str(2**63 - 1), True),
        ("Gt", "0", str(2**63), False),
        ("Gt", str(-(2**63)), "0", True),
        *(("Gt", "-5", odd, False) for odd in ("", "high", "07", "+7", "-0", "7.0", "1_0", "7\n")),
        ("Lt", "09", "7", False),
        ("Ge", "7", "7", False),
    ],
)
def test_a_toleration_compares_whole_numbers(operator, tolerated, value, passes):
    cache = cache_of(node("a", taints=[Taint("sla", value)]), node("b", taints=[Taint("other", value)]))
    rules = NodeRules(tolerations=(Toleration("sla", operator, tolerated),))
    assert passing(cache, pod(rules=rules)) == ("a" if passes else "")


def on(key, operator, *values):
    return NodeTerm((Requirement(key, operator, values),))


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ([on("size", "In", "2", "big")], "ac"),
        ([on("size", "NotIn", "2")], "bcd"),
        ([on("size", "Exists")], "abc"),
        ([on("size", "DoesNotExist")], "d"),
        ([on("size", "Gt", "2")], "b"),
        ([on("size", "Lt", "10")], "a"),
        ([on("size", "Gt", "2"), on("size", "DoesNotExist")], "bd"),
        ([NodeTerm(fields=(Requirement("metadata.name", "In", ("c",)),))], "c"),
        ([NodeTerm(on("size", "Exists").labels, (Requirement("metadata.name", "NotIn", ("c",)),))], "ab"),
        ([NodeTerm()], ""),
        ([], ""),
    ],
)
def test_node_affinity(terms, expected):
    cache = cache_of(node("a", size="2"), node("b", size="10"), node("c", size="big"), node("d"))
    assert passing(cache, pod(rules=NodeRules(affinity=tuple(terms)))) == expected


@pytest.mark.parametrize(
    ("port", "expected"),
    [
        (HostPort(80), "c"),
        (HostPort(80, ip="10.0.0.1"), "c"),
        (HostPort(80, ip="10.0.0.2"), "bc"),
        (HostPort(80, "UDP"), "abc"),
        (HostPort(81), "abc"),
    ],
)
def test_host_ports(port, expected):
    wildcard, one_address = pod(host_ports=[HostPort(80)]), pod(host_ports=[HostPort(80, ip="10.0.0.1")])
    cache = cache_of(*map(node, "abc"), a=[wildcard], b=[one_address])
    probe = pod(host_ports=[port])
    assert passing(cache, probe) == expected
    assert cache.check(probe, "a", without=[wildcard]) is None
    assert (cache.check(probe, "c", beside=[one_address]) is None) == ("b" in expected)


@pytest.mark.parametrize(
    ("probe", "short", "eviction_helps"),
    [
        pytest.param(pod(4), None, None, id="fills-it-exactly"),
        pytest.param(pod(5), "cpu", True, id="one-over"),
        pytest.param(pod(11), "cpu", False, id="above-capacity"),
        pytest.param(pod(5, resources={"gpu": 1}), "gpu", False, id="the-hopeless-one-is-named"),
        pytest.param(pod(resources={"memory": 2**60}), None, None, id="huge-and-exact"),
        pytest.param(pod(resources={"memory": 2**60 + 1}), "memory", False, id="huge-and-one-over"),
    ],
)
def test_resources(probe, short, eviction_helps):
    cache = cache_of(node("a", resources={"memory": 2**60}), a=[pod(6)])
    failure = short and PredicateFailure(
        Predicate.NODE_RESOURCES_FIT, f"insufficient {short}", eviction_helps
    )
    assert cache.check(probe, "a") == failure
    assert passing(cache, probe) == ("" if short else "a")


def test_an_overdrawn_resource_bars_only_pods_that_ask_for_it():
    cache = cache_of(node("a"), a=[pod(resources={"gpu": 1})])
    assert cache.free("a") == {"cpu": 9, "pods": 109, "gpu": -1}
    assert passing(cache, pod()) == "a"


def test_failures_come_in_stock_order():
    port = [HostPort(80)]
    cache = cache_of(
        node("a", unschedulable=True, taints=[Taint("k")]),
        node("b", taints=[Taint("k")]),
        node("c"),
        node("d", disk="ssd"),
        node("e", disk="ssd"),
        d=[pod(host_ports=port)],
    )
    probe = pod(11, rules=NodeRules(selector(disk="ssd")), host_ports=port)
    failures = [cache.check(probe, name) for name in "abcde"]
    expected = ["NodeUnschedulable", "TaintToleration", "NodeAffinity", "NodePorts", "NodeResourcesFit"]
    assert [failure.predicate for failure in failures] == expected
    assert cache.diagnose(probe) == dict.fromkeys(failures, 1)
    assert [cache.check_fixed(probe, name) for name in "abcde"] == [*failures[:3], None, None]
    assert cache.check(probe._replace(node_name="c"), "b").predicate == "NodeName"
    assert cache.check(probe, "z") == cache.check_fixed(probe, "z") == NodeNotFound("z")


@pytest.mark.parametrize(
    ("weights", "expected"),
    [({"cpu": 1, "memory": 1}, 0.5), ({"cpu": 3, "memory": 1}, 0.65), ({"cpu": 1, "gpu": 9}, 0.8), ({}, 0)],
)
def test_utilisation_is_the_weighted_mean_over_what_the_node_has(weights, expected):
    cache = cache_of(node("a", resources={"memory": 10}), a=[pod(8, resources={"memory": 2})])
    cache.set_sorting(NodeSorting(weights=weights))
    assert cache.utilisation("a") == pytest.approx(expected)


@pytest.mark.parametrize(
    ("binpacking", "order", "scores"), [(False, "bdac", [7, 10, 0]), (True, "acbd", [3, 0, 0])]
)
def test_sort_policy_with_ties_to_the_smaller_name(binpacking, order, scores):
    cache = cache_of(*map(node, "dcba"), a=[pod(3)], c=[pod(3)])
    cache.set_sorting(NodeSorting(binpacking))
    assert "".join(cache.fitting(pod())) == order
    assert list(cache.fitting(pod(), among=["z", "c"])) == ["c"]
    assert list(cache.fitting(pod(), among=[])) == []
    assert cache.scores(["a", "b", "z"]) == scores


def test_closest_leaves_out_nodes_that_permanent_pods_fill():
    cache = cache_of(*map(node, "abcd"), node("e", cpu=7), a=[pod(9)], b=[pod(4)])
    cache.seat(pod(3), "c", permanent=True)
    assert "".join(cache.closest(pod(8))) == "dba"
    assert cache.could_ever_fit(pod(8), "a")
    assert not cache.could_ever_fit(pod(8), "a", beside=[pod(3)])
    assert not cache.could_ever_fit(pod(8), "z")


def test_pods_wait_for_their_missing_node():
    cache = cache_of(node("a"), a=[pod(10)])
    cache.remove_node("a")
    assert (cache.capacity, cache.free("a")) == ({}, {"cpu": -10, "pods": -1})
    cache.set_node(node("b"))
    cache.set_node(node("a"))
    assert passing(cache, pod()) == "b"


def test_soft_taints_are_preferences_unless_tolerated():
    cache = cache_of(node("a", taints=[Taint("k", effect="PreferNoSchedule")]))
    assert cache.has_soft_preferences(pod())
    assert not cache.has_soft_preferences(pod(rules=NodeRules(tolerations=(Toleration("k"),))))
    cache.set_node(node("a"))
    assert not cache.has_soft_preferences(pod())
    assert drift(cache) == []
