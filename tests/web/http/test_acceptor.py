"""A real listener on uvloop, as `usher serve` has it, and clients that keep it waiting."""

import asyncio
import gc
import os
import socket
import ssl
import stat
from contextlib import suppress

import httpx
import pytest
from starlette.responses import Response, StreamingResponse

from app.sandbox.credentials import write_certificate
from app.web.http import acceptor
from app.web.http.listener import Address, Listener, server_tls
from app.web.http.plumbing import Rejected, read_body
from app.web.http.protocol import Connection
from tests.fakes import running, until
from tests.web.http.stalling import HALF_A_HANDSHAKE, stalled, ways_to_stall

pytestmark = pytest.mark.anyio

WAYS = ways_to_stall(b"/", b"/", b"/large") | {
    "half a handshake": HALF_A_HANDSHAKE,
    "a quiet stream": b"GET /stream HTTP/1.1\r\n\r\n",
}
LARGE = [bytes(2**20)] * 16  # more than the kernel buffers
LIMIT = 16


@pytest.fixture
def anyio_backend():
    return "asyncio", {"use_uvloop": True}


class Site:
    def __init__(self, tls, trust):
        self.listener = Listener(Address("127.0.0.1", 0), tls)
        self.port, self.trust = self.listener.address.port, trust
        self.release = asyncio.Event()
        self.waiting = 0

    async def __call__(self, scope, receive, send):
        with suppress(Rejected):
            await read_body(scope, receive, 100)
        if scope["path"] == "/wait":
            self.waiting += 1
            await self.release.wait()
        streamed = scope["path"] in ("/large", "/stream")
        reply = StreamingResponse(self._parts(scope["path"])) if streamed else Response(b"ok")
        await reply(scope, receive, send)

    async def _parts(self, path):
        for part in LARGE if path == "/large" else [b"first"]:
            yield part
        await self.release.wait()
        yield b"last"

    def accepted(self):
        """How many of the process's files are the listener's connections."""
        count = 0
        for file in map(int, os.listdir("/dev/fd")):
            with suppress(OSError):
                if stat.S_ISSOCK(os.fstat(file).st_mode):
                    with socket.socket(fileno=os.dup(file)) as each:
                        count += each.getsockname() == self.listener.address and bool(each.getpeername())
        return count

    async def get(self, path="/"):
        async with httpx.AsyncClient(verify=self.trust or False, trust_env=False, timeout=20) as http:
            return (await http.get(f"http{'s' * bool(self.trust)}://{self.listener.address}{path}")).text

    def stall(self, way, count):
        return stalled(self.port, count, WAYS[way], None if way == "half a handshake" else self.trust)


def in_each_of(ways):
    cases = [*(("tls", way) for way in ways), *(("plain", way) for way in ways if "handshake" not in way)]
    return pytest.mark.parametrize(("site", "way"), cases, indirect=["site"])


plain_and_tls = pytest.mark.parametrize("site", ["plain", "tls"], indirect=True)


@pytest.fixture
async def site(request, tmp_path, monkeypatch):
    monkeypatch.setattr(acceptor, "MAX_FILES", 4 * LIMIT)
    tls = trust = None
    if request.param == "tls":
        cert, key = tmp_path / "crt", tmp_path / "key"
        write_certificate(cert, key)
        tls, trust = server_tls(cert, key), ssl.create_default_context(cafile=cert)
    return Site(tls, trust)


@in_each_of(WAYS)
async def test_a_full_listener_makes_room_and_keeps_to_its_share_of_files(site, way):
    async with running(site.listener.serve(site)):
        waiting = asyncio.create_task(site.get("/wait"))
        await until(lambda: site.waiting)
        async with site.stall(way, 2 * LIMIT):
            assert await site.get() == "ok"
            assert 0 < site.accepted() <= LIMIT
            site.release.set()
            assert await waiting == "ok"


@in_each_of(["silent", "half a head", "half a body", "never reads", "half a handshake"])
async def test_a_stalled_connection_is_dropped_though_there_is_room(site, way, monkeypatch):
    monkeypatch.setattr(acceptor, "STALL_SECONDS", 0.5)
    async with running(site.listener.serve(site)), site.stall(way, 3):
        await until(site.accepted)
        await until(lambda: not site.accepted())


@plain_and_tls
async def test_a_body_that_trickles_in_is_dropped_too(site, monkeypatch):
    monkeypatch.setattr(acceptor, "STALL_SECONDS", 0.3)
    async with running(site.listener.serve(site)):
        reader, writer = await asyncio.open_connection(*site.listener.address, ssl=site.trust)
        writer.write(WAYS["half a body"])
        for _ in range(90):
            if reader.at_eof() or reader.exception():
                break
            writer.write(b" ")
            await asyncio.sleep(0.1)
        else:
            pytest.fail("it was never dropped")
        writer.close()


@plain_and_tls
async def test_idle_connections_streams_and_slow_answers_are_no_stalls(site, monkeypatch):
    monkeypatch.setattr(acceptor, "STALL_SECONDS", 0.5)
    async with running(site.listener.serve(site)):
        slow = asyncio.gather(site.get("/wait"), site.get("/stream"))
        reader, writer = await asyncio.open_connection(*site.listener.address, ssl=site.trust)
        for pause in (1.2, 0):
            writer.write(WAYS["idle"])
            await reader.readuntil(b"\r\n\r\nok")
            await asyncio.sleep(pause)
        writer.close()
        site.release.set()
        assert await slow == ["ok", "firstlast"]


@plain_and_tls
async def test_more_requests_than_there_is_room_for_wait_their_turn(site, monkeypatch):
    monkeypatch.setattr(acceptor, "GRACE_SECONDS", 5)  # the clients share this loop, and are slow
    async with running(site.listener.serve(site)):
        replies = asyncio.gather(*(site.get("/wait") for _ in range(2 * LIMIT)))
        await until(lambda: site.waiting == LIMIT)
        site.release.set()
        assert await replies == ["ok"] * 2 * LIMIT


@plain_and_tls
async def test_a_closed_connection_is_freed_without_the_cycle_collector(site):
    """The service freezes whatever lives for a second, so a cycle would stay."""
    gc.collect()
    gc.disable()
    try:
        async with running(site.listener.serve(site)):
            for sent, tls in [(WAYS["idle"], site.trust), (WAYS["half a body"], site.trust), (b"", None)]:
                async with stalled(site.port, 4, sent, tls):
                    await site.get()
            await until(lambda: sum(type(each) is Connection for each in gc.get_objects()) <= 1)
    finally:
        gc.enable()
