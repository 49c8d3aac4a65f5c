"""Which of two asks fair order would try first, wherever in the tree they are."""

from app.core.records.asks import Ask, order
from app.core.records.queue import branches


def is_ahead(ask: Ask, other: Ask, *, clearly: bool = False) -> bool:
    """Whether fair order would try `ask` before `other`. Queues with equal shares are not `clearly` apart."""
    if ask.queue is None or other.queue is None or ask.urgent != other.urgent:
        return ask.queue is None or ask.urgent
    if ask.replaces != other.replaces and ask.priority == other.priority:
        return ask.replaces
    mine, theirs = branches(ask.queue, other.queue)
    if mine and theirs:
        own, rival = mine[-1].rank, theirs[-1].rank
        return own.without_ties < rival.without_ties if clearly else own < rival
    if mine or theirs:  # a reload made one's leaf a parent of the other's
        return not mine
    return order(ask, with_usage=True) < order(other, with_usage=True)
