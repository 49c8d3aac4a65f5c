"""Selectors, affinity, tolerations and spread.

The API server merges a pod affinity term's `matchLabelKeys` into its selector when it creates the pod, and
the scheduler ignores them. Those of a spread constraint are merged by the scheduler, from the pod's present
labels; since 1.34 the API server does that too, which only repeats a requirement.
"""

from collections.abc import Mapping
from typing import NamedTuple

from app.kube.decode import sizes
from app.kube.decode.fields import Json, child, children, integer, text, text_map, texts
from app.kube.decode.pod_fields import Spec
from app.kube.decode.sharing import shared
from app.model import pod_limits as limits
from app.model.constraints import (
    NO_PREFERENCES,
    UNCONSTRAINED,
    Constraints,
    HostPort,
    NodeRules,
    NodeTerm,
    PodTerm,
    Preferences,
    Requirement,
    Selector,
    Spread,
    Toleration,
)
from app.model.refusals import PastLimit

CONSTRAINT_FIELDS = ("nodeSelector", "tolerations", "affinity", "topologySpreadConstraints")

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_FEW_VALUES = 8
_ANY_NODE = NodeRules(tolerations=(Toleration(operator="Exists"),))


class DecodedConstraints(NamedTuple):
    constraints: Constraints  # without the parts that are past a limit
    past_limit: PastLimit | None


def pod_constraints(
    spec: Spec, ports: list[Json], namespace: str, labels: Mapping[str, str]
) -> DecodedConstraints:
    """`ports` are the container ports that name a host port."""
    spreads = spec.topology_spread_constraints
    written = {
        "nodeSelector": spec.node_selector,
        "tolerations": spec.tolerations,
        "affinity": spec.affinity,
        "topologySpreadConstraints": spreads,
    }
    # Only what the result depends on goes into the key, so that more pods share it.
    spread_labels = {
        key: labels[key]
        for spread in spreads or ()
        for key in texts(spread, "matchLabelKeys")
        if key in labels
    }
    return _constraints(written, ports, namespace if spec.affinity else "", spread_labels, {})


def template_constraints(template: Json, namespace: str, labels: Mapping[str, str]) -> DecodedConstraints:
    """Those that a pod would have once the API server had created it from `template`."""
    return _constraints(template, [], namespace, labels, labels)


def decode_selector(parent: Json, key: str) -> Selector | None:
    """None matches nothing. One that is past a limit is read as that, too."""
    written = child(parent, key)
    if parent.get(key) is None or sizes.check_selectors([written]):
        return None
    return Selector(
        _equalities(text_map(written, "matchLabels")) + _requirements(written, "matchExpressions")
    )


def decode_node_terms(parent: Json, key: str) -> tuple[NodeTerm, ...] | None:
    if parent.get(key) is None:
        return None
    return tuple(map(_node_term, children(child(parent, key), "nodeSelectorTerms")))


def pinned_node(terms: tuple[NodeTerm, ...]) -> str:
    """Terms are alternatives, so a pod is pinned only if each of them names the same single node."""
    named = {
        frozenset(
            min(field.values)
            for field in term.fields
            if field.key == "metadata.name" and field.operator == "In" and len(field.values) == 1
        )
        for term in terms
    }
    nodes = named.pop() if len(named) == 1 else frozenset()
    return min(nodes) if len(nodes) == 1 else ""


@shared
def _constraints(
    spec: Json,
    ports: list[Json],
    namespace: str,
    spread_labels: Mapping[str, str],
    affinity_labels: Mapping[str, str],
) -> DecodedConstraints:
    affinity = child(spec, "affinity")
    to_nodes, to_pods, from_pods = (
        child(affinity, kind) for kind in ("nodeAffinity", "podAffinity", "podAntiAffinity")
    )
    sought, shunned = children(to_pods, _REQUIRED), children(from_pods, _REQUIRED)
    spreads = children(spec, "topologySpreadConstraints")
    hard_spreads = [spread for spread in spreads if text(spread, "whenUnsatisfiable") != "ScheduleAnyway"]
    has_preferences = len(hard_spreads) < len(spreads) or any(
        children(kind, _PREFERRED) for kind in (to_nodes, to_pods, from_pods)
    )
    node_rules, past_for_nodes = _node_rules(spec, to_nodes)
    past_for_pods = sizes.check_pod_terms(sought + shunned, hard_spreads)
    if past_for_pods:
        sought = shunned = []
    if past_for_pods or past_for_nodes:  # the node rules say which nodes a spread counts
        hard_spreads = []
    ports = [port for port in ports if integer(port, "hostPort") > 0]
    constraints = Constraints(
        node_rules=node_rules,
        host_ports=tuple(map(_host_port, ports[: limits.HOST_PORTS.most])),
        affinity=tuple(_pod_term(term, namespace, affinity_labels) for term in sought),
        anti_affinity=tuple(_pod_term(term, namespace, affinity_labels) for term in shunned),
        spread=tuple(_spread(spread, spread_labels) for spread in hard_spreads),
        has_preferences=has_preferences,
        preferences=_preferences(spec, namespace, spread_labels, affinity_labels),
    )
    return DecodedConstraints(
        UNCONSTRAINED if constraints == UNCONSTRAINED else constraints,
        past_for_pods or past_for_nodes or limits.HOST_PORTS.check(len(ports)),
    )


