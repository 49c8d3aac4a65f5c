"""The routes below /usher/v1. A list is put in order once for all readers, and only its page is rendered."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Literal, TypeVar

from fastapi import APIRouter, Depends, Query, Response

from app.core.views import ApplicationView, ClusterView, Part, PodView, part_of
from app.model.cluster import NodeFacts
from app.model.ordering import natural
from app.web.api.own import explanation, finding, rows, shapes, topology
from app.web.api.own.overview import overview
from app.web.api.status import Status
from app.web.http.pacing import Job, Recent, in_order, matching
from app.web.http.replies import errors, found, json_reply
from app.web.observers.history import INTERVAL

T = TypeVar("T")

MAX_LIMIT = 1000


@dataclass(frozen=True, slots=True)
class Paging:
    search: str
    offset: int
    limit: int


async def _paging(
    search: Annotated[str, Query(max_length=1000, description="Words that a row shows, in any case")] = "",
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
    spans = Recent(status.pacer, view.timeline)
    ordered_domains = Recent(status.pacer, view.domain_usage)
    ordered_waiting = Recent(status.pacer, partial(_waiting_in_order, view))

    async def page(
        items: Sequence[T], paging: Paging, words: Callable[[T], str], row: Callable[[T], object]
    ) -> Response:
        if paging.search:
            has_words = finding.matcher(paging.search)
            items = await run(matching(items, lambda item: has_words(words(item))))
        shown = map(row, items[paging.offset : paging.offset + paging.limit])
        return await reply(
            shapes.Page(total=len(items), offset=paging.offset, limit=paging.limit, items=shown)
        )

    async def below(path: str, items: list[T], queue_of: Callable[[T], str]) -> list[T]:
        """A queue that has gone is still found, while something names it."""
        if not path:
            return items
        top = f"{path.lower()}."
        inside = await run(matching(items, lambda item: f"{queue_of(item)}.".startswith(top)))
        found(inside or view.queues.get(path.lower()), "Queue")
        return inside

    @router.get("/overview", response_model=shapes.Overview)
    async def totals() -> Response:
        return await reply(overview(status, await status.summary.get()))

    @router.get("/queues", response_model=shapes.QueueRow)
    async def queues() -> Response:
        return await reply(rows.queue_row(view, await status.summary.get(), view.root))

    @router.get("/applications", response_model=shapes.Page[shapes.ApplicationRow])
    async def applications(
        paging: Paged, queue: Below = "", show: Literal["active", "finished", "all"] = "active"
    ) -> Response:
        """Those with waiting pods first, then the newest, then those that finished last."""
        active = await ordered_applications.get() if show != "finished" else []
        finished = view.finished_applications()[::-1] if show != "active" else []
        apps = await below(
            queue,
            [*(app for app in active if not view.has_finished(app)), *finished] if finished else active,
            rows.queue_of,
        )
        row = partial(rows.application_row, view, view.blockers(with_figures=True))
        return await page(apps, paging, finding.Reasons(view).application_words, row)

    @router.get("/nodes", response_model=shapes.Page[shapes.NodeRow])
    async def nodes(paging: Paged) -> Response:
        """Those with holds or reservations first, then by name."""
        words = partial(finding.node_words, view)
        return await page(await ordered_nodes.get(), paging, words, partial(rows.node_row, view))

    @router.get("/nodes/{node}", response_model=shapes.NodeDetail)
    async def node_detail(node: str) -> Response:
        return await reply(rows.node_detail(view, found(view.nodes.get(node), "Node")))

    @router.get("/topology", response_model=topology.Topology)
    async def levels() -> Response:
        """The widest first."""
        return await reply(topology.levels(view))

    @router.get("/domains", response_model=shapes.Page[topology.DomainRow])
    async def domains(paging: Paged, level: str = "") -> Response:
        """Each comes just before the narrower ones in it."""
        shown = await ordered_domains.get()
        if level:
            found(level if level in view.partition.topology else None, "Level")
            shown = await run(matching(shown, lambda usage: usage.level == level))
        return await page(shown, paging, lambda usage: "/".join(usage.path), topology.domain_row)

    @router.get("/waiting", response_model=shapes.Page[shapes.WaitingRow])
    async def waiting(
        paging: Paged,
        queue: Below = "",
        reason: str = "",
        part: Part | None = None,
        unmanaged: Annotated[bool, Query(description="Also the pods that Usher does not hold back")] = False,
    ) -> Response:
        """The longest wait first."""
        pods = await below(queue, await ordered_waiting.get(), lambda pod: rows.queue_of(pod.app))
        if not unmanaged:
            pods = await run(matching(pods, view.blockers().of))
        if part:
            pods = await run(matching(pods, lambda pod: part_of(pod) is part))
        if reason:
            reasons = (await status.summary.get()).waiting
            pods = await run(matching(pods, lambda pod: reasons.get(pod, rows.UNMANAGED) == reason))
        row = partial(rows.waiting_row, view, view.blockers(with_figures=True))
        return await page(pods, paging, finding.Reasons(view).pod_words, row)

    @router.get("/holds", response_model=shapes.Page[shapes.HoldRow])
    async def holds(paging: Paged) -> Response:
        return await page((await status.summary.get()).holds, paging, finding.pod_words, rows.hold_row)

    @router.get("/reservations", response_model=shapes.Page[shapes.ReservationRow])
    async def reservations(paging: Paged) -> Response:
        return await page(
            view.reserved_seats(),
            paging,
            lambda seat: f"{finding.pod_words(seat.pod)} {seat.node}",
            rows.reservation_row,
        )

    @router.get("/preemptions", response_model=shapes.Page[shapes.PreemptionRow])
    async def preemptions(paging: Paged, queue: Below = "") -> Response:
        """The newest first."""
        entries = await below(queue, [*reversed(status.counters.preemptions)], lambda entry: entry.queue)
        return await page(
            [*map(rows.preemption_row, entries)], paging, finding.preemption_words, lambda row: row
        )

    @router.get("/timeline", response_model=shapes.Page[shapes.SpanRow])
    async def timeline(paging: Paged, queue: Below = "") -> Response:
        """Reservations by due time, running jobs by their ends, and then waiting ones by expected start."""
        shown = await below(queue, await spans.get(), lambda span: rows.queue_of(span.app))
        return await page(shown, paging, finding.span_words, rows.span_row)

    @router.get("/history", response_model=shapes.Samples)
    async def history(since: Annotated[float, Query(allow_inf_nan=False)] = 0) -> Response:
        samples = [sample for sample in status.history.recent if sample["at"] > since]
        return await reply(shapes.Samples(interval=INTERVAL, samples=samples))

    @router.get("/explain/{namespace}/{pod}", response_model=shapes.Explanation)
    async def explain(
        namespace: str,
        pod: str,
        ended: Annotated[
            bool, Query(description="Also a pod that has ended, while it is remembered")
        ] = False,
    ) -> Response:
        if record := await run(view.find_pod(namespace, pod)):
            return await reply(await run(explanation.explain(status, record)))
        report = await run(explanation.recall(status, namespace, pod)) if ended else None
        return await reply(found(report, "Pod"))

    return router


def _applications_in_order(view: ClusterView) -> Job[list[ApplicationView]]:
    return in_order(view.applications(), lambda app: (not app.pending, -app.submitted, app.namespace, app.id))


def _nodes_in_order(view: ClusterView) -> Job[list[NodeFacts]]:
    busy = view.nodes_held_or_reserved()
    return in_order(list(view.nodes.values()), lambda node: (node.name not in busy, natural(node.name)))


def _waiting_in_order(view: ClusterView) -> Job[list[PodView]]:
    pods = yield from matching(list(view.unbound), lambda pod: not (pod.node or pod.gone))
    return (yield from in_order(pods, lambda pod: (pod.facts.created, natural(pod.facts.name))))
