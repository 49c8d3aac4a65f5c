"""The CSV of `--jobs`. A row is written as its job ends, so that none is kept in memory."""

import csv
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from app.simulator.inputs.files import InputError
from app.simulator.result import JobTimes

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


@contextmanager
def job_writer(path: str) -> Iterator[Callable[[JobTimes], None]]:
    """Raises InputError if the file cannot be written."""

    def write(job: JobTimes) -> None:
        writer.writerow(
            [_text(job.name), _text(job.queue), *map(_seconds, (job.arrival, job.start, job.end))]
        )

    try:
        with open(path, "w", encoding="utf-8", newline="") as stream:
            writer = csv.writer(stream)
            writer.writerow(JobTimes._fields)
            yield write
    except OSError as error:
        raise InputError(f"{path}: cannot write it: {error.strerror}") from None


def _text(cell: str) -> str:
    """An apostrophe keeps a spreadsheet from running the cell as a formula."""
    return f"'{cell}" if cell.startswith(_FORMULA_STARTS) else cell


def _seconds(moment: float | None) -> str:
    return "" if moment is None else f"{moment:.3f}".rstrip("0").removesuffix(".")
