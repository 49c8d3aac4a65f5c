"""A kube-scheduler and its Usher, as in one pod of the shipped Deployment.

All schedulers here share one host name, so each talks through a proxy that gives it its own in the Lease.
"""

from contextlib import ExitStack

from app.config.scheduler import Lease, scheduler_configuration
from tests.e2e.harness.proxy import FaultProxy
from tests.e2e.harness.usher import Usher

LEASE = Lease("default", "pairs")
LEASE_SECONDS = 5  # a third of the default, to keep tests short


def lease_holder(client):
    """The name of the pair that holds the Lease, or nothing."""
    lease = client.find("Lease", LEASE.name, LEASE.namespace) or {"spec": {}}
    return lease["spec"].get("holderIdentity", "").partition("_")[0]


class Pair:
    def __init__(self, plane, name, queues=None):
        self.name = name
        self.proxy = FaultProxy(plane)  # Usher's
        self.scheduler_proxy = FaultProxy(plane, host_name=name)
        self.scheduler = None
        args = ["--follow-lease", "/".join(LEASE), "--identity", name]
        self.usher = Usher(plane, queues, args, kubeconfig=self.proxy.kubeconfig)
        self._plane = plane
        self._cleanup = ExitStack()

    def __enter__(self):
        self._cleanup.enter_context(self.proxy)
        self._cleanup.enter_context(self.scheduler_proxy)
        return self

    def __exit__(self, *_):
        for process in filter(None, [self.scheduler, *self.usher.runs]):
            process.kill()
        self._cleanup.close()

    def revive(self):
        """Start whichever of the two is not running, as a kubelet would."""
        if not (self.usher.runs and self.usher.process.running):
            self.usher.start(wait=False)
        if not (self.scheduler and self.scheduler.running):
            config = scheduler_configuration(self.usher.extender_url, lease=LEASE)
            config["clientConnection"]["contentType"] = "application/json"
            config["leaderElection"] |= {
                "leaseDuration": f"{LEASE_SECONDS}s",
                "renewDeadline": f"{LEASE_SECONDS - 1}s",
                "retryPeriod": "500ms",
            }
            self.scheduler = self._plane.start_scheduler(config, self.scheduler_proxy.kubeconfig)
        return self

    def freeze(self):
        self.usher.process.freeze()
        self.scheduler.freeze()

    def thaw(self):
        self.usher.process.thaw()
        self.scheduler.thaw()
