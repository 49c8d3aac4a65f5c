"""The four webhooks of kube-scheduler's extender protocol.

The scheduler calls filter for one pod at a time and waits, so every microsecond here comes off the whole
cluster's throughput. That is why no web framework stands in between.

A request is checked whole before the core hears of it, so a malformed one changes nothing.
"""

import logging
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

import orjson

from app.model import names
from app.model.pod import PodFacts
from app.model.refusals import NotActing, Refusal
from app.model.wording import describe
from app.web.http.calls import Call, Reply, error_reply
from app.web.http.plumbing import Rejected

if TYPE_CHECKING:
    from app.core.run.webhooks import Verdict

log = logging.getLogger(__name__)


Json = dict[str, Any]


class Webhooks(Protocol):
    def filter(self, pod: PodFacts, nodes: Sequence[str]) -> "Verdict": ...
    def prioritize(self, pod: PodFacts, nodes: Sequence[str]) -> list[int]: ...
    async def bind(self, uid: str, node: str) -> Refusal | None: ...
    def preempt(self, pod: PodFacts, proposals: Mapping[str, Sequence[str]]) -> dict[str, list[str]]: ...


class Extender:
    def __init__(
        self,
        webhooks: Webhooks,
        decode_pod: Callable[[Json], PodFacts],
        observe: Callable[[str, float], None],
    ) -> None:
        """`observe` is given each call's verb and its duration in seconds."""
        self._webhooks = webhooks
        self._decode_pod = decode_pod
        self._observe = observe
        self._verbs: dict[str, Callable[[Json], Awaitable[object]]] = {
            "filter": self._filter,
            "prioritize": self._prioritize,
            "bind": self._bind,
            "preempt": self._preempt,
        }

    async def answer(self, call: Call) -> Reply:
        started = time.perf_counter()
        verb = call.path.strip(b"/").decode("latin-1")
        try:
            if verb not in self._verbs:
                raise Rejected("the webhooks are /filter, /prioritize, /bind and /preempt", 404)
            if call.method != b"POST":
                raise Rejected("the webhooks take POST only", 405)
            return Reply(200, orjson.dumps(await self._verbs[verb](_parse(call.body))))
        except Rejected as error:
            log.warning("refused a webhook request", extra={"verb": verb[:40], "problem": str(error)})
            return error_reply(error.status, str(error))
        except Exception:
            log.exception("a webhook failed", extra={"verb": verb})
            return error_reply(500, "internal error; see its log")
        finally:
            if verb in self._verbs:
                self._observe(verb, time.perf_counter() - started)

    async def _filter(self, request: Json) -> Json:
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

    async def _prioritize(self, request: Json) -> list[Json]:
        offered, _ = _offered(request)
        scores = self._webhooks.prioritize(self._pod(request), offered)
        return [{"Host": name, "Score": score} for name, score in zip(offered, scores, strict=True)]

    async def _bind(self, request: Json) -> Json:
        refusal = await self._webhooks.bind(_text(request, "PodUID"), _text(request, "Node"))
        return {"Error": "" if refusal is None else _words(refusal)}

    async def _preempt(self, request: Json) -> Json:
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


def _parse(body: bytearray) -> Json:
    try:
        request = orjson.loads(body)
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
    return names.REFUSAL_PREFIX + describe(refusal)
