"""Where the configuration comes from: a file, or the two ConfigMaps. Parsing happens off the event loop."""

import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from msgspec import Raw

from app.config.loading import (
    CONFIGS_MAP,
    DEFAULTS_MAP,
    MAX_BYTES,
    ConfigError,
    Configuration,
    load_config_maps,
    load_document,
)
from app.kube.client import Json, Pool, parse
from app.kube.envelopes import Identity
from app.kube.events import ObjectReference
from app.kube.watch import Watch

POLL_SECONDS = 0.2
STEADY_POLLS = 3  # a file counts as written once it has stayed the same for so many


class Unusable(Exception):
    pass


class Source(Protocol):
    name: str
    subject: ObjectReference  # what events about it are attached to
    watches: Sequence[Watch]

    async def load(self) -> Configuration:
        """The configuration as it is now. Raises `Unusable`."""

    async def changed(self) -> None:
        """Returns once there is something other than what was last loaded."""


class FileSource:
    """Polled by content, so it makes no difference how the file is replaced."""

    def __init__(self, path: Path, subject: ObjectReference) -> None:
        self.name = str(path)
        self.subject = subject
        self.watches: Sequence[Watch] = ()
        self._path = path
        self._content: bytes | str | None = None  # a string says why the file could not be read

    async def load(self) -> Configuration:
        if self._content is None:
            self._content = await asyncio.to_thread(self._read)
        if isinstance(self._content, str):
            raise Unusable(self._content)
        try:
            return await asyncio.to_thread(load_document, self._content)
        except ConfigError as error:
            raise Unusable(str(error)) from error

    async def changed(self) -> None:
        candidate, steady = self._content, 0
        while candidate == self._content or steady < STEADY_POLLS:
            await asyncio.sleep(POLL_SECONDS)
            content = await asyncio.to_thread(self._read)
            candidate, steady = content, steady + 1 if content == candidate else 0
        self._content = candidate

    def _read(self) -> bytes | str:
        try:
            with self._path.open("rb") as file:
                return file.read(MAX_BYTES + 1)
        except OSError as error:
            return f"the file cannot be read: {error.strerror}"


class ConfigMapSource:
    def __init__(self, pool: Pool, namespace: str) -> None:
        self.name = f"the ConfigMaps {DEFAULTS_MAP} and {CONFIGS_MAP} in {namespace}"
        self.subject = ObjectReference("ConfigMap", namespace, CONFIGS_MAP)
        self._changed = asyncio.Event()
        self._maps = [_OneMap(self._changed), _OneMap(self._changed)]
        path = f"/api/v1/namespaces/{namespace}/configmaps"
        self.watches: Sequence[Watch] = [
            Watch(pool, name, path, mirror, {"fieldSelector": f"metadata.name={name}"})
            for name, mirror in zip((DEFAULTS_MAP, CONFIGS_MAP), self._maps, strict=True)
        ]

    @property
    def maps(self) -> list[Json | None]:
        """The defaults and the configs, as last seen."""
        return [mirror.item for mirror in self._maps]

    async def load(self) -> Configuration:
        for watch in self.watches:
            await watch.listed.wait()
        self._changed.clear()
        defaults, configs = self.maps
        if shown := configs or defaults:
            metadata = shown["metadata"]
            self.subject = self.subject._replace(name=metadata["name"], uid=metadata["uid"])
        try:
            return await asyncio.to_thread(load_config_maps, defaults, configs)
        except ConfigError as error:
            raise Unusable(str(error)) from error

    async def changed(self) -> None:
        await self._changed.wait()
        # `kubectl replace --force` deletes and then creates; the gap must not lift every quota.
        if any(mirror.was_deleted for mirror in self._maps):
            await asyncio.sleep(1)


class _OneMap:
    def __init__(self, changed: asyncio.Event) -> None:
        self.item: Json | None = None
        self.was_deleted = False
        self._changed = changed

    def key(self, identity: Identity) -> str:
        return identity.name

    def held(self) -> set[str]:
        return {self.item["metadata"]["name"]} if self.item else set()

    def put(self, item: Raw) -> None:
        new = parse(item)
        if self.item is None or any(new.get(part) != self.item.get(part) for part in ("data", "binaryData")):
            self._changed.set()
        self.item, self.was_deleted = new, False

    def remove(self, key: str) -> None:
        self.item, self.was_deleted = None, True
        self._changed.set()
