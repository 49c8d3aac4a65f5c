"""Seating an ask's members one by one, on trial. Grants, reservations and preemption all do it here."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Self

from app.core.books.state import State
from app.core.records.asks import Ask
from app.core.records.pod import Pod
from app.model.counts import Groups

Seats = dict[Pod, str]


class TrialSeats:
    """A context in which seated members count as present on their nodes. Leaving it unseats them."""

    def __init__(self, state: State, ask: Ask, among: Sequence[str] | None = None) -> None:
        """`among` narrows the ask's own allowed nodes."""
        self.allowed = allowed_nodes(ask, among)
        self.seats: Seats = {}
        self.on_node: Groups[str, Pod] = Groups()
        self._state, self._ask = state, ask

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for pod, node in self.seats.items():
            self._state.nodes.unseat(pod.facts, node)

    def seat_members(self, choose: Callable[[Pod], str | None], order: list[Pod] | None = None) -> Pod | None:
        """Seat each member where `choose` says, by default largest first. Returns one that got no node."""
        for pod in order or largest_first(self._state, self._ask.pods):
            node = choose(pod)
            if node is None:
                return pod
            self.seat(pod, node)
        return None

    def seat(self, pod: Pod, node: str) -> None:
        """Seat a member, or move it."""
        if before := self.seats.get(pod):
            self._state.nodes.unseat(pod.facts, before)
            self.on_node.discard(before, pod)
        self._state.nodes.seat(pod.facts, node)
        self.seats[pod] = node
        self.on_node.add(node, pod)

    def among(self, nodes: Sequence[str]) -> Sequence[str]:
        """Those of them that are allowed."""
        return nodes if self.allowed is None else _both(nodes, self.allowed)

    def closest(self, pod: Pod) -> Iterator[str]:
        """The allowed nodes where it could ever fit, those that lack least first."""
        return self._state.nodes.closest(pod.facts, self.allowed)


def allowed_nodes(ask: Ask, among: Sequence[str] | None) -> Sequence[str] | None:
    """Those of `among` that the ask may use. None stands for every node."""
    own = ask.allowed_nodes
    if own is None or among is None:
        return among if own is None else own
    return _both(among, own)


def _both(nodes: Sequence[str], others: Sequence[str]) -> list[str]:
    allowed = set(others)
    return [node for node in nodes if node in allowed]


def largest_first(state: State, pods: list[Pod]) -> list[Pod]:
    """Large members have the fewest places to go."""
    if len(pods) == 1:
        return pods
    return sorted(pods, key=lambda pod: -state.tree.root.share(pod.facts.request))


@contextmanager
def without_hold(state: State, pod: Pod) -> Iterator[None]:
    """Look at the cluster as if the pod had no hold."""
    state.nodes.unseat(pod.facts, pod.node, pod.permanent)
    try:
        yield
    finally:
        state.nodes.seat(pod.facts, pod.node, pod.permanent)
