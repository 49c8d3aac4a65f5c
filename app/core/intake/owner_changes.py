"""Changes to the owners of pods, and to PodGroups."""

from collections.abc import Iterator

from app.core.books import ends, totals
from app.core.books.state import State
from app.core.gangs import joining, life_cycle, pod_groups
from app.core.gangs.queueing import recheck_run_time
from app.core.intake import pod_changes
from app.core.records.pod import Pod
from app.model import owners
from app.model.owners import ObjectName, OwnerFacts, PodGroupFacts


def seen(state: State, facts: OwnerFacts | PodGroupFacts) -> None:
    cluster, name = state.cluster, ObjectName(facts.namespace, facts.kind, facts.name)
    if isinstance(facts, PodGroupFacts):
        cluster.pod_groups[name] = facts
        pod_groups.admit(state, name)
        gangs = state.books.gangs_by_source.get(name, ()) if facts.queue else ()
        _requeue(state, [pod for gang in gangs for pod in gang.pods])
    else:
        _owner_seen(state, name, facts)
    _outdate_gangs(state, name, facts)


def _owner_seen(state: State, name: ObjectName, facts: OwnerFacts) -> None:
    cluster = state.cluster
    if old := cluster.owners.get(facts.uid):
        cluster.owned.discard(old.parent, old.uid)
    cluster.owners[facts.uid] = cluster.owners_by_name[name] = facts
    if facts.parent:
        cluster.owned.add(facts.parent, facts.uid)
    if old is None and facts.kind in owners.MARKED_AS_WHOLE and not facts.marked:
        for gang in list(state.books.gangs_by_source.get(name, ())):
            joining.reconsider(state, gang.app, gang.pods)
    elif old and old.marked != facts.marked:
        state.jobs.before_grants(_reconsider_namespace(state, facts.namespace))
    before = (old.active_deadline, old.started) if old and old.active_deadline else None
    if before != ((facts.active_deadline, facts.started) if facts.active_deadline else None):
        _deadline_changed(state, facts.uid)
    if old is None or old.queue != facts.queue:
        jobs = (facts.uid, *cluster.owned.get(facts.uid, ()))
        if facts.queue or cluster.owners.get(facts.parent, facts).queue:
            _requeue(state, [pod for job in jobs for pod in cluster.job_pods.get(job, ())])


def _reconsider_namespace(state: State, namespace: str) -> Iterator[None]:
    for app in list(state.books.apps.get(namespace, {}).values()):
        for pod in list(app.pods):
            if not pod.gone:
                joining.reconsider(state, app, [pod])
            yield


def _requeue(state: State, pods: list[Pod]) -> None:
    """These came before the object that names their queue."""
    for pod in pods:
        if not (pod.gone or pod.facts.node_name or pod.facts.submission.queue):
            pod_changes.pod_seen(state, pod.facts)


def _deadline_changed(state: State, job: str) -> None:
    def retime(pods: list[Pod]) -> Iterator[None]:
        for pod in pods:
            if not pod.gone:
                ends.renew(state, pod)
                recheck_run_time(state, pod)
                if pod.ask and pod.ask.pods[-1] is pod:
                    totals.relane(state, pod.ask)
            yield

    if pods := state.cluster.job_pods.get(job):
        state.jobs.before_grants(retime(list(pods)))


def gone(state: State, facts: OwnerFacts | PodGroupFacts) -> None:
    cluster, name = state.cluster, ObjectName(facts.namespace, facts.kind, facts.name)
    if isinstance(facts, PodGroupFacts):
        cluster.pod_groups.pop(name, None)
    elif old := cluster.owners.pop(facts.uid, None):
        cluster.owners_by_name.pop(name, None)
        cluster.owned.discard(old.parent, old.uid)
    _outdate_gangs(state, name, facts)


def api_changed(state: State, api: str) -> None:
    """A look has found an optional kind to be off, or it has come on."""
    kinds = [kind for kind, name in (owners.OWNER_APIS | owners.POD_GROUP_APIS).items() if name == api]
    for source, gangs in state.books.gangs_by_source.items() if kinds else ():
        if source.kind in kinds:
            life_cycle.outdate(state, [gang for gang in gangs if gang.unsized or gang.is_dormant])


def _outdate_gangs(state: State, name: ObjectName, facts: OwnerFacts | PodGroupFacts) -> None:
    """A JobSet's size rests on its Jobs, and a ReplicaSet's gang on the others of its Deployment."""
    books, owned = state.books, state.cluster.owned
    life_cycle.outdate(state, books.gangs_by_source.get(name, ()))
    if isinstance(facts, OwnerFacts) and books.gangs_by_owner:
        for uid in (facts.uid, *owned.get(facts.uid, ()), *owned.get(facts.parent, ())):
            life_cycle.outdate(state, books.gangs_by_owner.get(uid, ()))
