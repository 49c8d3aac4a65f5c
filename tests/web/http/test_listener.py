import asyncio
import ssl
from unittest.mock import Mock

import httpx
import pytest
from starlette.responses import Response

from app.sandbox.credentials import write_certificate
from app.web.http import listener as listening
from app.web.http.listener import Address, Listener, ListenError, server_tls
from app.web.http.protocol import MAX_HEAD_BYTES, Connection
from tests.fakes import running


@pytest.mark.parametrize(
    ("text", "loopback"),
    [
        ("127.0.0.1:1", True),
        ("localhost:1", True),
        ("[::1]:1", True),
        (":1", False),
        ("[::]:1", False),
        ("127.0.0.1.example:1", False),
    ],
)
def test_which_addresses_are_loopback(text, loopback):
    assert Address.parse(text).is_loopback is loopback


@pytest.mark.parametrize(
    "text", ["", "9080", "localhost", "localhost:http", "localhost:65536", "localhost:-1"]
)
def test_what_is_no_address(text):
    with pytest.raises(ListenError, match="HOST:PORT"):
        Address.parse(text)


@pytest.mark.anyio
async def test_renewed_certificates_are_used_and_broken_ones_are_not(tmp_path, monkeypatch):
    server, caller = ((tmp_path / f"{name}.crt", tmp_path / f"{name}.key") for name in ("server", "caller"))

    def renew():
        write_certificate(*server)
        write_certificate(*caller)
        trust = ssl.create_default_context(cafile=server[0])
        trust.load_cert_chain(*caller)
        return trust

    async def gets_in(trust):
        async with httpx.AsyncClient(verify=trust, trust_env=False, timeout=30) as http:
            try:
                return (await http.get(f"https://{listener.address}")).is_success
            except httpx.TransportError:
                return False

    monkeypatch.setattr(listening, "TLS_RELOAD_SECONDS", 0)
    old = renew()
    listener = Listener(Address("127.0.0.1", 0), server_tls(*server, client_ca=caller[0]))
    async with running(listener.serve(Response())):
        assert await gets_in(old)
        new = renew()
        old.load_verify_locations(server[0])
        assert await gets_in(new)
        assert not await gets_in(old)
        assert not await gets_in(ssl.create_default_context(cafile=server[0]))
        server[1].write_text("half written")
        assert await gets_in(new)


@pytest.mark.anyio
async def test_a_head_that_never_ends_is_refused():
    listener = Listener(Address("127.0.0.1", 0))
    async with running(listener.serve(Response())):
        reader, writer = await asyncio.open_connection(*listener.address)
        writer.write(b"GET / HTTP/1.1\r\nHost: x\r\nLong: " + b"x" * MAX_HEAD_BYTES)
        assert (await asyncio.wait_for(reader.readline(), 20)).startswith(b"HTTP/1.1 400")
        writer.close()


@pytest.mark.anyio
async def test_a_reply_is_one_write_and_a_slow_body_does_not_hold_back_its_head(monkeypatch):
    writes, body_is_due, made = [], asyncio.Event(), Connection.connection_made

    def record_writes(connection, transport):
        made(connection, transport)
        connection.transport = Mock(wraps=transport)
        writes.append(connection.transport.write)

    async def app(scope, receive, send):
        await send({"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"2")]})
        if scope["path"] == "/slow":
            await body_is_due.wait()
        await send({"type": "http.response.body", "body": b"ok"})

    monkeypatch.setattr(Connection, "connection_made", record_writes)
    listener = Listener(Address("127.0.0.1", 0))
    async with running(listener.serve(app)):
        reader, writer = await asyncio.open_connection(*listener.address)
        writer.write(b"GET / HTTP/1.1\r\nHost: x\r\n\r\n")
        await reader.readuntil(b"\r\n\r\nok")
        assert writes[0].call_count == 1
        writer.write(b"GET /slow HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n")
        assert (await reader.readuntil(b"\r\n\r\n")).startswith(b"HTTP/1.1 200")
        body_is_due.set()
        assert await reader.read() == b"ok"
        writer.close()


@pytest.mark.anyio
@pytest.mark.parametrize(
    "headers", [b"Connection: close", b"Connection: upgrade, close\r\nUpgrade: websocket"]
)
async def test_a_reply_with_no_body_is_sent_before_the_connection_closes(headers):
    listener = Listener(Address("127.0.0.1", 0))
    async with running(listener.serve(Response(b"unsent"))):
        reader, writer = await asyncio.open_connection(*listener.address)
        writer.write(b"HEAD / HTTP/1.1\r\nHost: x\r\n%b\r\n\r\n" % headers)
        reply = await reader.read()
        assert reply.startswith(b"HTTP/1.1 200") and reply.endswith(b"\r\n\r\n")
        writer.close()
