"""Pods as the watch and the webhooks show them: new, changed and gone."""

from collections.abc import Iterator
from functools import partial

from app.core.base.journal import Ending, Entry, Kind
from app.core.base.timers import HORIZON
from app.core.books import registry, selected_labels, totals
from app.core.books.charges import charge_on
from app.core.books.state import State
from app.core.gangs import joining, placeholders
from app.core.gangs.queueing import dequeue, enqueue
from app.core.holds import grants, nominations, setting_aside, unmanaged, wakes
from app.core.intake import applications, device_pods, membership, own_pods, submissions
from app.core.intake.bound_pods import mark_bound, settle_growth
from app.core.intake.pod_kinds import ABANDONED_AFTER, daemon_traits, is_abandoned, is_managed, is_over
from app.core.intake.pod_warnings import warn_of_faults, warn_of_priority
from app.core.preemption import by_scheduler, evictions
from app.core.records.application import Application
from app.core.records.pod import Pod, Stage
from app.core.records.triggers import Change, PodChanged
from app.core.seating import reservations
from app.model.owners import JOB
from app.model.pod import PodFacts
from app.model.refusals import PodNotFound

STUCK_AFTER = 120.0  # past its grace period, a terminating pod's room no longer counts as being freed


def pod_seen(state: State, facts: PodFacts) -> None:
    """Take in a pod that is new, has changed or has ended."""
    if facts.owner or facts.gang.ref or state.partition.app_id_labels:
        facts = submissions.completed(state, facts)
    facts = state.nodes.devices.pod_with_devices(facts)
    if is_over(facts):
        if facts.ended and facts.receipt and facts.uid not in state.books.tombstones:
            charge = charge_on(state, Pod(facts, state.now), facts.node_name)
            state.journal.note(Entry(state.now, Kind.POD_FINISHED, pod=facts, detail=charge))
        pod_gone(state, facts.uid)
        if facts.gang.placeholder and is_managed(state, facts):
            placeholders.ended(state, facts)
    elif pod := state.books.pods.get(facts.uid):
        _update(state, pod, facts)
    elif facts.gang.placeholder and (pod := placeholders.materialise(state, facts)):
        selected_labels.learn(state, facts.constraints)
        state.note(Kind.POD_ARRIVED, pod)
        _update(state, pod, facts)
    else:
        _add(state, facts)


def pod_gone(state: State, uid: str) -> None:
    pod = state.books.pods.get(uid)
    if not (pod and not pod.app and own_pods.keep_room(state, pod, partial(forget, state, uid))):
        forget(state, uid)


def forget(state: State, uid: str) -> None:
    registry.add_tombstone(state, uid)
    if pod := state.books.pods.get(uid):
        if uid in state.evictions.in_flight:
            registry.set_ending(pod, Ending.PREEMPTED)
        by_scheduler.note_deleted(state, pod)
        if pod.facts.devices:
            device_pods.ended(state, pod.facts)
        _remove(state, pod)


def regroup(state: State, apps: list[Application]) -> Iterator[None]:
    """New rules may part pods that name different queues, and that the old rules put in one."""
    for app in apps:
        for pod in list(app.pods) if app.generated else ():
            waits = not pod.gone and pod.stage in (Stage.WAITING, Stage.HELD)
            if waits and membership.is_misplaced(state, app, pod.facts):
                before = pod.queue
                _start_over(state, pod, pod.facts)
                applications.tell_of_removal(state, state.books.pods[pod.facts.uid], before)
                yield
        yield


def daemon_set_changed(state: State, uid: str) -> None:
    if pods := list(state.cluster.daemon_pods.get(uid, ())):
        state.jobs.before_grants(map(partial(_recheck_daemon, state), pods))


def _recheck_daemon(state: State, pod: Pod) -> None:
    traits = daemon_traits(state, pod.facts)
    if pod.gone or traits == (pod.permanent, pod.required_node):
        return
    if pod.stage is Stage.BOUND:
        totals.set_daemon_traits(state, pod, *traits)
    elif pod.stage is not Stage.BINDING:
        _start_over(state, pod, pod.facts)


def _list_as_daemon(state: State, pod: Pod) -> None:
    if pod.facts.daemon_set:
        state.cluster.daemon_pods.add(pod.facts.daemon_set, pod)


def node_changed(state: State, node: str) -> None:
    for pod in [pod for pod in state.books.on_node.get(node, ()) if pod.facts.deleted_at is not None]:
        _recheck_charge(state, pod)


