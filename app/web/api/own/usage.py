"""`GET /usher/v1/usage`: resource-hours by queue, user and day."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from typing import Annotated, Literal

from fastapi import APIRouter, HTTPException, Query, Response

from app.model.resources import CPU, MEMORY, is_bytes
from app.model.spreadsheets import usage_as_csv
from app.web.api.own import shapes
from app.web.api.status import Status
from app.web.http.pacing import Job, in_order
from app.web.http.replies import errors, json_reply, paced_reply
from app.web.observers.usage_table import (
    DAY,
    OTHERS,
    Days,
    Payer,
    Seconds,
    UsageTable,
    add_to,
    date_of,
    day_of,
)

KEYS = ("queue", "user", "day")
_SHOWN_OTHERS = "(others)"


@dataclass(frozen=True, slots=True)
class _Question:
    by: list[str]
    first: int
    last: int
    queue: str
    user: str

    def covers(self, payer: Payer) -> bool:
        is_below = not self.queue or f"{payer.queue or 'root'}.".startswith(f"{self.queue}.")
        return is_below and self.user in ("", payer.user)


@dataclass(slots=True)
class _Sums:
    groups: list[tuple[Payer, dict[Days, Seconds]]]  # in order; a name that is not asked for is empty
    total: Seconds


def create_router(status: Status) -> APIRouter:
    router = APIRouter()

    @router.get(
        "/usage", response_model=shapes.Usage, responses={200: {"content": {"text/csv": {}}}, **errors(400)}
    )
    async def usage(
        by: Annotated[str, Query(description="Any of queue, user and day, with commas")] = ",".join(KEYS),
        first: Annotated[date | None, Query(alias="from", description="The first day, in UTC")] = None,
        last: Annotated[date | None, Query(alias="to", description="The last day")] = None,
        queue: Annotated[str, Query(description="Only this queue and its descendants")] = "",
        user: str = "",
        form: Annotated[Literal["json", "csv"], Query(alias="format")] = "json",
    ) -> Response:
        """All the days that are kept, unless `from` and `to` say otherwise."""
        asked = {word.strip().lower() for word in by.split(",")} - {""}
        if not asked.issubset(KEYS):
            raise HTTPException(400, "by: name any of queue, user and day, with commas between them")
        if first and last and first > last:
            raise HTTPException(400, "from: it is later than `to`")
        async with status.current_usage() as history:
            table, saving = history.table, history.saving
            today = int(table.as_of // DAY)
            question = _Question(
                [key for key in KEYS if key in asked],
                max(day_of(first) if first else 0, table.first_day),
                min(day_of(last) if last else today, today),
                _full_path(queue),
                user,
            )
            sums = await status.pacer.run(_add_up(table, question))
            merged = await status.pacer.run(table.merges())
        names = sorted(sums.total, key=lambda name: (name != CPU, name != MEMORY, name))
        units, rows = {name: _unit(name)[0] for name in names}, _rows(sums, question)
        if form == "csv":
            lines = map(str.encode, usage_as_csv(question.by, units, rows))
            return await paced_reply(status.pacer, lines, "text/csv; charset=utf-8")
        document = shapes.Usage(
            by=question.by,
            firstDay=(first or date_of(question.first)).isoformat(),
            lastDay=(last or date_of(question.last)).isoformat(),
            since=max(table.since, table.first_day * DAY),
            asOf=table.as_of,
            savedAt=saving.at,
            problem=saving.message,
            merged=merged,
            units=units,
            total=_hours(sums.total),
            rows=rows,
        )
        return await json_reply(status.pacer, document)

    return router


def _full_path(queue: str) -> str:
    path = queue.strip().lower()
    return path if not path or f"{path}.".startswith("root.") else f"root.{path}"


def _add_up(table: UsageTable, question: _Question) -> Job[_Sums]:
    groups: defaultdict[Payer, dict[Days, Seconds]] = defaultdict(dict)
    total: Seconds = {}
    for payer, spans in list(table.payers.items()):
        queue, user = (name or _SHOWN_OTHERS for name in payer)
        key = Payer(queue if "queue" in question.by else OTHERS, user if "user" in question.by else OTHERS)
        for span, seconds in spans.items() if question.covers(payer) else ():
            if days := _days(span, question):
                add_to(groups[key].setdefault(span, {}), seconds)
                add_to(total, seconds, len(days) / _length(span))
        yield
    return _Sums((yield from in_order(list(groups.items()), lambda group: group[0])), total)


def _rows(sums: _Sums, question: _Question) -> Iterator[shapes.UsageRow]:
    """Where days were merged, each is given an equal part."""
    daily = "day" in question.by
    for (queue, user), spans in sums.groups:
        totals: defaultdict[int, Seconds] = defaultdict(dict)
        estimated: set[int] = set()
        for span, seconds in spans.items():
            days = _days(span, question)
            part = (1 if daily else len(days)) / _length(span)
            for day in days if daily else [0]:
                add_to(totals[day], seconds, part)
                estimated.update([day] if part < 1 else ())
        for day in sorted(totals):
            shown = date_of(day).isoformat() if daily else ""
            yield shapes.UsageRow(
                queue=queue, user=user, day=shown, hours=_hours(totals[day]), estimated=day in estimated
            )


def _days(span: Days, question: _Question) -> range:
    return range(max(span.first, question.first), min(span.last, question.last) + 1)


def _length(span: Days) -> int:
    return span.last - span.first + 1


def _unit(name: str) -> tuple[str, int]:
    return ("core-hours", 1000) if name == CPU else ("GiB-hours", 2**30) if is_bytes(name) else ("hours", 1)


def _hours(seconds: Seconds) -> dict[str, float]:
    return {name: round(amount / _unit(name)[1] / 3600, 9) for name, amount in seconds.items()}
