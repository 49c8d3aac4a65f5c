"""The four webhooks of kube-scheduler's extender protocol.

The scheduler calls filter for one pod at a time and waits, so every microsecond here comes off the whole
cluster's throughput. That is why the routes are plain: bytes in and out, with no models or dependencies.

A request is checked whole before the core hears of it, so a malformed one changes nothing.
"""

import logging
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Protocol

import orjson
from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from app.model import names
from app.model.odd_json import leniently
from app.model.pod import PodFacts
from app.model.refusals import NotActing, Refusal
from app.model.webhooks import Verdict
from app.model.wording import describe_stably
from app.web.http.plumbing import Rejected, read_body, send_encoded

log = logging.getLogger(__name__)

MAX_BODY_BYTES = 256 * 2**20  # 5,000 whole Node objects of 50 KiB each

Json = dict[str, Any]


class Webhooks(Protocol):
    def filter(self, pod: PodFacts, nodes: Sequence[str]) -> Verdict: ...
    def prioritize(self, pod: PodFacts, nodes: Sequence[str]) -> list[int]: ...
    async def bind(self, uid: str, node: str) -> Refusal | None: ...
    def preempt(self, pod: PodFacts, proposals: Mapping[str, Sequence[str]]) -> dict[str, list[str]]: ...


def create_extender(
    webhooks: Webhooks, decode_pod: Callable[[Json], PodFacts], observe: Callable[[str, float], None]
) -> FastAPI:
    """`observe` is given each call's verb and its duration in seconds."""

    # FastAPI would look for a telemetry provider at every call.
    app = FastAPI(openapi_url=None, telemetry={"tracing": False, "metrics": False, "logs": False})
    verbs = _Verbs(webhooks, decode_pod)
    # The scheduler joins its URL and a verb with a slash, whichever slashes the verb has already.
    for path in ("/{}", "/{}/", "//{}", "//{}/"):
        for verb in (verbs.filter, verbs.bind, verbs.prioritize, verbs.preempt):
            app.router.routes.append(
                Route(path.format(verb.__name__), _Endpoint(verb, observe), methods=["POST"])
            )

    @app.exception_handler(404)
    async def no_such_webhook(request: Request, _: Exception) -> Response:
        return JSONResponse(
            _refusal(request.scope, "the webhooks are /filter, /prioritize, /bind and /preempt"), 404
        )

    @app.exception_handler(405)
    async def not_a_post(request: Request, _: Exception) -> Response:
        return JSONResponse(_refusal(request.scope, "the webhooks take POST only"), 405)

    return app


class _Endpoint:
    def __init__(
        self, handle: Callable[[Json], Awaitable[object]], observe: Callable[[str, float], None]
    ) -> None:
        self._verb, self._handle, self._observe = handle.__name__, handle, observe

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            status, reply = 200, await self._answer(await read_body(scope, receive, MAX_BODY_BYTES))
        except Rejected as error:
            status, reply = error.status, orjson.dumps(_refusal(scope, str(error)))
        except Exception:
            log.exception("a webhook failed", extra={"verb": self._verb})
            status, reply = 500, orjson.dumps({"Error": names.REFUSAL_PREFIX + "internal error; see its log"})
        await send_encoded(send, status, reply)

    async def _answer(self, body: bytes) -> bytes:
        started = time.perf_counter()
        try:
            return orjson.dumps(await self._handle(_parse(body)))
        finally:
            self._observe(self._verb, time.perf_counter() - started)


def _refusal(scope: Scope, problem: str) -> Json:
    log.warning(
        "refused a webhook request", extra={"verb": scope["path"].strip("/")[:40], "problem": problem}
    )
    return {"Error": names.REFUSAL_PREFIX + problem}


