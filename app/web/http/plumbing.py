"""Reading and answering a request at the ASGI level."""

import orjson
from starlette.types import Receive, Scope, Send


class Rejected(Exception):
    def __init__(self, problem: str, status: int = 400) -> None:
        super().__init__(problem)
        self.status = status


def header(scope: Scope, name: bytes) -> bytes:
    return next((value for key, value in scope["headers"] if key == name), b"")


async def read_body(scope: Scope, receive: Receive, limit: int) -> bytes:
    """The whole body. One that is declared too large is refused unread."""
    declared, received = int(header(scope, b"content-length") or 0), 0
    chunks: list[bytes] = []
    while max(declared, received) <= limit:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise Rejected("the request was cut short")
        chunks.append(message.get("body", b""))
        received += len(chunks[-1])
        if not message.get("more_body") and received <= limit:
            return b"".join(chunks)
    raise Rejected(f"the request is larger than the limit of {limit:,} bytes", 413)


async def send_json(send: Send, status: int, document: object) -> None:
    await send_encoded(send, status, orjson.dumps(document))


async def send_encoded(send: Send, status: int, body: bytes) -> None:
    described = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": status, "headers": described})
    await send({"type": "http.response.body", "body": body})
