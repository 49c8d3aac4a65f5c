"""Starting to act, after a restart or a failover, and stopping."""

from collections.abc import Iterator

from app.core import binding, gangs, holds, intake, receipts, reservations
from app.core.lineup import line_up
from app.core.pod import Stage
from app.core.state import State
from app.core.waitlist import Change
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
            gangs.resume(state, app)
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
                intake.warn_of_faults(state, pod)
            elif not pod.required_node and pod.facts.rebuff and pod.facts.rebuff.by_usher:
                holds.wake(state, pod)
        yield
    state.queues_to_watch.update(dict.fromkeys(state.tree.queues.values()))
    state.waitlist.signal(Change.EVERYTHING)


def _stand_by(state: State) -> None:
    for reservation in list(state.reservations):
        reservations.cancel(state, reservation.ask)
        state.waitlist.relane(reservation.ask)
    for pod in [*state.unbound, *state.stand_ins.values()]:
        if pod.ask and pod.has_hold:
            holds.revoke(state, pod.ask, NotActing(standby=True))
