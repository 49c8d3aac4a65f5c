"""A trace file as rows of text by column name, from CSV, JSON lines or Standard Workload Format."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain

import orjson

from app.config.problems import shown
from app.simulator.inputs.files import InputError, lines_of
from app.simulator.inputs.sheets import Row, as_clean
from app.simulator.inputs.swf import SwfTarget, is_record, swf_rows

MAX_COLUMNS = 200
MAX_TITLE_LINES = 20
_DELIMITERS = ",;\t|"
_SEPARATOR_LINE = re.compile(r'"?sep=([^\w"\n])"?[,;\t]*\n', re.IGNORECASE)
_JSON = re.compile(r"\s*(\{|\[\s*([\[\]{]|$))")
_WITH_UNIT = re.compile(r"([^(\[]+)[(\[]([^)\]]*)[)\]]")


def read_rows(path: str, target: SwfTarget, warn: Callable[[str], None]) -> Iterator[tuple[int, Row]]:
    """Each with its line. The first line that is not blank, a comment or a title tells the format."""
    lines, delimiters, titles = lines_of(path), _DELIMITERS, list[int]()
    for number, text in enumerate(lines, 1):
        if not text.strip(" \t\n,;") or text.lstrip().startswith("#"):
            continue
        delimiter = max(delimiters, key=text.count)
        cells = [cell.strip(' \n"') for cell in text.split(delimiter, MAX_COLUMNS)]
        if separator := _SEPARATOR_LINE.fullmatch(text):
            delimiters = separator[1]
        elif titles and (_JSON.match(text) or is_record(text)):
            problem = "this line is not a job, and only CSV may have a title"
            raise InputError(f"{path}:{titles[0]}: {problem}")
        elif _JSON.match(text):
            return _json_rows(path, number, text, lines)
        elif text.lstrip().startswith(";") and path.lower().endswith(".swf"):
            continue
        elif is_record(text) or path.lower().endswith(".swf"):
            return swf_rows(path, enumerate(chain([text], lines), number), target, warn)
        elif any(_heading(cell)[0] == "arrival" for cell in cells):
            units = {column: unit for column, unit in map(_heading, cells) if unit}
            return as_clean(path, _csv_rows(path, number, chain([text], lines), delimiter), units, warn)
        elif not text.lstrip().startswith(";"):  # as a comment of Standard Workload Format does
            titles.append(number)
            if len(titles) > MAX_TITLE_LINES or sum(cell[:1].isdigit() for cell in cells) > 1:
                break  # this is data, which must not be skipped
    if titles:
        problem = "a line above the jobs must name the columns, as in arrival,duration,queue,cpu"
        raise InputError(f"{path}:{titles[0]}: {problem}")
    return iter(())


def _csv_rows(path: str, start: int, lines: Iterator[str], delimiter: str) -> Iterator[tuple[int, Row]]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = start
    try:
        columns = [_heading(name)[0] for name in next(reader)]
        if twice := next((name for name, count in Counter(columns).items() if name and count > 1), None):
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


def _heading(written: str) -> tuple[str, str]:
    """The column, and its unit if it is written as in `duration (min)`."""
    parts = _WITH_UNIT.fullmatch(written.strip())
    return (_column(parts[1]), parts[2]) if parts else (_column(written), "")


def _column(written: str) -> str:
    name = written.strip()
    return name if "/" in name or name.startswith("hugepages-") else name.lower().replace(" ", "_")


def _cell(value: object) -> str:
    if isinstance(value, dict):
        return " ".join(f"{key}={item}" for key, item in value.items())
    if isinstance(value, list):
        return " ".join(map(str, value))
    return "" if value is None else str(value).strip()
