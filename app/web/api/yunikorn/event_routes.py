"""Events in batches and as a stream. A stream is only a position in the ring, so nothing queues up."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterable
from itertools import starmap
from typing import Annotated

import orjson
from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.responses import StreamingResponse
from starlette.types import Receive, Scope, Send
from typing_extensions import TypedDict

from app.web.api.status import Status
from app.web.http.replies import JSON, error_reply, errors, json_reply
from app.web.observers.events import EventRecord, show_event

_POLL_SECONDS = 0.1
_LINES_AT_ONCE = 1000


class EventBatch(TypedDict):
    InstanceUUID: str
    LowestID: int
    HighestID: int
    EventRecords: Iterable[EventRecord] | None


def create_router(status: Status) -> APIRouter:
    router, ring = APIRouter(), status.events

    def require_tracking() -> None:
        if not status.configuration.settings.event_tracking:
            raise HTTPException(500, "Event tracking is disabled")

    @router.get("/batch", response_model=EventBatch, responses=errors(400, 500))
    async def batch(
        start: Annotated[int, Query(ge=0)] = 0, count: Annotated[int, Query(ge=1)] = 2**31
    ) -> Response:
        require_tracking()
        taken = ring.take(start, min(count, status.configuration.settings.event_response_size))
        document = EventBatch(
            InstanceUUID=ring.instance,
            LowestID=ring.lowest,
            HighestID=max(ring.next - 1, 0),
            EventRecords=starmap(show_event, taken) if taken else None,
        )
        return await json_reply(status.pacer, document)

    @router.get("/stream", response_class=StreamingResponse, responses=errors(400, 500, 503))
    async def stream(request: Request, count: Annotated[int, Query(ge=0)] = 0) -> Response:
        """One JSON object a line: the instance's UUID, the last `count` records, then new ones."""
        require_tracking()
        return _Stream(status, request, max(ring.lowest, ring.next - count))

    return router


class _Stream(StreamingResponse):
    def __init__(self, status: Status, request: Request, position: int) -> None:
        super().__init__(self._lines(position), media_type=JSON)
        self._status, self._request = status, request

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        streams, settings = self._status.streams, self._status.configuration.settings
        host = self._request.client.host if self._request.client else ""
        from_host = Counter(each for each, _ in streams.values())[host]
        if len(streams) >= settings.max_streams or from_host >= settings.max_streams_per_host:
            limits = f"{settings.max_streams} in all and {settings.max_streams_per_host} from one host"
            await error_reply(503, f"Too many streaming connections: {limits}")(scope, receive, send)
            return
        streams[self] = (host, time.time())
        try:
            await super().__call__(scope, receive, send)
        finally:
            del streams[self]

    async def _lines(self, position: int) -> AsyncIterator[bytes]:
        """Ends if the ring overtakes the reader, who would otherwise miss records unawares."""
        status, ring = self._status, self._status.events
        yield _line({"InstanceUUID": ring.instance})
        while position >= ring.lowest and not status.stopping and not await self._request.is_disconnected():
            taken = ring.take(position, _LINES_AT_ONCE)
            position += len(taken)
            if not taken:
                await asyncio.sleep(_POLL_SECONDS)
                continue
            async for lines in status.pacer.slices(map(_line, starmap(show_event, taken))):
                yield b"".join(lines)


def _line(document: object) -> bytes:
    return orjson.dumps(document, option=orjson.OPT_APPEND_NEWLINE)
