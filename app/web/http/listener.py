"""One HTTP listener. It takes its port when made, so that a busy one is reported before anything starts."""

import asyncio
import ipaddress
import logging
import socket
import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import uvicorn
from starlette.types import ASGIApp

from app.web.http.acceptor import Acceptor, FileShare
from app.web.http.protocol import Connection

log = logging.getLogger(__name__)

TLS_RELOAD_SECONDS = 60
# Longer than the 90 s for which Go keeps an idle connection, so that the client is the one to close it.
KEEP_ALIVE_SECONDS = 600
_BACKLOG = 4096  # a gang's binds all come at once
_PARTING_SECONDS = 1  # for replies that are on their way at a shutdown


class ListenError(Exception):
    pass


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Address":
        host, colon, port = text.rpartition(":")
        if not colon or not port.isdecimal() or int(port) > 65535:
            raise ListenError(f"{text!r} is not an address: write HOST:PORT")
        return cls(host.strip("[]") or "0.0.0.0", int(port))

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def server_tls(cert: Path, key: Path, client_ca: Path | None = None) -> ssl.SSLContext:
    """With `client_ca`, only callers with a certificate that it signed get in.

    Renewed files are picked up at a later handshake. Unusable ones leave the last good set in use.
    """
    current = first = _load_tls(cert, key, client_ca)
    loaded_at = time.monotonic()

    def choose_context(connection: ssl.SSLObject | ssl.SSLSocket, *_: object) -> None:
        nonlocal current, loaded_at
        if time.monotonic() - loaded_at >= TLS_RELOAD_SECONDS:
            loaded_at = time.monotonic()
            try:
                current = _load_tls(cert, key, client_ca)
            except ListenError as error:
                log.warning("keeping the old certificate", extra={"problem": str(error)})
        connection.context = current

    first.sni_callback = choose_context  # called whether or not the client names a server
    return first


def _load_tls(cert: Path, key: Path, client_ca: Path | None) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(cert, key, password="")  # never a prompt
    except OSError as error:
        raise ListenError(f"cannot use the certificate {cert} with the key {key}: {error}") from error
    if client_ca:
        context.verify_mode = ssl.CERT_REQUIRED
        try:
            context.load_verify_locations(client_ca)
        except OSError as error:
            raise ListenError(f"cannot use the client CA {client_ca}: {error}") from error
    return context


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # the service handles signals, for all listeners at once


class Listener:
    def __init__(
        self, address: Address, tls: ssl.SSLContext | None = None, share: FileShare = FileShare.API
    ) -> None:
        family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
        try:
            self._socket = socket.create_server(address, family=family, backlog=_BACKLOG)
        except OSError as error:
            cause = str(error.strerror).partition(" (while")[0]
            raise ListenError(f"cannot listen on {address}: {cause}") from error
        self.address = Address(address.host, self._socket.getsockname()[1])
        self._tls = tls
        self._share = share

    async def serve(self, app: ASGIApp) -> None:
        """Answer requests until cancelled."""
        config = uvicorn.Config(
            app,
            http=Connection,
            ws="none",
            lifespan="off",
            interface="asgi3",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            date_header=False,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_PARTING_SECONDS,
        )
        config.load()
        server = _Server(config)
        connect = partial(Connection, config, server.server_state, {})
        acceptor = Acceptor(self._socket, self._tls, connect, self._share)
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(server.serve(sockets=[]))  # the acceptor brings it the connections
                tasks.create_task(acceptor.accept())
                tasks.create_task(acceptor.drop_stalled())
        finally:
            self._socket.close()
            if server.started:
                await server.shutdown()
            await acceptor.drop_all()
