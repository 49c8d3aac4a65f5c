"""A standby answers reads with the leader's view, so that a plain Service works.

Only the leader knows holds, reservations and why a pod waits. If it cannot be reached, the standby answers
by itself, and says that it is one.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from pathlib import Path

import aiohttp
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from starlette.responses import StreamingResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from yarl import URL

from app.web.http.listener import Address
from app.web.http.plumbing import header

log = logging.getLogger(__name__)

_SHARED = ("/usher/", "/ws/v1/", "/debug/fullstatedump")
_OWN = ("/ws/v1/metrics", "/ws/v1/scheduler/healthcheck", "/ws/v1/stack")  # these are about one replica
_RELAYED = "x-usher-relayed"  # so that two replicas that disagree on the leader cannot loop
_PASSED_ON = (b"accept", b"accept-encoding", b"authorization")
_FRAMING = (b"connection", b"transfer-encoding")
_CONNECT_SECONDS, _REPLY_SECONDS = 1.0, 5.0

FindLeader = Callable[[], Awaitable[tuple[str, int] | None]]


class Relay:
    def __init__(self, own: ASGIApp, find_leader: FindLeader, certificate: Path | None) -> None:
        """With TLS, the leader must show the same `certificate` as this replica."""
        self._own, self._find_leader, self._certificate = own, find_leader, certificate
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),  # the listener's limit holds
            timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS),
            auto_decompress=False,
            skip_auto_headers=["accept-encoding"],
        )
        self._failing = False

    async def close(self) -> None:
        await self._session.close()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        leader = await self._find_leader() if _is_shared(scope) else None
        reply = await self._ask(Address(*leader), scope) if leader else None
        if reply is None:
            await self._own(scope, receive, send)
            return
        async with reply:
            response = StreamingResponse(reply.content.iter_any(), reply.status)
            response.raw_headers = [
                (key.lower(), value) for key, value in reply.raw_headers if key.lower() not in _FRAMING
            ]
            await response(scope, receive, send)

    async def _ask(self, leader: Address, scope: Scope) -> aiohttp.ClientResponse | None:
        target = b"?".join(filter(None, (scope["raw_path"], scope["query_string"]))).decode("latin-1")
        url = URL(f"{'https' if self._certificate else 'http'}://{leader}{target}", encoded=True)
        headers = [
            (key.decode(), text.decode("latin-1")) for key, text in scope["headers"] if key in _PASSED_ON
        ]
        try:
            async with asyncio.timeout(_REPLY_SECONDS):
                reply = await self._session.get(
                    url, headers=[*headers, (_RELAYED, "1")], allow_redirects=False, ssl=self._trust()
                )
        except (aiohttp.ClientError, OSError, ValueError) as error:
            if not self._failing:
                log.warning("cannot reach the leader", extra={"address": str(leader), "problem": repr(error)})
            self._failing = True
            return None
        self._failing = False
        return reply

    def _trust(self) -> aiohttp.Fingerprint | bool:
        """A certificate names the Service, not a pod's address, so it is compared whole."""
        if self._certificate is None:
            return True
        own = x509.load_pem_x509_certificate(self._certificate.read_bytes())
        return aiohttp.Fingerprint(own.fingerprint(hashes.SHA256()))


def _is_shared(scope: Scope) -> bool:
    path = scope["path"]
    is_read = scope["method"] == "GET" and path.startswith(_SHARED) and path not in _OWN
    return is_read and not header(scope, _RELAYED.encode())
