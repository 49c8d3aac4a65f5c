"""YuniKorn's event records. The ring keeps the journal's own entries, and renders one when it is read."""

from collections import deque
from collections.abc import Callable
from enum import IntEnum
from itertools import islice
from typing import Any, NamedTuple, Required, Self, cast
from uuid import uuid4

from msgspec import Struct
from typing_extensions import TypedDict

from app.config.settings import Settings
from app.core.views import AppState, Ending, Entry, Kind
from app.model.pod import PodFacts
from app.model.resources import Resources
from app.web.observers.narration import narrate
from app.web.observers.units import amounts, nanoseconds, sparse


class EventRecord(TypedDict, total=False):
    type: Required[int]
    objectID: str
    referenceID: str
    message: str
    timestampNano: int
    eventChangeType: int
    eventChangeDetail: int
    resource: dict[str, dict[str, dict[str, int]]]


class ObjectType(IntEnum):
    REQUEST = 1
    APPLICATION = 2
    NODE = 3
    QUEUE = 4


class ChangeType(IntEnum):
    NONE = 0
    SET = 1
    ADD = 2
    REMOVE = 3


class EventCode(NamedTuple):
    object_type: ObjectType
    change: ChangeType = ChangeType.NONE
    detail: int = 0


_APP, _NODE, _QUEUE = ObjectType.APPLICATION, ObjectType.NODE, ObjectType.QUEUE
_NODE_CORDON, _NODE_CAPACITY = EventCode(_NODE, ChangeType.SET, 302), EventCode(_NODE, ChangeType.SET, 304)
_QUEUE_MAX, _QUEUE_GUARANTEED = EventCode(_QUEUE, ChangeType.SET, 403), EventCode(_QUEUE, ChangeType.SET, 404)
_OFF_NODE, _OUT_OF_QUEUE = EventCode(_NODE, ChangeType.REMOVE, 303), EventCode(_QUEUE, ChangeType.REMOVE, 405)

_BY_KIND: dict[Kind, tuple[EventCode, ...]] = {
    Kind.POD_ARRIVED: (EventCode(_APP, ChangeType.ADD, 201),),
    Kind.POD_BOUND: (EventCode(_APP, ChangeType.ADD, 200), EventCode(_NODE, ChangeType.ADD, 303)),
    Kind.POD_RESERVED: (EventCode(_NODE, ChangeType.ADD, 306),),
    Kind.POD_UNRESERVED: (EventCode(_NODE, ChangeType.REMOVE, 306),),
    Kind.POD_BLOCKED: (EventCode(ObjectType.REQUEST),),
    Kind.POD_LAPSED: (EventCode(ObjectType.REQUEST),),
    Kind.POD_NOTICE: (EventCode(ObjectType.REQUEST),),
    Kind.NODE_ADDED: (EventCode(_NODE, ChangeType.ADD),),
    Kind.NODE_REMOVED: (EventCode(_NODE, ChangeType.REMOVE, 300),),
}
_BY_ENDING: dict[Ending, tuple[EventCode, ...]] = {
    Ending.CANCELLED: (EventCode(_APP, ChangeType.REMOVE, 100),),
    Ending.STOPPED: (EventCode(_APP, ChangeType.REMOVE, 500), _OFF_NODE),
    Ending.PREEMPTED: (EventCode(_APP, ChangeType.REMOVE, 501), _OFF_NODE),
    Ending.TIMED_OUT: (EventCode(_APP, ChangeType.REMOVE, 502), _OFF_NODE),
    Ending.REPLACED: (EventCode(_APP, ChangeType.REMOVE, 503), _OFF_NODE),
}
_BY_STATE: dict[AppState, tuple[EventCode, ...]] = {
    AppState.NEW: (
        EventCode(_APP, ChangeType.ADD),
        EventCode(_APP, ChangeType.SET, 203),
        EventCode(_QUEUE, ChangeType.ADD, 405),
    ),
    AppState.REJECTED: (EventCode(_APP, ChangeType.REMOVE, 202),),
    AppState.ACCEPTED: (EventCode(_APP, ChangeType.SET, 204),),
    AppState.RUNNING: (EventCode(_APP, ChangeType.SET, 206),),
    AppState.COMPLETING: (EventCode(_APP, ChangeType.SET, 207),),
    AppState.COMPLETED: (
        EventCode(_APP, ChangeType.SET, 208),
        _OUT_OF_QUEUE,
        EventCode(_APP, ChangeType.REMOVE),
    ),
    AppState.FAILING: (EventCode(_APP, ChangeType.SET, 209),),
    AppState.FAILED: (
        EventCode(_APP, ChangeType.SET, 210),
        _OUT_OF_QUEUE,
        EventCode(_APP, ChangeType.REMOVE),
    ),
    AppState.RESUMING: (EventCode(_APP, ChangeType.SET, 211),),
}


