"""Why a pod waits, and telling it so in events even when no webhook is called for it."""

from collections import deque
from dataclasses import dataclass

from app.core.base.journal import Kind
from app.core.books.state import State
from app.core.gangs import assembly, reports
from app.core.records.pod import Pod, Stage
from app.core.records.quota import check_quota
from app.model.instructions import Announce
from app.model.refusals import AwaitingTurn, GangRefused, NotActing, OverQuota, Refusal
from app.model.wording import describe

TICK = 0.5
EVENTS_PER_TICK = 25
CHECKS_PER_TICK = 500
FIRST_GAP, LONGEST_GAP = 2.0, 600.0  # between one pod's events, doubling
REPEAT_AFTER = 1800.0  # the API server keeps an event for an hour


def why_waiting(state: State, pod: Pod) -> Refusal | None:
    """The one thing that blocks a pod now. None for a pod that has room, or that Usher does not manage."""
    app, ask = pod.app, pod.ask
    if pod.set_aside or pod.stage is not Stage.WAITING or (app is None and not pod.required_node):
        return pod.set_aside
    if not state.acting:
        return NotActing(standby=state.ready)
    gang = app.gang if app else None
    if gang and gang.failure:
        return GangRefused(gang.failure[1])
    if app and gang and gang.assembling and not pod.required_node:
        ask = gang.ask
        if gang.too_large or ask is None or (ask.lane is None and ask.backoff is None):
            return gang.too_large or reports.progress(app, gang)
    if ask and ask.backoff:
        return ask.backoff
    if ask and ask.lane and ask.plan is None and (over_quota := check_quota(ask)):
        return over_quota
    if ask and ask.lane and ask.lane.refusal and not isinstance(ask.lane.refusal, OverQuota):
        return ask.lane.refusal
    return AwaitingTurn(app.queue.path if app and app.queue else "")


@dataclass(slots=True)
class _Told:
    pod: Pod
    topic: object = None
    at: float = float("-inf")
    gap: float = FIRST_GAP / 2


class Herald:
    """Goes round the waiting pods at a bounded pace. A pod gets an event when its reason changes."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._newcomers: list[Pod] = []  # they get one tick in which to start without any event
        self._untold: list[Pod] = []
        self._round: deque[_Told] = deque()
        self._ticking = False

    def keep_ticking(self) -> None:
        state = self._state
        if not self._ticking and (state.to_explain or self._newcomers or self._untold or self._round):
            self._ticking = True
            state.timers.at(state.now + TICK, self._tick)

    def _tick(self) -> None:
        state = self._state
        self._ticking = False
        self._untold += self._newcomers
        # Under a steady stream of newcomers the older entries are never reached, and would pile up.
        if len(self._untold) + len(self._round) > 2 * len(state.unbound) + CHECKS_PER_TICK:
            self._untold = [pod for pod in self._untold if pod in state.unbound]
            self._round = deque(told for told in self._round if told.pod in state.unbound)
        self._newcomers = list(state.to_explain)
        state.to_explain.clear()
        events, checks = EVENTS_PER_TICK, CHECKS_PER_TICK
        turns = len(self._round)
        # The newest first, so that a backlog does not keep a fresh pod from its answer.
        while events and checks and (self._untold or turns):
            if self._untold:
                told = _Told(self._untold.pop())
            else:
                told, turns = self._round.popleft(), turns - 1
            if not told.pod.gone and told.pod.stage is not Stage.BOUND:
                checks -= 1
                events -= self._tell(told)
                self._round.append(told)
        self.keep_ticking()

    def _tell(self, told: _Told) -> bool:
        state, pod = self._state, told.pod
        refusal = why_waiting(state, pod) if state.acting and state.now >= told.at + told.gap else None
        if refusal is None:
            return False
        topic = (type(refusal), getattr(refusal, "owner", None), getattr(refusal, "cause", None))
        if topic == told.topic and state.now < told.at + REPEAT_AFTER:
            return False
        told.topic, told.at, told.gap = topic, state.now, min(told.gap * 2, LONGEST_GAP)
        queue = pod.app.queue if pod.app else None
        message = describe(refusal)
        if queue and queue.path not in message:
            message = f"in queue {queue.path}: {message}"
        state.note(Kind.POD_BLOCKED, pod, detail=refusal)
        state.emit(Announce(pod.facts, type(refusal).__name__, message))
        assembly.store_outcome(state, pod)
        return True
