"""One collection kept current: a paged list, then a watch that resumes, and a new list after a 410.

A quiet watch and a stalled one look alike. So the server is asked to end each watch after `WATCH_SECONDS`,
and one that says nothing for `SILENCE_SECONDS` is stalled. Only data or a clean end counts as contact:
response headers can pass a proxy that then holds back everything else.
"""

import asyncio
import logging
import math
import time
from collections.abc import Container, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import aiohttp
from msgspec import Raw

from app.kube.client import CONNECT_SECONDS, ApiError, Pool, backoff, parse
from app.kube.envelopes import Identity, WatchEvent, identity_of, read_event, read_page

log = logging.getLogger(__name__)

WATCH_SECONDS = 10
SILENCE_SECONDS = 15.0
PAGE_SIZE = 250
PAGE_BYTES = 4 * 2**20  # a page is split in one go, and a tenant decides how large its objects are
_SHORT_SECONDS = 1
_BOOKMARK_SECONDS = 3  # the server sends a bookmark about 2 s before a watch ends
_LONG_LIST = 2500  # fewer objects are listed sooner than a bookmark is sure to come
_PAGE_SECONDS = 60.0
_PAGE_ATTEMPTS = 5
_SLICE = 25  # objects handled between two turns of the event loop
_CHUNK_BYTES = 64 * 1024
_MAX_BACKOFF = 2.0  # a stale view costs more than a spare request


class Mirror(Protocol):
    """Receives a collection's objects, unparsed."""

    def key(self, identity: Identity) -> str: ...
    def held(self) -> set[str]: ...
    def put(self, item: Raw) -> None: ...
    def remove(self, key: str) -> None: ...


@dataclass(slots=True)
class WatchHealth:
    name: str
    synced: bool = False  # its first list is in
    broken: bool = True  # events may be missing: it failed, and has not caught up since
    last_contact: float = 0.0  # by the monotonic clock
    relists: int = 0
    errors: int = 0
    skipped: int = 0  # objects that could not be used
    last_error: str = ""

    @property
    def silent_for(self) -> float:
        return time.monotonic() - self.last_contact

    @property
    def stale(self) -> bool:
        return self.broken or self.silent_for > SILENCE_SECONDS


class _Target(NamedTuple):
    """What a watch must reach to have caught up."""

    asked_at: float
    version: float
    seconds: int  # how long a watch may try. Only a long list is worth the wait for a bookmark


