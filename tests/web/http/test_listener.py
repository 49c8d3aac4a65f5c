import asyncio
import ssl

import httpx
import pytest
from starlette.responses import Response

from app.sandbox.credentials import write_certificate
from app.web.http import listener as listening
from app.web.http.listener import Address, Listener, ListenError, server_tls
from app.web.http.protocol import MAX_HEAD_BYTES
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
