"""`usher demo`: a short story on a real control plane, which ends with the command however that ends."""

import shlex
import shutil
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

if TYPE_CHECKING:
    from app.sandbox.demo.cluster import DemoCluster

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class _Stopped(BaseException):
    def __init__(self, signal_number: int) -> None:
        self.signal_number = signal_number


def demo(
    keep: Annotated[
        bool, typer.Option("--keep", help="Then leave it up, for kubectl and the dashboard, until Ctrl-C.")
    ] = False,
    bin_dir: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="Holds etcd, kube-apiserver, kube-scheduler and kube-controller-manager. "
            "Default: fetch them from conda-forge, once.",
            show_default=False,
        ),
    ] = None,
) -> None:
    """Watch Usher schedule pods on a real control plane, on this machine."""
    for number in _STOP_SIGNALS:
        signal.signal(number, _stop)
    from app.sandbox.errors import SandboxError

    try:
        _play(keep, bin_dir)
    except SandboxError as error:
        typer.echo(f"usher: {error}", err=True)
        raise typer.Exit(1) from None
    except _Stopped as stop:
        typer.echo("\nInterrupted. Everything is stopped.", err=True)
        raise typer.Exit(128 + stop.signal_number) from None
    typer.echo("\nEverything is stopped." + ("" if keep else " To look around, run `usher demo --keep`."))


def _play(keep: bool, bin_dir: Path | None) -> None:
    from rich.console import Console

    from app.sandbox.demo import layout
    from app.sandbox.demo.cluster import DemoCluster
    from app.sandbox.demo.narrator import Narrator
    from app.sandbox.demo.story import Story
    from app.sandbox.plane import ControlPlane

    plane = ControlPlane(bin_dir=bin_dir)
    tools = _tools_off_the_path(may_fetch=bin_dir is None) if keep else []
    typer.echo("Starting etcd and kube-apiserver on loopback")
    with plane:
        cluster = DemoCluster(plane, typer.echo)
        typer.echo(
            f"Ready: {len(layout.NODES)} stand-in nodes of {layout.NODE_CPU} cpu. Each cell below is one cpu."
        )
        Story(cluster, Narrator(cluster, Console(highlight=False))).play()
        with suppress(_Stopped):
            if keep:
                typer.echo(_invitation(cluster, tools))
            while keep:
                cluster.check_programs()
                time.sleep(1)


def _tools_off_the_path(may_fetch: bool) -> list[Path]:
    """The directories that another terminal needs for `usher` and `kubectl`."""
    from app.sandbox import programs

    directories = [] if shutil.which("usher") else [Path(sys.argv[0]).absolute().parent]
    if may_fetch and not shutil.which("kubectl"):
        directories.append(programs.install("kubectl", [f"kubernetes-client={programs.DEFAULT_VERSION}"]))
    return directories


def _invitation(cluster: "DemoCluster", tools: list[Path]) -> str:
    path = "".join(f'\n  export PATH={shlex.quote(str(directory))}:"$PATH"' for directory in tools)
    return f"""
The cluster stays up until Ctrl-C.

  Dashboard    {cluster.url}/
  Queues file  {cluster.queues_path} (edits apply at once)
  Usher's log  {cluster.log_path}

In another terminal:
{path}
  export KUBECONFIG={shlex.quote(str(cluster.plane.kubeconfig))}
  kubectl get pods -o wide
  kubectl describe pod shop-6
  usher explain default/shop-6 --url {cluster.url}
  usher queues --url {cluster.url}
  kubectl delete job train"""


def _stop(signal_number: int, _frame: object) -> NoReturn:
    for number in _STOP_SIGNALS:  # a second Ctrl-C must not cut the clean-up short
        signal.signal(number, signal.SIG_IGN)
    raise _Stopped(signal_number)
