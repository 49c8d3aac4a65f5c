"""What a gang's originator is told: each new obstacle once, and not too often."""

from collections.abc import Hashable

from app.core.books.state import State
from app.core.gangs import placeholders
from app.core.records.gang import Gang, GangReport
from app.model.advice import remedies
from app.model.cluster import UnreadableKind
from app.model.refusals import (
    AwaitingGang,
    AwaitingGangSource,
    GangMisdeclared,
    NoRoom,
    Refusal,
    TooLargeForQuota,
    TopologyMisdeclared,
)
from app.model.wording import describe

REASON = "GangScheduling"
REPORT_GAP = 2.0


def progress(gang: Gang) -> AwaitingGang:
    cast = gang.cast(pod for pod in gang.pods if pod.facts.deleted_at is None)
    stand_in = all(
        group.has_placeholders or len(cast[group.name]) == group.min_member for group in gang.spec.groups
    )
    return AwaitingGang(
        gang.size, sum(map(len, cast.values())), sum(bool(pod.node) for pod in gang.roster), stand_in
    )


def announce(state: State, gang: Gang, message: str, *, warning: bool = False) -> None:
    state.announce(placeholders.originator(state, gang), REASON, message, warning=warning)


def with_remedies(refusal: Refusal) -> str:
    """For what only the gang's user can mend."""
    return " ".join([f"{describe(refusal)}.", *remedies(refusal)])


def report_refusal(state: State, gang: Gang, refusal: Refusal) -> None:
    is_final = isinstance(
        refusal, TooLargeForQuota | GangMisdeclared | AwaitingGangSource | TopologyMisdeclared
    )
    text = with_remedies(refusal) if is_final else describe(refusal)
    if not is_final and not (isinstance(refusal, NoRoom) and refusal.members > 1):
        text = f"0 of {gang.size} gang members have room; {text}"
    with_room = refusal.members_with_room if isinstance(refusal, NoRoom) else 0
    topic = (
        refusal
        if isinstance(refusal, GangMisdeclared | TopologyMisdeclared)
        else (type(refusal).__name__, with_room)
    )
    report(state, gang, topic, text, is_final=is_final)


def report_unreadable(state: State, gang: Gang, kind: UnreadableKind) -> None:
    if gang.reported != kind.name:
        gang.reported, gang.report = kind.name, None
        problem = "Usher may not read" if kind.cause == "forbidden" else "the cluster has no"
        announce(state, gang, f"its pods run one by one, since {problem} {kind.name}", warning=True)


def report(state: State, gang: Gang, topic: Hashable, text: str, *, is_final: bool = False) -> None:
    gang.report = GangReport(topic, text, is_final)
    send_report(state, gang)


def send_report(state: State, gang: Gang) -> None:
    """News that comes too soon after the last waits its turn, unless newer news overtakes it."""
    news = gang.report
    if news is None or news.topic == gang.reported:
        return
    if state.now < gang.reported_at + REPORT_GAP:
        placeholders.review_at(state, gang, gang.reported_at + REPORT_GAP)
        return
    gang.reported, gang.reported_at = news.topic, state.now
    announce(
        state, gang, f"{'refused' if news.is_final else 'reserving'}: {news.text}", warning=news.is_final
    )
