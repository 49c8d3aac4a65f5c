"""The admission listener: AdmissionReviews in, verdicts and JSON patches out.

Every new pod in the cluster waits for this, so it is a bare ASGI application.
"""

import base64
import logging
from collections.abc import Callable, Mapping
from typing import Any, Protocol

import orjson
from starlette.types import Receive, Scope, Send

from app.model import names
from app.model.odd_json import leniently
from app.model.pod import PodFacts, User
from app.model.webhooks import Changes, Denial, PodDraft, Request
from app.web.http.plumbing import Rejected, read_body, send_json

log = logging.getLogger(__name__)

MAX_REQUEST_BYTES = 32 * 2**20  # an object and its old self at etcd's 1.5 MiB, with every character escaped

Json = dict[str, Any]

_TEMPLATE = ("spec", "template")
# Where each kind keeps its pod, by API group and kind.
POD_PATHS: Mapping[tuple[str, str], tuple[str, ...]] = {
    ("", "Pod"): (),
    ("", "ReplicationController"): _TEMPLATE,
    ("apps", "Deployment"): _TEMPLATE,
    ("apps", "ReplicaSet"): _TEMPLATE,
    ("apps", "StatefulSet"): _TEMPLATE,
    ("apps", "DaemonSet"): _TEMPLATE,
    ("batch", "Job"): _TEMPLATE,
    ("batch", "CronJob"): ("spec", "jobTemplate", *_TEMPLATE),
}


class Reviewer(Protocol):
    @property
    def ready(self) -> bool: ...
    async def review(self, request: Request) -> Changes | Denial: ...
    async def review_config_map(self, namespace: str, name: str, config_map: Json) -> Changes | Denial: ...


class AdmissionWebhook:
    def __init__(self, reviewer: Reviewer, decode_pod: Callable[[Json], PodFacts]) -> None:
        """`decode_pod` raises ValueError for a pod of the wrong shape."""
        self._reviewer = reviewer
        self._decode_pod = decode_pod

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            status, reply = 200, await self._answer(scope, receive)
        except Rejected as error:
            status, reply = error.status, {"message": str(error)}
        except Exception:
            log.exception("an admission review failed")
            status, reply = 500, {"message": "internal error; see Usher's log"}
        await send_json(send, status, reply)

    async def _answer(self, scope: Scope, receive: Receive) -> Json:
        path = scope["path"]
        if path not in ("/mutate", "/validate-conf", "/health"):
            raise Rejected("the paths are /mutate, /validate-conf and /health", 404)
        if not self._reviewer.ready:
            raise Rejected("Usher is still reading the cluster", 503)
        if path == "/health":
            return {"message": "ok"}
        if scope["method"] != "POST":
            raise Rejected("the webhooks take POST only", 405)
        try:
            review = leniently(orjson.loads, await read_body(scope, receive, MAX_REQUEST_BYTES))
        except orjson.JSONDecodeError as error:
            raise Rejected(f"the request is not JSON: {error}") from None
        request = _field(review, "request", dict)
        uid = _field(request, "uid", str)
        if not uid:
            raise Rejected("this is not an AdmissionReview: it has no request.uid")
        response = await (self._mutate if path == "/mutate" else self._validate)(request)
        return {
            "apiVersion": "admission.k8s.io/v1",
            "kind": "AdmissionReview",
            "response": {"uid": uid, **response},
        }

    async def _mutate(self, request: Json) -> Json:
        kind, operation = _kind(request), _field(request, "operation", str)
        if kind not in POD_PATHS or operation not in ("CREATE", "UPDATE"):
            return {"allowed": True}
        path, namespace = POD_PATHS[kind], _field(request, "namespace", str)
        pod = _descend(request, ("object", *path))
        try:
            new = self._draft(pod, namespace, is_template=bool(path))
            old = None
            if operation == "UPDATE":
                old = self._draft(_descend(request, ("oldObject", *path)), namespace, is_template=bool(path))
        except ValueError as error:  # a negative request, say, which the API server goes on to refuse
            return _refusal(Denial(f"the pod is not valid: {error}"))
        verdict = await self._reviewer.review(Request(_requester(request), kind[1], new, old))
        if isinstance(verdict, Denial):
            return _refusal(verdict)
        if patch := _patch(pod, "".join(f"/{key}" for key in path), verdict):
            encoded = base64.b64encode(orjson.dumps(patch)).decode()
            return {"allowed": True, "patchType": "JSONPatch", "patch": encoded}
        return {"allowed": True}

    async def _validate(self, request: Json) -> Json:
        config_map = _field(request, "object", dict)
        if _kind(request) != ("", "ConfigMap") or not config_map:
            return {"allowed": True}
        old = _field(request, "oldObject", dict)
        if old and all(old.get(part) == config_map.get(part) for part in ("data", "binaryData")):
            return {"allowed": True}  # even a bad map may lose a finalizer
        name = _field(_field(config_map, "metadata", dict), "name", str)
        verdict = await self._reviewer.review_config_map(_field(request, "namespace", str), name, config_map)
        return _refusal(verdict) if isinstance(verdict, Denial) else {"allowed": True}

    def _draft(self, pod: Json, namespace: str, *, is_template: bool) -> PodDraft:
        metadata, spec = _field(pod, "metadata", dict), _field(pod, "spec", dict)
        if is_template:
            spec = {"schedulerName": spec.get("schedulerName")}
        facts = self._decode_pod({"metadata": {**metadata, "namespace": namespace}, "spec": spec})
        return PodDraft(
            facts,
            user_info=_field(_field(metadata, "annotations", dict), names.USER_INFO, str),
            controlled=any(owner.get("controller") for owner in _field(metadata, "ownerReferences", list)),
        )


