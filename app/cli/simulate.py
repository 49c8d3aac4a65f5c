"""`usher simulate`: try queues on a workload without a cluster."""

import math
import os
import sys
from collections.abc import Iterable
from contextlib import nullcontext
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
        list[str] | None,
        _file("--trace", "-t", help="Jobs as CSV, JSON lines or Standard Workload Format. Repeatable."),
    ] = None,
    processor: Annotated[
        str | None,
        typer.Option(
            metavar="RESOURCE",
            help="What a processor of an SWF trace is. Default: gpu if a node has one, else cpu.",
        ),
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
        typer.Option(metavar="TIME", help="How long pods last that do not say. Default: for ever."),
    ] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="Stop at this simulated time.")] = None,
    output: Annotated[Output, typer.Option("--output", "-o")] = Output.TABLE,
    jobs: Annotated[str | None, _file(help="Write each job's arrival, start and end there, as CSV.")] = None,
) -> None:
    """Run a workload through the scheduling core on a virtual clock, and report on each queue."""
    from app.simulator.inputs.files import InputError
    from app.simulator.inputs.loading import load_scenario, read_queues
    from app.simulator.reports.jobs import job_writer
    from app.simulator.reports.progress import ProgressLine
    from app.simulator.reports.removals import removal_warnings
    from app.simulator.simulation import QueueChange, Simulation, compare

    try:
        limit = math.inf if until is None else _seconds("--until", until)
        at = 0.0 if change_at is None else _seconds("--change-at", change_at)
        if change_at is not None and not change_to:
            raise InputError("--change-at needs --change-to")
        if at > limit:
            raise InputError("--change-at is later than --until")
        if jobs and _is_among(
            jobs, [queues, snapshot, change_to, *(nodes or ()), *(workload or ()), *(trace or ())]
        ):
            raise InputError(f"--jobs would overwrite the input {jobs}")
        scenario = load_scenario(
            queues=queues,
            nodes=nodes or (),
            workloads=workload or (),
            traces=trace or (),
            processor=processor,
            snapshot=snapshot,
            duration=None if duration is None else _seconds("--duration", duration),
        )
        change = QueueChange(at, read_queues(change_to, scenario.warnings).partition) if change_to else None
        if change and change.partition:
            scenario.warnings += removal_warnings(scenario.configuration.partition, change.partition)
        for warning in scenario.warnings:
            typer.echo(f"warning: {warning}", err=True)
        progress = ProgressLine(sys.stderr, scenario.pods)
        with job_writer(jobs) if jobs else nullcontext() as on_job:
            outcome = (
                compare(scenario, change, limit, progress, on_job)
                if change
                else Simulation(scenario).run(limit, progress, on_job)
            )
        progress.clear()
    except InputError as error:
        typer.echo(error, err=True)
        raise typer.Exit(1) from None
    typer.echo(_rendered(outcome, output), nl=False)


def _is_among(path: str, others: Iterable[str | None]) -> bool:
    files = [other for other in others if other and os.path.isfile(other)]
    return os.path.isfile(path) and any(os.path.samefile(path, other) for other in files)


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
