"""The periodic check of the core's books against themselves and against the watched pods and nodes.

It should never find anything. What it does find is repaired, counted and logged. What is still there at
the next check ends this task, and so fails `/healthz`: a restart rebuilds everything.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain

from app.model.cluster import ClusterFacts
from app.model.pod import PodFacts
from app.service.driver import Driver
from app.web.api.status import Audit, Status
from app.web.http.pacing import pieces

log = logging.getLogger(__name__)

_SLICE_SECONDS = 0.005
_REST_SECONDS = 0.045  # so the check takes a tenth of the loop at most
_SETTLE_SECONDS = 20.0  # longer than a stalled watch can go unnoticed
_PIECE = 250
_FINDINGS_KEPT = 20


class LastingDrift(Exception):
    pass


class Repairer:
    def __init__(
        self,
        status: Status,
        driver: Driver,
        pods: Mapping[str, PodFacts],
        nodes: Callable[[], Sequence[ClusterFacts]],
    ) -> None:
        self._status = status
        self._driver = driver
        self._pods, self._nodes = pods, nodes
        self._began_sound = False
        self._suspects: dict[str, float] = {}  # UID -> since when the core and the watch have disagreed

    async def run(self) -> None:
        checked_at = float("-inf")
        while True:
            interval = self._status.configuration.settings.health_interval
            due = self._status.last_audit is None or 0 < interval <= time.monotonic() - checked_at
            if due and self._driver.engine.ready:
                await self.check()
                checked_at = time.monotonic()
            await asyncio.sleep(0.5 if self._status.last_audit else 0.02)

    async def check(self) -> None:
        engine, before = self._driver.engine, self._status.last_audit
        findings: list[str] = []
        rest_at = time.monotonic() + _SLICE_SECONDS
        for finding in chain(self._compare_nodes(), self._compare_pods(), engine.audit(repair=True)):
            if finding is not None:
                self._status.drift_count += 1
                if len(findings) < _FINDINGS_KEPT:
                    findings.append(finding)
                    log.error("repaired drift", extra={"drift": finding})
            if time.monotonic() > rest_at:
                await asyncio.sleep(_REST_SECONDS)
                rest_at = time.monotonic() + _SLICE_SECONDS
        self._driver.settle()
        self._status.last_audit = Audit(time.time(), tuple(findings))
        if before is None:
            self._began_sound = not findings  # else one odd object could restart Usher over and over
        elif self._began_sound and (lasting := set(before.drift) & set(findings)):
            raise LastingDrift(min(lasting))

    def _compare_nodes(self) -> Iterator[str]:
        engine = self._driver.engine
        wrong, gone = engine.node_drift(self._nodes())
        for event, nodes in ((engine.seen, wrong), (engine.gone, gone)):
            for node in nodes:
                self._driver.tell(event, node)
                yield f"node {node.name} was not on the books as it is in the cluster"

    def _compare_pods(self) -> Iterator[str | None]:
        """A webhook or a write's reply can be ahead of the watch, so only a lasting difference counts."""
        engine, earlier = self._driver.engine, self._suspects
        self._suspects = {}
        unwatched: list[str] = []
        for some in pieces(engine.pod_uids()):
            unwatched += (uid for uid in some if uid not in self._pods)
            yield None
        for index, uid in enumerate([*self._pods, *unwatched]):
            if index % _PIECE == 0:
                yield None
                if self._status.stale:
                    self._suspects = {}
                    return
            if finding := engine.pod_drift(uid, self._pods.get(uid)):
                since = earlier.get(uid, time.monotonic())
                if time.monotonic() - since < _SETTLE_SECONDS:
                    self._suspects[uid] = since
                else:
                    self._driver.tell(engine.repair_pod, uid, self._pods.get(uid))
                    yield finding
