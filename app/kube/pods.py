"""Addressing one pod. The API goes by name, and a name can come back with another UID."""

from app.kube.client import ApiError, Json, Pool
from app.kube.decode import DecodeError, decode_pod
from app.model.pod import PodFacts


def pod_path(pod: PodFacts) -> str:
    return f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}"


def decode_reply(item: Json) -> PodFacts:
    try:
        return decode_pod(item)
    except DecodeError as error:
        raise ApiError(f"the API server returned an unusable pod: {error}") from error


async def read_again(pool: Pool, pod: PodFacts) -> PodFacts | None:
    """The pod as it is now, or None if it is gone."""
    try:
        item = await pool.get(pod_path(pod))
    except ApiError as error:
        if error.status == 404:
            return None
        raise
    fresh = decode_reply(item)
    return fresh if fresh.uid == pod.uid else None


async def is_gone(pool: Pool, pod: PodFacts, error: ApiError) -> bool:
    """Whether a write with a UID precondition failed because the pod no longer exists."""
    if error.status != 409:
        return error.status == 404
    try:
        return await read_again(pool, pod) is None
    except ApiError:
        return False