def _recheck_charge(state: State, pod: Pod) -> None:
    """Take an abandoned pod out of its queue, or put it back if its node has returned."""
    facts = pod.facts
    if pod.gone or pod.stage is not Stage.BOUND:
        return
    abandoned = is_abandoned(state, facts)
    if (pod.app is not None) == abandoned and is_managed(state, facts):
        if abandoned:
            message = f"it is past its grace period and node {pod.node} is down, so it is no longer charged"
            state.announce(pod, "QuotaReleased", message, warning=True)
        _remove(state, pod)
        _add(state, facts)


def _add(state: State, facts: PodFacts, since: float | None = None) -> None:
    # Creation times are whole seconds, so the pod may be up to one younger than it says.
    since = since or min(state.now, facts.created + 1)
    permanent, required_node = daemon_traits(state, facts)
    pod = Pod(facts, since, required_node=required_node, permanent=permanent)
    _list_as_daemon(state, pod)
    if facts.owner_kind == JOB:
        state.cluster.job_pods.add(facts.owner, pod)
    selected_labels.learn(state, facts.constraints)
    if is_managed(state, facts) and not (facts.deleted_at and is_abandoned(state, facts)):
        _enrol(state, pod)
    registry.add_pod(state, pod)
    if facts.device_claims:
        device_pods.list_pod(state, pod)
    if managed := pod.is_managed:
        state.note(Kind.POD_ARRIVED, pod)
    if facts.node_name:
        state.waitlist.signal(Change.NEIGHBOURS)
        mark_bound(state, pod, facts.node_name, waited=None)
        _note_deletion(state, pod)
        return
    enqueue(state, pod)
    if managed:
        state.deferred.explain(pod)
        nominations.note(state, pod)
        if facts.gated:
            wakes.note_shown(state, pod)
        warn_of_faults(state, pod)
    else:
        _list_if_foreign(state, pod)
    if pod.app:
        applications.update_state(state, pod.app)


def _list_if_foreign(state: State, pod: Pod) -> None:
    """A failed attempt shows that its scheduler runs, and will try it again when room is freed."""
    facts = pod.facts
    if facts.failed_attempt and not pod.node and facts.scheduler_name not in state.options.scheduler_names:
        state.cluster.foreign_pods[pod] = None


def _enrol(state: State, pod: Pod) -> None:
    facts = pod.facts
    app = applications.admit(state, membership.id_for(state, facts), facts)
    registry.enrol(pod, app)
    if not pod.is_placeholder and (facts.receipt.originator if facts.receipt else not app.originator):
        app.originator = facts.uid
    elif not pod.is_placeholder and not app.originator:
        app.originator = "ended"  # the receipts say that it was none of the pods that are left
    joining.join(state, app, pod)


def _update(state: State, pod: Pod, facts: PodFacts) -> None:
    old = pod.facts
    if not facts.node_name and _may_start_over(pod) and _matters_changed(state, old, facts):
        _start_over(state, pod, facts)
        return
    if facts.gang.placeholder != old.gang.placeholder:  # what a pod is was settled when it was first seen
        facts = facts._replace(gang=old.gang)
    totals.restate(state, pod, facts)
    if facts.devices != old.devices or facts.device_claims != old.device_claims:
        device_pods.changed(state, pod, old)
    if (
        facts.failed_attempt
        and facts.failed_attempt != old.failed_attempt
        and not (facts.failed_attempt.by_usher or pod.node)
    ):
        wakes.note_attempt(state, pod)
    if facts.failed_attempt is not old.failed_attempt and not (pod.node or facts.node_name):
        setting_aside.attempt_changed(state, pod, old)
    if pod.gang and not facts.node_name and facts.gang != old.gang:
        joining.read_marks(state, pod)
    elif pod.gang and facts.gang.topology != old.gang.topology and not pod.is_placeholder:
        registry.set_topology(state, pod.gang, pod, facts.gang.topology)
    if facts.node_name and pod.stage is not Stage.BOUND:
        mark_bound(state, pod, facts.node_name, waited=state.now - pod.since)
    elif pod.stage is Stage.BOUND and facts.request != old.request:
        settle_growth(state, pod)
    elif pod.has_hold and facts.failed_attempt != old.failed_attempt:
        grants.attempt_failed(state, pod)
    elif pod.app is None and pod.ask is None and facts.failed_attempt != old.failed_attempt:
        unmanaged.attempt_failed(state, pod)
        _list_if_foreign(state, pod)
    elif pod.ask and old.gated and not facts.gated and not pod.progress.ungated:
        totals.relane(state, pod.ask)
    if facts.leaf_priority != old.leaf_priority or facts.leaf_priority_fault != old.leaf_priority_fault:
        _reorder(state, pod)
    if facts.owner != old.owner:
        state.cluster.job_pods.discard(old.owner, pod)
    if facts.nominated_node != old.nominated_node:
        state.deferred.nominate(pod)
    if facts.shown != old.shown:
        wakes.note_shown(state, pod)
    if facts.deleted_at != old.deleted_at:
        _note_deletion(state, pod)
    if facts.daemon_set or old.daemon_set:
        state.cluster.daemon_pods.discard(old.daemon_set, pod)
        _list_as_daemon(state, pod)
        _recheck_daemon(state, pod)


