"""Starting to act, after a restart or a failover, and stopping."""

from collections.abc import Iterator

from app.core.books import closings, receipts, totals
from app.core.books.state import State
from app.core.gangs import life_cycle, pod_groups
from app.core.gangs.queueing import enqueue
from app.core.holds import binding, grants, nominations, wakes
from app.core.intake import applications, pod_warnings
from app.core.preemption import gang_evictions, run_limits
from app.core.records.pod import Stage
from app.core.records.triggers import Change
from app.core.seating import reservations
from app.model.memory import Memory
from app.model.refusals import NotActing


def set_leading(state: State, leading: bool) -> None:
    if leading == state.status.leading:
        return
    state.status.leading = leading
    if leading and state.status.ready:
        state.jobs.before_grants(take_over(state))
    elif not leading:
        _stand_by(state)


def set_stale(state: State, stale: bool) -> None:
    """While the watches are stale, nothing is evicted."""
    if state.status.stale != stale:
        state.status.stale = stale
        state.waitlist.signal(Change.EVERYTHING)


def become_ready(state: State) -> Iterator[None]:
    state.status.ready = True
    if state.status.leading:
        yield from take_over(state)


def take_over(state: State) -> Iterator[None]:
    """Pick up whatever the last process left half done."""
    yield from binding.doubt_unbound(state)
    for app in state.books.all_apps():
        if app.gangs or app.placeholders:
            life_cycle.resume(state, app)
        for gang in app.gangs:
            gang_evictions.resume(state, gang)
        for pod in app.pods:
            receipts.owe(state, pod)
            run_limits.watch(state, pod)
        yield
    for pod in list(state.books.unbound):
        if not pod.gone and pod.stage is Stage.WAITING:
            wakes.forget_writes(pod)
            wakes.note_shown(state, pod)
            nominations.note(state, pod)
            if pod.ask and pod.facts.gated:
                totals.relane(state, pod.ask)
            enqueue(state, pod)
            if pod.app:
                pod_warnings.warn_of_faults(state, pod)
            elif not pod.required_node and pod.facts.failed_attempt and pod.facts.failed_attempt.by_usher:
                wakes.wake(state, pod)
        yield
    yield from pod_groups.admit_all(state)
    state.deferred.check_max(state.tree.queues.values())
    state.waitlist.signal(Change.EVERYTHING)


def _stand_by(state: State) -> None:
    for reservation in list(state.reservations.all):
        reservations.cancel(state, reservation.ask)
        totals.relane(state, reservation.ask)
    for pod in [*state.books.unbound, *state.books.stand_ins.values()]:
        if pod.ask and pod.has_hold:
            grants.revoke(state, pod.ask, NotActing(standby=True))


def recall(state: State, memory: Memory) -> Iterator[None]:
    """Take in what another process saved.

    Run it once the pods are booked, as a meter counts what runs now for the time since the save.
    """
    for use in memory.uses:
        state.tree.meters.recall(use)
        yield
    state.deferred.rerank_queues()
    if closings.recall(state, memory):
        yield from applications.place_again(state, state.books.all_apps())
