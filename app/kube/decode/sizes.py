"""Measuring selectors as they are written, so that one past a limit is never decoded."""

from app.kube.decode.fields import Json, child, children, texts
from app.model import pod_limits as limits
from app.model.refusals import PastLimit


def check_pod_terms(terms: list[Json], spreads: list[Json]) -> PastLimit | None:
    if past := limits.POD_TERMS.check(len(terms)) or limits.SPREADS.check(len(spreads)):
        return past
    rules = [*terms, *spreads]
    return check_selectors(
        [child(rule, key) for rule in rules for key in ("labelSelector", "namespaceSelector")],
        keys=sum(len(texts(rule, key)) for rule in rules for key in ("matchLabelKeys", "mismatchLabelKeys")),
        namespaces=sum(len(texts(term, "namespaces")) for term in terms),
    )


def check_selectors(selectors: list[Json], keys: int = 0, namespaces: int = 0) -> PastLimit | None:
    requirements = keys + sum(map(_requirements, selectors))
    return limits.POD_REQUIREMENTS.check(requirements) or limits.POD_VALUES.check(
        namespaces + sum(map(_values, selectors))
    )


def check_node_terms(node_selector: Json, terms: list[Json]) -> PastLimit | None:
    """An empty term counts as a requirement, since it takes as long to pass over."""
    requirements = len(node_selector) + sum(_requirements(term) or 1 for term in terms)
    return limits.NODE_REQUIREMENTS.check(requirements) or limits.NODE_VALUES.check(
        len(node_selector) + sum(map(_values, terms))
    )


def _requirements(selector: Json) -> int:
    return len(child(selector, "matchLabels")) + len(_expressions(selector))


def _values(selector: Json) -> int:
    listed = (expression.get("values") for expression in _expressions(selector))
    return len(child(selector, "matchLabels")) + sum(len(each) for each in listed if type(each) is list)


def _expressions(selector: Json) -> list[Json]:
    return children(selector, "matchExpressions") + children(selector, "matchFields")
