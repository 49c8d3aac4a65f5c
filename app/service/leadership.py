"""Keeps the core informed of whether it may act: does this replica lead, and is its view current?

Both can change by time alone, so they are checked at the moment of a write as well as on a short tick.
"""

import asyncio
import logging
import time
from collections.abc import Callable

from starlette.types import ASGIApp, Receive, Scope, Send

from app.kube.inbox import Inbox
from app.web.api.status import Status

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.1
_YIELD_WHILE_STARTING = 9.0  # once: if no replica is ready, more would only put the scheduler in a crash loop
_TAKE_OVER_POLLS, _POLL_SECONDS = 300, 0.02  # time to catch up, by a bookmark and then by a list


class Leadership:
    def __init__(
        self, status: Status, inbox: Inbox, holds_lease: Callable[[], bool], stepped_down: Callable[[], None]
    ) -> None:
        self._status = status
        self._inbox = inbox
        self._holds_lease = holds_lease
        self._stepped_down = stepped_down
        self._stale = False

    def leads(self) -> bool:
        leading = self._holds_lease()
        if leading != self._status.leading:
            self._status.leading = leading
            log.info("leading" if leading else "standing by")
            if leading:
                self.stale()  # after a freeze, the core must hear of this first
            else:
                self._stepped_down()
            self._inbox.tell(self._inbox.engine.set_leading, leading)
        return leading

    def stale(self) -> bool:
        stale = self._status.stale
        if stale != self._stale:
            self._stale = stale
            if self._inbox.engine.ready:
                log.warning("the view of the cluster is stale" if stale else "the view is current again")
            self._inbox.tell(self._inbox.engine.set_stale, stale)
        return stale

    async def run(self) -> None:
        while True:
            self.stale()
            self.leads()
            await asyncio.sleep(_TICK_SECONDS)


def after_taking_over(extender: ASGIApp, status: Status) -> ASGIApp:
    """A scheduler that calls has the Lease, so this replica is about to act. A refusal costs a backoff."""

    first_refusal = 0.0

    async def wait_then_answer(scope: Scope, receive: Receive, send: Send) -> None:
        nonlocal first_refusal
        for _ in range(_TAKE_OVER_POLLS):
            if status.engine.acting or scope["path"] != "/filter":
                break
            await asyncio.sleep(_POLL_SECONDS)
        else:
            first_refusal = first_refusal or time.monotonic()
            if status.engine.ready or time.monotonic() < first_refusal + _YIELD_WHILE_STARTING:
                status.turned_scheduler_away = time.monotonic()
        await extender(scope, receive, send)

    return wait_then_answer
