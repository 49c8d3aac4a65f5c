"""Starting to act, after a restart or a failover, and stopping."""

from collections.abc import Iterator

from app.core.books import receipts
from app.core.books.state import State
from app.core.gangs import assembly
from app.core.gangs.queueing import line_up
from app.core.holds import binding, grants
from app.core.intake import pod_changes
from app.core.ordering.waitlist import Change
from app.core.records.pod import Stage
from app.core.seating import reservations
from app.model.refusals import NotActing


def set_leading(state: State, leading: bool) -> None:
    if leading == state.leading:
        return
    state.leading = leading
    if leading and state.ready:
        state.chores.append(take_over(state))
    elif not leading:
        _stand_by(state)


def become_ready(state: State) -> Iterator[None]:
    state.ready = True
    if state.leading:
        yield from take_over(state)


def take_over(state: State) -> Iterator[None]:
    """Pick up whatever the last process left half done."""
    yield from binding.doubt_unbound(state)
    for app in state.all_apps():
        if app.gang or app.placeholders:
            assembly.resume(state, app)
        for pod in app.pods:
            receipts.owe(state, pod)
        yield
    for pod in list(state.unbound):
        if not pod.gone and pod.stage is Stage.WAITING:
            pod.ungated = pod.woken = False
            if pod.ask and pod.facts.gated:
                state.waitlist.relane(pod.ask)
            line_up(state, pod)
            if pod.app:
                pod_changes.warn_of_faults(state, pod)
            elif not pod.required_node and pod.facts.rebuff and pod.facts.rebuff.by_usher:
                grants.wake(state, pod)
        yield
    state.queues_to_watch.update(dict.fromkeys(state.tree.queues.values()))
    state.waitlist.signal(Change.EVERYTHING)


def _stand_by(state: State) -> None:
    for reservation in list(state.reservations):
        reservations.cancel(state, reservation.ask)
        state.waitlist.relane(reservation.ask)
    for pod in [*state.unbound, *state.stand_ins.values()]:
        if pod.ask and pod.has_hold:
            grants.revoke(state, pod.ask, NotActing(standby=True))
