"""Which gang a pod belongs to, and what its coming and going mean to that gang."""

from collections.abc import Iterable

from app.core.books import registry
from app.core.books.state import State
from app.core.gangs import assembly, placeholder_limits, placeholders, sizes
from app.core.gangs.queueing import dequeue, enqueue
from app.core.records.application import Application
from app.core.records.gang import Gang, GangKey
from app.core.records.pod import Pod, Stage
from app.model import names, owners
from app.model.gang import GangOutcome, GangRef, GangSpec
from app.model.owners import ObjectName
from app.model.pod import PodFacts


def application_of(state: State, facts: PodFacts) -> Application | None:
    """A gang is in one application: that of its first pod, for pods of the same user and queue."""
    ref = facts.gang.ref
    if ref is None or facts.receipt or facts.gang.spec or facts.gang.group:
        return None
    for gang in state.books.gangs.get(_key_of(facts.namespace, ref), ()):
        first, own = next(iter(gang.pods)).facts.submission, facts.submission
        if own.user == first.user and own.queue in ("", first.queue):
            return gang.app
    return None


def join(state: State, app: Application, pod: Pod) -> None:
    """Put a pod that is new to its application into its gang, if it has one."""
    facts, marks = pod.facts, pod.facts.gang
    if marks.placeholder:
        if gang := _gang_of_placeholder(state, app, facts):
            registry.add_to_gang(state, gang, pod)
            read_marks(state, pod)
        state.deferred.review_for(pod)
    elif (app.gangs or marks.spec or marks.ref) and state.options.gangs_enabled and facts.deleted_at is None:
        ref = _ref_in_force(state, app, facts)
        gang = _gang_by_ref(state, app, ref) if ref else _gang_by_task_groups(state, app, facts)
        if gang and _stays_ordinary(pod) and gang.assembling:
            return
        if gang:
            _enter(state, gang, pod)
        elif declaration := ref or (marks.spec if isinstance(marks.spec, GangSpec) else None):
            _found(state, app, pod, declaration)


def leave(state: State, pod: Pod) -> None:
    """Take a pod out of its gang. The gang ends with its last real pod."""
    if (gang := pod.gang) is None:
        return
    registry.remove_from_gang(state, gang, pod)
    gang.stored -= {(pod.facts.uid, names.GANG_DEADLINE), (pod.facts.uid, names.GANG_OUTCOME)}
    gang.extras.pop(pod, None)
    if not gang.pods:
        _end(state, gang)
        return
    if not pod.is_placeholder:
        gang.changed_at, gang.outdated = state.now, True
    state.deferred.review(gang)


def disband(state: State, gang: Gang) -> None:
    """The gang is over. The pods that wait to replace its members form a new one."""
    pods = list(gang.pods)
    waiting = [pod for pod in pods if _is_unbound(pod) and pod not in gang.extras]
    assembly.withdraw(state, gang)
    for pod in pods:
        leave(state, pod)
    for pod in waiting:
        _join_anew(state, gang.app, pod)
    for pod in pods:
        enqueue(state, pod)


def reconsider(state: State, app: Application, pods: Iterable[Pod]) -> None:
    """Their queue or their owner has begun, or ceased, to make a gang of pods that ask for none."""
    for pod in [pod for pod in pods if pod.facts.gang.ref and not pod.facts.gang.ref.asked]:
        if (_ref_in_force(state, app, pod.facts) is None) != (pod.gang is None or pod.gang.ref is None):
            if _is_unbound(pod):
                dequeue(state, pod)
            leave(state, pod)
            _join_anew(state, app, pod)


def read_marks(state: State, pod: Pod) -> None:
    """Take in that a gang's pod is bound, and what this process, an earlier one or the leader wrote on it."""
    gang, marks, is_bound = pod.gang, pod.facts.gang, bool(pod.facts.node_name) or pod.stage is Stage.BOUND
    if gang is None or placeholders.is_orphan(pod):
        return
    if marks.deadline is not None and (is_bound or not gang.spec.waits):
        gang.deadline = min(marks.deadline, gang.deadline or marks.deadline)
    if pod.is_placeholder:
        return
    outcome = marks.outcome if gang.ref is None else None
    if marks.outcome and not is_bound:
        gang.extras[pod] = None
    if outcome is GangOutcome.FAILED:
        assembly.resume_failure(state, gang)
    elif gang.assembling and outcome is GangOutcome.DISSOLVED:
        assembly.conclude(state, gang, outcome)
    elif gang.assembling and is_bound and (gang.ref or gang.group_of(pod) in gang.quorum or marks.spec):
        assembly.conclude(state, gang, GangOutcome.STARTED)


def _ref_in_force(state: State, app: Application, facts: PodFacts) -> GangRef | None:
    marks = facts.gang
    ref = marks.ref
    if ref is None or ref.bad_size or marks.spec or marks.group:
        return None
    if ref.asked or app.auto_gangs:
        return ref
    if ref.kind not in owners.MARKED_AS_WHOLE:
        return None
    owner = state.cluster.owners_by_name.get(ObjectName(app.namespace, ref.kind, ref.name))
    return ref if owner is None or owner.marked else None  # its watch may be behind that of pods


def _key_of(namespace: str, ref: GangRef) -> GangKey:
    return GangKey(ObjectName(namespace, ref.kind, ref.name), ref.instance)


def _key_for(app: Application, declaration: GangSpec | GangRef | None) -> GangKey:
    if not isinstance(declaration, GangRef):
        return GangKey(ObjectName(app.namespace, owners.TASK_GROUPS, app.id))
    if declaration.kind == owners.APPLICATION:
        return GangKey(ObjectName(app.namespace, owners.APPLICATION, app.id))
    return _key_of(app.namespace, declaration)


