"""Typed reads of JSON fields. As in Go, a field that is absent or null has its type's empty value."""

import reprlib
from datetime import datetime
from functools import lru_cache
from typing import Any

Json = dict[str, Any]

_INT64 = range(-(2**63), 2**63)


class DecodeError(ValueError):
    """An object does not have the shape that Kubernetes gives it."""


def wrong_type(key: str, expected: str, value: object) -> DecodeError:
    return DecodeError(f"{key} must be {expected}, not {reprlib.repr(value)[:80]}")


def whole_object(value: object, kind: str) -> Json:
    if type(value) is dict:
        return value
    raise wrong_type(kind, "an object", value)


def parts_of(value: object, kind: str) -> tuple[Json, Json, Json]:
    """An object's metadata, spec and status."""
    whole = whole_object(value, kind)
    return child(whole, "metadata"), child(whole, "spec"), child(whole, "status")


def child(parent: Json, key: str) -> Json:
    value = parent.get(key)
    if type(value) is dict:
        return value
    if value is None:
        return {}
    raise wrong_type(key, "an object", value)


def children(parent: Json, key: str) -> list[Json]:
    value = parent.get(key)
    if value is None:
        return []
    if type(value) is list:
        for item in value:  # a plain loop: `all` would cost as much again
            if type(item) is not dict:
                break
        else:
            return value
    raise wrong_type(key, "a list of objects", value)


def text(parent: Json, key: str) -> str:
    value = parent.get(key)
    if type(value) is str:
        return value
    if value is None:
        return ""
    raise wrong_type(key, "a string", value)


def texts(parent: Json, key: str) -> tuple[str, ...]:
    value = parent.get(key)
    if value is None:
        return ()
    if type(value) is list and all(type(item) is str for item in value):
        return tuple(value)
    raise wrong_type(key, "a list of strings", value)


def text_map(parent: Json, key: str) -> dict[str, str]:
    values = child(parent, key)
    if all(type(value) is str for value in values.values()):
        return values
    raise wrong_type(key, "a map of strings", values)


def integer(parent: Json, key: str) -> int:
    value = parent.get(key)
    if value is None:
        return 0
    if type(value) is int and value in _INT64:
        return value
    raise wrong_type(key, "an integer", value)


def flag(parent: Json, key: str) -> bool:
    value = parent.get(key)
    if value is None or type(value) is bool:
        return bool(value)
    raise wrong_type(key, "true or false", value)


def timestamp(parent: Json, key: str) -> float | None:
    return seconds(text(parent, key), key)


@lru_cache(maxsize=256)  # the pods of one workload come in the same few seconds
def seconds(written: str | None, key: str) -> float | None:
    """A timestamp in Unix seconds."""
    if not written:
        return None
    try:
        moment = datetime.fromisoformat(written)
    except ValueError:
        raise wrong_type(key, "an RFC 3339 time", written) from None
    if moment.tzinfo is None:
        raise wrong_type(key, "an RFC 3339 time", written)
    return moment.timestamp()


def annotations_of(metadata: Json) -> dict[str, str]:
    return texts_only(metadata.get("annotations"))


def texts_only(annotations: object) -> dict[str, str]:
    """Those that hold text. An empty one counts as absent."""
    if type(annotations) is not dict:
        return {}
    return {key: value for key, value in annotations.items() if value and type(value) is str}
