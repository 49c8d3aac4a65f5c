"""From each figure's runs to the table of targets, as Markdown and as a plot."""

from html import escape
from statistics import median
from typing import NamedTuple

from tests.bench.core import SHAPES
from tests.bench.large_gangs import SCENES
from tests.bench.tenants import MEMORY_MIB, STEP_MS

GROWTH = 2.0  # of the cost of one pod at ten times the size; quadratic work would give 10


class Row(NamedTuple):
    title: str
    unit: str
    figure: str
    baseline: str = ""  # with one, the target is for the ratio to it
    least: float | None = None
    most: float | None = None

    def value(self, samples):
        return median(samples[self.figure]) / (median(samples[self.baseline]) if self.baseline else 1)

    def margin(self, samples):
        """1 is just on target, and more is better. None if there is no target."""
        if self.least:
            return self.value(samples) / self.least
        return self.most and self.most / self.value(samples)


def _against_stock(title, name, **target):
    return Row(f"{title}, against stock", "pods/s", f"{name}.usher.rate", f"{name}.stock.rate", **target)


def _against_easy(title, run, easy, least=None, mean=None, longest=None):
    for measure, unit, figure, target in [
        ("utilisation", "", "utilisation", {"least": least}),
        ("mean wait", "h", "mean_wait_h", {"most": mean}),
        ("longest wait", "h", "longest_wait_h", {"most": longest}),
    ]:
        names = f"replay.{run}.{figure}", f"replay.{easy}.{figure}"
        yield Row(f"Replay, {title}: {measure}, against EASY", unit, *names, **target)


ROWS = [
    _against_stock("2,000 pods on 500 nodes", "500-nodes", least=0.7),
    _against_stock("2,000 pods on 5,000 nodes", "5000-nodes", least=1.1),
    _against_stock("Created and bound, with the chart's defaults", "admitted"),
    Row(
        "Gangs of 8, against plain pods", "pods/s", "500-nodes.gangs.rate", "500-nodes.usher.rate", least=0.8
    ),
    _against_stock("Hard shapes on 500 nodes", "hard-shapes"),
    _against_stock("Steady churn", "churn"),
    Row(
        "A freed node's idle time behind 600 pods, against stock",
        "ms",
        "full-cluster.usher.idle_ms",
        "full-cluster.stock.idle_ms",
        most=3,
    ),
    Row(
        "The same behind 10,000, against 600",
        "ms",
        "long-line.usher.idle_ms",
        "full-cluster.usher.idle_ms",
        most=2,
    ),
    Row("The same behind 10,000, against stock", "ms", "long-line.usher.idle_ms", "long-line.stock.idle_ms"),
    *_against_easy("run times declared", "declared", "easy", 0.97, 1.05, 1.2),
    *_against_easy("none declared", "undeclared", "easy", 0.93, 2.0, 1.8),
    *_against_easy("declared 1 to 5 times too long", "overstated", "easy-overstated"),
    Row("Replay: share of waiting jobs with an expected start", "", "replay.estimates.given"),
    Row("Replay: its median error, in the worst window", "h", "replay.estimates.median_error_h"),
    Row("Replay: its p90 error, in the worst window", "h", "replay.estimates.p90_error_h"),
    Row(
        "Replay: CPU time, against ten times the nodes",
        "s",
        "replay.declared.cpu_seconds",
        "replay.roomy.cpu_seconds",
        most=4,
    ),
    *(
        Row(
            f"Packing, {name} pods: GPUs in use, against best fit",
            "",
            f"packing.{name}.usher",
            f"packing.{name}.best-fit",
            least=1.0,
        )
        for name in ("default", "multigpu50")
    ),
    Row(
        "2,000 pods on 500 nodes with binpacking, against fair",
        "pods/s",
        "packed-nodes.packed.rate",
        "packed-nodes.usher.rate",
    ),
    Row(
        "The same with every node offered", "pods/s", "packed-nodes.unsampled.rate", "packed-nodes.usher.rate"
    ),
    Row("From ready after a restart to a bind", "s", "recovery.restart_seconds", most=5),
    Row("From the Lease moving to a bind", "s", "recovery.failover_seconds", most=2),
    Row(
        "A gang of 1,000, against stock with no gang",
        "s",
        "large-gang.usher.seconds",
        "large-gang.stock.seconds",
    ),
    Row(
        "A gang of 2,000, against stock with plain pods",
        "s",
        "gang-start.usher.seconds",
        "gang-start.stock.seconds",
        most=1.5,
    ),
    *(
        Row(f"Longest step for a gang of 2,000 {title}", "ms", f"gang-steps.{name}_ms", most=100)
        for name, (title, _) in SCENES.items()
    ),
    Row(
        "p99 to bind behind 10,000 gated pods, against idle",
        "ms",
        "backlog.gated.p99_ms",
        "backlog.idle.p99_ms",
        most=1.5,
    ),
    Row(
        "CPU per pod on 5,000 nodes, against 500",
        "ms",
        "5000-nodes.usher.cpu_ms",
        "500-nodes.usher.cpu_ms",
        most=1.5,
    ),
    Row(
        "CPU per pod at 150,000 pods, against 15,000 (playback)",
        "ms",
        "scale.large.cpu_ms",
        "scale.small.cpu_ms",
        most=1.5,
    ),
    Row(
        "The core alone, against stock on 5,000 nodes",
        "pods/s",
        "core.rate",
        "5000-nodes.stock.rate",
        least=10,
    ),
    Row("Peak memory at 150,000 pods (playback)", "MiB", "scale.memory_mib", most=300),
    Row(
        "Start to ready, against a bare list (playback)",
        "s",
        "scale.ready_seconds",
        "scale.list_seconds",
        most=2,
    ),
    *(
        Row(f"Longest stall in {title} (playback)", "ms", f"scale.stall.{trial}_ms", most=100)
        for trial, title in [("reload", "a reload"), ("preempt", "a preemption"), ("dump", "a state dump")]
    ),
    Row(
        "Racks of a gang that prefers one, against brute force",
        "",
        "topology.racks",
        "topology.fewest",
        most=1.05,
    ),
    Row("Longest step for a gang of 512 in one block of 5,000 nodes", "ms", "topology.step_ms", most=100),
    Row("Longest step while it reserves or preempts one", "ms", "topology.waiting_step_ms", most=100),
    Row("Longest step among odd tenants", "ms", "tenants.step_ms", most=STEP_MS),
    Row("Longest wait of a plain pod among them", "ms", "tenants.plain_ms", most=1000),
    Row("Peak memory among them", "MiB", "tenants.memory_mib", most=MEMORY_MIB),
    *(
        Row(
            f"Core per pod, {name}: tenfold against usual",
            "µs",
            f"core.{name}.10x.us",
            f"core.{name}.1x.us",
            most=GROWTH,
        )
        for name in SHAPES
    ),
]


