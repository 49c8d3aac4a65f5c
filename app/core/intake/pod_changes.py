"""Pods as the watch and the webhooks show them: new, changed and gone."""

from app.core.base.journal import Ending, Kind
from app.core.base.timers import HORIZON
from app.core.books import receipts, selected_labels, totals
from app.core.books.state import State
from app.core.gangs import assembly, placeholders
from app.core.gangs.queueing import line_up, stand_down
from app.core.holds import grants, unmanaged
from app.core.intake import applications
from app.core.ordering.waitlist import Change
from app.core.preemption import evictions
from app.core.records.application import application_id
from app.core.records.pod import Pod, Stage
from app.core.seating import reservations
from app.model.gang import GangFault, GangSpec
from app.model.names import GANG_DEADLINE, GANG_OUTCOME, YUNIKORN_SCHEDULER
from app.model.pod import PodFacts
from app.model.refusals import OtherNode, PodNotFound

STUCK_AFTER = 120.0  # past its grace period, a terminating pod's room no longer counts as being freed


def is_over(facts: PodFacts) -> bool:
    return facts.finished or (facts.deleted_at is not None and not facts.node_name)


def pod_seen(state: State, facts: PodFacts) -> None:
    if is_over(facts):
        pod_gone(state, facts.uid)
        if facts.gang.placeholder and is_managed(state, facts):
            placeholders.ended(state, facts)
    elif pod := state.pods.get(facts.uid):
        _update(state, pod, facts)
    elif facts.gang.placeholder and (pod := placeholders.materialise(state, facts)):
        selected_labels.learn(state, facts.constraints)
        state.note(Kind.POD_ARRIVED, pod)
        _update(state, pod, facts)
    else:
        _add(state, facts)


def pod_gone(state: State, uid: str) -> None:
    state.tombstones[uid] = None
    if pod := state.pods.get(uid):
        if uid in state.evicting:
            pod.ending = Ending.PREEMPTED
        _remove(state, pod)


def daemon_set_changed(state: State, uid: str) -> None:
    for pod in list(state.daemon_pods.get(uid, ())):
        _recheck_daemon(state, pod)


def _recheck_daemon(state: State, pod: Pod) -> None:
    traits = _daemon_traits(state, pod.facts)
    if traits == (pod.lasting, pod.required_node):
        return
    if pod.stage is Stage.BOUND:
        totals.strike(state, pod)
        pod.lasting, pod.required_node = traits
        totals.enter(state, pod)
    elif pod.stage is not Stage.BINDING:
        _start_over(state, pod, pod.facts)


def _list_as_daemon(state: State, pod: Pod, owner: str, listed: bool) -> None:
    if owner and listed:
        state.daemon_pods.setdefault(owner, {})[pod] = None
    elif pods := state.daemon_pods.get(owner):
        pods.pop(pod, None)
        if not pods:
            del state.daemon_pods[owner]


def is_managed(state: State, facts: PodFacts) -> bool:
    if facts.receipt:
        return True
    labelled = bool(facts.submission.app_id or facts.submission.queue)
    if facts.scheduler_name not in state.scheduler_names or facts.other_gates or facts.static:
        return False
    return labelled or (facts.scheduler_name == YUNIKORN_SCHEDULER and not _daemon_traits(state, facts)[1])


def _daemon_traits(state: State, facts: PodFacts) -> tuple[bool, str]:
    """Whether the pod is there to stay, and its required node. An owner reference alone proves nothing."""
    owner = state.daemon_sets.get(facts.daemon_set)
    if (
        owner
        and owner.namespace == facts.namespace
        and owner.selector
        and owner.selector.matches(facts.labels)
    ):
        return True, facts.pinned_node if facts.scheduler_name in state.scheduler_names else ""
    return facts.static, ""


def _add(state: State, facts: PodFacts, since: float | None = None) -> None:
    # Creation times are whole seconds, so the pod may be up to one younger than it says.
    pod = state.pods[facts.uid] = Pod(facts, since or min(state.now, facts.created + 1))
    pod.lasting, pod.required_node = _daemon_traits(state, facts)
    _list_as_daemon(state, pod, facts.daemon_set, True)
    selected_labels.learn(state, facts.constraints)
    if is_managed(state, facts):
        _enrol(state, pod)
    state.unbound[pod] = None
    pod.node = facts.node_name  # booking a bound pod as waiting first would slow every start by a third
    totals.enter(state, pod)
    if pod.app or pod.required_node:
        state.note(Kind.POD_ARRIVED, pod)
    if facts.node_name:
        state.waitlist.signal(Change.NEIGHBOURS)
        mark_bound(state, pod, facts.node_name, waited=None)
        _note_deletion(state, pod)
        return
    line_up(state, pod)
    if pod.app or pod.required_node:
        state.to_explain[pod] = None
        warn_of_faults(state, pod)
    if pod.app:
        applications.update_state(state, pod.app)


