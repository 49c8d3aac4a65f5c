"""Clients that connect and then keep the server waiting, each in its own way."""

import asyncio
import socket
from contextlib import asynccontextmanager, suppress

from app.web.http.acceptor import raise_file_limit


def ways_to_stall(post, small, large):
    """What each kind of client sends, given a path that reads a body and two that give replies."""
    return {
        "silent": b"",
        "half a head": b"GET / HTTP/1.1\r\nHost:",
        "half a body": b"POST %b HTTP/1.1\r\nHost: x\r\nContent-Length: 99\r\n\r\n{" % post,
        "idle": b"GET %b HTTP/1.1\r\nHost: x\r\n\r\n" % small,
        "never reads": b"GET %b HTTP/1.1\r\nHost: x\r\n\r\n" % large,
    }


HALF_A_HANDSHAKE = b"\x16\x03\x01\x02\x00\x01"


@asynccontextmanager
async def stalled(port, count, sent, tls=None):
    """`count` loopback connections, each of which sends `sent` and reads nothing."""
    raise_file_limit()
    writers = []

    async def stall():
        client = socket.socket()
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        client.setblocking(False)
        await asyncio.get_running_loop().sock_connect(client, ("127.0.0.1", port))
        with suppress(ConnectionError):  # dropped already, for one that came after
            _, writer = await asyncio.open_connection(
                sock=client, ssl=tls, server_hostname=tls and "localhost"
            )
            writers.append(writer)
            writer.transport.pause_reading()
            writer.write(sent)

    try:
        for start in range(0, count, 20):
            await asyncio.gather(*(stall() for _ in range(min(20, count - start))))
        yield
    finally:
        for writer in writers:
            writer.transport.abort()
