"""Takes a listener's connections and hands them to uvicorn, so that no client can keep another out.

uvicorn times out only a connection that is idle after a reply, and does not see one until its TLS handshake
is over. At its own limit it refuses the newcomer, which may be a probe. Here the one that has kept Usher
waiting longest makes room.
"""

import asyncio
import logging
import resource
import socket
import ssl
import time
from collections.abc import Callable
from contextlib import suppress
from enum import Enum
from heapq import nsmallest
from operator import attrgetter

from app.web.http.protocol import Connection

log = logging.getLogger(__name__)

MAX_FILES = 32768
STALL_SECONDS = 30.0
GRACE_SECONDS = 0.25  # to get a request in, before a full listener may drop the connection
_RETRY_SECONDS = 0.01
_WARN_SECONDS = 60


class FileShare(Enum):
    """The part of the process's open files that a listener may take. The last eighth is for Usher's calls."""

    EXTENDER = 1 / 2  # a gang's binds wait for each other, each on a connection of its own
    API = 1 / 4
    ADMISSION = 1 / 8

    @property
    def connections(self) -> int:
        return int(self.value * min(MAX_FILES, resource.getrlimit(resource.RLIMIT_NOFILE)[0]))


def raise_file_limit() -> None:
    """Allow the process the open files that full listeners need, as far as the hard limit does."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, MAX_FILES)), hard))


class Acceptor:
    def __init__(
        self,
        listening: socket.socket,
        tls: ssl.SSLContext | None,
        connect: Callable[[], Connection],
        share: FileShare,
    ) -> None:
        listening.setblocking(False)
        self._listening = listening
        self._tls = tls
        self._connect = connect
        self._share = share
        self._warn_at = 0.0
        self._open: dict[Connection, asyncio.Task[None]] = {}  # cancelling the task drops the connection

    async def accept(self) -> None:
        """Run until cancelled. While there is no room, newcomers wait in the kernel's backlog."""
        while True:
            while len(self._open) >= self._share.connections:
                self._make_room()
                await asyncio.sleep(_RETRY_SECONDS)
            try:
                client = await self._next_client()
            except OSError as error:
                log.warning("cannot accept a connection", extra={"problem": str(error)})
                await asyncio.sleep(GRACE_SECONDS)
            else:
                connection = self._connect()
                self._open[connection] = asyncio.create_task(self._keep(client, connection))

    async def drop_stalled(self) -> None:
        """Run until cancelled."""
        while True:
            await asyncio.sleep(STALL_SECONDS / 10)
            deadline = time.monotonic() - STALL_SECONDS
            for connection, task in self._open.items():
                if connection.progressed_at < deadline and connection.awaits_client:
                    task.cancel()

    async def drop_all(self) -> None:
        for task in self._open.values():
            task.cancel()
        await asyncio.gather(*self._open.values(), return_exceptions=True)

    def _make_room(self) -> None:
        """Drop up to an eighth, those longest without progress. A request that is being answered stays."""
        now = time.monotonic()
        if now >= self._warn_at:
            self._warn_at = now + _WARN_SECONDS
            about = {"listener": self._share.name.lower(), "connections": len(self._open)}
            log.warning("a listener is full", extra=about)
        deadline = now - GRACE_SECONDS
        spare = (each for each in self._open if each.progressed_at < deadline and not each.awaits_reply)
        for connection in nsmallest(len(self._open) // 8 + 1, spare, key=attrgetter("progressed_at")):
            self._open[connection].cancel()

    async def _next_client(self) -> socket.socket:
        with suppress(BlockingIOError):  # a burst is taken in one turn of the loop
            return self._listening.accept()[0]
        return (await asyncio.get_running_loop().sock_accept(self._listening))[0]

    async def _keep(self, client: socket.socket, connection: Connection) -> None:
        try:
            with suppress(OSError):  # a failed handshake, or a client that has left
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                loop = asyncio.get_running_loop()
                await loop.connect_accepted_socket(lambda: connection, client, ssl=self._tls)
                await connection.lost.wait()
        finally:
            del self._open[connection]
            connection.drop()
