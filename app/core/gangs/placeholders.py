"""Placeholder pods: making them and removing them.

A stand-in is a placeholder that does not exist yet. It waits and holds room like any pod, so a gang deep in a
backlog creates nothing. When the real placeholder turns up, it takes over the stand-in's record.
"""

import hashlib
import re
from collections.abc import Iterator
from itertools import count

from app.core.base.journal import Ending
from app.core.base.timers import HORIZON
from app.core.books import registry, totals
from app.core.books.state import State
from app.core.holds import grants, wakes
from app.core.records.application import Application
from app.core.records.gang import Gang
from app.core.records.pod import Pod, StandIn
from app.core.seating import reservations
from app.model import names
from app.model.gang import TaskGroup
from app.model.instructions import CreatePlaceholder, DeletePlaceholder
from app.model.pod import GangMarks, PodFacts
from app.model.refusals import AwaitingGang

CREATION_ATTEMPTS = 4
RECREATE_AFTER = 30.0  # one that was created, yet never seen
_LABEL_VALUE = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")


def stand_in_uid(namespace: str, name: str) -> str:
    return f"stand-in/{namespace}/{name}"


def originator(state: State, gang: Gang) -> Pod:
    """Its application's first pod if that is in the gang, or else the first of its own that is left."""
    first = state.books.pods.get(gang.app.originator)
    return first if first and first.gang is gang else next(iter(gang.pods))


def template(state: State, gang: Gang, group: TaskGroup) -> PodFacts:
    """A placeholder of this group, without a name."""
    app, owner = gang.app, originator(state, gang).facts
    labels = {key: value for key, value in group.labels.items() if key not in (names.APP_ID, names.QUEUE)}
    for key, value in ((names.APP_ID, app.id), (names.QUEUE, app.submission.queue)):
        if _LABEL_VALUE.fullmatch(value):
            labels[key] = value
    return PodFacts(
        uid="",
        namespace=app.namespace,
        name="",
        created=owner.created,
        request=group.request,
        labels=labels,
        scheduler_name=owner.scheduler_name,
        constraints=group.constraints,
        submission=app.submission._replace(app_id=app.id, conflict=""),
        gang=GangMarks(group=group.name, placeholder=True),
        priority=owner.priority,
        priority_class=owner.priority_class,
        may_preempt=owner.may_preempt,
        owner=owner.uid,
        owner_kind="Pod",
    )


def new_stand_ins(state: State, gang: Gang, group: TaskGroup) -> Iterator[Pod]:
    """Names are a function of the place that they fill, so a restart cannot double a placeholder."""
    app, nameless = gang.app, template(state, gang, group)
    taken = {pod.facts.name for pod in (*app.placeholders, *gang.stand_ins)}
    stem = "-".join(filter(None, ("tg", _dns_safe(app.id, 28), _dns_safe(group.name, 20))))
    for index in count():
        digest = hashlib.sha256(ascii((app.id, nameless.owner, group.name, index)).encode()).hexdigest()
        name = f"{stem}-{digest[:10]}"
        if name not in taken and stand_in_uid(app.namespace, name) not in state.books.tombstones:
            facts = nameless._replace(uid=stand_in_uid(app.namespace, name), name=name)
            pod = Pod(state.nodes.devices.pod_with_devices(facts), state.now, app, stand_in=StandIn())
            registry.add_stand_in(state, gang, pod)
            yield pod


def create_missing(state: State, gang: Gang) -> None:
    if not gang.stand_ins:
        return
    groups = {group.name: group for group in gang.spec.groups}
    owner = originator(state, gang).facts
    stand_ins = {pod: pod.stand_in for pod in gang.stand_ins if pod.stand_in}
    for pod, stand_in in stand_ins.items():
        if stand_in.create_at <= state.now:
            stand_in.create_at = state.now + RECREATE_AFTER
            facts = pod.facts._replace(gang=pod.facts.gang._replace(deadline=gang.deadline))
            state.emit(CreatePlaceholder(facts, groups[facts.gang.group], gang.spec, owner))
    review_at(state, gang, min(stand_in.create_at for stand_in in stand_ins.values()))


