"""CSV that people open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

_MONTHS = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_NOT_TEXT = re.compile(rf"[\W\d]|(?:true|false)$|{_MONTHS}[-/. ]*\d", re.IGNORECASE)
# Where the list separator is another, a spreadsheet starts a new cell after it.
_FORMULA_INSIDE = re.compile(r"(?<=[;\t\r\n])(?=[\"\s]{0,9}[=+@-])")


def no_formula(cell: str) -> str:
    """An apostrophe keeps a spreadsheet from running the cell as a formula."""
    cell = _FORMULA_INSIDE.sub("'", cell)
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t", "\r", "\n")) else cell


def as_text(cell: str) -> str:
    """The same for a name that would be turned into a number, a date or a truth value."""
    is_converted = _NOT_TEXT.match(cell) and cell != "(others)"
    return no_formula(f"'{cell}" if is_converted else cell)


def usage_as_csv(
    by: Sequence[str], units: Mapping[str, str], rows: Iterable[Mapping[str, Any]]
) -> Iterator[str]:
    """The lines for a reply of /usher/v1/usage. The byte order mark tells Excel that it is UTF-8."""
    yield "\ufeff" + _line([*by, *(as_text(f"{name} ({unit})") for name, unit in units.items()), "estimated"])
    for row in rows:
        keys = (row[key] if key == "day" else as_text(row[key]) for key in by)
        hours = (f"{row['hours'].get(name, 0):.6f}".rstrip("0").rstrip(".") for name in units)
        yield _line([*keys, *hours, "yes" if row["estimated"] else "no"])


def _line(cells: Sequence[str]) -> str:
    csv.writer(text := io.StringIO()).writerow(cells)
    return text.getvalue()
