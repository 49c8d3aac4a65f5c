"""Finding free room for an ask: a node for each of its pods, or for none."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

from app.core.books.state import State
from app.core.records.asks import Ask
from app.core.records.pod import Pod
from app.core.seating.by_domain import domain_seats, topology
from app.core.seating.like_members import OPTIONS, FreeRoom
from app.core.seating.reservations import check_beside, rivals, standing_in_the_way
from app.core.seating.trial_seats import SEARCH_STEPS, Seats, TrialSeats, allowed_nodes, kinds, without_hold
from app.model.refusals import NoRoom, RequiredNodeBlocked, RoomKept
from app.model.resources import total


def find_seats(state: State, ask: Ask, *, to_grant: bool = False) -> Seats | NoRoom | RequiredNodeBlocked:
    """A node with free room for every pod of the ask, or else why not.

    With `to_grant` the caller must grant the seats at once: a gang's members may be left seated for that.
    """
    if node := ask.required_node:
        pod = ask.pods[0]
        if failure := state.nodes.check(pod.facts, node):
            return RequiredNodeBlocked(node, failure)
        return {pod: node} if fits(state, ask, pod, node) else RequiredNodeBlocked(node, RoomKept())
    if wish := topology.wish_of(state, ask):
        return domain_seats.find_seats(state, ask, wish, partial(_seat, state, ask))
    no_room = state.waitlist.no_room
    if no_room and (known := no_room.get(ask.shape)) and not _is_flavored(ask):
        return known
    result = _seat(state, ask, None, to_grant)
    if not isinstance(result, NoRoom) or _is_flavored(ask):
        return result
    depends_on_others = any(state.nodes.minds_neighbours(pod.facts) for pod in ask.pods)
    if not (result.kept or depends_on_others or (ask.is_gang and state.reservations.by_node)):
        state.waitlist.remember_no_room(ask.shape, result)
    return result


def recount(state: State, ask: Ask) -> NoRoom | None:
    """The figures of an ask that lacked room, as they are now. It changes and remembers nothing."""
    wish, seat = topology.wish_of(state, ask), partial(_seat, state, ask)
    found = domain_seats.look_again(state, ask, wish, seat) if wish else seat(None)
    return found if isinstance(found, NoRoom) else None


def fits(state: State, ask: Ask, pod: Pod, node: str) -> bool:
    """Whether the pod fits the node now, and delays no reservation there that holds against its ask."""
    if state.nodes.check(pod.facts, node):
        return False
    return check_beside(state, pod, node, standing_in_the_way(state, ask, node)) is None


def find_node(state: State, ask: Ask, pod: Pod, among: Sequence[str] | None = None) -> tuple[str | None, int]:
    """The best node, and how many were passed over for being reserved. Yielded room is the last resort."""
    own = ask.reservation.seats.get(pod) if ask.reservation else None
    if own and (among is None or own in among) and fits(state, ask, pod, own):
        return own, 0
    yielded, kept = None, 0
    for node in state.nodes.fitting(pod.facts, allowed_nodes(ask, among)):
        others = rivals(state, ask, node) if node in state.reservations.by_node else None
        if not others or check_beside(state, pod, node, others) is None:
            return node, kept
        if yielded is None and len(standing := standing_in_the_way(state, ask, node)) < len(others):
            yielded = None if check_beside(state, pod, node, standing) else node
        kept += 1
    return yielded, kept


def find_offered_node(state: State, ask: Ask, pod: Pod, offered: Sequence[str]) -> str | None:
    """Another node for a hold whose own is not in the scheduler's sample. The caller must move it there."""
    if state.nodes.minds_neighbours(pod.facts):
        with without_hold(state, pod):
            node, _ = find_node(state, ask, pod, offered)
    else:
        node, _ = find_node(state, ask, pod, offered)
    return node


def _is_flavored(ask: Ask) -> bool:
    """Then what is known of its shape does not hold, as that stands for all flavors."""
    return any(pod.flavoring for pod in ask.pods)