def retry_creation(state: State, gang: Gang, stand_in: StandIn) -> bool:
    """Returns whether it will be tried again."""
    stand_in.create_at = state.now + 2.0**stand_in.failures / 2
    if not state.status.stale:  # an API server that is away says nothing of the gang
        stand_in.failures += 1
    review_at(state, gang, stand_in.create_at)
    return stand_in.failures < CREATION_ATTEMPTS


def pause_creations(state: State, gang: Gang) -> None:
    for pod in gang.stand_ins:
        if pod.stand_in:
            pod.stand_in.create_at, pod.stand_in.failures = state.now + RECREATE_AFTER, 0
    review_at(state, gang, state.now + RECREATE_AFTER)


def materialise(state: State, facts: PodFacts) -> Pod | None:
    """Let a new placeholder take over from its stand-in, if it has one."""
    pod = state.books.stand_ins.get(stand_in_uid(facts.namespace, facts.name))
    if pod is None or pod.gang is None:
        return None
    registry.replace_stand_in(state, pod.gang, pod, facts)
    wakes.note_created(state, pod)
    state.deferred.review(pod.gang)
    return pod


def dismiss(state: State, pod: Pod, ending: Ending) -> None:
    """Delete a placeholder, or drop a stand-in."""
    gang = pod.gang
    if pod.ending is not None:
        return
    if pod.ask:
        grants.withdraw(state, pod.ask, AwaitingGang(len(pod.ask.pods), len(pod.ask.pods) - 1))
    if gang and ending in (Ending.REPLACED, Ending.TIMED_OUT):
        (gang.replaced if ending is Ending.REPLACED else gang.timed_out)[pod.facts.gang.group] += 1
    if pod.stand_in and gang:
        registry.remove_stand_in(state, gang, pod)
    else:
        registry.set_ending(pod, ending)
        totals.set_leaving(state, pod, True)
        state.emit(DeletePlaceholder(pod.facts))


def dismiss_all(state: State, gang: Gang, ending: Ending) -> None:
    for pod in [*gang.placeholders, *gang.stand_ins]:
        dismiss(state, pod, ending)


def dismiss_stand_ins(state: State, gang: Gang) -> None:
    for pod in list(gang.stand_ins):
        dismiss(state, pod, Ending.STOPPED)


def ended(state: State, facts: PodFacts) -> None:
    """A placeholder that failed, or that a finalizer keeps, takes no room but still has its name."""
    registry.add_tombstone(state, stand_in_uid(facts.namespace, facts.name))
    if facts.deleted_at is None:
        state.emit(DeletePlaceholder(facts))


def forget_requests(state: State, app: Application) -> None:
    """Have creations and deletions decided anew."""
    for pod in app.placeholders:
        registry.set_ending(pod, None)
        reservations.spare_victim(state, pod)
    for pod in [pod for gang in app.gangs for pod in gang.stand_ins]:
        if pod.stand_in:
            pod.stand_in.create_at = 0.0


def is_usable(state: State, pod: Pod) -> bool:
    has_lost_node = pod.node and pod.node not in state.nodes.by_name
    return pod.ending is None and not (pod.leaving or has_lost_node or is_orphan(pod))


def is_orphan(pod: Pod) -> bool:
    """Whether it is a placeholder left by an earlier application of the same id."""
    is_older = pod.app is not None and pod.facts.created < pod.app.submitted
    return is_older and pod.is_placeholder and not pod.stand_in


def review_at(state: State, gang: Gang, when: float) -> None:
    state.timers.by(min(when, state.now + HORIZON), state.deferred.review, gang)


def _dns_safe(text: str, length: int) -> str:
    return re.sub("[^a-z0-9]+", "-", text[:length].lower()).strip("-")
