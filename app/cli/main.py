"""The entry point. Each command lives in its own module."""

import typer

from app.cli.apps import apps
from app.cli.demo import demo
from app.cli.explain import explain
from app.cli.nodes import nodes
from app.cli.queues import queues
from app.cli.scheduler_config import scheduler_config
from app.cli.schema import schema
from app.cli.serve import serve
from app.cli.simulate import simulate
from app.cli.ungate import ungate
from app.cli.usage import usage
from app.cli.validate import validate

cli = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
cli.command()(demo)
cli.command()(serve)
cli.command()(explain)
cli.command()(queues)
cli.command()(apps)
cli.command()(nodes)
cli.command()(usage)
cli.command()(scheduler_config)
cli.command()(schema)
cli.command()(validate)
cli.command()(simulate)
cli.command()(ungate)


@cli.callback()
def usher() -> None:
    """Queues, fair share, gangs and preemption for a stock kube-scheduler."""


def main() -> None:
    cli()