def _seat(state: State, ask: Ask, among: Sequence[str] | None, to_grant: bool = False) -> Seats | NoRoom:
    if ask.is_gang:
        return _seat_gang(state, ask, among, to_grant)
    node, kept = find_node(state, ask, pod := ask.pods[0], among)
    return {pod: node} if node else _no_room(state, pod, among, kept, 1, 0)


def _no_room(
    state: State, pod: Pod, among: Sequence[str] | None, kept: int, members: int, with_room: int
) -> NoRoom:
    nodes, failures = (
        len(state.nodes.by_name if among is None else among),
        state.nodes.diagnose(pod.facts, among),
    )
    return NoRoom(pod.facts.request, nodes, failures, kept, members, with_room)


def _seat_gang(state: State, ask: Ask, among: Sequence[str] | None, to_grant: bool) -> Seats | NoRoom:
    """Largest first, each on its best node. Members of different shapes get further tries."""
    members = kinds(state, ask)
    result, stuck = _seat_in_order(state, ask, members, among, to_grant)
    if isinstance(result, NoRoom) and (together := _seat_together(state, ask, members, among)):
        return together
    if not isinstance(result, NoRoom) or len(members) == 1:
        return result
    # Other members may have taken the stuck ones' only nodes, or be the pods that these must sit beside.
    others = [kind for kind in members if kind is not stuck]
    for attempt in ([stuck, *others], [*others, stuck]):
        if attempt != members:
            again, _ = _seat_in_order(state, ask, attempt, among)
            if not isinstance(again, NoRoom):
                return again
            result = replace(result, members_with_room=max(result.members_with_room, again.members_with_room))
    return _pack(state, ask, members, among) or result


def _seat_together(
    state: State, ask: Ask, members: list[list[Pod]], among: Sequence[str] | None
) -> Seats | None:
    """Members that share a claim on local devices follow the first, so it needs a node with room for all."""
    first = next((kind[0].facts for kind in members if kind[0].facts.shared_claims), None)
    if first is None:
        return None
    sharing = [kind for kind in members if kind[0].facts.shared_claims[:1] == first.shared_claims[:1]]
    whole = first._replace(request=total(pod.facts.request for kind in sharing for pod in kind))
    for node in list(islice(state.nodes.fitting(whole, allowed_nodes(ask, among)), OPTIONS)):
        with TrialSeats(state, ask, among) as trial:
            room = FreeRoom(state, ask, trial)
            for kind in sorted(members, key=lambda kind: kind not in sharing):
                there = (node if fits(state, ask, pod, node) else None for pod in kind)
                if trial.seat_alike(kind, there if kind in sharing else room.nodes_for(kind)):
                    break
            else:
                return dict(trial.seats)
    return None


def _seat_in_order(
    state: State, ask: Ask, members: list[list[Pod]], among: Sequence[str] | None, to_grant: bool = False
) -> tuple[Seats | NoRoom, list[Pod]]:
    """The seats, or else the refusal with the kind of member that lacked room."""
    with TrialSeats(state, ask, among) as trial:
        room = FreeRoom(state, ask, trial)
        for kind in members:
            if refusal := room.lack(kind, among):
                return refusal, kind
            if left := trial.seat_alike(kind, room.nodes_for(kind)):
                _, kept = find_node(state, ask, left[0], among)
                return _no_room(state, left[0], among, kept, len(ask.pods), len(trial.seats)), kind
        # Where claims and devices go depends on the order in which they are booked.
        if to_grant and not any(pod.facts.claims or pod.facts.devices for pod in ask.pods):
            return trial.keep(), []
        return dict(trial.seats), []


def _pack(state: State, ask: Ask, members: list[list[Pod]], among: Sequence[str] | None) -> Seats | None:
    """Set the sort policy aside: leave as little over as possible, and failing that search for any seats."""
    with TrialSeats(state, ask, among) as trial:
        room = FreeRoom(state, ask, trial)
        if any(room.lack(kind) for kind in members):
            return None
        if not any(trial.seat_alike(kind, room.tightest_for(kind[0])) for kind in members):
            return dict(trial.seats)
        if len(ask.pods) > SEARCH_STEPS:
            return None
        for pod in list(trial.seats):
            trial.unseat(pod)
        return dict(trial.seats) if trial.search(members, room.options) else None