def _enrol(state: State, pod: Pod) -> None:
    facts = pod.facts
    app = pod.app = applications.admit(state, application_id(facts, unique=state.unique_app_ids), facts)
    (app.placeholders if pod.is_placeholder else app.pods)[pod] = None
    if not pod.is_placeholder and (facts.receipt.originator if facts.receipt else not app.originator):
        app.originator = facts.uid
    elif not pod.is_placeholder and not app.originator:
        app.originator = "ended"  # the receipts say that it was none of the pods that are left
    assembly.join(state, app, pod)


def _update(state: State, pod: Pod, facts: PodFacts) -> None:
    old = pod.facts
    # A gang's member may be offered for minutes, while it waits for the others.
    awaits_gang = pod.has_hold and pod.ask and pod.ask.is_gang
    may_start_over = awaits_gang or pod.stage in (Stage.WAITING, Stage.HELD)
    if may_start_over and not facts.node_name and _matters_changed(state, old, facts):
        _start_over(state, pod, facts)
        return
    if facts.gang.placeholder != old.gang.placeholder:  # what a pod is was settled when it was first seen
        facts = facts._replace(gang=old.gang)
    totals.restate(state, pod, facts)
    if facts.rebuff and facts.rebuff != old.rebuff and not (facts.rebuff.by_usher or pod.node):
        state.scheduler_queue.tried(pod, state.now)
    if pod.app and not facts.node_name and facts.gang != old.gang:
        assembly.read_marks(state, pod.app, pod)
    if facts.node_name and pod.stage is not Stage.BOUND:
        mark_bound(state, pod, facts.node_name, waited=state.now - pod.since)
    elif pod.stage is Stage.BOUND and facts.request != old.request:
        _settle_growth(state, pod)
    elif pod.has_hold and facts.rebuff != old.rebuff:
        grants.rebuffed(state, pod)
    elif pod.app is None and pod.ask is None and facts.rebuff != old.rebuff:
        unmanaged.rebuffed(state, pod)
    elif pod.ask and old.gated and not facts.gated and not pod.ungated:
        state.waitlist.relane(pod.ask)
    if facts.deleted_at != old.deleted_at:
        _note_deletion(state, pod)
    if facts.daemon_set or old.daemon_set:
        _list_as_daemon(state, pod, old.daemon_set, False)
        _list_as_daemon(state, pod, facts.daemon_set, True)
        _recheck_daemon(state, pod)


def _matters_changed(state: State, old: PodFacts, new: PodFacts) -> bool:
    """What a pod that is not yet bound may still change, and that bears on its queue or its node."""
    return (
        old.submission != new.submission
        or old.other_gates != new.other_gates
        or any(old.labels.get(key) != new.labels.get(key) for key in state.waitlist.selected_labels)
        or old.constraints != new.constraints
        or old.request != new.request
        or old.gang.spec != new.gang.spec
        or old.gang.group != new.gang.group
    )


def _start_over(state: State, pod: Pod, facts: PodFacts) -> None:
    was_originator = pod.app is not None and pod.app.originator == facts.uid
    _remove(state, pod)
    _add(state, facts, pod.since)
    new = state.pods[facts.uid]
    totals.set_doubted(state, new, pod.doubted)
    new.turned_away = pod.turned_away
    if was_originator and new.app is pod.app and new.app:
        new.app.originator = facts.uid


