"""Only labels that a selector reads tell pods apart, or an indexed Job would need a lane per pod."""

from collections.abc import Iterator

from app.core.books import totals
from app.core.books.state import State
from app.model.constraints import Constraints

SPARE_KEYS = 256  # learning a key costs a pass over the waiting pods, so unused ones are forgotten rarely


def learn(state: State, constraints: Constraints) -> None:
    selected, keys = state.waitlist.selected_labels, _keys(constraints)
    if keys <= selected:
        return
    if len(selected) > state.books.selected_labels_in_use + SPARE_KEYS:
        distinct = {id(pod.facts.constraints): pod.facts.constraints for pod in state.books.pods.values()}
        selected = selected & {key for each in distinct.values() for key in _keys(each)}
        state.books.selected_labels_in_use = len(selected)
    state.waitlist.select_labels(selected | keys)
    state.jobs.before_grants(_relane_all(state))


def _keys(constraints: Constraints) -> set[str]:
    """The empty key stands for the namespace, which every selector reads."""
    if not (constraints.affinity or constraints.anti_affinity or constraints.spread):
        return set()
    selectors = [term.selector for term in (*constraints.affinity, *constraints.anti_affinity)]
    selectors += [spread.selector for spread in constraints.spread]
    return {"", *(each.key for selector in selectors if selector for each in selector.requirements)}


def _relane_all(state: State) -> Iterator[None]:
    for pod in list(state.books.unbound):
        if pod.ask and pod.ask.pods[0] is pod:
            totals.relane(state, pod.ask)
        yield
