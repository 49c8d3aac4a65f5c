"""Changes to the owners of pods, and to PodGroups."""

from app.core.books.state import State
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


def gone(state: State, facts: OwnerFacts | PodGroupFacts) -> None:
    cluster, name = state.cluster, ObjectName(facts.namespace, facts.kind, facts.name)
    if isinstance(facts, PodGroupFacts):
        cluster.pod_groups.pop(name, None)
    elif old := cluster.owners.pop(facts.uid, None):
        cluster.owners_by_name.pop(name, None)
        cluster.owned.discard(old.parent, old.uid)
