"""Where the replica is whose scheduler holds the Lease. Its host name is its pod's name."""

import math
import time
from urllib.parse import quote

from app.kube.client import ApiError, Pool
from app.kube.lease import LeaseFollower

_PORT_NAME = "api"
_RETRY_SECONDS = 2.0


class LeaderPod:
    def __init__(self, pool: Pool, lease: LeaseFollower, namespace: str, usual_port: int) -> None:
        self._pool, self._lease, self._usual_port = pool, lease, usual_port
        self._pods = f"/api/v1/namespaces/{namespace}/pods"
        self._holder, self._address, self._retry_at = "", ("", 0), 0.0

    async def address(self) -> tuple[str, int] | None:
        """Of its API listener. None if that is this replica's, or is unknown."""
        holder = self._lease.holder
        if not holder or self._lease.is_own:
            return None
        if holder != self._holder or time.monotonic() > self._retry_at:
            address = await self._look_up(holder.rpartition("_")[0] or holder)
            self._holder, self._address = holder, address
            self._retry_at = math.inf if address[0] else time.monotonic() + _RETRY_SECONDS
        return self._address if self._address[0] else None

    async def _look_up(self, name: str) -> tuple[str, int]:
        try:
            pod = await self._pool.get(f"{self._pods}/{quote(name, safe='')}", seconds=_RETRY_SECONDS)
        except ApiError:
            return "", 0
        ports = (port for each in pod["spec"]["containers"] for port in each.get("ports", ()))
        named = (port["containerPort"] for port in ports if port.get("name") == _PORT_NAME)
        return pod["status"].get("podIP", ""), next(named, self._usual_port)
