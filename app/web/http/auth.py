"""Requires a Kubernetes bearer token on everything but the probes, which a kubelet calls without one."""

from collections.abc import Awaitable, Callable
from http import HTTPStatus

from starlette.types import ASGIApp, Receive, Scope, Send

from app.web.http.plumbing import header
from app.web.http.replies import error_reply

Judge = Callable[[str, str, str], Awaitable[HTTPStatus]]  # of a token, a verb and a path

OPEN_PATHS = frozenset({"/healthz", "/healthz/scheduler", "/readyz"})
MAX_TOKEN_BYTES = 64 * 1024

_PROBLEMS = {
    HTTPStatus.UNAUTHORIZED: "a valid Kubernetes bearer token is required",
    HTTPStatus.FORBIDDEN: "this user has no RBAC rule with this path among its nonResourceURLs",
    HTTPStatus.SERVICE_UNAVAILABLE: "the API server cannot be asked about this token",
}


class RequireToken:
    def __init__(self, app: ASGIApp, judge: Judge) -> None:
        self._app = app
        self._judge = judge

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        verdict = await self._verdict(scope)
        if verdict is HTTPStatus.OK:
            await self._app(scope, receive, send)
        else:
            reply = error_reply(verdict, _PROBLEMS[verdict])
            if verdict is HTTPStatus.UNAUTHORIZED:
                reply.headers["WWW-Authenticate"] = "Bearer"
            await reply(scope, receive, send)

    async def _verdict(self, scope: Scope) -> HTTPStatus:
        if scope["path"] in OPEN_PATHS:
            return HTTPStatus.OK
        scheme, _, token = header(scope, b"authorization").decode("latin-1").partition(" ")
        if scheme.lower() != "bearer" or not 0 < len(token) <= MAX_TOKEN_BYTES:
            return HTTPStatus.UNAUTHORIZED
        return await self._judge(token.strip(), scope["method"].lower(), scope["path"])
