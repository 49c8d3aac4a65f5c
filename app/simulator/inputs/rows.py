"""A trace file as rows of text by column name, from CSV, JSON lines or Standard Workload Format."""

import csv
from collections.abc import Callable, Iterator
from itertools import chain

import orjson

from app.config.problems import shown
from app.simulator.inputs.files import InputError, lines_of
from app.simulator.inputs.swf import SwfTarget, is_record, swf_rows

Row = dict[str, str]


def read_rows(path: str, target: SwfTarget, warn: Callable[[str], None]) -> Iterator[tuple[int, Row]]:
    """Each with its line. Blank lines are skipped, as are comments before the first row."""
    lines = lines_of(path)
    for number, first in enumerate(lines, 1):
        if first.lstrip().startswith(";") and "arrival" not in map(_column, first.split(";")):
            continue
        if is_record(first) or (path.lower().endswith(".swf") and first.strip()):
            yield from swf_rows(path, enumerate(chain([first], lines), number), target, warn)
            return
        if first.strip(" \t\n,;") and not first.lstrip().startswith("#"):
            reader = _json_rows if first.lstrip()[0] in "{[" else _csv_rows
            yield from reader(path, number, first, lines)
            return


def _csv_rows(path: str, start: int, header: str, lines: Iterator[str]) -> Iterator[tuple[int, Row]]:
    delimiter = max(",;\t", key=header.count)
    reader = csv.reader(chain([header], lines), delimiter=delimiter, skipinitialspace=True, strict=True)
    line = start
    try:
        columns = [_column(name) for name in next(reader)]
        if "arrival" not in columns:
            problem = "the first line must name the columns, as in arrival,duration,queue,cpu"
            raise InputError(f"{path}:{line}: {problem}")
        if twice := next((name for name in set(columns) if name and columns.count(name) > 1), None):
            raise InputError(f"{path}:{line}: the column {shown(twice)} appears twice")
        named = max(index + 1 for index, name in enumerate(columns) if name)
        line = start + reader.line_num
        for written in reader:
            cells = [cell.strip() for cell in written]
            if any(cells) and not (cells[0].startswith("#") and len(cells) < named):
                if len(cells) < named or any(cells[named:]):
                    problem = f"the row has {len(cells)} values, and the header names {named} columns"
                    raise InputError(f"{path}:{line}: {problem}")
                yield line, {name: cell for name, cell in zip(columns, cells, strict=False) if name and cell}
            line = start + reader.line_num
    except csv.Error as error:
        raise InputError(f"{path}:{line}: not valid CSV: {error}") from None


def _json_rows(path: str, start: int, first: str, lines: Iterator[str]) -> Iterator[tuple[int, Row]]:
    for line, text in enumerate(chain([first], lines), start):
        if not text.strip() or text.lstrip().startswith("#"):
            continue
        try:
            written = orjson.loads(text)
        except orjson.JSONDecodeError as error:
            raise InputError(f"{path}:{line}: each line must be one JSON object: {error.msg}") from None
        if not isinstance(written, dict):
            raise InputError(f"{path}:{line}: each line must be one JSON object")
        yield line, {_column(key): cell for key, value in written.items() if (cell := _cell(value))}


def _column(written: str) -> str:
    name = written.strip()
    return name if "/" in name or name.startswith("hugepages-") else name.lower()


def _cell(value: object) -> str:
    if isinstance(value, dict):
        return " ".join(f"{key}={item}" for key, item in value.items())
    if isinstance(value, list):
        return " ".join(map(str, value))
    return "" if value is None else str(value).strip()
