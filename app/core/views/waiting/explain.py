"""Why a pod waits."""

from dataclasses import replace
from typing import cast

from app.core.books.state import State
from app.core.gangs import reports
from app.core.records.asks import Ask, Lane
from app.core.records.pod import Pod, Stage
from app.core.records.queues import controls
from app.core.seating import flavor_seats
from app.core.seating.free_room import recount
from app.core.views.records import PodView
from app.model.pod import PodFacts
from app.model.refusals import (
    AwaitingTurn,
    GangRefused,
    NoRoom,
    NotActing,
    OverQuota,
    QueuePaused,
    QuotaKept,
    Refusal,
    RoomContested,
    RoomTaken,
)


def why_waiting(state: State, pod: Pod) -> Refusal | None:
    """The one thing that blocks a pod now. None for a pod that has room, or that Usher does not manage."""
    app, ask = pod.app, pod.ask
    if pod.blocked_by or pod.stage is not Stage.WAITING or (not pod.is_managed):
        return pod.blocked_by
    if not state.acting:
        return NotActing(standby=state.status.ready)
    gang = pod.gang
    if gang and gang.failure:
        return GangRefused(gang.failure[1])
    if paused := _paused(pod):
        return paused
    if gang and pod.awaited_gang:
        ask = gang.joint_ask
        if gang.obstacle or ask is None or (ask.lane is None and ask.backoff is None):
            return gang.obstacle or reports.progress(gang)
    elif obstacle := state.nodes.obstacle(pod.facts):
        return obstacle
    if ask and ask.backoff:
        return ask.backoff
    if ask and ask.lane and ask.plan is None and (over_quota := flavor_seats.check_quota(state, ask)):
        return over_quota
    if ask and ask.lane and ask.lane.refusal and not isinstance(ask.lane.refusal, OverQuota | QueuePaused):
        return _other_scheduler(state, ask.lane) or ask.lane.refusal
    if ask and ask.lane and isinstance(ask.lane.refusal, OverQuota):
        for _, other in ask.lane.refusal.alternatives:
            if isinstance(other, QuotaKept):  # from the first of its lane, if not from this ask
                return other
    return AwaitingTurn(app.queue.path if app and app.queue else "")


def _paused(pod: Pod) -> QueuePaused | None:
    ask = gang.joint_ask if (gang := pod.awaited_gang) else pod.ask
    if ask is None or not ask.pods:
        return controls.paused(pod.queue)
    return controls.check_paused(ask) if ask.held_at is None else None


def ask_of(pod: Pod) -> Ask | None:
    """What waits in a lane on the pod's behalf."""
    ask = gang.joint_ask if (gang := pod.awaited_gang) else pod.ask
    return ask if ask and ask.lane and pod.stage is Stage.WAITING and not pod.blocked_by else None


def brought_up_to_date(state: State, ask: Ask | None, refusal: Refusal | None) -> Refusal | None:
    """With today's figures. Room that is taken wakes no lane, so a lane's own may be old."""
    if ask and ask.lane and isinstance(refusal, NoRoom) and (found := recount(state, ask.lane.asks.first())):
        return replace(found, alternatives=refusal.alternatives)
    return refusal


def _other_scheduler(state: State, lane: Lane) -> RoomTaken | RoomContested | None:
    """Set if another scheduler is why no room is made for a lane that lacks it."""
    refusal = lane.refusal
    if not (lane.queue and isinstance(refusal, NoRoom)):
        return None
    queue, competitor = lane.queue.guaranteed_or_self, lane.competitor
    contention = queue.contention
    if state.now < contention.resumes_at and any(failure.eviction_helps for failure in refusal.failures):
        competitor = contention.lost_to
        if competitor and (node := competitor.pod.node):
            facts = competitor.pod.facts
            return RoomTaken(facts.full_name, facts.scheduler_name, node, queue.path, contention.pause)
    if competitor and competitor.is_pending:
        facts = competitor.pod.facts
        return RoomContested(facts.full_name, facts.scheduler_name, competitor.node)
    return None


def why_no_node(state: State, facts: PodFacts) -> Refusal:
    """For a pod that waits with no refusal of Usher's. Nodes that pass the stock filters count as kept."""
    if obstacle := state.nodes.obstacle(facts):
        return obstacle
    failures, nodes = state.nodes.diagnose(facts), len(state.nodes.by_name)
    return NoRoom(facts.request, nodes, failures, kept=nodes - sum(failures.values()))


class Blockers:
    """`why_waiting` for many pods at once. Those of one lane, or of one assembling gang, share the answer.

    Unless `with_figures` is set, only the kind of each answer is sure to be current.
    """

    def __init__(self, state: State, *, with_figures: bool = False) -> None:
        self._state, self._with_figures = state, with_figures
        self._known: dict[object, Refusal | None] = {}

    def of(self, view: PodView) -> Refusal | None:
        pod = cast(Pod, view)
        ask = pod.ask
        if pod.gone or pod.stage is not Stage.WAITING:
            return None
        key: object = None
        if pod.blocked_by is None and not pod.required_node:
            if gang := pod.awaited_gang:
                key = gang
            elif ask and ask.backoff is None and ask.reservation is None:
                key = ask.lane
        if key is None:
            return self._why(pod)
        if key not in self._known:
            self._known[key] = self._why(pod)
        return self._known[key]

    def _why(self, pod: Pod) -> Refusal | None:
        refusal = why_waiting(self._state, pod)
        return brought_up_to_date(self._state, ask_of(pod), refusal) if self._with_figures else refusal
