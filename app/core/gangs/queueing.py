"""Where a waiting pod goes: into a lane, into its gang, or aside with a reason."""

import math

from app.core.books import closings, ends, totals
from app.core.books.state import State
from app.core.gangs import swaps
from app.core.holds import grants, wakes
from app.core.records.asks import Ask
from app.core.records.gang import Gang
from app.core.records.pod import Pod, Stage
from app.model.gang import GangFault, GangOutcome
from app.model.pod import PodFacts
from app.model.refusals import (
    AwaitingTurn,
    GangBeingEvicted,
    GangMisdeclared,
    GangMistake,
    GangRefused,
    OtherGates,
    QueueClosed,
    RunTimeTooLong,
)


def enqueue(state: State, pod: Pod) -> None:
    """Put a waiting pod that has no ask where it belongs."""
    if pod.stage is not Stage.WAITING or pod.ask is not None:
        return
    app, gang, facts = pod.app, pod.gang, pod.facts
    pod.blocked_by = None
    if facts.other_gates:
        pod.blocked_by = OtherGates(facts.other_gates)
    elif not pod.is_managed:
        wakes.ungate(state, pod)
    elif facts.past_limit:
        pod.blocked_by = facts.past_limit
    elif app and app.unplaced:
        pod.blocked_by = app.unplaced
    elif closed := closings.check(state, pod):
        pod.blocked_by = closed
    elif too_long := _check_run_time(state, pod):
        pod.blocked_by = too_long
    elif (
        isinstance(facts.gang.spec, GangFault) and facts.gang.spec.past_limit and state.options.gangs_enabled
    ):
        pod.blocked_by = GangRefused(facts.gang.spec.problem)
    elif facts.gang.ref and (bad_size := misdeclared_size(state, facts)):
        pod.blocked_by = bad_size
    elif gang and gang.is_being_evicted and not pod.is_placeholder:
        pod.blocked_by = GangBeingEvicted()
    elif pod.is_placeholder or (gang and gang.outcome is None and not pod.required_node):
        state.deferred.review_for(pod)
    else:
        ask = Ask(app, pod.since)
        ask.take([pod])
        if gang and gang.placeholders and gang.outcome is GangOutcome.STARTED and state.acting:
            swaps.swap_in(state, gang, ask)
        totals.join_lane(state, ask)


def follow_eviction(state: State, gang: Gang) -> None:
    """While a gang is being evicted, none of its pods gets room: it would run without the rest."""
    for pod in [pod for pod in gang.pods if pod.stage is Stage.WAITING or pod.has_hold]:
        if pod.ask if gang.is_being_evicted else isinstance(pod.blocked_by, GangBeingEvicted):
            dequeue(state, pod)
            enqueue(state, pod)


def recheck_run_time(state: State, pod: Pod) -> None:
    """The pod's run time or its queue's max or state has changed, which may refuse it or let it in."""
    was_refused = isinstance(pod.blocked_by, RunTimeTooLong | QueueClosed)
    if pod.stage is Stage.WAITING and (
        was_refused or _check_run_time(state, pod) or closings.check(state, pod)
    ):
        dequeue(state, pod)
        enqueue(state, pod)


def _check_run_time(state: State, pod: Pod) -> RunTimeTooLong | None:
    queue = pod.queue
    if queue is None or not (limit := queue.allowance.properties.max_run_time):
        return None
    seconds = ends.declared(state, pod).seconds
    return RunTimeTooLong(queue.path, seconds, limit) if limit < seconds < math.inf else None


def misdeclared_size(state: State, facts: PodFacts) -> GangMisdeclared | None:
    marks = facts.gang
    if marks.ref and marks.ref.bad_size and state.options.gangs_enabled and not (marks.spec or marks.group):
        return GangMisdeclared(GangMistake.BAD_SIZE, marks.ref.bad_size)
    return None


def unblock(pod: Pod) -> None:
    """The pod is bound, so nothing blocks it any more."""
    pod.blocked_by = None


def dequeue(state: State, pod: Pod) -> None:
    """Take a pod out of its lane, or take back its hold, before something changes that they rest on."""
    if pod.ask:
        grants.withdraw(state, pod.ask, AwaitingTurn(pod.queue.path if pod.queue else ""))
