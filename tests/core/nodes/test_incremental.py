"""Under random changes, indexes, counts and columns answer as a reading of every pod and node does."""

import random
from collections import Counter
from fractions import Fraction

import pytest

from app.config.partition import NodeSorting
from app.core.nodes import node_masks, resource_fit, table
from app.core.nodes.cache import NodeCache
from app.core.nodes.neighbours import domain_counts, label_indexes, pod_counts
from app.core.nodes.node_rules import rules_failure, selects, taint_failure
from app.kube.decode.cluster import decode_namespace, decode_node
from app.kube.decode.pod import decode_pod
from app.model.constraints import HostPort, Spread
from app.model.resources import total
from tests.core.nodes import builders, random_objects
from tests.core.nodes.builders import HOST, drift


def naive_failure(probe, node, nodes, seats, namespaces):
    """The first predicate that fails, from nothing but `seats`, a list of (pod, node name)."""
    placed = [(pod, nodes[name]) for pod, name in seats if name in nodes]
    here = [pod for pod, other in placed if other is node]
    own = probe.constraints

    def matches(term, pod):
        by_labels = term.namespace_selector and term.namespace_selector.matches(namespaces[pod.namespace])
        return (
            (by_labels or pod.namespace in term.namespaces)
            and term.selector
            and term.selector.matches(pod.labels)
        )

    def near(term, other):
        key = term.topology_key
        return key in node.labels and other.labels.get(key) == node.labels[key]

    if failure := rules_failure(own.node_rules, node):
        return failure.predicate
    for mine in own.host_ports:
        for theirs in (port for pod in here for port in pod.constraints.host_ports):
            if mine[:2] == theirs[:2] and (mine.ip == theirs.ip or "0.0.0.0" in (mine.ip, theirs.ip)):
                return "NodePorts"
    used = total(pod.request for pod in [probe, *here])
    if any(used[name] > node.capacity.get(name, 0) for name in probe.request):
        return "NodeResourcesFit"
    if not all(is_even(probe, spread, node, nodes, placed) for spread in own.spread):
        return "PodTopologySpread"
    companions = [other for pod, other in placed if all(matches(term, pod) for term in own.affinity)]
    first = all(matches(term, probe) for term in own.affinity) and not any(
        term.topology_key in other.labels for term in own.affinity for other in companions
    )
    attracted = all(
        any(near(term, other) for other in ([node] if first else companions)) for term in own.affinity
    )
    repelled = any(
        near(term, other) and matches(term, target)
        for pod, other in placed
        for bearer, target in ((probe, pod), (pod, probe))
        for term in bearer.constraints.anti_affinity
    )
    return "InterPodAffinity" if repelled or not attracted else None


def is_even(probe, spread, node, nodes, placed):
    key, selector, rules = spread.topology_key, spread.selector, probe.constraints.node_rules
    if key not in node.labels:
        return False
    domain_of = {
        name: other.labels[key]
        for name, other in nodes.items()
        if all(each.topology_key in other.labels for each in probe.constraints.spread)
        and (not spread.honours_affinity or selects(rules, other))
        and not (spread.honours_taints and taint_failure(rules.tolerations, other.taints))
    }
    pods = Counter(dict.fromkeys(domain_of.values(), 0))
    for pod, other in placed:
        if other.name in domain_of and pod.namespace == probe.namespace and pod.deleted_at is None:
            pods[domain_of[other.name]] += bool(
                selector and selector.requirements and selector.matches(pod.labels)
            )
    least = min(pods.values()) if len(pods) >= spread.min_domains else 0
    return (
        pods[node.labels[key]] + bool(selector and selector.matches(probe.labels)) - least <= spread.max_skew
    )


def stamped(manifest):
    manifest["metadata"] |= {"uid": manifest["metadata"]["name"], "creationTimestamp": "2030-01-01T00:00:00Z"}
    return manifest


