"""When an ask preempts, and what it does while it waits for its victims."""

from collections.abc import Mapping, Sequence
from itertools import islice

from app.core.base.jobs import Job
from app.core.base.journal import Cause, Eviction
from app.core.books import totals
from app.core.books.state import State
from app.core.holds import grants
from app.core.preemption import doubts, evictions, other_schedulers, planner, victim_policy
from app.core.preemption.trial import Draft
from app.core.preemption.victim_policy import VictimPolicy
from app.core.preemption.victims import VictimSet
from app.core.records.accounts import QuotaRefusal, check_usage
from app.core.records.asks import Ask, Lane, Plan, Reservation
from app.core.records.pod import Pod
from app.core.records.queue import Queue
from app.core.records.quota import check_quota, guarantor
from app.core.records.run_time import GRACE
from app.core.records.victim_search import VictimSearch
from app.core.seating import reservations
from app.core.seating.trial_seats import Seats, allowed_nodes
from app.model.refusals import OverQuota
from app.model.resources import format_resources

FIRST_RETRY, LONGEST_RETRY = 1.0, 15.0  # of a search that found no victims
LONGEST_REST = 3600.0  # of a pod that was given room and did not start
GATHER = 0.05  # before a first eviction: a large victim of the next pod's plan may spare a small one of this
TOGETHER = 1.0  # asks that fall due within this are all planned before the first of them evicts
MAX_OVERSTAYERS = 1_000
SEARCH_GAP = 0.005  # between the slices of a search through a large cluster
REST_PER_SLICE = 0.2  # so that a long search that keeps failing takes a tenth of the time at most


def attempt(state: State, lane: Lane, ask: Ask, over_quota: QuotaRefusal | None) -> bool:
    """Preempt for the lane's first ask if it may. Returns whether anything changed."""
    policy = _policy(state, lane, ask, over_quota)
    if policy is None:
        lane.search = None
        return False
    if doubts.forbids_eviction(state, ask):
        lane.search = None
        state.waitlist.wake_at(lane, state.now + LONGEST_RETRY)
        return False
    search = lane.search or VictimSearch()
    if search.is_running:
        return False
    if state.now < lane.next_search and not ask.required_node:
        state.waitlist.wake_at(lane, lane.next_search)
        return False
    if not ask.required_node and any(map(_is_half_done, state.reservations.all)):
        state.waitlist.wake_at(lane, state.now + GATHER)
        return False
    lane.search = None
    worth_a_look = ask.required_node or search.slices or state.books.leaving or policy.leaves()
    draft = planner.plan(state, ask, policy, None, search) if worth_a_look else None
    draft = other_schedulers.screen(state, ask, policy, draft)
    if draft and not _awaits_placeholders(state, ask, draft):
        lane.failed_searches = 0
        _carry_out(state, ask, policy.cause, draft)
        return True
    if search.unfinished:
        lane.search, search.is_running = search, True
        lane.next_search = state.now + SEARCH_GAP
        state.jobs.start(_search_on(state, lane, policy, search), lane.next_search)
    else:
        _rest(state, lane, search)
    return False


def evict_overstayers(state: State, lane: Lane, ask: Ask) -> bool:
    """Evict backfilled pods that are past their run times, if they are all that still delays the reservation.

    Returns whether it made such a plan.
    """
    own = ask.reservation
    if own is None or not state.books.backfilled or ask.evicted_in_vain or state.status.stale:
        return False
    if own.due is not None and state.now < own.due:
        return False
    late = _overstayers(state, lane, ask)
    nodes = list(dict.fromkeys(own.seats.values())) or None
    search = VictimSearch(may_break_gangs=True, useful=late)
    draft = planner.plan(state, ask, victim_policy.for_overstay(late), nodes, search) if late else None
    if draft and draft.victims and not _awaits_placeholders(state, ask, draft):
        _carry_out(state, ask, Cause.OVERSTAY, draft)
        return True
    if any(state.cluster.budgets.covering(pod.facts) or pod.spared_until > state.now for pod in late):
        state.waitlist.wake_at(lane, state.now + LONGEST_RETRY)
    return False


