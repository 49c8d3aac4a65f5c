"""What would let a waiting pod start. A remedy is given only if, as far as Usher can tell, it would work."""

from collections.abc import Iterator
from dataclasses import replace

from app.core.base.jobs import Sliced
from app.core.books.state import State
from app.core.preemption.doubts import doubt_about
from app.core.preemption.planning import planner, victim_policy
from app.core.records.asks import Ask
from app.core.records.pod import Pod
from app.core.records.queues.accounts import check_usage
from app.core.records.queues.queue import Queue
from app.core.records.queues.quota import guarantor
from app.core.records.victim_search import VictimSearch
from app.core.seating.flavor_choices import charges_of
from app.core.views.trouble import is_neglected
from app.core.views.waiting.explain import ask_of
from app.core.views.waiting.place_in_line import rank_in_leaf
from app.core.views.waiting.quota_remedies import quota_remedies
from app.core.views.waiting.rivals import Claim
from app.core.views.waiting.room_remedies import could_ever_start, room_remedies
from app.model import advice
from app.model import refusals as r
from app.model.resources import PODS, Resources


def remedies(state: State, pod: Pod, refusal: r.Refusal | None) -> Sliced[list[str]]:
    """Yields between pieces, where the state may be changed."""
    if is_neglected(state, pod, state.now):
        return [advice.check_scheduler()]
    if refusal is None:
        return []
    ways = [refusal]
    if isinstance(refusal, r.NoRoom | r.OverQuota | r.TooLargeForQuota):
        ways = [replace(refusal, alternatives=()), *(other for _, other in refusal.alternatives)]
    found: list[str] = []
    for way in ways:
        found += (yield from _to_lift(state, pod, way)) or advice.remedies(way)
    if (ask := ask_of(pod)) and ask.queue and isinstance(refusal, r.NoRoom | r.OverQuota):
        found += _from_others(state, ask, ask.queue, refusal)
    return list(dict.fromkeys(found))


def _to_lift(state: State, pod: Pod, refusal: r.Refusal) -> Sliced[list[str]]:
    """Empty where the refusal's own figures are all that there is to go by."""
    app, ask, gang = pod.app, ask_of(pod), pod.awaited_gang
    if app is None or app.queue is None or pod.gone:
        return []
    if ask:
        named = refusal.requested if isinstance(refusal, r.OverQuota | r.TooLargeForQuota) else {}
        charge = next((each for each in charges_of(state, ask) if named.items() <= each.items()), ask.charge)
        own = Claim(app, app.queue, charge if named else ask.charge, len(ask.pods), ask)
    elif gang:
        own = Claim(app, app.queue, gang.request, gang.size, None)
    else:
        return []
    own = own._replace(has_node=(yield from could_ever_start(state, ask.pods if ask else [pod])))
    if isinstance(refusal, r.OverQuota | r.TooLargeForQuota | r.TooManyApplications):
        has_room = state.nodes.copies_fitting(pod.facts) >= own.pods
        return (yield from quota_remedies(state, own._replace(has_room=has_room)))
    if ask and isinstance(refusal, r.NoRoom):
        return (yield from room_remedies(state, own, ask, refusal))
    return []


def _from_others(state: State, ask: Ask, leaf: Queue, refusal: r.NoRoom | r.OverQuota) -> Iterator[str]:
    """Room that is reserved for it, that it could borrow, or that it could preempt."""
    if isinstance(refusal, r.OverQuota):
        own = [
            each
            for each in (ask.app.accounts if ask.app else ())
            if each is leaf or each.owner.kind != "queue"
        ]
        could_help = any(not check_usage(own, each, promised=False) for each in charges_of(state, ask))
    else:
        could_help = bool(refusal.kept) or any(failure.eviction_helps for failure in refusal.failures)
    if could_help and ask.reservation and ask.reservation.seats:
        yield advice.reserved(sorted(set(ask.reservation.seats.values())))
    elif isinstance(refusal, r.NoRoom) and refusal.kept and (dues := _due_times(state, ask)):
        yield advice.end_in_time(max(dues) - state.now)
    if could_help and state.partition.preemption_enabled and all(pod.facts.may_preempt for pod in ask.pods):
        yield from _about_preemption(state, ask, leaf)


def _due_times(state: State, ask: Ask) -> list[float]:
    """Of the reservations whose idle room a pod like the ask's first could use, if it ended in time."""
    nodes = (
        state.nodes.fitting(ask.pods[0].facts, list(state.reservations.by_node)) if not ask.is_gang else ()
    )
    dues = (min(each.due or 0.0 for each in state.reservations.by_node[node].values()) for node in nodes)
    return [due for due in dues if due > state.now + 60]


def _about_preemption(state: State, ask: Ask, leaf: Queue) -> Iterator[str]:
    """Only the first of a leaf is told of it, as each that goes before may use up the victims."""
    queue = next(filter(None, (guarantor(ask, charge) for charge in charges_of(state, ask))), None)
    if doubt := doubt_about(state, ask):
        yield from [advice.in_doubt(doubt)] if queue else []
    elif not _is_first(state, ask, leaf):
        return
    elif not _has_victims(state, ask, leaf, queue or leaf):
        yield from [advice.no_victims(queue.path)] if queue else []
    elif queue:
        due = ask.since + leaf.allowance.properties.preemption_delay
        yield advice.within_guarantee(queue.path, due - state.now)
    elif guarantee := _guarantee_for(ask, leaf):
        yield advice.outside_guarantee(leaf.path, guarantee)


def _is_first(state: State, ask: Ask, leaf: Queue) -> bool:
    rank = rank_in_leaf(ask)
    lanes = (lane for lane in state.waitlist.lanes.values() if lane.queue is leaf)
    in_line = (lane.asks.first() for lane in lanes if not isinstance(lane.refusal, r.TooLargeForQuota))
    return all(rank <= rank_in_leaf(other) for other in in_line)


def _has_victims(state: State, ask: Ask, leaf: Queue, guaranteed: Queue) -> bool:
    """A cluster that is too large for one look gets the benefit of the doubt."""
    policy, search = victim_policy.for_guarantee(ask, leaf, guaranteed), VictimSearch()
    return bool(policy.leaves()) and bool(planner.plan(state, ask, policy, None, search) or search.unfinished)


def _guarantee_for(ask: Ask, leaf: Queue) -> Resources:
    """The least that covers the ask too. Empty if the parent's own guarantee or max has no room for that."""
    names = (ask.charge.keys() & leaf.guaranteed) or ask.charge.keys() - {PODS}
    wanted = {
        name: max(leaf.settled(name) + ask.charge[name], leaf.guaranteed.get(name, 0)) for name in names
    }
    for name, amount in wanted.items():
        more = amount - leaf.guaranteed.get(name, 0)
        for queue in leaf.lineage[1:]:
            promised = sum(each.guaranteed.get(name, 0) for each in queue.children.values())
            if promised + more > queue.guaranteed.get(name, queue.max.get(name, promised + more)):
                return {}
    return wanted
