"""Finding free room for an ask: a node for each of its pods, or for none."""

from collections.abc import Collection, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from app.core.books import totals
from app.core.books.state import State
from app.core.records.asks import Ask, Lane
from app.core.records.pod import Pod, Stage
from app.core.seating.reservations import rivals, standing_in_the_way
from app.model.refusals import NoRoom, RequiredNodeBlocked, RoomKept

Seats = dict[Pod, str]


def find_seats(state: State, ask: Ask) -> Seats | NoRoom | RequiredNodeBlocked:
    if node := ask.required_node:
        pod = ask.pods[0]
        if failure := state.layout.check(pod.facts, node):
            return RequiredNodeBlocked(node, failure)
        return {pod: node} if fits(state, ask, pod, node) else RequiredNodeBlocked(node, RoomKept())
    if known := state.waitlist.no_room.get(ask.shape):
        return known
    result = _seat_gang(state, ask) if ask.is_gang else _seat_one(state, ask, ask.pods[0])
    if not isinstance(result, NoRoom):
        return result
    depends_on_others = any(state.layout.minds_neighbours(pod.facts) for pod in ask.pods)
    if not (result.kept or depends_on_others or (ask.is_gang and state.reserved)):
        state.waitlist.no_room[ask.shape] = result
    return result


def fits(state: State, ask: Ask, pod: Pod, node: str) -> bool:
    return state.layout.check(pod.facts, node, beside=standing_in_the_way(state, ask, node)) is None


def is_kept_from(state: State, lane: Lane, nodes: Collection[str]) -> bool:
    """Whether reservations leave a lane that they held up before nothing on these nodes either."""
    if not (isinstance(lane.refusal, NoRoom) and lane.refusal.kept) or not all(
        n in state.reserved for n in nodes
    ):
        return False
    ask = lane.asks.first()
    kinds = {pod.facts.gang.group: pod for pod in ask.pods}.values()
    return not any(fits(state, ask, pod, node) for node in nodes for pod in kinds)


def find_node(state: State, ask: Ask, pod: Pod, among: Sequence[str] | None = None) -> tuple[str | None, int]:
    """The best node, and how many were passed over for being reserved. Yielded room is the last resort."""
    own = ask.reservation.seats.get(pod) if ask.reservation else None
    if own and fits(state, ask, pod, own):
        return own, 0
    yielded, kept = None, 0
    for node in state.layout.fitting(pod.facts, among):
        others = [other.facts for other in rivals(state, ask, node)] if node in state.reserved else None
        if not others or state.layout.check(pod.facts, node, beside=others) is None:
            return node, kept
        if yielded is None and len(beside := standing_in_the_way(state, ask, node)) < len(others):
            yielded = None if state.layout.check(pod.facts, node, beside=beside) else node
        kept += 1
    return yielded, kept


def find_offered_node(state: State, ask: Ask, pod: Pod, offered: Sequence[str]) -> str | None:
    """Another node for a hold whose own is not in the scheduler's sample. The caller must move it there."""
    if state.layout.minds_neighbours(pod.facts):
        with lifted(state, pod):
            node, _ = find_node(state, ask, pod, offered)
    else:
        node, _ = find_node(state, ask, pod, offered)
    if node or ask.is_gang or ask.swapped or ask.has_evicted:
        return node
    # A burst can hold every offered node. Trading with a like pod saves a refusal and a nomination.
    others = _pods_on(state, offered)
    like = (other for other in others if _may_trade(other) and other.ask and other.ask.shape == ask.shape)
    return pod.node if _trade(state, pod, like) else None


def trade_within_gang(state: State, ask: Ask, pod: Pod, offered: Sequence[str]) -> None:
    """Give a member the node of a like one that the scheduler has not come for, if that one is offered.

    The scheduler takes members in its own order, spreads them as it goes, and offers a sample of the
    nodes. Which of two like members sits where changes nothing for the gang.
    """
    shape_of, nodes = state.waitlist.pod_shape, set(offered)
    others = ask.pods if len(ask.pods) <= len(offered) else _pods_on(state, offered)
    members = (other for other in others if other.ask is ask and other.node in nodes and not other.nominated)
    _trade(state, pod, (other for other in members if shape_of(other.facts) == shape_of(pod.facts)))


