"""What an ask does while it waits for its victims: the plan is made again before each wave."""

from app.core.base.journal import Cause
from app.core.books import totals
from app.core.books.state import State
from app.core.preemption import evictions, other_schedulers, overstayers, plans, preemptors
from app.core.preemption.planning import planner, victim_policy
from app.core.records.asks import Ask, Plan, Reservation
from app.core.records.pod import Pod
from app.core.records.queues.quota import check_quota
from app.core.seating import reservations
from app.core.seating.by_domain import topology
from app.core.seating.trial_seats import Seats
from app.model.refusals import TooLargeForQuota

TOGETHER = 1.0  # asks that fall due within this are all planned before the first of them evicts


def follow_up(state: State, ask: Ask) -> list[Pod]:
    """Move a plan on. Returns whom the ask waits for, or nobody if it must be tried anew."""
    reservation, plan = ask.reservation, ask.plan
    if reservation is None or plan is None:
        return []
    awaited = [pod for pod in plan.awaited if not pod.gone]
    _await_company(state, ask, reservation, plan)
    if state.now < plan.not_before and awaited and ask.lane:
        state.waitlist.wake_at(ask.lane, plan.not_before)
        return awaited
    is_behind = plan.unproven or (plan.unsent and any(map(evictions.is_unseen, awaited)))
    if plan.in_flight or ((plan.going or state.status.stale or is_behind) and awaited):
        return [*plan.in_flight, *awaited]
    usable = all(state.nodes.check_fixed(pod.facts, node) is None for pod, node in reservation.seats.items())
    usable = usable and topology.keeps_to_domain(state, ask, reservation.seats.values())
    usable = usable and not (plan.cause and isinstance(check_quota(ask), TooLargeForQuota))
    if usable and awaited and not plan.unsent and all(pod.leaving for pod in awaited):
        return awaited
    # All went and it still has no room, or one is stuck terminating: more evictions could go on for ever.
    stuck = any(pod.facts.deleted_at is not None and not pod.leaving for pod in awaited)
    in_vain = not plan.unsent and (stuck or not (awaited or check_quota(ask)))
    in_vain = in_vain and (ask.has_evicted or not plan.awaited)
    reservations.cancel(state, ask)
    totals.relane(state, ask)
    if usable and plan.cause is not None:
        _plan_again(state, ask, plan, reservation.seats, may_widen=not in_vain)
    if ask.plan is None:
        ask.evicted_in_vain = in_vain and usable
        totals.relane(state, ask)
        evictions.name_victims(state, ask)
    return []


def _await_company(state: State, ask: Ask, reservation: Reservation, plan: Plan) -> None:
    """Put a first eviction off until the asks that fall due just after this one have their plans."""
    falling_due = state.evictions.falling_due
    if (
        falling_due
        and plan.cause is Cause.GUARANTEE
        and plan.unsent
        and not (ask.has_evicted or plan.awaits_answers)
    ):
        due = falling_due.rank_of(falling_due.first())[0]
        if due <= reservation.made_at + TOGETHER:
            plan.not_before = max(plan.not_before, due + plans.GATHER)


def _plan_again(state: State, ask: Ask, plan: Plan, seats: Seats, *, may_widen: bool) -> None:
    """Keep to the same victims, or else the same nodes. Failing that, the ask is tried like any other."""
    if state.status.stale or ask.lane is None:
        return
    by_priority = plan.cause is Cause.PRIORITY
    policy = (
        victim_policy.for_priority(ask, {pod.facts.uid for pod in plan.unsent})
        if by_priority
        else preemptors.policy_for(state, ask.lane, ask, None, plan.cause)
    )
    if plan.cause is Cause.OVERSTAY:
        policy = victim_policy.for_overstay(overstayers.in_way_of(state, ask.lane, ask))
    begun = plan.cause is Cause.GUARANTEE and ask.has_evicted and state.partition.preemption_enabled
    if policy is None and begun and ask.queue and (queue := plans.guaranteed_queue(ask)):
        # Others have used up the guarantee meanwhile. To stop now would waste the evictions made so far.
        policy = victim_policy.for_guarantee(ask, ask.queue, queue)
    if policy is None:
        return
    draft = planner.revise(state, ask, policy, seats, plan)
    if draft and draft.victims and not ask.has_evicted and state.books.leaving:
        draft = planner.share(state, ask, policy) or draft
    if draft is None and may_widen and (ask.is_gang or not by_priority):
        draft = planner.plan(state, ask, policy, list(dict.fromkeys(seats.values())))
    draft = other_schedulers.screen(state, ask, policy, draft, list(dict.fromkeys(seats.values())))
    # With nobody to wait for, only a plan that has changed is worth keeping the room for.
    if draft and (draft.victims or draft.leaving or plan.unsent):
        plans.carry_out(state, ask, policy.cause, draft, is_new=not plan.unsent)
