"""Wires up the admission webhook: its listener and certificate, and what its decisions need to know."""

import asyncio
import logging
import time
from collections.abc import Callable, Coroutine, Iterator
from typing import Any, Generic, TypeVar

from msgspec import Raw

from app.config.loading import CONFIGS_MAP, DEFAULTS_MAP, ConfigError, load_config_maps
from app.core.engine import Admission
from app.kube import decode
from app.kube.access import Right
from app.kube.certificates import (
    ADMISSION_GROUP,
    WEBHOOK_CONFIGURATIONS,
    CertificateError,
    MountedCertificate,
    SelfMadeCertificate,
    ServedCertificate,
)
from app.kube.client import ApiError, Client, Json, Pool, backoff, parse
from app.kube.envelopes import Identity, identity_of
from app.kube.watch import Watch
from app.model.cluster import NamespaceFacts, PriorityClassFacts
from app.model.pod import PodFacts
from app.model.webhooks import Changes, Denial, Request
from app.service.options import Options, StartupError
from app.service.sources import ConfigMapSource, Source
from app.web.api.status import Status
from app.web.http.acceptor import FileShare
from app.web.http.listener import Address, Listener
from app.web.webhooks.admission import AdmissionWebhook

log = logging.getLogger(__name__)

_NAMESPACE_POLLS = 50
_POLL_SECONDS = 0.02

Facts = TypeVar("Facts", NamespaceFacts, PriorityClassFacts)


def admission_rights(options: Options) -> Iterator[Right]:
    if options.admission_address and not options.admission_cert_dir:
        name = options.admission_name
        yield from (Right(verb, "secrets", "", options.namespace, name) for verb in ("get", "update"))
        for kind in WEBHOOK_CONFIGURATIONS:
            yield from (Right(verb, kind, ADMISSION_GROUP, "", name) for verb in ("get", "patch"))


class AdmissionService:
    """Made before anything starts, so that a busy port or a bad certificate is reported at once."""

    def __init__(self, options: Options, address: Address) -> None:
        self._options = options
        self._certificate = ServedCertificate()
        self._mounted = None
        if options.admission_cert_dir:
            try:
                self._mounted = MountedCertificate(self._certificate, options.admission_cert_dir)
            except CertificateError as error:
                raise StartupError(str(error)) from error
        self._listener = Listener(address, self._certificate.context, FileShare.ADMISSION)

    def jobs(self, client: Client, status: Status, source: Source) -> dict[str, Coroutine[Any, Any, None]]:
        options = self._options
        reviewer = AdmissionReviewer(options, client.pool(3), status, source)
        service = status.configuration.settings.admission.service_name
        keeper = self._mounted or SelfMadeCertificate(
            self._certificate, client.pool(1), options.namespace, options.admission_name, service
        )
        log.info("admitting", extra={"address": str(self._listener.address), "exempt": options.namespace})
        return {
            "the admission listener": self._listener.serve(AdmissionWebhook(reviewer, decode.decode_pod)),
            "the admission certificate": keeper.run(),
            "the admission watches": reviewer.run(),
        }


class AdmissionReviewer:
    def __init__(self, options: Options, pool: Pool, status: Status, source: Source) -> None:
        self._options = options
        self._pool = pool
        self._status = status
        self._source = source
        self._own_user = ""
        self._namespaces = _ByName(decode.decode_namespace)
        self._classes = _ByName(decode.decode_priority_class)
        self._watches = [
            Watch(pool, "namespaces for admission", "/api/v1/namespaces", self._namespaces),
            Watch(pool, "classes for admission", "/apis/scheduling.k8s.io/v1/priorityclasses", self._classes),
        ]
        status.watches = [*status.watches, *(watch.health for watch in self._watches)]

    @property
    def ready(self) -> bool:
        return all(watch.health.synced for watch in self._watches)

    async def run(self) -> None:
        self._own_user = await _own_user(self._pool)
        async with asyncio.TaskGroup() as tasks:
            for watch in self._watches:
                tasks.create_task(watch.run())

    async def review(self, request: Request) -> Changes | Denial:
        namespace = await self._namespace(request.new.facts.namespace)
        admission = Admission(
            settings=self._status.configuration.settings,
            namespace=namespace,
            priority_classes=self._classes.facts,
            scheduler_names=self._options.scheduler_names,
            own_namespace=self._options.namespace,
            own_user=self._own_user,
            would_wait=self._would_wait,
            own_pods_only=self._options.own_pods_only,
        )
        return admission.review(request)

    async def review_config_map(self, namespace: str, name: str, config_map: Json) -> Changes | Denial:
        if namespace != self._options.namespace or name not in (DEFAULTS_MAP, CONFIGS_MAP):
            return Changes()
        defaults, configs = self._source.maps if isinstance(self._source, ConfigMapSource) else (None, None)
        proposed = (config_map, configs) if name == DEFAULTS_MAP else (defaults, config_map)
        try:
            await asyncio.to_thread(load_config_maps, *proposed)
        except ConfigError as error:
            return Denial(f"Usher cannot use this configuration: {error}")
        return Changes()

    def _would_wait(self, pod: PodFacts) -> bool:
        """A gate only saves work, so a fault here must not cost the pod its user and its route."""
        engine, now = self._status.engine, time.time()
        try:
            return engine.ready and engine.would_wait(pod._replace(created=now), now)
        except Exception:
            self._status.core_errors += 1
            log.exception("the core failed on a pod under admission")
            return False

    async def _namespace(self, name: str) -> NamespaceFacts:
        """A namespace and its first pod often come together, and the pod can outrun the watch."""
        for _ in range(_NAMESPACE_POLLS):
            if known := self._namespaces.facts.get(name):
                return known
            await asyncio.sleep(_POLL_SECONDS)
        return NamespaceFacts(name)


class _ByName(Generic[Facts]):
    def __init__(self, decode_one: Callable[[Json], Facts]) -> None:
        self.facts: dict[str, Facts] = {}
        self._decode: Callable[[Json], Facts] = decode_one

    def key(self, identity: Identity) -> str:
        return identity.name

    def held(self) -> set[str]:
        return set(self.facts)

    def put(self, item: Raw) -> None:
        self.facts[identity_of(item).name] = self._decode(parse(item))

    def remove(self, key: str) -> None:
        self.facts.pop(key, None)


async def _own_user(pool: Pool) -> str:
    """The name under which Usher's placeholders come to the webhook."""
    review = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
    failures = 0
    while True:
        try:
            reply = parse(
                await pool.send("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", review)
            )
            return str(reply["status"]["userInfo"]["username"])
        except ApiError as error:
            if not error.transient:
                raise
            failures += 1
            await asyncio.sleep(backoff(failures, error))