def _may_start_over(pod: Pod) -> bool:
    """A gang's member may be offered for minutes, while it waits for the others."""
    return pod.stage in (Stage.WAITING, Stage.HELD) or bool(pod.has_hold and pod.ask and pod.ask.is_gang)


def _reorder(state: State, pod: Pod) -> None:
    """Its priority annotation has changed. It keeps its age."""
    for ask in (pod.ask, pod.gang.joint_ask if pod.gang else None):
        if ask:
            totals.relane(state, ask)
    if pod.stage is Stage.WAITING:
        warn_of_priority(state, pod)


def _matters_changed(state: State, old: PodFacts, new: PodFacts) -> bool:
    """What a pod that is not yet bound may still change, and that bears on its queue or its node."""
    return (
        old.submission != new.submission
        or old.other_gates != new.other_gates
        or old.past_limit != new.past_limit
        or (
            old.labels is not new.labels
            and any(
                key in state.waitlist.selected_labels for key, _ in old.labels.items() ^ new.labels.items()
            )
        )
        or old.constraints != new.constraints
        or old.request != new.request
        or device_pods.asks_otherwise(old, new)
        or (old.run_time, old.active_deadline) != (new.run_time, new.active_deadline)
        or old.gang.spec != new.gang.spec
        or old.gang.group != new.gang.group
        or old.gang.ref != new.gang.ref
        or (old.gang.outcome is not None and new.gang.outcome is None)
        or old.gang.topology != new.gang.topology
        or old.owner != new.owner
    )


def _start_over(state: State, pod: Pod, facts: PodFacts) -> None:
    was_originator = pod.app is not None and pod.app.originator == facts.uid
    _remove(state, pod)
    _add(state, facts, pod.since)
    new = state.books.pods[facts.uid]
    totals.set_in_doubt(state, new, pod.in_doubt)
    wakes.note_refusal(new, pod.progress.filter_refused)
    if was_originator and new.app is pod.app and new.app:
        new.app.originator = facts.uid


def _note_deletion(state: State, pod: Pod) -> None:
    if pod.facts.deleted_at is not None and pod.stage is Stage.BOUND:
        by_scheduler.note_deleted(state, pod)
        totals.set_leaving(state, pod, True)
        state.waitlist.signal(PodChanged(pod))
        _check_stuck(state, pod.facts.uid)
        if pod.app:
            _await_abandonment(state, pod.facts.uid, pod.facts.deleted_at + ABANDONED_AFTER)
        state.deferred.review_for(pod)


def _await_abandonment(state: State, uid: str, due: float) -> None:
    state.timers.at(min(due, state.now + HORIZON), _check_abandoned, state, uid, due)


def _check_abandoned(state: State, uid: str, due: float) -> None:
    if (pod := state.books.pods.get(uid)) and state.now < due:
        _await_abandonment(state, uid, due)
    elif pod:
        _recheck_charge(state, pod)


def _check_stuck(state: State, uid: str) -> None:
    pod = state.books.pods.get(uid)
    if pod is None or pod.facts.deleted_at is None:
        return
    if state.now < (stuck_at := pod.facts.deleted_at + STUCK_AFTER):
        state.timers.at(min(stuck_at, state.now + HORIZON), _check_stuck, state, uid)
    else:
        totals.set_leaving(state, pod, False)
        evictions.never_evict(pod)


def _remove(state: State, pod: Pod) -> None:
    facts, app = pod.facts, pod.app
    was_bound = pod.stage is Stage.BOUND
    grants.answer_bind(state, pod, PodNotFound(facts.full_name))
    if pod.ask:
        evictions.name_victims(state, pod.ask)
    dequeue(state, pod)
    if pod.is_managed:
        state.note(
            Kind.POD_ENDED, pod, detail=pod.ending or (Ending.STOPPED if was_bound else Ending.CANCELLED)
        )
    else:
        state.cluster.foreign_pods.pop(pod, None)
    if facts.device_claims:
        device_pods.unlist_pod(state, pod, facts)
    registry.remove_pod(state, pod)
    reservations.spare_victim(state, pod)
    if state.shown_pods:
        wakes.note_shown(state, pod)
    if facts.daemon_set:
        state.cluster.daemon_pods.discard(facts.daemon_set, pod)
    state.cluster.job_pods.discard(facts.owner, pod)
    if app:
        joining.leave(state, pod)
        if app.queue is None and app.pods and app.originator == facts.uid:
            applications.resubmit(state, app)
        applications.update_state(state, app)
