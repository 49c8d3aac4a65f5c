"""Changes to everything but pods: the configuration, nodes, namespaces and what predicates read."""

from app.config.partition import Partition
from app.core.base.journal import Entry, Kind
from app.core.books.state import State
from app.core.holds import grants
from app.core.intake import applications, pod_changes
from app.core.ordering.waitlist import Change
from app.model.cluster import (
    BudgetFacts,
    ClaimFacts,
    ClusterFacts,
    DaemonSetFacts,
    NamespaceFacts,
    NodeFacts,
    PriorityClassFacts,
    VolumeFacts,
)


def configure(state: State, partition: Partition) -> None:
    state.partition = partition
    state.layout.set_sorting(partition.node_sorting)
    state.tree.configure(partition.root)
    for queue in state.tree.queues.values():
        state.waitlist.rerank(queue)
        state.queues_to_watch[queue] = None
        if queue.draining and not queue.apps:
            state.timers.at(
                state.now + applications.EMPTY_QUEUE_TIME, applications.remove_queue, state, queue
            )
    state.chores.append(applications.place_again(state, state.all_apps()))


def seen(state: State, facts: ClusterFacts) -> None:
    match facts:
        case NodeFacts():
            before = state.layout.nodes.get(facts.name)
            state.layout.set_node(facts)
            kind, detail = (Kind.NODE_CHANGED, (before, facts)) if before else (Kind.NODE_ADDED, facts)
            _node_changed(state, facts.name, kind, detail)
        case NamespaceFacts():
            _namespace_seen(state, facts)
        case PriorityClassFacts():
            state.priority_classes[facts.name] = facts
        case DaemonSetFacts():
            state.daemon_sets[facts.uid] = facts
            pod_changes.daemon_set_changed(state, facts.uid)
        case BudgetFacts():
            state.budgets.set(facts)
        case ClaimFacts():
            state.layout.set_claim(facts)
            state.waitlist.signal(Change.VOLUMES)
        case VolumeFacts():
            state.layout.set_volume(facts)
            state.waitlist.signal(Change.VOLUMES)


def gone(state: State, facts: ClusterFacts) -> None:
    match facts:
        case NodeFacts():
            state.layout.remove_node(facts.name)
            _node_changed(state, facts.name, Kind.NODE_REMOVED, facts)
        case NamespaceFacts():
            state.namespaces.pop(facts.name, None)
            state.layout.remove_namespace(facts.name)
        case PriorityClassFacts():
            state.priority_classes.pop(facts.name, None)
        case DaemonSetFacts():
            state.daemon_sets.pop(facts.uid, None)
            pod_changes.daemon_set_changed(state, facts.uid)
        case BudgetFacts():
            state.budgets.remove(facts)
        case ClaimFacts():
            state.layout.remove_claim(facts.namespace, facts.name)
            state.waitlist.signal(Change.VOLUMES)
        case VolumeFacts():
            state.layout.remove_volume(facts.name)
            state.waitlist.signal(Change.VOLUMES)


def _node_changed(state: State, name: str, kind: Kind, detail: object) -> None:
    state.journal.note(Entry(state.now, kind, node=name, detail=detail))
    state.capacity_changed = True
    state.waitlist.room_freed(name)
    state.waitlist.signal(Change.NODES)
    grants.clear_misfits(state, name)
    for pod in state.on_node.get(name, ()):
        if pod.app and pod.is_placeholder:
            state.apps_to_review[pod.app] = None


def _namespace_seen(state: State, facts: NamespaceFacts) -> None:
    state.namespaces[facts.name] = facts
    state.layout.set_namespace(facts)
    state.waitlist.signal(Change.NEIGHBOURS)
    if apps := list(state.apps.get(facts.name, {}).values()):
        for queue in dict.fromkeys(app.queue for app in apps):
            if queue:
                applications.refresh_queue(state, queue)
        state.chores.append(applications.place_again(state, apps))
