"""Removes Usher's gate from every pod, with no running Usher."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass, field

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
    failures: list[str] = field(default_factory=list)


async def ungate_all(pool: Pool) -> Ungated:
    """Raises `ApiError` if the pods cannot be listed. A pod that cannot be patched stops no other."""
    # Listed in full first: a continue token expires after minutes, which patching a large backlog could take.
    gated = iter([pod async for pod in _gated_pods(pool)])
    result = Ungated()

    async def work() -> None:
        for namespace, name, unmark in gated:
            path = f"/api/v1/namespaces/{namespace}/pods/{name}"
            if unmark:
                with suppress(ApiError):  # the gate matters more, and a scheduler's attempt replaces the mark
                    await _patch(pool, f"{path}/status", unmark)
            try:
                await _patch(pool, path, _UNGATE)
                result.freed += 1
            except ApiError as error:
                if error.status != 404:
                    result.failures.append(f"{namespace}/{name}: {error}")

    await asyncio.gather(*(work() for _ in range(CONNECTIONS)))
    return result


async def _gated_pods(pool: Pool) -> AsyncIterator[tuple[str, str, Json | None]]:
    query = {"fieldSelector": "spec.nodeName=", "limit": str(_PAGE_SIZE)}
    while True:
        page = await pool.get("/api/v1/pods", query, _PAGE_SECONDS)
        for pod in page.get("items") or ():
            if any(gate["name"] == names.GATE for gate in pod["spec"].get("schedulingGates", ())):
                yield pod["metadata"]["namespace"], pod["metadata"]["name"], _unmarking(pod)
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


async def _patch(pool: Pool, path: str, patch: Json) -> None:
    for attempt in range(1, _ATTEMPTS + 1):
        try:
            await pool.send("PATCH", path, patch)
            return
        except ApiError as error:
            if attempt == _ATTEMPTS or not error.transient:
                raise
            await asyncio.sleep(backoff(attempt, error))
