"""Room and quota kept for an ask that does not fit yet, and who may use them meanwhile.

A reservation charges no node. Others are simply checked as if its pods were there already, so it keeps what
they need and no more. To yield is to be left out of that check, and so is a pod that will end before the
reservation is due: that is backfill.
"""

import math
from collections.abc import Callable, Mapping, Sequence

from app.core.base.journal import Kind
from app.core.books import totals
from app.core.books.state import State
from app.core.ordering.fair_order import is_ahead, leads
from app.core.records.asks import Ask, Plan, Reservation
from app.core.records.pod import Pod
from app.core.records.queues.accounts import Account
from app.core.records.queues.quota import guarantor
from app.core.records.triggers import Change, LineKey
from app.model.pod import PodFacts
from app.model.refusals import NodeNotFound, PredicateFailure
from app.model.resources import Resources, fits_within

DISPLACED_PAUSE = 2.0
SENIOR_AFTER = 30.0  # shares flip as pods end; past this age a flip no longer costs a reservation its room


def reserve(
    state: State,
    ask: Ask,
    seats: dict[Pod, str],
    plan: Plan | None = None,
    *,
    accounts: tuple[Account, ...] = (),
    due: float | None = None,
) -> Reservation:
    """Keep these seats for the ask, and its quota in `accounts`, in place of what it had.

    With a plan, its quota is kept in all its accounts.
    """
    before = ask.reservation.seats if ask.reservation else {}
    cancel(state, ask, kept=seats)
    serial = next(state.reservations.serials)
    reservation = ask.reservation = Reservation(
        ask, seats, ask.request, ask.charge, state.now, serial, plan, accounts, due
    )
    reservation.surprises_seen = state.books.surprises
    for account in accounts:
        account.reservations[reservation] = None
    if ask.first_reserved is None:
        ask.first_reserved = state.now
    state.reservations.all[reservation] = None
    for pod, node in seats.items():
        state.reservations.by_node.setdefault(node, {})[pod] = reservation
        if plan and pod.facts.claims:
            state.nodes.storage.promise(pod.facts, node)
        if plan and plan.cause:
            state.deferred.nominate(pod)
        if before.get(pod) != node:
            state.note(Kind.POD_RESERVED, pod, node)
    if plan:
        totals.promise(state, ask.app, reservation.charge, 1)
        state.waitlist.forget_no_room(ask.shape)  # the planner may have packed a gang better
        totals.relane(state, ask)
    elif accounts and not seats:
        state.reservations.quota_only[reservation] = None
    elif not ask.required_node:
        state.reservations.ordinary[reservation] = None
        reservation.line = line_of(ask)
    return reservation


def cancel(state: State, ask: Ask, kept: dict[Pod, str] | None = None) -> None:
    """End the ask's reservation. Victims that were not evicted yet stay."""
    reservation, ask.reservation = ask.reservation, None
    if reservation is None:
        return
    del state.reservations.all[reservation]
    state.reservations.ordinary.pop(reservation, None)
    state.reservations.quota_only.pop(reservation, None)
    for account in reservation.accounts:
        del account.reservations[reservation]
    state.waitlist.quota_freed(reservation.accounts)
    if reservation.line:
        state.waitlist.signal(reservation.line)
        state.waitlist.signal(Change.RESERVATIONS)  # also if it is met: its place under the bound is free
    for pod, node in reservation.seats.items():
        del state.reservations.by_node[node][pod]
        if not state.reservations.by_node[node]:
            del state.reservations.by_node[node]
        if reservation.plan and pod.facts.claims:
            state.nodes.storage.end_promise(pod.facts)
            state.waitlist.signal(Change.VOLUMES)
        if reservation.plan and reservation.plan.cause:
            state.deferred.nominate(pod)
        if not kept or kept.get(pod) != node:
            totals.count_release(state)
            state.waitlist.room_freed(node)
            state.waitlist.signal(Change.RESERVATIONS)
            state.note(Kind.POD_UNRESERVED, pod, node)
    if reservation.plan:
        totals.promise(state, ask.app, reservation.charge, -1)
        for victim in reservation.plan.unsent:
            spare_victim(state, victim)


def spare_victim(state: State, victim: Pod) -> None:
    """Count it as staying again, unless it is being deleted."""
    state.cluster.budgets.unplan(victim.facts)
    if victim.facts.deleted_at is None:
        totals.set_leaving(state, victim, False)


def line_of(ask: Ask) -> LineKey:
    rules = ask.pods[0].facts.constraints.node_rules
    return LineKey(ask.queue, frozenset(ask.request), rules.selector, rules.affinity)


def rivals(state: State, ask: Ask, node: str) -> dict[Pod, Reservation]:
    return {
        pod: other for pod, other in state.reservations.by_node.get(node, {}).items() if other.ask is not ask
    }


