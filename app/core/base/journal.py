"""What happened, for the event routes, the metrics, the log and each waiting pod's story."""

from collections.abc import Callable
from enum import StrEnum
from typing import NamedTuple

from app.model.pod import PodFacts


class Kind(StrEnum):
    """Beside each kind: what an entry's `detail` holds."""

    POD_ARRIVED = "pod_arrived"
    POD_BLOCKED = "pod_blocked"  # the refusal
    POD_UNGATED = "pod_ungated"
    POD_RESERVED = "pod_reserved"
    POD_UNRESERVED = "pod_unreserved"
    POD_HELD = "pod_held"
    POD_LAPSED = "pod_lapsed"  # the Lapse
    POD_REVOKED = "pod_revoked"
    POD_BOUND = "pod_bound"  # seconds waited, or None if it was bound when first seen
    POD_EVICTED = "pod_evicted"  # the Eviction
    POD_FINISHED = "pod_finished"  # its charge; also for a pod that was never seen running
    POD_ENDED = "pod_ended"  # the Ending
    POD_NOTICE = "pod_notice"  # the text of an event on the pod
    APP_STATE = "app_state"  # the AppState
    QUEUE_ADDED = "queue_added"  # whether it is dynamic
    QUEUE_CHANGED = "queue_changed"  # the Allowance before and after
    QUEUE_REMOVED = "queue_removed"  # whether it was dynamic
    NODE_ADDED = "node_added"  # the NodeFacts
    NODE_CHANGED = "node_changed"  # the NodeFacts before and after
    NODE_REMOVED = "node_removed"  # the NodeFacts


class Cause(StrEnum):
    REQUIRED_NODE = "required_node"
    GUARANTEE = "guarantee"
    PRIORITY = "priority"
    WITHIN_QUEUE = "within_queue"
    QUOTA = "quota"
    OVERSTAY = "overstay"
    RUN_TIME = "run_time"
    SCHEDULER = "scheduler"  # a stock scheduler's own, for a pod in no queue


class Eviction(NamedTuple):
    cause: Cause
    preemptor: str  # namespace/name; empty where it makes room for nobody
    message: str


class Ending(StrEnum):
    CANCELLED = "cancelled"  # never bound
    STOPPED = "stopped"
    PREEMPTED = "preempted"
    REPLACED = "replaced"  # a placeholder, by a member
    TIMED_OUT = "timed_out"  # a placeholder that was not used


class Entry(NamedTuple):
    at: float
    kind: Kind
    queue: str = ""
    namespace: str = ""
    app_id: str = ""
    pod: PodFacts | None = None
    node: str = ""
    detail: object = None


class Journal:
    """Keeps nothing itself: each listener holds what it needs."""

    def __init__(self) -> None:
        self.listeners: list[Callable[[Entry], None]] = []

    def note(self, entry: Entry) -> None:
        for listener in self.listeners:
            listener(entry)
