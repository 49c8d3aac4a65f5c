"""A proxy on loopback between one client and the sandbox's API server, which misbehaves on request.

It runs on a thread of its own. A request that it has taken in is delivered even if the client has died
meanwhile, as happens in a real network.
"""

import asyncio
import re
import secrets
import socket
import ssl
import threading
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Self, TypeVar

import aiohttp
import orjson
from aiohttp import web
from yarl import URL

from app.sandbox import credentials
from app.sandbox.plane import ControlPlane
from app.sandbox.process import LOOPBACK, free_port

# Patterns for "<verb> <path>", where the verb of a watch is WATCH.
EVERYTHING = ""
WRITES = "^(POST|PATCH|DELETE) /api/v1/namespaces/[^/]+/pods"
BINDINGS = "^POST .*/binding$"
EVICTIONS = "^POST .*/eviction$"
WATCHES = "^WATCH "
POD_WATCH = "^WATCH /api/v1/pods$"
NODE_WATCH = "^WATCH /api/v1/nodes$"
LEASES = "/leases"

Result = TypeVar("Result")


class Trouble(Enum):
    REFUSE = auto()  # answer with the status, and apply nothing
    APPLY_THEN_FAIL = auto()  # apply it, and answer with the status
    FAIL_THEN_APPLY = auto()  # answer with the status, and apply it when the fault ends
    HOLD = auto()  # say nothing, and deliver it when the fault ends
    SLOW = auto()  # apply it, and delay the reply
    STALL = auto()  # a watch stays open and says nothing until the fault ends
    LAG = auto()  # a watch says nothing and ends on time, as when the server's watch cache is behind


@dataclass(eq=False)
class Fault:
    trouble: Trouble
    pattern: str
    status: int = 503
    seconds: float = 0  # the delay, or a refusal's Retry-After
    times: int | None = None  # how many requests it strikes at most
    struck: list[str] = field(default_factory=list)
    late_statuses: list[int] = field(default_factory=list)  # what the server said to late deliveries
    ended: asyncio.Event = field(default_factory=asyncio.Event)
    deliveries: list[asyncio.Task[web.Response]] = field(default_factory=list)

    def strikes(self, line: str) -> bool:
        if len(self.struck) == self.times or not re.search(self.pattern, line):
            return False
        self.struck.append(line)
        return True


@dataclass(eq=False)
class _Stream:
    line: str
    pump: asyncio.Task[None]
    expired: bool = False


