"""Undoing a claim's allocation, as the scheduler does when a claim is of no use to its pod."""

import logging

from app.kube.client import ApiError, Pool
from app.model.devices import DEVICE_GROUP, DEVICE_VERSIONS, DeviceClaimFacts

log = logging.getLogger(__name__)


async def deallocate(pool: Pool, claim: DeviceClaimFacts) -> None:
    """One try: the core asks again for as long as it sees the allocation.

    The version proves that no pod has been given the claim meanwhile.
    """
    patch = {"metadata": {"resourceVersion": claim.version}, "status": {"allocation": None, "devices": None}}
    details = {"claim": f"{claim.namespace}/{claim.name}"}
    status = f"namespaces/{claim.namespace}/resourceclaims/{claim.name}/status"
    for version in DEVICE_VERSIONS:
        try:
            await pool.send("PATCH", f"/apis/{DEVICE_GROUP}/{version}/{status}", patch)
        except ApiError as error:
            if error.status == 404:
                continue
            if error.status != 409:
                log.warning("an unused claim keeps its devices", extra={**details, "problem": str(error)})
        else:
            log.info("took back the devices of an unused claim", extra=details)
        return
