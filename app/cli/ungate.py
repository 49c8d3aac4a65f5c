"""`usher ungate`: for an uninstall or an outage."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from app.kube.gates import Ungated

_FAILURES_SHOWN = 10


def ungate(
    kubeconfig: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Default: the pod's service account, or else the usual kubeconfig."
        ),
    ] = None,
    scheduler_name: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only this scheduler's pods. Repeatable.")
    ] = None,
    delete_placeholders: Annotated[
        bool, typer.Option("--delete-placeholders", help="Delete gangs' placeholders too.")
    ] = False,
) -> None:
    """Remove Usher's scheduling gate from every pod. Other gates stay."""
    import asyncio

    from app.kube.client import ApiError
    from app.kube.credentials import CredentialsError

    try:
        result = asyncio.run(_ungate(kubeconfig, scheduler_name or [], delete_placeholders))
    except (ApiError, CredentialsError) as error:
        typer.echo(f"usher: cannot list the pods: {error}", err=True)
        raise typer.Exit(1) from None
    typer.echo(f"Ungated {result.freed} pod{'' if result.freed == 1 else 's'}.")
    if delete_placeholders:
        typer.echo(f"Deleted {result.deleted} placeholder{'' if result.deleted == 1 else 's'}.")
    if result.failures:
        shown = "\n".join(result.failures[:_FAILURES_SHOWN])
        typer.echo(f"usher: {len(result.failures)} could not be ungated, such as:\n{shown}", err=True)
        raise typer.Exit(1)


async def _ungate(kubeconfig: Path | None, scheduler_names: list[str], placeholders: bool) -> "Ungated":
    from app.kube.client import Client
    from app.kube.credentials import load_credentials
    from app.kube.gates import CONNECTIONS, ungate_all

    load = partial(load_credentials, kubeconfig)
    client = Client(await load(), load)
    try:
        return await ungate_all(client.pool(CONNECTIONS), scheduler_names, placeholders=placeholders)
    finally:
        await client.close()
