"""Asks the API server who may do what: Usher itself at start-up, and callers of the API listener."""

import asyncio
import hashlib
from http import HTTPStatus
from typing import NamedTuple

from cachetools import TTLCache

from app.kube.client import ApiError, Json, Pool, parse

REVIEW_SECONDS = 10  # how long a verdict on a caller is remembered
_REMEMBERED = 1024
_AUTHENTICATION = "authentication.k8s.io"
_AUTHORIZATION = "authorization.k8s.io"


class Right(NamedTuple):
    verb: str
    resource: str  # with any subresource: `pods/binding`
    group: str = ""
    namespace: str = ""
    name: str = ""

    def __str__(self) -> str:
        scope = f" in {self.namespace}" if self.namespace else ""
        return f"{self.verb} {self.resource} {self.name}".rstrip() + scope


REVIEW_RIGHTS = (
    Right("create", "tokenreviews", _AUTHENTICATION),
    Right("create", "subjectaccessreviews", _AUTHORIZATION),
)


async def may_i(pool: Pool, right: Right) -> bool:
    resource, _, subresource = right.resource.partition("/")
    spec = {"resourceAttributes": {**right._asdict(), "resource": resource, "subresource": subresource}}
    return bool((await _review(pool, _AUTHORIZATION, "SelfSubjectAccessReview", spec)).get("allowed"))


class TokenAuthorizer:
    """Judges a bearer token as Kubernetes' own components do for `/metrics`."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._verdicts: TTLCache[tuple[bytes, str, str], HTTPStatus] = TTLCache(_REMEMBERED, REVIEW_SECONDS)
        self._reviewing = asyncio.Semaphore(4)

    async def judge(self, token: str, verb: str, path: str) -> HTTPStatus:
        key = (hashlib.sha256(token.encode()).digest(), verb, path)
        if verdict := self._verdicts.get(key):
            return verdict
        try:
            async with asyncio.timeout(REVIEW_SECONDS), self._reviewing:
                verdict = self._verdicts[key] = await self._ask(token, verb, path)
        except (ApiError, TimeoutError):
            return HTTPStatus.SERVICE_UNAVAILABLE
        return verdict

    async def _ask(self, token: str, verb: str, path: str) -> HTTPStatus:
        identity = await _review(self._pool, _AUTHENTICATION, "TokenReview", {"token": token})
        if not identity.get("authenticated"):
            return HTTPStatus.UNAUTHORIZED
        user = identity["user"]
        spec = {
            "user": user.get("username"),
            "uid": user.get("uid"),
            "groups": user.get("groups"),
            "extra": user.get("extra"),
            "nonResourceAttributes": {"verb": verb, "path": path},
        }
        access = await _review(self._pool, _AUTHORIZATION, "SubjectAccessReview", spec)
        return HTTPStatus.OK if access.get("allowed") else HTTPStatus.FORBIDDEN


async def _review(pool: Pool, group: str, kind: str, spec: Json) -> Json:
    body = {"apiVersion": f"{group}/v1", "kind": kind, "spec": spec}
    reply = parse(await pool.send("POST", f"/apis/{group}/v1/{kind.lower()}s", body))
    return reply.get("status") or {}
