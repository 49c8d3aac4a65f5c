"""Counts that only people and metrics need. They are taken on request, so scheduling never pays for them."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from app.core.base.jobs import Sliced
from app.core.books.state import State
from app.core.records.application import AppState
from app.core.records.pod import Pod, Stage
from app.core.records.queues.queue import Queue
from app.core.views.gangs import kind_and_phase
from app.core.views.parts import Part, PodTotals, part_of
from app.core.views.records import PodView
from app.core.views.trouble import Trouble, TroubleFinder, is_neglected
from app.core.views.waiting.explain import Blockers
from app.model.cluster import NodeState
from app.model.resources import PODS, Tally

BUCKETS = 10
_PIECE = 200


@dataclass(slots=True)
class Summary:
    parts: dict[Part, PodTotals] = field(default_factory=lambda: {part: PodTotals() for part in Part})
    waiting: dict[PodView, str] = field(default_factory=dict)  # with the name of each one's refusal
    reasons: Counter[str] = field(default_factory=Counter)
    waiting_in: Counter[str] = field(default_factory=Counter)  # by the queue's path, descendants included
    holds: list[PodView] = field(default_factory=list)  # stand-ins too
    running: int = 0  # bound pods that are in a queue
    neglected: int = 0  # pods that the scheduler should long have come for
    troubles: dict[str, list[Trouble]] = field(default_factory=dict)  # by the queue's path

    app_states: Counter[AppState] = field(default_factory=Counter)
    app_states_in: Counter[tuple[str, AppState]] = field(default_factory=Counter)  # in the queue itself
    apps_in: Counter[str] = field(default_factory=Counter)  # descendants included
    gangs: Counter[tuple[str, str]] = field(default_factory=Counter)  # by kind and phase

    used: Tally = field(default_factory=Tally)  # by every pod that has a node, even one that is deleted
    usable: Tally = field(default_factory=Tally)  # the capacity of the nodes that take new pods
    node_states: Counter[NodeState] = field(default_factory=Counter)
    cordoned: int = 0  # ready or not
    node_usage: defaultdict[str, list[list[str]]] = field(  # by resource, the nodes in each tenth
        default_factory=lambda: defaultdict(lambda: [[] for _ in range(BUCKETS)])
    )


def summarise(state: State, now: float) -> Sliced[Summary]:
    """Yields between pieces, where the state may be changed."""
    summary = Summary()
    yield from _count_unbound(state, summary, now)
    yield from _count_bound(state, summary)
    yield from _count_applications(state, summary)
    yield from _count_nodes(state, summary)
    return summary


def _count_unbound(state: State, summary: Summary, now: float) -> Iterator[None]:
    blockers, finder = Blockers(state), TroubleFinder(state)
    charged = state.tree.root.used.get(PODS, 0)
    by_leaf: Counter[Queue] = Counter()
    for index, pod in enumerate([*state.books.unbound, *state.books.stand_ins.values()]):
        if index % _PIECE == 0:
            yield
        if pod.gone or pod.stage is Stage.BOUND:
            continue
        summary.parts[part_of(pod)].count(pod)
        summary.neglected += is_neglected(state, pod, now)
        if pod.node:
            summary.holds.append(pod)
        elif not pod.stand_in and (refusal := blockers.of(pod)):
            reason = summary.waiting[pod] = type(refusal).__name__
            summary.reasons[reason] += 1
            if leaf := pod.queue:
                by_leaf[leaf] += 1
                finder.note(leaf, refusal)
    summary.running = max(0, charged - sum(pod.app is not None for pod in summary.holds))
    yield from _add_to_ancestors(by_leaf, summary.waiting_in)
    summary.troubles = yield from finder.by_queue()


def _count_bound(state: State, summary: Summary) -> Iterator[None]:
    """Queues have totals already, so only the pods in none are added up."""
    for node in list(state.books.on_node):
        pods: list[Pod] = [pod for pod in state.books.on_node.get(node, ()) if pod.app is None]
        for pod in pods:
            if pod.stage is Stage.BOUND:
                summary.parts[Part.NO_QUEUE].count(pod)
        summary.used.add(state.nodes.flavors.named(node, state.nodes.in_use(node)))
        yield
    summary.parts[Part.QUEUES].take_from(state.tree.root, summary.running)


def _count_applications(state: State, summary: Summary) -> Iterator[None]:
    by_leaf: Counter[Queue] = Counter()
    for index, app in enumerate(state.books.all_apps()):
        summary.app_states[app.state] += 1
        if app.gangs:
            summary.gangs.update(kind_and_phase(gang) for gang in app.gangs if not gang.is_dormant)
        if app.queue:
            by_leaf[app.queue] += 1
        summary.app_states_in[app.queue.path if app.queue else "", app.state] += 1
        if index % _PIECE == 0:
            yield
    yield from _add_to_ancestors(by_leaf, summary.apps_in)


def _count_nodes(state: State, summary: Summary) -> Iterator[None]:
    summary.usable.add(state.nodes.devices.catalog.roaming_capacity())
    for node in list(state.nodes.by_name.values()):
        used, standing = state.nodes.in_use(node.name), node.state
        summary.cordoned += node.unschedulable
        summary.node_states[standing] += 1
        if standing is NodeState.READY:
            summary.usable.add(state.nodes.flavors.named(node.name, node.capacity))
        for name, capacity in node.capacity.items():
            if capacity > 0:
                tenth = (BUCKETS * used.get(name, 0) - 1) // capacity  # the upper bound is included
                summary.node_usage[name][min(max(tenth, 0), BUCKETS - 1)].append(node.name)
        yield


def _add_to_ancestors(by_leaf: Counter[Queue], totals: Counter[str]) -> Iterator[None]:
    for leaf, number in by_leaf.items():
        for queue in leaf.lineage:
            totals[queue.path] += number
        yield
