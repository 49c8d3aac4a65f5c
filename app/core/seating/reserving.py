"""When an ask may reserve nodes, and which."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice

from app.core.books.state import State
from app.core.ordering.fair_order import is_ahead, is_owed_turn
from app.core.records.asks import Ask, Lane, Reservation
from app.core.records.pod import Pod
from app.core.records.run_time import GRACE
from app.core.records.triggers import Change, Trigger
from app.core.seating import lasting_pods, rationing, reservations
from app.core.seating.by_domain import domain_reserving, topology
from app.core.seating.due_seats import DueSeats
from app.core.seating.flavor_choices import each_allowed, follow_seats
from app.core.seating.quota_reservations import limited_accounts
from app.core.seating.trial_seats import Seats, TrialSeats, kinds
from app.model.pod import PodFacts
from app.model.resources import fits_within, total

RESERVE_AFTER = 2.0
MOVE_AFTER = 30.0  # then the nodes are chosen again, if others may have drained further
MAX_RESERVATIONS = 32
MAX_RESERVED_SHARE = 0.5  # of each resource of the cluster
MANY_MEMBERS = 32  # for fewer, a search for each is quicker than sorting all nodes
_NODES_CONSIDERED = 50

Lasting = Mapping[str, list[PodFacts]]  # by node, the pods that are not expected to end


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


def reserve_ordinary(state: State, lane: Lane, ask: Ask) -> list[Trigger]:
    """Reserve nodes and quota for a lane's first ask, in its turn. Returns what could change that."""
    if (own := ask.reservation) and own.seats:
        _trade_seniority(state, ask)
        if topology.keeps_to_domain(state, ask, own.seats.values()):
            return _review(state, lane, ask, own)
        reservations.cancel(state, ask)
    line, kept = reservations.line_of(ask), state.reservations
    for other in [other for other in kept.ordinary if other.ask.lane is lane]:
        reservations.cancel(state, other.ask)  # it has fallen behind, and wants the same room
    # Reserving for all would leave no gaps to fill. One that cannot tell its time may never be met, though.
    ahead = [other for other in kept.ordinary if other.line == line and not is_ahead(ask, other.ask)]
    if not all(rationing.is_rationed(state, other) for other in ahead):
        return [line]
    if (first := state.waitlist.first_in_line(line)) and is_ahead(first.asks.first(), ask):
        return [line]
    if ahead and rationing.await_budget(state, rationing.FURTHER_BACK):
        return [line]
    if state.now < ask.since + RESERVE_AFTER:
        state.waitlist.wake_at(lane, ask.since + RESERVE_AFTER)
        return []
    timed = _soonest(state, ask)
    if timed is None and rationing.await_budget(state, rationing.FIRST_IN_LINE) and not is_owed_turn(ask):
        return [line]
    if ask.first_reserved is None:  # it ages even while the bound keeps it out, or it could starve there
        ask.first_reserved = state.now
    _trade_seniority(state, ask)
    if state.now < (senior_at := ask.first_reserved + reservations.SENIOR_AFTER):
        state.waitlist.wake_at(lane, senior_at)
    displaced = _make_way(state, ask)
    if displaced is None:
        return [Change.RESERVATIONS]
    if not _reserve(state, lane, ask, timed):
        return []
    for other in displaced:
        reservations.displace(state, other)
    return _await_review(state, lane, ask)


def _trade_seniority(state: State, ask: Ask) -> None:
    """An ask that is annotated to go ahead swaps ages with those it passes, so its leaf gains nothing."""
    if ask.queue is None or not ask.queue.allowance.properties.annotated_priorities:
        return
    for other in [each.ask for each in state.reservations.ordinary]:
        passes = other.queue is ask.queue and ask.leaf_priority > other.leaf_priority and is_ahead(ask, other)
        if passes and (other.first_reserved or 0) < (ask.first_reserved or 0):
            ask.first_reserved, other.first_reserved = other.first_reserved, ask.first_reserved


def _review(state: State, lane: Lane, ask: Ask, own: Reservation) -> list[Trigger]:
    """Choose the seats again if they are lost, if the due time has passed, or if better ones may be had."""
    is_late = own.due is not None and state.now >= own.due + GRACE
    is_old = own.due is None and state.now >= own.made_at + lasting_pods.PATIENCE
    surprised = is_old or own.surprises_seen != state.books.surprises
    if is_late or (surprised and not _still_possible(state, own)):
        on_seats = (pod for node in set(own.seats.values()) for pod in state.books.on_node.get(node, ()))
        # Moving on from pods that overstay could go on for ever, so it stays, and lets no more in.
        overdue = own.overdue or (is_late and any(pod.ends_at < state.now for pod in on_seats))
        _reserve(state, lane, ask, None if overdue else _soonest(state, ask), overdue=overdue)
    elif surprised and state.now < own.made_at + MOVE_AFTER:
        state.waitlist.wake_at(lane, own.made_at + MOVE_AFTER)
    elif surprised:
        timed = None if own.overdue else _soonest(state, ask)
        if own.due is None or (timed and timed.due < own.due):
            _reserve(state, lane, ask, timed, overdue=own.overdue)
        else:
            own.made_at, own.surprises_seen = state.now, state.books.surprises
    if ask.reservation is None:
        return []
    if (due := ask.reservation.due) is not None:
        state.waitlist.wake_at(lane, due + GRACE)
    elif state.tree.root.ends or ask.reservation.accounts:  # patience runs out with no event
        state.waitlist.wake_at(lane, ask.reservation.made_at + lasting_pods.PATIENCE)
    if ask.first_reserved and state.now < (senior_at := ask.first_reserved + reservations.SENIOR_AFTER):
        state.waitlist.wake_at(lane, senior_at)
    return _await_review(state, lane, ask)


