"""`usher serve` from start to end: take the ports, read the configuration, connect, and start every task."""

import asyncio
import logging
import os
import signal
import time
from contextlib import suppress
from functools import partial

from starlette.types import ASGIApp

from app.config.loading import Configuration
from app.core.engine import Engine
from app.kube.access import TokenAuthorizer
from app.kube.catching_up import WatchBarrier
from app.kube.client import APPLY, Client
from app.kube.credentials import load_credentials
from app.kube.decode import decode_node
from app.kube.events import ObjectReference
from app.kube.leader_pod import LeaderPod
from app.kube.lease import LeaseFollower
from app.kube.mirrors import FactsMirror, PodMirror, cluster_watches
from app.kube.optional import OPTIONAL_KINDS, OptionalWatch
from app.kube.usage_map import UsageMap
from app.kube.writer import Writer
from app.service.admission import AdmissionService
from app.service.bookkeeping import Bookkeeper
from app.service.driver import Driver
from app.service.garbage import collect_garbage
from app.service.leadership import Leadership, after_taking_over
from app.service.options import Options, StartupError
from app.service.preflight import PLACEHOLDER_RIGHTS, needed_rights, require_rights
from app.service.relay import Relay
from app.service.reload import follow_configuration
from app.service.repair import Repairer
from app.service.sampling import sample_history
from app.service.sources import ConfigMapSource, FileSource, Source, Unusable
from app.service.supervisor import Supervisor
from app.web.api.routes import create_api
from app.web.api.status import Status
from app.web.http.acceptor import FileShare, raise_file_limit
from app.web.http.auth import RequireToken
from app.web.http.listener import Listener
from app.web.webhooks.extender import create_extender

log = logging.getLogger(__name__)

_UNLIMITED = 0  # connections for watches, of which there is a fixed number


async def serve(options: Options) -> None:
    """Run until SIGTERM or SIGINT."""
    raise_file_limit()
    service = Service(options)
    running = asyncio.create_task(service.run())
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, running.cancel)
    try:
        with suppress(asyncio.CancelledError):
            await running
        log.info("stopping")
    finally:
        await service.close()