class KeptEntry(Struct, gc=False):
    """A journal entry with only a little of its pod, as the rest of one that has ended may be large."""

    at: float
    kind: Kind
    queue: str
    namespace: str
    app_id: str
    node: str
    detail: object
    uid: str = ""
    name: str = ""
    created: float = 0.0
    request: Resources | None = None  # None if it is about no pod
    priority: int = 0

    @classmethod
    def of(cls, entry: Entry) -> Self:
        at, kind, queue, namespace, app_id, pod, node, detail = entry
        if pod is None:
            return cls(at, kind, queue, namespace, app_id, node, detail)
        little = (pod.uid, pod.name, pod.created, pod.request, pod.priority)
        return cls(at, kind, queue, pod.namespace, app_id, node, detail, *little)

    def restored(self) -> Entry:
        pod = None
        if self.request is not None:
            pod = PodFacts(
                self.uid, self.namespace, self.name, self.created, self.request, priority=self.priority
            )
        return Entry(self.at, self.kind, self.queue, self.namespace, self.app_id, pod, self.node, self.detail)


class EventRing:
    """A record's id is its position, counted from the start of the process."""

    def __init__(self, settings: Callable[[], Settings]) -> None:
        self.instance = str(uuid4())
        self.next = 0
        self._settings = settings
        self._codes: deque[EventCode] = deque()
        self._entries: deque[KeptEntry] = deque()  # one for each code

    @property
    def lowest(self) -> int:
        return self.next - len(self._codes)

    def note(self, entry: Entry) -> None:
        settings = self._settings()
        if settings.event_capacity != self._codes.maxlen:
            self._codes = deque(self._codes, settings.event_capacity)
            self._entries = deque(self._entries, settings.event_capacity)
        if settings.event_tracking and (codes := _BY_KIND.get(entry.kind) or _codes_by_detail(entry)):
            kept = KeptEntry.of(entry)
            for code in codes:
                if _object_id(code, kept):
                    self._codes.append(code)
                    self._entries.append(kept)
                    self.next += 1

    def entries(self) -> list[KeptEntry]:
        """An entry is there once for each object that it touches."""
        return list(self._entries)

    def take(self, start: int, count: int) -> list[tuple[EventCode, KeptEntry]]:
        """Nothing if `start` has been overwritten."""
        if not self.lowest <= start < self.next:
            return []
        span = (start - self.lowest, min(start + count, self.next) - self.lowest)
        return list(zip(islice(self._codes, *span), islice(self._entries, *span), strict=True))


def show_event(code: EventCode, kept: KeptEntry) -> EventRecord:
    entry = kept.restored()
    resources = {name: {"value": amount} for name, amount in amounts(_resources(code, entry)).items()}
    names_a_pod = entry.pod and code.object_type in (_APP, _NODE)
    record = EventRecord(
        type=code.object_type,
        objectID=_object_id(code, kept),
        referenceID=entry.pod.uid
        if entry.pod and names_a_pod
        else ""
        if code.object_type is _APP
        else entry.app_id,
        message=f"{entry.pod.full_name}: {narrate(entry)}" if entry.pod else "",
        timestampNano=nanoseconds(entry.at),
        eventChangeType=code.change,
        eventChangeDetail=code.detail,
        resource={"resources": resources} if resources else {},
    )
    return sparse(EventRecord, record)


def _codes_by_detail(entry: Entry) -> tuple[EventCode, ...]:
    kind, detail = entry.kind, cast(Any, entry.detail)
    if kind is Kind.POD_ENDED:
        return _BY_ENDING.get(detail, ())
    if kind is Kind.APP_STATE:
        return _BY_STATE.get(detail, ())
    if kind is Kind.QUEUE_ADDED or kind is Kind.QUEUE_REMOVED:
        return (
            EventCode(
                _QUEUE,
                ChangeType.ADD if kind is Kind.QUEUE_ADDED else ChangeType.REMOVE,
                401 if detail else 0,
            ),
        )
    if kind is Kind.QUEUE_CHANGED:
        return _changed(detail, max=_QUEUE_MAX, guaranteed=_QUEUE_GUARANTEED)
    if kind is Kind.NODE_CHANGED:
        return _changed(detail, unschedulable=_NODE_CORDON, capacity=_NODE_CAPACITY)
    return ()


def _changed(pair: tuple[object, object], **codes: EventCode) -> tuple[EventCode, ...]:
    return tuple(code for name, code in codes.items() if getattr(pair[0], name) != getattr(pair[1], name))


def _object_id(code: EventCode, entry: KeptEntry) -> str:
    if code.object_type is _APP:
        return entry.app_id
    if code.object_type is _NODE:
        return entry.node
    return entry.uid or entry.queue


def _resources(code: EventCode, entry: Entry) -> Resources:
    detail = cast(Any, entry.detail)
    amounts: Resources = {}
    if entry.pod:
        amounts = entry.pod.request
    elif entry.kind is Kind.NODE_ADDED:
        amounts = detail.capacity
    elif code is _NODE_CAPACITY:
        amounts = detail[1].capacity
    elif entry.kind is Kind.QUEUE_CHANGED:
        amounts = detail[1].max if code is _QUEUE_MAX else detail[1].guaranteed
    return amounts
