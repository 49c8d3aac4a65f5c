"""The scheduler's calls on one connection: httptools parses each whole, and the reply is one write.

kube-scheduler keeps two idle connections, so in a burst it opens a new one for most binds. Under uvicorn,
setting up each connection and request was a quarter of what a pod cost Usher.
"""

import asyncio
from collections.abc import Callable, Coroutine
from http import HTTPStatus
from typing import Any, NamedTuple, cast

import httptools
import orjson

from app.model import names

MAX_HEAD_BYTES = 128 * 1024  # of a request's line and headers
MAX_BODY_BYTES = 256 * 2**20  # 5,000 whole Node objects of 50 KiB each

_REPLY = b"HTTP/1.1 %d \r\ncontent-type: application/json\r\ncontent-length: %d\r\n%b\r\n%b"


class Call(NamedTuple):
    method: bytes
    path: bytes
    body: bytearray


class Reply(NamedTuple):
    status: int
    body: bytes  # JSON


Answer = Callable[[Call], Coroutine[Any, Any, Reply]]


def error_reply(status: int, problem: str) -> Reply:
    return Reply(status, orjson.dumps({"Error": names.REFUSAL_PREFIX + problem}))


class Connection(asyncio.Protocol):
    """It takes one call at a time, as Go's client sends them."""

    def __init__(self, answer: Answer, connections: set["Connection"]) -> None:
        self.answering: asyncio.Task[None] | None = None
        self._answer = answer
        self._connections = connections
        self._parser = httptools.HttpRequestParser(self)
        self._path = b""
        self._body = bytearray()
        self._head_bytes: int | None = None  # while a head is being read
        self._refusal: Reply | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self._connections.add(self)

    def connection_lost(self, error: Exception | None) -> None:
        self._connections.discard(self)
        del self._parser  # it refers back to this

    def data_received(self, data: bytes) -> None:
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self._refuse(HTTPStatus.BAD_REQUEST, "this is not a plain HTTP request")
        if self._head_bytes is not None:
            self._head_bytes += len(data)
            if self._head_bytes > MAX_HEAD_BYTES:
                self._refuse(
                    HTTPStatus.BAD_REQUEST, f"the headers pass the limit of {MAX_HEAD_BYTES:,} bytes"
                )
        if self._refusal:
            self._send(self._refusal, keep_alive=False)

    # The parser calls these.

    def on_message_begin(self) -> None:
        self._path, self._head_bytes = b"", 0
        if self.answering:
            self._refuse(HTTPStatus.BAD_REQUEST, "the last call on this connection is not answered yet")

    def on_url(self, part: bytes) -> None:
        self._path += part

    def on_header(self, name: bytes, value: bytes) -> None:
        if name.lower() == b"content-length":
            self._check_size(int(value))

    def on_headers_complete(self) -> None:
        self._head_bytes = None

    def on_body(self, part: bytes) -> None:
        self._body += part
        self._check_size(len(self._body))

    def on_message_complete(self) -> None:
        call = Call(self._parser.get_method(), self._path.partition(b"?")[0], self._body)
        self._body = bytearray()
        if self._refusal is None:
            self.answering = asyncio.create_task(self._reply(call, self._parser.should_keep_alive()))

    async def _reply(self, call: Call, keep_alive: bool) -> None:
        reply = await self._answer(call)
        self.answering = None
        self._send(reply, keep_alive=keep_alive)

    def _check_size(self, size: int) -> None:
        if size > MAX_BODY_BYTES:
            problem = f"the request is larger than the limit of {MAX_BODY_BYTES:,} bytes"
            self._refuse(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, problem)

    def _refuse(self, status: int, problem: str) -> None:
        self._refusal = self._refusal or error_reply(status, problem)

    def _send(self, reply: Reply, *, keep_alive: bool) -> None:
        if self.transport.is_closing():
            return
        closing = b"" if keep_alive else b"connection: close\r\n"
        self.transport.write(_REPLY % (reply.status, len(reply.body), closing, reply.body))
        if not keep_alive:
            self.transport.close()
