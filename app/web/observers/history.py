"""The recent past, for plots: an hour in fine steps, and for YuniKorn's routes a day by the minute."""

from collections import deque

from typing_extensions import TypedDict

from app.core.views import AppState, ClusterView, Summary
from app.model.resources import total
from app.web.http.replies import capped

INTERVAL = 5
_RECENT = 3600 // INTERVAL
_MINUTES = 1440


class Sample(TypedDict):
    at: float
    capacity: dict[str, int]
    used: dict[str, int]
    allocated: dict[str, int]
    pending: dict[str, int]
    running: int
    waiting: int
    applications: int
    usable: dict[str, int]
    pendingInAll: dict[str, int]  # these three count the pods that are in no queue too
    runningInAll: int
    waitingInAll: int


class History:
    def __init__(self) -> None:
        self.recent: deque[Sample] = deque(maxlen=_RECENT)
        self.by_minute: deque[tuple[float, int, int]] = deque(
            maxlen=_MINUTES
        )  # running applications and pods

    def add(self, view: ClusterView, summary: Summary, now: float) -> None:
        capacity, root = view.capacity, view.root
        parts = summary.parts.values()
        pending = total(part.pending for part in parts)
        self.recent.append(
            Sample(
                at=now,
                capacity=capped(capacity),
                used=capped(summary.used),
                allocated=capped(root.used),
                # Pods may ask for any name, and history must stay bounded.
                pending=capped({name: root.pending[name] for name in capacity if name in root.pending}),
                running=summary.running,
                waiting=len(summary.waiting),
                applications=summary.app_states.total(),
                usable=capped(summary.usable),
                pendingInAll=capped({name: pending[name] for name in capacity if name in pending}),
                runningInAll=sum(part.running for part in parts),
                waitingInAll=sum(part.waiting for part in parts),
            )
        )
        if not self.by_minute or now // 60 != self.by_minute[-1][0] // 60:
            self.by_minute.append((now, summary.app_states[AppState.RUNNING], summary.running))