def mark_bound(state: State, pod: Pod, node: str, waited: float | None) -> None:
    grants.answer_bind(state, pod, None if node == pod.node else OtherNode(node))
    ask, app = pod.ask, pod.app
    expected = node == pod.node and pod.stage is Stage.BINDING
    if ask and not (expected and ask.is_gang):
        if expected:
            ask.held_at = pod.ask = None
        else:
            stand_down(state, pod)
    if app and app.queue is None:
        applications.recover(state, app)
    totals.move(state, pod, Stage.BOUND, node)
    del state.unbound[pod]
    state.to_explain.pop(pod, None)
    state.waitlist.signal(node)
    if pod.lasting and node in state.reserved:  # what could one day fit there has changed
        state.waitlist.signal(Change.NODES)
    state.releases += 1
    pod.since, pod.story, pod.set_aside, pod.fencing = state.now, None, None, False
    if app or pod.required_node:
        state.note(Kind.POD_BOUND, pod, detail=waited)
    if pod.ending is not None and pod.is_placeholder:
        totals.set_leaving(state, pod, True)
    if not expected:
        _settle_growth(state, pod)
        receipts.owe(state, pod)
    if app:
        if pod.is_placeholder:
            state.apps_to_review[app] = None
            if app.gang and app.gang.ask:  # if the rest of it waits, it must not keep this room
                state.waitlist.wake(app.gang.ask.lane)
        else:
            totals.set_has_run(state, app, True)
            if app.is_assembling:
                assembly.join(state, app, pod)
        applications.update_state(state, app)


def _settle_growth(state: State, pod: Pod) -> None:
    """Room and quota were taken without a hold."""
    grants.clear_misfits(state, pod.node)
    if state.partition.quota_preemption_enabled and pod.app and pod.app.queue:
        state.queues_to_watch.update(dict.fromkeys(pod.app.queue.lineage))


def _note_deletion(state: State, pod: Pod) -> None:
    if pod.facts.deleted_at is not None and pod.stage is Stage.BOUND:
        totals.set_leaving(state, pod, True)
        state.waitlist.signal(pod)
        _check_stuck(state, pod.facts.uid)
        if pod.app and pod.is_placeholder:
            state.apps_to_review[pod.app] = None


def _check_stuck(state: State, uid: str) -> None:
    pod = state.pods.get(uid)
    if pod is None or pod.facts.deleted_at is None:
        return
    if state.now < (stuck_at := pod.facts.deleted_at + STUCK_AFTER):
        state.timers.at(min(stuck_at, state.now + HORIZON), _check_stuck, state, uid)
    else:
        totals.set_leaving(state, pod, False)
        pod.spared_until = float("inf")


def _remove(state: State, pod: Pod) -> None:
    facts, app = pod.facts, pod.app
    was_bound = pod.stage is Stage.BOUND
    grants.answer_bind(state, pod, PodNotFound(facts.full_name))
    if pod.ask:
        evictions.name_victims(state, pod.ask)
    stand_down(state, pod)
    if app or pod.required_node:
        state.note(
            Kind.POD_ENDED, pod, detail=pod.ending or (Ending.STOPPED if was_bound else Ending.CANCELLED)
        )
    totals.strike(state, pod)
    pod.gone = True
    reservations.reprieve(state, pod)
    del state.pods[facts.uid]
    state.unbound.pop(pod, None)
    state.to_explain.pop(pod, None)
    _list_as_daemon(state, pod, facts.daemon_set, False)
    if app:
        del (app.placeholders if pod.is_placeholder else app.pods)[pod]
        if app.gang and app.gang.outcome is None:
            state.apps_to_review[app] = None
            if not pod.is_placeholder:
                app.gang.changed_at = state.now
        if app.gang:
            app.gang.stored -= {(facts.uid, GANG_DEADLINE), (facts.uid, GANG_OUTCOME)}
        if app.queue is None and app.pods and app.originator == facts.uid:
            applications.resubmit(state, app)
        applications.update_state(state, app)


def warn_of_faults(state: State, pod: Pod) -> None:
    facts = pod.facts
    if facts.submission.conflict:
        state.announce(pod, "ConflictingMetadata", facts.submission.conflict, warning=True)
    if isinstance(fault := facts.gang.spec, GangFault) and state.gangs_enabled:
        result = "the pod is refused" if fault.past_limit else "the pod is scheduled as an ordinary one"
        message = f"the task-groups annotation is faulty, so {result}: {fault.problem}"
        state.announce(pod, "TaskGroupsError", message, warning=True)
    if pod.app is None or pod.app.originator != facts.uid:
        return
    if isinstance(spec := facts.gang.spec, GangSpec) and spec.ignored and state.gangs_enabled:
        known = "placeholderTimeoutInSeconds=<seconds> and gangSchedulingStyle=Soft or Hard"
        message = f"ignored {spec.ignored!r} in schedulingPolicyParameters, which takes {known}"
        state.announce(pod, "TaskGroupsError", message, warning=True)
    if namespace := state.namespaces.get(facts.namespace):
        for problem in namespace.faults:
            state.announce(pod, "NamespaceAnnotationIgnored", problem, warning=True)
