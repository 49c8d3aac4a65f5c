"""`usher serve`: turns its options into a running service, or into one plain message."""

import os
import socket
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from app.model.names import ADMISSION_NAME, DEFAULT_SCHEDULER_NAMES

if TYPE_CHECKING:
    from ssl import SSLContext


class LogLevel(StrEnum):
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


def _file(purpose: str) -> Any:
    return typer.Option(metavar="FILE", help=purpose, show_default=False)


def _address(purpose: str) -> Any:
    return typer.Option(metavar="HOST:PORT", help=purpose)


def serve(
    kubeconfig: Annotated[
        Path | None, _file("Default: the pod's service account, or else the usual kubeconfig.")
    ] = None,
    queues: Annotated[
        Path | None,
        _file("A queues.yaml, reloaded when it changes. Default: YuniKorn's ConfigMaps in $NAMESPACE."),
    ] = None,
    scheduler_name: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Repeatable. Default: default-scheduler and yunikorn."),
    ] = None,
    extender_listen: Annotated[str, _address("Where kube-scheduler calls the webhooks.")] = "127.0.0.1:9081",
    extender_cert: Annotated[Path | None, _file("The webhooks' TLS certificate.")] = None,
    extender_key: Annotated[Path | None, _file("Its key.")] = None,
    extender_client_ca: Annotated[
        Path | None, _file("Admit only callers with a certificate from this CA.")
    ] = None,
    insecure_extender: Annotated[
        bool, typer.Option("--insecure-extender", help="Listen beyond loopback without mutual TLS.")
    ] = False,
    api_listen: Annotated[str, _address("Probes, REST, metrics and the dashboard.")] = "0.0.0.0:9080",
    api_cert: Annotated[Path | None, _file("The API listener's TLS certificate.")] = None,
    api_key: Annotated[Path | None, _file("Its key.")] = None,
    api_auth: Annotated[
        bool, typer.Option("--api-auth", help="Require a Kubernetes token on everything but the probes.")
    ] = False,
    admission_listen: Annotated[
        str | None, _address("Serve the admission webhook here, over TLS. Default: no webhook.")
    ] = None,
    admission_cert_dir: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Holds its tls.crt and tls.key. Default: a self-made certificate."),
    ] = None,
    admission_name: Annotated[
        str,
        typer.Option(metavar="NAME", help="Of its Secret and its webhook configurations."),
    ] = ADMISSION_NAME,
    own_pods_only: Annotated[
        bool,
        typer.Option("--own-pods-only", help="Neither route nor charge pods that name another scheduler."),
    ] = False,
    follow_lease: Annotated[
        str | None,
        typer.Option(metavar="NAMESPACE/NAME", help="Act only while this host's scheduler holds this Lease."),
    ] = None,
    identity: Annotated[
        str | None, typer.Option(metavar="NAME", help="That scheduler's host name. Default: this host's.")
    ] = None,
    log_level: Annotated[LogLevel, typer.Option(help="The least severe lines to log.")] = LogLevel.INFO,
) -> None:
    """Run Usher beside a kube-scheduler."""
    import uvloop

    from app.kube.credentials import CredentialsError
    from app.service import server
    from app.service.logs import configure_logging
    from app.service.options import Options, StartupError
    from app.web.http.listener import Address, ListenError

    if bool(extender_cert) != bool(extender_key) or (extender_client_ca and not extender_cert):
        _fail("--extender-cert and --extender-key go together, and --extender-client-ca needs both")
    if bool(api_cert) != bool(api_key):
        _fail("--api-cert and --api-key go together")
    if admission_cert_dir and not admission_listen:
        _fail("--admission-cert-dir needs --admission-listen")
    try:
        extender_address = Address.parse(extender_listen)
        if not (extender_address.is_loopback or extender_client_ca or insecure_extender):
            _fail(
                f"whoever reaches the webhooks can bind pods, so listening on {extender_address} takes "
                "mutual TLS (--extender-cert, --extender-key and --extender-client-ca) or --insecure-extender"
            )
        options = Options(
            kubeconfig=kubeconfig,
            queues=queues,
            scheduler_names=tuple(scheduler_name or DEFAULT_SCHEDULER_NAMES),
            namespace=os.environ.get("NAMESPACE") or "default",
            identity=identity or socket.gethostname(),
            lease=None if follow_lease is None else _lease(follow_lease),
            extender_address=extender_address,
            extender_tls=_tls(extender_cert, extender_key, extender_client_ca),
            api_address=Address.parse(api_listen),
            api_tls=_tls(api_cert, api_key),
            api_auth=api_auth,
            admission_address=Address.parse(admission_listen) if admission_listen else None,
            admission_cert_dir=admission_cert_dir,
            admission_name=admission_name,
            own_pods_only=own_pods_only,
            api_cert=api_cert,
        )
        configure_logging(log_level)
        uvloop.run(server.serve(options))
    except (CredentialsError, ListenError, StartupError) as error:
        _fail(str(error))


def _tls(cert: Path | None, key: Path | None, client_ca: Path | None = None) -> "SSLContext | None":
    from app.web.http.listener import server_tls

    return server_tls(cert, key, client_ca) if cert and key else None


def _lease(text: str) -> tuple[str, str]:
    namespace, _, name = text.partition("/")
    if not namespace or not name or "/" in name:
        _fail(f"--follow-lease takes NAMESPACE/NAME, not {text!r}")
    return namespace, name


def _fail(problem: str) -> NoReturn:
    typer.echo(f"usher: {problem}", err=True)
    raise typer.Exit(1)
