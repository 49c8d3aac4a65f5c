"""Removes Usher's gate from every pod, and gangs' placeholders, with no running Usher."""

import asyncio
from collections.abc import AsyncIterator, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from app.kube.client import ApiError, Json, Pool, backoff
from app.kube.encode import scheduled_condition
from app.model import names

CONNECTIONS = 16
_PAGE_SIZE = 500
_PAGE_SECONDS = 60.0
_ATTEMPTS = 5
_UNGATE: Json = {"spec": {"schedulingGates": [{"$patch": "delete", "name": names.GATE}]}}


@dataclass(slots=True)
class Ungated:
    freed: int = 0
    deleted: int = 0
    failures: list[str] = field(default_factory=list)


class _Leftover(NamedTuple):
    namespace: str
    name: str
    is_placeholder: bool
    unmark: Json | None


async def ungate_all(
    pool: Pool, scheduler_names: Collection[str] = (), *, placeholders: bool = False
) -> Ungated:
    """Free the pods of these schedulers, or of all. With `placeholders`, delete those too.

    Raises `ApiError` if the pods cannot be listed. A pod that cannot be patched stops no other.
    """
    # Listed in full first: a continue token expires after minutes, which patching a large backlog could take.
    leftovers = iter([each async for each in _leftovers(pool, scheduler_names, placeholders)])
    result = Ungated()

    async def work() -> None:
        for namespace, name, is_placeholder, unmark in leftovers:
            path = f"/api/v1/namespaces/{namespace}/pods/{name}"
            if unmark:
                with suppress(ApiError):  # the gate matters more, and a scheduler's attempt replaces the mark
                    await _send(pool, "PATCH", f"{path}/status", unmark)
            try:
                if is_placeholder:
                    await _send(pool, "DELETE", path, None)
                    result.deleted += 1
                else:
                    await _send(pool, "PATCH", path, _UNGATE)
                    result.freed += 1
            except ApiError as error:
                if error.status != 404:
                    result.failures.append(f"{namespace}/{name}: {error}")

    await asyncio.gather(*(work() for _ in range(CONNECTIONS)))
    return result


async def _leftovers(
    pool: Pool, scheduler_names: Collection[str], placeholders: bool
) -> AsyncIterator[_Leftover]:
    query = {"limit": str(_PAGE_SIZE)} | ({} if placeholders else {"fieldSelector": "spec.nodeName="})
    while True:
        page = await pool.get("/api/v1/pods", query, _PAGE_SECONDS)
        for pod in page.get("items") or ():
            metadata, spec = pod["metadata"], pod["spec"]
            if scheduler_names and spec["schedulerName"] not in scheduler_names:
                continue
            if placeholders and metadata.get("annotations", {}).get(names.PLACEHOLDER) == "true":
                yield _Leftover(metadata["namespace"], metadata["name"], True, None)
            elif any(gate["name"] == names.GATE for gate in spec.get("schedulingGates", ())):
                yield _Leftover(metadata["namespace"], metadata["name"], False, _unmarking(pod))
        if not page["metadata"].get("continue"):
            return
        query["continue"] = page["metadata"]["continue"]


def _unmarking(pod: Json) -> Json | None:
    """The patch that takes back Usher's mark for autoscalers and its nomination, if the pod has either."""
    status = pod.get("status", {})
    messages = (condition.get("message", "") for condition in status.get("conditions", ()))
    if not (status.get("nominatedNodeName") or any(text.startswith(names.GATED_PREFIX) for text in messages)):
        return None
    return {
        "metadata": {"resourceVersion": pod["metadata"]["resourceVersion"]},  # so it is still gated
        "status": {"conditions": [scheduled_condition(None)], "nominatedNodeName": None},
    }


async def _send(pool: Pool, method: str, path: str, body: Json | None) -> None:
    for attempt in range(1, _ATTEMPTS + 1):
        try:
            await pool.send(method, path, body)
            return
        except ApiError as error:
            if attempt == _ATTEMPTS or not error.transient:
                raise
            await asyncio.sleep(backoff(attempt, error))
