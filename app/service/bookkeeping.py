"""Keeps the usage history in its ConfigMap. Whatever goes wrong here, scheduling goes on."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress

from app.kube.client import ApiError
from app.kube.events import Event
from app.kube.inbox import Inbox
from app.kube.usage_map import StoredUsage, UsageMap
from app.web.api.status import Status
from app.web.observers.usage_format import MAX_FIGURES, VERSION, pack, unpack
from app.web.observers.usage_history import LAG, SaveProblem

log = logging.getLogger(__name__)

SAVE_SECONDS = 60.0
RETRY_SECONDS = 15.0
PATIENCE_SECONDS = 5.0  # at the start and at the end
_POLL_SECONDS = 0.2
_CLOCK_SKEW = 3600.0


class _Unreadable(Exception):
    def __init__(self, problem: SaveProblem, detail: str) -> None:
        super().__init__(detail)
        self.problem = problem


class Bookkeeper:
    def __init__(
        self,
        status: Status,
        inbox: Inbox,
        usage_map: UsageMap,
        leads: Callable[[], bool],
        record: Callable[[Event], None],
    ) -> None:
        self._status, self._inbox, self._map = status, inbox, usage_map
        self._leads, self._record = leads, record
        self._history = status.usage
        self._revision = ""  # the last that was adopted or written
        self._turn = asyncio.Lock()

    async def load(self) -> None:
        """Call it before the core is ready. If that takes too long, `run` catches up."""
        await self._briefly(saves=False)

    async def close(self) -> None:
        if self._status.engine.acting:
            await self._briefly(saves=True)

    async def run(self) -> None:
        engine, due, saved_for = self._status.engine, 0.0, None
        while True:
            # A new leader, and a queue's closing, must not wait for the minute to end.
            occasion = (engine.acting, engine.view.closed_at)
            if engine.ready and (time.monotonic() >= due or occasion != saved_for):
                await self._sync(saves=True, lag=LAG)
                pause = RETRY_SECONDS if self._history.saving.problem else SAVE_SECONDS
                due, saved_for = time.monotonic() + pause, occasion
            await asyncio.sleep(_POLL_SECONDS)

    async def _briefly(self, *, saves: bool) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE_SECONDS):
                await self._sync(saves=saves, lag=0)

    async def _sync(self, *, saves: bool, lag: float) -> None:
        status = self._status
        async with self._turn:
            try:
                stored = await self._map.read()
                if not stored.is_empty and stored.revision != self._revision:
                    await self._adopt(stored)
                if saves and self._leads():
                    await self._save(stored, lag)
                self._report(None, "")
            except _Unreadable as error:
                remedy = "It is left as it is. Restore it, or delete it to start afresh"
                self._report(error.problem, f"{error}. {remedy}")
            except ApiError as error:
                if error.status == 403:
                    self._report("forbidden", "Usher may not get, create and patch it")
                elif error.status == 404:
                    self._report("no_namespace", "there is no such namespace")
                else:
                    self._report("failing", f"the API server did not take or give it ({error})")
            except Exception as error:
                log.exception("could not keep the usage history")
                self._report("failing", f"it could not be written ({error})")
            if saves and (self._history.saving.problem or not status.leading):  # else saving has done it
                async with status.current_usage() as history:
                    await status.pacer.run(history.table.shrink_to(MAX_FIGURES))

    async def _adopt(self, stored: StoredUsage) -> None:
        status, version = self._status, stored.version.strip()
        if version != str(VERSION):
            if version.isdecimal() and len(version) < 10 and int(version) > VERSION:
                raise _Unreadable(
                    "later_version", f"it has version {version}, and this Usher reads {VERSION}"
                )
            raise _Unreadable("damaged", "it is damaged: it has no valid version")
        try:
            table, memory = await status.pacer.run(unpack(stored.packed))
        except ValueError as error:
            raise _Unreadable("damaged", f"it is damaged: {error}") from None
        if table.as_of > time.time() + _CLOCK_SKEW:
            raise _Unreadable("damaged", "it is damaged: it was saved in the future")
        async with status.usage_lock:
            self._history.adopt(table)
        self._history.saving.size = len(stored.packed)
        self._revision = stored.revision
        self._inbox.tell(status.engine.recall, memory)

    async def _save(self, over: StoredUsage, lag: float) -> None:
        status = self._status
        async with status.current_usage(lag) as history:
            memory = await status.pacer.run(status.engine.view.memory())
            packed, as_of = await status.pacer.run(pack(history.table, memory)), history.table.as_of
        self._revision = await self._map.write(over, str(VERSION), packed)
        history.note_saved(as_of)
        history.saving.size = len(packed)

    def _report(self, problem: SaveProblem | None, detail: str) -> None:
        saving, subject = self._history.saving, self._map.subject
        where = f"the ConfigMap {subject.name} in {subject.namespace}"
        message = f"The usage history is not saved to {where}: {detail}." if problem else ""
        if problem != saving.problem:
            if problem in ("forbidden", "no_namespace"):
                log.warning("a feature is off", extra={"feature": "saving usage history", "problem": message})
            elif problem:
                log.warning("the usage history is not saved", extra={"problem": message})
            else:
                log.info("the usage history is saved again")
        if problem in ("damaged", "later_version") and self._leads():
            self._record(Event(subject, "UsageHistoryUnreadable", message, warning=True))
        saving.problem, saving.message = problem, message
