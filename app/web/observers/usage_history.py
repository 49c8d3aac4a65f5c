"""Who has used what: the table, brought up to date from the pods' own times.

Every replica counts. A stored table replaces a replica's own, which then counts again from where that one
stops. So nothing is lost or counted twice across a restart or a failover.
"""

from collections import defaultdict
from dataclasses import dataclass
from itertools import chain
from typing import Literal

from app.core.views import ClusterView, Stage
from app.model.resources import Resources
from app.web.http.pacing import Job, pieces
from app.web.observers.consumption import Consumption, stint_of
from app.web.observers.usage_table import OTHERS, Payer, Seconds, UsageTable, add_to

LAG = 3.0  # by then the watch has shown a pod's own start and end
MAX_SERIES = 1000  # queues, and users, with counters of their own
_KEPT_AFTER_SAVE = 300.0  # a replica that has just lost the Lease may still store a slightly older table

SaveProblem = Literal["forbidden", "no_namespace", "damaged", "later_version", "failing"]


@dataclass(slots=True)
class Saving:
    """How it stands with the ConfigMap. Written by the service."""

    at: float | None = None  # up to when the stored history goes
    size: int = 0
    problem: SaveProblem | None = None
    message: str = ""


class UsageHistory:
    """Its jobs, and those that read its table, must run one at a time."""

    def __init__(self, view: ClusterView, consumption: Consumption) -> None:
        self.table = UsageTable(view.now, view.now)
        self.saving = Saving()
        # Only the leader counts these, so that replicas can be added up.
        self.by_queue: dict[str, Seconds] = {}
        self.by_user: dict[str, Seconds] = {}
        self._view, self._ended = view, consumption.ended
        self._counted_to = 0.0
        self._names: set[str] = set()
        self._unbooked: list[tuple[tuple[Payer, float, float], Seconds]] = []

    def adopt(self, stored: UsageTable) -> None:
        self.table, self._unbooked = stored, []
        self.note_saved(stored.as_of)

    def note_saved(self, as_of: float) -> None:
        self.saving.at = as_of
        while self._ended and self._ended[0].end < as_of - _KEPT_AFTER_SAVE:
            self._ended.popleft()

    def advance(self, to: float) -> Job[None]:
        """Count all use up to that time. Call it only while the view is current."""
        if self.table.as_of < self._counted_to < to:  # the counters have that part already
            yield from self._advance(self._counted_to)
        yield from self._advance(to)

    def _advance(self, to: float) -> Job[None]:
        yield from self._book()
        table = self.table
        if to <= table.as_of:
            return
        self._names.update(self._view.capacity)
        # Both are copied at one moment, so a pod that ends meanwhile is in just one of them.
        pods, ended = list(self._view.pods.values()), list(self._ended)
        running = ((stint_of(pod, to) for pod in some if pod.stage is Stage.BOUND) for some in pieces(pods))
        rates: defaultdict[tuple[Payer, float, float], Seconds] = defaultdict(dict)
        for piece in chain(pieces(ended), running):
            for payer, charge, request, start, end in filter(None, piece):
                if (start := max(start, table.as_of)) < (end := min(end, to)):
                    add_to(rates[payer, start, end], self._real(charge, request))
            yield
        table.as_of, self._unbooked = to, list(rates.items())
        yield from self._book()

    def _book(self) -> Job[None]:
        """What a cancelled request leaves undone here, the next one does."""
        while self._unbooked:
            (payer, start, end), rate = self._unbooked.pop()
            self.table.add(payer, rate, start, end)
            if self._view.leading and end > self._counted_to:
                for totals, name in ((self.by_queue, payer.queue), (self.by_user, payer.user)):
                    series = name if name in totals or len(totals) < MAX_SERIES else OTHERS
                    add_to(totals.setdefault(series, {}), rate, end - start)
            yield
        if self._view.leading:
            self._counted_to = max(self._counted_to, self.table.as_of)

    def _real(self, charge: Resources, request: Resources) -> Resources:
        """Without what it requests and no node has had: a pod that names its node can request anything."""
        if self._names.issuperset(charge):
            return charge
        return {name: amount for name, amount in charge.items() if name in self._names or name not in request}
