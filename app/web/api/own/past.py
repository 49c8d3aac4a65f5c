"""What is remembered of a pod that is bound or gone: its event records, and its eviction."""

from typing import cast

from app.core.views import Entry, Eviction, Kind
from app.model.pod import PodFacts
from app.web.api.own import shapes
from app.web.api.status import Status
from app.web.http.pacing import Job, matching
from app.web.observers.narration import narrate

STORY_LENGTH = 30


def entries_about(status: Status, namespace: str, name: str, uid: str = "") -> Job[list[Entry]]:
    """Oldest first. With no `uid` they are those of the latest pod of that name."""

    def is_named(entry: Entry) -> bool:
        return entry.pod is not None and entry.pod.name == name and entry.pod.namespace == namespace

    kept = yield from matching(
        status.events.entries(), lambda each: (each.name, each.namespace) == (name, namespace)
    )
    evictions = [entry for entry in status.counters.preemptions if is_named(entry)]
    told = {cast(Eviction, entry.detail).message for entry in evictions}  # an eviction is announced as well
    once = {
        id(entry): entry.restored()
        for entry in kept
        if entry.kind is not Kind.POD_NOTICE or entry.detail not in told
    }
    entries = sorted([*evictions, *once.values()], key=lambda entry: (entry.at, entry.kind is Kind.POD_ENDED))
    uid = uid or (cast(PodFacts, entries[-1].pod).uid if entries else "")
    return [entry for entry in entries if entry.pod and entry.pod.uid == uid]


def story(entries: list[Entry]) -> list[shapes.Happening]:
    return [
        shapes.Happening(at=each.at, kind=each.kind, message=narrate(each))
        for each in entries[-STORY_LENGTH:]
    ]


def eviction(entries: list[Entry]) -> shapes.EvictionFigures | None:
    for entry in entries:
        if isinstance(made := entry.detail, Eviction):
            return shapes.EvictionFigures(
                at=entry.at, cause=made.cause, preemptor=made.preemptor, message=made.message
            )
    return None
