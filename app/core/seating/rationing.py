"""Charging reservations that have no due time for the room that they keep idle.

An empty budget stops new ones, and never ends one. Room that nobody else waits for costs nothing.
"""

import math
from collections import defaultdict

from app.core.books.state import State
from app.core.records.asks import Reservation
from app.core.records.queues.idle_budget import FULL, IdleBudget
from app.core.seating import reservations

MEASURE_GAP = 1.0
LONGEST_CHARGE = 2 * 24 * 3600.0  # or one that can never be met would keep all others from reserving
FIRST_IN_LINE, FURTHER_BACK = 0.0, FULL / 2  # the balance that an ask needs to reserve


def is_rationed(state: State, reservation: Reservation) -> bool:
    return reservation.due is None or reservation.due < state.now


def measure_soon(state: State) -> None:
    """Have the idle room measured again, if anything has changed. Call it when the loop runs dry."""
    kept = state.reservations
    is_measured = kept.ordinary or kept.quota_only or kept.spenders
    if is_measured and state.books.releases + state.tries != kept.measured.changes:
        _measure_at(state, max(state.now, kept.measured.taken_at + MEASURE_GAP))


def await_budget(state: State, level: float) -> bool:
    """Whether the cluster's budget is below `level`. If so, each line is woken once it is not."""
    when = state.reservations.idle_budget.reaches(level, state.now)
    if when > state.now:
        measured = state.reservations.measured
        measured.balance = min(measured.balance, state.reservations.idle_budget.balance(state.now))
        if when < math.inf:
            _measure_at(state, when)
    return when > state.now


def _measure_at(state: State, when: float) -> None:
    state.timers.by(when, _measure, state)


def _measure(state: State) -> None:
    kept = state.reservations
    before, kept.measured.balance = kept.measured.balance, kept.idle_budget.balance(state.now)
    idle: defaultdict[IdleBudget, float] = defaultdict(float, dict.fromkeys(kept.spenders, 0.0))
    kept.measured.taken_at = state.now
    for reservation in [*kept.ordinary, *kept.quota_only]:
        ask = reservation.ask
        charged_until = (ask.first_reserved or state.now) + LONGEST_CHARGE
        if ask.lane is None or ask.lane.asks.first() is not ask:  # nothing else would notice
            reservations.cancel(state, ask)
            state.waitlist.wake(ask.lane)
        elif is_rationed(state, reservation) and state.now < charged_until and len(state.waitlist.lanes) > 1:
            if reservation.seats:
                idle[kept.idle_budget] += _idle_on_nodes(state, reservation)
            else:
                idle[reservation.accounts[-1].idle_budget] += _idle_quota(reservation)
            _measure_at(state, charged_until)
    for budget, part in idle.items():
        budget.spend(part, state.now)
    kept.spenders = {budget: None for budget, part in idle.items() if part}
    kept.measured.changes = state.books.releases + state.tries
    for level in (FIRST_IN_LINE, FURTHER_BACK) if (lines := state.waitlist.lines()) else ():
        if not await_budget(state, level) and before < level:
            for line in lines:
                state.waitlist.signal(line)


def _idle_on_nodes(state: State, reservation: Reservation) -> float:
    """In the resource of which the ask wants the largest part of the cluster."""
    request, capacity = reservation.request, state.nodes.capacity
    name = max(request, key=lambda name: request[name] / capacity.get(name, math.inf))
    wanted: defaultdict[str, int] = defaultdict(int)
    for pod, node in reservation.seats.items():
        wanted[node] += pod.facts.request.get(name, 0)
    idle = sum(min(max(state.nodes.free(node).get(name, 0), 0), amount) for node, amount in wanted.items())
    return idle / capacity.get(name, math.inf)


def _idle_quota(reservation: Reservation) -> float:
    """In the resource of which the ask wants the largest part of the max."""
    account, charge = reservation.accounts[-1], reservation.charge
    limits = {name: limit for name, limit in account.max.items() if limit and name in charge}
    if not limits:
        return 0.0
    name = max(limits, key=lambda name: charge[name] / limits[name])
    return min(max(limits[name] - account.used.get(name, 0), 0), charge[name]) / limits[name]
