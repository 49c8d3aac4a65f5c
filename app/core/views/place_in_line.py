"""How a waiting pod stands: who is before it in line, and what would let it start."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass

from app.core.base.jobs import Sliced
from app.core.books.state import State
from app.core.preemption.doubts import doubt_about
from app.core.records.asks import Ask, order
from app.core.records.pod import Pod
from app.core.records.queue import Queue
from app.core.records.quota import guarantor
from app.core.records.ranks import AskRank, QueueRank
from app.core.seating.flavor_choices import charges_of
from app.core.views.explain import ask_of
from app.model import advice
from app.model.refusals import NoRoom, OverQuota, Refusal

NAMED = 5


@dataclass(frozen=True, slots=True)
class Line:
    position: int  # from 1, in pods; a gang's members share the place of its first
    length: int
    ahead: list[str]  # the first few pods
    queues_ahead: list[str]  # the first few queues with waiting pods that fair order tries before its own


def place_in_line(pod: Pod) -> Sliced[Line | None]:
    """Yields between pieces, where the state may be changed. A pod that cannot start holds up nobody."""
    ask = ask_of(pod)
    if ask is None or (leaf := ask.queue) is None:
        return None
    own = _rank(ask)
    ahead, length = 0, len(ask.pods)
    first: list[tuple[tuple[bool, AskRank], str]] = []
    for app in list(leaf.apps):
        for other in list(app.asks):
            if other is not ask and other.lane:
                length += len(other.pods)
                if (rank := _rank(other)) < own:
                    ahead += len(other.pods)
                    if len(first) < NAMED or rank < first[-1][0]:
                        first = sorted([*first, (rank, _name(other))])[:NAMED]
            yield
        yield
    queues: list[tuple[tuple[int, QueueRank], str]] = []
    for height, queue in enumerate(reversed(leaf.lineage)):
        for sibling in list(queue.parent.children.values()) if queue.parent else ():
            if sibling.pending and sibling.rank < queue.rank:
                queues.append(((height, sibling.rank), sibling.path))
            yield
    return Line(
        ahead + 1, length, [name for _, name in first], [path for _, path in heapq.nsmallest(NAMED, queues)]
    )


def remedies(state: State, pod: Pod, refusal: Refusal) -> list[str]:
    return [*advice.remedies(refusal), *_from_the_cluster(state, pod, refusal)]


def _from_the_cluster(state: State, pod: Pod, refusal: Refusal) -> Iterator[str]:
    ask = ask_of(pod)
    if ask is None or ask.queue is None or not isinstance(refusal, NoRoom | OverQuota):
        return
    if isinstance(refusal, OverQuota):
        could_help = refusal.owner.kind == "queue" and refusal.owner.queue != ask.queue.path
    else:
        could_help = bool(refusal.kept) or any(failure.eviction_helps for failure in refusal.failures)
    if could_help and ask.reservation and ask.reservation.seats:
        yield advice.reserved(sorted(set(ask.reservation.seats.values())))
    elif isinstance(refusal, NoRoom) and refusal.kept and (dues := _due_times(state, ask)):
        yield advice.end_in_time(max(dues) - state.now)
    if could_help and state.partition.preemption_enabled and pod.facts.may_preempt:
        yield _about_preemption(state, ask, ask.queue)


def _due_times(state: State, ask: Ask) -> list[float]:
    """Of the reservations whose idle room a pod like the ask's first could use, if it ended in time."""
    nodes = (
        state.nodes.fitting(ask.pods[0].facts, list(state.reservations.by_node)) if not ask.is_gang else ()
    )
    dues = (min(each.due or 0.0 for each in state.reservations.by_node[node].values()) for node in nodes)
    return [due for due in dues if due > state.now + 60]


def _about_preemption(state: State, ask: Ask, leaf: Queue) -> str:
    if queue := next(filter(None, (guarantor(ask, charge) for charge in charges_of(state, ask))), None):
        if doubt := doubt_about(state, ask):
            return advice.in_doubt(doubt)
        due = ask.since + leaf.allowance.properties.preemption_delay
        return advice.within_guarantee(queue.path, due - state.now)
    return advice.outside_guarantee(leaf.path)


def _rank(ask: Ask) -> tuple[bool, AskRank]:
    return (not (ask.lane and ask.lane.queue is None), order(ask, with_usage=True))


def _name(ask: Ask) -> str:
    return next((pod for pod in ask.pods if not pod.stand_in), ask.pods[0]).facts.full_name
