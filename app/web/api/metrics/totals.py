"""Series that add up to the whole cluster, and those of trouble that no total shows."""

from collections.abc import Iterator, Sequence

from app.core.views import ClusterView, QueueView, Summary
from app.model.cluster import NodeState
from app.web.api.metrics.exposition import MetricFamily, by, gauge
from app.web.api.metrics.yunikorn import MAX_RESOURCES


def families(view: ClusterView, queues: Sequence[QueueView], summary: Summary) -> Iterator[MetricFamily]:
    names = sorted(view.capacity)[:MAX_RESOURCES]
    yield gauge(
        "usher_pods",
        "Every pod that has not finished.",
        (
            ({"part": part.value, "state": state}, getattr(totals, state))
            for part, totals in summary.parts.items()
            for state in ("running", "starting", "waiting")
        ),
    )
    yield gauge(
        "usher_pod_requests",
        "What those pods request, with cpu in millicores.",
        (
            ({"part": part.value, "state": state, "resource": name}, amounts.get(name, 0))
            for part, totals in summary.parts.items()
            for state, amounts in (("used", totals.used), ("pending", totals.pending))
            for name in names
        ),
    )
    states = {state.value: summary.node_states[state] for state in NodeState}
    yield gauge("usher_nodes", "Nodes. One that is cordoned and not ready is not_ready.", by("state", states))
    usable = {name: summary.usable.get(name, 0) for name in names}
    yield gauge("usher_usable_capacity", "Of ready nodes that are not cordoned.", by("resource", usable))
    yield gauge("usher_neglected_pods", "Pods that kube-scheduler has not come for.", summary.neglected)
    yield gauge(
        "usher_queue_trouble",
        "1 while a limit holds back a queue's pods, or they wait under its guarantee.",
        (
            ({"queue": queue.path, "kind": kind.value, "resource": resource}, 1)
            for queue in queues
            for kind, resource in summary.troubles.get(queue.path, ())[:MAX_RESOURCES]
        ),
    )
