"""A result as sentences and tables of text, which the terminal and the page both show."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from app.model.resources import PODS
from app.simulator.result import Comparison, Ended, Moved, QueueResult, Result, Victim

NONE = "-"

_ENDINGS = {
    Ended.FINISHED: "Every pod ended.",
    Ended.STEADY: "The pods that are left run for ever.",
    Ended.STUCK: "The pods that still wait can never run.",
    Ended.THRASHING: "Stopped, because pods keep evicting each other and none completes.",
    Ended.TIME_LIMIT: "Stopped at the time limit.",
}

Column = tuple[str, Callable[[QueueResult], str]]


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    figures: bool = False  # every column but the first is a number


def summary(outcome: Result | Comparison) -> list[str]:
    if isinstance(outcome, Result):
        return [_sentence(outcome)]
    evicted = len(outcome.would_evict)
    when = f"at {format_seconds(outcome.change_at)}" if outcome.change_at else "at the start"
    return [
        f"Without the change: {_sentence(outcome.before)}",
        f"With the change: {_sentence(outcome.after)}",
        f"Made {when}, the change would evict {_counted(evicted, 'running pod')}.",
    ]


def tables(outcome: Result | Comparison) -> list[Table]:
    runs = [outcome] if isinstance(outcome, Result) else [outcome.before, outcome.after]
    resources = sorted({name for run in runs for name in run.queues[0].usage} - {PODS})
    usage: list[Column] = [(name, _utilisation(name)) for name in resources]
    found = [
        _by_queue("Pods", _PODS, runs),
        _by_queue("Waiting time", _WAITS, runs),
        _by_queue("Utilisation of the cluster, and fairness", [*usage, *_FAIRNESS], runs),
    ]
    if isinstance(outcome, Comparison):
        found.append(_victims("Running pods that the change would evict", outcome.would_evict))
        found.append(_victims("Running pods that the change would spare", outcome.would_spare))
        found.append(_moved(outcome.would_move))
        found.append(_unstarted("Still waiting at the end, with the change", outcome.after))
    else:
        shown, evicted = outcome.evictions[:10], outcome.queues[0].evicted
        title = "Evictions" if evicted == len(shown) else f"The first {len(shown)} of {evicted:,} evictions"
        found += [_victims(title, shown), _unstarted("Still waiting at the end", outcome)]
    return [table for table in found if table.rows]


def as_text(outcome: Result | Comparison) -> str:
    return "\n\n".join(["\n".join(summary(outcome)), *map(_aligned, tables(outcome))]) + "\n"


def format_seconds(seconds: float) -> str:
    if seconds < 59.95:
        return f"{round(seconds, 1):g}s"
    for large, size, small, step in (("m", 60, "s", 1), ("h", 60, "m", 60), ("d", 24, "h", 3600)):
        whole, rest = divmod(round(seconds / step), size)
        if whole < (60 if large == "m" else 48) or large == "d":
            return f"{whole}{large}{rest:02}{small}" if rest else f"{whole}{large}"
    raise AssertionError("days have no upper bound")


def _sentence(result: Result) -> str:
    figures = f"{_counted(result.queues[0].pods, 'pod')} on {_counted(result.nodes, 'node')}"
    fairness = "" if result.fairness is None else f" Fairness index {result.fairness:.2f}."
    return f"{figures} over {format_seconds(result.seconds)}. {_ENDINGS[result.ended]}{fairness}"


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _count(field: str) -> Column:
    return field, lambda queue: f"{getattr(queue, field):,}"


def _wait(field: str) -> Column:
    return field, lambda queue: format_seconds(getattr(queue.wait, field)) if queue.wait else NONE


def _utilisation(resource: str) -> Callable[[QueueResult], str]:
    def cell(queue: QueueResult) -> str:
        usage = queue.usage.get(resource)
        return NONE if usage is None or usage.utilisation is None else f"{usage.utilisation:.1%}"

    return cell


def _time(seconds: float | None) -> str:
    return NONE if seconds is None else format_seconds(seconds)


_PODS: list[Column] = [
    *map(_count, ("pods", "completed", "running", "waiting", "failed", "evicted")),
    ("run time lost", lambda queue: _time(queue.lost_seconds or None)),
]
_WAITS = [*map(_wait, ("mean", "p50", "p95", "p99", "max"))]
_FAIRNESS: list[Column] = [
    ("relative share", lambda queue: NONE if queue.relative_share is None else f"{queue.relative_share:.2f}"),
    ("below guarantee", lambda queue: _time(queue.below_guarantee_seconds)),
]


def _by_queue(title: str, columns: Sequence[Column], runs: Sequence[Result]) -> Table:
    """Where two runs differ, a cell shows both."""
    by_name = [{queue.queue: queue for queue in run.queues} for run in runs]
    cluster, *names = dict.fromkeys(name for queues in by_name for name in queues)
    rows = []
    for name in [*sorted(names, key=lambda name: (name.startswith("("), name.split("."))), cluster]:
        cells = (
            [cell(queues[name]) if name in queues else NONE for queues in by_name] for _, cell in columns
        )
        rows.append([name, *(" -> ".join(dict.fromkeys(each)) for each in cells)])
    return Table(title, ["queue", *(name for name, _ in columns)], rows, figures=True)


def _victims(title: str, victims: Sequence[Victim]) -> Table:
    rows = [[format_seconds(v.at), v.pod, v.queue, v.node, v.message] for v in victims]
    return Table(title, ["at", "pod", "queue", "node", "why"], rows)


def _unstarted(title: str, result: Result) -> Table:
    rows = [[group.queue, f"{group.pods:,}", group.example, group.reason] for group in result.unstarted]
    return Table(title, ["queue", "pods", "such as", "why"], rows)


def _moved(moves: Sequence[Moved]) -> Table:
    title = "Waiting pods whose queue the change removes (queue.state: closed would keep them there)"
    return Table(title, ["queue", "pods", "fall to"], [[m.queue, f"{m.pods:,}", m.to] for m in moves])


def _aligned(table: Table) -> str:
    rows = [
        [cell if cell.isprintable() else ascii(cell) for cell in row] for row in (table.header, *table.rows)
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [table.title]
    for row in rows:
        cells = enumerate(zip(row, widths, strict=True))
        padded = (
            cell.rjust(width) if table.figures and i else cell.ljust(width) for i, (cell, width) in cells
        )
        lines.append(f"  {'  '.join(padded)}".rstrip())
    return "\n".join(lines)
