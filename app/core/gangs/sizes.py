"""A gang's groups and their sizes, from what its pods, its owner and its PodGroup say now."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from app.core.books.state import State
from app.core.records.gang import Gang
from app.model import owners
from app.model.cluster import UnreadableKind
from app.model.gang import ANY_ROLE, MAX_MEMBERS, GangRef, GangSpec, TaskGroup
from app.model.owners import OwnerFacts, OwnerRole
from app.model.pod import PodFacts
from app.model.refusals import AwaitingGangSource, GangMisdeclared, GangMistake
from app.model.resources import PODS

OWNER_PATIENCE = 5.0  # for the watch to show the owner of pods that asked for no gang themselves


class NoGang(NamedTuple):
    """Its pods are ordinary for now."""

    unreadable: UnreadableKind | None = None


Sizing = GangSpec | NoGang | AwaitingGangSource | GangMisdeclared


def sizing(state: State, gang: Gang) -> Sizing:
    declared = gang.declaration
    if isinstance(declared, GangSpec):
        return _of_task_groups(state, gang, declared)
    if mistake := _disagreement(state, gang):
        return mistake
    if declared.kind in owners.POD_GROUP_APIS:
        return _of_pod_group(state, gang, declared)
    if declared.kind not in owners.OWNER_APIS:
        if size := _named_size(gang):
            return _spec(state, gang, size, _sole_owner(state, gang, size))
        if declared.kind == owners.APPLICATION:
            return GangMisdeclared(GangMistake.NO_OWNER)
        return GangMisdeclared(GangMistake.UNSIZED_OWNER, f"{declared.kind} {declared.name}")
    owner = state.cluster.owners_by_name.get(gang.key.source)
    if owner and not owner.roles and owner.uid != declared.instance:
        owner = None  # an earlier one of its name
    if is_provisional(state, gang):
        return _missing(state, gang, declared)
    if size := _named_size(gang) or (owner.width if owner else 0):
        return _spec(state, gang, size, owner)
    return _stopped(owner) if owner else _missing(state, gang, declared)


def of_present_pods(gang: Gang) -> GangSpec:
    return GangSpec((_of_real_pods(ANY_ROLE, _named_size(gang) or len(gang.pods)),), waits=True)


def is_provisional(state: State, gang: Gang) -> bool:
    """Whether only its owner could make it a gang, by a mark in another template, and has not been seen."""
    source = gang.key.source
    is_unseen = source.kind in owners.MARKED_AS_WHOLE and source not in state.cluster.owners_by_name
    return is_unseen and not (gang.app.auto_gangs or _was_asked_for(gang))


def has_sized_owner(state: State, gang: Gang) -> bool:
    """Whether an owner tells how many more pods will come, so that the last few cannot be stranded."""
    return gang.key.source.kind in owners.OWNER_APIS and gang.key.source in state.cluster.owners_by_name


def _of_task_groups(state: State, gang: Gang, spec: GangSpec) -> GangSpec:
    group, *others = spec.groups
    makers = {origin.owner for origin in gang.origins if origin.group == group.name}
    owner = state.cluster.owners.get(makers.pop()) if len(makers) == 1 and not others else None
    if owner and 0 < owner.size < group.min_member <= owner.width:
        return replace(spec, groups=(replace(group, min_member=owner.size),))
    return spec


def _of_pod_group(state: State, gang: Gang, ref: GangRef) -> Sizing:
    group = state.cluster.pod_groups.get(gang.key.source)
    if group is None:
        return _missing(state, gang, ref)
    size = group.parts.get(ref.part) if ref.kind == owners.WORKLOAD else group.size
    if size is None:
        return AwaitingGangSource("pod group", f"{ref.part} of Workload {ref.name}")
    roles = [_of_real_pods(name, members) for name, members in group.roles.items()]
    return _spec(state, gang, size, _sole_owner(state, gang, size), roles)


def _spec(
    state: State, gang: Gang, size: int, owner: OwnerFacts | None, groups: list[TaskGroup] | None = None
) -> Sizing:
    """A gang of this size, or of what `owner` still has to run if that is less."""
    if owner and (owner.stopped or not _size_now(state, owner)):
        return _stopped(owner)
    if owner and (left := _size_now(state, owner)) < size:
        size, groups = left, None
    if size > MAX_MEMBERS and _was_asked_for(gang):
        return GangMisdeclared(GangMistake.TOO_MANY, str(size))
    maker = owner or _top_owner(state, next(iter(gang.origins)).owner)
    # Pods of the older template hold the room, and leave only as newer ones become ready.
    is_updating = maker and _is_updating(state, maker) and not any(pod.facts.node_name for pod in gang.pods)
    if not 1 < size <= MAX_MEMBERS or is_updating:
        return NoGang()
    groups = (_made_later(state, gang, maker, size) if maker else None) or groups or []
    if rest := size - sum(group.min_member for group in groups):
        groups = [*groups, _of_real_pods(ANY_ROLE, rest)]
    return GangSpec(tuple(groups), waits=True)


def _of_real_pods(name: str, members: int) -> TaskGroup:
    return TaskGroup(name, members, {PODS: 1}, has_placeholders=False)


def _made_later(state: State, gang: Gang, owner: OwnerFacts, size: int) -> list[TaskGroup]:
    """Those of the gang's members that the owner makes only once others run."""
    # A Job exists before its pods do, so a gang that has started keeps the groups of its placeholders.
    roles = _roles_now(state, owner, keeps_later=not gang.assembling)
    lacking = size - sum(role.pods for role in roles if role.later is None)
    groups = []
    for role in roles:
        if role.later and (members := min(role.pods, lacking)) > 0:
            lacking -= members
            groups.append(replace(_with_devices(state, owner, role.later), min_member=members))
    if groups and groups[0].name == ANY_ROLE:  # a real pod has what admission added to the template
        return [replace(groups[0], min_member=size, request=next(iter(gang.pods)).facts.request)]
    return groups


