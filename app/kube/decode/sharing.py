"""Pods come in few shapes, so each distinct part is decoded once and its result shared.

The caches are bounded in bytes and not in entries, because a tenant decides how large a part is.
"""

import functools
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, cast

import orjson

from app.kube.decode.fields import DecodeError, text_map

CACHE_BYTES = 2 * 2**20
_ENTRY_BYTES = 256
_MAX_LABEL_VALUE = 63

Decoder = TypeVar("Decoder", bound=Callable[..., Any])


def shared(decode: Decoder) -> Decoder:
    """Remember results by the JSON of the positional arguments. A full cache starts afresh."""
    results: dict[bytes, Any] = {}
    size = 0

    @functools.wraps(decode)
    def lookup(*parts: Any) -> Any:
        nonlocal size
        try:
            key = orjson.dumps(parts)
        except orjson.JSONEncodeError as error:
            raise DecodeError(f"a field is nested too deeply or is not plain JSON ({error})") from None
        if key in results:
            return results[key]
        result = decode(*parts)
        if size > CACHE_BYTES:
            results.clear()
            size = 0
        size += len(key) + _ENTRY_BYTES
        results[bytes(memoryview(key))] = result  # a copy, without the spare room of orjson's buffer
        return result

    return cast(Decoder, lookup)


@shared
def shared_labels(labels: object) -> Mapping[str, str]:
    return {
        _shared_text(key): _shared_text(value) if len(value) <= _MAX_LABEL_VALUE else value
        for key, value in text_map({"labels": labels}, "labels").items()
    }


# Not `sys.intern`: labels are often unique, and Python 3.12 never frees an interned string.
@functools.lru_cache(maxsize=16_384)
def _shared_text(text: str) -> str:
    return text
