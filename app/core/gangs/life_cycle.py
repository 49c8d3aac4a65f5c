"""A gang from its first pod to its end.

`review` looks at the gang as it is and does what is due, so it is safe after any event or a restart.
"""

from collections.abc import Iterable

from app.core.base.journal import Ending
from app.core.books import registry, totals
from app.core.books.state import State
from app.core.gangs import assembly, joining, marks, placeholder_limits, placeholders, reports, sizes, swaps
from app.core.gangs.queueing import follow_eviction
from app.core.records.application import Application
from app.core.records.gang import Gang
from app.core.records.pod import Pod, Stage
from app.model.gang import GangOutcome, GangSpec
from app.model.refusals import AwaitingGangSource

MARK_AFTER = 0.1  # an extra pod that starts at once is spared a write


def review(state: State, gang: Gang) -> None:
    if gang.pods and gang.outdated:
        _resize(state, gang)
    if not gang.pods:
        return
    if gang.is_being_evicted:
        marks.forget_extras(state, gang)
    if _is_over(gang):
        for pod in gang.extras:
            marks.store_outcome(state, gang, pod)
        joining.disband(state, gang)
    elif gang.failure or gang.app.unplaced or gang.outcome is GangOutcome.DISSOLVED:
        placeholders.dismiss_all(state, gang, Ending.STOPPED)
        placeholder_limits.give_back(state, gang)
        if gang.failure:
            assembly.fail_waiting(state, gang, *gang.failure)
        elif gang.outcome and not gang.is_dormant:
            _note_extras(state, gang, _waiting(gang))
    elif gang.assembling:
        assembly.assemble(state, gang)
    elif gang.is_being_evicted:
        follow_eviction(state, gang)
    else:
        follow_eviction(state, gang)
        if gang.placeholders:
            swaps.review(state, gang)
        _sort_waiting(state, gang)


def sweep(state: State, app: Application) -> None:
    """Delete the placeholders that are of no gang."""
    for pod in [pod for pod in app.placeholders if pod.gang is None]:
        placeholders.dismiss(state, pod, Ending.STOPPED)


def outdate(state: State, gangs: Iterable[Gang]) -> None:
    """Their owner or PodGroup has changed."""
    for gang in gangs:
        gang.outdated = True
        state.deferred.review(gang)


def resume(state: State, app: Application) -> None:
    """Decide anew on taking over: what this process decided earlier may never have been sent."""
    state.deferred.sweep(app)
    placeholders.forget_requests(state, app)
    outdate(state, app.gangs)
    for gang in app.gangs:
        gang.stored.clear()
        if gang.failure:
            for pod in gang.pods:
                registry.set_ending(pod, None)
        elif gang.outcome is GangOutcome.STARTED:
            _resize(state, gang)
            swaps.resume(state, gang)


def _resize(state: State, gang: Gang) -> None:
    size = sizes.sizing(state, gang)
    gang.outdated, gang.unsized = False, None
    if isinstance(size, GangSpec):
        registry.resize_gang(state, gang, size)
        if gang.is_dormant:
            gang.outcome = GangOutcome.STARTED  # and over at once, if none of its pods runs
    elif gang.outcome is GangOutcome.STARTED and sizes.is_provisional(state, gang):
        gang.outcome = GangOutcome.DISSOLVED
    elif gang.outcome is GangOutcome.STARTED:
        if not gang.quorum:  # it was found running, and what declared it has gone
            registry.resize_gang(state, gang, sizes.of_present_pods(gang))
        if isinstance(size, AwaitingGangSource) and size.stopped:
            placeholders.dismiss_all(state, gang, Ending.STOPPED)
    elif isinstance(size, sizes.NoGang):
        if gang.assembling:
            assembly.conclude(state, gang, GangOutcome.DISSOLVED)
        if size.unreadable and _waiting(gang):
            reports.report_unreadable(state, gang, size.unreadable)
    elif gang.assembling:
        gang.unsized = size
        if state.now < (impatient_at := gang.since + sizes.OWNER_PATIENCE):
            gang.outdated = True
            placeholders.review_at(state, gang, impatient_at)


def _is_over(gang: Gang) -> bool:
    """A gang is over when it has no running member left, or never had one and none waits."""
    if gang.failure or gang.is_dormant:
        return False
    if gang.assembling:
        return not any(gang.ref or pod.facts.gang.spec or pod.facts.gang.group for pod in gang.pods)
    return not any(_keeps_alive(gang, pod) for pod in gang.pods)


def _keeps_alive(gang: Gang, pod: Pod) -> bool:
    if pod.facts.deleted_at is not None:
        return False
    is_urgent = pod.ask is not None and pod.ask.urgent  # in mid-start or mid-swap
    runs = pod.stage in (Stage.BINDING, Stage.BOUND) or (is_urgent and bool(pod.node or gang.placeholders))
    if gang.ref or gang.group_of(pod) in gang.quorum:
        return runs or (gang.outcome is GangOutcome.DISSOLVED and pod in gang.extras)
    return bool(gang.placeholders and pod.facts.gang.spec)  # a driver in no group, whose members will come


def _waiting(gang: Gang) -> list[Pod]:
    return [pod for pod in gang.pods if not pod.node]


def _sort_waiting(state: State, gang: Gang) -> None:
    """Each waiting pod of a started gang replaces a lost member, which goes ahead, or is an extra."""
    if not (waiting := _waiting(gang)):
        return
    members = gang.members()
    running = sum(bool(pod.node) for pod in members)
    gang.strength = max(gang.strength or gang.size, running)
    vacant = gang.strength - running  # growing is new work
    for pod in waiting:
        replaces = pod in members and vacant > 0
        vacant -= replaces
        if pod.ask and pod.ask.replaces != replaces:
            pod.ask.replaces = replaces
            totals.relane(state, pod.ask)
    if not sizes.has_sized_owner(state, gang):
        _note_extras(state, gang, [pod for pod in waiting if pod not in members])


def _note_extras(state: State, gang: Gang, pods: list[Pod]) -> None:
    """They may outlast the members. Without a mark a restart would then take them for a new gang."""
    for pod in pods:
        if not (gang.ref or pod.facts.gang.spec or pod.facts.gang.group):
            continue
        gang.extras[pod] = None
        if state.now >= pod.since + MARK_AFTER:
            marks.store_outcome(state, gang, pod)
        else:
            placeholders.review_at(state, gang, pod.since + MARK_AFTER)