def _overstayers(state: State, lane: Lane, ask: Ask) -> list[Pod]:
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


def note_offer(state: State, ask: Ask) -> None:
    """The stock filters have passed a pod of the ask, so it may evict again."""
    if ask.evicted_in_vain:
        ask.evicted_in_vain = ask.has_evicted = False
        totals.relane(state, ask)


def _search_on(state: State, lane: Lane, policy: VictimPolicy, search: VictimSearch) -> Job:
    """Go through the rest of a large cluster. What it finds is planned again in the lane's own turn."""
    while lane.asks and lane.search is search:
        search.slices += 1
        search.is_running = False
        if planner.plan(state, lane.asks.first(), policy, None, search):
            state.waitlist.wake(lane)
            return
        if not search.unfinished:
            lane.search = None
            _rest(state, lane, search)
            return
        search.is_running = True
        yield SEARCH_GAP


def _rest(state: State, lane: Lane, search: VictimSearch) -> None:
    pause = min(FIRST_RETRY * 2 ** min(lane.failed_searches, 10), LONGEST_RETRY)
    lane.failed_searches += 1
    lane.next_search = state.now + max(pause, search.slices * REST_PER_SLICE)
    state.waitlist.wake_at(lane, lane.next_search)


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
    if plan.in_flight or ((state.status.stale or is_behind) and awaited):
        return [*plan.in_flight, *awaited]
    usable = all(state.nodes.check_fixed(pod.facts, node) is None for pod, node in reservation.seats.items())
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


