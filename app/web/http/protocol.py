"""uvicorn's HTTP protocol, with what it has no setting for: a limit on headers, and who waits for whom."""

import asyncio
import time
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_HEAD_BYTES = 128 * 1024  # of a request's line and headers


class _Reply:
    """The transport of one reply. uvicorn writes head and body apart, which would wake the client twice."""

    def __init__(self, transport: asyncio.Transport, loop: asyncio.AbstractEventLoop) -> None:
        self._transport, self._loop = transport, loop
        self._head: bytes | None = None  # empty once it is sent

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if self._head is None:
            self._head = data
            self._loop.call_soon(self._flush)  # for a body that is slow to come
        else:
            head, self._head = self._head, b""
            self._transport.write(head + data)

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self) -> None:
        if self._head and not self._transport.is_closing():
            self.write(b"")


class Connection(HttpToolsProtocol):
    """Takes one request at a time, since uvicorn would queue pipelined ones without limit."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.lost = asyncio.Event()
        # Bytes that trickle in do not count, or a slow client could stay for ever.
        self.progressed_at = time.monotonic()
        self._head_bytes = 0
        self._problem = ""

    @property
    def awaits_reply(self) -> bool:
        """A whole request is in, and the next move is Usher's."""
        cycle = self.cycle
        return cycle is not None and not (cycle.more_body or cycle.response_started or self.flow.write_paused)

    @property
    def awaits_client(self) -> bool:
        """The client owes a handshake, a request or the rest of one, or has a reply to read."""
        if self.cycle is None or self.flow.write_paused or self.transport.is_closing():
            return True
        idle = self.timeout_keep_alive_task is not None
        return not idle and (self.cycle.more_body or self.cycle.response_complete)

    def drop(self) -> None:
        """End it now, in whatever state. `close` would wait for the client to read."""
        if self.transport is None:  # no handshake, so uvicorn will never break the cycle through its parser
            del self.parser
        elif not self.lost.is_set():
            self.transport.abort()

    def data_received(self, data: bytes) -> None:
        self._head_bytes += len(data)
        super().data_received(data)
        if self._head_bytes > MAX_HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response(f"the headers pass the limit of {MAX_HEAD_BYTES:,} bytes")

    def on_message_begin(self) -> None:
        if self.cycle is not None and not self.cycle.response_complete:
            self._problem = "the last call on this connection is not answered yet"
            raise ValueError(self._problem)  # the parser stops, and uvicorn sends a 400
        self.progressed_at = time.monotonic()
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._head_bytes = 0
        super().on_headers_complete()
        self.cycle.transport = cast(asyncio.Transport, _Reply(self.transport, self.loop))

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0  # what follows may be trailers, which have the same limit
        super().on_body(body)

    def on_response_complete(self) -> None:
        self.progressed_at = time.monotonic()
        super().on_response_complete()

    def pause_writing(self) -> None:
        self.progressed_at = time.monotonic()
        super().pause_writing()

    def connection_lost(self, exc: Exception | None) -> None:
        self.lost.set()
        super().connection_lost(None)  # given an error, it leaves its keep-alive timer running

    def send_400_response(self, msg: str) -> None:
        super().send_400_response(self._problem or msg)
