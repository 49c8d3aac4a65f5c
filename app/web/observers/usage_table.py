"""Resource-seconds by queue, user and day (in UTC), and how they are merged to keep within a size."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import NamedTuple, TypeAlias

from app.web.http.pacing import Job, in_order

DAY = 86400
KEPT_DAYS = 62  # before today, so that all of last month is always there
OTHERS = ""  # the name of merged users or queues

Seconds: TypeAlias = dict[str, float]  # amounts times seconds


class Payer(NamedTuple):
    queue: str
    user: str


class Days(NamedTuple):
    """Days since the Unix epoch. It is one day unless days were merged."""

    first: int
    last: int


def date_of(day: int) -> date:
    return date(1970, 1, 1) + timedelta(day)


def day_of(when: date) -> int:
    return (when - date(1970, 1, 1)).days


def add_to(total: Seconds, amounts: Mapping[str, float], times: float = 1) -> None:
    for name, amount in amounts.items():
        total[name] = total.get(name, 0) + amount * times


@dataclass(slots=True)
class UsageTable:
    since: float  # when counting began
    as_of: float  # all use before then is in it, and none after
    payers: dict[Payer, dict[Days, Seconds]] = field(default_factory=dict)

    @property
    def first_day(self) -> int:
        return int(max(self.since // DAY, self.as_of // DAY - KEPT_DAYS))

    def add(self, payer: Payer, charge: Mapping[str, float], start: float, end: float) -> None:
        spans = self.payers.setdefault(payer, {})
        for day in range(max(int(start // DAY), self.first_day), int(end // DAY) + 1):
            if (seconds := min(end, (day + 1) * DAY) - max(start, day * DAY)) > 0:
                add_to(spans.setdefault(Days(day, day), {}), charge, seconds)

    def expire(self) -> Job[int]:
        """Drop the days that are too old. Returns the size of what is left."""
        size, first_day = 0, self.first_day
        for payer, spans in list(self.payers.items()):
            for span in [span for span in spans if span.last < first_day]:
                del spans[span]
            if not spans:
                del self.payers[payer]
            size += self._size_of(payer)
            yield
        return size

    def shrink_to(self, most: int) -> Job[None]:
        """Merge until it has about `most` figures. Each way is tried on all payers, the smallest first.

        No use is lost, and each queue's and user's sum for a calendar month stays true for as long as it can.
        """
        size = yield from self.expire()
        steps: tuple[Callable[[Payer], int], ...] = (
            lambda payer: self._merge_days(payer, _week),
            lambda payer: self._merge_days(payer, _month),
            lambda payer: self._merge_into(payer, Payer(payer.queue, OTHERS)),
            lambda payer: self._merge_into(payer, Payer(OTHERS, OTHERS)),
        )
        for step in steps:
            for payer in (yield from self._smallest_first()) if size > most else ():
                size -= step(payer)
                yield
                if size <= most:
                    return

    def merges(self) -> Job[list[str]]:
        """What was merged, in words."""
        counts: Counter[str] = Counter()
        for payer, spans in list(self.payers.items()):
            longest = max((span.last - span.first for span in spans), default=0)
            counts["month" if longest >= 7 else "week"] += longest > 0
            counts["users" if payer.queue else "queues"] += payer.user == OTHERS
            yield
        return list(_describe(counts))

    def _smallest_first(self) -> Job[list[Payer]]:
        """By their largest part in the use of any one resource."""
        whole: Seconds = {}
        totals: dict[Payer, Seconds] = {}
        for payer, spans in list(self.payers.items()):
            total = totals[payer] = {}
            for seconds in spans.values():
                add_to(total, seconds)
            add_to(whole, total)
            yield

        def part(payer: Payer) -> float:
            return max((amount / whole[name] for name, amount in totals[payer].items() if amount), default=0)

        return (yield from in_order(list(totals), part))

    def _size_of(self, payer: Payer) -> int:
        spans = self.payers.get(payer)
        return len(payer.user) // 4 + sum(map(len, spans.values())) + len(spans) if spans else 0

    def _merge_days(self, payer: Payer, period_of: Callable[[int], object]) -> int:
        """Returns the size that is saved."""
        before, periods = self._size_of(payer), dict[object, tuple[Days, Seconds]]()
        for span, seconds in sorted(self.payers[payer].items()):
            whole, total = periods.get(period := period_of(span.first), (span, {}))
            add_to(total, seconds)
            periods[period] = (Days(whole.first, max(whole.last, span.last)), total)
        self.payers[payer] = dict(periods.values())
        return before - self._size_of(payer)

    def _merge_into(self, payer: Payer, heir: Payer) -> int:
        if payer == heir:
            return 0
        before = self._size_of(payer) + self._size_of(heir)
        for span, seconds in self.payers.pop(payer).items():
            add_to(self.payers.setdefault(heir, {}).setdefault(span, {}), seconds)
        self._merge_days(heir, _month)
        return before - self._size_of(heir)


def _month(day: int) -> object:
    return date_of(day).replace(day=1)


def _week(day: int) -> object:
    """Weeks start on the 1st, 8th, 15th, 22nd and 29th, so that none spans two months."""
    return (_month(day), (date_of(day).day - 1) // 7)


def _describe(counts: Counter[str]) -> Iterator[str]:
    for period in ("week", "month"):
        if counts[period]:
            yield (
                f"For {counts[period]} of the smallest pairs of queue and user, days are merged by {period}. "
                "Their sums for calendar months are true, and their single days are estimates."
            )
    if counts["users"]:
        yield f"In {counts['users']} queues, the smallest users are merged into (others)."
    if counts["queues"]:
        yield "The smallest queues are merged into (others)."
