"""Usher's own series, and the routes that serve them with YuniKorn's."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import get_args

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import PROCESS_COLLECTOR, generate_latest

from app.core.views import GANG_KINDS, GANG_PHASES, Cause, QueueView, Summary
from app.model.refusals import Lapse, Refusal
from app.web.api.metrics import fairness, totals, yunikorn
from app.web.api.metrics.exposition import MetricFamily, by, counter, expose, gauge, histogram
from app.web.api.status import Status
from app.web.http.replies import paced_reply
from app.web.observers.counters import QueueCounters

MAX_QUEUES = 1000
_TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"
_VERBS = ("filter", "prioritize", "bind", "preempt")


def create_router(status: Status) -> APIRouter:
    router = APIRouter()

    @router.get("/metrics", response_class=PlainTextResponse)
    @router.get("/ws/v1/metrics", response_class=PlainTextResponse)
    async def metrics() -> Response:
        view, summary = status.engine.view, await status.summary.get()
        queues = sorted(view.queues.values(), key=lambda queue: queue.dynamic)[:MAX_QUEUES]
        async with status.current_usage() as usage:
            usage_families = fairness.usage_families(usage)
        families = chain(
            _service(status),
            _scheduling(status, queues, summary),
            totals.families(view, queues, summary),
            fairness.fairness_families(view, queues),
            usage_families,
            yunikorn.scheduler_families(view, summary, status.counters),
            yunikorn.queue_families(view, queues, summary, status.counters),
        )
        return await paced_reply(
            status.pacer, chain([generate_latest(PROCESS_COLLECTOR)], expose(families)), _TEXT_FORMAT
        )

    return router


def _service(status: Status) -> Iterator[MetricFamily]:
    yield gauge("usher_ready", "1 while the view of the cluster is complete.", not status.why_unready())
    yield gauge("usher_leading", "1 on the replica that acts.", status.engine.view.leading)
    yield gauge("usher_dead_tasks", "Background tasks that have died.", len(status.dead_tasks))
    yield counter("usher_drift_repairs", "Differences that self-repair has found.", status.drift_count)
    checked = status.last_audit.finished if status.last_audit else 0
    yield gauge("usher_self_check_timestamp_seconds", "When self-repair last finished a check.", checked)
    yield counter("usher_core_errors", "Events and allocation slices that raised.", status.core_errors)
    yield gauge(
        "usher_configuration_valid", "0 while the latest one is refused.", not status.configuration_problems
    )
    doubts = len(status.configuration.warnings)
    yield gauge("usher_configuration_warnings", "Warnings about the configuration in force.", doubts)
    reloads = {"applied": status.reloads, "refused": status.refused_reloads}
    yield counter("usher_configuration_reloads", "Changes of the configuration.", by("result", reloads))
    yield gauge("usher_event_streams", "Open event streams.", len(status.streams))
    optional = status.optional_watches
    off = {each.health.name: each.off is not None for each in optional}
    yield gauge("usher_watch_off", "1 while an optional kind cannot be read.", by("watch", off))
    watches = [*status.watches, *(each.health for each in optional if not each.off)]
    for family, name, field, about in (
        (gauge, "synced", "synced", "1 once the first list is in."),
        (gauge, "stale", "stale", "1 while the watch cannot be trusted."),
        (gauge, "silence_seconds", "silent_for", "Time since the watch last heard from the API server."),
        (counter, "relists", "relists", "Lists after the first."),
        (counter, "errors", "errors", "Failed lists and watches."),
        (counter, "skipped_objects", "skipped", "Objects that could not be used."),
    ):
        values = {watch.name: getattr(watch, field) for watch in watches}
        yield family(f"usher_watch_{name}", about, by("watch", values))


def _scheduling(status: Status, queues: Sequence[QueueView], summary: Summary) -> Iterator[MetricFamily]:
    view, counters = status.engine.view, status.counters
    leaves = [queue.path for queue in queues if queue.is_leaf]
    latencies = [({"verb": verb}, counters.webhooks[verb]) for verb in _VERBS]
    yield histogram("usher_webhook_duration_seconds", "Time to answer the scheduler.", latencies)
    yield histogram(
        "usher_pod_wait_seconds",
        "Time from a pod's arrival to its bind.",
        (({"queue": path}, (counters.queues.get(path) or QueueCounters()).waits) for path in leaves),
    )
    reasons = {kind.__name__: summary.reasons[kind.__name__] for kind in get_args(Refusal)}
    yield gauge("usher_waiting_pods", "Waiting pods, by what blocks them.", by("reason", reasons))
    waiting = {path: summary.waiting_in[path] for path in leaves}
    yield gauge("usher_queue_waiting_pods", "Waiting pods in a leaf queue.", by("queue", waiting))
    gangs = [({"kind": k, "phase": p}, summary.gangs[k, p]) for k in GANG_KINDS for p in GANG_PHASES]
    yield gauge("usher_gangs", "Gangs, by what declares them and how far they have come.", gangs)
    yield gauge("usher_holds", "Pods that have room and are not bound yet.", len(summary.holds))
    yield gauge("usher_reservations", "Pods with reserved room.", view.count_reserved_seats())
    levels = view.level_sizes()
    domains = {each.label: each.domains for each in levels}
    yield gauge("usher_topology_domains", "Domains at a level of the topology.", by("level", domains))
    unlabelled = {each.label: each.unlabelled for each in levels}
    yield gauge(
        "usher_topology_unlabelled_nodes", "Nodes that lack a level's label.", by("level", unlabelled)
    )
    lapses = {cause.value: counters.lapses[cause] for cause in Lapse}
    yield counter("usher_lapsed_holds", "Holds that were given up.", by("cause", lapses))
    evictions = {cause.value: counters.evictions[cause] for cause in Cause}
    yield counter("usher_evictions", "Pods that were evicted.", by("cause", evictions))
    unreported = max(len(view.queues) - MAX_QUEUES, 0)
    yield gauge("usher_unreported_queues", "Queues past the limit, which have no series.", unreported)