class FaultProxy:
    """With a `host_name`, a scheduler behind it signs its Lease as if it ran on that host."""

    def __init__(self, plane: ControlPlane, host_name: str = "") -> None:
        self.kubeconfig = plane.new_file("kubeconfig")
        self._plane = plane
        self._port = free_port()
        self._holders = [f'"{name}_'.encode() for name in (socket.gethostname(), host_name) if host_name]
        self._faults: list[Fault] = []
        self._streams: set[_Stream] = set()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="fault-proxy", daemon=True)
        self.rotate_token()

    def __enter__(self) -> Self:
        self._thread.start()
        self._call(self._open())
        return self

    def __exit__(self, *_: object) -> None:
        self._call(self._close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    @contextmanager
    def fault(self, trouble: Trouble, pattern: str = EVERYTHING, **details: Any) -> Iterator[Fault]:
        """In force within the block. Whatever it held back has been delivered when the block is left."""
        fault = Fault(trouble, pattern, **details)
        self._faults = [*self._faults, fault]
        try:
            yield fault
        finally:
            self._call(self._lift(fault))

    def cut_watches(self, pattern: str = WATCHES, *, expired: bool = False) -> int:
        """Break the open watches, or end them with 410 Gone. Returns how many there were."""
        return self._call(self._cut(pattern, expired))

    def rotate_token(self) -> None:
        """Put a new token in `kubeconfig`. The old one gets 401 from now on."""
        token, url = secrets.token_hex(16), f"https://{LOOPBACK}:{self._port}"
        draft = self.kubeconfig.with_suffix(".new")
        credentials.write_kubeconfig(draft, url, self._plane.ca_file, token).replace(self.kubeconfig)
        self._token = token

    def _call(self, job: Coroutine[Any, Any, Result]) -> Result:
        return asyncio.run_coroutine_threadsafe(job, self._loop).result()

    async def _open(self) -> None:
        trust = ssl.create_default_context(cafile=self._plane.ca_file)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=trust), timeout=aiohttp.ClientTimeout()
        )
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(self._plane.ca_file, self._plane.key_file)
        self._runner = web.ServerRunner(web.Server(self._handle, access_log=None), shutdown_timeout=1)
        await self._runner.setup()
        await web.TCPSite(self._runner, LOOPBACK, self._port, ssl_context=tls).start()

    async def _close(self) -> None:
        await self._cut(WATCHES, expired=False)
        await self._runner.cleanup()
        await self._session.close()

    async def _lift(self, fault: Fault) -> None:
        self._faults = [other for other in self._faults if other is not fault]
        fault.ended.set()
        fault.late_statuses = [reply.status for reply in await asyncio.gather(*fault.deliveries)]

    async def _cut(self, pattern: str, expired: bool) -> int:
        streams = [stream for stream in self._streams if re.search(pattern, stream.line)]
        for stream in streams:
            stream.expired = expired
            stream.pump.cancel()
        return len(streams)

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if request.headers.get("Authorization") != f"Bearer {self._token}":
            return _failure(401)
        try:
            body = await request.read()
        except ConnectionError:
            return _failure(400)
        is_watch = request.query.get("watch") == "true"
        line = f"{'WATCH' if is_watch else request.method} {request.path}"

        def deliver() -> Coroutine[Any, Any, Any]:
            return self._stream(request, line) if is_watch else self._forward(request, body)

        of_requests = (f for f in self._faults if f.trouble not in (Trouble.STALL, Trouble.LAG))
        fault = next((f for f in of_requests if f.strikes(line)), None)
        if fault and fault.trouble is Trouble.REFUSE:
            return _failure(fault.status, fault.seconds)
        reply: web.StreamResponse = await (_disturb(fault, deliver) if fault and not is_watch else deliver())
        return reply

    def _ask(self, request: web.BaseRequest, body: bytes) -> Any:
        headers = {key: request.headers[key] for key in ("Accept", "Content-Type") if key in request.headers}
        headers |= {"Authorization": f"Bearer {self._plane.token}", "Accept-Encoding": "identity"}
        url = URL(self._plane.url + request.raw_path, encoded=True)
        return self._session.request(request.method, url, data=body or None, headers=headers)

    async def _forward(self, request: web.BaseRequest, body: bytes) -> web.Response:
        holders = self._holders if LEASES in request.path else []
        try:
            async with self._ask(request, _swap(body, holders)) as reply:
                return _relay(reply, _swap(await reply.read(), holders[::-1]))
        except aiohttp.ClientError:
            _hang_up(request)
            return _failure(502)

    async def _stream(self, request: web.BaseRequest, line: str) -> web.StreamResponse:
        response = web.StreamResponse()
        with suppress(aiohttp.ClientError, ConnectionError):
            async with self._ask(request, b"") as reply:
                if reply.status != 200:
                    return _relay(reply, await reply.read())
                response.headers["Content-Type"] = reply.headers["Content-Type"]
                await response.prepare(request)
                stream = _Stream(line, asyncio.create_task(self._pump(line, reply.content, response)))
                self._streams.add(stream)
                await asyncio.wait([stream.pump])
                self._streams.remove(stream)
                if stream.expired:
                    await response.write(orjson.dumps({"type": "ERROR", "object": _status(410)}) + b"\n")
                if stream.expired or not (stream.pump.cancelled() or stream.pump.exception()):
                    return response
        _hang_up(request)
        return response

    async def _pump(self, line: str, source: aiohttp.StreamReader, response: web.StreamResponse) -> None:
        lagging = False  # for the rest of this watch, which must not skip an event
        while True:
            event = await source.readline()
            lagging = lagging or any(f.trouble is Trouble.LAG and f.strikes(line) for f in self._faults)
            for fault in self._faults:
                if fault.trouble is Trouble.STALL and fault.strikes(line):
                    await fault.ended.wait()
            if not event:
                return
            if not lagging:
                await response.write(event)


async def _disturb(fault: Fault, deliver: Callable[[], Coroutine[Any, Any, web.Response]]) -> web.Response:
    async def deliver_late() -> web.Response:
        await fault.ended.wait()
        return await deliver()

    if fault.trouble in (Trouble.HOLD, Trouble.FAIL_THEN_APPLY):
        fault.deliveries.append(late := asyncio.create_task(deliver_late()))
        return await asyncio.shield(late) if fault.trouble is Trouble.HOLD else _failure(fault.status)
    reply = await deliver()
    await asyncio.sleep(fault.seconds)
    return reply if fault.trouble is Trouble.SLOW else _failure(fault.status)


def _swap(body: bytes, pair: list[bytes]) -> bytes:
    return body.replace(pair[0], pair[1]) if pair else body


def _relay(reply: aiohttp.ClientResponse, body: bytes) -> web.Response:
    headers = {key: reply.headers[key] for key in ("Content-Type", "Retry-After") if key in reply.headers}
    return web.Response(body=body, status=reply.status, headers=headers)


def _hang_up(request: web.BaseRequest) -> None:
    if request.transport:
        request.transport.abort()


def _status(code: int) -> dict[str, object]:
    message = f"the fault proxy answered {code}"
    return {"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "message": message}


def _failure(code: int, retry_after: float = 0) -> web.Response:
    headers = {"Retry-After": f"{retry_after:.0f}"} if retry_after else None
    return web.json_response(_status(code), status=code, headers=headers)
