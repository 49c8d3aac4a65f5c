from itertools import count

from app.core.nodes.cache import Layout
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


def layout_of(*nodes, **seated):
    layout = Layout()
    for each in nodes:
        layout.set_node(each)
    for name, pods in seated.items():
        for each in pods:
            layout.seat(each, name)
    return layout


def drift(layout):
    return [sentence for sentence in layout.audit() if sentence]


def passing(layout, probe):
    """The names of the nodes that pass, joined, once both forms of the predicates are seen to agree."""
    names = sorted(layout.fitting(probe))
    assert names == sorted(name for name in layout.nodes if layout.check(probe, name) is None)
    assert sum(layout.survey(probe).values()) == len(layout.nodes) - len(names)
    assert drift(layout) == []
    return "".join(names)
