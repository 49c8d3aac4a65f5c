"""Watches on kinds that a cluster may lack, or that Usher may have no right to read.

The core has an `UnreadableKind` for as long as it does not have all of a kind's objects. Such a watch never
makes Usher unready or stale: a broken API of someone else's must not stop scheduling.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from typing import NamedTuple

from app.kube import decode
from app.kube.access import Right, may_i
from app.kube.client import ApiError, Json, Pool, backoff
from app.kube.decode import devices, owners, pod_groups
from app.kube.inbox import Inbox
from app.kube.mirrors import FactsMirror
from app.kube.watch import Watch, WatchHealth
from app.model.cluster import ClusterFacts, UnreadableCause, UnreadableKind
from app.model.devices import DEVICE_GROUP, DEVICE_VERSIONS

log = logging.getLogger(__name__)

LOOK_SECONDS = 15.0  # between two looks at a kind that is off
_START_ERRORS = 3  # after so many, Usher starts without the kind
_CAUSES: dict[int, UnreadableCause] = {403: "forbidden", 404: "not installed"}


class OptionalKind(NamedTuple):
    group: str
    resource: str
    decode: Callable[[Json], ClusterFacts]  # of any of the versions
    feature: str  # what is off without it
    versions: tuple[str, ...] = ("v1",)  # the first that the server has is used

    @property
    def name(self) -> str:
        return f"{self.resource}.{self.group}".rstrip(".")

    def path(self, version: str) -> str:
        return f"{f'/apis/{self.group}' if self.group else '/api'}/{version}/{self.resource}"


_STORAGE = "storage.k8s.io"
OPTIONAL_KINDS: tuple[OptionalKind, ...] = (
    OptionalKind("batch", "jobs", owners.decode_job, "Jobs as gangs, and their queue labels"),
    OptionalKind("apps", "statefulsets", owners.decode_stateful_set, "StatefulSets as gangs"),
    OptionalKind("apps", "replicasets", owners.decode_replica_set, "ReplicaSets as gangs"),
    OptionalKind("jobset.x-k8s.io", "jobsets", owners.decode_job_set, "JobSets as gangs", ("v1alpha2",)),
    OptionalKind(
        "leaderworkerset.x-k8s.io",
        "leaderworkersets",
        owners.decode_leader_worker_set,
        "placeholders for a LeaderWorkerSet's late workers",
    ),
    OptionalKind(
        "kubeflow.org",
        "mpijobs",
        owners.decode_mpi_job,
        "a placeholder for an MPIJob's late launcher",
        ("v2beta1",),
    ),
    OptionalKind(
        "scheduling.x-k8s.io",
        "podgroups",
        pod_groups.decode_coscheduling_group,
        "coscheduling's gangs",
        ("v1alpha1",),
    ),
    OptionalKind(
        "scheduling.volcano.sh", "podgroups", pod_groups.decode_volcano_group, "Volcano's gangs", ("v1beta1",)
    ),
    OptionalKind(
        "scheduling.k8s.io",
        "podgroups",
        pod_groups.decode_pod_group,
        "Kubernetes' own gangs",
        ("v1beta1", "v1alpha3", "v1alpha2"),
    ),
    OptionalKind(
        "scheduling.k8s.io",
        "workloads",
        pod_groups.decode_workload,
        "the gangs of Kubernetes 1.35",
        ("v1alpha1",),
    ),
    OptionalKind("", "services", decode.decode_service, "spreading the pods of a Service"),
    OptionalKind(_STORAGE, "storageclasses", decode.decode_storage_class, "planning with unbound claims"),
    OptionalKind(_STORAGE, "csinodes", decode.decode_csi_node, "planning with attach limits"),
    OptionalKind(_STORAGE, "csidrivers", decode.decode_csi_driver, "planning with storage capacity"),
    OptionalKind(_STORAGE, "csistoragecapacities", decode.decode_capacity, "planning with storage capacity"),
    *(
        OptionalKind(DEVICE_GROUP, resource, decode_one, feature, DEVICE_VERSIONS)
        for resource, decode_one, feature in (
            ("resourceclaims", devices.decode_device_claim, "quota for claimed devices"),
            ("resourceclaimtemplates", devices.decode_device_template, "quota for devices from templates"),
            ("deviceclasses", devices.decode_device_class, "planning with devices"),
            ("resourceslices", devices.decode_slice, "planning with devices"),
        )
    ),
)


class OptionalWatch:
    def __init__(self, pool: Pool, inbox: Inbox, kind: OptionalKind) -> None:
        self.health = WatchHealth(kind.name)
        self.feature = kind.feature
        self.off: UnreadableKind | None = UnreadableKind(kind.name, "not read yet")
        self._pool, self._inbox, self._kind = pool, inbox, kind
        self._mirror = FactsMirror(inbox, kind.decode)

    async def first_answer(self) -> None:
        """Returns once the kind is listed, is known to be off, or keeps failing."""
        while self.off and self.off.cause == "not read yet":
            if self.health.errors >= _START_ERRORS:
                self._log_off(self.off.cause)
                return
            await asyncio.sleep(0.02)

    async def run(self) -> None:
        self._turn_off("not read yet", 0.0)
        while True:
            began = time.time()
            try:
                path = await self._find()
                await self._follow(path)
            except ApiError as error:
                self.health.last_error = str(error)
                if cause := _CAUSES.get(error.status):
                    self._turn_off(cause, began)
                    await asyncio.sleep(LOOK_SECONDS)
                else:
                    self.health.errors += 1
                    await asyncio.sleep(backoff(self.health.errors, error, LOOK_SECONDS))

    async def _find(self) -> str:
        """The path of the first version that is served. Raises `ApiError`."""
        kind = self._kind
        for path in map(kind.path, kind.versions):
            try:
                await self._pool.send("GET", path, query={"limit": "1"})
            except ApiError as error:
                if error.status == 404:
                    continue
                raise
            # With the right to list alone, the kind would go on and off for ever.
            if not await may_i(self._pool, Right("watch", kind.resource, kind.group)):
                raise ApiError(f"these credentials may list {kind.name}, but not watch them", 403)
            return path
        raise ApiError(f"the server has no {kind.name} in version {' or '.join(kind.versions)}", 404)

    async def _follow(self, path: str) -> None:
        """Raises `ApiError` when the right or the API is taken away."""
        watch = Watch(self._pool, self._kind.name, path, self._mirror)
        watch.health = self.health
        turning_on = asyncio.create_task(self._turn_on_when(watch.listed, path))
        try:
            await watch.run(ends_on=_CAUSES)
        finally:
            turning_on.cancel()

    async def _turn_on_when(self, listed: asyncio.Event, path: str) -> None:
        await listed.wait()
        if off := self.off:
            self.off = None
            self._inbox.tell(self._inbox.engine.gone, off)
            log.info("a feature is on", extra={"feature": self.feature, "watch": path})

    def _turn_off(self, cause: UnreadableCause, as_of: float) -> None:
        if self.off is None or self.off.cause != cause:
            self._log_off(cause)
        self.off = UnreadableKind(self._kind.name, cause, as_of)
        self._inbox.tell(self._inbox.engine.seen, self.off)  # first, so that no object seems deleted
        for key in self._mirror.held():
            self._mirror.remove(key)

    def _log_off(self, cause: UnreadableCause) -> None:
        problem = self.health.last_error
        details = {"feature": self.feature, "watch": self._kind.name, "problem": problem}
        # Most clusters lack most of these APIs, and nothing is wrong with them.
        log.log(
            logging.INFO if cause == "not installed" else logging.WARNING, "a feature is off", extra=details
        )
