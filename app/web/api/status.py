"""What the API listener can see of the running service. The service writes it; routes only read."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Protocol

from app.config.loading import Configuration
from app.core.engine import Engine
from app.core.views import Entry, Kind, Summary
from app.model.cluster import UnreadableKind
from app.web.http.pacing import Pacer, Recent
from app.web.observers.consumption import Consumption
from app.web.observers.counters import Counters
from app.web.observers.events import EventRing
from app.web.observers.history import History
from app.web.observers.usage_history import LAG, UsageHistory

_CALLING_SECONDS = 6  # between two refusals of a scheduler that keeps trying: our wait, and its backoff


class WatchStatus(Protocol):
    name: str
    synced: bool
    relists: int
    errors: int
    skipped: int  # objects that could not be used
    last_error: str

    @property
    def silent_for(self) -> float: ...
    @property
    def stale(self) -> bool: ...


class OptionalWatchStatus(Protocol):
    feature: str
    off: UnreadableKind | None

    @property
    def health(self) -> WatchStatus: ...


@dataclass(frozen=True, slots=True)
class Audit:
    finished: float  # Unix seconds
    drift: tuple[str, ...]  # the first few findings, all since repaired


@dataclass(slots=True)
class Status:
    engine: Engine
    configuration: Configuration  # the one in force
    configuration_problems: Sequence[str] = ()  # why the latest one was refused, until a good one follows
    restart_pending: bool = False  # a good one waits, as hot refresh is off
    reloads: int = 0
    refused_reloads: int = 0
    watches: Sequence[WatchStatus] = ()
    optional_watches: Sequence[OptionalWatchStatus] = ()
    leading: bool = False
    turned_scheduler_away: float = float("-inf")  # when it last called in vain, by the monotonic clock
    lost_sight_of_lease: Callable[[], bool] = lambda: False
    drift_count: int = 0  # since the start
    last_audit: Audit | None = None
    core_errors: int = 0  # events and work slices that raised
    dead_tasks: dict[str, str] = field(default_factory=dict)  # name -> cause

    clock: Callable[[], float] = time.time
    started: float = field(default_factory=time.time)
    stopping: bool = False
    pacer: Pacer = field(default_factory=Pacer)
    counters: Counters = field(default_factory=Counters)
    history: History = field(default_factory=History)
    streams: dict[object, tuple[str, float]] = field(default_factory=dict)  # each one's host and start
    consumption: Consumption = field(init=False)
    usage: UsageHistory = field(init=False)
    usage_lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    events: EventRing = field(init=False)
    summary: Recent[Summary] = field(init=False)

    def __post_init__(self) -> None:
        view = self.engine.view
        self.summary = Recent(self.pacer, lambda: view.summarise(self.clock()))
        self.consumption = Consumption(view)
        self.usage = UsageHistory(view, self.consumption)
        self.events = EventRing(lambda: self.configuration.settings)
        for queue in view.queues.values():  # the engine made these before anyone could listen
            self.events.note(Entry(view.now, Kind.QUEUE_ADDED, queue.path, detail=queue.dynamic))
        for observer in (self.counters, self.consumption, self.events):
            self.engine.listen(observer.note)

    @property
    def stale(self) -> bool:
        return any(watch.stale for watch in self.watches)

    @asynccontextmanager
    async def current_usage(self, lag: float = LAG) -> AsyncIterator[UsageHistory]:
        """The history, for one reader at a time. While the view is stale it stands still."""
        async with self.usage_lock:
            if not self.why_unready():
                await self.pacer.run(self.usage.advance(self.clock() - lag))
            yield self.usage

    def why_unready(self) -> str:
        """Empty when ready. A standby is ready too."""
        if reading := [watch.name for watch in self.watches if not watch.synced]:
            return f"still listing {', '.join(reading)}"
        if stale := [watch.name for watch in self.watches if watch.stale]:
            return f"the view of {', '.join(stale)} is stale"
        return "" if self.engine.ready else "still rebuilding the queues"

    def why_scheduler_should_yield(self) -> str:
        """It may be keeping the Lease from a replica that could act. One that calls surely holds it."""
        if self.lost_sight_of_lease():
            return "this replica was leading, and cannot read the Lease"
        if time.monotonic() - self.turned_scheduler_away > _CALLING_SECONDS:
            return ""
        cause = self.why_unready() or "it cannot confirm the Lease"
        return f"the scheduler calls, and this replica cannot act: {cause}"
