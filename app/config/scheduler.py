"""The KubeSchedulerConfiguration that puts Usher beside a stock kube-scheduler, 1.30 to 1.34."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from app.model.names import DEFAULT_SCHEDULER_NAMES

CLIENT_QPS = 5000
# Usher chooses the node, so a larger sample only slows filter. The scheduler never takes under 100 nodes.
SAMPLE_PERCENT = 2


class Lease(NamedTuple):
    namespace: str
    name: str


class ExtenderTls(NamedTuple):
    """Paths as the scheduler sees them. Empty means not given."""

    ca_file: str = ""
    cert_file: str = ""
    key_file: str = ""


# What kube-scheduler takes when it is told nothing.
DEFAULT_LEASE = Lease("kube-system", "kube-scheduler")


def scheduler_configuration(
    extender_url: str,
    scheduler_names: Sequence[str] = DEFAULT_SCHEDULER_NAMES,
    *,
    kubeconfig: str = "",
    lease: Lease | None = DEFAULT_LEASE,
    tls: ExtenderTls | None = None,
    sample_percent: int = SAMPLE_PERCENT,
) -> dict[str, Any]:
    """With no `lease`, the scheduler holds no election and always acts."""
    extender: dict[str, Any] = {
        "urlPrefix": extender_url.rstrip("/"),
        "filterVerb": "filter",
        "prioritizeVerb": "prioritize",
        "bindVerb": "bind",
        "preemptVerb": "preempt",
        "weight": 1,
        "nodeCacheCapable": True,
        "ignorable": False,  # or pods would pass their quota whenever Usher is down
        "httpTimeout": "30s",  # a gang's binds wait for each other
    }
    if tls:
        # Not `enableHTTPS`: with it and no authority given, the scheduler would trust any certificate.
        files = {"caFile": tls.ca_file, "certFile": tls.cert_file, "keyFile": tls.key_file}
        extender["tlsConfig"] = {key: path for key, path in files.items() if path}
    election: dict[str, Any] = {"leaderElect": lease is not None}
    if lease:
        election |= {"resourceNamespace": lease.namespace, "resourceName": lease.name}
        # A standby must take a released Lease before the kubelet has restarted the scheduler that held it.
        election["retryPeriod"] = "250ms"
    connection = {"qps": CLIENT_QPS, "burst": CLIENT_QPS}
    return {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": kubeconfig, **connection} if kubeconfig else connection,
        "leaderElection": election,
        # Some releases make a woken pod sit out its backoff first.
        "podInitialBackoffSeconds": 1,
        "podMaxBackoffSeconds": 1,
        "percentageOfNodesToScore": sample_percent,
        "profiles": [{"schedulerName": name} for name in dict.fromkeys(scheduler_names)],
        "extenders": [extender],
    }
