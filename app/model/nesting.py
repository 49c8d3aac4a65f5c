"""The API server stores JSON that is nested 10,000 deep, and Python's parsers give up at about 1,000.

Any tenant can write that, in a pod's `managedFields` for one, which would make a whole watch unreadable.
"""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
import orjson
from msgspec import Raw

KEPT_LEVELS = 100  # no field that Usher reads lies as deep

T = TypeVar("T")


def at_any_depth(decode: Callable[[memoryview], T], encoded: bytes | Raw) -> T:
    try:
        return decode(memoryview(encoded))
    except (RecursionError, orjson.JSONDecodeError) as error:
        if not isinstance(error, RecursionError) and "limit exceeded" not in error.msg:
            raise
    return decode(memoryview(shallow(bytes(encoded))))


def shallow(encoded: bytes) -> bytes:
    """With the objects and arrays of the last kept level emptied."""
    plain = np.frombuffer(encoded.replace(b"\\\\", b"..").replace(b'\\"', b".."), np.uint8)
    unquoted = ~np.logical_xor.accumulate(plain == ord('"'))
    opens = unquoted & ((plain == ord("{")) | (plain == ord("[")))
    closes = unquoted & ((plain == ord("}")) | (plain == ord("]")))
    around = (opens.astype(np.int8) - closes).cumsum(dtype=np.int32)
    around -= opens  # a bracket counts as outside what it encloses
    return bytes(np.frombuffer(encoded, np.uint8)[around < KEPT_LEVELS])
