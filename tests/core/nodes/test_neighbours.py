"""Pod affinity, anti-affinity and topology spread."""

import pytest

from app.model.cluster import NamespaceFacts
from app.model.constraints import NodeRules, NodeTerm, PodTerm, Requirement, Selector, Spread, Taint
from tests.core.nodes.builders import HOST, ZONE, cache_of, node, passing, pod, selector, term

WEB, DB = {"app": "web"}, {"app": "db"}
NODES = [node("a", zone="x"), node("b", zone="x"), node("c", zone="y"), node("d")]


@pytest.mark.parametrize(
    ("probe", "expected"),
    [
        pytest.param(pod(affinity=[term(ZONE, **DB)]), "ab", id="same-zone"),
        pytest.param(pod(affinity=[term(ZONE, **WEB)]), "", id="no-companion"),
        pytest.param(pod(labels=WEB, affinity=[term(ZONE, **WEB)]), "abc", id="first-of-its-kind"),
        pytest.param(pod(labels=DB, affinity=[term(HOST, **DB)]), "a", id="second-of-its-kind"),
        pytest.param(pod(affinity=[term(ZONE, **DB), term(ZONE, tier="1")]), "", id="one-must-match-all"),
        pytest.param(pod(affinity=[term(ZONE, ["other"], **DB)]), "", id="another-namespace"),
        pytest.param(pod(affinity=[term(ZONE, [], Selector(), **DB)]), "ab", id="every-namespace"),
        pytest.param(pod(anti_affinity=[term(ZONE, **DB)]), "cd", id="away-and-unlabelled"),
        pytest.param(pod(anti_affinity=[term(HOST, **DB), term(HOST, tier="1")]), "cd", id="each-term-alone"),
        pytest.param(pod(anti_affinity=[term(HOST)]), "cd", id="empty-selects-all"),
        pytest.param(
            pod(anti_affinity=[PodTerm(HOST, None, frozenset(["ns"]))]), "abcd", id="null-selects-none"
        ),
    ],
)
def test_own_terms(probe, expected):
    assert passing(cache_of(*NODES, a=[pod(labels=DB)], b=[pod(labels={"tier": "1"})]), probe) == expected


def test_a_seated_pod_repels():
    loner, probe = pod(anti_affinity=[term(ZONE, **WEB)]), pod(labels=WEB)
    cache = cache_of(*NODES, a=[loner])
    assert passing(cache, probe) == "cd"
    assert cache.minds_neighbours(probe) and not cache.minds_neighbours(pod(labels=DB))
    assert cache.check(probe, "a").eviction_helps
    assert cache.check(probe, "a", without=[loner]) is None
    assert cache.check(probe, "c", beside=[loner]).predicate == "InterPodAffinity"
    cache.remove_node("a")
    assert passing(cache, probe) == "bcd"


def test_evicting_the_only_companion_does_not_help():
    companion, probe = pod(labels=DB), pod(affinity=[term(ZONE, **DB)])
    assert not cache_of(*NODES, a=[companion]).check(probe, "a", without=[companion]).eviction_helps


def test_namespace_selectors_follow_namespace_labels():
    cache = cache_of(*NODES, a=[pod(namespace="other", labels=DB)])
    probe = pod(affinity=[term(HOST, [], selector(team="red"), **DB)])
    assert passing(cache, probe) == ""
    cache.set_namespace(NamespaceFacts("other", {"team": "red"}))
    assert passing(cache, probe) == "a"
    cache.remove_namespace("other")
    assert passing(cache, probe) == ""


def spreader(key=ZONE, skew=1, labels=WEB, rules=None, **options):
    return pod(labels=labels, rules=rules, spread=[Spread(key, skew, selector(**WEB), **options)])


NOT_Z = NodeRules(affinity=(NodeTerm((Requirement(ZONE, "NotIn", ("z",)),)),))


@pytest.mark.parametrize(
    ("probe", "expected"),
    [
        pytest.param(spreader(), "", id="a-tainted-empty-zone-counts"),
        pytest.param(spreader(skew=2), "c", id="more-skew"),
        pytest.param(spreader(labels=DB), "c", id="does-not-count-itself"),
        pytest.param(spreader(honours_taints=True), "c", id="honours-taints"),
        pytest.param(spreader(honours_taints=True, min_domains=3), "", id="too-few-domains"),
        pytest.param(spreader(rules=NOT_Z), "c", id="honours-affinity"),
        pytest.param(spreader(rules=NOT_Z, honours_affinity=False), "", id="ignores-affinity"),
        pytest.param(spreader(HOST), "bd", id="terminating-and-foreign-pods-are-not-counted"),
        pytest.param(pod(spread=[Spread(ZONE, 1, Selector())]), "abc", id="empty-selector-counts-nothing"),
    ],
)
def test_spread(probe, expected):
    cache = cache_of(
        *NODES,
        node("e", zone="z", taints=[Taint("k")]),
        a=[pod(labels=WEB), pod(labels=WEB)],
        b=[pod(labels=WEB, facts={"deleted_at": 1.0}), pod(labels=WEB, namespace="other")],
        c=[pod(labels=WEB)],
    )
    assert passing(cache, probe) == expected


def test_spread_with_pods_gone_or_added():
    first = pod(labels=WEB)
    cache = cache_of(*NODES, a=[first])
    assert cache.check(spreader(), "a").eviction_helps
    assert not cache.check(spreader(), "d").eviction_helps
    assert cache.check(spreader(), "a", without=[first]) is None
    assert cache.check(spreader(), "c", beside=[pod(labels=WEB)]) is None
    assert cache.check(spreader(), "c", beside=[pod(labels=WEB), pod(labels=WEB)]) is not None
