"""Pods in no queue. They pass wherever they take no room that is held or reserved for another pod."""

from collections.abc import Mapping, Sequence

from app.core.books import totals
from app.core.books.state import State
from app.core.holds import grants, wakes
from app.core.records.pod import Pod, Stage
from app.model.pod import PodFacts

WAKE_CHECK = 1.0
MAX_CHECKING = (
    20_000  # the effort of one filter call; a pod that would take more is judged by its request alone
)


def passable(state: State, pod: Pod, nodes: Sequence[str]) -> Sequence[str]:
    if not state.books.held_on and not state.reservations.by_node:
        return nodes
    contested = min(len(nodes), len(state.books.held_on) + len(state.reservations.by_node))
    is_cheap = contested * state.nodes.effort_of_check(pod.facts) <= MAX_CHECKING
    facts = pod.facts
    if not is_cheap:
        known = {name: amount for name, amount in facts.request.items() if name in state.nodes.capacity}
        facts = facts._replace(request=known)
    passed = [node for node in nodes if _takes_nothing(state, facts, node, whole=is_cheap)]
    # Room that pods were evicted for is given up only if there is no other.
    unplanned = [
        node for node in passed if not any(r.plan for r in state.reservations.by_node.get(node, {}).values())
    ]
    if not (passed or pod.progress.filter_refused):
        pod.progress.filter_refused = True
        state.timers.at(state.now + WAKE_CHECK, _wake_if_changed, state, pod, state.books.releases)
    return unplanned or passed


def allowed_victims(state: State, proposals: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    """Only DaemonSet pods are protected. On 1.34 no wake would end a veto for any passing reason."""
    return {
        node: list(uids)
        for node, uids in proposals.items()
        if uids and not any(uid in state.books.pods and state.books.pods[uid].required_node for uid in uids)
    }


def attempt_failed(state: State, pod: Pod) -> None:
    """A refusal from start-up can reach the watch after Usher is ready. Nothing else would wake the pod."""
    failed_attempt = pod.facts.failed_attempt
    if (
        failed_attempt
        and failed_attempt.by_usher
        and pod.stage is Stage.WAITING
        and not (pod.progress.filter_refused or pod.progress.woken)
    ):
        wakes.wake(state, pod)


def book(state: State, pod: Pod, node: str) -> None:
    """The scheduler has the last word, so holds that no longer fit make way."""
    totals.move(state, pod, Stage.OFFERED, node)
    grants.clear_misfits(state, node)


def _takes_nothing(state: State, facts: PodFacts, node: str, *, whole: bool) -> bool:
    if node not in state.books.held_on and node not in state.reservations.by_node:
        return True
    check = state.nodes.check if whole else state.nodes.check_resources
    held = [other for other in state.books.on_node.get(node, ()) if other.stage is Stage.HELD]
    displaced = [o.facts for o in held if o.facts.priority < facts.priority and not (o.ask and o.ask.swapped)]
    kept = _kept_from(state, facts, node)
    if check(facts, node, without=displaced, beside=kept) is None:
        return True
    # If it fails without any of them too, Usher's view is behind the scheduler's, which passed the node.
    return not kept and check(facts, node, without=[other.facts for other in held]) is not None


def _kept_from(state: State, facts: PodFacts, node: str) -> list[PodFacts]:
    return [
        other.facts
        for other, reservation in state.reservations.by_node.get(node, {}).items()
        if other.facts.priority >= facts.priority or reservation.ask.swapped
    ]


def _wake_if_changed(state: State, pod: Pod, releases: int) -> None:
    if pod.gone or pod.stage is not Stage.WAITING or state.books.releases != releases:
        pod.progress.filter_refused = False
        if not pod.gone and pod.stage is Stage.WAITING:
            wakes.wake(state, pod)
    else:
        state.timers.at(state.now + WAKE_CHECK, _wake_if_changed, state, pod, releases)
