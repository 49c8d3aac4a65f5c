"""Who is before a waiting pod in line."""

import heapq
from dataclasses import dataclass

from app.core.base.jobs import Sliced
from app.core.records.asks import Ask, order
from app.core.records.pod import Pod
from app.core.records.queues.controls import paused
from app.core.records.ranks import AskRank, QueueRank
from app.core.views.waiting.explain import ask_of
from app.core.views.waiting.order_reasons import among_queues, in_leaf

NAMED = 5


@dataclass(frozen=True, slots=True)
class Line:
    position: int  # from 1, in pods; a gang's members share the place of its first
    length: int
    ahead: list[str]  # the first few pods
    queues_ahead: list[str]  # the first few queues with waiting pods that fair order tries before its own
    reasons: list[str]  # where past usage, weights or the priority annotation decide that


def place_in_line(pod: Pod) -> Sliced[Line | None]:
    """Yields between pieces, where the state may be changed. A pod that cannot start holds up nobody."""
    ask = ask_of(pod)
    if ask is None or (leaf := ask.queue) is None:
        return None
    own = rank_in_leaf(ask)
    ahead, length = 0, len(ask.pods)
    first: list[tuple[tuple[bool, AskRank], str]] = []
    head = ask
    for app in list(leaf.apps):
        for other in list(app.asks):
            if other is not ask and other.lane:
                length += len(other.pods)
                if (rank := rank_in_leaf(other)) < own:
                    ahead += len(other.pods)
                    head = other if not first or rank < first[0][0] else head
                    if len(first) < NAMED or rank < first[-1][0]:
                        first = sorted([*first, (rank, _name(other))])[:NAMED]
            yield
        yield
    queues: list[tuple[tuple[int, QueueRank], str]] = []
    reasons = [*in_leaf(leaf, ask, head)]
    for height, queue in enumerate(reversed(leaf.lineage)):
        leader = queue
        for sibling in list(queue.parent.children.values()) if queue.parent else ():
            if sibling.pending and sibling.rank < queue.rank and not (sibling.is_leaf and paused(sibling)):
                queues.append(((height, sibling.rank), sibling.path))
                leader = min(leader, sibling, key=lambda each: each.rank)
            yield
        reasons += among_queues(queue, leader)
    queues_ahead = [path for _, path in heapq.nsmallest(NAMED, queues)]
    return Line(ahead + 1, length, [name for _, name in first], queues_ahead, reasons)


def rank_in_leaf(ask: Ask) -> tuple[bool, AskRank]:
    return (not (ask.lane and ask.lane.queue is None), order(ask, with_usage=True))


def _name(ask: Ask) -> str:
    return next((pod for pod in ask.pods if not pod.stand_in), ask.pods[0]).facts.full_name
