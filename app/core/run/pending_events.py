"""Telling each waiting pod why in events, even when no webhook is called for it."""

from collections import deque
from dataclasses import dataclass

from app.core.base.jobs import Job
from app.core.base.journal import Kind
from app.core.books.state import State
from app.core.records.pod import Pod, Stage
from app.core.views.waiting.explain import why_waiting
from app.model.instructions import Announce
from app.model.wording import describe

TICK = 0.5
EVENTS_PER_TICK = 25
CHECKS_PER_TICK = 500
FIRST_GAP, LONGEST_GAP = 2.0, 600.0  # between one pod's events, doubling
REPEAT_AFTER = 1800.0  # the API server keeps an event for an hour


@dataclass(slots=True)
class _Told:
    pod: Pod
    topic: object = None
    at: float = float("-inf")
    gap: float = FIRST_GAP / 2


class PendingEvents:
    """Goes round the waiting pods at a bounded pace. A pod gets an event when its reason changes."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._newcomers: list[Pod] = []  # they get one tick in which to start without any event
        self._untold: list[Pod] = []
        self._round: deque[_Told] = deque()
        self._ticking = False

    def keep_ticking(self) -> None:
        """Start the rounds, if they have stopped and a pod waits."""
        if not self._ticking and self._has_work():
            self._ticking = True
            self._state.jobs.start(self._rounds(), self._state.now + TICK)

    def _has_work(self) -> bool:
        return bool(self._state.deferred.to_explain or self._newcomers or self._untold or self._round)

    def _rounds(self) -> Job:
        try:
            self._tick()
            while self._has_work():
                yield TICK
                self._tick()
        finally:
            self._ticking = False

    def _tick(self) -> None:
        state = self._state
        self._untold += self._newcomers
        # Under a steady stream of newcomers the older entries are never reached, and would pile up.
        if len(self._untold) + len(self._round) > 2 * len(state.books.unbound) + CHECKS_PER_TICK:
            self._untold = [pod for pod in self._untold if pod in state.books.unbound]
            self._round = deque(told for told in self._round if told.pod in state.books.unbound)
        self._newcomers = list(state.deferred.to_explain)
        state.deferred.to_explain.clear()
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

    def _tell(self, told: _Told) -> bool:
        state, pod = self._state, told.pod
        refusal = why_waiting(state, pod) if state.acting and state.now >= told.at + told.gap else None
        if refusal is None:
            return False
        topic = (type(refusal), getattr(refusal, "owner", None), getattr(refusal, "cause", None))
        if topic == told.topic and state.now < told.at + REPEAT_AFTER:
            return False
        told.topic, told.at, told.gap = topic, state.now, min(told.gap * 2, LONGEST_GAP)
        queue = pod.queue
        message = describe(refusal)
        if queue and queue.path not in message:
            message = f"in queue {queue.path}: {message}"
        state.note(Kind.POD_BLOCKED, pod, detail=refusal)
        state.emit(Announce(pod.facts, type(refusal).__name__, message))
        return True
