"""Pure functions from the API server's JSON to the values of `app.model`.

Webhooks are sent arbitrary JSON, so a field of the wrong type raises `DecodeError`, and whatever decodes has
its declared types. Annotations are free text that any tenant writes: a bad one never raises.
Results share their parts with each other, so nobody may change one.
"""

from app.kube.decode.cluster import (
    decode_budget,
    decode_daemon_set,
    decode_namespace,
    decode_node,
    decode_priority_class,
    decode_service,
)
from app.kube.decode.fields import DecodeError
from app.kube.decode.pod import decode_pod, read_pod
from app.kube.decode.storage import (
    decode_capacity,
    decode_claim,
    decode_csi_driver,
    decode_csi_node,
    decode_storage_class,
    decode_volume,
)

__all__ = [
    "DecodeError",
    "decode_budget",
    "decode_capacity",
    "decode_claim",
    "decode_csi_driver",
    "decode_csi_node",
    "decode_daemon_set",
    "decode_namespace",
    "decode_node",
    "decode_pod",
    "decode_priority_class",
    "decode_service",
    "decode_storage_class",
    "decode_volume",
    "read_pod",
]
