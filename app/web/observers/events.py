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


class Subject(IntEnum):
    REQUEST = 1
    APPLICATION = 2
    NODE = 3
    QUEUE = 4


class Change(IntEnum):
    NONE = 0
    SET = 1
    ADD = 2
    REMOVE = 3


class Code(NamedTuple):
    subject: Subject
    change: Change = Change.NONE
    detail: int = 0


_APP, _NODE, _QUEUE = Subject.APPLICATION, Subject.NODE, Subject.QUEUE
_NODE_CORDON, _NODE_CAPACITY = Code(_NODE, Change.SET, 302), Code(_NODE, Change.SET, 304)
_QUEUE_MAX, _QUEUE_GUARANTEED = Code(_QUEUE, Change.SET, 403), Code(_QUEUE, Change.SET, 404)
_OFF_NODE, _OUT_OF_QUEUE = Code(_NODE, Change.REMOVE, 303), Code(_QUEUE, Change.REMOVE, 405)

_BY_KIND: dict[Kind, tuple[Code, ...]] = {
    Kind.POD_ARRIVED: (Code(_APP, Change.ADD, 201),),
    Kind.POD_BOUND: (Code(_APP, Change.ADD, 200), Code(_NODE, Change.ADD, 303)),
    Kind.POD_RESERVED: (Code(_NODE, Change.ADD, 306),),
    Kind.POD_UNRESERVED: (Code(_NODE, Change.REMOVE, 306),),
    Kind.POD_BLOCKED: (Code(Subject.REQUEST),),
    Kind.POD_LAPSED: (Code(Subject.REQUEST),),
    Kind.POD_NOTICE: (Code(Subject.REQUEST),),
    Kind.NODE_ADDED: (Code(_NODE, Change.ADD),),
    Kind.NODE_REMOVED: (Code(_NODE, Change.REMOVE, 300),),
}
_BY_ENDING: dict[Ending, tuple[Code, ...]] = {
    Ending.CANCELLED: (Code(_APP, Change.REMOVE, 100),),
    Ending.STOPPED: (Code(_APP, Change.REMOVE, 500), _OFF_NODE),
    Ending.PREEMPTED: (Code(_APP, Change.REMOVE, 501), _OFF_NODE),
    Ending.TIMED_OUT: (Code(_APP, Change.REMOVE, 502), _OFF_NODE),
    Ending.REPLACED: (Code(_APP, Change.REMOVE, 503), _OFF_NODE),
}
_BY_STATE: dict[AppState, tuple[Code, ...]] = {
    AppState.NEW: (Code(_APP, Change.ADD), Code(_APP, Change.SET, 203), Code(_QUEUE, Change.ADD, 405)),
    AppState.REJECTED: (Code(_APP, Change.REMOVE, 202),),
    AppState.ACCEPTED: (Code(_APP, Change.SET, 204),),
    AppState.RUNNING: (Code(_APP, Change.SET, 206),),
    AppState.COMPLETING: (Code(_APP, Change.SET, 207),),
    AppState.COMPLETED: (Code(_APP, Change.SET, 208), _OUT_OF_QUEUE, Code(_APP, Change.REMOVE)),
    AppState.FAILING: (Code(_APP, Change.SET, 209),),
    AppState.FAILED: (Code(_APP, Change.SET, 210), _OUT_OF_QUEUE, Code(_APP, Change.REMOVE)),
    AppState.RESUMING: (Code(_APP, Change.SET, 211),),
}


class EventRing:
    """A record's id is its position, counted from the start of the process."""

    def __init__(self, settings: Callable[[], Settings]) -> None:
        self.instance = str(uuid4())
        self.lowest = 0
        self.next = 0
        self._settings = settings
        self._kept: dict[int, tuple[Code, Entry]] = {}

    def note(self, entry: Entry) -> None:
        settings = self._settings()
        codes = _codes(entry) if settings.event_tracking else ()
        if codes and (pod := entry.pod):  # the rest of a pod that has ended may be large
            entry = entry._replace(pod=PodFacts(pod.uid, pod.namespace, pod.name, pod.created, pod.request))
        for code in codes:
            if _object_id(code, entry):
                self._kept[self.next] = (code, entry)
                self.next += 1
        while len(self._kept) > settings.event_capacity:
            del self._kept[self.lowest]
            self.lowest += 1

    def take(self, start: int, count: int) -> list[tuple[Code, Entry]]:
        """Nothing if `start` has been overwritten."""
        end = min(start + count, self.next) if start >= self.lowest else start
        return [self._kept[position] for position in range(start, end)]


def show_event(code: Code, entry: Entry) -> EventRecord:
    resources = {name: {"value": amount} for name, amount in amounts(_resources(code, entry)).items()}
    names_a_pod = entry.pod and code.subject in (_APP, _NODE)
    record = EventRecord(
        type=code.subject,
        objectID=_object_id(code, entry),
        referenceID=entry.pod.uid
        if entry.pod and names_a_pod
        else ""
        if code.subject is _APP
        else entry.app_id,
        message=f"{entry.pod.full_name}: {narrate(entry)}" if entry.pod else "",
        timestampNano=nanoseconds(entry.at),
        eventChangeType=code.change,
        eventChangeDetail=code.detail,
        resource={"resources": resources} if resources else {},
    )
    return sparse(EventRecord, record)


def _codes(entry: Entry) -> tuple[Code, ...]:
    kind, detail = entry.kind, cast(Any, entry.detail)
    if codes := _BY_KIND.get(kind):
        return codes
    if kind is Kind.POD_ENDED:
        return _BY_ENDING.get(detail, ())
    if kind is Kind.APP_STATE:
        return _BY_STATE.get(detail, ())
    if kind is Kind.QUEUE_ADDED or kind is Kind.QUEUE_REMOVED:
        return (
            Code(_QUEUE, Change.ADD if kind is Kind.QUEUE_ADDED else Change.REMOVE, 401 if detail else 0),
        )
    if kind is Kind.QUEUE_CHANGED:
        return _changed(detail, max=_QUEUE_MAX, guaranteed=_QUEUE_GUARANTEED)
    if kind is Kind.NODE_CHANGED:
        return _changed(detail, unschedulable=_NODE_CORDON, capacity=_NODE_CAPACITY)
    return ()


def _changed(pair: tuple[object, object], **codes: Code) -> tuple[Code, ...]:
    return tuple(code for name, code in codes.items() if getattr(pair[0], name) != getattr(pair[1], name))


def _object_id(code: Code, entry: Entry) -> str:
    if code.subject is _APP:
        return entry.app_id
    if code.subject is _NODE:
        return entry.node
    return entry.pod.uid if entry.pod else entry.queue


def _resources(code: Code, entry: Entry) -> Resources:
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