def markdown(results):
    return f"{_setting(results)}\n\n{table(results['samples'])}"


def table(samples):
    lines = [
        "| Measure | Median (least to most) | Baseline | Ratio | Target | Met |",
        "|---|---|---|---|---|---|",
    ]
    for row in _measured(samples):
        margin = row.margin(samples)
        cells = [
            row.title,
            _spread(samples[row.figure], row.unit),
            _spread(samples[row.baseline], row.unit) if row.baseline else "",
            f"{row.value(samples):.2f}" if row.baseline else "",
            f"≥ {row.least:g}" if row.least else f"≤ {row.most:g}" if row.most else "",
            "" if margin is None else "yes" if margin >= 1 else "**no**",
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines) + "\n"


def plot(results):
    """A bar for each row that has a target. Those that pass the line meet it."""
    samples, left, unit, pitch, longest = results["samples"], 400, 120, 24, 3
    rows = [row for row in _measured(samples) if row.margin(samples) is not None]
    height = pitch * (len(rows) + 2)
    parts = [f'<text x="{left + unit}" y="18" text-anchor="middle">target (longer is better)</text>']
    for index, row in enumerate(rows, 1):
        margin, y = row.margin(samples), index * pitch + 6
        width, colour = min(margin, longest) * unit, "#2a7f62" if margin >= 1 else "#c8472f"
        value = _number(row.value(samples)) + (" times" if row.baseline else f" {row.unit}")
        parts += [
            f'<text x="{left - 8}" y="{y + 13}" text-anchor="end">{escape(row.title)}</text>',
            f'<rect x="{left}" y="{y}" width="{width:.0f}" height="17" fill="{colour}"/>',
            f'<text x="{left + max(width, unit) + 6:.0f}" y="{y + 13}">{value}</text>',
        ]
    parts.append(f'<path d="M{left + unit} {pitch}V{height - 14}" stroke="black" stroke-dasharray="4"/>')
    size = f'width="{left + longest * unit + 90}" height="{height}"'
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">\n'
        f'<rect {size} fill="white"/>\n' + "\n".join(parts) + "\n</svg>\n"
    )


def _measured(samples):
    return [row for row in ROWS if row.figure in samples and (row.baseline or row.figure) in samples]


def _setting(results):
    text = "{cores} cores of {processor}, {memory_gib} GiB; Kubernetes {kubernetes}, Python {python}.".format(
        **results["machine"]
    )
    if results["scale"] != 1:
        text += f" **A trial: every size is multiplied by {results['scale']:g}.**"
    return text


def _spread(values, unit):
    if len(values) == 1:
        return f"{_number(values[0])} {unit}".rstrip() + " (one run)"
    return f"{_number(median(values))} {unit} ({_number(min(values))} to {_number(max(values))})"


def _number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
