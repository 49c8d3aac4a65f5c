"""`usher validate`: check a queue configuration without a cluster."""

import sys
from typing import Annotated

import typer


def validate(
    file: Annotated[
        str, typer.Argument(help="A queues.yaml, a ConfigMap or Helm values; - for standard input.")
    ],
    strict: Annotated[bool, typer.Option("--strict", help="Fail on warnings too.")] = False,
) -> None:
    """Check a queue configuration and report every problem with its line."""
    from app.config.loading import MAX_BYTES, ConfigError, Problem, load_document

    errors: tuple[Problem, ...] = ()
    try:
        with sys.stdin.buffer if file == "-" else open(file, "rb") as stream:
            warnings = load_document(stream.read(MAX_BYTES + 1)).warnings
    except OSError as error:
        typer.echo(f"{file}: cannot read it: {error.strerror}", err=True)
        raise typer.Exit(1) from None
    except ConfigError as error:
        errors, warnings = error.problems, error.warnings

    for severity, problems in (("warning", warnings), ("error", errors)):
        for line, message in problems:
            place = file if line is None else f"{file}:{line}"
            typer.echo(f"{place}: {severity}: {message}", err=True)
    if errors or (strict and warnings):
        raise typer.Exit(1)
    typer.echo(f"{file}: valid")
