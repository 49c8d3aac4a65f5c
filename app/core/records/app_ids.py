"""The forms of an application id. Users read them and receipts record them, so they never change."""

import hashlib
import re
from collections.abc import Iterator
from itertools import count

from app.core.records.application import Tenant
from app.model.pod import PodFacts

_UNIQUE_SUFFIX = "-uniqueautogen"
_LABEL_LENGTH = 63
_DIGITS = 8
_DIGEST = re.compile(f"[0-9a-f]{{{_DIGITS}}}")


def named_by(pod: PodFacts, *, unique: bool) -> str:
    """The id that the pod's receipt or labels give, or else the usual generated one."""
    if pod.receipt:
        return pod.receipt.app_id
    written = pod.submission.app_id
    if written.endswith(_UNIQUE_SUFFIX):
        return f"{written.removesuffix(_UNIQUE_SUFFIX)}-{pod.uid}"
    if written:
        return written
    return f"{pod.namespace[:26]}-{pod.uid}"[:_LABEL_LENGTH] if unique else of_namespace(pod.namespace)


def of_namespace(namespace: str) -> str:
    """The generated id of a namespace's first queue and user."""
    return f"yunikorn-{namespace}-autogen"[:_LABEL_LENGTH]


def as_label(namespace: str, *, unique: bool) -> str:
    """What admission writes on a pod, which has no UID yet. A label value ends with a letter or a digit."""
    return f"{namespace[:26]}{_UNIQUE_SUFFIX}" if unique else of_namespace(namespace).rstrip("-")


def further(tenant: Tenant) -> Iterator[str]:
    """Ids for any other queue and user. They are the same in every process, and valid as label values."""
    for attempt in count():
        digest = hashlib.sha256(ascii((*tenant, attempt)).encode()).hexdigest()
        yield f"{_stem(tenant.namespace)}-{digest[:_DIGITS]}"


def is_shared(app_id: str, namespace: str) -> bool:
    """Whether it is an id that is generated for the pods of one queue and user in this namespace."""
    if not app_id.startswith("yunikorn-"):
        return False
    stem, _, digest = app_id.rpartition("-")
    is_further = stem == _stem(namespace) and _DIGEST.fullmatch(digest) is not None
    return is_further or app_id.rstrip("-") == as_label(namespace, unique=False)


def is_unique(app_id: str, pod: PodFacts) -> bool:
    """Whether it was generated for this pod alone."""
    return bool(pod.uid) and app_id.endswith(f"-{pod.uid}")


def _stem(namespace: str) -> str:
    return of_namespace(namespace)[: _LABEL_LENGTH - _DIGITS - 1].rstrip("-")
