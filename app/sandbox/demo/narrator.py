"""Tells the story as a transcript. Each chapter ends in a board, which on a terminal moves meanwhile."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from app.sandbox.demo import board
from app.sandbox.demo.cluster import DemoCluster, DemoPod
from app.sandbox.errors import SandboxError

T = TypeVar("T")

PATIENCE = 60.0  # for each step, on a slow machine
READING_SECONDS = 1.0
_POLL_SECONDS = 0.15


class Narrator:
    def __init__(self, cluster: DemoCluster, console: Console, patience: float = PATIENCE) -> None:
        self._cluster = cluster
        self._console = console
        self._patience = patience
        self._chapters = 0
        self._live = Live()
        self.pods: list[DemoPod] = []  # as last seen

    @contextmanager
    def chapter(self, title: str) -> Iterator[None]:
        self._chapters += 1
        self._console.print(Text(f"\n{self._chapters}. {title}", "bold"))
        self._live = Live(board.draw(self.pods), console=self._console, auto_refresh=False, transient=True)
        if self._console.is_interactive:
            self._live.start(refresh=True)
        try:
            yield
            self._look()
        finally:
            self._live.stop()
        self._console.print(board.draw(self.pods))

    def say(self, text: str) -> None:
        """What is about to be done."""
        self._line(Text(" "), Text(text))

    def confirm(self, text: str) -> None:
        """What was seen to happen."""
        self._line(Text("+", "bold green"), Text(text))

    def quote(self, pod: str, message: str) -> None:
        self._line(Text(">", "bold yellow"), Text.assemble((f"{pod}: ", "bold"), (message, "yellow")))

    def expect(self, what: str, seen: Callable[[], T | None]) -> T:
        """Watch the cluster until `seen` gives something true."""
        deadline = time.monotonic() + self._patience
        while True:
            self._look()
            if result := seen():
                return result
            if time.monotonic() > deadline:
                raise self._failure(f"after {self._patience:g} s, the demo still waits for {what}")
            time.sleep(_POLL_SECONDS)

    def insist(self, what: str, holds: Callable[[], object]) -> None:
        self._look()
        if not holds():
            raise self._failure(f"the demo expected {what}")

    def _failure(self, problem: str) -> SandboxError:
        pods = ", ".join(f"{pod.name} ({pod.node or 'waiting'})" for pod in self.pods)
        return SandboxError(f"{problem}. The pods are: {pods or 'none'}")

    def _look(self) -> None:
        self._cluster.check_programs()
        self.pods = self._cluster.pods()
        self._live.update(board.draw(self.pods), refresh=self._live.is_started)

    def _line(self, mark: Text, text: Text) -> None:
        line = Table.grid(padding=(0, 1))
        line.add_column()
        line.add_column(max_width=board.WIDTH - 3)
        line.add_row(Text.assemble(" ", mark), text)
        self._console.print(line)
        if self._console.is_interactive:
            time.sleep(READING_SECONDS)