def _await_review(state: State, lane: Lane, ask: Ask) -> list[Trigger]:
    """Pods that come and go matter once the seats may be chosen again, or if a backfilled one is late."""
    own = ask.reservation
    if own and own.due is None and not state.books.backfilled and state.now < own.made_at + MOVE_AFTER:
        state.waitlist.wake_at(lane, own.made_at + MOVE_AFTER)
        return []
    return [Change.NEIGHBOURS]


def _reserve(state: State, lane: Lane, ask: Ask, timed: DueSeats | None, *, overdue: bool = False) -> bool:
    """Take the timed seats, or else the closest. Returns False if the ask could never fit."""
    seats, due = timed or (_closest(state, ask), None)
    if seats is None:
        reservations.cancel(state, ask)
        ask.first_reserved = None
        return False
    follow_seats(state, ask, seats)
    accounts = limited_accounts(ask)
    has_waited = state.now >= (ask.first_reserved or state.now) + lasting_pods.PATIENCE
    if accounts and due is None and has_waited and lasting_pods.block(state, ask, seats):
        accounts = ()  # it may never start, and would shut its queue on every node
    reservation = reservations.reserve(state, ask, seats, accounts=accounts, due=due)
    reservation.overdue = overdue
    if due is not None:
        state.waitlist.wake_at(lane, due + GRACE)
        for node in set(seats.values()):  # pods that end in time may now use it
            state.waitlist.room_freed(node)
    return True


def _soonest(state: State, ask: Ask) -> DueSeats | None:
    """In any flavor that its quota allows."""
    found = [timed for _ in each_allowed(state, ask) if (timed := domain_reserving.soonest(state, ask))]
    return min(found, key=lambda timed: timed.due, default=None)


def _closest(state: State, ask: Ask) -> Seats | None:
    """In the first flavor that its quota allows and that could ever hold it."""
    choose = partial(_choose_seats, state, ask)
    found = (domain_reserving.closest(state, ask, choose) for _ in each_allowed(state, ask))
    return next(filter(None, found), None)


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
        if reservations.displaces(state, ask, other):
            displaced.append(other)
            if is_within_bound():
                return displaced
    return None


def _choose_seats(state: State, ask: Ask, among: Sequence[str] | None) -> Seats | None:
    """Seats that wait for no lasting pod, if there are such."""
    seats = _seat_closest(state, ask, among, {})
    if seats and lasting_pods.block(state, ask, seats):
        lasting = lasting_pods.nodes_beside(state, ask, among)
        return (_seat_closest(state, ask, list(lasting), lasting) if lasting else None) or seats
    return seats


def _seat_closest(state: State, ask: Ask, among: Sequence[str] | None, lasting: Lasting) -> Seats | None:
    with TrialSeats(state, ask, among) as trial:
        for members in kinds(state, ask):
            if trial.seat_alike(members, _nodes_for(state, ask, trial, lasting, members)):
                return None
        return dict(trial.seats)


def _nodes_for(
    state: State, ask: Ask, trial: TrialSeats, lasting: Lasting, members: list[Pod]
) -> Iterator[str | None]:
    """A node for each of these like members. Seat each before asking for the next."""
    many = len(members) >= MANY_MEMBERS
    closest = state.nodes.closest_for_many(members[0].facts, trial.allowed) if many else None
    for pod in members:
        yield (node := _choose_node(state, ask, trial, lasting, pod, closest or trial.closest(pod)))
        if closest and node:
            closest.renew(node)


def _choose_node(
    state: State, ask: Ask, trial: TrialSeats, lasting: Lasting, pod: Pod, closest: Iterable[str]
) -> str | None:
    """The node closest to having room, of those where the pod fits once all that can end has ended."""
    cache, facts, sharing = state.nodes, pod.facts, trial.on_node
    possible = (
        node
        for node in closest
        if not (beside := [*lasting.get(node, ()), *(other.facts for other in sharing.get(node, ()))])
        or cache.could_ever_fit(facts, node, beside)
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
