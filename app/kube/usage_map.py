"""The ConfigMap that holds the usage history."""

import base64
from typing import NamedTuple

from app.kube.client import ApiError, Json, Pool, parse
from app.kube.events import ObjectReference

USAGE_MAP = "usher-usage"
_VERSION, _HISTORY = "version", "history.jsonl.gz"


class StoredUsage(NamedTuple):
    revision: str = ""  # its resourceVersion; empty if there is no such ConfigMap
    version: str = ""  # of the format
    packed: bytes = b""
    is_empty: bool = True


class UsageMap:
    def __init__(self, pool: Pool, namespace: str) -> None:
        """The pool's patches must be of the type `APPLY`."""
        self.subject = ObjectReference("ConfigMap", namespace, USAGE_MAP)
        self._pool = pool
        self._path = f"/api/v1/namespaces/{namespace}/configmaps/{USAGE_MAP}"

    async def read(self) -> StoredUsage:
        """Raises `ApiError`."""
        try:
            item = parse(await self._pool.send("GET", self._path))
        except ApiError as error:
            if error.status == 404:
                return StoredUsage()
            raise
        metadata, data, binary = item["metadata"], item.get("data") or {}, item.get("binaryData") or {}
        self.subject = self.subject._replace(uid=metadata["uid"])
        packed = base64.b64decode(binary.get(_HISTORY) or "")
        return StoredUsage(metadata["resourceVersion"], data.get(_VERSION, ""), packed, not (data or binary))

    async def write(self, over: StoredUsage, version: str, packed: bytes) -> str:
        """Returns the new revision. Raises `ApiError`, with 409 if it has changed since it was read.

        It is a server-side apply, as RBAC can limit that way of creating an object to one name.
        """
        metadata: Json = {"name": USAGE_MAP} | ({"resourceVersion": over.revision} if over.revision else {})
        body = {
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": metadata,
            "data": {_VERSION: version},
            "binaryData": {_HISTORY: base64.b64encode(packed).decode()},
        }
        query = {"fieldManager": "usher", "force": "true" if over.revision else "false"}
        reply = parse(await self._pool.send("PATCH", self._path, body, query=query))
        return str(reply["metadata"]["resourceVersion"])
