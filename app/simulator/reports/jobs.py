"""The CSV of `--jobs`. A row is written as its job ends, so that none is kept in memory."""

import csv
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from app.model.spreadsheets import no_formula
from app.simulator.inputs.files import InputError
from app.simulator.result import JobTimes


@contextmanager
def job_writer(path: str) -> Iterator[Callable[[JobTimes], None]]:
    """Raises InputError if the file cannot be written."""

    def write(job: JobTimes) -> None:
        writer.writerow(
            [no_formula(job.name), no_formula(job.queue), *map(_seconds, (job.arrival, job.start, job.end))]
        )

    try:
        with open(path, "w", encoding="utf-8", newline="") as stream:
            writer = csv.writer(stream)
            writer.writerow(JobTimes._fields)
            yield write
    except OSError as error:
        raise InputError(f"{path}: cannot write it: {error.strerror}") from None


def _seconds(moment: float | None) -> str:
    return "" if moment is None else f"{moment:.3f}".rstrip("0").removesuffix(".")
