"""Not evicting for room that another scheduler takes.

That scheduler sees no hold or reservation, and is woken by the same deletion, so it nearly always wins.
A plan is dropped if a pending pod of it would take the room. If room is lost anyway, the queue backs off.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from app.core.base.journal import Cause, Ending
from app.core.books import totals
from app.core.books.state import State
from app.core.holds import wakes
from app.core.preemption import evictions
from app.core.preemption.planning import planner
from app.core.preemption.planning.trial import Draft
from app.core.preemption.planning.victim_policy import VictimPolicy
from app.core.records.asks import Ask
from app.core.records.pod import Pod
from app.core.records.queues.contention import Competitor, Contention
from app.core.records.shapes import PodShape
from app.core.seating import reservations
from app.model.counts import Groups
from app.model.pod import PodFacts

FIRST_PAUSE, LONGEST_PAUSE = 60.0, 3600.0  # of a queue's evictions after a loss, doubling
PATIENCE = 600.0  # with a pending pod, which its scheduler may refuse for a reason that Usher cannot see
RECHECK = 15.0
PODS_CONSIDERED, SHAPES_CONSIDERED, NODES_CONSIDERED = 1_000, 50, 20


def screen(
    state: State, ask: Ask, policy: VictimPolicy, draft: Draft | None, nodes: Sequence[str] | None = None
) -> Draft | None:
    """The draft if its room would go to the ask, else one on other `nodes` that is safe, else None."""
    leaf, lane = ask.queue, ask.lane
    if draft is None or not draft.victims or leaf is None or lane is None or ask.required_node:
        return draft
    contention = leaf.guaranteed_or_self.contention
    if state.now >= contention.resumes_at:
        lane.competitor = None
        competitor = _competitor(state, draft)
        if competitor is None or not _is_believed(state, contention, competitor):
            return draft
        if ask.has_evicted:
            _lose(state, ask, contention, competitor)
        else:
            other = planner.plan(state, ask, _out_of_reach(state, policy, competitor.pod.facts), nodes)
            if other and _competitor(state, other) is None:
                return other
        lane.competitor = competitor
    state.waitlist.wake_at(lane, max(state.now + RECHECK, contention.resumes_at))
    if policy.cause is Cause.PRIORITY:  # the scheduler must be asked to propose victims again
        wakes.note_veto(ask.pods[0])
    return None


def note_bound(state: State, taker: Pod) -> None:
    """Another scheduler has bound this pod. Back off each queue that has evicted for the room it took."""
    node = taker.node
    present = list(state.books.on_node.get(node, ()))
    claimants: Groups[Ask, Pod] = Groups()
    for pod in [*state.reservations.by_node.get(node, ()), *(pod for pod in present if pod.has_hold)]:
        if pod.ask and not pod.required_node and (pod.has_hold or pod.ask.plan) and _has_evicted(pod.ask):
            claimants.add(pod.ask, pod)
    for ask, pods in claimants.items():
        gone = [pod.facts for pod in present if pod.leaving or pod in pods]
        if ask.queue and not _fit(state, list(pods), node, gone, []):
            _lose(state, ask, ask.queue.guaranteed_or_self.contention, Competitor(taker, node))
            reservations.cancel(state, ask)
            totals.relane(state, ask)


def _has_evicted(ask: Ask) -> bool:
    """The watch can show a victim gone, and its room taken, before the eviction is answered."""
    awaited = ask.plan.awaited if ask.plan and ask.plan.cause else ()
    return ask.has_evicted or any(pod.ending is Ending.PREEMPTED for pod in awaited)


def _lose(state: State, ask: Ask, contention: Contention, competitor: Competitor) -> None:
    evictions.name_victims(state, ask)
    ask.has_evicted = False  # it was not at fault, so it may evict again when its queue may
    if state.now >= contention.resumes_at:
        in_a_row = state.now < contention.resumes_at + LONGEST_PAUSE
        contention.pause = min(2 * contention.pause, LONGEST_PAUSE) if in_a_row else FIRST_PAUSE
        contention.lost_to, contention.resumes_at = competitor, state.now + contention.pause
        contention.foreseen = None


def _is_believed(state: State, contention: Contention, competitor: Competitor) -> bool:
    """For good if a pod like it has taken room. Else for a time, or one broken pod could void a guarantee."""
    taker = contention.lost_to.pod if contention.lost_to else None
    if taker and taker.node and _are_alike(taker.facts, competitor.pod.facts):
        return True
    if not (contention.foreseen and contention.foreseen.is_pending):
        contention.foreseen, contention.foreseen_at = competitor, state.now
    return state.now < contention.foreseen_at + PATIENCE


def _are_alike(one: PodFacts, other: PodFacts) -> bool:
    return all(
        getattr(one, name) == getattr(other, name)
        for name in ("scheduler_name", "namespace", "request", "constraints", "claims")
    )


def _competitor(state: State, draft: Draft) -> Competitor | None:
    pending: Groups[PodShape, Pod] = Groups()
    for pod in islice(state.cluster.foreign_pods, PODS_CONSIDERED):
        if not state.nodes.obstacle(pod.facts):
            pending.add(state.waitlist.pod_shape(pod.facts), pod)
    if not pending:
        return None
    victims, freed = set(draft.victims), {victim.node for victim in draft.victims}
    seated: Groups[str, Pod] = Groups()
    for pod, node in draft.seats.items():
        if node in freed:
            seated.add(node, pod)
    for node, pods in islice(seated.items(), NODES_CONSIDERED):
        gone = [pod.facts for pod in state.books.on_node[node] if pod.leaving or pod in victims]
        takers: list[Pod] = []
        for alike in islice(pending.values(), SHAPES_CONSIDERED):
            if state.nodes.check(next(iter(alike)).facts, node) is None:
                continue  # it has room already, so something else keeps it pending
            for pod in alike:
                if not _fit(state, [pod], node, gone, takers):
                    break
                takers.append(pod)
        if takers and not _fit(state, list(pods), node, gone, takers):
            return Competitor(takers[0], node)
    return None


def _fit(state: State, pods: list[Pod], node: str, gone: list[PodFacts], added: list[Pod]) -> bool:
    beside = [pod.facts for pod in (*added, *pods[1:])]
    return state.nodes.check(pods[0].facts, node, without=gone, beside=beside) is None


def _out_of_reach(state: State, policy: VictimPolicy, competitor: PodFacts) -> VictimPolicy:
    """The policy, for victims on nodes where the competitor could never run."""
    return replace(
        policy, covers=lambda pod: policy.covers(pod) and not state.nodes.could_ever_fit(competitor, pod.node)
    )
