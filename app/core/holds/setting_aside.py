"""Keeping pods out of line that the scheduler refuses for a known cause, so that none takes a turn in vain.

The scheduler tries an ungated pod whether or not it has a hold, and again whenever the cause may have gone.
So a pod is set aside only on the scheduler's word about that very pod, and is back as soon as that changes.
"""

from app.core.books import totals
from app.core.books.state import State
from app.core.holds import causes, grants, wakes
from app.core.records.asks import Ask, KnownCause
from app.core.records.pod import Pod
from app.core.records.queues.quota import check_quota
from app.core.seating import reservations
from app.model.pod import PodFacts
from app.model.refusals import StockRefusal

FIRST_TURN = 30.0  # then one ask of those set aside is given a turn all the same, and so on at doubling gaps


def set_aside(state: State, ask: Ask) -> bool:
    """Take an ask out of its lane if a hold would be wasted on it. Returns whether it did."""
    if ask.queue not in state.known_causes or ask.urgent or ask.plan:
        return False
    for pod in ask.pods:
        if known := causes.known_cause(state, pod):
            _put_aside(state, ask, pod, StockRefusal(known.cause, pod.facts.full_name))
            known.kept_aside.setdefault(ask)
            if not known.is_rationed:
                known.is_rationed = True
                state.timers.at(state.now + FIRST_TURN, _give_turn, state, known, FIRST_TURN)
            if ask.is_gang:  # its members may change meanwhile
                state.timers.at(state.now + grants.FIRST_BACKOFF, _bring_back, state, ask, ask.backoff)
            return True
    return not ask.is_gang and ask.is_gated and _ask_scheduler(state, ask)


def attempt_changed(state: State, pod: Pod, old: PodFacts) -> None:
    """The scheduler has said something new of a pod that waits."""
    ask = pod.ask
    if ask is None or causes.cause_of(state, pod.facts) == causes.cause_of(state, old):
        return
    if isinstance(ask.backoff, StockRefusal) and ask.culprit is pod:
        grants.end_backoff(state, ask)
    elif not ask.is_gang:
        totals.relane(state, ask)


def note_proposal(state: State, pod: Pod) -> None:
    """The scheduler has found victims for the pod, so it lacks only what others hold."""
    pod.progress.could_preempt = True
    if pod.ask and isinstance(pod.ask.backoff, StockRefusal) and pod.ask.culprit is pod:
        grants.end_backoff(state, pod.ask)


def _ask_scheduler(state: State, ask: Ask) -> bool:
    """A gated pod has never been tried. Ungate one that is like a refused pod, and await the answer.

    The batches double only while like pods keep lapsing, so one broken pod does not ungate a sound backlog.
    """
    pod = ask.pods[0]
    for known in state.known_causes[ask.queue].values():
        if known.to_ungate and known.example == causes.likeness(state, pod.facts) and not check_quota(ask):
            known.to_ungate -= 1
            refusal = StockRefusal(known.cause, pod.facts.full_name, confirmed=False)
            _put_aside(state, ask, pod, refusal)
            wakes.ungate(state, pod)
            state.timers.at(state.now + grants.RETRY_LIMIT, _await_answer, state, ask, refusal, state.now)
            return True
    return False


def _put_aside(state: State, ask: Ask, culprit: Pod, refusal: StockRefusal) -> None:
    totals.leave_lane(state, ask)
    reservations.cancel(state, ask)
    ask.backoff, ask.culprit, ask.was_set_aside = refusal, culprit, True
    if ask.gang:
        state.deferred.review(ask.gang)


def _await_answer(state: State, ask: Ask, refusal: StockRefusal, asked_at: float) -> None:
    if ask.backoff is refusal and state.scheduler_queue.is_short_of(asked_at, state.now):
        state.timers.at(state.now + grants.RETRY_LIMIT, _await_answer, state, ask, refusal, asked_at)
    else:
        _bring_back(state, ask, refusal)


def _bring_back(state: State, ask: Ask, refusal: object) -> None:
    if ask.backoff is refusal:
        grants.end_backoff(state, ask)


def _give_turn(state: State, known: KnownCause, gap: float) -> None:
    """In a full cluster the scheduler may never find a node free for a pod that has no hold."""
    known.kept_aside = {
        ask: None
        for ask in known.kept_aside
        if ask.pods and isinstance(ask.backoff, StockRefusal) and ask.backoff.cause == known.cause
    }
    known.is_rationed = bool(known.kept_aside)
    if ask := next(iter(known.kept_aside), None):
        del known.kept_aside[ask]
        for pod in ask.pods:
            pod.progress.passed_filters = True
        grants.end_backoff(state, ask)
        gap = min(2 * gap, grants.LONGEST_BACKOFF)
        state.timers.at(state.now + gap, _give_turn, state, known, gap)