def _field(parent: object, key: str, expected: type) -> Any:
    """An absent or null field is empty."""
    if not isinstance(parent, dict):
        raise Rejected("the request must be a JSON object")
    value = parent.get(key)
    if value is None:
        return expected()
    if not isinstance(value, expected):
        raise Rejected(f"the field {key} has the wrong type")
    return value


def _descend(parent: Json, path: tuple[str, ...]) -> Json:
    for key in path:
        parent = _field(parent, key, dict)
    return parent


def _kind(request: Json) -> tuple[str, str]:
    kind = _field(request, "kind", dict)
    return _field(kind, "group", str), _field(kind, "kind", str)


def _requester(request: Json) -> User:
    user = _field(request, "userInfo", dict)
    groups = _field(user, "groups", list)
    if not all(isinstance(group, str) for group in groups):
        raise Rejected("the field groups has the wrong type")
    return User(_field(user, "username", str), tuple(groups))


def _refusal(denial: Denial) -> Json:
    return {"allowed": False, "status": {"code": 403, "reason": "Forbidden", "message": denial.problem}}


def _patch(pod: Json, pointer: str, changes: Changes) -> list[Json]:
    """Each `add` sets a whole map or list, so it works whether or not that was there."""
    if not pod:
        return []  # a ReplicationController with no template, which the API server goes on to refuse
    metadata, spec = _field(pod, "metadata", dict), _field(pod, "spec", dict)
    values: Json = {} if pod.get("metadata") is not None else {"metadata": {}}
    for key, added in (("labels", changes.labels), ("annotations", changes.annotations)):
        if added:
            values[f"metadata/{key}"] = {**_field(metadata, key, dict), **added}
    if changes.scheduler_name:
        values["spec/schedulerName"] = changes.scheduler_name
    if changes.gate:
        values["spec/schedulingGates"] = [*_field(spec, "schedulingGates", list), {"name": names.GATE}]
    return [{"op": "add", "path": f"{pointer}/{key}", "value": value} for key, value in values.items()]
