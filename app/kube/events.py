"""Kubernetes events: best effort, deduplicated, rate-limited and bounded.

Each reason has its own queue and the queues take turns, so a backlog's thousands of "waiting" events never
delay a preemption's or a warning.
"""

import asyncio
import logging
import time
import uuid
from collections import OrderedDict
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from cachetools import LRUCache

from app.kube.client import ApiError, NotLeading, Pool, backoff

log = logging.getLogger(__name__)

WORKERS = 4
EVENTS_PER_SECOND = 50
QUEUE_LIMIT = 10_000  # for each reason; past it the oldest is dropped
MESSAGE_BYTES = 1024  # the API's limit on a note
_REMEMBERED = 4096
_ATTEMPTS = 3


class ObjectReference(NamedTuple):
    kind: str
    namespace: str
    name: str
    uid: str = ""


class Event(NamedTuple):
    subject: ObjectReference
    reason: str
    message: str
    warning: bool = False


@dataclass(slots=True)
class _Series:
    name: str
    count: int = 0


class EventRecorder:
    def __init__(self, pool: Pool, instance: str) -> None:
        self.dropped = 0
        self._pool = pool
        self._instance = instance
        # Of the events that wait for one subject and reason, only the latest is kept, with its count.
        self._queues: dict[tuple[str, bool], OrderedDict[ObjectReference, tuple[Event, int]]] = {}
        self._written: LRUCache[Event, _Series] = LRUCache(_REMEMBERED)
        self._arrived = asyncio.Event()
        self._next_turn = 0.0

    def record(self, event: Event) -> None:
        queue = self._queues.setdefault((event.reason, event.warning), OrderedDict())
        waiting, times = queue.get(event.subject, (event, 0))
        queue[event.subject] = (event, times + 1 if waiting == event else 1)
        if len(queue) > QUEUE_LIMIT:
            queue.popitem(last=False)
            self.dropped += 1
        self._arrived.set()

    def abandon(self) -> None:
        self._queues.clear()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as workers:
            for _ in range(WORKERS):
                workers.create_task(self._work())

    async def _work(self) -> None:
        while True:
            now = time.monotonic()
            if not self._queues:
                self._arrived.clear()
                await self._arrived.wait()
            elif now < self._next_turn:
                await asyncio.sleep(max(self._next_turn - now, 0.002))
            else:
                self._next_turn = max(self._next_turn, now - 1) + 1 / EVENTS_PER_SECOND  # a second's burst
                await self._deliver(*self._take())

    def _take(self) -> tuple[Event, int]:
        key = next(iter(self._queues))
        queue = self._queues.pop(key)
        _, taken = queue.popitem(last=False)
        if queue:
            self._queues[key] = queue
        return taken

    async def _deliver(self, event: Event, times: int) -> None:
        # Named before anything is sent, so that neither a retry nor a quick repeat makes a second object.
        name = f"{event.subject.name[:230].rstrip('.-')}.{uuid.uuid4().hex[:16]}"
        series = self._written.setdefault(event, _Series(name))
        is_repeat = series.count > 0
        series.count += times
        for attempt in range(1, _ATTEMPTS + 1):
            try:
                await self._write(event, series, is_repeat)
                return
            except NotLeading:
                return
            except ApiError as error:
                if not error.transient or attempt == _ATTEMPTS:
                    self.dropped += 1
                    log.warning("dropped an event", extra={"reason": event.reason, "problem": str(error)})
                    return
                await asyncio.sleep(backoff(attempt, error))

    async def _write(self, event: Event, series: _Series, is_repeat: bool) -> None:
        first, otherwise = (self._bump, self._create) if is_repeat else (self._create, self._bump)
        try:
            await first(event, series)
        except ApiError as error:
            if error.status != (404 if is_repeat else 409):  # events expire, after an hour by default
                raise
            await otherwise(event, series)

    async def _bump(self, event: Event, series: _Series) -> None:
        patch = {"count": series.count, "lastTimestamp": _timestamp()}
        await self._pool.send("PATCH", f"{_path(event)}/{series.name}", patch)

    async def _create(self, event: Event, series: _Series) -> None:
        body = {
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": series.name},
            "involvedObject": {"apiVersion": "v1", **event.subject._asdict()},
            "type": "Warning" if event.warning else "Normal",
            "reason": event.reason,
            "message": _shorten(event.message),
            "source": {"component": "usher"},
            "reportingComponent": "usher",
            "reportingInstance": self._instance,
            "firstTimestamp": _timestamp(),
            "lastTimestamp": _timestamp(),
            "count": series.count,
        }
        await self._pool.send("POST", _path(event), body)


def _path(event: Event) -> str:
    return f"/api/v1/namespaces/{event.subject.namespace}/events"


def _timestamp() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _shorten(message: str) -> str:
    encoded = message.encode(errors="replace")
    if len(encoded) > MESSAGE_BYTES:
        encoded = encoded[: MESSAGE_BYTES - 3] + b"..."
    return encoded.decode(errors="ignore")
