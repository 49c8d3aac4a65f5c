"""`usher scheduler-config`: the kube-scheduler's side of the installation."""

import re
from typing import Annotated, NoReturn

import typer

from app.config.scheduler import DEFAULT_LEASE, SAMPLE_PERCENT, ExtenderTls, Lease, scheduler_configuration
from app.model.names import DEFAULT_SCHEDULER_NAMES

_URL = re.compile(r"https?://([\w.-]+|\[[0-9a-fA-F:.]+\])(:\d{1,5})?(/[^\s?#]*)?")
_NAME = re.compile(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?")


def scheduler_config(
    extender_url: Annotated[str, typer.Option(metavar="URL", help="Where the scheduler reaches Usher.")],
    scheduler_name: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="A profile to serve. Repeats.",
            show_default=", ".join(DEFAULT_SCHEDULER_NAMES),
        ),
    ] = None,
    kubeconfig: Annotated[
        str, typer.Option(metavar="FILE", help="The scheduler's credentials, if not its service account's.")
    ] = "",
    lease: Annotated[
        str, typer.Option(metavar="NAMESPACE/NAME", help="The scheduler's Lease. A second one needs its own.")
    ] = "/".join(DEFAULT_LEASE),
    leader_elect: Annotated[bool, typer.Option(help="Whether the scheduler waits for its Lease.")] = True,
    extender_ca: Annotated[str, typer.Option(metavar="FILE", help="Who signed Usher's certificate.")] = "",
    extender_cert: Annotated[str, typer.Option(metavar="FILE", help="The scheduler's certificate.")] = "",
    extender_key: Annotated[str, typer.Option(metavar="FILE", help="That certificate's key.")] = "",
    sample_percent: Annotated[
        int, typer.Option(min=1, max=100, help="Of the nodes, to offer Usher. Use 100 with binpacking.")
    ] = SAMPLE_PERCENT,
) -> None:
    """Print a KubeSchedulerConfiguration that calls Usher."""
    import yaml

    names = scheduler_name or DEFAULT_SCHEDULER_NAMES
    lease_namespace, _, lease_name = lease.partition("/")
    tls = ExtenderTls(extender_ca, extender_cert, extender_key)
    if not _URL.fullmatch(extender_url):
        _refuse(f"--extender-url must look like http://127.0.0.1:9081, not {extender_url!r}.")
    if not (_NAME.fullmatch(lease_namespace) and _NAME.fullmatch(lease_name)):
        _refuse(f"--lease must look like usher/yunikorn, not {lease!r}.")
    for name in names:
        if not _NAME.fullmatch(name):
            _refuse(f"--scheduler-name must be lower-case letters, digits, '-' and '.', not {name!r}.")
    if bool(extender_cert) != bool(extender_key):
        _refuse("--extender-cert and --extender-key go together.")
    if any(tls) and not extender_url.startswith("https://"):
        _refuse("TLS files need an --extender-url that starts with https://.")
    configuration = scheduler_configuration(
        extender_url,
        names,
        kubeconfig=kubeconfig,
        lease=Lease(lease_namespace, lease_name) if leader_elect else None,
        tls=tls if any(tls) else None,
        sample_percent=sample_percent,
    )
    typer.echo(yaml.safe_dump(configuration, sort_keys=False), nl=False)


def _refuse(message: str) -> NoReturn:
    typer.echo(message, err=True)
    raise typer.Exit(2)
