"""The answers to filter, bind and preempt. They come from holds, and look at the offered nodes alone."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from app.core.books import totals
from app.core.books.state import State
from app.core.holds import binding, grants, unmanaged
from app.core.preemption import preemptors
from app.core.records.asks import Ask
from app.core.records.pod import Pod, Stage
from app.core.records.quota import check_quota
from app.core.seating.free_room import find_offered_node, fits, lifted, trade_within_gang
from app.core.seating.reservations import standing_in_the_way
from app.core.views.explain import why_waiting
from app.model.instructions import AnswerBind
from app.model.refusals import AwaitingTurn, BindFailed, Lapse, NodeNotFound, OtherNode, Refusal, RoomKept

NOMINATION_DELAY = 0.2  # the scheduler clears a nomination while it records a refusal


class Verdict(NamedTuple):
    passed: Sequence[str]
    refusal: Refusal | None = None  # of the other offered nodes


def note_offer(state: State, pod: Pod) -> None:
    """The stock filters have passed the pod, so what went wrong before may be over."""
    state.scheduler_queue.tried(pod, state.now)
    ask = pod.ask
    if ask is None:
        return
    if ask.spent:
        ask.spent = ask.has_evicted = False
        state.waitlist.relane(ask)
    # The scheduler retries a failed bind every second, which must not have a whole gang held each time.
    if ask.backoff and ask.culprit is pod and not (ask.is_gang and ask.backoff.cause is Lapse.BIND_FAILED):
        grants.end_backoff(state, ask)


def filter_nodes(state: State, pod: Pod, nodes: Sequence[str]) -> Verdict:
    if pod.app is None and not pod.required_node:
        return Verdict(unmanaged.passable(state, pod, nodes), RoomKept())
    if pod.stage is Stage.BOUND:
        return Verdict([node for node in nodes if node == pod.node], OtherNode(pod.node))
    if pod.stage is Stage.BINDING:
        return Verdict([], BindFailed("the outcome of the last attempt is not known yet"))
    ask = pod.ask
    if ask is None or not pod.has_hold:
        pod.turned_away = True
        return Verdict([], why_waiting(state, pod))
    passed = _offer(state, ask, pod, nodes)
    if passed:
        if pod.stage is Stage.HELD:
            state.last_uptake = state.now
        grants.answer_bind(state, pod, BindFailed("the scheduler has started another attempt"))
        totals.move(state, pod, Stage.OFFERED, pod.node if pod.node in passed else passed[0])
        pod.touched_at, pod.due_at, pod.turned_away = state.now, None, False
        return Verdict(passed, OtherNode(pod.node))
    refusal = OtherNode(pod.node)
    pod.turned_away = bool(nodes)
    if nodes and pod.nominated == pod.node == pod.facts.nominated_node:
        pod.nominated = ""
        grants.lapse(state, ask, Lapse.NODE_NOT_OFFERED, pod)
    elif nodes:
        state.timers.at(state.now + NOMINATION_DELAY, _nominate, state, pod)
    return Verdict([], refusal)


def scores(state: State, pod: Pod, nodes: Sequence[str]) -> list[int]:
    with lifted(state, pod):
        return state.layout.scores(nodes)


def bind(state: State, pod: Pod, node: str) -> None:
    refusal: Refusal | None = None
    if pod.stage is Stage.BOUND or (pod.stage is Stage.BINDING and node != pod.node):
        refusal = None if node == pod.node else OtherNode(pod.node)
    elif pod.stage is Stage.BINDING:
        if not pod.fencing:
            pod.bind_called_at = state.now
            return
        refusal = BindFailed("the outcome of the last attempt is not known yet")
    elif pod.app is None and not pod.required_node:
        unmanaged.book(state, pod, node)
    elif pod.ask is None or not pod.has_hold:
        pod.turned_away = True
        refusal = why_waiting(state, pod) or AwaitingTurn("")
    else:
        refusal = _follow_scheduler(state, pod.ask, pod, node)
    if refusal or not pod.has_hold:
        state.outbox.append(AnswerBind(pod.facts.uid, refusal))
    else:
        binding.called(state, pod)


def preempt(state: State, pod: Pod, proposals: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    if pod.app is None and not pod.required_node:
        return unmanaged.allowed_victims(state, proposals)
    ask = pod.ask
    if ask and ask.held_at is not None:
        # At first, a pod with a hold has room that the scheduler is about to see.
        doubtful = ask.lapses and not ask.is_gang and pod.stage is Stage.HELD
        return _preempt_despite_hold(state, ask, pod, proposals) if doubtful and not state.stale else {}
    if ask and ask.plan:
        return {}
    if ask is None or ask.lane is None or state.stale or state.chores or check_quota(ask):
        pod.vetoed = True
        return {}
    return preemptors.review_proposals(state, ask, proposals)


def _preempt_despite_hold(
    state: State, ask: Ask, pod: Pod, proposals: Mapping[str, Sequence[str]]
) -> dict[str, list[str]]:
    grants.revoke(state, ask, RoomKept())
    victims = {} if check_quota(ask) else preemptors.review_proposals(state, ask, proposals)
    if ask.plan is None:
        state.waitlist.remove(ask)
        grants.lapse(state, ask, Lapse.REFUSED, pod)
    return victims


def _offer(state: State, ask: Ask, pod: Pod, nodes: Sequence[str]) -> Sequence[str]:
    if ask.is_gang and pod.node not in nodes:
        trade_within_gang(state, ask, pod, nodes)
    # A swapped member stays where its placeholder was: the rest of its gang was placed around that.
    stays = pod.required_node or ask.swapped or not state.layout.has_soft_preferences(pod.facts)
    if pod.node in nodes and stays:
        return [pod.node]
    if pod.required_node:
        return []
    if stays:
        node = find_offered_node(state, ask, pod, nodes)
        return [node] if node else []
    with lifted(state, pod):
        fitting = state.layout.fitting(pod.facts, nodes)
        passed = [node for node in fitting if node not in state.reserved or fits(state, ask, pod, node)]
    return [pod.node, *passed] if pod.node in nodes and pod.node not in passed else passed


def _follow_scheduler(state: State, ask: Ask, pod: Pod, node: str) -> Refusal | None:
    """Move the hold to the node that scoring chose. Holds granted there since the filter call make way."""
    if node != pod.node:
        if pod.required_node:
            return OtherNode(pod.node)
        if node not in state.layout.nodes:
            return NodeNotFound(node)
        movable = [
            other.facts
            for other in state.on_node.get(node, ())
            if other.stage is Stage.HELD and other.ask and not (other.ask.has_evicted or other.ask.swapped)
        ]
        with lifted(state, pod):
            beside = standing_in_the_way(state, ask, node)
            if failure := state.layout.check(pod.facts, node, without=movable, beside=beside):
                return failure
    moved = node != pod.node
    totals.move(state, pod, Stage.OFFERED, node)
    if moved:
        grants.clear_misfits(state, node)
    return None if pod.has_hold else RoomKept()


def _nominate(state: State, pod: Pod) -> None:
    """The scheduler offers a sample of the nodes, and a nominated one first."""
    if pod.has_hold and pod.turned_away and not pod.gone:
        pod.nominated = pod.node
        grants.wake(state, pod, nominate=pod.node)
