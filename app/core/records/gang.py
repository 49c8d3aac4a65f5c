"""The core's record of a gang. Written by `gangs`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from app.model.gang import GangOutcome, GangSpec
from app.model.refusals import TooLargeForQuota, TooManyPlaceholders
from app.model.resources import Resources, Tally

if TYPE_CHECKING:
    from app.core.records.application import Application
    from app.core.records.asks import Ask
    from app.core.records.pod import Pod


class GangReport(NamedTuple):
    topic: Hashable  # the originator gets an event when this changes
    text: str
    is_final: bool


class PlaceholderShare(NamedTuple):
    """What a gang counts for against the limits on placeholders that lack room."""

    app: Application
    queue: str
    number: int
    on_trial: bool = False  # past a limit, because there seems to be room


@dataclass(slots=True, eq=False)
class Gang:
    spec: GangSpec
    changed_at: float  # when a real pod last came or went
    outcome: GangOutcome | None = None
    failure: tuple[str, str] | None = None  # a Hard gang that gave up: the reason and the message
    too_large: TooLargeForQuota | None = None
    past_limit: TooManyPlaceholders | None = None
    share: PlaceholderShare | None = None
    next_trial: float = 0.0
    joint_ask: Ask | None = None  # for all its members, until it starts
    roster: list[Pod] = field(default_factory=list)  # who fills each place: a member or its substitute
    stand_ins: dict[Pod, None] = field(default_factory=dict)  # written by `books`
    deadline: float | None = None
    would_preempt: bool = False  # so its placeholders are made, clock or not; written by `preemption`
    stored: set[tuple[str, str]] = field(default_factory=set)  # annotations asked for: the UID and the key
    sent_to_bind: set[Pod] = field(default_factory=set)  # by the scheduler, since the last grant
    review_alarm: float | None = None
    report: GangReport | None = None  # the latest obstacle
    reported: Hashable = None  # the topic of the last event
    reported_at: float = 0.0
    replaced: Counter[str] = field(default_factory=Counter)  # placeholders, by group
    timed_out: Counter[str] = field(default_factory=Counter)

    @property
    def assembling(self) -> bool:
        return self.outcome is None and self.failure is None

    @property
    def size(self) -> int:
        return sum(group.min_member for group in self.spec.groups)

    @property
    def request(self) -> Resources:
        result = Tally()
        for group in self.spec.groups:
            result.add(group.request, group.min_member)
        return result
