"""The series for fairness over time, the queues' states and who has used what."""

from collections.abc import Iterator, Mapping, Sequence
from typing import get_args

from app.config.partition import QueueState
from app.core.views import ClusterView, QueueView
from app.model.resources import CPU
from app.web.api.metrics.exposition import Labels, MetricFamily, by, counter, gauge
from app.web.api.metrics.yunikorn import MAX_RESOURCES
from app.web.observers.usage_history import SaveProblem, UsageHistory
from app.web.observers.usage_table import Seconds


def fairness_families(view: ClusterView, queues: Sequence[QueueView]) -> Iterator[MetricFamily]:
    yield gauge(
        "usher_queue_state",
        "1 for the state that a queue is in.",
        (
            ({"queue": queue.path, "state": state}, queue.allowance.properties.state == state)
            for queue in queues
            for state in get_args(QueueState)
        ),
    )
    weights = (({"queue": queue.path}, queue.allowance.properties.weight) for queue in queues)
    yield gauge("usher_queue_weight", "A queue's fairshare.weight.", weights)
    shares = (({"queue": queue.path}, view.fair_share(queue)) for queue in queues)
    yield gauge("usher_queue_fair_share", "What orders a queue among its siblings, lowest first.", shares)
    past = ((queue.path, view.past_share(queue)) for queue in queues)
    yield gauge(
        "usher_queue_decayed_share",
        "A queue's share as a mean in which the past fades, where its parent has a half-life.",
        (({"queue": path}, share) for path, share in past if share is not None),
    )


def usage_families(history: UsageHistory) -> Iterator[MetricFamily]:
    for label, totals in (("queue", history.by_queue), ("user", history.by_user)):
        about = f"Amounts times seconds that each {label} has used while this replica led, with cpu in cores."
        yield counter(f"usher_{label}_resource_seconds", about, _samples(label, totals))
    saving = history.saving
    problems = {problem: saving.problem == problem for problem in get_args(SaveProblem)}
    yield gauge("usher_usage_history_unsaved", "1 for what keeps it from being saved.", by("cause", problems))
    yield gauge("usher_usage_history_timestamp_seconds", "Up to when the stored one goes.", saving.at or 0)
    yield gauge("usher_usage_history_bytes", "The size of the stored one.", saving.size)


def _samples(label: str, totals: Mapping[str, Seconds]) -> Iterator[tuple[Labels, float]]:
    for owner, seconds in list(totals.items()):
        for name, amount in list(seconds.items())[:MAX_RESOURCES]:
            yield {label: owner or "(others)", "resource": name}, amount / 1000 if name == CPU else amount
