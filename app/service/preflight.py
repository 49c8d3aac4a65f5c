"""Checks at start-up that the cluster is there and that Usher has every right that it will need."""

import asyncio
import time
from collections.abc import Iterator

from app.config.loading import CONFIGS_MAP, DEFAULTS_MAP
from app.kube.access import REVIEW_RIGHTS, Right, may_i
from app.kube.client import ApiError, Pool, backoff
from app.kube.mirrors import KINDS
from app.service.admission import admission_rights
from app.service.options import Options, StartupError

PATIENCE_SECONDS = 5.0

PLACEHOLDER_RIGHTS = [Right("create", "pods"), Right("delete", "pods")]


def needed_rights(options: Options) -> Iterator[Right]:
    for verb in ("list", "watch"):
        yield Right(verb, "pods")
        yield from (Right(verb, kind.resource, kind.group) for kind in KINDS)
        if options.queues is None:
            for name in (DEFAULTS_MAP, CONFIGS_MAP):
                yield Right(verb, "configmaps", "", options.namespace, name)
    yield from (Right("get", "pods"), Right("patch", "pods"), Right("patch", "pods/status"))
    yield from (Right("create", "pods/binding"), Right("create", "pods/eviction"))
    yield from (Right("create", "events"), Right("patch", "events"))
    if options.lease:
        yield Right("get", "leases", "coordination.k8s.io", *options.lease)
    if options.api_auth:
        yield from REVIEW_RIGHTS
    yield from admission_rights(options)


async def require_rights(pool: Pool, server: str, rights: list[Right]) -> None:
    allowed = await asyncio.gather(*(_is_allowed(pool, server, right) for right in rights))
    if missing := [str(right) for right, granted in zip(rights, allowed, strict=True) if not granted]:
        raise StartupError(f"these credentials lack the right to: {', '.join(missing)}")


async def _is_allowed(pool: Pool, server: str, right: Right) -> bool:
    give_up_at, failures = time.monotonic() + PATIENCE_SECONDS, 0
    while True:
        try:
            return await may_i(pool, right)
        except ApiError as error:
            if not error.transient:
                raise StartupError(
                    f"the API server at {server} refused these credentials: {error}"
                ) from error
            if time.monotonic() > give_up_at:
                raise StartupError(f"cannot reach the API server at {server}: {error}") from error
            failures += 1
            await asyncio.sleep(backoff(failures, error, cap=1))
