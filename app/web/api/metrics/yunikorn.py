"""YuniKorn's queue and scheduler series, under its names, so that its dashboards and alerts keep working."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from app.core.views import AppState, ClusterView, QueueView, Summary
from app.model.refusals import Lapse
from app.web.api.metrics.exposition import Labels, MetricFamily, by, counter, gauge, histogram
from app.web.api.yunikorn.applications import state_name
from app.web.observers.counters import Counters, QueueCounters
from app.web.observers.units import resource_name

MAX_RESOURCES = 50
_ENDED = (AppState.COMPLETED, AppState.FAILED, AppState.REJECTED)
_RANGES = ["[0,10%]", *(f"({low}%,{low + 10}%]" for low in range(10, 100, 10))]
_BOUNDS = (0.0001, 0.001, 0.01, 0.1, 1, 10, 100, 1000)
_WEBHOOK_LATENCIES = {
    "trynode_latency": "filter",
    "node_sorting_latency": "prioritize",
    "trypreemption_latency": "preempt",
}


def queue_families(
    view: ClusterView, queues: Sequence[QueueView], summary: Summary, counters: Counters
) -> Iterator[MetricFamily]:
    leaves = {
        queue.path: counters.queues.get(queue.path) or QueueCounters() for queue in queues if queue.is_leaf
    }
    yield gauge(
        "yunikorn_queue_resource",
        "A queue's amounts of each resource, with vcore in millicores.",
        (sample for queue in queues for sample in _resources(view, queue)),
    )
    yield gauge(
        "yunikorn_queue_app",
        "A queue's applications by state. The final states count since the start.",
        (
            ({"queue": path, "state": name}, number)
            for path, each in leaves.items()
            for name, number in _by_state({s: summary.app_states_in[path, s] for s in AppState}, each).items()
        ),
    )
    yield counter(
        "yunikorn_queue_app",
        "A queue's applications that have reached a final state.",
        (
            ({"queue": path, "state": ended.lower()}, each.entered[ended])
            for path, each in leaves.items()
            for ended in _ENDED
        ),
    )
    containers: dict[str, Counter[str]] = {}  # two paths may give one name
    for path, each in leaves.items():
        containers.setdefault(_name_part(path), Counter()).update(
            allocated=each.allocated, released=each.released
        )
    for part, counts in containers.items():
        yield counter(
            f"yunikorn_{part}_queue_container", "The queue's pods bound and ended.", by("state", counts)
        )


def scheduler_families(view: ClusterView, summary: Summary, counters: Counters) -> Iterator[MetricFamily]:
    prefix, overall = "yunikorn_scheduler", counters.overall
    failed_binds = counters.lapses[Lapse.BIND_FAILED]
    attempts = {
        "allocated": overall.allocated,
        "released": overall.released,
        "rejected": counters.lapses.total() - failed_binds,
        "error": failed_binds,
    }
    yield counter(
        f"{prefix}_container_allocation_attempt",
        "Pods bound and ended, holds that lapsed, and binds that failed.",
        by("state", attempts),
    )
    submitted = {s.lower(): overall.entered[s] for s in (AppState.NEW, AppState.ACCEPTED, AppState.REJECTED)}
    yield counter(f"{prefix}_application_submission", "Applications submitted.", by("result", submitted))
    applications = _by_state({each: summary.app_states[each] for each in AppState}, overall)
    yield gauge(
        f"{prefix}_application_total",
        "Applications by state. The final states count since the start.",
        by("state", {name: number for name, number in applications.items() if name not in submitted}),
    )
    nodes = {
        "active": len(view.nodes),
        "failed": 0,  # YuniKorn's count of nodes that it could not register; Usher takes any node
        "draining": summary.cordoned,
        "decommissioned": counters.nodes_removed,
    }
    yield gauge(f"{prefix}_node", "Nodes by state. Draining ones are cordoned.", by("state", nodes))
    usage = {_name_part(resource_name(name)): buckets for name, buckets in summary.node_usage.items()}
    for part in sorted(usage)[:MAX_RESOURCES]:
        ranges = dict(zip(_RANGES, map(len, usage[part]), strict=True))
        yield gauge(
            f"{prefix}_{part}_node_usage_total", "Nodes by their use of the resource.", by("range", ranges)
        )
    for name in ("scheduling_latency", "scheduling_cycle"):
        about = "Seconds for a slice of allocation, despite the name."
        yield histogram(f"{prefix}_{name}_milliseconds", about, [({}, counters.passes)], _BOUNDS)
    for name, verb in _WEBHOOK_LATENCIES.items():
        about = f"Seconds for the {verb} webhook, despite the name."
        yield histogram(f"{prefix}_{name}_milliseconds", about, [({}, counters.webhooks[verb])], _BOUNDS)


def _resources(view: ClusterView, queue: QueueView) -> list[tuple[Labels, float]]:
    """A pod may ask for any name. Only those that a node has or the queue names become labels."""
    known = sorted(view.capacity.keys() | queue.max.keys() | queue.guaranteed.keys())[:MAX_RESOURCES]
    limits = {"guaranteed": queue.guaranteed, "max": view.max_of(queue)}
    totals = {"allocated": queue.used, "pending": queue.pending, "preempting": queue.leaving}
    samples: list[tuple[Labels, float]] = [
        ({"queue": queue.path, "resource": resource_name(name), "state": kind}, amounts.get(name, 0))
        for kind, amounts in (limits | totals).items()
        for name in known
        if name in amounts or kind in totals
    ]
    labels = {"queue": queue.path, "resource": "apps", "state": "maxRunningApps"}
    return [*samples, (labels, queue.max_applications)]


def _by_state(present: dict[AppState, int], counters: QueueCounters) -> Counter[str]:
    counts: Counter[str] = Counter()
    for state, number in present.items():
        counts[state_name(state).lower()] += counters.entered[state] if state in _ENDED else number
    return counts


def _name_part(text: str) -> str:
    return re.sub(r"[^a-zA-Z0-9_]", "_", text)