def _gang_by_ref(state: State, app: Application, ref: GangRef) -> Gang | None:
    return next((gang for gang in state.books.gangs.get(_key_for(app, ref), ()) if gang.app is app), None)


def _gang_by_task_groups(state: State, app: Application, facts: PodFacts) -> Gang | None:
    """Task groups span owners. Only another Job's pods, whose group is full, declare a further gang."""
    gangs = state.books.gangs.get(_key_for(app, None)) if app.gangs else None
    if not gangs:
        return None
    for gang in state.books.gangs_by_owner.get(facts.owner, ()):
        if gang in gangs and any(
            o.owner == facts.owner and o.group == facts.gang.group for o in gang.origins
        ):
            return gang
    driver, spec, group = state.books.pods.get(facts.owner), facts.gang.spec, facts.gang.group
    if driver and driver.gang in gangs:
        return driver.gang
    declares_own = isinstance(spec, GangSpec) and any(each.name == group for each in spec.groups)
    if facts.owner_kind == owners.JOB and declares_own:
        newest = next(reversed(gangs))
        return newest if _has_place(state, newest, group) else None
    return next((gang for gang in gangs if not group or group in gang.quorum), next(iter(gangs)))


def _has_place(state: State, gang: Gang, group: str) -> bool:
    """A Job counts for all its pods from its first, since those of two Jobs may come in turn."""
    filled = 0
    for origin, present in gang.origins.items():
        if origin.group == group:
            owner = state.cluster.owners.get(origin.owner)
            filled += max(present, owner.width if owner else 0)
    return filled < gang.quorum.get(group, 0)


def _gang_of_placeholder(state: State, app: Application, facts: PodFacts) -> Gang | None:
    """That of the pod that it was made for. If that has ended, the task groups that it may belong to."""
    made_for = state.books.pods.get(facts.owner)
    if made_for and made_for.app is app and made_for.gang:
        return made_for.gang
    for gang in state.books.gangs.get(_key_for(app, None), ()):
        is_new_enough = not gang.assembling or facts.created >= next(iter(gang.pods)).facts.created
        if facts.gang.group in gang.quorum and is_new_enough:
            return gang
    return None


def _found(state: State, app: Application, pod: Pod, declaration: GangSpec | GangRef) -> None:
    gang = Gang(app, _key_for(app, declaration), declaration, pod.since, _seen_at(state, pod))
    is_first = gang.key not in state.books.gangs
    registry.add_gang(state, gang)
    registry.add_to_gang(state, gang, pod)
    size = sizes.sizing(state, gang)
    if isinstance(size, GangSpec):
        registry.resize_gang(state, gang, size)
    if isinstance(size, sizes.NoGang):
        gang.outcome = GangOutcome.DISSOLVED
    elif _stays_ordinary(pod):
        gang.outcome = GangOutcome.STARTED  # and over at once, unless its placeholders turn up
    _note_arrival(state, gang, pod)
    if gang.ref is None and is_first:
        _adopt(state, gang)
    elif gang.ref:
        _outdate_namesakes(state, gang)


def _adopt(state: State, gang: Gang) -> None:
    """Task groups take in the pods that came before the one that declared them."""
    for pod in list(gang.app.pods):
        is_free = pod.gang is None and pod.facts.deleted_at is None and not _stays_ordinary(pod)
        if is_free and (_is_unbound(pod) or gang.group_of(pod) in gang.quorum):
            if gang.assembling and _is_unbound(pod):
                dequeue(state, pod)
            _enter(state, gang, pod)


def _enter(state: State, gang: Gang, pod: Pod) -> None:
    registry.add_to_gang(state, gang, pod)
    _note_arrival(state, gang, pod)


def _note_arrival(state: State, gang: Gang, pod: Pod) -> None:
    if gang.ref or pod.facts.gang.group:
        gang.changed_at, gang.outdated = max(gang.changed_at, _seen_at(state, pod)), True
    state.deferred.review(gang)
    read_marks(state, pod)


def _join_anew(state: State, app: Application, pod: Pod) -> None:
    if pod.gang is None:
        join(state, app, pod)
    if pod.gang and pod.gang.assembling and _is_unbound(pod) and not pod.required_node:
        dequeue(state, pod)
    enqueue(state, pod)


def _end(state: State, gang: Gang) -> None:
    assembly.withdraw(state, gang)
    placeholders.dismiss_stand_ins(state, gang)
    placeholder_limits.give_back(state, gang)
    for pod in list(gang.placeholders):
        registry.remove_from_gang(state, gang, pod)
        state.deferred.review_for(pod)
    registry.remove_gang(state, gang)
    if gang.ref:
        _outdate_namesakes(state, gang)


def _outdate_namesakes(state: State, gang: Gang) -> None:
    for other in state.books.gangs.get(gang.key, ()):
        other.outdated = True
        state.deferred.review(other)


def _seen_at(state: State, pod: Pod) -> float:
    """Pods found at start-up have had their time to settle."""
    return state.now if state.status.ready else pod.since


def _is_unbound(pod: Pod) -> bool:
    return pod.stage not in (Stage.BINDING, Stage.BOUND) and not pod.facts.node_name


def _stays_ordinary(pod: Pod) -> bool:
    """Whether it waited as an extra pod of a gang that started."""
    return pod.facts.gang.outcome is GangOutcome.STARTED and not pod.facts.node_name
