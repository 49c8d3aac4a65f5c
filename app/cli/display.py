"""Tables and bars. Every string becomes `Text`, so that nothing a tenant wrote is read as markup."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from app.cli.remote import printable
from app.model.resources import CPU, MEMORY, PODS, format_amount

_BAR_WIDTH = 10
_UNWRAPPED = 10_000  # columns, so that a row in a pipe stays on one line


def console() -> Console:
    return Console(
        markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else _UNWRAPPED
    )


def text(value: object, style: str = "") -> Text:
    return value if isinstance(value, Text) else Text(printable(str(value)), style)


def lines(values: Iterable[object]) -> Text:
    return Text("\n").join(map(text, values))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=None, pad_edge=False, show_header=any(headings))
    for heading in headings:
        table.add_column(text(heading), overflow="fold")
    for row in rows:
        table.add_row(*map(text, row))
    console().print(table)


def print_rest(listing: Mapping[str, Any], noun: str) -> None:
    if not listing["items"]:
        console().print(f"No {noun}.")
    elif listing["total"] > len(listing["items"]):
        console().print(
            f"{len(listing['items'])} of {listing['total']} {noun}; --limit 0 shows all.", style="dim"
        )


def bar(used: int, whole: int) -> Text:
    share = used / whole if whole > 0 else float(used > 0)
    filled = _BAR_WIDTH if share >= 1 else min(max(round(share * _BAR_WIDTH), used > 0), _BAR_WIDTH - 1)
    full, empty = ("█", "░") if "utf" in (sys.stdout.encoding or "").lower() else ("#", ".")
    colour = "red" if share >= 1 else "yellow" if share >= 0.8 else "green"
    return Text.assemble((full * filled, colour), (empty * (_BAR_WIDTH - filled), "dim"))


def resource_names(*amounts: Iterable[str]) -> list[str]:
    return sorted(set[str]().union(*amounts), key=lambda name: (name != CPU, name != MEMORY, name))


def amount(name: str, amounts: Mapping[str, int], absent: str = "-", *beside: Mapping[str, int]) -> str:
    """With enough digits to differ from the amounts `beside` it."""
    others = [each[name] for each in beside if name in each]
    return format_amount(name, amounts[name], *others) if name in amounts else absent


def summary(amounts: Mapping[str, int]) -> str:
    """Without the count of pods, which has a column of its own wherever it matters."""
    return (
        ", ".join(f"{name} {amount(name, amounts)}" for name in resource_names(amounts) if name != PODS)
        or "-"
    )


def age(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * size:
            return f"{int(seconds // size)}{unit}"
    return f"{max(int(seconds), 0)}s"


def gang_progress(gang: Mapping[str, Any]) -> str:
    elastic = f", {gang['elastic']} elastic" if gang.get("elastic") else ""  # an older Usher gives none
    if gang["phase"] != "assembling":
        return f"{gang['phase']}, {gang['members']} members{elastic}"
    if not gang["members"]:
        return "its size is not known"
    return f"{gang['present']} of {gang['members']} arrived, {gang['withRoom']} with room{elastic}"


def gangs_of(app: Mapping[str, Any]) -> str:
    others = f" (1 of {app['gangCount']} gangs)" if app.get("gangCount", 0) > 1 else ""
    return gang_progress(app["gang"]) + others if app["gang"] else ""
