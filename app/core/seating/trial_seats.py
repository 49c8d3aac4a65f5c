"""Seating an ask's members one by one, on trial. Grants, reservations and preemption all do it here."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Self

from app.core.books.state import State
from app.core.records.asks import Ask
from app.core.records.pod import Pod
from app.model.counts import Groups

Seats = dict[Pod, str]
SEARCH_STEPS = 200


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

    def keep(self) -> Seats:
        """End the trial with its members still seated, which spares a grant seating them again."""
        seats, self.seats = self.seats, {}
        return seats

    def seat_members(self, choose: Callable[[Pod], str | None]) -> Pod | None:
        """Seat each member where `choose` says, largest first. Returns one that got no node."""
        for members in kinds(self._state, self._ask):
            if left := self.seat_alike(members, map(choose, members)):
                return left[0]
        return None

    def seat_alike(self, members: list[Pod], nodes: Iterator[str | None]) -> list[Pod]:
        """Seat each on the next of `nodes`, until those run out. Returns the members that are left."""
        for index, pod in enumerate(members):
            node = next(nodes, None)
            if node is None:
                return members[index:]
            self.seat(pod, node)
        return []

    def search(self, members: list[list[Pod]], options: Callable[[Pod], list[str]]) -> bool:
        """Seat these kinds by backtracking over each member's `options`. If that fails, none is seated.

        It gives up after `SEARCH_STEPS` seats. Like members never try each other's seats in another order.
        """
        pods = [(pod, index > 0) for kind in members for index, pod in enumerate(kind)]
        choices: list[tuple[list[str], set[str]]] = []  # for each member: the nodes left, and those in vain
        for _ in range(SEARCH_STEPS):
            pod, is_like_last = pods[len(choices)]
            in_vain = set(choices[-1][1]) if is_like_last and not pod.facts.constraints.spread else set()
            choices.append(([node for node in reversed(options(pod)) if node not in in_vain], in_vain))
            while not choices[-1][0]:
                choices.pop()
                if not choices:
                    return False
                choices[-1][1].add(self.unseat(pods[len(choices) - 1][0]))
            self.seat(pods[len(choices) - 1][0], choices[-1][0].pop())
            if len(choices) == len(pods):
                return True
        for pod, _ in pods[: len(choices)]:
            self.unseat(pod)
        return False

    def seat(self, pod: Pod, node: str) -> None:
        """Seat a member, or move it."""
        if pod in self.seats:
            self.unseat(pod)
        self._state.nodes.seat(pod.facts, node)
        self.seats[pod] = node
        self.on_node.add(node, pod)

    def unseat(self, pod: Pod) -> str:
        """Returns the node that it had."""
        node = self.seats.pop(pod)
        self._state.nodes.unseat(pod.facts, node)
        self.on_node.discard(node, pod)
        return node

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


def kinds(state: State, ask: Ask) -> list[list[Pod]]:
    """The members by shape and run time. The largest come first, as they have the fewest places to go."""
    if len(ask.pods) == 1:
        return [ask.pods]
    one_shape = ask.lane is not None and isinstance(ask.shape, frozenset) and len(ask.shape) == 1
    alike: defaultdict[Hashable, list[Pod]] = defaultdict(list)
    for pod in ask.pods:
        alike[one_shape or state.waitlist.pod_shape(pod.facts), pod.run_time, pod.flavoring].append(pod)
    return sorted(alike.values(), key=lambda members: -state.tree.root.share(members[0].facts.request))


@contextmanager
def without_hold(state: State, pod: Pod) -> Iterator[None]:
    """Look at the cluster as if the pod had no hold."""
    state.nodes.unseat(pod.facts, pod.node, pod.permanent)
    try:
        yield
    finally:
        state.nodes.seat(pod.facts, pod.node, pod.permanent)
