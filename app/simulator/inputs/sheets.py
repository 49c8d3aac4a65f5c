"""What spreadsheets add to a table: units, decimal commas, thousands marks and a closing total."""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from decimal import Decimal

from app.config.problems import shown
from app.model.resources import CPU
from app.simulator.inputs import values
from app.simulator.inputs.files import InputError, blamed_on

Row = dict[str, str]

_TIMES = ("arrival", "duration", "run_time", "grace", "gang_timeout")
_COUNTS = ("pods", "parallelism", "priority")
_SECONDS = {
    **dict.fromkeys(("ms", "milliseconds"), Decimal("0.001")),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), Decimal(1)),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), Decimal(60)),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), Decimal(3600)),
    **dict.fromkeys(("d", "day", "days"), Decimal(86400)),
}
_BYTES = {
    f"{prefix}{binary}{byte}": Decimal(base**power)
    for power, prefix in enumerate("kmgt", 1)
    for binary, base in (("", 1000), ("i", 1024))
    for byte in ("", "b")
}
_MILLICORES = dict.fromkeys(("m", "mcpu", "millicores"), Decimal("0.001"))
_NO_UNIT = re.compile(
    r"[-#]?|n|n/a|units?|count|number|(v?cpu|core|gpu|pod|byte)s?|b|utc|[hm:]+:ss", re.IGNORECASE
)

_PLAIN = re.compile(r"[+-]?[0-9]{1,30}(\.[0-9]{0,30})?")
_MARKED = re.compile(r"([+-]?[0-9][0-9.,' \u00a0\u202f]{0,40}(?<=[0-9]))([a-zA-Z]{0,2}|[eE][+-]?[0-9]+)")
_EITHER = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_BY_DECIMAL_MARK = {
    mark: re.compile(rf"[+-]?([0-9]+|[1-9][0-9]{{0,2}}([{other}' \u00a0\u202f][0-9]{{3}})+)([{mark}][0-9]+)?")
    for mark, other in (".,", ",.")
}
_TOTAL = re.compile(r"(grand |sub ?)?(totals?|sum|summe|gesamt):?", re.IGNORECASE)


def as_clean(
    path: str, rows: Iterable[tuple[int, Row]], units: Row, warn: Callable[[str], None]
) -> Iterator[tuple[int, Row]]:
    """The jobs among `rows`, with plain numbers in base units. `units` are those that the header gave."""
    numbers, sums, above = _NumberReader(), dict[str, float](), 0
    held: tuple[int, Row] | None = None  # one row behind, as only the last can be the total
    for line, row in rows:
        if held is None and not any(char.isdigit() for cell in row.values() for char in cell):
            units = units | row
            with blamed_on(f"{path}:{line}"):
                for column in filter(_is_numeric, row):
                    _factor(column, row[column])
            continue
        if held:
            yield held
            above += 1
            for column, cell in held[1].items():
                with suppress(ValueError):
                    sums[column] = sums.get(column, 0) + float(cell)
        with blamed_on(f"{path}:{line}"):
            for column in filter(_is_numeric, row):
                row[column] = _in_base_unit(column, numbers.read(column, row[column]), units.get(column))
        held = line, row
    if held and above and _is_total(f"{path}:{held[0]}", held[1], sums, above, warn):
        warn(f"{path}:{held[0]}: the last row is a total, and is left out")
    elif held:
        yield held


class _NumberReader:
    """Rewrites numbers with a decimal point and no thousands marks. Earlier cells settle what 1,234 means."""

    def __init__(self) -> None:
        self._marks: set[str] = set()  # the decimal marks that cells have shown
        self._doubted = ""  # the first cell, such as 1.234, whose point was taken for a decimal one

    def read(self, column: str, cell: str) -> str:
        if cell.isdigit() or not (parts := _MARKED.fullmatch(cell)):
            return cell
        number, suffix = parts.groups()
        marks = [mark for mark, form in _BY_DECIMAL_MARK.items() if form.fullmatch(number)]
        if not marks:
            return cell
        if _EITHER.fullmatch(number):
            if len(self._marks) == 1:
                marks = list(self._marks)
            elif "," in number:
                raise ValueError(f"{column}: {_ambiguity(number)}")
            elif not self._marks:
                self._doubted = self._doubted or number
        elif len(marks) == 1:
            if marks == [","] and self._doubted and not self._marks:
                raise ValueError(
                    f"{column}: {shown(cell)} has a decimal comma, so {_ambiguity(self._doubted)}"
                )
            self._marks.update(marks)
        return re.sub(rf"[^-+0-9{marks[0]}]", "", number).replace(",", ".") + suffix


def _ambiguity(number: str) -> str:
    whole, fraction = re.sub("[.,]", "", number), number.replace(",", ".")
    remedy = "save the file with decimal points and no thousands marks"
    return f"{shown(number)} may be {whole} or {fraction}: {remedy}"


def _is_numeric(column: str) -> bool:
    return column in _TIMES or column in _COUNTS or values.resource_name(column) is not None


def _factor(column: str, unit: str) -> Decimal:
    word = unit.strip("()[] ").lower()
    known = _SECONDS if column in _TIMES else _MILLICORES if values.resource_name(column) == CPU else _BYTES
    if word not in known and not _NO_UNIT.fullmatch(word):
        raise ValueError(
            f"{column}: {shown(unit)} is neither a value nor a unit such as s, min, cores or GiB"
        )
    return known.get(word, Decimal(1))


def _in_base_unit(column: str, cell: str, unit: str | None) -> str:
    if unit is None or not _PLAIN.fullmatch(cell):
        return cell
    return f"{(Decimal(cell) * _factor(column, unit)).normalize():f}"


def _is_total(place: str, row: Row, sums: dict[str, float], above: int, warn: Callable[[str], None]) -> bool:
    """`sums` are of the `above` rows before it. Raises InputError if it says so, yet could be a job."""
    label = next((column for column, cell in row.items() if _TOTAL.fullmatch(cell)), None)
    adds_up = [
        math.isclose(float(cell), sums[column], rel_tol=1e-4)
        for column, cell in row.items()
        if _is_numeric(column) and sums.get(column) and _PLAIN.fullmatch(cell)
    ]
    could_be_job = "arrival" in row and "duration" in row and not (label and _is_numeric(label))
    if not could_be_job:
        return label is not None or (bool(adds_up) and all(adds_up))
    if label is None:
        if above > 1 and len(adds_up) > 2 and all(adds_up):
            warn(f"{place}: the last row is the sum of the others, yet runs: delete it if it is a total")
        return False
    if adds_up and all(adds_up):
        return True
    raise InputError(
        f"{place}: the last row says {shown(row[label])}, but is not the sum of the others: "
        "delete it if it is a total, or rename it if it is a job"
    )
