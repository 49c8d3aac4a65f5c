"""The read-only API listener. Routes are `async`, so that they run on the loop that owns the core."""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.responses import PlainTextResponse
from starlette.exceptions import HTTPException

from app.web.api import dashboard, snapshot
from app.web.api.health import dead_tasks
from app.web.api.metrics import routes as metrics
from app.web.api.own import routes as own
from app.web.api.own import usage
from app.web.api.status import Status
from app.web.api.yunikorn import cluster_routes, event_routes, partition_routes
from app.web.http.replies import error_reply

_PARTITION = "/ws/v1/partition/{partition}"
_PROBE: dict[str, Any] = {
    "response_class": PlainTextResponse,
    "responses": {503: {"content": {"text/plain": {}}}},
}


class _Api(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """A malformed parameter gives 400 here, where FastAPI describes 422."""
        description = super().openapi()
        for operations in description["paths"].values():
            for operation in operations.values():
                operation["responses"].pop("422", None)
        return description


def create_api(status: Status) -> FastAPI:
    api = _Api(title="Usher", version=version("kube-usher"), docs_url=None, redoc_url=None)
    api.add_middleware(GZipMiddleware, minimum_size=1400, compresslevel=1)

    @api.exception_handler(HTTPException)
    async def refused(_: Request, error: HTTPException) -> Response:
        reply = error_reply(error.status_code, error.detail)
        reply.headers.update(error.headers or {})
        return reply

    @api.exception_handler(RequestValidationError)
    async def malformed(_: Request, error: RequestValidationError) -> Response:
        return error_reply(400, "; ".join(f"{each['loc'][-1]}: {each['msg']}" for each in error.errors()))

    @api.get("/healthz", **_PROBE)
    async def healthz() -> PlainTextResponse:
        """Fails only when a restart would help: a background task has died."""
        return _probe(dead_tasks(status))

    @api.get("/healthz/scheduler", **_PROBE)
    async def scheduler_healthz() -> PlainTextResponse:
        """For the scheduler beside this replica: fails when it should give up its Lease."""
        return _probe(dead_tasks(status) or status.why_scheduler_should_yield())

    @api.get("/readyz", **_PROBE)
    async def readyz() -> PlainTextResponse:
        """Passes while the view of the cluster is complete and current."""
        return _probe(status.why_unready())

    api.include_router(own.create_router(status), prefix="/usher/v1")
    api.include_router(usage.create_router(status), prefix="/usher/v1")
    api.include_router(snapshot.create_router(status))
    api.include_router(cluster_routes.create_router(status))
    api.include_router(partition_routes.create_router(status), prefix=_PARTITION)
    api.include_router(partition_routes.create_usage_router(status), prefix=f"{_PARTITION}/usage")
    api.include_router(event_routes.create_router(status), prefix="/ws/v1/events")
    api.include_router(metrics.create_router(status))
    api.include_router(dashboard.router)
    api.openapi()  # FastAPI would build its routes at the first request, and stall the webhooks then
    return api


def _probe(problem: str) -> PlainTextResponse:
    return PlainTextResponse(f"{problem or 'ok'}\n", 503 if problem else 200)
