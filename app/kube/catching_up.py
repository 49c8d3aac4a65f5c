"""Proves to the core, when it asks, that the watches have missed nothing."""

import asyncio
from collections.abc import Sequence
from itertools import count

from app.kube.client import ApiError, backoff
from app.kube.inbox import Inbox
from app.kube.watch import Watch
from app.model.instructions import CatchUp


class WatchBarrier:
    """One proof runs at a time, and the next answers all who asked meanwhile."""

    def __init__(self, inbox: Inbox, watches: Sequence[Watch]) -> None:
        self._inbox = inbox
        self._watches = watches
        self._asked = asyncio.Event()
        self._latest = 0.0

    def ask(self, instruction: CatchUp) -> None:
        self._latest = max(self._latest, instruction.at)
        self._asked.set()

    async def run(self) -> None:
        while await self._asked.wait():
            self._asked.clear()
            at = self._latest
            await asyncio.gather(*map(_catch_up, self._watches))
            self._inbox.tell(self._inbox.engine.caught_up, at)


async def _catch_up(watch: Watch) -> None:
    for attempt in count(1):
        try:
            await watch.catch_up()
            return
        except ApiError as error:
            await asyncio.sleep(backoff(attempt, error))
