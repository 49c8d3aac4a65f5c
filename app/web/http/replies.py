"""Replies of any size. An iterator inside a document is written as a list, an item at a time."""

from collections.abc import AsyncIterator, Callable, Collection, Iterable, Iterator
from typing import Any, TypeVar

import orjson
from fastapi import HTTPException
from fastapi.responses import Response, StreamingResponse
from typing_extensions import TypedDict

from app.model.quantity import MAX_AMOUNT
from app.model.resources import Resources
from app.web.http.pacing import Pacer

T = TypeVar("T")
Shown = TypeVar("Shown")

JSON = "application/json; charset=UTF-8"


class Error(TypedDict):
    status_code: int
    message: str
    description: str


def errors(*codes: int) -> dict[int | str, dict[str, Any]]:
    """For a route's OpenAPI description."""
    return {code: {"model": Error} for code in codes}


def error_reply(code: int, message: str) -> Response:
    body = Error(status_code=code, message=message, description=message)
    return Response(orjson.dumps(body), code, media_type=JSON)


def found(thing: T | None, kind: str) -> T:
    if thing is None:
        raise HTTPException(404, f"{kind} not found")
    return thing


def capped(amounts: Resources) -> dict[str, int]:
    """A sum of absurd requests may not fit the 64 bits that clients and orjson allow."""
    return {name: max(-MAX_AMOUNT, min(amount, MAX_AMOUNT)) for name, amount in amounts.items()}


def lazily(show: Callable[[T], Shown], items: Collection[T]) -> Iterable[Shown]:
    """Falsy when there are no items."""
    return map(show, list(items)) if items else ()


async def json_reply(pacer: Pacer, document: object) -> Response:
    return await paced_reply(pacer, _encode(document), JSON)


async def paced_reply(pacer: Pacer, parts: Iterable[bytes], media_type: str) -> Response:
    """What takes more than one slice is streamed, at the pace at which the client reads."""
    slices = pacer.slices(parts)
    first = b"".join(await anext(slices))
    second = await anext(slices, None)
    if second is None:
        return Response(first, media_type=media_type)

    async def body() -> AsyncIterator[bytes]:
        yield first + b"".join(second)
        async for taken in slices:
            yield b"".join(taken)

    return StreamingResponse(body(), media_type=media_type)


def _encode(value: object) -> Iterator[bytes]:
    if isinstance(value, Iterator):
        yield b"["
        for index, item in enumerate(value):
            if index:
                yield b","
            yield from _encode(item)
        yield b"]"
    elif type(value) is dict and (lazy := [key for key, item in value.items() if _is_lazy(item)]):
        plain = {key: item for key, item in value.items() if key not in lazy}
        yield orjson.dumps(plain)[:-1]
        for index, key in enumerate(lazy):
            yield (b"," if plain or index else b"") + orjson.dumps(key) + b":"
            yield from _encode(value[key])
        yield b"}"
    else:
        yield orjson.dumps(value)


def _is_lazy(value: object) -> bool:
    """An iterator, or a tree whose `children` are one."""
    return hasattr(value.get("children") if type(value) is dict else value, "__next__")
