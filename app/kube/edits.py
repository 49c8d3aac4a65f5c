"""Writes to a pod that are retried until done: wakes, gates, marks, fences, failing and deleting.

A pod has one write in flight and at most one of each kind waiting, so a backlog is bounded by the number
of pods, however long the API server is away.
"""

import asyncio
import logging
import uuid
from dataclasses import dataclass, field

from app.kube.client import ApiError, Json, NotLeading, Pool, backoff, parse
from app.kube.encode import receipt_annotations, scheduled_condition
from app.kube.inbox import Inbox
from app.kube.pods import decode_reply, pod_path, read_again
from app.model import names
from app.model.instructions import (
    Annotate,
    DeletePlaceholder,
    FailPod,
    Fence,
    Nominate,
    Show,
    Ungate,
    Wake,
    WriteReceipt,
)
from app.model.pod import PodFacts

log = logging.getLogger(__name__)

Edit = Wake | Ungate | Show | Nominate | Fence | Annotate | WriteReceipt | FailPod | DeletePlaceholder

WORKERS = 16


@dataclass(slots=True)
class _Backlog:
    edits: dict[type[Edit], Edit] = field(default_factory=dict)
    failures: int = 0


class PodEditor:
    def __init__(self, pool: Pool, inbox: Inbox) -> None:
        self._pool = pool
        self._inbox = inbox
        self._backlogs: dict[str, _Backlog] = {}  # a pod here is queued, being written or backing off
        self._due: asyncio.Queue[str] = asyncio.Queue()

    def __len__(self) -> int:
        return len(self._backlogs)

    def submit(self, edit: Edit) -> None:
        uid = edit.pod.uid
        if uid not in self._backlogs:
            self._backlogs[uid] = _Backlog()
            self._due.put_nowait(uid)
        edits = self._backlogs[uid].edits
        if isinstance(edit, Ungate):
            edits.pop(Show, None)
        edits[type(edit)] = _merge(edits.get(type(edit)), edit)

    def cancel_wake(self, uid: str) -> None:
        """The pod has reached bind. Waking it now would only void its Binding."""
        if backlog := self._backlogs.get(uid):
            backlog.edits.pop(Wake, None)
            backlog.edits.pop(Nominate, None)

    def abandon(self) -> None:
        """Drop decisions that another leader may overtake. A fence is harmless, and the core awaits it."""
        for backlog in self._backlogs.values():
            backlog.edits = {kind: edit for kind, edit in backlog.edits.items() if kind is Fence}

    async def run(self) -> None:
        async with asyncio.TaskGroup() as workers:
            for _ in range(WORKERS):
                workers.create_task(self._work())

    async def _work(self) -> None:
        while True:
            uid = await self._due.get()
            backlog = self._backlogs[uid]
            delay = await self._attempt_next(backlog) if backlog.edits else 0
            if not backlog.edits:
                del self._backlogs[uid]
            elif delay:
                asyncio.get_running_loop().call_later(delay, self._due.put_nowait, uid)
            else:
                self._due.put_nowait(uid)

    async def _attempt_next(self, backlog: _Backlog) -> float:
        """Try the oldest edit. Returns how long to leave the pod alone."""
        kind, edit = next(iter(backlog.edits.items()))
        try:
            exists = await self._apply(edit)
        except ApiError as error:
            if not backlog.failures and not isinstance(error, NotLeading):
                details = {"pod": edit.pod.full_name, "write": kind.__name__, "problem": str(error)}
                log.warning("a write failed and will be retried", extra=details)
            backlog.failures += 1
            if kind in backlog.edits:  # to the back, so that it blocks none of the pod's other edits
                backlog.edits[kind] = backlog.edits.pop(kind)
            return backoff(backlog.failures, error)
        backlog.failures = 0
        if not exists:
            backlog.edits.clear()
            self._inbox.tell(self._inbox.engine.pod_gone, edit.pod.uid)
        elif backlog.edits.get(kind) is edit:  # else a newer one came meanwhile
            del backlog.edits[kind]
        return 0

    async def _apply(self, edit: Edit) -> bool:
        """Make the edit, or find it needless. False if the pod is gone."""
        try:
            await self._write(edit, edit.pod)
        except ApiError as error:
            if error.status == 404:
                return False
            if error.status not in (409, 422):  # either can mean that the UID is another
                raise
            fresh = await read_again(self._pool, edit.pod)
            if fresh is None:
                return False
            if isinstance(edit, Wake | Ungate | Nominate | FailPod) and (fresh.node_name or fresh.finished):
                return True
            if isinstance(edit, Show) and not fresh.gated:
                return True
            if not isinstance(edit, Show | FailPod):
                raise
            await self._write(edit, fresh)
        return True

    async def _write(self, edit: Edit, pod: PodFacts) -> None:
        match edit:
            case Wake(nominate=""):
                await self._patch(pod, "", {"annotations": {names.WAKE: _nonce()}})
            case Wake(nominate=node):  # the status subresource takes annotations too
                wake = {"annotations": {names.WAKE: _nonce()}}
                await self._patch(pod, "/status", wake, status={"nominatedNodeName": node})
            case Ungate():
                gates = [{"$patch": "delete", "name": names.GATE}]
                await self._patch(pod, "", {}, spec={"schedulingGates": gates})
            case Show(refusal=refusal):  # the version proves that it is still gated
                conditions = {"conditions": [scheduled_condition(refusal)]}
                await self._patch(pod, "/status", {"resourceVersion": pod.version}, status=conditions)
            case Nominate(node=node):
                await self._patch(pod, "/status", {}, status={"nominatedNodeName": node or None})
            case Fence():
                reply = await self._patch(pod, "", {"annotations": {names.FENCE: _nonce()}})
                self._inbox.tell(self._inbox.engine.fenced, decode_reply(parse(reply)))
            case Annotate(annotations=annotations):
                await self._patch(pod, "", {"annotations": dict(annotations)})
            case WriteReceipt(receipt=receipt):
                await self._patch(pod, "", {"annotations": receipt_annotations(receipt)})
            case FailPod(reason=reason, message=message):  # the version proves that it still has no node
                status = {"phase": "Failed", "reason": reason, "message": message}
                await self._patch(pod, "/status", {"resourceVersion": pod.version}, status=status)
            case DeletePlaceholder():
                await self._pool.send("DELETE", pod_path(pod), {"preconditions": {"uid": pod.uid}})

    async def _patch(self, pod: PodFacts, subresource: str, metadata: Json, **parts: Json) -> bytes:
        body = {"metadata": {"uid": pod.uid, **metadata}, **parts}
        return await self._pool.send("PATCH", pod_path(pod) + subresource, body)


def _merge(older: Edit | None, newer: Edit) -> Edit:
    """One edit with the effect of both."""
    if isinstance(older, Annotate) and isinstance(newer, Annotate):
        return Annotate(newer.pod, {**older.annotations, **newer.annotations})
    if isinstance(older, Wake) and isinstance(newer, Wake):
        return Wake(newer.pod, newer.nominate or older.nominate)
    return newer


def _nonce() -> str:
    return uuid.uuid4().hex[:12]
