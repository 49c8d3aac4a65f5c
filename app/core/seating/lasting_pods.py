"""Pods that may never end. A reservation that waits for one keeps its node idle in vain."""

import math
from collections.abc import Sequence
from itertools import islice

from app.core.books.state import State
from app.core.records.asks import Ask
from app.core.records.pod import Pod
from app.core.seating.trial_seats import Seats, allowed_nodes, kinds
from app.model.counts import Groups
from app.model.pod import PodFacts

PATIENCE = 3600.0  # the least, with a pod that is past its run time
NODES_READ = 300  # and two for each member


def block(state: State, ask: Ask, seats: Seats) -> bool:
    """Whether one of them would have to end before the ask could take these seats."""
    on_node: Groups[str, Pod] = Groups()
    for pod, node in seats.items():
        on_node.add(node, pod)
    for node, pods in on_node.items():
        first, *others = (pod.facts for pod in pods)
        if (lasting := _on(state, ask, node)) and not state.nodes.could_ever_fit(
            first, node, lasting + others
        ):
            return True
    return False


def nodes_beside(state: State, ask: Ask, among: Sequence[str] | None) -> dict[str, list[PodFacts]]:
    """The closest nodes where a member would fit beside such pods, each with those that it has."""
    found, groups = {}, kinds(state, ask)
    for members in groups:
        facts, most = members[0].facts, NODES_READ // len(groups) + 2 * len(members)
        for node in islice(state.nodes.closest(facts, allowed_nodes(ask, among)), most):
            if state.nodes.could_ever_fit(facts, node, lasting := _on(state, ask, node)):
                found[node] = lasting
    return found


def _on(state: State, ask: Ask, node: str) -> list[PodFacts]:
    return [pod.facts for pod in state.books.on_node.get(node, ()) if _lasts(state, ask, pod)]


def _lasts(state: State, ask: Ask, pod: Pod) -> bool:
    if pod.permanent or pod.leaving:
        return False
    if pod.ends_at == math.inf:
        return pod.facts.endless
    # Patience grows with the wait. Where all pods overstay, the reservation would else move on for ever.
    waited = pod.ends_at - (ask.first_reserved or state.now)
    return state.now >= pod.ends_at + max(PATIENCE, waited)