class _Verbs:
    """Each takes a request as the scheduler writes it, and gives the reply as the scheduler reads it."""

    def __init__(self, webhooks: Webhooks, decode_pod: Callable[[Json], PodFacts]) -> None:
        self._webhooks = webhooks
        self._decode_pod = decode_pod

    async def filter(self, request: Json) -> Json:
        offered, objects = _offered(request)
        pod = self._pod(request)
        passed: Sequence[str] = ()
        reply: Json = {}
        if offered:
            verdict = self._webhooks.filter(pod, offered)
            passed = verdict.passed
            if isinstance(verdict.refusal, NotActing):  # nobody may wake it, so the scheduler must retry
                reply["Error"] = _words(verdict.refusal)
            elif not passed and verdict.refusal is not None:  # reasons are shown only when no node passes
                reply["FailedAndUnresolvableNodes"] = dict.fromkeys(offered, _words(verdict.refusal))
        if objects is None:
            reply["NodeNames"] = passed
        else:
            reply["Nodes"] = {"items": [objects[name] for name in passed]}
        return reply

    async def prioritize(self, request: Json) -> list[Json]:
        offered, _ = _offered(request)
        scores = self._webhooks.prioritize(self._pod(request), offered)
        return [{"Host": name, "Score": score} for name, score in zip(offered, scores, strict=True)]

    async def bind(self, request: Json) -> Json:
        refusal = await self._webhooks.bind(_text(request, "PodUID"), _text(request, "Node"))
        return {"Error": "" if refusal is None else _words(refusal)}

    async def preempt(self, request: Json) -> Json:
        proposals, violations = _proposals(request)
        approved = self._webhooks.preempt(self._pod(request), proposals)
        return {
            "NodeNameToMetaVictims": {
                node: {"Pods": [{"UID": uid} for uid in uids], "NumPDBViolations": violations.get(node, 0)}
                for node, uids in approved.items()
                if uids  # the scheduler takes a node without victims for an error
            }
        }

    def _pod(self, request: Json) -> PodFacts:
        pod = _field(request, "Pod")
        metadata = _field(pod, "metadata")
        for key in ("uid", "namespace", "name"):
            _text(metadata, key)
        try:
            return self._decode_pod(pod)
        except Exception as error:
            raise Rejected(f"the Pod cannot be read: {error}") from error


def _parse(body: bytes) -> Json:
    try:
        request = leniently(orjson.loads, body)
    except orjson.JSONDecodeError as error:
        raise Rejected(f"the request is not JSON: {error}") from error
    if not isinstance(request, dict):
        raise Rejected("the request must be a JSON object")
    return request


def _offered(request: Json) -> tuple[list[str], dict[str, Json] | None]:
    """The nodes' names, and their objects if the request came in that form."""
    offered = request.get("NodeNames")
    if offered is not None:
        if not isinstance(offered, list) or not set(map(type, offered)) <= {str}:
            raise Rejected("NodeNames must be a list of names")
        return offered, None
    if request.get("Nodes") is None:
        raise Rejected("the request has neither NodeNames nor Nodes")
    nodes = _list(_field(request, "Nodes"), "items")
    objects = {_text(_field(node, "metadata"), "name"): node for node in nodes}
    return list(objects), objects


def _proposals(request: Json) -> tuple[dict[str, list[str]], dict[str, int]]:
    """By node: the victims' UIDs, and how many disruption budgets they would break."""
    by_uid = request.get("NodeNameToMetaVictims") is not None
    if not by_uid and request.get("NodeNameToVictims") is None:
        raise Rejected("the request has neither NodeNameToMetaVictims nor NodeNameToVictims")
    nodes = _field(request, "NodeNameToMetaVictims" if by_uid else "NodeNameToVictims")
    proposals = {
        node: [
            _text(pod, "UID") if by_uid else _text(_field(pod, "metadata"), "uid")
            for pod in _list(_field(nodes, node), "Pods")
        ]
        for node in nodes
    }
    return proposals, {node: victims.get("NumPDBViolations", 0) for node, victims in nodes.items()}


def _field(parent: Json, key: str) -> Json:
    value = parent.get(key)
    if not isinstance(value, dict):
        raise Rejected(f"{key[:253]} is missing or is not an object")
    return value


def _list(parent: Json, key: str) -> list[Json]:
    value = parent.get(key)
    if value is None:  # Go's empty list
        return []
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        raise Rejected(f"{key} must be a list of objects")
    return value


def _text(parent: Json, key: str) -> str:
    value = parent.get(key)
    if not value or not isinstance(value, str):
        raise Rejected(f"{key} is missing or is not a string")
    return value


def _words(refusal: Refusal) -> str:
    return names.REFUSAL_PREFIX + describe_stably(refusal)
