"""Feeds the history behind the dashboard's plots."""

import asyncio
import logging
import time

from app.web.api.status import Status
from app.web.observers.history import INTERVAL

log = logging.getLogger(__name__)


async def sample_history(status: Status) -> None:
    while not status.engine.ready:  # noqa: ASYNC110 - the core has no events to wait on
        await asyncio.sleep(0.05)
    while True:
        try:
            status.history.add(status.engine.view, await status.summary.get(), time.time())
        except Exception:  # a gap in a plot is no reason to fail /healthz and restart the scheduler
            log.exception("could not sample the history")
        await asyncio.sleep(INTERVAL)
