"""Changes to the owners of pods, and to PodGroups."""

from collections.abc import Iterator

from app.core.books import ends, totals
from app.core.books.state import State
from app.core.gangs.queueing import recheck_run_time
from app.core.records.pod import Pod
from app.model.owners import ObjectName, OwnerFacts, PodGroupFacts


def seen(state: State, facts: OwnerFacts | PodGroupFacts) -> None:
    cluster, name = state.cluster, ObjectName(facts.namespace, facts.kind, facts.name)
    if isinstance(facts, PodGroupFacts):
        cluster.pod_groups[name] = facts
        return
    if old := cluster.owners.get(facts.uid):
        cluster.owned.discard(old.parent, old.uid)
    cluster.owners[facts.uid] = cluster.owners_by_name[name] = facts
    if facts.parent:
        cluster.owned.add(facts.parent, facts.uid)
    before = (old.active_deadline, old.started) if old and old.active_deadline else None
    if before != ((facts.active_deadline, facts.started) if facts.active_deadline else None):
        _deadline_changed(state, facts.uid)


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