def _preferences(
    spec: Json, namespace: str, spread_labels: Mapping[str, str], affinity_labels: Mapping[str, str]
) -> Preferences:
    """None at all if they pass the limits on required rules: the scheduler's scoring then chooses."""
    affinity = child(spec, "affinity")
    nodes = children(child(affinity, "nodeAffinity"), _PREFERRED)
    pods = [
        (sign * _weight(each), child(each, "podAffinityTerm"))
        for sign, kind in ((1, "podAffinity"), (-1, "podAntiAffinity"))
        for each in children(child(affinity, kind), _PREFERRED)
    ]
    spreads = children(spec, "topologySpreadConstraints")
    spreads = [spread for spread in spreads if text(spread, "whenUnsatisfiable") == "ScheduleAnyway"]
    terms = [child(each, "preference") for each in nodes]
    if (
        len(terms) > limits.POD_TERMS.most
        or sizes.check_node_terms({}, terms)
        or sizes.check_pod_terms([term for _, term in pods], spreads)
    ):
        return NO_PREFERENCES
    return Preferences(
        tuple((_weight(each), _node_term(term)) for each, term in zip(nodes, terms, strict=True)),
        tuple((weight, _pod_term(term, namespace, affinity_labels)) for weight, term in pods),
        tuple(_spread(spread, spread_labels) for spread in spreads),
    )


def _weight(preference: Json) -> int:
    return min(max(integer(preference, "weight"), 0), 100)


def _node_term(term: Json) -> NodeTerm:
    return NodeTerm(_requirements(term, "matchExpressions"), _requirements(term, "matchFields"))


def _node_rules(spec: Json, to_nodes: Json) -> tuple[NodeRules, PastLimit | None]:
    tolerations, terms = (
        children(spec, "tolerations"),
        children(child(to_nodes, _REQUIRED), "nodeSelectorTerms"),
    )
    past = limits.TOLERATIONS.check(len(tolerations)) or sizes.check_node_terms(
        child(spec, "nodeSelector"), terms
    )
    if past:
        return _ANY_NODE, past
    selector = Selector(_equalities(text_map(spec, "nodeSelector")))
    return NodeRules(
        selector, decode_node_terms(to_nodes, _REQUIRED), tuple(map(_toleration, tolerations))
    ), None


def _equalities(labels: Mapping[str, str]) -> tuple[Requirement, ...]:
    return tuple(Requirement(key, "In", (value,)) for key, value in sorted(labels.items()))


def _requirements(parent: Json, key: str) -> tuple[Requirement, ...]:
    return tuple(map(_requirement, children(parent, key)))


def _requirement(written: Json) -> Requirement:
    values = texts(written, "values")
    return Requirement(
        text(written, "key"),
        text(written, "operator"),
        frozenset(values) if len(values) > _FEW_VALUES else values,
    )


def _toleration(written: Json) -> Toleration:
    return Toleration(
        text(written, "key"),
        text(written, "operator") or "Equal",
        text(written, "value"),
        text(written, "effect"),
    )


def _host_port(port: Json) -> HostPort:
    return HostPort(
        integer(port, "hostPort"), text(port, "protocol") or "TCP", text(port, "hostIP") or "0.0.0.0"
    )


def _merged_selector(term: Json, labels: Mapping[str, str]) -> Selector | None:
    selector = decode_selector(term, "labelSelector")
    if selector is None:
        return None
    merged = tuple(
        Requirement(key, operator, (labels[key],))
        for field, operator in (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn"))
        for key in texts(term, field)
        if key in labels
    )
    return Selector(tuple(dict.fromkeys(selector.requirements + merged)))


def _pod_term(term: Json, namespace: str, labels: Mapping[str, str]) -> PodTerm:
    namespaces = texts(term, "namespaces")
    namespace_selector = decode_selector(term, "namespaceSelector")
    if not namespaces and namespace_selector is None:
        namespaces = (namespace,)
    return PodTerm(
        text(term, "topologyKey"), _merged_selector(term, labels), frozenset(namespaces), namespace_selector
    )


def _spread(written: Json, labels: Mapping[str, str]) -> Spread:
    return Spread(
        topology_key=text(written, "topologyKey"),
        max_skew=integer(written, "maxSkew"),
        selector=_merged_selector(written, labels),
        min_domains=integer(written, "minDomains") or 1,
        honours_affinity=text(written, "nodeAffinityPolicy") != "Ignore",
        honours_taints=text(written, "nodeTaintsPolicy") == "Honor",
    )
