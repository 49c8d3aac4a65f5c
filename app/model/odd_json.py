"""The API server passes on JSON that Python's parsers refuse: broken Unicode, and up to 10,000 levels.

Any tenant can write it, in `managedFields` or a device claim's parameters. Usher reads neither, but the list
or the watch that carries one such object would be unreadable.
"""

import re
from collections.abc import Callable
from typing import TypeVar

import msgspec
import numpy as np

KEPT_LEVELS = 100  # no field that Usher reads lies as deep
_MOST_BYTES = 32 * 2**20  # above any page or pair of objects
_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F][0-9a-fA-F]{2}")  # Go writes none in the fields that it knows

T = TypeVar("T")


def leniently(decode: Callable[[memoryview], T], encoded: bytes | msgspec.Raw) -> T:
    try:
        return decode(memoryview(encoded))
    except (RecursionError, ValueError, msgspec.DecodeError):
        if len(encoded) > _MOST_BYTES:
            raise
    return decode(memoryview(tamed(bytes(encoded))))


def tamed(encoded: bytes) -> bytes:
    """Without broken characters, and with the objects and arrays of the last kept level emptied."""
    valid = encoded.decode(errors="ignore").encode()
    # Two bytes that UTF-8 never uses stand in for the escapes that could be mistaken.
    masked = valid.replace(b"\\\\", b"\xfe").replace(b'\\"', b"\xff")
    return _shallow(_SURROGATE.sub(b"", masked)).replace(b"\xfe", b"\\\\").replace(b"\xff", b'\\"')


def _shallow(masked: bytes) -> bytes:
    text = np.frombuffer(masked, np.uint8)
    unquoted = ~np.logical_xor.accumulate(text == ord('"'))
    opens = unquoted & ((text == ord("{")) | (text == ord("[")))
    closes = unquoted & ((text == ord("}")) | (text == ord("]")))
    around = (opens.astype(np.int8) - closes).cumsum(dtype=np.int32)
    around -= opens  # a bracket counts as outside what it encloses
    return bytes(text[around < KEPT_LEVELS])
