"""Making a draft an ask's plan: its room is reserved, and its victims are marked."""

from app.core.base.journal import Cause, Eviction
from app.core.books.state import State
from app.core.preemption import evictions, gang_evictions
from app.core.preemption.planning.trial import Draft
from app.core.records.asks import Ask, Plan
from app.core.records.pod import Pod
from app.core.records.queues.queue import Queue
from app.core.seating import reservations
from app.model.resources import format_resources

GATHER = 0.05  # before a first eviction: a large victim of the next pod's plan may spare a small one of this


def carry_out(state: State, ask: Ask, cause: Cause, draft: Draft, *, is_new: bool = True) -> None:
    bound = [pod for pod in draft.victims if not pod.has_hold]
    plan = Plan(cause, bound + draft.leaving, unsent=bound, whole=draft.whole)
    reservations.reserve(state, ask, draft.seats, plan)
    evictions.mark_victims(state, plan.unsent)
    # A revoked gang frees more than was planned on, so holds are a wave of their own.
    took_holds = evictions.take_holds(state, draft.victims)
    if plan.unsent and is_new:
        plan.unproven = True
        plan.not_before = state.now + (GATHER if cause is Cause.GUARANTEE else 0)
        evictions.once_caught_up(state, _proven, state, ask, plan)
    elif plan.unsent and not took_holds:
        _send_wave(state, ask, plan, eviction_for(ask, cause))


def _send_wave(state: State, ask: Ask, plan: Plan, eviction: Eviction) -> None:
    """Evict a few. The plan is made again before the next wave, so what ends meanwhile spares a victim."""
    victims = [pod.gang if pod.gang in plan.whole else pod for pod in plan.unsent]
    distinct = list(dict.fromkeys(victims))
    wave = dict.fromkeys(distinct[: max(1, len(distinct) // 3)])
    plan.unsent = [pod for pod, victim in zip(plan.unsent, victims, strict=True) if victim not in wave]
    for victim in wave:
        if isinstance(victim, Pod):
            plan.in_flight.add(victim)
            evictions.send(state, victim, ask, eviction)
        elif victim:
            gang_evictions.begin(state, victim, ask, eviction)


def awaits_placeholders(state: State, ask: Ask, draft: Draft) -> bool:
    """Nothing is evicted for a gang before its placeholders exist, as a ResourceQuota may yet refuse them."""
    if not (draft.victims and ask.gang and ask.gang.stand_ins):
        return False
    ask.gang.would_preempt = True
    state.deferred.review(ask.gang)
    return True


def guaranteed_queue(ask: Ask) -> Queue | None:
    lineage = ask.queue.lineage if ask.queue else ()
    return next((queue for queue in lineage if queue.guaranteed.keys() & ask.charge.keys()), None)


def eviction_for(ask: Ask, cause: Cause) -> Eviction:
    preemptor = evictions.representative(ask).facts.full_name
    whom = f"the gang of {preemptor}" if ask.is_gang else preemptor
    if cause is Cause.REQUIRED_NODE:
        why = f"a DaemonSet pod that can run only on node {ask.required_node}"
    elif cause is Cause.OVERSTAY:
        why = "ahead of which it started on a run time that has now passed"
    elif cause is Cause.GUARANTEE and (queue := guaranteed_queue(ask)):
        why = f"whose queue {queue.path} is below its guarantee of {format_resources(queue.guaranteed)}"
    elif cause is Cause.WITHIN_QUEUE and ask.queue:
        why = f"which has the higher priority {ask.priority} within queue {ask.queue.path}"
    else:
        why = f"which has the higher priority {ask.priority}"
    return Eviction(cause, preemptor, f"evicted to make room for {whom}, {why}")


def _proven(state: State, ask: Ask, plan: Plan) -> None:
    plan.unproven = False
    state.waitlist.wake(ask.lane)
