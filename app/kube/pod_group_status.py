"""Writes the phase of Volcano's PodGroups, retrying for as long as the core wants it."""

import asyncio
import logging

from app.kube.client import ApiError, NotLeading, Pool, backoff
from app.kube.inbox import Inbox
from app.kube.optional import LOOK_SECONDS
from app.model.owners import ObjectName

log = logging.getLogger(__name__)

_ADMITTED = {"status": {"phase": "Inqueue"}}


class PodGroupAdmitter:
    """The right to patch PodGroups is optional. Without it this warns, and tries again now and then."""

    def __init__(self, pool: Pool, inbox: Inbox) -> None:
        self._pool, self._inbox = pool, inbox
        self._failures: dict[ObjectName, int] = {}  # of each group that is queued or backing off
        self._due: asyncio.Queue[ObjectName] = asyncio.Queue()

    def submit(self, group: ObjectName) -> None:
        if group not in self._failures:
            self._failures[group] = 0
            self._due.put_nowait(group)

    async def run(self) -> None:
        while True:
            group = await self._due.get()
            failures = self._failures.pop(group)
            try:
                if self._inbox.engine.awaits_admission(group):
                    await self._patch(group)
            except NotLeading:
                pass  # whoever takes over decides anew
            except ApiError as error:
                if not failures:
                    details = {"podGroup": f"{group.namespace}/{group.name}", "problem": str(error)}
                    log.warning("cannot admit a PodGroup, so its operator may make no pods", extra=details)
                if group not in self._failures:
                    self._failures[group] = failures + 1
                    delay = backoff(failures + 1, error, LOOK_SECONDS)
                    asyncio.get_running_loop().call_later(delay, self._due.put_nowait, group)

    async def _patch(self, group: ObjectName) -> None:
        path = f"/apis/scheduling.volcano.sh/v1beta1/namespaces/{group.namespace}/podgroups/{group.name}"
        for subresource in ("/status", ""):  # not every release's CRD has the first
            try:
                await self._pool.send("PATCH", path + subresource, _ADMITTED)
                return
            except ApiError as error:
                if error.status != 404:
                    raise
