"""What a gang's originator is told: each new obstacle once, and not too often."""

from collections import Counter
from collections.abc import Hashable

from app.core.books.state import State
from app.core.gangs import placeholders
from app.core.records.application import Application
from app.core.records.gang import Gang, GangReport
from app.model.refusals import AwaitingGang, NoRoom, Refusal, TooLargeForQuota
from app.model.wording import describe

REASON = "GangScheduling"
REPORT_GAP = 2.0


def progress(app: Application, gang: Gang) -> AwaitingGang:
    present = Counter(pod.facts.gang.group for pod in app.pods)
    arrived = sum(min(present[group.name], group.min_member) for group in gang.spec.groups)
    return AwaitingGang(gang.size, arrived, sum(bool(pod.node) for pod in gang.roster))


def announce(state: State, app: Application, message: str, *, warning: bool = False) -> None:
    state.announce(placeholders.originator(app), REASON, message, warning=warning)


def report_refusal(state: State, app: Application, gang: Gang, refusal: Refusal) -> None:
    text, is_final = describe(refusal), isinstance(refusal, TooLargeForQuota)
    if not is_final and not (isinstance(refusal, NoRoom) and refusal.members > 1):
        text = f"0 of {gang.size} gang members have room; {text}"
    with_room = refusal.members_with_room if isinstance(refusal, NoRoom) else 0
    report(state, app, gang, (type(refusal).__name__, with_room), text, is_final=is_final)


def report(
    state: State, app: Application, gang: Gang, topic: Hashable, text: str, *, is_final: bool = False
) -> None:
    gang.report = GangReport(topic, text, is_final)
    send_report(state, app, gang)


def send_report(state: State, app: Application, gang: Gang) -> None:
    """News that comes too soon after the last waits its turn, unless newer news overtakes it."""
    news = gang.report
    if news is None or news.topic == gang.reported:
        return
    if state.now < gang.reported_at + REPORT_GAP:
        placeholders.review_at(state, app, gang.reported_at + REPORT_GAP)
        return
    gang.reported, gang.reported_at = news.topic, state.now
    announce(state, app, f"{'refused' if news.is_final else 'reserving'}: {news.text}", warning=news.is_final)
