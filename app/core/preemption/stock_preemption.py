"""The stock scheduler's priority preemption, as the preempt webhook sees it."""

from collections.abc import Iterable, Mapping, Sequence

from app.core.base.journal import Cause, Eviction
from app.core.books.state import State
from app.core.preemption import doubts, evictions, gang_evictions, other_schedulers, plans
from app.core.preemption.planning import planner, victim_policy
from app.core.preemption.planning.gang_victims import GangVictim
from app.core.preemption.planning.trial import Draft
from app.core.preemption.planning.victim_policy import VictimPolicy
from app.core.preemption.planning.victims import VictimSet
from app.core.records.asks import Ask, Plan
from app.core.records.pod import Pod
from app.core.records.victim_search import VictimSearch
from app.core.seating import reservations
from app.core.seating.by_domain import topology
from app.core.seating.trial_seats import allowed_nodes

SYSTEM_CRITICAL = 2_000_000_000  # the priority of system-cluster-critical


def review_proposals(state: State, ask: Ask, proposals: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    """Answer the stock scheduler's priority preemption with at most one node, whose room is then kept."""
    if ask.is_gang:
        _preempt_for_gang(state, ask, list(proposals))
        return {}
    nodes = list(allowed_nodes(ask, list(proposals)) or ())
    policy = victim_policy.for_priority(ask, {uid for node in nodes for uid in proposals[node]})
    draft = other_schedulers.screen(state, ask, policy, planner.plan(state, ask, policy, nodes), nodes)
    took_holds = False
    while draft and evictions.take_holds(state, draft.victims):  # a revoked gang frees more than was planned
        draft, took_holds = planner.plan(state, ask, policy, list(draft.seats.values())), True
    if draft and not (draft.victims or draft.leaving or took_holds):
        draft = _take_on_trust(state, ask, policy, {node: proposals[node] for node in nodes})
    if draft is None:
        return {}
    if draft.whole:  # the scheduler would delete only the members on one node
        plans.carry_out(state, ask, Cause.PRIORITY, draft)
        return {}
    evictions.mark_victims(state, draft.victims)
    reservations.reserve(state, ask, draft.seats, Plan(Cause.PRIORITY, draft.victims + draft.leaving))
    for victim in draft.victims:
        evictions.spend_budget(state, victim)
        evictions.record(state, victim, plans.eviction_for(ask, Cause.PRIORITY))
        evictions.credit(ask, victim)
    evictions.name_victims(state, ask)
    uids = [victim.facts.uid for victim in draft.victims]
    return {node: uids for node in draft.seats.values() if uids}


def keep_gangs_whole(state: State, pod: Pod, proposals: Mapping[str, list[str]]) -> dict[str, list[str]]:
    """For a preemptor in no queue: the proposals that cost no gang, or else the one that costs least.

    Usher then evicts the rest of those gangs. Only a system-critical pod may cost one that budgets protect.
    """
    victim_set = VictimSet(state, victim_policy.for_any(Cause.PRIORITY))
    gangs: dict[str, dict[GangVictim, Pod]] = {}
    for node, uids in proposals.items():
        victims = (victim for uid in uids if (victim := state.books.pods.get(uid)))
        gangs[node] = {whole: victim for victim in victims if (whole := _broken_by(victim_set, victim))}
    if not all(gangs.values()) or not gangs:
        return {node: uids for node, uids in proposals.items() if not gangs[node]}
    nodes = sorted(gangs, key=lambda node: sum(whole.weight for whole in gangs[node]))
    allowed = next((node for node in nodes if _may_all_go(victim_set, gangs[node].values())), None)
    if allowed is None and pod.facts.priority < SYSTEM_CRITICAL:
        return {}
    chosen = allowed or nodes[0]
    name, priority = pod.facts.full_name, pod.facts.priority
    eviction = Eviction(
        Cause.PRIORITY, name, f"evicted to make room for {name}, which has the higher priority {priority}"
    )
    for whole in gangs[chosen]:
        gang_evictions.follow_scheduler(state, whole.gang, eviction)
    return {chosen: proposals[chosen]}


def _broken_by(victim_set: VictimSet, victim: Pod) -> GangVictim | None:
    """A gang that a plan means to evict counts too, as that plan may yet be dropped."""
    whole = victim_set.gang_of(victim) if victim.facts.deleted_at is None else None
    is_planned_alone = whole and victim.leaving and whole.pods  # so it is elastic
    return None if whole is None or is_planned_alone or whole.gang.is_being_evicted else whole


def _may_all_go(victim_set: VictimSet, members: Iterable[Pod]) -> bool:
    taken, allowed = [], True
    for member in (member for member in members if not member.leaving):
        if allowed := allowed and victim_set.is_candidate(member) and victim_set.allows(member, ()):
            victim_set.take(member)
            taken.append(member)
    for member in taken:
        victim_set.give_back(member)
    return allowed


def _preempt_for_gang(state: State, ask: Ask, proposed: list[str]) -> None:
    """The scheduler would evict for one member. Usher evicts for all of them or for none."""
    if ask.evicted_in_vain or not all(pod.facts.may_preempt for pod in ask.pods):
        return
    if doubts.forbids_eviction(state, ask):
        return
    policy, search = victim_policy.for_priority(ask, ()), VictimSearch()
    draft = planner.plan(state, ask, policy, None, search)
    if search.unfinished:  # a webhook cannot wait for the rest of a large cluster
        draft = planner.plan(state, ask, policy, proposed)
    draft = other_schedulers.screen(state, ask, policy, draft, proposed)
    if draft and (draft.victims or draft.leaving) and not plans.awaits_placeholders(state, ask, draft):
        plans.carry_out(state, ask, Cause.PRIORITY, draft)


def _take_on_trust(
    state: State, ask: Ask, policy: VictimPolicy, proposals: Mapping[str, Sequence[str]]
) -> Draft | None:
    """The scheduler keeps refusing room that Usher sees: it lacks something else, such as a volume slot."""
    for node, uids in proposals.items() if ask.lapses else ():
        if not topology.keeps_to_domain(state, ask, [node]):
            continue
        victim_set = VictimSet(state, policy)
        for uid in uids:
            victim = state.books.pods.get(uid)
            if (
                victim is None
                or victim.has_hold
                or victim_set.gang_of(victim)
                or not (victim_set.is_candidate(victim) and victim_set.allows(victim, ()))
            ):
                break
            victim_set.take(victim)
        else:
            return Draft({ask.pods[0]: node}, list(victim_set.victims), []) if uids else None
    return None
