"""What a pod's `PodScheduled` condition says of the scheduler's last attempt.

The message is the only place where the scheduler tells why it refused a pod. It reads
`0/5 nodes are available: 2 Insufficient cpu, 3 cannot allocate all claims. preemption: ...`.
"""

import re
import zlib
from functools import lru_cache

from app.model import names
from app.model.pod import FailedAttempt

MAX_MESSAGE = 4096  # characters that are read
MAX_CAUSE = 300

_REASONS = re.compile(r"0/\d+ nodes are available: (.*?)(?:\. |\.$|$)")
_COUNT = re.compile(r"^\d+ ")
_NAME = re.compile(r' ?"[^"]*"| [\w.-]+/[\w.-]+')
# What Usher's own predicates find too.
_PREDICTED = re.compile(
    r"Insufficient |Too many pods|node is filtered out|pod affinity terms conflict"
    r"|node\(s\) (didn't match|didn't have free ports|didn't satisfy (existing|plugin\(s\) \[(Node|Volume))"
    r"|were unschedulable|had (untolerated taint|volume node affinity conflict|no available volume zone))"
    r"|persistentvolume(claim)? |.*(ReadWriteOncePod|non-existent)"
)
# What they find only with the rights to read storage classes and the objects of CSI.
_STORAGE = re.compile(
    r"pod has unbound immediate|storageclass"
    r"|node\(s\) (didn't find available persistent|exceed max volume|did not have enough free storage)"
)
# And what they find only for device claims that they can judge.
_DEVICES = re.compile(
    r"cannot allocate all claims|resourceclaim not available on the node|resourceclaim is being deleted"
    r"|resource claim is in the process|could not find ResourceClaim|request .*: device class"
    r"|cannot (fit resource|schedule extended resource claim)"
)
_SELECTOR_ERROR = "CEL runtime error"


def decode_attempt(reason: str, message: str) -> FailedAttempt | None:
    if reason == "SchedulingGated":
        return None
    fingerprint = zlib.crc32(f"{reason}\n{message}".encode())
    if reason == "SchedulerError" and _SELECTOR_ERROR in message:
        return FailedAttempt(fingerprint, False, "a device selector fails")
    if (by_usher := names.REFUSAL_PREFIX in message) or reason != "Unschedulable":
        return FailedAttempt(fingerprint, by_usher)
    return FailedAttempt(fingerprint, False, *_causes(message[:MAX_MESSAGE]))


@lru_cache(256)
def _causes(message: str) -> tuple[str, ...]:
    """Counts and names are left out, so that pods that are refused alike have equal causes."""
    listed = _REASONS.match(message)
    reasons = (_COUNT.sub("", reason) for reason in listed[1].split(", ")) if listed else ()
    causes = sorted({_NAME.sub("", reason) for reason in reasons if not _PREDICTED.match(reason)})
    foreign = (cause for cause in causes if not (_STORAGE.match(cause) or _DEVICES.match(cause)))
    kinds = (foreign, filter(_STORAGE.match, causes), filter(_DEVICES.match, causes))
    return tuple(", ".join(kind)[:MAX_CAUSE] for kind in kinds)
