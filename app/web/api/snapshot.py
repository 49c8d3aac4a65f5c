"""`GET /usher/v1/snapshot`: the cluster as Usher sees it, for `usher simulate`.

Facts are frozen, so a list of them is a consistent copy. Only encoding is slow, and that is done in slices.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator

from fastapi import APIRouter, HTTPException
from fastapi.responses import StreamingResponse

from app.core.records.pod import Stage
from app.model.cluster import BudgetFacts
from app.model.snapshot import VERSION, Bound, End, Header, Record, encode
from app.web.api.status import Status

SLICE_SECONDS = 0.005


class JsonLines(StreamingResponse):
    media_type = "application/x-ndjson"


def create_router(status: Status) -> APIRouter:
    router = APIRouter()

    @router.get(
        "/usher/v1/snapshot",
        response_class=JsonLines,
        responses={503: {"description": "The cluster has not been read yet."}},
    )
    async def snapshot() -> JsonLines:
        """Queues, nodes and pods as JSON lines, to be given to `usher simulate --snapshot`."""
        if not status.engine.ready:
            raise HTTPException(503, "still reading the cluster")
        return JsonLines(_in_slices(_records(status)))

    return router


def _records(status: Status) -> Iterator[Record]:
    state = status.engine.state
    pods = list(state.books.pods.values())
    # Flat lists, as a tuple for each pod would set off the cycle collector.
    facts = [pod.facts for pod in pods]
    nodes = [pod.node if pod.stage is Stage.BOUND else "" for pod in pods]
    surroundings: list[Record] = [
        *state.nodes.by_name.values(),
        *state.cluster.namespaces.values(),
        *state.cluster.priority_classes.values(),
        *state.cluster.daemon_sets.values(),
        *state.nodes.storage(),
    ]
    yield Header(
        VERSION,
        time.time(),
        status.configuration.text,
        tuple(sorted(state.options.scheduler_names)),
        state.options.gangs_enabled,
        state.options.unique_app_ids,
    )
    yield from surroundings
    budgets: dict[BudgetFacts, None] = {}
    for pod, seen, node in zip(pods, facts, nodes, strict=True):
        # The watch may not show the Binding yet, and a pod bound by someone else has no receipt.
        receipt = (pod.app and pod.app.receipt(seen)) or seen.receipt
        yield seen._replace(node_name=node, receipt=receipt) if node else seen
        if node:
            yield Bound(seen.uid, pod.since)
        budgets.update((budget.facts, None) for budget in state.cluster.budgets.covering(seen))
    yield from {(budget.namespace, budget.name): budget for budget in budgets}.values()
    yield End(len(pods))


async def _in_slices(records: Iterator[Record]) -> AsyncIterator[bytes]:
    lines, deadline = [], time.monotonic() + SLICE_SECONDS
    for record in records:
        lines.append(encode(record))
        if time.monotonic() > deadline:
            yield b"".join(lines)
            await asyncio.sleep(0)
            lines, deadline = [], time.monotonic() + SLICE_SECONDS
    yield b"".join(lines)
