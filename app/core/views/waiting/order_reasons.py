"""Why others go first, where that is something that their present usage does not show."""

from collections.abc import Iterator

from app.core.records.asks import Ask, order
from app.core.records.queues.queue import Queue
from app.model import advice
from app.model.wording import RecentShare, describe_fair_order


def among_queues(own: Queue, leader: Queue) -> Iterator[str]:
    """`leader` is the sibling that goes first, which may be the queue itself."""
    mine, theirs = own.rank, leader.rank
    by_share = mine.leading_priority == theirs.leading_priority and theirs.share < mine.share
    if by_share and (own.meter or own.weight != leader.weight):
        yield describe_fair_order(_of_queue(leader), _of_queue(own), own.meter.halflife if own.meter else 0)


def in_leaf(leaf: Queue, ask: Ask, head: Ask) -> Iterator[str]:
    """`head` is the ask that goes first, which may be the ask itself."""
    mine, theirs = order(ask, with_usage=True), order(head, with_usage=True)
    if head is ask or mine.leading_priority != theirs.leading_priority:
        return
    own, other = ask.user_meter, head.user_meter
    if own and other and own is not other and mine.leaf_priority == theirs.leaf_priority:
        shares = [RecentShare(f"user {each.user}", leaf.mean_share(each.mean())) for each in (other, own)]
        yield describe_fair_order(shares[0], shares[1], own.halflife)
    if leaf.allowance.properties.annotated_priorities:
        yield advice.go_ahead(leaf.path, ask.leaf_priority, head.leaf_priority)


def _of_queue(queue: Queue) -> RecentShare:
    share = queue.mean_share(queue.meter.mean()) if queue.meter else queue.share(queue.used)
    return RecentShare(f"queue {queue.path}", share, queue.weight)
