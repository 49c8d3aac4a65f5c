"""Carrying out a plan: victims are marked, sent in waves, and each told why it went."""

from collections.abc import Callable

from app.core.base.journal import Cause, Ending, Eviction, Kind
from app.core.base.timers import Arguments
from app.core.books import registry, totals
from app.core.books.parts import SentEviction
from app.core.books.state import State
from app.core.holds import grants
from app.core.records.asks import Ask
from app.core.records.pod import Pod
from app.core.seating import reservations
from app.model.instructions import Evict
from app.model.refusals import RoomKept
from app.model.wording import list_names

SPARE_FOR = 15.0  # after a refused eviction
OUTCOME_LAG = 1.0  # the watch can show a victim gone before its eviction is answered
LATEST_OUTCOME = 60.0
DELETION_LAG = 15.0  # for the watch to show that a victim is being deleted


def once_caught_up(state: State, call: Callable[[*Arguments], None], *arguments: *Arguments) -> None:
    """Make the call once the watches have proved that they show this moment.

    A stalled watch looks like a quiet one at first, and may hide room that makes an eviction needless.
    """
    state.evictions.awaiting_proof.at(state.now, call, *arguments)
    state.ask_for_proof()


def caught_up(state: State, to: float) -> None:
    state.evictions.caught_up_to = to


def is_wanted(state: State, uid: str) -> bool:
    """Whether the plan that asked for this eviction still stands."""
    sent = state.evictions.in_flight.get(uid)
    return sent is not None and is_due(state, sent)


def is_due(state: State, sent: SentEviction) -> bool:
    """Whether its reason still holds. A gang that has begun to go needs none."""
    gang = sent.victim.gang
    if gang and gang.eviction and gang.eviction.is_active and gang.eviction.is_owed:
        return True
    if sent.ask is None:
        return _is_still_owed(state, sent)
    plan = sent.ask.plan
    return plan is not None and (sent.victim in plan.in_flight or gang in plan.going)


def _is_still_owed(state: State, sent: SentEviction) -> bool:
    """Whether the limit that it is to enforce is still exceeded. It may have been raised meanwhile."""
    victim, queue = sent.victim, sent.victim.queue
    if queue is None:
        return False
    if sent.eviction.cause is Cause.RUN_TIME:
        pods = victim.gang.pods if victim.gang and victim.gang.is_being_evicted else [victim]
        started = min(pod.started for pod in pods if pod.node)
        return 0 < queue.allowance.properties.max_run_time < state.now - started
    return any(each.exceeded_by(dict.fromkeys(victim.charge, 0), {}) for each in queue.lineage)


def never_evict(pod: Pod) -> None:
    pod.spared_until = float("inf")


def is_unseen(victim: Pod) -> bool:
    """Whether the watch has yet to show its eviction, and so whatever happened before that."""
    return victim.ending is Ending.PREEMPTED and victim.facts.deleted_at is None


def mark_victims(state: State, victims: list[Pod]) -> None:
    """From now on they count as gone in guarantees and budgets. They keep their room until they are."""
    for victim in victims:
        totals.set_leaving(state, victim, True)
        if victim.facts.running:
            state.cluster.budgets.plan(victim.facts)


def take_holds(state: State, victims: list[Pod]) -> bool:
    """Victims that only have a hold lose that. Returns whether there were any."""
    held = [victim for victim in victims if victim.has_hold]
    for victim in held:
        if victim.ask and victim.has_hold:
            grants.revoke(state, victim.ask, RoomKept())
    return bool(held)


def send(state: State, victim: Pod, ask: Ask | None, eviction: Eviction) -> None:
    spend_budget(state, victim)
    state.evictions.in_flight[victim.facts.uid] = SentEviction(victim, ask, eviction)
    state.emit(Evict(victim.facts))


def spend_budget(state: State, victim: Pod) -> None:
    state.cluster.budgets.unplan(victim.facts)
    for budget in state.cluster.budgets.covering(victim.facts) if victim.facts.running else ():
        budget.spend(state.now)


def accepted(state: State, uid: str) -> None:
    if entry := _conclude(state, uid):
        victim, ask, eviction = entry
        record(state, victim, eviction)
        if ask:
            credit(ask, victim)
            if not (victim.gang and victim.gang.is_being_evicted):
                tell_if_done(state, ask)


def tell_if_done(state: State, ask: Ask) -> None:
    if not (ask.plan and (ask.plan.unsent or ask.plan.awaits_answers)):
        name_victims(state, ask)


def record(state: State, victim: Pod, eviction: Eviction) -> None:
    registry.set_ending(victim, Ending.PREEMPTED)
    state.note(Kind.POD_EVICTED, victim, detail=eviction)
    state.announce(victim, "Preempted", eviction.message, warning=True)
    state.timers.at(state.now + DELETION_LAG, _expect_deletion, state, victim)


def credit(ask: Ask, victim: Pod) -> None:
    ask.has_evicted = True
    ask.untold_victims.append(victim.facts.full_name)


def representative(ask: Ask) -> Pod:
    """The pod that stands for an ask in events. A placeholder does not last, and may not exist yet."""
    return next(iter(ask.app.pods), ask.pods[0]) if ask.is_gang and ask.app else ask.pods[0]


def refused(state: State, uid: str, problem: str) -> None:
    if entry := _conclude(state, uid):
        victim, ask, _ = entry
        victim.spared_until = state.now + SPARE_FOR
        for budget in state.cluster.budgets.covering(victim.facts) if victim.facts.running else ():
            budget.refund()
        if victim.gang and victim.gang.is_being_evicted:
            mark_victims(state, [victim])  # it is tried again, or else spared with the others
        else:
            reservations.spare_victim(state, victim)
        if ask and ask.pods:
            message = f"could not evict {victim.facts.full_name}: {problem}"
            state.announce(representative(ask), "EvictionRefused", message, warning=True)


def vanished(state: State, uid: str) -> None:
    """The victim is gone, so its plan goes on. Its eviction may yet be answered, which earns it an event."""
    if entry := _conclude(state, uid):
        state.evictions.in_flight[uid] = entry
        state.timers.at(state.now + LATEST_OUTCOME, _forget, state, uid)


def _forget(state: State, uid: str) -> None:
    state.evictions.in_flight.pop(uid, None)


def name_victims(state: State, ask: Ask) -> None:
    if ask.untold_victims and ask.pods:
        state.announce(
            representative(ask), "Preempting", f"evicted {list_names(ask.untold_victims, 20)} to make room"
        )
    ask.untold_victims = []


def _conclude(state: State, uid: str) -> SentEviction | None:
    entry = state.evictions.in_flight.pop(uid, None)
    if entry:
        victim, ask, _ = entry
        if ask and ask.plan:
            ask.plan.in_flight.discard(victim)
            if not ask.plan.awaits_answers:
                state.waitlist.wake(ask.lane)
    return entry


def _expect_deletion(state: State, victim: Pod) -> None:
    """The scheduler deletes the victims of the preempt webhook itself, and may not get to it."""
    if not victim.gone and victim.facts.deleted_at is None:
        if state.status.stale:
            state.timers.at(state.now + DELETION_LAG, _expect_deletion, state, victim)
        else:
            registry.set_ending(victim, None)
            reservations.spare_victim(state, victim)
