"""Only labels that a selector reads tell pods apart, or an indexed Job would need a lane per pod."""

from collections.abc import Iterator

from app.core.books import totals
from app.core.books.state import State
from app.model.constraints import Constraints

_PODS_PER_STEP = 50  # that are only looked at
SPARE_KEYS = 256  # learning a key costs a pass over the waiting pods, so unused ones are forgotten rarely


def learn(state: State, constraints: Constraints) -> None:
    if not (constraints.affinity or constraints.anti_affinity or constraints.spread):
        return
    upkeep, selected, keys = state.books.label_keys, state.waitlist.selected_labels, _keys(constraints)
    state.effort.spend(len(keys))
    if upkeep.confirmed is not None:
        upkeep.confirmed |= keys
    if keys <= selected:
        return
    if not upkeep.new:  # keys that come together share a pass
        state.jobs.before_grants(_relane(state))
    upkeep.new |= keys - selected
    state.waitlist.select_labels(keys)
    if upkeep.confirmed is None and len(selected) > 2 * upkeep.in_use + SPARE_KEYS:
        upkeep.confirmed = keys
        state.jobs.start(_forget_unused(state, keys), state.now)


def _keys(constraints: Constraints) -> set[str]:
    """The empty key stands for the namespace, which every selector reads."""
    selectors = [term.selector for term in (*constraints.affinity, *constraints.anti_affinity)]
    selectors += [spread.selector for spread in constraints.spread]
    return {"", *(each.key for selector in selectors if selector for each in selector.requirements)}


def _relane(state: State) -> Iterator[None]:
    """Move the asks that the new keys tell apart."""
    upkeep = state.books.label_keys
    new, upkeep.new = upkeep.new, set()
    for position, pod in enumerate(list(state.books.unbound), 1):
        ask = pod.ask
        if ask and ask.pods[0] is pod and ("" in new or ask.is_gang or not new.isdisjoint(pod.facts.labels)):
            totals.relane(state, ask)
            yield
        elif position % _PODS_PER_STEP == 0:
            yield


def _forget_unused(state: State, confirmed: set[str]) -> Iterator[None]:
    """`learn` adds to `confirmed` meanwhile."""
    for pod in [*state.books.pods.values(), *state.books.stand_ins.values()]:
        confirmed |= _keys(pod.facts.constraints)
        yield
    state.waitlist.keep_labels(confirmed)
    state.books.label_keys.in_use, state.books.label_keys.confirmed = len(confirmed), None