def standing_in_the_way(
    state: State, ask: Ask, node: str, gives_way: Callable[[Reservation], bool] | None = None
) -> dict[Pod, Reservation]:
    """The pods for which room on `node` is kept from `ask`. `gives_way` is `yields`, with a memory."""
    own, others = ask.reservation, rivals(state, ask, node)
    if own and own.plan and len(others) < len(state.reservations.by_node.get(node, ())):
        # Its own plan is on this node. A later plan has counted it in, but only with these very seats.
        return {
            pod: other
            for pod, other in others.items()
            if other.plan and (ask.is_gang or other.serial < own.serial)
        }
    gives_way = gives_way or (lambda other: yields(state, other, ask))
    return {pod: other for pod, other in others.items() if not gives_way(other)}


def check_beside(
    state: State,
    pod: Pod,
    node: str,
    reserved: Mapping[Pod, Reservation],
    without: Sequence[PodFacts] = (),
    end: float | None = None,
) -> PredicateFailure | NodeNotFound | None:
    """Why a pod that fits the node now would delay these reservations, if it would.

    It does not if it ends before they are due, or fits beside them and the pods that will still run then.
    """
    gone, delayed = _when_due(state, pod, node, reserved, end)
    gone.update((facts.uid, facts) for facts in without)
    return state.nodes.check(pod.facts, node, gone.values(), delayed) if delayed else None


def copies_beside(state: State, pod: Pod, node: str, reserved: Mapping[Pod, Reservation]) -> int:
    """How many such pods would delay none of these reservations, as `NodeCache.copies_on` counts."""
    gone, delayed = _when_due(state, pod, node, reserved, None)
    return state.nodes.copies_on(pod.facts, node, gone.values(), delayed)


def _when_due(
    state: State, pod: Pod, node: str, reserved: Mapping[Pod, Reservation], end: float | None
) -> tuple[dict[str, PodFacts], list[PodFacts]]:
    """The pods that will have left the node, by UID, and the reserving ones that this pod would meet."""
    end = pod.run_time.end(state.now) if end is None else end
    delayed = {other: each.due for other, each in reserved.items() if not ends_in_time(each, end)}
    if not delayed:
        return {}, []
    due = min(each or -math.inf for each in delayed.values())
    neighbours = state.books.on_node.get(node, ()) if due >= state.now else ()
    gone = {other.facts.uid: other.facts for other in neighbours if state.now <= other.ends_at <= due}
    gone.pop(pod.facts.uid, None)
    return gone, [other.facts for other in delayed]


def ends_in_time(reservation: Reservation, end: float) -> bool:
    return reservation.due is not None and end <= reservation.due


def yields(state: State, reservation: Reservation, ask: Ask, charge: Resources | None = None) -> bool:
    """Whether `ask` may take the room that the reservation keeps."""
    holder = reservation.ask
    if reservation.plan or holder.required_node:
        return reservation.plan is None and bool(ask.required_node)
    return bool(ask.required_node) or outranks(state, ask, holder, charge)


def displaces(state: State, ask: Ask, other: Reservation) -> bool:
    """Whether `ask` may end the reservation to make its own.

    Claims can form a ring of any length, so one that was just displaced itself may not.
    """
    if state.now < ask.displaced_at + DISPLACED_PAUSE:
        if ask.lane:
            state.waitlist.wake_at(ask.lane, ask.displaced_at + DISPLACED_PAUSE)
        return False
    if (lead := leads(ask, other.ask)) is not None:
        return lead and yields(state, other, ask)
    return yields(state, other, ask) and not outranks(state, other.ask, ask)


def displace(state: State, reservation: Reservation) -> None:
    """End it in favour of another's."""
    reservation.ask.displaced_at = state.now
    cancel(state, reservation.ask)
    state.waitlist.wake(reservation.ask.lane)


def outranks(state: State, ask: Ask, other: Ask, charge: Resources | None = None) -> bool:
    """Whether `ask` has the better claim on room, with its own charge or the one given.

    Two asks may each outrank the other. The most senior outranks all, so no ring can block itself.
    """
    if ask.urgent or _has_better_claim(ask, other, charge):
        return True
    if _is_senior(state, ask) and (not _is_senior(state, other) or _seniority(ask) < _seniority(other)):
        return True
    # Seniority saves up room from smaller asks. Against one as large, it would only undo fair order.
    is_peer = ask.priority > other.priority or fits_within(other.request, ask.request)
    # A lasting lead does not flip as pods end, and an ask that waits gains it in time, so none starves.
    if (lead := leads(ask, other)) or (lead is not None and not is_peer):
        return lead
    return (is_peer or not _is_senior(state, other)) and is_ahead(ask, other, clearly=not is_peer)


def _has_better_claim(ask: Ask, holder: Ask, charge: Resources | None) -> bool:
    queue = guarantor(ask, charge)
    return bool(queue and holder.queue and queue not in holder.queue.lineage and not guarantor(holder))


def _is_senior(state: State, ask: Ask) -> bool:
    return ask.first_reserved is not None and state.now >= ask.first_reserved + SENIOR_AFTER


def _seniority(ask: Ask) -> tuple[float, str]:
    return (ask.first_reserved or 0.0, ask.pods[0].facts.uid)
