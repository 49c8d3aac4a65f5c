"""Recomputing every total from the records beneath it.

Each piece stands alone, so that the state may change between pieces and a large audit stalls nothing.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from app.core.books import ends, totals
from app.core.books.charges import charge_on
from app.core.books.state import State
from app.core.gangs.queueing import dequeue, enqueue
from app.core.holds import grants
from app.core.intake import pod_changes
from app.core.records.application import Application
from app.core.records.pod import Pod, Stage
from app.core.records.queues.accounts import Account
from app.core.records.queues.queue import Queue
from app.core.records.triggers import Change
from app.core.seating.by_domain import topology
from app.model.counts import Counts, K
from app.model.refusals import RoomKept
from app.model.resources import Resources, Tally, total

Findings = Iterator[str | None]


def audit(state: State, *, repair: bool) -> Findings:
    """Yields a sentence for each drift, and None between pieces."""
    books = state.books
    nodes = dict.fromkeys([*books.on_node, *books.held_on, *state.nodes.by_name])
    pieces = [
        (_audit_pod(state, pod, repair) for pod in list(state.books.pods.values())),
        (_audit_listing(state, pod, pod.node, repair) for pod in [*books.leaving, *books.stand_ins.values()]),
        (_audit_node(state, node, repair) for node in nodes),
        (_audit_app(state, app, repair) for app in state.books.all_apps()),
        (_audit_queue(queue, repair) for queue in reversed(list(state.tree.queues.values()))),
        (_audit_meters(state, queue, repair) for queue in list(state.tree.queues.values())),
        iter([_audit_priorities_on_nodes(state, repair)]),
    ]
    for group in pieces:
        for piece in group:
            for finding in list(piece):  # whole, so that no repair rests on sums from before a change
                state.waitlist.signal(Change.EVERYTHING)
                state.deferred.rerank_queues()
                yield finding
            yield None
    yield from state.nodes.audit()


def _audit_pod(state: State, pod: Pod, repair: bool) -> Iterator[str]:
    if pod.gone:
        return
    facts, ask = pod.facts, pod.ask
    is_first_member = ask and ask.is_gang and ask.pods[0] is pod and ask.held_at is not None
    has_strayed = ask and is_first_member and pod.topology_key and topology.has_strayed(state, ask)
    faults = {
        "is not booked on the node that it is bound to": facts.node_name
        and (pod.stage, pod.node) != (Stage.BOUND, facts.node_name),
        "has a node in the wrong stage": bool(pod.node) == (pod.stage is Stage.WAITING),
        "is wrongly listed as unbound": (pod in state.books.unbound) == (pod.stage is Stage.BOUND),
        "is missing from its application": pod.app
        and pod not in pod.app.pods
        and pod not in pod.app.placeholders,
        "is missing from its gang": pod.gang
        and (
            pod.gang not in pod.gang.app.gangs or not (pod in pod.gang.pods or pod in pod.gang.placeholders)
        ),
        "has a hold that cannot lapse": pod.has_hold
        and (pod.app or ask)
        and (ask is None or ask.held_at is None),
        "has room and waits too": pod.has_hold and ask and ask.lane,
        "holds room outside its gang's domain": has_strayed,
        "is in no lane": _is_lost(pod),
        "is kept to another flavor than its own": state.nodes.flavors.confined.get(facts.uid)
        != pod.flavoring,
        "is held on a node of another flavor": pod.has_hold
        and not state.jobs.block_grants
        and state.nodes.flavors.failure(facts, pod.node),
        "has outdated devices": not state.jobs.block_grants
        and state.nodes.devices.pod_with_devices(facts) != facts,
        "is wrongly listed as holding a shared claim": any(
            (pod in state.books.sharers.get(need.key, ())) != bool(pod.node) for need in facts.shared_claims
        ),
        "is wrongly charged": not state.jobs.block_grants and pod.charge != charge_on(state, pod, pod.node),
    }
    if pod.app and any((pod in account.ends) != (pod.ends_at < math.inf) for account in pod.app.accounts):
        faults["has its end wrongly listed"] = True
        if repair:
            ends.renew(state, pod)
    if repair and faults["is wrongly listed as holding a shared claim"]:
        totals.share_claims(state, pod, bool(pod.node))
    if repair and faults["is wrongly charged"]:
        totals.recharge(state, pod)
    if repair and ask and has_strayed:
        grants.revoke(state, ask, RoomKept())
    if repair and faults["is in no lane"]:
        dequeue(state, pod)
        enqueue(state, pod)
    if repair and faults["has outdated devices"]:
        pod_changes.pod_seen(state, facts)
    yield from (f"pod {facts.full_name} {fault}" for fault, found in faults.items() if found)
    yield from _audit_listing(state, pod, pod.node, repair)


def _audit_listing(state: State, pod: Pod, node: str, repair: bool) -> Iterator[str]:
    takes_room = bool(pod.node) and not pod.gone
    listed = (pod in state.books.on_node.get(node, ()), pod in state.books.leaving)
    if listed != (takes_room and pod.node == node, takes_room and pod.leaving):
        if repair:
            totals.relist(state, pod, node)
        yield f"pod {pod.facts.full_name} is wrongly listed on node {node}, or as leaving"


def _is_lost(pod: Pod) -> bool:
    if pod.stage is not Stage.WAITING or pod.blocked_by or not pod.is_managed:
        return False
    if pod.is_placeholder or (pod.gang and pod.gang.outcome is None):
        return False
    return pod.ask is None or (pod.ask.lane is None and pod.ask.backoff is None)


def _audit_node(state: State, node: str, repair: bool) -> Iterator[str]:
    for pod in [pod for pod in state.books.on_node.get(node, ()) if pod.gone or pod.node != node]:
        yield from _audit_listing(state, pod, node, repair)
    pods = {pod.facts.uid: pod for pod in state.books.on_node.get(node, ())}
    seated = dict(state.nodes.seated(node))
    if seated != {uid: pod.facts for uid, pod in pods.items()}:
        yield f"node {node} seats other pods than are booked on it"
        if repair:
            totals.reseat(state, node)
    if (
        (facts := state.nodes.by_name.get(node))
        and not state.jobs.block_grants
        and facts != state.nodes.devices.node_with_devices(facts)
    ):
        yield f"node {node} miscounts its devices"
        if repair:
            state.nodes.set_node(facts)
    holds = sum(pod.stage is not Stage.BOUND for pod in state.books.on_node.get(node, ()))
    if state.books.held_on.get(node, 0) != holds:
        if repair:
            totals.correct_holds(state, node, holds)
        yield f"node {node} miscounts its holds"
    for pod, reservation in state.reservations.by_node.get(node, {}).items():
        if pod.gone or pod.node or reservation.ask.reservation is not reservation:
            yield f"node {node} is reserved for {pod.facts.full_name}, which does not wait for it"


def _audit_app(state: State, app: Application, repair: bool) -> Iterator[str]:
    pods, name = app.members(), f"application {app.namespace}/{app.id}"
    reservations = {pod.ask.reservation for pod in pods if pod.ask and pod.ask.reservation}
    yield from _compare(f"{name} used", app.used, (p.charge for p in pods if p.node), repair)
    yield from _compare(f"{name} pending", app.pending, (p.charge for p in pods if not p.node), repair)
    yield from _compare(f"{name} leaving", app.leaving, (p.charge for p in pods if p.leaving), repair)
    yield from _compare(f"{name} promised", app.promised, (r.charge for r in reservations if r.plan), repair)
    endless = (p.charge for p in pods if p.node and p.facts.endless)
    yield from _compare(f"{name} endless", app.endless, endless, repair)
    priorities = Counter(pod.facts.priority for pod in pods if not pod.node)
    yield from _compare_counts(f"{name} priorities", app.priorities, priorities, repair)
    has_run = app.has_run or any(pod.stage is Stage.BOUND for pod in app.pods)
    doubts = sum(pod.in_doubt and not pod.node for pod in pods)
    actual = (has_run, bool(has_run or app.used or app.promised), doubts)
    if (booked := (app.has_run, app.counted, app.pods_in_doubt)) != actual:
        if repair:
            totals.correct_app(state, app, *actual)
        yield f"{name} has run, is counted and has doubts as {booked}, not {actual}"


def _audit_queue(queue: Queue, repair: bool) -> Iterator[str]:
    parts: list[Application | Account] = [*queue.apps, *queue.children.values()]
    yield from _audit_account(queue, parts, repair)
    pending = [*(app.pending for app in queue.apps), *(child.pending for child in queue.children.values())]
    yield from _compare(f"queue {queue.path} pending", queue.pending, pending, repair)
    namespaces = Counter(app.namespace for app in queue.apps)
    yield from _compare_counts(f"queue {queue.path} namespaces", queue.app_namespaces, namespaces, repair)
    yield from _audit_priorities(queue, repair)
    charged: dict[Account, list[Application | Account]] = {a: [] for a in queue.limit_accounts.values()}
    for each in queue.subtree() if charged else ():
        for app in each.apps:
            for account in charged.keys() & app.accounts:
                charged[account].append(app)
    for account, apps in charged.items():
        yield from _audit_account(account, apps, repair)


def _audit_meters(state: State, queue: Queue, repair: bool) -> Iterator[str]:
    if state.jobs.block_grants or state.tree.queues.get(queue.path) is not queue:
        return  # its applications may be about to follow a reload
    parts = {queue.meter: [queue.used]} if queue.meter else {}
    for app in queue.apps if queue.allowance.properties.halflife else ():
        if app.user_meter:
            parts.setdefault(app.user_meter, []).append(app.used)
    for meter, used in parts.items():
        yield from _compare(f"the meter of {meter.queue} {meter.user}".strip(), meter.used, used, repair)


def _audit_priorities(queue: Queue, repair: bool) -> Iterator[str]:
    counts: Counts[int] = Counts()
    for app in queue.apps:
        for priority, pods in app.priorities.items():
            counts.change(priority, pods)
    for child in queue.children.values():
        if child.priority is not None:
            counts.change(child.priority, 1)
    if not queue.has_priorities(counts):
        if repair:
            totals.correct_priorities(queue, counts)
        yield f"queue {queue.path} miscounts the priorities of what waits in it"


def _audit_priorities_on_nodes(state: State, repair: bool) -> Iterator[str]:
    actual = Counter(pod.facts.priority for pod in state.books.pods.values() if pod.node)
    actual.update(pod.facts.priority for pod in state.books.stand_ins.values() if pod.node)
    yield from _compare_counts("priorities on nodes", state.books.priorities_on_nodes, actual, repair)


def _audit_exposed(
    name: str, account: Account, parts: list[Application | Account], repair: bool
) -> Iterator[str]:
    requests: list[Resources] = []
    apps: dict[Application, int] = {}
    for part in parts:
        if isinstance(part, Account):
            requests.append(part.exposed)
            apps.update(part.exposed_apps)
        elif ungated := [ask.charge for ask in part.asks if ask.lane and not ask.lane.gated]:
            requests += ungated
            apps[part] = len(ungated)
    yield from _compare(f"{name} exposed", account.exposed, requests, repair)
    if account.exposed_apps != apps:
        if repair:
            totals.correct(account.exposed_apps, apps)
        yield f"{name} miscounts its applications' ungated asks"


def _audit_account(account: Account, parts: list[Application | Account], repair: bool) -> Iterator[str]:
    name = " ".join(filter(None, (account.owner.kind, account.owner.name, account.owner.queue)))
    yield from _compare(f"{name} used", account.used, (part.used for part in parts), repair)
    yield from _compare(f"{name} leaving", account.leaving, (part.leaving for part in parts), repair)
    yield from _compare(f"{name} promised", account.promised, (part.promised for part in parts), repair)
    yield from _compare(f"{name} endless", account.endless, (part.endless for part in parts), repair)
    if ended := [pod for pod in account.ends if pod.gone or pod.ends_at == math.inf]:
        yield f"{name} expects the end of {ended[0].facts.full_name}, which has none"
        for pod in ended if repair else ():
            ends.unlist(account, pod)
    yield from _audit_exposed(name, account, parts, repair)
    running = sum(part.running if isinstance(part, Account) else part.counted for part in parts)
    doubts = sum(part.pods_in_doubt for part in parts)
    if (account.running, account.pods_in_doubt) != (running, doubts):
        yield f"{name} counts {account.running, account.pods_in_doubt} apps and doubts, not {running, doubts}"
        if repair:
            totals.correct_counts(account, running, doubts)


def _compare(name: str, booked: Tally, parts: Iterable[Resources], repair: bool) -> Iterator[str]:
    return _compare_counts(name, booked, total(parts), repair)


def _compare_counts(name: str, booked: dict[K, int], actual: Mapping[K, int], repair: bool) -> Iterator[str]:
    if booked != actual:
        finding = f"{name} is booked as {dict(booked)}, but adds up to {dict(actual)}"
        if repair:
            totals.correct(booked, actual)
        yield finding
