"""What each application has used over its life. Usage falls only when a pod ends, so only that is noted."""

from collections import defaultdict
from dataclasses import dataclass, field

from cachetools import FIFOCache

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
from app.model.resources import Resources, Tally

_INSTANCE_TYPE = "node.kubernetes.io/instance-type"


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
        self._view = view
        self._living: defaultdict[tuple[str, str], Consumed] = defaultdict(Consumed)
        self._finished: FIFOCache[ApplicationView, Consumed] = FIFOCache(FINISHED_APPLICATIONS)

    def of(self, app: ApplicationView) -> Consumed:
        if self._view.has_finished(app):
            return self._finished.get(app) or Consumed()
        return self._living.get((app.namespace, app.id)) or Consumed()

    def note(self, entry: Entry) -> None:
        key = (entry.namespace, entry.app_id)
        if entry.kind is Kind.POD_ENDED and entry.pod:
            pod = self._view.pods.get(entry.pod.uid)
            if pod and pod.app and pod.stage is Stage.BOUND and pod.app.state is not AppState.REJECTED:
                self._add(self._living[key], pod.app, pod, entry.at)
        elif entry.kind is Kind.APP_STATE and key in self._living:
            app = self._view.find_application(*key)
            if app and entry.detail in (AppState.COMPLETED, AppState.FAILED, AppState.REJECTED):
                self._finished[app] = self._living.pop(key)

    def _add(self, consumed: Consumed, app: ApplicationView, pod: PodView, now: float) -> None:
        consumed.peak = consumed.peak_with(app.used)
        node = self._view.nodes.get(pod.node)
        instance_type = node.labels.get(_INSTANCE_TYPE, "UNKNOWN") if node else "UNKNOWN"
        seconds = max(round(now - pod.since), 0)
        (consumed.placeholders if pod.is_placeholder else consumed.pods)[instance_type].add(
            pod.charge, seconds
        )
        if pod.ending is Ending.PREEMPTED:
            consumed.preempted[instance_type].add(pod.charge, seconds)
