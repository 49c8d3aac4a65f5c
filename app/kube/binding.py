"""Posts Bindings and tells the core exactly what is known of the outcome, since quotas rest on that."""

import asyncio

from app.kube.client import ApiError, Json, Pool
from app.kube.encode import receipt_annotations
from app.kube.inbox import Inbox
from app.kube.pods import pod_path, read_again
from app.model import names
from app.model.instructions import Bind

_QUEUE_SECONDS = 15.0  # a large gang's Bindings are all issued at once
_THROTTLED_SECONDS = 3.0  # how long a bind may wait out 429s while the scheduler's call stays open


async def bind(pool: Pool, inbox: Inbox, instruction: Bind) -> None:
    engine, uid = inbox.engine, instruction.pod.uid
    try:
        await _post(pool, instruction)
    except ApiError as error:
        if error.status == 404:
            inbox.tell(engine.pod_gone, uid)
        elif error.status == 409:
            await _explain_conflict(pool, inbox, instruction, error)
        else:
            inbox.tell(engine.bind_unknown if error.may_have_applied else engine.bind_failed, uid, str(error))
    else:
        inbox.tell(engine.bind_succeeded, uid)


async def _post(pool: Pool, instruction: Bind) -> None:
    path, body = pod_path(instruction.pod) + "/binding", _binding(instruction)
    waited = 0.0
    while True:
        try:
            await pool.send("POST", path, body, queue_seconds=_QUEUE_SECONDS)
            return
        except ApiError as error:
            waited += error.retry_after
            if error.status != 429 or not error.retry_after or waited > _THROTTLED_SECONDS:
                raise
            await asyncio.sleep(error.retry_after)


def _binding(instruction: Bind) -> Json:
    pod = instruction.pod
    annotations = dict(receipt_annotations(instruction.receipt)) if instruction.receipt else {}
    if instruction.gang_outcome:
        annotations[names.GANG_OUTCOME] = instruction.gang_outcome.value
    if topology := instruction.gang_topology:
        annotations[names.GANG_REQUIRED_TOPOLOGY] = topology.required
        annotations[names.GANG_PREFERRED_TOPOLOGY] = topology.preferred
    return {
        "apiVersion": "v1",
        "kind": "Binding",
        # The API server checks the UID and version against the pod, and copies the annotations onto it.
        "metadata": {
            "name": pod.name,
            "uid": pod.uid,
            "resourceVersion": pod.version,
            "annotations": annotations,
        },
        "target": {"kind": "Node", "name": instruction.node},
    }


async def _explain_conflict(pool: Pool, inbox: Inbox, instruction: Bind, conflict: ApiError) -> None:
    engine, pod = inbox.engine, instruction.pod
    try:
        fresh = await read_again(pool, pod)
    except ApiError:
        inbox.tell(engine.bind_unknown, pod.uid, str(conflict))  # an earlier Binding may be the cause
        return
    if fresh is None:
        inbox.tell(engine.pod_gone, pod.uid)
    elif fresh.version == pod.version:
        # The binding endpoint reports etcd's own errors as 409 too, and such a write may still land.
        inbox.tell(engine.bind_unknown, pod.uid, str(conflict))
    else:
        inbox.tell(engine.bind_conflicted, fresh)
