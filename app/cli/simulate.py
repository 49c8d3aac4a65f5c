"""`usher simulate`: try queues on a workload without a cluster."""

import math
import sys
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from app.simulator.result import Comparison, Result


class Output(StrEnum):
    TABLE = "table"
    JSON = "json"
    HTML = "html"


def _file(*names: str, help: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(*names, metavar="FILE", help=help)
    return option


def simulate(
    queues: Annotated[
        str | None,
        _file(
            "--queues", "-q", help="A queues.yaml. Default: the snapshot's, or a queue for each namespace."
        ),
    ] = None,
    nodes: Annotated[
        list[str] | None,
        typer.Option(
            "--nodes", metavar="FILE|FORM", help="Node manifests, or 10:cpu=8,memory=32Gi,gpu=1. Repeatable."
        ),
    ] = None,
    workload: Annotated[
        list[str] | None, _file("--workload", "-w", help="Manifests of pods and controllers. Repeatable.")
    ] = None,
    trace: Annotated[
        list[str] | None, _file("--trace", "-t", help="Jobs as CSV or JSON lines. Repeatable.")
    ] = None,
    snapshot: Annotated[str | None, _file(help="Start from a saved /usher/v1/snapshot.")] = None,
    change_to: Annotated[
        str | None, _file(help="A second queues.yaml: show what changing to it does.")
    ] = None,
    change_at: Annotated[
        str | None, typer.Option(metavar="TIME", help="When that change is made. Default: at the start.")
    ] = None,
    duration: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="The run time of pods that state none. Default: for ever."),
    ] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="Stop at this simulated time.")] = None,
    output: Annotated[Output, typer.Option("--output", "-o")] = Output.TABLE,
) -> None:
    """Run a workload through the scheduling core on a virtual clock, and report on each queue."""
    from app.simulator.inputs.files import InputError
    from app.simulator.inputs.loading import load_scenario, read_queues
    from app.simulator.reports.progress import ProgressLine
    from app.simulator.simulation import QueueChange, Simulation, compare

    try:
        limit = math.inf if until is None else _seconds("--until", until)
        at = 0.0 if change_at is None else _seconds("--change-at", change_at)
        if change_at is not None and not change_to:
            raise InputError("--change-at needs --change-to")
        if at > limit:
            raise InputError("--change-at is later than --until")
        scenario = load_scenario(
            queues=queues,
            nodes=nodes or (),
            workloads=workload or (),
            traces=trace or (),
            snapshot=snapshot,
            duration=None if duration is None else _seconds("--duration", duration),
        )
        change = QueueChange(at, read_queues(change_to, scenario.warnings).partition) if change_to else None
        for warning in scenario.warnings:
            typer.echo(f"warning: {warning}", err=True)
        progress = ProgressLine(sys.stderr, scenario.pods)
        outcome = (
            compare(scenario, change, limit, progress)
            if change
            else Simulation(scenario).run(limit, progress)
        )
        progress.clear()
    except InputError as error:
        typer.echo(error, err=True)
        raise typer.Exit(1) from None
    typer.echo(_rendered(outcome, output), nl=False)


def _seconds(option: str, text: str) -> float:
    from app.simulator.inputs.files import blamed_on
    from app.simulator.inputs.values import parse_seconds

    with blamed_on(option):
        return parse_seconds(text)


def _rendered(outcome: "Result | Comparison", output: Output) -> bytes:
    import orjson

    from app.simulator.reports.page import as_page
    from app.simulator.reports.tables import as_text

    if output is Output.JSON:
        return orjson.dumps(outcome, option=orjson.OPT_APPEND_NEWLINE)
    return (as_page(outcome) if output is Output.HTML else as_text(outcome)).encode()
