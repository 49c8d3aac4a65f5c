"""What no eviction changes, for one node: cordon, name, taints, node affinity and volumes."""

import re
from collections.abc import Iterable
from typing import TypeAlias

from app.model.cluster import NodeFacts
from app.model.constraints import NodeRules, NodeTerm, Taint, Toleration
from app.model.refusals import Predicate, PredicateFailure

# The node affinity of each of a pod's bound volumes.
VolumeTerms: TypeAlias = tuple[tuple[NodeTerm, ...], ...]

_DECIMAL = re.compile(r"0|-?[1-9][0-9]{0,18}")  # Kubernetes allows no plus sign and no leading zero

NAME_FIELD = "metadata.name"
CORDON = Taint("node.kubernetes.io/unschedulable")

CORDONED = PredicateFailure(Predicate.NODE_UNSCHEDULABLE, "node is cordoned")
OTHER_NAME = PredicateFailure(Predicate.NODE_NAME, "pod names another node")
NOT_SELECTED = PredicateFailure(Predicate.NODE_AFFINITY, "node selector or affinity does not match")
VOLUME_ELSEWHERE = PredicateFailure(Predicate.VOLUME_BINDING, "volume node affinity does not match")


def tolerates(tolerations: Iterable[Toleration], taint: Taint) -> bool:
    return any(
        effect in ("", taint.effect) and key in ("", taint.key) and _accepts(operator, value, taint.value)
        for key, operator, value, effect in tolerations
    )


def _accepts(operator: str, tolerated: str, value: str) -> bool:
    """Whether a toleration accepts a taint's value. `Gt` takes one above its own, and `Lt` one below."""
    if operator in ("Gt", "Lt") and _is_int64(tolerated) and _is_int64(value):
        return int(value) > int(tolerated) if operator == "Gt" else int(value) < int(tolerated)
    return operator == "Exists" or (operator in ("", "Equal") and value == tolerated)


def _is_int64(text: str) -> bool:
    return bool(_DECIMAL.fullmatch(text)) and -(2**63) <= int(text) < 2**63


def taint_failure(tolerations: tuple[Toleration, ...], taints: Iterable[Taint]) -> PredicateFailure | None:
    for taint in taints:
        if taint.effect in ("NoSchedule", "NoExecute") and not tolerates(tolerations, taint):
            return PredicateFailure(Predicate.TAINT_TOLERATION, f"untolerated taint {taint.key}")
    return None


def matches_terms(terms: Iterable[NodeTerm], node: NodeFacts) -> bool:
    """Whether any term matches. An empty term matches nothing."""
    return any(
        (term.labels or term.fields)
        and all(requirement.matches(node.labels) for requirement in term.labels)
        and all(requirement.matches({NAME_FIELD: node.name}) for requirement in term.fields)
        for term in terms
    )


def selects(rules: NodeRules, node: NodeFacts) -> bool:
    if rules.selector.requirements and not rules.selector.matches(node.labels):
        return False
    return rules.affinity is None or matches_terms(rules.affinity, node)


def rules_failure(rules: NodeRules, node: NodeFacts, named: str = "") -> PredicateFailure | None:
    if node.unschedulable and not tolerates(rules.tolerations, CORDON):
        return CORDONED
    if named and named != node.name:
        return OTHER_NAME
    if node.taints and (failure := taint_failure(rules.tolerations, node.taints)):
        return failure
    return None if selects(rules, node) else NOT_SELECTED


def volume_failure(volumes: VolumeTerms, node: NodeFacts) -> PredicateFailure | None:
    for terms in volumes:
        if not matches_terms(terms, node):
            return VOLUME_ELSEWHERE
    return None
