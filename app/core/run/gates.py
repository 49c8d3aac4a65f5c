"""Usher's scheduling gate. A grant removes it; so does `expose`, for pods that lack only node room."""

import heapq
from itertools import count

from app.core.books import totals
from app.core.books.state import State
from app.core.holds import wakes
from app.core.intake import applications, membership
from app.core.intake.pod_changes import is_managed
from app.core.records.accounts import Account
from app.core.records.application import Application
from app.core.records.asks import Ask, Lane, order
from app.core.records.queue import Queue
from app.core.records.ranks import AskRank
from app.model.pod import PodFacts
from app.model.resources import PODS, Resources, total


def would_wait(state: State, facts: PodFacts) -> bool:
    """Whether a pod about to be created would wait for quota, or behind too many ungated pods."""
    if (
        not state.status.ready
        or facts.node_name
        or facts.gang.placeholder
        or not is_managed(state, facts._replace(other_gates=()))
    ):
        return False
    app = state.books.find_app(facts.namespace, membership.id_for(state, facts))
    if app and app.pods:
        if app.placeholders and facts.gang.group:
            return False  # its quota is held by a placeholder
        accounts = app.accounts
    else:
        path = applications.choose_queue(state, facts.namespace, facts.submission)
        if not isinstance(path, str):
            return False
        accounts = state.tree.accounts_for(state.tree.preview(path, facts.namespace), facts.submission.user)
    return _is_crowded(state) or any(
        not _has_room(
            account, app, facts.request, account.pending if isinstance(account, Queue) else account.exposed
        )
        for account in accounts
    )


def expose(state: State, most: int) -> bool:
    """Ungate pods in fair order, as many as together fit their quotas, so that autoscalers see them.

    Returns whether there may be more to do.
    """
    waitlist, tickets = state.waitlist, count()
    shown = _highest_shown(state) if state.partition.max_ungated else {}

    def may_show(ask: Ask) -> bool:
        return (not _is_crowded(state) or _cannot_wait(ask, shown)) and _fits(ask)

    heap = [
        (_rank(lane), next(tickets), lane) for lane in waitlist.gated_for_room if may_show(lane.asks.first())
    ]
    heapq.heapify(heap)
    found = bool(heap)
    while heap and most:
        rank, _, lane = heapq.heappop(heap)
        if not lane.asks or not may_show(ask := lane.asks.first()):
            continue
        if rank == _rank(lane):
            for pod in ask.pods:
                wakes.ungate(state, pod)
            totals.relane(state, ask)
            shown[ask.queue] = max(ask.priority, shown.get(ask.queue, ask.priority))
            most -= 1
        if lane.asks:
            heapq.heappush(heap, (_rank(lane), next(tickets), lane))
    waitlist.note_exposure(unfinished=bool(heap))
    return found


def _is_crowded(state: State) -> bool:
    """Each ungated pod lengthens the scheduler's line, in which a pod with a hold must wait too."""
    return 0 < state.partition.max_ungated <= state.tree.root.exposed.get(PODS, 0)


def _highest_shown(state: State) -> dict[Queue | None, int]:
    """The highest priority among each leaf's ungated pods that wait."""
    highest: dict[Queue | None, int] = {}
    for lane in state.waitlist.lanes.values():
        if not lane.gated:
            priority = lane.asks.first().priority
            highest[lane.queue] = max(priority, highest.get(lane.queue, priority))
    return highest


def _cannot_wait(ask: Ask, shown: dict[Queue | None, int]) -> bool:
    """Pods that never fit must not keep others from autoscalers and the scheduler's preemption."""
    is_timed = ask.is_gang and ask.app and ask.app.gang and ask.app.gang.deadline is not None
    return bool(is_timed) or ask.queue not in shown or ask.priority > shown[ask.queue]


def _fits(ask: Ask) -> bool:
    accounts = ask.app.accounts if ask.app else ()
    return all(_has_room(account, ask.app, ask.request, account.exposed) for account in accounts)


def _has_room(account: Account, app: Application | None, request: Resources, ahead: Resources) -> bool:
    if account.max_applications and not (app and (app.counted or app in account.exposed_apps)):
        starting = sum(isinstance(other, Application) and not other.counted for other in account.exposed_apps)
        if account.running + starting >= account.max_applications:
            return False
    return not account.exceeded_by(request, ahead)


def _rank(lane: Lane) -> tuple[tuple[tuple[int, float, int], ...], str, AskRank]:
    """Fair order, as it would be if every exposed pod were running."""
    ask = lane.asks.first()
    lineage = ask.queue.lineage[-2::-1] if ask.queue else ()
    # Without the ties: they change with every pod, which would hold back the lane just served.
    shares = tuple(queue.rank_with(total((queue.used, queue.exposed))).without_ties for queue in lineage)
    return (shares, ask.queue.path if ask.queue else "", order(ask, with_usage=True))
