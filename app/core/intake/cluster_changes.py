"""Changes to everything but pods: the configuration, nodes, namespaces and what predicates read."""

from functools import partial

from app.config.partition import Partition
from app.core.base.journal import Entry, Kind
from app.core.books import closings, ends
from app.core.books.state import State
from app.core.holds import grants
from app.core.intake import applications, device_changes, flavor_changes, owner_changes, pod_changes
from app.core.records.application import Application
from app.core.records.triggers import Change
from app.model.cluster import (
    BudgetFacts,
    ClusterFacts,
    DaemonSetFacts,
    NamespaceFacts,
    NodeFacts,
    PriorityClassFacts,
    ServiceFacts,
    UnreadableKind,
)
from app.model.devices import DeviceObject
from app.model.owners import OwnerFacts, PodGroupFacts
from app.model.storage import StorageFacts


def configure(state: State, partition: Partition) -> None:
    levels, state.partition = state.partition.topology, partition
    for node in list(state.books.held_on) if levels != partition.topology else ():
        grants.clear_misfits(state, node)
    state.nodes.set_sorting(partition.node_sorting)
    flavor_changes.configure(state, partition.flavors)
    state.tree.configure(partition.root)
    closings.note(state)
    state.status.configured = True
    for queue in state.tree.queues.values():
        state.waitlist.rerank(queue)
        state.deferred.check_max([queue])
        if queue.draining and not queue.apps:
            state.timers.at(
                state.now + applications.EMPTY_QUEUE_TIME, applications.remove_queue, state, queue
            )
    _place_again(state, state.books.all_apps())


def seen(state: State, facts: ClusterFacts) -> None:
    match facts:
        case NodeFacts():
            before = state.nodes.by_name.get(facts.name)
            state.nodes.set_node(facts)
            facts = state.nodes.by_name[facts.name]
            kind, detail = (Kind.NODE_CHANGED, (before, facts)) if before else (Kind.NODE_ADDED, facts)
            _node_changed(state, facts.name, kind, detail)
        case NamespaceFacts():
            _namespace_seen(state, facts)
        case PriorityClassFacts():
            state.cluster.priority_classes[facts.name] = facts
        case DaemonSetFacts():
            state.cluster.daemon_sets[facts.uid] = facts
            pod_changes.daemon_set_changed(state, facts.uid)
        case OwnerFacts() | PodGroupFacts():
            owner_changes.seen(state, facts)
        case BudgetFacts():
            state.cluster.budgets.set(facts)
        case ServiceFacts():
            state.nodes.services.put(facts)
        case UnreadableKind():
            _set_readable(state, facts, readable=False)
        case _ if isinstance(facts, DeviceObject):
            device_changes.changed(state, facts, True, partial(_renew_node, state))
        case _:
            _storage_changed(state, facts, present=True)


def gone(state: State, facts: ClusterFacts) -> None:
    match facts:
        case NodeFacts():
            state.nodes.remove_node(facts.name)
            _node_changed(state, facts.name, Kind.NODE_REMOVED, facts)
        case NamespaceFacts():
            state.cluster.namespaces.pop(facts.name, None)
            state.nodes.remove_namespace(facts.name)
        case PriorityClassFacts():
            state.cluster.priority_classes.pop(facts.name, None)
        case DaemonSetFacts():
            state.cluster.daemon_sets.pop(facts.uid, None)
            pod_changes.daemon_set_changed(state, facts.uid)
        case OwnerFacts() | PodGroupFacts():
            owner_changes.gone(state, facts)
        case BudgetFacts():
            state.cluster.budgets.remove(facts)
        case ServiceFacts():
            state.nodes.services.remove(facts)
        case UnreadableKind():
            _set_readable(state, facts, readable=True)
        case _ if isinstance(facts, DeviceObject):
            device_changes.changed(state, facts, False, partial(_renew_node, state))
        case _:
            _storage_changed(state, facts, present=False)


def _renew_node(state: State, name: str) -> None:
    if (node := state.nodes.by_name.get(name)) and state.nodes.devices.node_with_devices(node) != node:
        seen(state, node)


def _storage_changed(state: State, facts: StorageFacts, *, present: bool) -> None:
    state.nodes.storage.put(facts, present=present)
    state.waitlist.signal(Change.VOLUMES)


def _set_readable(state: State, kind: UnreadableKind, *, readable: bool) -> None:
    owner_changes.api_changed(state, kind.name)
    if readable:
        state.cluster.unreadable.pop(kind.name, None)
    else:
        state.cluster.unreadable[kind.name] = kind
    if state.nodes.storage.set_readable(kind.name, readable):
        state.waitlist.signal(Change.VOLUMES)
    if state.nodes.devices.set_readable(kind.name, readable):
        device_changes.renew_all(state)


def _node_changed(state: State, name: str, kind: Kind, detail: object) -> None:
    state.journal.note(Entry(state.now, kind, node=name, detail=detail))
    state.deferred.rerank_queues()
    ends.note_surprise(state)
    state.waitlist.room_freed(name)
    state.waitlist.signal(Change.NODES)
    flavor_changes.node_changed(state, name)
    grants.clear_misfits(state, name)
    pod_changes.node_changed(state, name)
    for pod in state.books.on_node.get(name, ()):
        if pod.is_placeholder:
            state.deferred.review_for(pod)


def _namespace_seen(state: State, facts: NamespaceFacts) -> None:
    state.cluster.namespaces[facts.name] = facts
    state.nodes.set_namespace(facts)
    state.waitlist.signal(Change.NEIGHBOURS)
    if apps := list(state.books.apps.get(facts.name, {}).values()):
        for queue in dict.fromkeys(app.queue for app in apps):
            if queue:
                applications.refresh_queue(state, queue)
        _place_again(state, apps)


def _place_again(state: State, apps: list[Application]) -> None:
    state.jobs.before_grants(applications.place_again(state, apps))
    state.jobs.before_grants(pod_changes.regroup(state, apps))