class World:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.names = [f"n{i}" for i in range(14)]
        self.cache, self.nodes, self.seats, self.permanent = NodeCache(), {}, [], set()
        self.namespaces = {name: {} for name in random_objects.NAMESPACES}
        self.binpacking = False
        self.serial = 0

    def new_pod(self, resident=False):
        self.serial += 1
        return decode_pod(stamped(random_objects.pod(self.rng, f"p{self.serial}", self.names, resident)))

    def change(self):
        rng, cache, name = self.rng, self.cache, self.rng.choice(self.names)
        if (kind := rng.random()) < 0.2:
            self.nodes[name] = decode_node(stamped(random_objects.node(rng, name)))
            cache.set_node(self.nodes[name])
        elif kind < 0.25:
            self.nodes.pop(name, None)
            cache.remove_node(name)
        elif kind < 0.3:
            facts = decode_namespace(
                stamped(random_objects.namespace(rng, rng.choice(list(self.namespaces))))
            )
            self.namespaces[facts.name] = facts.labels
            cache.set_namespace(facts)
        elif kind < 0.33:
            self.binpacking = not self.binpacking
            cache.set_sorting(NodeSorting(self.binpacking))
        elif rng.random() * 60 > len(self.seats):
            pod = self.new_pod(resident=True)._replace(deleted_at=1.0 if rng.random() < 0.1 else None)
            if rng.random() < 0.2:
                self.permanent.add(pod.uid)
            self.seats.append((pod, name))
            cache.seat(pod, name, pod.uid in self.permanent)
        else:
            pod, name = self.seats.pop(rng.randrange(len(self.seats)))
            cache.unseat(pod, name, pod.uid in self.permanent)

    def used(self, name, only=None):
        return total(
            pod.request for pod, at in self.seats if at == name and (only is None or pod.uid in only)
        )

    def rank(self, name):
        share = sum(
            Fraction(self.used(name).get(r, 0), self.nodes[name].capacity[r]) for r in ("cpu", "memory")
        )
        return -share if self.binpacking else share, name

    def shortfall(self, probe, name, only=None):
        used, capacity = self.used(name, only), self.nodes[name].capacity
        return max(
            0, *(Fraction(n + used.get(r, 0) - capacity.get(r, 0), n) for r, n in probe.request.items())
        )

    def compare(self, probe):
        cache, nodes = self.cache, self.nodes
        naive = {
            name: naive_failure(probe, nodes[name], nodes, self.seats, self.namespaces) for name in nodes
        }
        failures = {name: cache.check(probe, name) for name in nodes}
        assert {name: failure and failure.predicate for name, failure in failures.items()} == naive
        assert cache.diagnose(probe) == Counter(filter(None, failures.values()))
        passing = sorted((name for name in nodes if not naive[name]), key=self.rank)
        if self.binpacking:  # the pod's preferences and the devices that it strands come first
            passing.sort(key=lambda name: cache.order_for(probe).rank(name)[:-1])
        assert list(cache.fitting(probe)) == passing
        among = self.rng.sample(self.names, self.rng.choice([2, 3, 9]))
        assert list(cache.fitting(probe, among)) == [name for name in cache.fitting(probe) if name in among]
        possible = [
            name
            for name, node in nodes.items()
            if not rules_failure(probe.constraints.node_rules, node)
            and not self.shortfall(probe, name, self.permanent)
        ]
        assert [name for name in nodes if cache.could_ever_fit(probe, name)] == possible
        assert list(cache.closest(probe)) == sorted(
            possible, key=lambda n: (self.shortfall(probe, n), self.rank(n))
        )
        for name in possible[:4]:
            without = [pod for pod, at in self.seats if at == name and self.rng.random() < 0.6]
            beside = [self.new_pod(resident=True) for _ in range(self.rng.randrange(3))]
            seats = [seat for seat in self.seats if seat[0] not in without] + [(pod, name) for pod in beside]
            failure = cache.check(probe, name, without, beside)
            assert (failure and failure.predicate) == naive_failure(
                probe, nodes[name], nodes, seats, self.namespaces
            )


@pytest.mark.parametrize("seed", range(8))
def test_random_changes(seed, monkeypatch):
    monkeypatch.setattr(domain_counts, "_MANY_DOMAINS", 2)
    monkeypatch.setattr(pod_counts, "PIECE", 1)  # so that the audit reads counts while pods come and go
    if seed % 2:  # caches so small that they overflow all the time
        monkeypatch.setattr(pod_counts, "MAX_SIZE", 200)
        monkeypatch.setattr(pod_counts, "MAX_UPKEEP", 12)
        monkeypatch.setattr(label_indexes, "MAX_PLACES", 1)
        monkeypatch.setattr(node_masks, "MAX_MENDED_ROWS", 2)
        monkeypatch.setattr(resource_fit, "MAX_RESOURCE_COLUMNS", 2)
        monkeypatch.setattr(table, "MAX_LABEL_COLUMNS", 1)
    world = World(seed)
    probes = [world.new_pod() for _ in range(20)]
    slow_audit = iter(())
    for _ in range(150):
        for _ in range(4):
            world.change()
            if (piece := next(slow_audit, "over")) == "over":
                slow_audit = world.cache.audit()
            else:
                assert piece is None
        world.compare(world.rng.choice(probes))
    assert drift(world.cache) == []


@pytest.mark.parametrize(
    ("damage", "phrase"),
    [
        (lambda cache: cache.capacity.add({"cpu": 1}), "capacity"),
        (lambda cache: cache.used("a").add({"cpu": 1}), "what node a uses"),
        (lambda cache: cache._resources._columns["cpu"].free.fill(0), "column for cpu"),
        (lambda cache: cache._resources._standing.fill(0), "sort order"),
        (lambda cache: cache._table.label(HOST).codes.fill(0), "column for host"),
        (lambda cache: cache._passing_fixed(builders.pod(), None).fill(False), "cached nodes"),
        (lambda cache: next(iter(cache._pod_counts._counts.values())).add("b", 1), "count of pods for"),
        (lambda cache: cache._pod_counts.pods.remove(*cache.seated("a").values()), "label index"),
        (lambda cache: cache._ports.count(*cache.seated("a").values(), "b", 1), "host port 80"),
        (lambda cache: cache._ports.count(*cache.seated("a").values(), "a", -1), "host port 80"),
        (lambda cache: cache._affinity.count(*cache.seated("a").values(), cache.by_name["b"], 1), "carry"),
        (
            lambda cache: cache._affinity.count(*cache.seated("a").values(), cache.by_name["a"], -1),
            "anti-aff",
        ),
    ],
)
def test_audit_notices(damage, phrase):
    pod = builders.pod(
        labels={"app": "web"},
        host_ports=[HostPort(80)],
        anti_affinity=[builders.term(HOST, app="web")],
        spread=[Spread(HOST, 1, builders.selector(app="web"))],
    )
    cache = builders.cache_of(builders.node("a"), builders.node("b"), a=[pod])
    assert builders.passing(cache, pod._replace(uid="twin")) == "b"
    damage(cache)
    assert any(phrase in sentence for sentence in drift(cache))
