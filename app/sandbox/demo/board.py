"""The cluster at a glance: a cell for each core, lettered by queue so that it reads without colour too."""

from collections.abc import Sequence

from rich import box
from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from app.model.wording import list_names
from app.sandbox.demo import layout
from app.sandbox.demo.cluster import DemoPod

WIDTH = 78
_DAEMON = layout.DemoQueue("DaemonSet", "yellow")
_QUEUES = {queue.path: queue for queue in layout.QUEUES}


def draw(pods: Sequence[DemoPod]) -> RenderableType:
    grid = Table.grid(padding=(0, 2))
    for node, queue in zip(layout.NODES, layout.QUEUES, strict=True):
        used = sum(pod.cpu for pod in pods if pod.node and pod.queue == queue.path)
        limits = [("max", queue.max), ("guaranteed", queue.guaranteed)]
        grid.add_row(
            node,
            _cores([pod for pod in pods if pod.node == node]),
            Text.assemble("  ", _cell(queue), " ", queue.path),
            f"{used:>2} cpu",
            Text(", ".join(f"{kind} {cores}" for kind, cores in limits if cores), "dim"),
        )
    waiting = list_names([pod.name for pod in pods if not pod.node]) or "nobody"
    board = Group(grid, Text.assemble(("waiting ", "dim"), waiting))
    return Padding(Panel(board, box.ROUNDED, border_style="dim", width=WIDTH - 3), (0, 0, 0, 3), expand=False)


def _cores(pods: Sequence[DemoPod]) -> Text:
    cells = [_cell(_QUEUES.get(pod.queue, _DAEMON)) for pod in pods for _ in range(pod.cpu)]
    return Text().join(cells + [Text(" . ", "dim")] * (layout.NODE_CPU - len(cells)))


def _cell(queue: layout.DemoQueue) -> Text:
    return Text(f" {queue.name[0]} ", f"black on {queue.colour}")
