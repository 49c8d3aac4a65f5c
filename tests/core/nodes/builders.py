from itertools import count

from app.core.nodes.cache import NodeCache
from app.model.cluster import NodeFacts
from app.model.constraints import Constraints, NodeRules, PodTerm, Requirement, Selector
from app.model.pod import PodFacts

HOST, ZONE = "host", "zone"
_serial = count()


def node(name, cpu=10, taints=(), unschedulable=False, resources=None, **labels):
    capacity = {"cpu": cpu, "pods": 110, **(resources or {})}
    return NodeFacts(name, capacity, {HOST: name, **labels}, tuple(taints), unschedulable)


def pod(cpu=1, namespace="ns", labels=None, resources=None, rules=None, facts=None, **constraints):
    name = f"pod-{next(_serial)}"
    return PodFacts(
        name,
        namespace,
        name,
        0.0,
        {"cpu": cpu, "pods": 1, **(resources or {})},
        labels=labels or {},
        constraints=Constraints(rules or NodeRules(), **{key: tuple(v) for key, v in constraints.items()}),
        **(facts or {}),
    )


def selector(**labels):
    return Selector(tuple(Requirement(key, "In", (value,)) for key, value in labels.items()))


def term(key, namespaces=("ns",), namespace_selector=None, **labels):
    return PodTerm(key, selector(**labels), frozenset(namespaces), namespace_selector)


def cache_of(*nodes, **seated):
    cache = NodeCache()
    for each in nodes:
        cache.set_node(each)
    for name, pods in seated.items():
        for each in pods:
            cache.seat(each, name)
    return cache


def drift(cache):
    return [sentence for sentence in cache.audit() if sentence]


def passing(cache, probe):
    """The names of the nodes that pass, joined, once both forms of the predicates are seen to agree."""
    names = sorted(cache.fitting(probe))
    assert names == sorted(name for name in cache.by_name if cache.check(probe, name) is None)
    assert sum(cache.diagnose(probe).values()) == len(cache.by_name) - len(names)
    assert drift(cache) == []
    return "".join(names)
