"""What pods have used: each one's charge for its own time. Applications and the usage history add that up."""

from collections import defaultdict, deque
from dataclasses import dataclass, field
from typing import NamedTuple, cast

from cachetools import FIFOCache

from app.config.partition import MAX_QUEUE_DEPTH
from app.core.views import (
    FINISHED_APPLICATIONS,
    ApplicationView,
    AppState,
    ClusterView,
    Ending,
    Entry,
    Kind,
    PodView,
    Stage,
)
from app.model.pod import PodFacts
from app.model.resources import Resources, Tally
from app.web.observers.usage_table import Payer

_INSTANCE_TYPE = "node.kubernetes.io/instance-type"
MAX_NAME = 253  # characters
MAX_PATH = 65 * MAX_QUEUE_DEPTH
MAX_ENDED = 50_000


class Stint(NamedTuple):
    payer: Payer
    charge: Resources
    request: Resources
    start: float
    end: float


def stint_of(pod: PodView, end: float) -> Stint | None:
    """A bound pod's, if it is in a queue."""
    app = pod.app
    if app is None or app.queue is None:
        return None
    payer = Payer(app.queue.path, app.submission.user.name[:MAX_NAME])
    return Stint(payer, pod.charge, pod.facts.request, pod.started, end)


@dataclass(slots=True)
class Consumed:
    peak: dict[str, int] = field(default_factory=dict)
    # Amounts times seconds, by the node's instance type.
    pods: defaultdict[str, Tally] = field(default_factory=lambda: defaultdict(Tally))
    preempted: defaultdict[str, Tally] = field(default_factory=lambda: defaultdict(Tally))
    placeholders: defaultdict[str, Tally] = field(default_factory=lambda: defaultdict(Tally))

    def peak_with(self, used: Resources) -> dict[str, int]:
        return self.peak | {name: amount for name, amount in used.items() if amount > self.peak.get(name, 0)}


class Consumption:
    def __init__(self, view: ClusterView) -> None:
        self.ended: deque[Stint] = deque(maxlen=MAX_ENDED)  # until the history has them stored
        self._view = view
        self._finished_at = ("", 0.0)  # a UID and its own end, just before it leaves the books
        self._living: defaultdict[tuple[str, str], Consumed] = defaultdict(Consumed)
        self._finished: FIFOCache[ApplicationView, Consumed] = FIFOCache(FINISHED_APPLICATIONS)

    def of(self, app: ApplicationView) -> Consumed:
        if self._view.has_finished(app):
            return self._finished.get(app) or Consumed()
        return self._living.get((app.namespace, app.id)) or Consumed()

    def note(self, entry: Entry) -> None:
        key = (entry.namespace, entry.app_id)
        if entry.kind is Kind.POD_FINISHED and entry.pod:
            self._note_finished(entry.pod, cast(Resources, entry.detail), entry.at)
        elif entry.kind is Kind.POD_ENDED and entry.pod:
            pod = self._view.pods.get(entry.pod.uid)
            end = self._finished_at[1] if self._finished_at[0] == entry.pod.uid else entry.at
            if pod and pod.app and pod.stage is Stage.BOUND and (stint := stint_of(pod, end)):
                self.ended.append(stint)
                if pod.app.state is not AppState.REJECTED:
                    self._add(self._living[key], pod.app, pod, stint)
        elif entry.kind is Kind.APP_STATE and key in self._living:
            app = self._view.find_application(*key)
            if app and entry.detail in (AppState.COMPLETED, AppState.FAILED, AppState.REJECTED):
                self._finished[app] = self._living.pop(key)

    def _note_finished(self, facts: PodFacts, charge: Resources, now: float) -> None:
        """One that ran while Usher was down, or its watch was, is charged as its Binding recorded."""
        end, known = min(facts.ended or now, now), self._view.pods.get(facts.uid)
        if known and known.stage is Stage.BOUND:
            self._finished_at = (facts.uid, end)
        elif facts.receipt and facts.started:
            payer = Payer(facts.receipt.queue[:MAX_PATH], facts.receipt.user.name[:MAX_NAME])
            self.ended.append(Stint(payer, charge, facts.request, facts.started, end))

    def _add(self, consumed: Consumed, app: ApplicationView, pod: PodView, stint: Stint) -> None:
        consumed.peak = consumed.peak_with(app.used)
        node = self._view.nodes.get(pod.node)
        instance_type = node.labels.get(_INSTANCE_TYPE, "UNKNOWN") if node else "UNKNOWN"
        seconds = max(round(stint.end - stint.start), 0)
        (consumed.placeholders if pod.is_placeholder else consumed.pods)[instance_type].add(
            pod.charge, seconds
        )
        if pod.ending is Ending.PREEMPTED:
            consumed.preempted[instance_type].add(pod.charge, seconds)
