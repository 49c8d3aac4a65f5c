"""Carries out the core's instructions. Every pool here refuses to send unless this replica leads."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from itertools import count
from typing import Any

from app.config.settings import Settings
from app.kube import edits, events
from app.kube.binding import bind
from app.kube.client import MERGE, ApiError, Client, Json, NotSent, backoff
from app.kube.deallocating import deallocate
from app.kube.encode import placeholder_manifest
from app.kube.inbox import Inbox
from app.kube.pod_group_status import PodGroupAdmitter
from app.kube.pods import is_gone, pod_path
from app.model.instructions import AdmitPodGroup, Announce, Bind, CreatePlaceholder, Deallocate, Evict
from app.model.pod import PodFacts

log = logging.getLogger(__name__)

Write = Bind | Evict | CreatePlaceholder | Deallocate | AdmitPodGroup | Announce | edits.Edit

BIND_CONNECTIONS = 32
EVICT_CONNECTIONS = 8
CREATE_CONNECTIONS = 8
DEALLOCATE_CONNECTIONS = 4
_EVICT_ATTEMPTS = 7  # about 8 s. Some faults last: a pod under two budgets always gets a 500
_THROTTLED_RETRIES = 10  # as in client-go. An admission webhook may answer 429 for ever
_EVICT_SECONDS = 15.0  # for a pending namesake, the API server retries the failed precondition for 10 s


class Writer:
    def __init__(
        self,
        client: Client,
        inbox: Inbox,
        instance: str,
        settings: Callable[[], Settings],
        leads: Callable[[], bool],
        stale: Callable[[], bool],
    ) -> None:
        self.editor = edits.PodEditor(client.pool(edits.WORKERS, leads), inbox)
        self.recorder = events.EventRecorder(client.pool(events.WORKERS, leads), instance)
        self.admitter = PodGroupAdmitter(client.pool(1, leads, MERGE), inbox)
        self._inbox = inbox
        self._settings = settings
        self._stale = stale
        self._binds = client.pool(BIND_CONNECTIONS, leads)
        self._evictions = client.pool(EVICT_CONNECTIONS, leads)
        self._creations = client.pool(CREATE_CONNECTIONS, leads)
        self._deallocations = client.pool(DEALLOCATE_CONNECTIONS, leads)
        # A large plan or gang waits here, where no request's time-out is running yet.
        self._evicting = asyncio.Semaphore(EVICT_CONNECTIONS)
        self._creating = asyncio.Semaphore(CREATE_CONNECTIONS)
        self._calls: set[asyncio.Task[None]] = set()
        self._crash: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def perform(self, write: Write) -> None:
        match write:
            case Bind():
                self.editor.cancel_wake(write.pod.uid)
                self._start(bind(self._binds, self._inbox, write))
            case Announce(pod, reason, message, warning):
                subject = events.ObjectReference("Pod", pod.namespace, pod.name, pod.uid)
                self.recorder.record(events.Event(subject, reason, message, warning))
            case Evict():
                self._start(self._evict(write))
            case CreatePlaceholder():
                self._start(self._create(write))
            case Deallocate(claim):
                self._start(deallocate(self._deallocations, claim))
            case AdmitPodGroup(group):
                self.admitter.submit(group)
            case _:
                self.editor.submit(write)

    def abandon(self) -> None:
        """Forget waiting writes, on losing the lead."""
        self.editor.abandon()
        self.recorder.abandon()

    async def run(self) -> None:
        """Owns the single calls. One that crashes leaves the core without an outcome, so this ends too."""
        try:
            await self._crash
        finally:
            for call in self._calls:
                call.cancel()

    def _start(self, call: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(call)
        self._calls.add(task)
        task.add_done_callback(self._finished)

    def _finished(self, task: asyncio.Task[None]) -> None:
        self._calls.discard(task)
        if not task.cancelled() and (error := task.exception()) and not self._crash.done():
            self._crash.set_exception(error)

    async def _evict(self, instruction: Evict) -> None:
        engine, pod = self._inbox.engine, instruction.pod
        eviction: Json = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": pod.name, "namespace": pod.namespace},
            "deleteOptions": {"preconditions": {"uid": pod.uid}},
        }
        details = {"pod": pod.full_name, "uid": pod.uid, "node": pod.node_name}
        async with self._evicting:
            try:
                await self._post_eviction(pod, eviction)
            except ApiError as error:
                if await is_gone(self._evictions, pod, error):
                    self._inbox.tell(engine.pod_gone, pod.uid)
                else:
                    log.warning("an eviction was refused", extra={**details, "problem": str(error)})
                    self._inbox.tell(engine.eviction_refused, pod.uid, str(error))
            else:
                log.info("evicted a pod", extra=details)
                self._inbox.tell(engine.eviction_accepted, pod.uid)

    async def _post_eviction(self, pod: PodFacts, eviction: Json) -> None:
        """Repeats one that was throttled or may yet land, for as long as the core wants it.

        Taken for a refusal, the first would cost a worse victim, and the other a second one.
        """
        in_doubt, throttled = False, 0
        for attempt in count(1):
            if not self._inbox.engine.wants_eviction(pod.uid):
                raise NotSent("it is no longer needed")
            try:
                if self._stale():
                    raise NotSent("the view of the cluster is stale")
                path = pod_path(pod) + "/eviction"
                await self._evictions.send("POST", path, eviction, seconds=_EVICT_SECONDS)
                return
            except ApiError as error:
                in_doubt = in_doubt or error.may_have_applied
                throttled += error.throttled
                if not (error.throttled or (in_doubt and error.transient)):
                    raise
                if throttled > _THROTTLED_RETRIES or attempt - throttled == _EVICT_ATTEMPTS:
                    raise
                await asyncio.sleep(backoff(attempt, error))

    async def _create(self, instruction: CreatePlaceholder) -> None:
        pod = instruction.pod
        async with self._creating:
            try:
                manifest = placeholder_manifest(instruction, self._settings())
                await self._creations.send("POST", f"/api/v1/namespaces/{pod.namespace}/pods", manifest)
            except ApiError as error:
                if error.reason != "AlreadyExists":  # a contended ResourceQuota answers 409 too
                    self._inbox.tell(self._inbox.engine.placeholder_failed, pod.uid, str(error))
            except (TypeError, ValueError) as error:  # a tenant's template that JSON cannot carry
                self._inbox.tell(self._inbox.engine.placeholder_failed, pod.uid, str(error))