class Service:
    def __init__(self, options: Options) -> None:
        self._options = options
        self._extender = Listener(options.extender_address, options.extender_tls, FileShare.EXTENDER)
        self._api = Listener(options.api_address, options.api_tls, FileShare.API)
        self._admission = options.admission_address and AdmissionService(options, options.admission_address)
        self._tasks = Supervisor()
        self._client: Client | None = None
        self._relay: Relay | None = None
        self._bookkeeper: Bookkeeper | None = None

    async def run(self) -> None:
        options = self._options
        source: Source
        if options.queues:  # a bad file is reported even with no cluster in reach
            own_pod = ObjectReference(
                "Pod", options.namespace, options.identity, os.environ.get("POD_UID", "")
            )
            source = FileSource(options.queues, own_pod)
            configuration = await _first_configuration(source)
            client = await self._connect()
        else:
            client = await self._connect()
            source = ConfigMapSource(client.pool(_UNLIMITED), options.namespace)
            for watch in source.watches:
                self._tasks.start(f"the watch on {watch.health.name}", watch.run())
            configuration = await _first_configuration(source)
        if configuration.settings.gangs_enabled:
            await require_rights(client.pool(1), client.credentials.server, PLACEHOLDER_RIGHTS)
        await self._operate(client, source, configuration)

    async def close(self) -> None:
        if self._bookkeeper:
            await self._bookkeeper.close()
        await self._tasks.stop()
        if self._relay:
            await self._relay.close()
        if self._client:
            await self._client.close()

    async def _connect(self) -> Client:
        load = partial(load_credentials, self._options.kubeconfig)
        client = self._client = Client(await load(), load)
        await require_rights(client.pool(8), client.credentials.server, list(needed_rights(self._options)))
        return client

    async def _operate(self, client: Client, source: Source, configuration: Configuration) -> None:
        options, start = self._options, self._tasks.start
        engine = Engine(
            configuration.partition,
            options.scheduler_names,
            time.time(),
            gangs_enabled=configuration.settings.gangs_enabled,
            unique_app_ids=configuration.settings.unique_app_ids,
            own_pods_only=options.own_pods_only,
        )
        status = Status(engine, configuration, dead_tasks=self._tasks.dead)
        lease = options.lease and LeaseFollower(client.pool(1), *options.lease, options.identity)

        # Instructions go to the writer and outcomes come back, so these refer to each other.
        driver: Driver = Driver(status, lambda write: writer.perform(write), lambda ask: barrier.ask(ask))
        leadership: Leadership = Leadership(
            status, driver, lease.leads if lease else lambda: True, lambda: writer.abandon()
        )
        writer: Writer = Writer(
            client,
            driver,
            options.identity,
            lambda: status.configuration.settings,
            leadership.leads,
            leadership.stale,
        )
        pods = PodMirror(driver)
        nodes = FactsMirror(driver, decode_node)
        watching = client.pool(_UNLIMITED)
        watches = cluster_watches(watching, driver, pods, nodes)
        status.optional_watches = optional = [
            OptionalWatch(watching, driver, kind) for kind in OPTIONAL_KINDS
        ]
        barrier: WatchBarrier = WatchBarrier(driver, watches[:2])
        status.watches = [watch.health for watch in (*watches, *source.watches)]

        api: ASGIApp = create_api(status)
        if lease:
            leader = LeaderPod(client.pool(1), lease, options.namespace, self._api.address.port)
            api = self._relay = Relay(api, leader.address, options.api_cert)
        if options.api_auth:
            api = RequireToken(api, TokenAuthorizer(client.pool(4)).judge)

        extender = after_taking_over(
            create_extender(driver, pods.decode, status.counters.observe_webhook), status
        )
        start("the extender", self._extender.serve(extender))
        start("the API listener", self._api.serve(api))
        start("allocation", driver.run())
        start("the check of leadership", leadership.run())
        start("the writer", writer.run())
        start("the proof of the watches", barrier.run())
        start("the pod editor", writer.editor.run())
        start("the admission of PodGroups", writer.admitter.run())
        start("the event recorder", writer.recorder.run())
        start("reloading", follow_configuration(source, status, driver, writer.recorder.record))
        start("self-repair", Repairer(status, driver, pods.pods, nodes.facts).run())
        start("the renewal of credentials", client.keep_credentials_fresh())
        start("garbage collection", collect_garbage())
        bookkeeper = self._bookkeeper = Bookkeeper(
            status,
            driver,
            UsageMap(client.pool(1, patch_type=APPLY), options.namespace),
            leadership.leads,
            writer.recorder.record,
        )
        start("the usage history", bookkeeper.run())
        start("history", sample_history(status))
        if self._admission:
            for name, job in self._admission.jobs(client, status, source).items():
                start(name, job)
        if lease:
            status.lost_sight_of_lease = lease.has_lost_sight
            start("the Lease follower", lease.run(watches[0].catch_up, leadership.leads))
        for watch in watches:
            start(f"the watch on {watch.health.name}", watch.run())
        for each in optional:
            start(f"the watch on {each.health.name}", each.run())
        log.info("listening", extra={"extender": str(self._extender.address), "api": str(self._api.address)})

        await bookkeeper.load()
        for watch in watches:
            await watch.listed.wait()
        for each in optional:
            await each.first_answer()
        leadership.stale()
        driver.tell(engine.synced)
        log.info("listed the cluster", extra={"pods": len(pods.pods)})
        try:
            await asyncio.Future()
        finally:
            driver.close()


async def _first_configuration(source: Source) -> Configuration:
    try:
        return await source.load()
    except Unusable as error:
        raise StartupError(f"cannot use {source.name}: {error}") from error
