"""A pod is seen to be bound, or a bound pod to have grown."""

from app.core.base.journal import Kind
from app.core.books import ends, receipts, registry, totals
from app.core.books.state import State
from app.core.gangs import joining
from app.core.gangs.queueing import dequeue, unblock
from app.core.holds import binding, grants
from app.core.intake import applications
from app.core.preemption import other_schedulers, run_limits
from app.core.records.pod import Pod, Stage
from app.core.records.triggers import Change


def mark_bound(state: State, pod: Pod, node: str, waited: float | None) -> None:
    """Book the pod as bound, whether Usher's Binding did that or something else."""
    binding.confirmed(state, pod, node)
    ask, app = pod.ask, pod.app
    expected = node == pod.node and pod.stage is Stage.BINDING
    if ask and not (expected and ask.is_gang):
        if expected:
            ask.fulfil()
        else:
            dequeue(state, pod)
    if app and app.queue is None:
        applications.recover(state, app)
    registry.set_bound(state, pod, node)
    unblock(pod)
    state.waitlist.node_changed(node)
    if pod.permanent and node in state.reservations.by_node:  # what could one day fit there has changed
        ends.note_surprise(state)
        state.waitlist.signal(Change.NODES)
    if pod.is_managed:
        state.note(Kind.POD_BOUND, pod, detail=waited)
    elif pod.facts.scheduler_name not in state.options.scheduler_names:
        state.cluster.foreign_pods.pop(pod, None)
        if node in state.reservations.by_node or node in state.books.held_on:
            other_schedulers.note_bound(state, pod)
    if pod.ending is not None and pod.is_placeholder:
        totals.set_leaving(state, pod, True)
    if not expected:
        settle_growth(state, pod)
        receipts.owe(state, pod)
    if app:
        if pod.is_placeholder:
            state.deferred.review_for(pod)
            if pod.gang and pod.gang.joint_ask:  # if the rest of it waits, it must not keep this room
                state.waitlist.wake(pod.gang.joint_ask.lane)
        else:
            totals.set_has_run(state, app, True)
            run_limits.watch(state, pod)
            if pod.gang and pod.gang.assembling:
                joining.read_marks(state, pod)
        applications.update_state(state, app)


def settle_growth(state: State, pod: Pod) -> None:
    """Room and quota were taken without a hold."""
    grants.clear_misfits(state, pod.node)
    if state.partition.quota_preemption_enabled and pod.app and pod.app.queue:
        state.deferred.check_max(pod.app.queue.lineage)
