"""The lanes that are ready to be tried: each is ranked in its leaf, and each queue with one in its parent."""

from app.core.base.ranking import Ranking
from app.core.records.asks import Ask, Lane, order
from app.core.records.queues.meters import UsageMeter
from app.core.records.queues.queue import Queue
from app.core.records.ranks import AskRank, UrgentRank


class ReadyLanes:
    def __init__(self, root: Queue) -> None:
        self._root = root
        self._urgent: Ranking[Lane, UrgentRank] = Ranking()
        self._replacing: Ranking[Lane, UrgentRank] = Ranking()  # these are in their leaves too
        self._touched: dict[Queue, None] = {}
        # Where users are ordered, only each one's first lane is in the leaf, so a grant ranks one lane anew.
        self._of_user: dict[UsageMeter, Ranking[Lane, AskRank]] = {}
        self._first_of_user: dict[UsageMeter, Lane] = {}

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
            ask = lane.asks.first()
            if lane.user is None:
                lane.queue.ready_lanes.put(lane, order(ask, with_usage=True))
            if ask.replaces:
                self._replacing.put(lane, _urgent_rank(ask))
        if lane.queue:
            self._touched[lane.queue] = None
            if lane.user:
                self._set_ready_for_user(lane, lane.user, ready)
                self.rerank_user(lane.queue, lane.user)

    def rerank_user(self, leaf: Queue, user: UsageMeter) -> None:
        if before := self._first_of_user.pop(user, None):
            leaf.ready_lanes.discard(before)
        if user in self._of_user:
            first = self._first_of_user[user] = self._of_user[user].first()
            leaf.ready_lanes.put(first, order(first.asks.first(), with_usage=True))

    def _set_ready_for_user(self, lane: Lane, user: UsageMeter, ready: bool) -> None:
        if ready:
            rank = order(lane.asks.first(), with_usage=True)._replace(user_share=0)
            self._of_user.setdefault(user, Ranking()).put(lane, rank)
        elif user in self._of_user:
            self._of_user[user].discard(lane)
            if not self._of_user[user]:
                del self._of_user[user]

    def _rank_lineage(self, leaf: Queue) -> None:
        for queue in leaf.lineage:
            if queue.parent and (queue.ready_lanes or queue.ready_children):
                queue.parent.ready_children.put(queue, queue.rank)
            elif queue.parent:
                queue.parent.ready_children.discard(queue)


def _urgent_rank(ask: Ask) -> UrgentRank:
    return UrgentRank(ask.plan is None, -ask.priority, ask.since, ask.pods[0].facts.name)
