"""The routes below /usher/v1. A list is put in order once for all readers, and only its page is rendered."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, TypeVar

from fastapi import APIRouter, Depends, Query, Response

from app.core.views import ApplicationView, ClusterView, PodView
from app.model.cluster import NodeFacts
from app.web.api.health import health_report
from app.web.api.own import explanation, rows, shapes
from app.web.api.status import Status
from app.web.http.pacing import Job, Recent, in_order, matching
from app.web.http.replies import capped, errors, found, json_reply
from app.web.observers.history import INTERVAL

T = TypeVar("T")

MAX_LIMIT = 1000


@dataclass(frozen=True, slots=True)
class Paging:
    search: str
    offset: int
    limit: int


async def _paging(
    search: Annotated[str, Query(max_length=1000, description="A substring, in any case")] = "",
    offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
    limit: Annotated[int, Query(ge=1, le=MAX_LIMIT)] = 100,
) -> Paging:
    return Paging(search.strip().lower(), offset, limit)


Paged = Annotated[Paging, Depends(_paging)]
Below = Annotated[str, Query(description="A queue's path: only that queue and its descendants")]


def create_router(status: Status) -> APIRouter:
    router = APIRouter(responses=errors(400, 404))
    view, run, reply = status.engine.view, status.pacer.run, partial(json_reply, status.pacer)
    ordered_applications = Recent(status.pacer, partial(_applications_in_order, view))
    ordered_nodes = Recent(status.pacer, partial(_nodes_in_order, view))
    ordered_waiting = Recent(status.pacer, partial(_waiting_in_order, view))

    async def page(
        items: Sequence[T], paging: Paging, words: Callable[[T], str], row: Callable[[T], object]
    ) -> Response:
        if paging.search:
            items = await run(matching(items, lambda item: paging.search in words(item).lower()))
        shown = map(row, items[paging.offset : paging.offset + paging.limit])
        return await reply(
            shapes.Page(total=len(items), offset=paging.offset, limit=paging.limit, items=shown)
        )

    async def below(path: str, items: list[T], app_of: Callable[[T], ApplicationView | None]) -> list[T]:
        if not path:
            return items
        top = found(view.queues.get(path.lower()), "Queue")
        return await run(
            matching(items, lambda item: (app := app_of(item)) and app.queue and top in app.queue.lineage)
        )

    @router.get("/overview", response_model=shapes.Overview)
    async def overview() -> Response:
        summary, checks = await status.summary.get(), health_report(status)["HealthChecks"]
        document = shapes.Overview(
            cluster=status.configuration.settings.cluster_id,
            now=time.time(),
            ready=not status.why_unready(),
            leading=view.leading,
            problems=[
                f"{each['Name']}: {each['DiagnosisMessage']}" for each in checks if not each["Succeeded"]
            ],
            featuresOff=[
                shapes.FeatureOff(feature=each.feature, kind=each.off.name, cause=each.off.cause)
                for each in status.optional_watches
                if each.off
            ],
            capacity=capped(view.capacity),
            used=capped(summary.used),
            allocated=capped(view.root.used),
            pending=capped(view.root.pending),
            nodes=len(view.nodes),
            queues=len(view.queues),
            applications=summary.app_states.total(),
            running=summary.running,
            waiting=len(summary.waiting),
            holds=len(summary.holds),
            reservations=view.count_reserved_seats(),
            preemptions=status.counters.evictions.total(),
            waitingByReason=dict(summary.reasons.most_common()),
        )
        return await reply(document)

    @router.get("/queues", response_model=shapes.QueueRow)
    async def queues() -> Response:
        return await reply(rows.queue_row(view, await status.summary.get(), view.root))

    @router.get("/applications", response_model=shapes.Page[shapes.ApplicationRow])
    async def applications(paging: Paged, queue: Below = "") -> Response:
        """Those with waiting pods first, then the newest."""
        apps = await below(queue, await ordered_applications.get(), lambda app: app)
        return await page(
            apps, paging, _application_words, partial(rows.application_row, view, view.blockers())
        )

    @router.get("/nodes", response_model=shapes.Page[shapes.NodeRow])
    async def nodes(paging: Paged) -> Response:
        """Those with holds or reservations first, then by name."""
        return await page(
            await ordered_nodes.get(), paging, lambda node: node.name, partial(rows.node_row, view)
        )

    @router.get("/waiting", response_model=shapes.Page[shapes.WaitingRow])
    async def waiting(paging: Paged, queue: Below = "", reason: str = "") -> Response:
        """The longest wait first."""
        pods = await below(queue, await ordered_waiting.get(), lambda pod: pod.app)
        reasons = (await status.summary.get()).waiting if reason or paging.search else {}
        if reason:
            pods = await run(matching(pods, lambda pod: reasons.get(pod) == reason))
        row = partial(rows.waiting_row, view.blockers())
        return await page(pods, paging, lambda pod: f"{_pod_words(pod)}\n{reasons.get(pod, '')}", row)

    @router.get("/holds", response_model=shapes.Page[shapes.HoldRow])
    async def holds(paging: Paged) -> Response:
        return await page((await status.summary.get()).holds, paging, _pod_words, rows.hold_row)

    @router.get("/reservations", response_model=shapes.Page[shapes.ReservationRow])
    async def reservations(paging: Paged) -> Response:
        return await page(
            view.reserved_seats(),
            paging,
            lambda seat: f"{_pod_words(seat.pod)}\n{seat.node}",
            rows.reservation_row,
        )

    @router.get("/preemptions", response_model=shapes.Page[shapes.PreemptionRow])
    async def preemptions(paging: Paged) -> Response:
        """The newest first."""
        shown = [rows.preemption_row(entry) for entry in reversed(status.counters.preemptions)]
        words = "{namespace}/{name}\n{application}\n{queue}\n{node}\n{cause}\n{preemptor}".format_map
        return await page(shown, paging, words, lambda row: row)

    @router.get("/history", response_model=shapes.Samples)
    async def history(since: Annotated[float, Query(allow_inf_nan=False)] = 0) -> Response:
        samples = [sample for sample in status.history.recent if sample["at"] > since]
        return await reply(shapes.Samples(interval=INTERVAL, samples=samples))

    @router.get("/explain/{namespace}/{pod}", response_model=shapes.Explanation)
    async def explain(namespace: str, pod: str) -> Response:
        record = found(await run(view.find_pod(namespace, pod)), "Pod")
        return await reply(await run(explanation.explain(view, record, time.time())))

    return router


def _applications_in_order(view: ClusterView) -> Job[list[ApplicationView]]:
    return in_order(view.applications(), lambda app: (not app.pending, -app.submitted, app.namespace, app.id))


def _nodes_in_order(view: ClusterView) -> Job[list[NodeFacts]]:
    busy = view.nodes_held_or_reserved()
    return in_order(list(view.nodes.values()), lambda node: (node.name not in busy, node.name))


def _waiting_in_order(view: ClusterView) -> Job[list[PodView]]:
    pods = yield from matching(list(view.unbound), view.blockers().of)
    return (yield from in_order(pods, lambda pod: (pod.facts.created, pod.facts.name)))


def _application_words(app: ApplicationView) -> str:
    return f"{app.namespace}/{app.id}\n{rows.queue_of(app)}\n{app.submission.user.name}\n{app.state}"


def _pod_words(pod: PodView) -> str:
    return f"{pod.facts.full_name}\n{pod.app.id if pod.app else ''}\n{rows.queue_of(pod.app)}\n{pod.node}"
