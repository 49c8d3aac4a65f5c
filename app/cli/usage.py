"""`usher usage`: who has used what."""

import time
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from enum import StrEnum
from typing import Annotated, Any

import typer

from app.cli.remote import DEFAULT_URL, Url, fail, fetch, print_json, printable
from app.model.spreadsheets import usage_as_csv


class UsageFormat(StrEnum):
    TEXT = "text"
    TABLE = "table"
    JSON = "json"
    CSV = "csv"


def usage(
    url: Url = DEFAULT_URL,
    by: Annotated[str, typer.Option(metavar="KEYS", help="Any of queue, user and day.")] = "queue,user,day",
    first: Annotated[str, typer.Option("--from", metavar="YYYY-MM-DD", help="The first day, in UTC.")] = "",
    last: Annotated[str, typer.Option("--to", metavar="YYYY-MM-DD", help="The last day.")] = "",
    month: Annotated[str, typer.Option(metavar="YYYY-MM|last", help="One calendar month.")] = "",
    queue: Annotated[str, typer.Option(metavar="PATH", help="Only this queue and those below it.")] = "",
    user: Annotated[str, typer.Option(metavar="NAME", help="Only this user.")] = "",
    output: Annotated[
        UsageFormat, typer.Option("--output", "-o", help="The form of the output.")
    ] = UsageFormat.TEXT,
) -> None:
    """Show resource-hours by queue, user and day. With no days named, all that are kept."""
    if month and (first or last):
        fail("give either --month, or --from and --to")
    if month:
        first, last = _days_of(month)
    named = {"from": first, "to": last, "queue": queue, "user": user}
    report = fetch(url, "usage", "", by=by, **{key: value for key, value in named.items() if value})
    if output is UsageFormat.JSON:
        print_json(report)
        return
    if output is UsageFormat.CSV:
        typer.echo("".join(usage_as_csv(report["by"], report["units"], report["rows"])).encode(), nl=False)
    else:
        _print_table(report)
    for note in _notes(report):
        typer.echo(printable(note), err=True)


def _days_of(month: str) -> tuple[str, str]:
    try:
        before = date(*time.gmtime()[:2], 1) - timedelta(1)
        start = before.replace(day=1) if month == "last" else date.fromisoformat(f"{month}-01")
        return start.isoformat(), ((start + timedelta(31)).replace(day=1) - timedelta(1)).isoformat()
    except (ValueError, OverflowError):
        fail(f"{month!r} is not a month: write it as 2025-03, or as last")


def _print_table(report: Any) -> None:
    """Laid out here, as `rich` takes minutes over the rows of a large cluster."""
    if not report["rows"]:
        typer.echo(f"No usage from {report['firstDay']} to {report['lastDay']}.")
        return
    by, units = report["by"], report["units"]

    def figures(hours: Any, mark: str = "") -> list[str]:
        return [f"{mark}{hours[name]:,.2f}" if name in hours else "-" for name in units]

    lines: list[Sequence[str]] = [
        [*map(str.upper, by), *map(printable, units)],
        [*("" for _ in by), *units.values()],
    ]
    for row in report["rows"]:
        lines.append([*(printable(row[key]) for key in by), *figures(row["hours"], "~" * row["estimated"])])
    if by:
        lines.append(["Total", *("" for _ in by[1:]), *figures(report["total"])])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    sides = ["<"] * len(by) + [">"] * len(units)
    for line in lines:
        typer.echo(
            "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(line, sides, widths, strict=True))
        )


def _notes(report: Any) -> Iterator[str]:
    since = time.strftime("%Y-%m-%d %H:%M", time.gmtime(report["since"]))
    if since > f"{report['firstDay']} 00:00":
        yield f"The history begins at {since} UTC."
    yield from report["merged"]
    if report["problem"]:
        yield report["problem"]