def review_proposals(state: State, ask: Ask, proposals: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    """Answer the stock scheduler's priority preemption with at most one node, whose room is then kept."""
    if ask.is_gang:
        _preempt_for_gang(state, ask, list(proposals))
        return {}
    nodes = list(allowed_nodes(ask, list(proposals)) or ())
    policy = victim_policy.for_priority(ask, {uid for node in nodes for uid in proposals[node]})
    draft = other_schedulers.screen(state, ask, policy, planner.plan(state, ask, policy, nodes), nodes)
    took_holds = False
    while draft and evictions.take_holds(state, draft.victims):  # a revoked gang frees more than was planned
        draft, took_holds = planner.plan(state, ask, policy, list(draft.seats.values())), True
    if draft and not (draft.victims or draft.leaving or took_holds):
        draft = _take_on_trust(state, ask, policy, {node: proposals[node] for node in nodes})
    if draft is None:
        return {}
    evictions.mark_victims(state, draft.victims)
    reservations.reserve(state, ask, draft.seats, Plan(Cause.PRIORITY, draft.victims + draft.leaving))
    for victim in draft.victims:
        evictions.spend_budget(state, victim)
        evictions.record(state, victim, _eviction(ask, Cause.PRIORITY))
        evictions.credit(ask, victim)
    evictions.name_victims(state, ask)
    uids = [victim.facts.uid for victim in draft.victims]
    return {node: uids for node in draft.seats.values() if uids}


def _preempt_for_gang(state: State, ask: Ask, proposed: list[str]) -> None:
    """The scheduler would evict for one member. Usher evicts for all of them or for none."""
    if ask.evicted_in_vain or not all(pod.facts.may_preempt for pod in ask.pods):
        return
    if doubts.forbids_eviction(state, ask):
        return
    policy, search = victim_policy.for_priority(ask, ()), VictimSearch()
    draft = planner.plan(state, ask, policy, None, search)
    if search.unfinished:  # a webhook cannot wait for the rest of a large cluster
        draft = planner.plan(state, ask, policy, proposed)
    draft = other_schedulers.screen(state, ask, policy, draft, proposed)
    if draft and (draft.victims or draft.leaving) and not _awaits_placeholders(state, ask, draft):
        _carry_out(state, ask, Cause.PRIORITY, draft)


def _await_company(state: State, ask: Ask, reservation: Reservation, plan: Plan) -> None:
    """Put a first eviction off until the asks that fall due just after this one have their plans."""
    falling_due = state.evictions.falling_due
    if (
        falling_due
        and plan.cause is Cause.GUARANTEE
        and plan.unsent
        and not (ask.has_evicted or plan.in_flight)
    ):
        due = falling_due.rank_of(falling_due.first())[0]
        if due <= reservation.made_at + TOGETHER:
            plan.not_before = max(plan.not_before, due + GATHER)


def _is_half_done(reservation: Reservation) -> bool:
    """A new plan could use up the surplus that its other victims come from, and so waste those that went."""
    plan = reservation.plan
    begun = plan and plan.cause is Cause.GUARANTEE and (plan.in_flight or reservation.ask.has_evicted)
    return bool(plan and begun and plan.unsent)


def _awaits_placeholders(state: State, ask: Ask, draft: Draft) -> bool:
    """Nothing is evicted for a gang before its placeholders exist, as a ResourceQuota may yet refuse them."""
    if not (draft.victims and ask.gang and ask.gang.stand_ins):
        return False
    ask.gang.would_preempt = True
    state.deferred.review(ask.gang)
    return True


def _take_on_trust(
    state: State, ask: Ask, policy: VictimPolicy, proposals: Mapping[str, Sequence[str]]
) -> Draft | None:
    """The scheduler keeps refusing room that Usher sees: it lacks something else, such as a volume slot."""
    for node, uids in proposals.items() if ask.lapses else ():
        victim_set = VictimSet(state, policy)
        for uid in uids:
            victim = state.books.pods.get(uid)
            if (
                victim is None
                or victim.has_hold
                or not (victim_set.is_candidate(victim) and victim_set.allows(victim, ()))
            ):
                break
            victim_set.take(victim)
        else:
            return Draft({ask.pods[0]: node}, list(victim_set.victims), []) if uids else None
    return None


def _policy(state: State, lane: Lane, ask: Ask, over_quota: QuotaRefusal | None) -> VictimPolicy | None:
    if ask.evicted_in_vain or state.status.stale:
        return None
    if ask.required_node:
        return None if over_quota else victim_policy.for_required_node(ask)
    leaf = ask.queue
    if leaf is None or not state.partition.preemption_enabled or (queue := guarantor(ask)) is None:
        return None
    if not all(pod.facts.may_preempt for pod in ask.pods) or (over_quota and _is_own_limit(ask, over_quota)):
        return None
    due = ask.since + leaf.allowance.properties.preemption_delay
    if ask.lapses:  # a pod whose binds fail is offered nodes, and would evict at each attempt
        due = max(
            due,
            ask.pods[0].progress.touched_at
            + min(grants.FIRST_BACKOFF * 4 ** min(ask.lapses, 5), LONGEST_REST),
        )
    if state.now < due:
        state.waitlist.wake_at(lane, due)
        _expect(state, lane, due)
        return None
    return victim_policy.for_guarantee(ask, leaf, queue)


def _expect(state: State, lane: Lane, due: float) -> None:
    falling_due = state.evictions.falling_due
    if lane not in falling_due or falling_due.rank_of(lane) != (due,):
        falling_due.put(lane, (due,))
        state.timers.at(due, _fell_due, state, lane, due)


def _fell_due(state: State, lane: Lane, due: float) -> None:
    falling_due = state.evictions.falling_due
    if lane in falling_due and falling_due.rank_of(lane) == (due,):
        falling_due.discard(lane)


def _is_own_limit(ask: Ask, refusal: QuotaRefusal) -> bool:
    """Only a queue's max can be made room in. A user's or a group's limit may hide behind one."""
    limits = [account for account in ask.app.accounts if account.owner.kind != "queue"] if ask.app else []
    return not isinstance(refusal, OverQuota) or bool(check_usage(limits, ask.charge, promised=False))


def _plan_again(state: State, ask: Ask, plan: Plan, seats: Seats, *, may_widen: bool) -> None:
    """Keep to the same victims, or else the same nodes. Failing that, the ask is tried like any other."""
    if state.status.stale or ask.lane is None:
        return
    by_priority = plan.cause is Cause.PRIORITY
    policy = victim_policy.for_priority(ask, ()) if by_priority else _policy(state, ask.lane, ask, None)
    if plan.cause is Cause.OVERSTAY:
        policy = victim_policy.for_overstay(_overstayers(state, ask.lane, ask))
    begun = plan.cause is Cause.GUARANTEE and ask.has_evicted and state.partition.preemption_enabled
    if policy is None and begun and ask.queue and (queue := _guaranteed_queue(ask)):
        # Others have used up the guarantee meanwhile. To stop now would waste the evictions made so far.
        policy = victim_policy.for_guarantee(ask, ask.queue, queue)
    if policy is None:
        return
    draft = planner.revise(state, ask, policy, seats, plan.unsent)
    if draft and draft.victims and not ask.has_evicted and state.books.leaving:
        draft = planner.share(state, ask, policy) or draft
    if draft is None and may_widen and (ask.is_gang or not by_priority):
        draft = planner.plan(state, ask, policy, list(dict.fromkeys(seats.values())))
    draft = other_schedulers.screen(state, ask, policy, draft, list(dict.fromkeys(seats.values())))
    # With nobody to wait for, only a plan that has changed is worth keeping the room for.
    if draft and (draft.victims or draft.leaving or plan.unsent):
        _carry_out(state, ask, policy.cause, draft, is_new=not plan.unsent)


def _carry_out(state: State, ask: Ask, cause: Cause, draft: Draft, *, is_new: bool = True) -> None:
    bound = [pod for pod in draft.victims if not pod.has_hold]
    plan = Plan(cause, bound + draft.leaving, unsent=bound)
    reservations.reserve(state, ask, draft.seats, plan)
    evictions.mark_victims(state, plan.unsent)
    # A revoked gang frees more than was planned on, so holds are a wave of their own.
    took_holds = evictions.take_holds(state, draft.victims)
    if plan.unsent and is_new:
        plan.unproven = True
        plan.not_before = state.now + (GATHER if cause is Cause.GUARANTEE else 0)
        evictions.once_caught_up(state, _proven, state, ask, plan)
    elif plan.unsent and not took_holds:
        evictions.send_wave(state, ask, plan, _eviction(ask, cause))


def _proven(state: State, ask: Ask, plan: Plan) -> None:
    plan.unproven = False
    state.waitlist.wake(ask.lane)


def _guaranteed_queue(ask: Ask) -> Queue | None:
    lineage = ask.queue.lineage if ask.queue else ()
    return next((queue for queue in lineage if queue.guaranteed.keys() & ask.charge.keys()), None)


def _eviction(ask: Ask, cause: Cause) -> Eviction:
    preemptor = evictions.representative(ask).facts.full_name
    whom = f"the gang of {preemptor}" if ask.is_gang else preemptor
    if cause is Cause.REQUIRED_NODE:
        why = f"a DaemonSet pod that can run only on node {ask.required_node}"
    elif cause is Cause.OVERSTAY:
        why = "ahead of which it started on a run time that has now passed"
    elif cause is Cause.GUARANTEE and (queue := _guaranteed_queue(ask)):
        why = f"whose queue {queue.path} is below its guarantee of {format_resources(queue.guaranteed)}"
    else:
        why = f"which has the higher priority {ask.priority}"
    return Eviction(cause, preemptor, f"evicted to make room for {whom}, {why}")
