"""When a waiting ask preempts, and its search for victims."""

from app.core.base.jobs import Job
from app.core.base.journal import Cause
from app.core.books import totals
from app.core.books.state import State
from app.core.holds import grants
from app.core.preemption import doubts, other_schedulers, plans
from app.core.preemption.planning import planner, victim_policy
from app.core.preemption.planning.victim_policy import VictimPolicy
from app.core.records.asks import Ask, Lane, Reservation
from app.core.records.queues.accounts import QuotaRefusal, check_usage
from app.core.records.queues.queue import Queue
from app.core.records.queues.quota import guarantor
from app.core.records.victim_search import VictimSearch
from app.model.refusals import OverQuota

FIRST_RETRY, LONGEST_RETRY = 1.0, 15.0  # of a search that found no victims
LONGEST_REST = 3600.0  # of a pod that was given room and did not start
SEARCH_GAP = 0.005  # between the slices of a search through a large cluster
REST_PER_SLICE = 0.2  # so that a long search that keeps failing takes a tenth of the time at most


def attempt(state: State, lane: Lane, ask: Ask, over_quota: QuotaRefusal | None) -> bool:
    """Preempt for the lane's first ask if it may. Returns whether anything changed."""
    policy = policy_for(state, lane, ask, over_quota)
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
        state.waitlist.wake_at(lane, state.now + plans.GATHER)
        return False
    lane.search = None
    worth_a_look = ask.required_node or search.slices or state.books.leaving or policy.leaves()
    draft = planner.plan(state, ask, policy, None, search) if worth_a_look else None
    draft = other_schedulers.screen(state, ask, policy, draft)
    # The search itself may have shown that a device claim is too costly to judge.
    if draft and not (doubts.forbids_eviction(state, ask) or plans.awaits_placeholders(state, ask, draft)):
        lane.failed_searches = 0
        plans.carry_out(state, ask, policy.cause, draft)
        return True
    if search.unfinished:
        lane.search, search.is_running = search, True
        lane.next_search = state.now + SEARCH_GAP
        state.jobs.start(_search_on(state, lane, policy, search), lane.next_search)
    else:
        _rest(state, lane, search)
    return False


def policy_for(
    state: State, lane: Lane, ask: Ask, over_quota: QuotaRefusal | None, only: Cause | None = None
) -> VictimPolicy | None:
    """How the ask may preempt now. With `only`, for no other cause."""
    if ask.evicted_in_vain or state.status.stale:
        return None
    if ask.required_node:
        return None if over_quota else victim_policy.for_required_node(ask)
    leaf = ask.queue
    if leaf is None or not state.partition.preemption_enabled:
        return None
    queue = None if only is Cause.WITHIN_QUEUE else guarantor(ask)
    if queue and over_quota and _is_own_limit(ask, over_quota):
        queue = None
    within = only is not Cause.GUARANTEE and _may_preempt_within(state, ask, leaf, over_quota)
    if not (queue or within) or not all(pod.facts.may_preempt for pod in ask.pods):
        return None
    due = ask.since + leaf.allowance.properties.preemption_delay if queue else ask.since
    if ask.lapses:  # a pod whose binds fail is offered nodes, and would evict at each attempt
        rest = min(grants.FIRST_BACKOFF * 4 ** min(ask.lapses, 5), LONGEST_REST)
        due = max(due, ask.pods[0].progress.touched_at + rest)
    if state.now < due:
        state.waitlist.wake_at(lane, due)
        _expect(state, lane, due)
        return None
    # Borrowers go before the leaf's own pods, which are looked at after each search that finds none.
    if queue and not (within and lane.failed_searches % 2):
        return victim_policy.for_guarantee(ask, leaf, queue)
    return victim_policy.for_own_leaf(ask, leaf)


def _may_preempt_within(state: State, ask: Ask, leaf: Queue, over_quota: QuotaRefusal | None) -> bool:
    if not leaf.allowance.properties.preempts_within or not isinstance(over_quota, OverQuota | None):
        return False
    return min(state.books.priorities_on_nodes, default=ask.priority) < ask.priority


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


def _is_half_done(reservation: Reservation) -> bool:
    """A new plan could use up the surplus that its other victims come from, and so waste those that went."""
    plan = reservation.plan
    begun = plan and plan.cause is Cause.GUARANTEE and (plan.awaits_answers or reservation.ask.has_evicted)
    return bool(plan and begun and plan.unsent)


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
