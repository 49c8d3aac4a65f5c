"""The lanes that are ready to be tried: each is ranked in its leaf, and each queue with one in its parent."""

from app.core.base.ranking import Ranking
from app.core.records.asks import Ask, Lane, order
from app.core.records.queue import Queue
from app.core.records.ranks import UrgentRank


class ReadyLanes:
    def __init__(self, root: Queue) -> None:
        self._root = root
        self._urgent: Ranking[Lane, UrgentRank] = Ranking()
        self._replacing: Ranking[Lane, UrgentRank] = Ranking()  # these are in their leaves too
        self._touched: dict[Queue, None] = {}

    def first(self) -> Lane | None:
        if self._urgent:
            return self._urgent.first()
        while self._touched:
            self._rank_lineage(self._touched.popitem()[0])
        queue = self._root
        while not queue.ready_lanes:
            if not queue.ready_children:
                return None
            queue = queue.ready_children.first()
        lane = queue.ready_lanes.first()
        if (
            self._replacing
            and (ahead := self._replacing.first()).asks.first().priority >= lane.asks.first().priority
        ):
            return ahead
        return lane

    def rerank(self, queue: Queue) -> None:
        """The queue's usage, backlog or allowance changed."""
        queue.forget_ranks()
        self._touched[queue] = None

    def set_ready(self, lane: Lane, ready: bool) -> None:
        if not ready:
            (self._urgent if lane.queue is None else lane.queue.ready_lanes).discard(lane)
            if self._replacing:
                self._replacing.discard(lane)
        elif lane.queue is None:
            self._urgent.put(lane, _urgent_rank(lane.asks.first()))
        else:
            lane.queue.ready_lanes.put(lane, order(ask := lane.asks.first(), with_usage=True))
            if ask.replaces:
                self._replacing.put(lane, _urgent_rank(ask))
        if lane.queue:
            self._touched[lane.queue] = None

    def _rank_lineage(self, leaf: Queue) -> None:
        for queue in leaf.lineage:
            if queue.parent and (queue.ready_lanes or queue.ready_children):
                queue.parent.ready_children.put(queue, queue.rank)
            elif queue.parent:
                queue.parent.ready_children.discard(queue)


def _urgent_rank(ask: Ask) -> UrgentRank:
    return UrgentRank(ask.plan is None, -ask.priority, ask.since, ask.pods[0].facts.name)
