"""The routes about the scheduler as a whole."""

import asyncio
import logging
import platform
import time
from functools import partial
from importlib.metadata import version
from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import PlainTextResponse, RedirectResponse
from typing_extensions import TypedDict

from app.config.loading import MAX_BYTES
from app.web.api.health import HealthReport, health_report
from app.web.api.status import Status
from app.web.api.yunikorn import configuration
from app.web.api.yunikorn.applications import show_application
from app.web.api.yunikorn.nodes import UtilizationInfo, show_node, show_utilization
from app.web.api.yunikorn.queues import PartitionInfo, show_partition, show_queue, show_rules
from app.web.http.plumbing import Rejected, read_body
from app.web.http.replies import errors, json_reply
from app.web.observers.units import PARTITION, nanoseconds

_YAML = "application/x-yaml"
_MAX_WAITING_READS = 8


class ClusterInfo(TypedDict):
    startTime: int
    rmBuildInformation: list[dict[str, str]]
    partition: str
    clusterName: str


class ApplicationCount(TypedDict):
    timestamp: int
    totalApplications: str


class ContainerCount(TypedDict):
    timestamp: int
    totalContainers: str


def create_router(status: Status) -> APIRouter:
    router, view, reply = APIRouter(), status.engine.view, partial(json_reply, status.pacer)
    build = {
        "name": "usher",
        "buildVersion": version("kube-usher"),
        "pythonVersion": platform.python_version(),
    }
    reading, places = asyncio.Lock(), asyncio.Semaphore(_MAX_WAITING_READS)

    async def in_a_thread(read: Any, *arguments: object) -> Any:
        """YAML cannot be read in slices. One thread at a time leaves the loop its share of the time."""
        if places.locked():
            raise HTTPException(503, "too many configurations are being read: try again")
        async with places, reading:
            return await asyncio.to_thread(read, *arguments)

    def cluster_id() -> str:
        return status.configuration.settings.cluster_id

    def clusters() -> list[ClusterInfo]:
        return [
            ClusterInfo(
                startTime=nanoseconds(status.started),
                rmBuildInformation=[build | {"rmId": cluster_id()}],
                partition=PARTITION,
                clusterName="kubernetes",
            )
        ]

    async def partitions() -> list[PartitionInfo]:
        return [show_partition(view, await status.summary.get(), cluster_id(), status.started)]

    def application_history() -> list[ApplicationCount]:
        return [
            ApplicationCount(timestamp=nanoseconds(at), totalApplications=str(applications))
            for at, applications, _ in status.history.by_minute
        ]

    def container_history() -> list[ContainerCount]:
        return [
            ContainerCount(timestamp=nanoseconds(at), totalContainers=str(pods))
            for at, _, pods in status.history.by_minute
        ]

    @router.get("/ws/v1/clusters", response_model=list[ClusterInfo])
    async def get_clusters() -> Response:
        return await reply(clusters())

    @router.get("/ws/v1/partitions", response_model=list[PartitionInfo])
    async def get_partitions() -> Response:
        return await reply(await partitions())

    @router.get("/ws/v1/config", responses={200: {"content": {_YAML: {}}}, **errors(503)})
    async def get_config(request: Request) -> Response:
        """YAML, or JSON if `Accept` is exactly `application/json`."""
        if request.headers.get("accept") == "application/json":
            return await reply(await in_a_thread(configuration.as_json, status.configuration))
        return Response(await in_a_thread(configuration.as_yaml, status.configuration), media_type=_YAML)

    @router.post(
        "/ws/v1/validate-conf",
        response_model=configuration.Validation,
        responses=errors(503),
        openapi_extra={"requestBody": {"content": {"text/plain": {"schema": {"type": "string"}}}}},
    )
    async def validate_conf(request: Request) -> Response:
        """Checks a queues.yaml, and changes nothing."""
        try:
            content = await read_body(request.scope, request.receive, MAX_BYTES)
        except Rejected as error:
            return await reply(configuration.Validation(allowed=False, reason=str(error)))
        return await reply(await in_a_thread(configuration.validate, content, status.configuration))

    @router.get("/ws/v1/history/apps", response_model=list[ApplicationCount])
    async def get_application_history() -> Response:
        return await reply(application_history())

    @router.get("/ws/v1/history/containers", response_model=list[ContainerCount])
    async def get_container_history() -> Response:
        return await reply(container_history())

    @router.get("/ws/v1/scheduler/healthcheck", response_model=HealthReport)
    async def healthcheck() -> Response:
        """200 even when unhealthy."""
        return await reply(health_report(status, await status.summary.get()))

    @router.get("/ws/v1/scheduler/node-utilizations", response_model=list[UtilizationInfo])
    async def node_utilizations() -> Response:
        return await reply([show_utilization(await status.summary.get(), cluster_id())])

    @router.get("/ws/v1/fullstatedump", status_code=301, response_class=RedirectResponse)
    async def moved_state_dump() -> str:
        return "/debug/fullstatedump"

    @router.get("/ws/v1/stack", status_code=301, response_class=RedirectResponse)
    async def moved_stack() -> str:
        return "/debug/stack"

    @router.get("/debug/fullstatedump", response_model=dict[str, Any], responses=errors(503))
    async def state_dump() -> Response:
        """Written while scheduling goes on, so it is not of one instant."""
        nodes = map(partial(show_node, view), list(view.nodes.values()))
        return await reply(
            {
                "timestamp": nanoseconds(time.time()),
                "partitions": await partitions(),
                "config": await in_a_thread(configuration.as_json, status.configuration),
                "applications": map(
                    partial(show_application, status), [*view.applications(), *view.finished_applications()]
                ),
                "appHistory": application_history(),
                "nodes": iter([{"partitionName": PARTITION, "nodesInfo": nodes}]),
                "clusterInfo": clusters(),
                "containerHistory": container_history(),
                "queues": iter([show_queue(view, view.root, subtree=True)]),
                "rmDiagnostics": {
                    "leading": status.leading,
                    "health": health_report(status, await status.summary.get()),
                },
                "logLevel": logging.getLevelName(logging.getLogger("app").getEffectiveLevel()).lower(),
                "placementRules": [{"partition": PARTITION, "rules": show_rules(view)}],
                "eventStreams": [
                    {"Name": host, "CreatedAt": nanoseconds(at)} for host, at in status.streams.values()
                ],
            }
        )

    @router.get("/debug/stack", response_class=PlainTextResponse)
    async def stack() -> str:
        """Where each task is waiting. No values are shown."""
        places = (
            f"{task.get_name()}: {frame.f_code.co_qualname}, line {frame.f_lineno}\n"
            for task in asyncio.all_tasks()
            for frame in task.get_stack(limit=1)
        )
        return "".join(sorted(places))

    return router
