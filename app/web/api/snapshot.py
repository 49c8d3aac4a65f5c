"""`GET /usher/v1/snapshot`: the cluster as Usher sees it, for `usher simulate`.

Only encoding is slow, and that is done in slices.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator

from fastapi import APIRouter, HTTPException
from fastapi.responses import StreamingResponse

from app.model.snapshot import Record, encode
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
        return JsonLines(_in_slices(status.engine.view.snapshot(status.configuration.text, time.time())))

    return router


async def _in_slices(records: Iterator[Record]) -> AsyncIterator[bytes]:
    lines, deadline = [], time.monotonic() + SLICE_SECONDS
    for record in records:
        lines.append(encode(record))
        if time.monotonic() > deadline:
            yield b"".join(lines)
            await asyncio.sleep(0)
            lines, deadline = [], time.monotonic() + SLICE_SECONDS
    yield b"".join(lines)
