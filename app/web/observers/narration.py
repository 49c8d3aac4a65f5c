"""A journal entry about a pod as a sentence, for its story and for event records."""

from typing import Any, cast

from app.core.views import Entry, Kind
from app.model.wording import describe

_PLAIN = {
    Kind.POD_ARRIVED: "arrived",
    Kind.POD_UNGATED: "its scheduling gate was removed",
    Kind.POD_RESERVED: "reserved room on {node}",
    Kind.POD_UNRESERVED: "its reservation on {node} ended",
    Kind.POD_HELD: "room is held for it on {node}",
    Kind.POD_REVOKED: "the room held for it was taken back",
    Kind.POD_BOUND: "bound to {node}",
}


def narrate(entry: Entry) -> str:
    detail = cast(Any, entry.detail)
    match entry.kind:
        case Kind.POD_ARRIVED if entry.queue:
            return f"arrived in queue {entry.queue}"
        case Kind.POD_BLOCKED:
            return describe(detail)
        case Kind.POD_LAPSED:
            return f"its hold lapsed: {detail.replace('_', ' ')}"
        case Kind.POD_EVICTED:
            return f"evicted: {detail.message}"
        case Kind.POD_ENDED:
            return f"ended: {detail.replace('_', ' ')}"
        case Kind.POD_NOTICE:
            return str(detail)
    return _PLAIN.get(entry.kind, entry.kind.replace("_", " ")).format(node=entry.node)
