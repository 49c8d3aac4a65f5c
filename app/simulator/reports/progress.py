"""How far a run has come, on standard error. A run that is over in a moment shows nothing."""

import time
from typing import TextIO

from app.simulator.reports.tables import format_seconds
from app.simulator.simulation import RunProgress


class ProgressLine:
    """A terminal gets one line that is rewritten, and a log a new one now and then."""

    def __init__(self, stream: TextIO, pods: int) -> None:
        self._stream, self._pods = stream, pods
        self._rewrites = stream.isatty()
        self._gap = 0.25 if self._rewrites else 10.0
        self._due = time.monotonic() + self._gap

    def __call__(self, progress: RunProgress) -> None:
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + self._gap
            done = f"{progress.completed:,} of {self._pods:,} pods completed"
            line = f"simulated {format_seconds(progress.seconds)}: {done}, {progress.existing:,} exist"
            self._write(f"\r\x1b[K{line}" if self._rewrites else f"{line}\n")

    def clear(self) -> None:
        if self._rewrites:
            self._write("\r\x1b[K")

    def _write(self, text: str) -> None:
        self._stream.write(text)
        self._stream.flush()
