"""Which pods and applications exist, and which belong together. `totals` books what they add up to."""

import math

from app.core.base.journal import Ending
from app.core.books import ends, totals
from app.core.books.state import State
from app.core.records.application import Application
from app.core.records.gang import Gang, Origin
from app.core.records.pod import Pod, Stage
from app.model.gang import GangSpec
from app.model.pod import PodFacts
from app.model.topology import TopologyRequest

EXPIRY_TIME = 3 * 24 * 3600.0  # of a finished application


def enrol(pod: Pod, app: Application) -> None:
    """Make a new pod part of an application. Call `add_pod` next."""
    pod.app = app
    (app.placeholders if pod.is_placeholder else app.pods)[pod] = None


def add_pod(state: State, pod: Pod) -> None:
    """Book a new pod. If it has a node, call `set_bound` next."""
    state.books.pods[pod.facts.uid] = pod
    state.books.unbound[pod] = None
    pod.node = pod.facts.node_name  # booking a bound pod as waiting first would slow every start by a third
    totals.enter(state, pod)


def set_bound(state: State, pod: Pod, node: str) -> None:
    totals.move(state, pod, Stage.BOUND, node)
    del state.books.unbound[pod]
    state.deferred.forget(pod)
    totals.count_release(state)
    pod.since, pod.story = state.now, None
    if pod.ends_at < math.inf:
        ends.renew(state, pod)


def set_bound_since(state: State, pod: Pod, moment: float) -> None:
    pod.since = moment
    ends.renew(state, pod)


def set_ending(pod: Pod, ending: Ending | None) -> None:
    """Record that Usher has had the pod evicted, failed or deleted, or with None that it has not."""
    pod.ending = ending


def remove_pod(state: State, pod: Pod) -> None:
    totals.strike(state, pod)
    pod.gone = True
    del state.books.pods[pod.facts.uid]
    state.books.unbound.pop(pod, None)
    state.deferred.forget(pod)
    if pod.app:
        del (pod.app.placeholders if pod.is_placeholder else pod.app.pods)[pod]


def add_tombstone(state: State, uid: str) -> None:
    """Remember for a while that this pod is gone, since a webhook may lag behind the watch."""
    state.books.tombstones[uid] = None


def add_gang(state: State, gang: Gang) -> None:
    gang.app.gangs[gang] = None
    state.books.gangs.add(gang.key, gang)
    state.books.gangs_by_source.add(gang.key.source, gang)


def remove_gang(state: State, gang: Gang) -> None:
    del gang.app.gangs[gang]
    state.books.gangs.discard(gang.key, gang)
    state.books.gangs_by_source.discard(gang.key.source, gang)


def add_to_gang(state: State, gang: Gang, pod: Pod) -> None:
    pod.gang, facts = gang, pod.facts
    if pod.is_placeholder:
        gang.placeholders[pod] = None
        return
    ref = facts.gang.ref if gang.ref else None
    origin = gang.pods[pod] = Origin(
        facts.owner,
        facts.gang.group,
        ref.size if ref and (ref.asked or ref.size) else None,
        facts.gang.topology,
        bool(ref and ref.asked),
    )
    _count_topology(state, gang, origin.topology, 1)
    gang.origins.change(origin, 1)
    if facts.owner and gang.makers.change(facts.owner, 1) == 1:
        state.books.gangs_by_owner.add(facts.owner, gang)


def remove_from_gang(state: State, gang: Gang, pod: Pod) -> None:
    pod.gang = None
    if pod.is_placeholder:
        del gang.placeholders[pod]
        return
    origin = gang.pods.pop(pod)
    gang.origins.change(origin, -1)
    _count_topology(state, gang, origin.topology, -1)
    if origin.owner and not gang.makers.change(origin.owner, -1):
        state.books.gangs_by_owner.discard(origin.owner, gang)


def resize_gang(state: State, gang: Gang, spec: GangSpec) -> None:
    before = gang.spec
    gang.resize(spec)
    for groups, change in ((spec.groups, 1), (before.groups, -1)):
        for group in groups:
            _count_topology(state, gang, group.topology, change)


def set_topology(state: State, gang: Gang, pod: Pod, request: TopologyRequest | None) -> None:
    """From now on the pod counts as asking for this."""
    before = gang.pods[pod]
    gang.pods[pod] = origin = before._replace(topology=request)
    for each, change in ((origin, 1), (before, -1)):
        gang.origins.change(each, change)
        _count_topology(state, gang, each.topology, change)


def _count_topology(state: State, gang: Gang, request: TopologyRequest | None, change: int) -> None:
    """The first to ask for it, or the last, changes where the gang's waiting pods may go."""
    if request and gang.topologies.change(request, change) == max(change, 0):
        for ask in dict.fromkeys(other.ask for other in (*gang.pods, *gang.placeholders, *gang.stand_ins)):
            if ask:
                totals.relane(state, ask)


def add_stand_in(state: State, gang: Gang, pod: Pod) -> None:
    pod.gang = gang
    gang.stand_ins[pod] = None
    state.books.stand_ins[pod.facts.uid] = pod
    totals.enter(state, pod)


def remove_stand_in(state: State, gang: Gang, pod: Pod) -> None:
    totals.strike(state, pod)
    pod.gone = True
    del gang.stand_ins[pod], state.books.stand_ins[pod.facts.uid]


def replace_stand_in(state: State, gang: Gang, pod: Pod, facts: PodFacts) -> None:
    """Turn a stand-in into the placeholder that `facts` describes, with whatever room it has."""
    del gang.stand_ins[pod], state.books.stand_ins[pod.facts.uid]
    gang.placeholders[pod] = gang.app.placeholders[pod] = state.books.unbound[pod] = None
    state.books.pods[facts.uid] = pod
    pod.stand_in = None
    totals.restate(state, pod, facts._replace(node_name=""))


def add_app(state: State, app: Application) -> None:
    state.books.apps.setdefault(app.namespace, {})[app.id] = app


def finish_app(state: State, app: Application) -> None:
    """Move an application that is in no queue any more to the finished ones."""
    apps, finished = state.books.apps, state.books.finished_apps
    del apps[app.namespace][app.id]
    if not apps[app.namespace]:
        del apps[app.namespace]
    while finished and finished[0].states[-1][0] < state.now - EXPIRY_TIME:
        finished.popleft()
    finished.append(app)