class Watch:
    def __init__(
        self, pool: Pool, name: str, path: str, mirror: Mirror, query: Mapping[str, str] | None = None
    ) -> None:
        self.health = WatchHealth(name)
        self.listed = asyncio.Event()
        self._pool = pool
        self._path = path
        self._mirror = mirror
        self._query = query or {}
        self._version = ""  # where to resume; empty when a list is due
        self._page_size = PAGE_SIZE
        self._failures = 0
        self._targets: list[_Target] = []  # one for each caller of `catch_up`
        self._patience: asyncio.Timeout | None = None  # of the watch that is open, to end it early
        self._listed_at = float("-inf")  # when the last complete list began

    async def catch_up(self) -> None:
        """Returns once every change made before this call has been passed on. Raises `ApiError`.

        The proof is an event or a bookmark at the store's present version, or else a new list. Silence
        proves nothing, even from a watch that ends cleanly: the server's watch cache may be behind.
        """
        asked_at, seen = time.monotonic(), int(self._version or 0)
        metadata = (await self._pool.get(self._path, {**self._query, "limit": "1"}))["metadata"]
        present = int(metadata["resourceVersion"])
        target = _Target(
            asked_at,
            present if present >= seen else math.inf,  # after a restore of etcd, versions do not compare
            _SHORT_SECONDS if metadata.get("remainingItemCount", 0) < _LONG_LIST else _BOOKMARK_SECONDS,
        )
        self._targets.append(target)
        try:
            if not self._has_reached(target) and self._patience and not self._patience.expired():
                self._patience.reschedule(0)
            while not self._has_reached(target):  # noqa: ASYNC110
                await asyncio.sleep(0.02)
        finally:
            self._targets.remove(target)

    def _has_reached(self, target: _Target) -> bool:
        return int(self._version or 0) >= target.version or self._listed_at > target.asked_at

    async def run(self, ends_on: Container[int] = ()) -> None:
        """Raises `ApiError` for a status in `ends_on`, and outlasts any other."""
        while True:
            try:
                await (self._follow_until_hurried() if self._version else self._list())
            except ApiError as error:
                self.health.broken = True
                if error.status in ends_on:
                    raise
                if error.status == 410:
                    self._version = ""
                await self._pause_after(error)

    async def _list(self) -> None:
        # Taken first: whatever arrives by another route meanwhile may be newer than this list.
        missing, started = self._mirror.held(), time.monotonic()
        upcoming: asyncio.Task[bytes] | None = asyncio.create_task(self._page(""))
        try:
            while upcoming:
                page = read_page(await upcoming)
                version, token = page.metadata["resourceVersion"], page.metadata.get("continue")
                upcoming = asyncio.create_task(self._page(token)) if token else None
                for index, item in enumerate(page.items or ()):
                    if index % _SLICE == 0:
                        await asyncio.sleep(0)
                    if missing:
                        missing.discard(self._mirror.key(identity_of(item)))
                    self._put(item)
        finally:
            if upcoming:
                upcoming.cancel()
        for index, key in enumerate(missing):
            if index % _SLICE == 0:
                await asyncio.sleep(0)
            self._mirror.remove(key)
        self._version, self._listed_at = version, started
        self.health.relists += self.health.synced
        self.health.synced = True
        self._note_contact()
        self.listed.set()

    async def _page(self, token: str) -> bytes:
        """One page, tried a few times so that a hiccup does not waste the hundreds before it."""
        for _ in range(_PAGE_ATTEMPTS - 1):
            try:
                return await self._small_page(token)
            except ApiError as error:
                if not error.transient:
                    raise
                await self._pause_after(error)
        return await self._small_page(token)

    async def _small_page(self, token: str) -> bytes:
        """One that is too long is dropped unparsed, and fewer objects are asked for while they are large."""
        while True:
            size = self._page_size
            query = {**self._query, "limit": str(size), **({"continue": token} if token else {})}
            most = PAGE_BYTES if size > 1 else math.inf
            if (body := await self._pool.get_at_most(self._path, query, _PAGE_SECONDS, most)) is not None:
                if len(body) < PAGE_BYTES // 3:
                    self._page_size = min(PAGE_SIZE, 2 * size)
                return body
            self._page_size = max(1, size // 4)

    async def _follow_until_hurried(self) -> None:
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(None) as self._patience:
                    await self._follow()
        finally:
            self._patience = None

    async def _follow(self) -> None:
        targets = [target for target in self._targets if not self._has_reached(target)]
        # After a failure a short watch ends soon, which shows that a quiet collection is in reach again.
        usual = _SHORT_SECONDS if self.health.broken else WATCH_SECONDS
        seconds = max((target.seconds for target in targets), default=usual)
        query = {
            **self._query,
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._version,
            "timeoutSeconds": str(seconds),
        }
        patience = seconds + SILENCE_SECONDS - WATCH_SECONDS
        timeout = aiohttp.ClientTimeout(connect=CONNECT_SECONDS, sock_read=patience)
        started, version = time.monotonic(), self._version
        async with self._pool.open("GET", self._path, None, query, timeout) as stream:
            partial = b""
            while chunk := await stream.read(_CHUNK_BYTES):
                *lines, partial = (partial + chunk).split(b"\n")
                for line in filter(None, lines):
                    self._handle(read_event(line))
                await asyncio.sleep(0)  # a read from a full buffer does not yield
        if partial or (self._version == version and time.monotonic() - started < seconds / 2):
            raise ApiError("the watch ended early")
        if targets and self._version == version:
            self._version = ""  # it came no nearer, so only a list can tell
        self._note_contact()

    def _handle(self, event: WatchEvent) -> None:
        if event.type == "ERROR":
            status = parse(event.object)
            retry_after = (status.get("details") or {}).get("retryAfterSeconds", 0)
            raise ApiError(status.get("message", "the watch failed"), status.get("code", 0), retry_after)
        identity = identity_of(event.object)
        if event.type == "DELETED":
            self._mirror.remove(self._mirror.key(identity))
        elif event.type != "BOOKMARK":
            self._put(event.object)
        self._version = identity.resource_version
        self._note_contact()

    def _put(self, item: Raw) -> None:
        try:
            self._mirror.put(item)
        except Exception as error:  # one odd object must not hide all the others
            self.health.skipped += 1
            about = {"watch": self.health.name, "object": identity_of(item).full_name, "problem": repr(error)}
            log.error("skipped an object", extra=about)

    def _note_contact(self) -> None:
        self.health.last_contact = time.monotonic()
        self.health.broken = False
        self._failures = 0

    async def _pause_after(self, error: ApiError) -> None:
        self.health.errors += 1
        self.health.last_error = str(error)
        if not self._failures:
            log.warning("a watch was interrupted", extra={"watch": self.health.name, "problem": str(error)})
        self._failures += 1
        await asyncio.sleep(backoff(self._failures, error, _MAX_BACKOFF))
