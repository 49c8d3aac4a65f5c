"""When an ask may reserve, and where."""

from functools import partial
from itertools import islice

from app.core.books.state import State
from app.core.records.asks import Ask, Lane, Reservation
from app.core.records.pod import Pod
from app.core.seating import reservations
from app.core.seating.trial_seats import Seats, TrialSeats
from app.model.resources import fits_within, total

RESERVE_AFTER = 2.0
MOVE_AFTER = 30.0  # then the choice of nodes is made again, in case others have drained further
MAX_RESERVATIONS = 32
MAX_RESERVED_SHARE = 0.5  # of each resource of the cluster
_NODES_CONSIDERED = 50


def reserve_required_node(state: State, ask: Ask) -> None:
    """Reserve a DaemonSet pod's node, if it could ever fit there."""
    pod, node = ask.pods[0], ask.required_node
    seats = {}
    if facts := state.nodes.by_name.get(node):
        permanent = [other.facts.request for other in state.books.on_node.get(node, ()) if other.permanent]
        needed = total([*permanent, ask.request])
        if fits_within({name: needed[name] for name in ask.request}, facts.capacity):
            seats = {pod: node}
    if ask.reservation is None or ask.reservation.seats != seats:
        reservations.reserve(state, ask, seats)


def reserve_ordinary(state: State, lane: Lane, ask: Ask) -> bool:
    """Reserve for a lane's first ask if it is due. Returns whether only the bound stops it."""
    if state.now < ask.since + RESERVE_AFTER:
        state.waitlist.wake_at(lane, ask.since + RESERVE_AFTER)
        return False
    if ask.first_reserved is None:  # it ages even while the bound keeps it out, or it could starve there
        ask.first_reserved = state.now
    if state.now < (senior_at := ask.first_reserved + reservations.SENIOR_AFTER):
        state.waitlist.wake_at(lane, senior_at)
    own = ask.reservation
    if own and state.now < own.made_at + MOVE_AFTER and _still_possible(state, own):
        return False
    # Those behind it in the lane want the same room, and reserve in their turn.
    if lane.reserver and lane.reserver is not ask and lane.reserver.lane is lane:
        reservations.cancel(state, lane.reserver)
    displaced = [] if own else _make_way(state, ask)
    if displaced is None:
        return True
    seats = _choose_seats(state, ask)
    if seats is None:
        reservations.cancel(state, ask)
        ask.first_reserved = None
        return False
    for other in displaced:
        reservations.cancel(state, other.ask)
        state.waitlist.wake(other.ask.lane)
    reservations.reserve(state, ask, seats)
    lane.reserver = ask
    state.timers.at(state.now + MOVE_AFTER, _review, state, ask, ask.reservation)
    return False


def _review(state: State, ask: Ask, reservation: Reservation | None) -> None:
    """Nothing else would notice that its queue has filled up, or that another ask leads its lane now."""
    if ask.reservation is reservation and ask.lane:
        if ask.lane.asks.first() is not ask:
            reservations.cancel(state, ask)
        state.waitlist.wake(ask.lane)


def _still_possible(state: State, reservation: Reservation) -> bool:
    return all(state.nodes.could_ever_fit(pod.facts, node) for pod, node in reservation.seats.items())


def _make_way(state: State, ask: Ask) -> list[Reservation] | None:
    """The reservations that must end to keep within the bound, or None if they would not yield."""
    standing = list(state.reservations.ordinary)
    displaced: list[Reservation] = []

    def is_within_bound() -> bool:
        others = len(standing) - len(displaced)
        if not 0 < others < MAX_RESERVATIONS:
            return others == 0  # one alone may be of any size
        reserved = total([ask.request, *(other.request for other in standing if other not in displaced)])
        capacity = state.nodes.capacity
        return all(reserved[name] <= MAX_RESERVED_SHARE * capacity.get(name, 0) for name in ask.request)

    if is_within_bound():
        return displaced
    for other in reversed(standing):
        if len(standing) >= MAX_RESERVATIONS and state.now < other.made_at + RESERVE_AFTER:
            continue  # every grant turns the fair order, and the places would change hands each time
        # Mutual yielding would pass the place back and forth.
        if reservations.yields(state, other, ask) and not reservations.outranks(state, other.ask, ask):
            displaced.append(other)
            if is_within_bound():
                return displaced
    return None


def _choose_seats(state: State, ask: Ask) -> Seats | None:
    with TrialSeats(state, ask) as trial:
        stuck = trial.seat_members(partial(_choose_node, state, ask, trial))
        return None if stuck else dict(trial.seats)


def _choose_node(state: State, ask: Ask, trial: TrialSeats, pod: Pod) -> str | None:
    """The node closest to having room, of those where the pod fits once all that can end has ended."""
    cache, facts, sharing = state.nodes, pod.facts, trial.on_node
    possible = (
        node
        for node in trial.closest(pod)
        if node not in sharing or cache.could_ever_fit(facts, node, [other.facts for other in sharing[node]])
    )
    fallback = None
    for node in islice(possible, _NODES_CONSIDERED + len(sharing)):
        stays = ask.reservation is not None and ask.reservation.seats.get(pod) == node
        others = (reservations.standing_in_the_way if stays else reservations.rivals)(state, ask, node)
        if others and fallback:
            continue
        passing = [other for other in state.books.on_node.get(node, ()) if not other.permanent]
        if cache.check(facts, node, without=[other.facts for other in passing]) is not None:
            continue
        # Pods in no queue may be services that never end, and another's reservation may come first.
        managed = [other.facts for other in passing if other.app]
        if not others and (len(managed) == len(passing) or cache.check(facts, node, without=managed) is None):
            return node
        fallback = fallback or node
    return fallback
