"""A real control plane on loopback, with no container engine, for the demo, tests and benchmarks.

Entering it boots etcd, kube-apiserver and the stand-in kubelet. Schedulers and controllers start on demand.
"""

import itertools
import secrets
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

import yaml

from app.sandbox import credentials, programs
from app.sandbox.client import SyncClient, path_of
from app.sandbox.errors import SandboxError
from app.sandbox.kubelet import Kubelet
from app.sandbox.process import LOOPBACK, Process, free_port


class ControlPlane:
    directory: Path  # private to this user, and removed at the end
    url: str
    ca_file: Path  # also the API server's own certificate
    key_file: Path
    kubeconfig: Path  # an administrator's
    client: SyncClient
    kubelet: Kubelet
    etcd: Process
    api_server: Process

    def __init__(
        self,
        version: str = programs.DEFAULT_VERSION,
        bin_dir: Path | None = None,
        api_server_args: Sequence[str] = (),
        feature_gates: Sequence[str] = (),
    ) -> None:
        self.bin_dir = bin_dir.absolute() if bin_dir else programs.control_plane_programs(version)
        self.token = secrets.token_hex(16)
        self._api_server_args = api_server_args
        self._gates = [f"--feature-gates={gate}=true" for gate in feature_gates]
        self._serial = itertools.count(1)
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        try:
            self._boot()
        except BaseException:
            self._cleanup.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def new_file(self, name: str) -> Path:
        """An unused path in the plane's directory that ends in `name`."""
        return self.directory / f"{next(self._serial)}-{name}"

    def run(self, command: Sequence[str | Path], env: Mapping[str, str] | None = None) -> Process:
        """Start any program, to end with the plane at the latest."""
        process = Process(command, self.new_file(f"{Path(command[0]).name}.log"), env)
        self._cleanup.callback(process.kill)
        return process

    def start_scheduler(self, config: str | Mapping[str, Any], kubeconfig: Path | None = None) -> Process:
        """Run kube-scheduler on a KubeSchedulerConfiguration, changed only in where its credentials are."""
        settings = yaml.safe_load(config) if isinstance(config, str) else dict(config)
        credentials_file = {"kubeconfig": str(kubeconfig or self.kubeconfig)}
        settings["clientConnection"] = settings.get("clientConnection", {}) | credentials_file
        config_file = self.new_file("scheduler.yaml")
        config_file.write_text(yaml.safe_dump(settings))
        arguments = [f"--config={config_file}", "--secure-port=0", *self._gates]
        scheduler = self.run([self.bin_dir / "kube-scheduler", *arguments])
        scheduler.wait_until(lambda: "Starting Kubernetes Scheduler" in scheduler.log())
        return scheduler

    def start_controllers(self, *names: str, args: Sequence[str] = ()) -> Process:
        """Run kube-controller-manager with just these controllers, such as `job` and `disruption`."""
        manager = self.run(
            [
                self.bin_dir / "kube-controller-manager",
                f"--kubeconfig={self.kubeconfig}",
                f"--controllers={','.join(names)}",
                "--leader-elect=false",
                "--secure-port=0",
                "--kube-api-qps=1000",
                "--kube-api-burst=2000",
                *args,
                *self._gates,
            ]
        )
        manager.wait_until(lambda: "Golang settings" in manager.log())
        return manager

    def start_api_server(self) -> None:
        """Part of booting. Call it again after killing `api_server`: the address and the data stay."""
        self.api_server = self.run(
            [
                self.bin_dir / "kube-apiserver",
                f"--etcd-servers={self._etcd_url}",
                f"--bind-address={LOOPBACK}",
                f"--advertise-address={LOOPBACK}",
                f"--secure-port={self._port}",
                f"--tls-cert-file={self.ca_file}",
                f"--tls-private-key-file={self.key_file}",
                f"--token-auth-file={self.directory / 'tokens.csv'}",
                f"--service-account-key-file={self.directory / 'accounts.key'}",
                f"--service-account-signing-key-file={self.directory / 'accounts.key'}",
                "--service-account-issuer=https://kubernetes.default.svc",
                "--service-cluster-ip-range=10.0.0.0/24",
                "--endpoint-reconciler-type=none",
                "--authorization-mode=RBAC",
                "--allow-privileged=true",
                # Both wait for controllers that do not run here.
                "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
                *self._gates,
                *self._api_server_args,
            ]
        )
        self.api_server.wait_until(self._is_ready)

    def write_kubeconfig(self, token: str = "", url: str = "") -> Path:
        """A kubeconfig with another token, or for another address such as a proxy's."""
        path = self.new_file("kubeconfig")
        return credentials.write_kubeconfig(path, url or self.url, self.ca_file, token or self.token)

    def service_account_token(self, name: str, namespace: str) -> str:
        path = path_of("ServiceAccount", f"{name}/token", namespace)
        return str(self.client.request("POST", path, {"spec": {}})["status"]["token"])

    def _boot(self) -> None:
        self.directory = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="usher-")))
        self._port = free_port()
        self.url = f"https://{LOOPBACK}:{self._port}"
        self.ca_file, self.key_file = self.directory / "server.crt", self.directory / "server.key"
        credentials.write_certificate(self.ca_file, self.key_file)
        credentials.write_key(self.directory / "accounts.key")
        (self.directory / "tokens.csv").write_text(f"{self.token},admin,admin,system:masters\n")
        self.kubeconfig = self.write_kubeconfig()
        self.client = SyncClient(self.url, self.ca_file, self.token)
        self._cleanup.callback(self.client.close)
        self._start_etcd()
        self.start_api_server()
        self.kubelet = Kubelet(self.client)
        self._cleanup.callback(self.kubelet.stop)

    def _start_etcd(self) -> None:
        self._etcd_url, peer_url = (f"http://{LOOPBACK}:{free_port()}" for _ in range(2))
        self.etcd = self.run(
            [
                self.bin_dir / "etcd",
                f"--data-dir={self.directory / 'etcd'}",
                f"--listen-client-urls={self._etcd_url}",
                f"--advertise-client-urls={self._etcd_url}",
                f"--listen-peer-urls={peer_url}",
                f"--initial-advertise-peer-urls={peer_url}",
                f"--initial-cluster=default={peer_url}",
                f"--quota-backend-bytes={8 * 2**30}",
                "--unsafe-no-fsync",
            ]
        )
        self.etcd.wait_until(lambda: "ready to serve client requests" in self.etcd.log())

    def _is_ready(self) -> bool:
        try:
            return self.client.text("/readyz") == "ok" and bool(self.client.find("Namespace", "default"))
        except SandboxError:
            return False
