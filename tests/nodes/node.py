"""A whole cluster of one real node. Its addresses and paths are free only inside `isolation`."""

import json
import os
import secrets
import shutil
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

from app.sandbox import credentials, programs
from app.sandbox.client import SyncClient
from app.sandbox.errors import SandboxError
from app.sandbox.process import LOOPBACK, Process
from tests.e2e.harness.manifests import helm_program, kubectl
from tests.nodes import images
from tests.nodes.isolation import NODE_IP

ARCHIVES = "USHER_NODES_ARCHIVES"
CPUS = 2  # what pods may request, on any machine
HOME = Path("/run/cluster")
KUBECONFIG = HOME / "kubeconfig"
LOGS = Path("/var/log")

_SERVICES, _API_SERVICE, _PODS = "10.201.0.0/24", "10.201.0.1", "10.202.0.0/24"
_CERT, _KEY, _ACCOUNTS_KEY = HOME / "server.crt", HOME / "server.key", HOME / "accounts.key"
_CONTAINERD = f"""
version = 2
[plugins."io.containerd.internal.v1.opt"]
path = "{HOME}/opt"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{images.PAUSE}"
restrict_oom_score_adj = true
disable_apparmor = true
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "{{plugins}}"
conf_dir = "{HOME}/cni"
"""
_NETWORK = {
    "cniVersion": "1.0.0",
    "name": "pods",
    "plugins": [
        {"type": "ptp", "ipam": {"type": "host-local", "subnet": _PODS, "routes": [{"dst": "0.0.0.0/0"}]}}
    ],
}
_KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "cgroupDriver": "cgroupfs",
    "enableServer": False,
    "healthzPort": 0,
    "failSwapOn": False,
    "makeIPTablesUtilChains": False,
    "oomScoreAdj": 0,
    "resolvConf": "",
    "evictionHard": {"memory.available": "100Mi"},
    "systemReserved": {"cpu": str(max(0, os.cpu_count() - CPUS))},
}


def fetch_programs():
    """The directories of the control plane's programs and of the node's."""
    helm_program(), kubectl()
    version = programs.DEFAULT_VERSION
    node = programs.install(f"node-{version}", [f"kubernetes-node={version}", "runc", "cni-plugins"])
    return programs.control_plane_programs(), node


class Node(ExitStack):
    client: SyncClient
    default_scheduler: Process

    def boot(self):
        self._servers, self._agents = fetch_programs()
        (HOME / "cni").mkdir(parents=True)
        self._start_containerd()
        self._start_api_server()
        common = [f"--kubeconfig={KUBECONFIG}", "--secure-port=0", "--leader-elect=false"]
        self.default_scheduler = self._start(self._servers / "kube-scheduler", *common)
        self._start(
            self._servers / "kube-controller-manager",
            *common,
            "--use-service-account-credentials",
            f"--root-ca-file={_CERT}",
            f"--service-account-private-key-file={_ACCOUNTS_KEY}",
            f"--flex-volume-plugin-dir={HOME}/volumes",
        )
        self._start_agents()

    def save_logs(self, directory):
        shutil.rmtree(directory, ignore_errors=True)
        with suppress(shutil.Error):  # a pod has just gone
            shutil.copytree(LOGS, directory, ignore=shutil.ignore_patterns("containers"))

    def _start(self, program, *arguments):
        path = {"PATH": f"{self._agents}{os.pathsep}{os.environ['PATH']}"}
        process = Process([program, *arguments], LOGS / f"{Path(program).name}.log", path)
        self.callback(process.kill)
        return process

    def _start_containerd(self):
        (HOME / "cni/pods.conflist").write_text(json.dumps(_NETWORK))
        (HOME / "containerd.toml").write_text(_CONTAINERD.format(plugins=self._agents.parent / "lib/cni"))
        containerd = self._start("containerd", f"--config={HOME}/containerd.toml")
        containerd.wait_until(lambda: "successfully booted" in containerd.log())
        for archive in os.environ[ARCHIVES].split(os.pathsep):
            subprocess.run(["ctr", "--namespace=k8s.io", "images", "import", archive], check=True)

    def _start_api_server(self):
        token, url = secrets.token_hex(16), f"https://{NODE_IP}:6443"
        credentials.write_certificate(_CERT, _KEY, [NODE_IP, _API_SERVICE])
        credentials.write_key(_ACCOUNTS_KEY)
        credentials.write_kubeconfig(KUBECONFIG, url, _CERT, token)
        (HOME / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        self.client = SyncClient(url, _CERT, token)
        self._start(self._servers / "etcd", f"--data-dir={HOME}/etcd", "--unsafe-no-fsync")
        self._start(
            self._servers / "kube-apiserver",
            f"--etcd-servers=http://{LOOPBACK}:2379",
            f"--bind-address={NODE_IP}",
            f"--advertise-address={NODE_IP}",
            f"--tls-cert-file={_CERT}",
            f"--tls-private-key-file={_KEY}",
            f"--token-auth-file={HOME}/tokens.csv",
            f"--service-account-key-file={_ACCOUNTS_KEY}",
            f"--service-account-signing-key-file={_ACCOUNTS_KEY}",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-cluster-ip-range={_SERVICES}",
            "--authorization-mode=RBAC",
        ).wait_until(self._serves)

    def _start_agents(self):
        (HOME / "kubelet.json").write_text(json.dumps(_KUBELET))
        common = [f"--kubeconfig={KUBECONFIG}", "--hostname-override=node"]
        kubelet = self._start(
            self._agents / "kubelet",
            *common,
            f"--config={HOME}/kubelet.json",
            f"--node-ip={NODE_IP}",
            f"--volume-plugin-dir={HOME}/volumes",
        )
        kubelet.wait_until(self._takes_pods)
        proxy = self._start(
            self._agents / "kube-proxy",
            *common,
            "--proxy-mode=nftables",
            f"--healthz-bind-address={LOOPBACK}:10256",
            "--oom-score-adj=0",
            # Zero leaves the kernel's settings alone.
            "--conntrack-max-per-core=0",
            "--conntrack-tcp-timeout-established=0",
            "--conntrack-tcp-timeout-close-wait=0",
        )
        proxy.wait_until(lambda: "Caches are synced" in proxy.log())

    def _serves(self):
        with suppress(SandboxError):
            return self.client.text("/readyz") == "ok"

    def _takes_pods(self):
        node = self.client.find("Node", "node")
        return node and not node["spec"].get("taints") and self.client.find("ServiceAccount", "default")
