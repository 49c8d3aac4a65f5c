"""Which of two asks fair order would try first, wherever in the tree they are."""

from app.core.records.asks import Ask, order
from app.core.records.queues.controls import paused
from app.core.records.queues.queue import branches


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


def leads(ask: Ask, other: Ask) -> bool | None:
    """Whether `ask` is ahead by what lasts: usage that fades slowly, or the priority annotation.

    None where those do not tell the two apart. Present usage is left out, since it falls as room is saved up.
    """
    leaf, other_leaf = ask.queue, other.queue
    if leaf is None or other_leaf is None or ask.urgent or other.urgent or ask.replaces != other.replaces:
        return None
    own: tuple[float, ...]
    rival: tuple[float, ...]
    if leaf is other_leaf:
        if not (ask.leaf_priority or other.leaf_priority or ask.user_meter):
            return None
        if leaf.allowance.properties.sorts_by_priority and ask.priority != other.priority:
            return None
        own, rival = ((-each.leaf_priority, leaf.lasting_share(each.user_meter)) for each in (ask, other))
    else:
        mine, theirs = branches(leaf, other_leaf)
        if not (mine and theirs and mine[-1].meter):
            return None
        if mine[-1].rank.leading_priority != theirs[-1].rank.leading_priority:
            return None
        own, rival = ((each.lasting_share(each.meter) / each.weight,) for each in (mine[-1], theirs[-1]))
    return None if own == rival else own < rival


def is_owed_turn(ask: Ask) -> bool:
    """Whether weights are set, and its queue has had less for its weight than every sibling with work."""
    for queue in ask.queue.lineage if ask.queue else ():
        if queue.meter and queue.parent and queue.parent.weighs_children:
            own = queue.lasting_share(queue.meter) / queue.weight
            others = (each for each in queue.parent.children.values() if each is not queue)
            rivals = [each for each in others if each.used or (each.pending and not paused(each))]
            if rivals and all(own < each.lasting_share(each.meter) / each.weight for each in rivals):
                return True
    return False
