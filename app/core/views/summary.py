"""Counts that only people and metrics need. They are taken on request, so scheduling never pays for them."""

from collections import Counter, defaultdict
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field

from app.core.books.state import State
from app.core.records.application import AppState
from app.core.records.pod import Pod, Stage
from app.core.views.explain import why_waiting
from app.model.refusals import Refusal
from app.model.resources import PODS, Tally

BUCKETS = 10
_PIECE = 200


class Blockers:
    """`why_waiting` for many pods at once. Those of one lane, or of one assembling gang, share the answer."""

    def __init__(self, state: State) -> None:
        self.state = state
        self._known: dict[object, Refusal | None] = {}

    def of(self, pod: Pod) -> Refusal | None:
        ask, app = pod.ask, pod.app
        if pod.gone or pod.stage is not Stage.WAITING:
            return None
        key: object = None
        if pod.set_aside is None and not pod.required_node:
            if app and app.is_assembling:
                key = app
            elif ask and ask.backoff is None and ask.reservation is None:
                key = ask.lane
        if key is None:
            return why_waiting(self.state, pod)
        if key not in self._known:
            self._known[key] = why_waiting(self.state, pod)
        return self._known[key]


@dataclass(slots=True)
class Census:
    waiting: dict[Pod, str] = field(default_factory=dict)  # with the name of each one's refusal
    reasons: Counter[str] = field(default_factory=Counter)
    waiting_in: Counter[str] = field(default_factory=Counter)  # by the queue's path, descendants included
    holds: list[Pod] = field(default_factory=list)  # stand-ins too
    running: int = 0  # bound pods that are in a queue

    app_states: Counter[AppState] = field(default_factory=Counter)
    app_states_in: Counter[tuple[str, AppState]] = field(default_factory=Counter)  # in the queue itself
    apps_in: Counter[str] = field(default_factory=Counter)  # descendants included

    used: Tally = field(default_factory=Tally)  # by every pod on a node
    cordoned: int = 0
    node_usage: defaultdict[str, list[list[str]]] = field(  # by resource, the nodes in each tenth
        default_factory=lambda: defaultdict(lambda: [[] for _ in range(BUCKETS)])
    )


def take_census(state: State) -> Generator[None, None, Census]:
    """Yields between pieces, where the state may be changed."""
    census = Census()
    yield from _count_pods(state, census)
    yield from _count_applications(state, census)
    yield from _count_nodes(state, census)
    return census


def _count_pods(state: State, census: Census) -> Iterator[None]:
    blockers, charged = Blockers(state), state.tree.root.used.get(PODS, 0)
    by_leaf: Counter[str] = Counter()
    for index, pod in enumerate([*state.unbound, *state.stand_ins.values()]):
        if pod.node:
            if not pod.gone and pod.stage is not Stage.BOUND:
                census.holds.append(pod)
        elif not pod.stand_in and (refusal := blockers.of(pod)):
            reason = census.waiting[pod] = type(refusal).__name__
            census.reasons[reason] += 1
            if pod.app and pod.app.queue:
                by_leaf[pod.app.queue.path] += 1
        if index % _PIECE == 0:
            yield
    census.running = max(0, charged - sum(pod.app is not None for pod in census.holds))
    yield from _add_to_ancestors(by_leaf, census.waiting_in)


def _count_applications(state: State, census: Census) -> Iterator[None]:
    for index, app in enumerate(state.all_apps()):
        census.app_states_in[app.queue.path if app.queue else "", app.state] += 1
        if index % _PIECE == 0:
            yield
    by_leaf: Counter[str] = Counter()
    for (path, app_state), number in census.app_states_in.items():
        census.app_states[app_state] += number
        by_leaf[path] += number
        yield
    yield from _add_to_ancestors(by_leaf, census.apps_in)


def _count_nodes(state: State, census: Census) -> Iterator[None]:
    for node in list(state.layout.nodes.values()):
        used = state.layout.used(node.name)
        census.used.add(used)
        census.cordoned += node.unschedulable
        for name, capacity in node.capacity.items():
            if capacity > 0:
                tenth = (BUCKETS * used.get(name, 0) - 1) // capacity  # the upper bound is included
                census.node_usage[name][min(max(tenth, 0), BUCKETS - 1)].append(node.name)
        yield


def _add_to_ancestors(by_leaf: Counter[str], totals: Counter[str]) -> Iterator[None]:
    for path, number in by_leaf.items():
        while path:
            totals[path] += number
            path = path.rpartition(".")[0]
        yield