def _with_devices(state: State, owner: OwnerFacts, group: TaskGroup) -> TaskGroup:
    """Its placeholders keep the devices that its pods will claim."""
    if not group.device_claims:
        return group
    member = PodFacts("", owner.namespace, "", 0.0, group.request, device_claims=group.device_claims)
    return replace(group, request=state.nodes.devices.pod_with_devices(member).request, device_claims=())


def _roles_now(state: State, owner: OwnerFacts, *, keeps_later: bool = False) -> list[OwnerRole]:
    """Each role with all the pods that it still has to run, and with `later` while it has unmade Jobs."""
    made: Counter[str] = Counter()
    pods: Counter[str] = Counter()
    for uid in state.cluster.owned.get(owner.uid, ()):
        job = state.cluster.owners[uid]
        made[job.role] += 1
        pods[job.role] += job.size
    roles = []
    for role in owner.roles:
        unmade = max(role.jobs - made[role.name], 0)
        later = role.later if unmade or keeps_later else None
        roles.append(OwnerRole(role.name, pods[role.name] + unmade * role.pods, later=later))
    return roles


def _size_now(state: State, owner: OwnerFacts) -> int:
    return sum(role.pods for role in _roles_now(state, owner)) if owner.roles else owner.size


def _is_updating(state: State, owner: OwnerFacts) -> bool:
    siblings = state.cluster.owned.get(owner.parent, ()) if owner.kind == owners.REPLICA_SET else ()
    return owner.updating or any(uid != owner.uid and state.cluster.owners[uid].size for uid in siblings)


def _top_owner(state: State, uid: str) -> OwnerFacts | None:
    owner = state.cluster.owners.get(uid)
    return owner and state.cluster.owners.get(owner.parent, owner)


def _sole_owner(state: State, gang: Gang, size: int) -> OwnerFacts | None:
    """The one owner that makes every member. One that runs fewer pods, as a driver's Job does, is none."""
    first, *others = (_top_owner(state, origin.owner) for origin in gang.origins)
    return first if first and first.width >= size and all(other is first for other in others) else None


def _named_size(gang: Gang) -> int:
    return max(origin.size or 0 for origin in gang.origins)


def _was_asked_for(gang: Gang) -> bool:
    return any(origin.asked for origin in gang.origins)


def _disagreement(state: State, gang: Gang) -> GangMisdeclared | None:
    sizes = sorted({origin.size for origin in gang.origins if origin.size is not None})
    if len(sizes) > 1:
        return GangMisdeclared(GangMistake.SIZES_DIFFER, " and ".join(str(n or "true") for n in sizes[:5]))
    other = next((each for each in state.books.gangs[gang.key] if each is not gang), None)
    if other and gang.outcome is None:
        places = (
            f"{app.queue.path if app.queue else 'no queue'} as {app.submission.user.name}"
            for app in (gang.app, other.app)
        )
        return GangMisdeclared(GangMistake.QUEUES_DIFFER, " and ".join(places))
    return None


def _stopped(owner: OwnerFacts) -> AwaitingGangSource:
    return AwaitingGangSource(owner.kind, owner.name, stopped=True)


def _missing(state: State, gang: Gang, ref: GangRef) -> NoGang | AwaitingGangSource:
    """A look from before the pod came proves nothing: its API may have been installed with it."""
    off = state.cluster.unreadable.get(owners.POD_GROUP_APIS.get(ref.kind) or owners.OWNER_APIS[ref.kind])
    asked = _was_asked_for(gang)
    if off and off.cause != "not read yet" and (off.as_of >= gang.since or not asked):
        return NoGang(off)
    if not asked and state.now >= gang.since + OWNER_PATIENCE:
        return NoGang()
    return AwaitingGangSource(ref.kind, ref.name)
