"""YuniKorn's event records. The ring keeps the journal's own entries, and renders one when it is read."""

from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple, Required, cast
from uuid import uuid4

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


class EventRing:
    """A record's id is its position, counted from the start of the process."""

    def __init__(self, settings: Callable[[], Settings]) -> None:
        self.instance = str(uuid4())
        self.lowest = 0
        self.next = 0
        self._settings = settings
        self._kept: dict[int, tuple[EventCode, Entry]] = {}

    def note(self, entry: Entry) -> None:
        settings = self._settings()
        codes = _codes(entry) if settings.event_tracking else ()
        if codes and (pod := entry.pod):  # the rest of a pod that has ended may be large
            kept = PodFacts(pod.uid, pod.namespace, pod.name, pod.created, pod.request, priority=pod.priority)
            entry = entry._replace(pod=kept)
        for code in codes:
            if _object_id(code, entry):
                self._kept[self.next] = (code, entry)
                self.next += 1
        while len(self._kept) > settings.event_capacity:
            del self._kept[self.lowest]
            self.lowest += 1

    def all(self) -> list[tuple[EventCode, Entry]]:
        return list(self._kept.values())

    def take(self, start: int, count: int) -> list[tuple[EventCode, Entry]]:
        """Nothing if `start` has been overwritten."""
        end = min(start + count, self.next) if start >= self.lowest else start
        return [self._kept[position] for position in range(start, end)]


def show_event(code: EventCode, entry: Entry) -> EventRecord:
    resources = {name: {"value": amount} for name, amount in amounts(_resources(code, entry)).items()}
    names_a_pod = entry.pod and code.object_type in (_APP, _NODE)
    record = EventRecord(
        type=code.object_type,
        objectID=_object_id(code, entry),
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


def _codes(entry: Entry) -> tuple[EventCode, ...]:
    kind, detail = entry.kind, cast(Any, entry.detail)
    if codes := _BY_KIND.get(kind):
        return codes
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


def _object_id(code: EventCode, entry: Entry) -> str:
    if code.object_type is _APP:
        return entry.app_id
    if code.object_type is _NODE:
        return entry.node
    return entry.pod.uid if entry.pod else entry.queue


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
