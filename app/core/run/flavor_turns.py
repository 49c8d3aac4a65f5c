"""Preempting for an ask that could run on several flavors: for one at a time, each with its own victims."""

from collections.abc import Mapping, Sequence

from app.core.books.state import State
from app.core.preemption import preemptors, stock_preemption
from app.core.records.asks import Ask, Lane
from app.core.seating.flavor_choices import each_allowed
from app.core.seating.flavor_seats import FlavorTry
from app.model.refusals import QuotaKept


def attempt(state: State, lane: Lane, ask: Ask, tried: FlavorTry) -> bool:
    """`preemptors.attempt`, in the next flavor for which the ask may preempt."""
    choices, searches, next_search = tried.choices, lane.failed_searches, lane.next_search
    for turn in range(lane.flavor_turn, lane.flavor_turn + len(choices.all)):
        choice = choices.all[(turn + searches) % len(choices.all)]
        if isinstance(over_quota := tried.over_quota[choice], QuotaKept):
            continue
        choices.take(choice)
        if preemptors.attempt(state, lane, ask, over_quota):
            lane.flavor_turn = 0
            return True
        if lane.search or lane.next_search != next_search:
            lane.flavor_turn, tried.searched = turn, choice
            break
    choices.take(tried.chosen)
    return False


def resume(lane: Lane, tried: FlavorTry) -> None:
    """A search that takes several slices goes on in its own flavor, once the lane is parked."""
    if lane.search and tried.searched:
        tried.choices.take(tried.searched)


def review_proposals(state: State, ask: Ask, proposals: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    """`stock_preemption.review_proposals`, in the first flavor that has both quota and victims."""
    for _ in each_allowed(state, ask):
        facts, nodes = ask.pods[0].facts, state.nodes
        own = {
            node: uids
            for node, uids in proposals.items()
            if ask.is_gang or node not in nodes.by_name or not nodes.flavors.failure(facts, node)
        }
        if (victims := stock_preemption.review_proposals(state, ask, own)) or ask.plan:
            return victims
    return {}
