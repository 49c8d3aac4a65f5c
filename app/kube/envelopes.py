"""Lists and watch events, with their objects left unparsed for whoever knows which fields matter."""

from collections.abc import Callable
from typing import TypeVar

from msgspec import DecodeError, Raw, Struct, json

from app.kube.client import ApiError, Json
from app.model.odd_json import leniently

T = TypeVar("T")


class ListPage(Struct, gc=False):
    metadata: Json
    items: list[Raw] | None = None


class WatchEvent(Struct, gc=False):
    type: str
    object: Raw


class Identity(Struct, gc=False, rename="camel"):
    uid: str = ""
    namespace: str = ""
    name: str = ""
    resource_version: str = ""

    @property
    def full_name(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name


class _Object(Struct, gc=False):
    metadata: Identity


def _reader(kind: type[T]) -> Callable[[bytes | Raw], T]:
    decoder = json.Decoder(kind)

    def read(encoded: bytes | Raw) -> T:
        try:
            return leniently(decoder.decode, encoded)
        except (DecodeError, RecursionError) as error:
            raise ApiError(f"the API server's reply cannot be read: {error}") from error

    return read


read_page, read_event, _read_object = _reader(ListPage), _reader(WatchEvent), _reader(_Object)


def identity_of(item: Raw) -> Identity:
    return _read_object(item).metadata
