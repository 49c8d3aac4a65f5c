"""Follows kube-scheduler's own Lease: this replica leads while the scheduler beside it does.

Leadership is a deadline on the monotonic clock, which each look at the Lease pushes on. So it ends by
itself when the API server is out of reach, or while this process is frozen. It begins only once the
watch has caught up, or this replica could give away quota that the last leader has just used.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from datetime import datetime

from app.kube.client import ApiError, Json, Pool

log = logging.getLogger(__name__)

POLL_SECONDS = 0.25
CONFIRMED_SECONDS = 3.0  # how long one look is trusted
YIELD_SECONDS = 25.0  # so brief that an outage of the API server cannot put schedulers in a crash loop
_SAFE_PART = 0.8  # of the Lease's duration: no other scheduler takes over before all of it has passed


class LeaseFollower:
    def __init__(self, pool: Pool, namespace: str, name: str, identity: str) -> None:
        self.holder = ""
        self._pool = pool
        self._path = f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases/{name}"
        self._identity = identity
        self._leads_until = float("-inf")
        self._failing = False
        self._proof: asyncio.Future[None] | None = None
        self._proof_term: tuple[object, ...] = ()

    def leads(self) -> bool:
        return time.monotonic() < self._leads_until

    def has_lost_sight(self) -> bool:
        """Whether it has just stopped leading only because it cannot read the Lease."""
        return self._failing and self.is_own and 0 < time.monotonic() - self._leads_until < YIELD_SECONDS

    async def run(self, catch_up: Callable[[], Awaitable[None]], looked: Callable[[], object]) -> None:
        try:
            await self._follow(catch_up, looked)
        finally:
            self._drop_proof()

    async def _follow(self, catch_up: Callable[[], Awaitable[None]], looked: Callable[[], object]) -> None:
        while True:
            asked_at, pause = time.monotonic(), POLL_SECONDS
            try:
                spec = (await self._pool.get(self._path, seconds=CONFIRMED_SECONDS)).get("spec") or {}
                until = asked_at + self._seconds_left(spec)
                if until > time.monotonic() and not self.leads():
                    await asyncio.wait_for(self._prove(spec, catch_up), until - time.monotonic())
                self._drop_proof()
                self._leads_until, self._failing = until, False
            except TimeoutError:
                log.warning("waiting to lead until the watch on pods has caught up")
            except ApiError as error:
                self._drop_proof()
                if error.status == 404:
                    self.holder, self._leads_until = "", asked_at
                if not self._failing:
                    log.warning("cannot read the scheduler's Lease", extra={"problem": str(error)})
                self._failing, pause = True, max(pause, error.retry_after)
            looked()
            await asyncio.sleep(asked_at + pause - time.monotonic())

    def _prove(self, spec: Json, catch_up: Callable[[], Awaitable[None]]) -> Awaitable[None]:
        """A proof may need a list, which outlasts one look. It holds until the Lease changes hands."""
        term = (self.holder, spec.get("acquireTime"), spec.get("leaseTransitions"))
        if self._proof is None or term != self._proof_term:
            self._drop_proof()
            self._proof, self._proof_term = asyncio.ensure_future(catch_up()), term
        return asyncio.shield(self._proof)

    def _drop_proof(self) -> None:
        if self._proof:
            self._proof.cancel()
        self._proof = None

    @property
    def is_own(self) -> bool:
        """kube-scheduler calls itself `<host name>_<random id>`."""
        return self._identity in (self.holder, self.holder.rpartition("_")[0])

    def _seconds_left(self, spec: Json) -> float:
        self.holder = spec.get("holderIdentity") or ""
        if not self.is_own or not spec.get("renewTime"):
            return 0
        # The holder shares this host, so its renewal time is by this host's clock.
        age = time.time() - datetime.fromisoformat(spec["renewTime"]).timestamp()
        duration: int = spec.get("leaseDurationSeconds") or 0
        return min(CONFIRMED_SECONDS, duration * _SAFE_PART - age)