def hardest_first(state: State, pods: list[Pod]) -> list[Pod]:
    """Large members first, as they have the fewest places to go."""
    if len(pods) == 1:
        return pods
    return sorted(pods, key=lambda pod: -state.tree.root.share(pod.facts.request))


@contextmanager
def trial_seats(state: State) -> Iterator[Seats]:
    """Pods put in here with `try_seat` count as present until the block ends."""
    seats: Seats = {}
    try:
        yield seats
    finally:
        for pod, node in seats.items():
            state.layout.unseat(pod.facts, node)


def try_seat(state: State, seats: Seats, pod: Pod, node: str) -> None:
    state.layout.seat(pod.facts, node)
    seats[pod] = node


@contextmanager
def lifted(state: State, pod: Pod) -> Iterator[None]:
    """Look at the cluster as if the pod had no hold."""
    state.layout.unseat(pod.facts, pod.node, pod.lasting)
    try:
        yield
    finally:
        state.layout.seat(pod.facts, pod.node, pod.lasting)


def _pods_on(state: State, nodes: Sequence[str]) -> Iterator[Pod]:
    """On those of them that have a hold."""
    return (pod for node in nodes if node in state.held_on for pod in state.on_node[node])


def _trade(state: State, pod: Pod, others: Iterator[Pod]) -> bool:
    other = next((other for other in others if other.stage is Stage.HELD), None)
    if other:
        node = other.node
        totals.move(state, other, Stage.HELD, pod.node)
        totals.move(state, pod, pod.stage, node)
    return other is not None


def _may_trade(pod: Pod) -> bool:
    settled = pod.required_node or pod.nominated or (pod.ask and (pod.ask.swapped or pod.ask.has_evicted))
    return pod.stage is Stage.HELD and not settled


def _seat_one(state: State, ask: Ask, pod: Pod) -> Seats | NoRoom:
    node, kept = find_node(state, ask, pod)
    return {pod: node} if node else _no_room(state, pod, kept, 1, 0)


def _no_room(state: State, pod: Pod, kept: int, members: int, with_room: int) -> NoRoom:
    layout = state.layout
    return NoRoom(pod.facts.request, len(layout.nodes), layout.survey(pod.facts), kept, members, with_room)


def _seat_gang(state: State, ask: Ask) -> Seats | NoRoom:
    members = hardest_first(state, ask.pods)
    result, stuck = _seat_in_order(state, ask, members)
    if isinstance(result, NoRoom):
        # Other members may have taken the stuck ones' only nodes, or be the pods that these must sit beside.
        alike = {pod: None for pod in members if state.waitlist.pod_shape(pod.facts) == stuck}
        others = [pod for pod in members if pod not in alike]
        for attempt in ([*alike, *others], [*others, *alike]):
            if attempt != members:
                again, _ = _seat_in_order(state, ask, attempt)
                if not isinstance(again, NoRoom):
                    return again
                result = replace(
                    result, members_with_room=max(result.members_with_room, again.members_with_room)
                )
    return result


def _seat_in_order(state: State, ask: Ask, pods: list[Pod]) -> tuple[Seats | NoRoom, Hashable]:
    """The seats, or else the refusal with the shape of the pod that found none."""
    with trial_seats(state) as seats:
        for pod in pods:
            node, kept = find_node(state, ask, pod)
            if node is None:
                return _no_room(state, pod, kept, len(pods), len(seats)), state.waitlist.pod_shape(pod.facts)
            if pod is pods[-1]:
                return {**seats, pod: node}, None
            try_seat(state, seats, pod, node)
    return {}, None
