"""The one preemption planner. It works on a trial, and changes nothing.

For each pod of the ask it takes candidates on a node, in order, until every predicate passes. Then it
takes more wherever a parent's max is in the way, and last gives back each victim that can be spared.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

from app.core.books.state import State
from app.core.preemption.planning import cheapest_domain
from app.core.preemption.planning.room_making import OPTIONS_COMPARED, RoomMaker
from app.core.preemption.planning.trial import MOVABLE_MEMBERS, Draft, Trial, cost_of
from app.core.preemption.planning.victim_policy import VictimPolicy
from app.core.preemption.planning.victims import VictimSet
from app.core.records.asks import Ask, Plan
from app.core.records.pod import Pod
from app.core.records.victim_search import VictimSearch
from app.core.seating.by_domain import topology
from app.core.seating.trial_seats import Seats, TrialSeats

GANG_GROWTH = 1.5  # from one search to the next, so that gangs of many sizes cost few searches
GANGS_TRIED_FIRST = 6


def plan(
    state: State,
    ask: Ask,
    policy: VictimPolicy,
    nodes: Sequence[str] | None = None,
    search: VictimSearch | None = None,
) -> Draft | None:
    """Look at `nodes`, or else the whole cluster. If `search` is left unfinished, call again with it."""
    search, among = search or VictimSearch(), partial(_plan_among, state, ask, policy)
    if (wish := topology.wish_of(state, ask)) and (level := wish.required):
        return cheapest_domain.plan(
            state, ask, policy, nodes, search, wish=wish, level=level, plan_among=among
        )
    return among(nodes, search)


def _plan_among(
    state: State, ask: Ask, policy: VictimPolicy, nodes: Sequence[str] | None, search: VictimSearch
) -> Draft | None:
    draft = _try(state, ask, policy, nodes, search)
    while not (draft or search.unfinished) and _widen(search):
        draft = _try(state, ask, policy, nodes, search)
    if search.unfinished or not ask.is_gang or (draft and not draft.whole):
        return draft
    # Members are seated one by one, so the first may have paid for room that a later one's victim frees.
    drafts = [draft] if draft else []
    for members in _gangs_to_start_from(ask, search, draft):
        fresh = VictimSearch(search.may_break_gangs, heaviest_gang=search.heaviest_gang)
        drafts += filter(None, [_try(state, ask, policy, nodes, fresh, members)])
    return min(drafts, key=partial(cost_of, state, policy)) if len(drafts) > 1 else next(iter(drafts), None)


def _try(
    state: State,
    ask: Ask,
    policy: VictimPolicy,
    nodes: Sequence[str] | None,
    search: VictimSearch,
    first: Iterable[Pod] = (),
) -> Draft | None:
    """One greedy pass, with those of `first` taken beforehand that may go."""
    search.unfinished = False
    victim_set = VictimSet(state, policy)
    for victim in first:
        if victim_set.is_candidate(victim) and victim_set.allows(victim, ask.charge):
            victim_set.take(victim)
    with TrialSeats(state, ask, nodes) as seating:
        trial = Trial(state, ask, victim_set, seating)
        return trial.finish() if RoomMaker(state, ask, policy, search, trial).succeeds() else None


def _gangs_to_start_from(ask: Ask, search: VictimSearch, draft: Draft | None) -> Iterator[list[Pod]]:
    """The draft's own gangs, if it has other victims too. For a small gang, also each of the smallest met."""
    met = search.gangs_met
    if draft and any(pod.gang not in draft.whole for pod in draft.victims):
        yield [member for gang, member in met.items() if gang in draft.whole]
    if len(ask.pods) <= MOVABLE_MEMBERS:
        yield from ([met[gang]] for gang in sorted(met, key=lambda gang: len(gang.pods))[:GANGS_TRIED_FIRST])


def _widen(search: VictimSearch) -> bool:
    """Start again with the next dearer victims that were met: vital members, then ever larger gangs."""
    if search.met_gang and not search.may_break_gangs:
        search.may_break_gangs = True
    elif search.next_gang is not None:
        search.heaviest_gang = max(search.next_gang, int(search.heaviest_gang * GANG_GROWTH))
    else:
        return False
    search.next_gang, search.unseen, search.useful = None, None, []
    search.ruled_out.clear()
    return True


def revise(state: State, ask: Ask, policy: VictimPolicy, old_seats: Seats, old: Plan) -> Draft | None:
    """The rest of a plan, if it is still allowed and still works, less the victims that it can now spare."""
    victim_set = VictimSet(state, policy)
    for victim in old.unsent:
        # An elastic pod may have become a member since.
        as_planned = victim.gang in old.whole or not victim_set.gang_of(victim)
        if as_planned and victim_set.is_candidate(victim) and victim_set.allows(victim, ()):
            victim_set.take(victim)
    with TrialSeats(state, ask) as seating:
        trial = Trial(state, ask, victim_set, seating)
        for pod, node in old_seats.items():
            seating.seat(pod, node)
        if trial.shortages() or any(trial.misfit(node) for node in seating.on_node):
            return None
        return trial.finish()


def share(state: State, ask: Ask, policy: VictimPolicy) -> Draft | None:
    """A plan with no victims of its own, on room that other plans' victims leave over."""
    freeing = dict.fromkeys(pod.node for pod in islice(reversed(state.books.leaving), 4 * OPTIONS_COMPARED))
    return plan(state, ask, replace(policy, covers=lambda _: False, leaves=tuple), list(freeing))
