"""The answers to filter, bind and preempt. They come from holds, and look at the offered nodes alone."""

from collections.abc import Mapping, Sequence

from app.core.books import totals
from app.core.books.state import State
from app.core.holds import binding, grants, nominations, setting_aside, unmanaged, wakes
from app.core.preemption import by_scheduler, preemptors, stock_preemption
from app.core.records.asks import Ask
from app.core.records.pod import Pod, Stage
from app.core.records.queues.controls import check_paused
from app.core.records.queues.quota import check_quota
from app.core.run import flavor_turns
from app.core.seating import flavor_seats
from app.core.seating.best_node import is_worth_a_retry
from app.core.seating.by_domain.topology import near_hold
from app.core.seating.free_room import find_offered_node, fits
from app.core.seating.reservations import check_beside, standing_in_the_way
from app.core.seating.trading import trade
from app.core.seating.trial_seats import allowed_nodes, without_hold
from app.core.views.waiting.explain import why_waiting
from app.model.refusals import AwaitingTurn, BindFailed, Lapse, NodeNotFound, OtherNode, Refusal, RoomKept
from app.model.webhooks import Verdict


def note_offer(state: State, pod: Pod) -> None:
    """The stock filters have passed the pod, so what went wrong before may be over."""
    wakes.note_attempt(state, pod, passed=True)
    ask = pod.ask
    if ask is None:
        return
    preemptors.note_offer(state, ask)
    # The scheduler retries a failed bind every second, which must not have a whole gang held each time.
    if ask.backoff and ask.culprit is pod and not (ask.is_gang and ask.backoff.cause is Lapse.BIND_FAILED):
        grants.end_backoff(state, ask)


def filter_nodes(state: State, pod: Pod, nodes: Sequence[str]) -> Verdict:
    if not pod.is_managed:
        return Verdict(unmanaged.passable(state, pod, nodes), RoomKept())
    if pod.stage is Stage.BOUND:
        return Verdict([node for node in nodes if node == pod.node], OtherNode(pod.node))
    if pod.stage is Stage.BINDING:
        return Verdict([], BindFailed("the outcome of the last attempt is not known yet"))
    ask = pod.ask
    if ask is None or not pod.has_hold:
        wakes.note_refusal(pod)
        return Verdict([], why_waiting(state, pod))
    passed = _offer(state, ask, pod, near_hold(state, ask, pod, nodes))
    if passed:
        grants.offer(state, pod, pod.node if pod.node in passed else passed[0])
        return Verdict(passed, OtherNode(pod.node))
    refusal = OtherNode(pod.node)
    if nodes:
        grants.not_offered(state, ask, pod)
    else:
        wakes.note_refusal(pod, False)
    return Verdict([], refusal)


def scores(state: State, pod: Pod, nodes: Sequence[str]) -> list[int]:
    with without_hold(state, pod):
        return state.nodes.scores(nodes)


def bind(state: State, pod: Pod, node: str) -> None:
    refusal: Refusal | None = None
    if pod.stage is Stage.BOUND or (pod.stage is Stage.BINDING and node != pod.node):
        refusal = None if node == pod.node else OtherNode(pod.node)
    elif pod.stage is Stage.BINDING:
        if not pod.progress.fencing:
            binding.called_again(state, pod)
            return
        refusal = BindFailed("the outcome of the last attempt is not known yet")
    elif not pod.is_managed:
        unmanaged.book(state, pod, node)
    elif pod.ask is None or not pod.has_hold:
        wakes.note_refusal(pod)
        refusal = why_waiting(state, pod) or AwaitingTurn("")
    else:
        refusal = _follow_scheduler(state, pod.ask, pod, node)
    if refusal or not pod.has_hold:
        state.answer_bind(pod.facts.uid, refusal)
    else:
        binding.called(state, pod)


def preempt(state: State, pod: Pod, proposals: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    if not pod.is_managed:
        allowed = stock_preemption.keep_gangs_whole(state, pod, unmanaged.allowed_victims(state, proposals))
        if not allowed:
            nominations.clear_vetoed(state, pod)
        by_scheduler.note_proposals(state, pod, allowed)
        return allowed
    if proposals:
        setting_aside.note_proposal(state, pod)
    ask = pod.ask
    if ask and ask.held_at is not None:
        # At first, a pod with a hold has room that the scheduler is about to see.
        doubtful = ask.lapses and not ask.is_gang and pod.stage is Stage.HELD
        return (
            _preempt_despite_hold(state, ask, pod, proposals) if doubtful and not state.status.stale else {}
        )
    if ask and ask.plan:
        return {}
    unsure = state.status.stale or state.jobs.block_grants or not state.nodes.knows_neighbours([pod.facts])
    if ask is None or ask.lane is None or unsure or check_paused(ask) or flavor_seats.check_quota(state, ask):
        wakes.note_veto(pod)
        nominations.note(state, pod)
        return {}
    nominations.note(state, pod)
    return flavor_turns.review_proposals(state, ask, proposals)


def _preempt_despite_hold(
    state: State, ask: Ask, pod: Pod, proposals: Mapping[str, Sequence[str]]
) -> dict[str, list[str]]:
    grants.revoke(state, ask, RoomKept())
    victims = {} if check_quota(ask) else stock_preemption.review_proposals(state, ask, proposals)
    if ask.plan is None:
        totals.leave_lane(state, ask)
        grants.lapse(state, ask, Lapse.REFUSED, pod)
    return victims


def _offer(state: State, ask: Ask, pod: Pod, nodes: Sequence[str]) -> Sequence[str]:
    if ask.is_gang and pod.node not in nodes:
        trade(state, ask, pod, nodes)
    # A swapped member stays where its placeholder was: the rest of its gang was placed around that.
    stays = pod.required_node or ask.swapped or not state.nodes.has_soft_preferences(pod.facts)
    if pod.node in nodes and stays:
        return [pod.node]
    if pod.required_node:
        return []
    if stays:
        node = find_offered_node(state, ask, pod, nodes)
        if node and not is_worth_a_retry(state, pod, nodes, node):
            return [node]
        return [pod.node] if not ask.is_gang and trade(state, ask, pod, nodes) else []
    with without_hold(state, pod):
        fitting = state.nodes.fitting(pod.facts, allowed_nodes(ask, nodes))
        passed = [
            node for node in fitting if node not in state.reservations.by_node or fits(state, ask, pod, node)
        ]
    return [pod.node, *passed] if pod.node in nodes and pod.node not in passed else passed


def _follow_scheduler(state: State, ask: Ask, pod: Pod, node: str) -> Refusal | None:
    """Move the hold to the node that scoring chose. Holds granted there since the filter call make way."""
    if node != pod.node:
        if not allowed_nodes(ask, near_hold(state, ask, pod, [node])):
            return OtherNode(pod.node)
        if node not in state.nodes.by_name:
            return NodeNotFound(node)
        movable = [
            other.facts
            for other in state.books.on_node.get(node, ())
            if other.stage is Stage.HELD and other.ask and not (other.ask.has_evicted or other.ask.swapped)
        ]
        with without_hold(state, pod):
            reserved = standing_in_the_way(state, ask, node)
            if failure := state.nodes.check(pod.facts, node, movable) or check_beside(
                state, pod, node, reserved, movable
            ):
                return failure
    moved = node != pod.node
    totals.move(state, pod, Stage.OFFERED, node)
    if moved:
        grants.clear_misfits(state, node)
    return None if pod.has_hold else RoomKept()
