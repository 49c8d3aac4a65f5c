"""Evicting backfilled pods that run past the run times on which they got in."""

from itertools import islice

from app.core.base.journal import Cause
from app.core.books.state import State
from app.core.preemption import plans, preemptors
from app.core.preemption.planning import planner, victim_policy
from app.core.records.asks import Ask, Lane
from app.core.records.pod import Pod
from app.core.records.run_time import GRACE
from app.core.records.victim_search import VictimSearch

MAX_OVERSTAYERS = 1_000


def evict_overstayers(state: State, lane: Lane, ask: Ask) -> bool:
    """Evict backfilled pods that are past their run times, if they are all that still delays the reservation.

    Returns whether it made such a plan.
    """
    own = ask.reservation
    if own is None or not state.books.backfilled or ask.evicted_in_vain or state.status.stale:
        return False
    if own.due is not None and state.now < own.due and own.surprises_seen == state.books.surprises:
        return False  # nothing has ended early, so pods within their run times still delay it
    late = in_way_of(state, lane, ask)
    nodes = list(dict.fromkeys(own.seats.values())) or None
    search = VictimSearch(may_break_gangs=True, useful=late)
    draft = planner.plan(state, ask, victim_policy.for_overstay(late), nodes, search) if late else None
    if draft and draft.victims and not plans.awaits_placeholders(state, ask, draft):
        plans.carry_out(state, ask, Cause.OVERSTAY, draft)
        return True
    if any(state.cluster.budgets.covering(pod.facts) or pod.spared_until > state.now for pod in late):
        state.waitlist.wake_at(lane, state.now + preemptors.LONGEST_RETRY)
    return False


def look_soon(state: State, lane: Lane, ask: Ask) -> None:
    """A new reservation with no due time has no other alarm that would find the overstayers in its way."""
    if ask.reservation and ask.reservation.due is None and state.books.backfilled:
        state.waitlist.wake_at(lane, state.now + preemptors.FIRST_RETRY)


def in_way_of(state: State, lane: Lane, ask: Ask) -> list[Pod]:
    """Those that got in while the ask waited, unless the operator has turned their preemption off."""
    late = []
    for pod in islice(state.books.backfilled.in_order(), MAX_OVERSTAYERS):
        if state.now < (late_at := pod.run_time.end(pod.started) + GRACE):
            state.waitlist.wake_at(lane, late_at)
            break
        protected = pod.queue is None or pod.queue.allowance.properties.preemption_policy == "disabled"
        if pod.started + 1 >= ask.since and state.partition.preemption_enabled and not protected:
            late.append(pod)
    return late
