"""Keeping `status.nominatedNodeName` in line with each pod's plan.

A preemptor is nominated to its victims' node, so that no autoscaler adds one for it. A nomination keeps room
from other pods in the stock scheduler, so it must not outlive its reason.
"""

from app.core.books.state import State
from app.core.records.pod import Nomination, Pod, Stage
from app.model.instructions import Nominate

RECHECK = 1.0  # the scheduler's shortest backoff, so each nomination that it clears is back at once


def note(state: State, pod: Pod) -> None:
    """Have a nomination that the pod may have looked at."""
    if pod.facts.nominated_node or pod.progress.nomination:
        state.deferred.nominate(pod)


def update(state: State, pod: Pod) -> None:
    """Set or clear the pod's nomination, if it is not what it should be."""
    if pod.gone or pod.stand_in or not pod.is_managed or pod.stage not in (Stage.WAITING, Stage.HELD):
        return
    nomination = pod.progress.nomination = pod.progress.nomination or Nomination()
    wanted = _wanted(state, pod, nomination)
    sent, nomination.sent = nomination.sent, wanted
    if wanted != pod.facts.nominated_node or sent not in (None, wanted):
        if sent != wanted or state.now >= nomination.sent_at + RECHECK:
            nomination.sent_at = state.now
            state.emit(Nominate(pod.facts, wanted))
        # The scheduler clears a nomination when it finds no victims of its own.
        _look_again(state, pod, nomination)
    elif not wanted:
        nomination.sent = None


def clear_vetoed(state: State, pod: Pod) -> None:
    """The scheduler keeps a pod's nomination when an extender vetoes its preemption."""
    if pod.facts.nominated_node:
        state.emit(Nominate(pod.facts, ""))


def _wanted(state: State, pod: Pod, nomination: Nomination) -> str:
    ask, present = pod.ask, pod.facts.nominated_node
    if pod.has_hold:
        return pod.node if pod.node in (present, nomination.sent, pod.progress.nominated) else ""
    if ask and ask.reservation and ask.plan and ask.plan.cause:
        nomination.had_plan = True
        return ask.reservation.seats.get(pod, "")
    # One that this process did not make is from before a restart, and its victims may still be stopping.
    inherited = not (nomination.had_plan or nomination.sent_at or pod.progress.vetoed)
    neighbours = state.books.on_node.get(present, ())
    is_freeing = inherited and any(other.facts.deleted_at and other.leaving for other in neighbours)
    if is_freeing and not state.nodes.check_fixed(pod.facts, present):
        _look_again(state, pod, nomination)
        return present
    return ""


def _look_again(state: State, pod: Pod, nomination: Nomination) -> None:
    if state.now >= nomination.next_check:
        nomination.next_check = state.now + RECHECK
        state.timers.at(state.now + RECHECK, state.deferred.nominate, pod)
