"""What an administrator and a tenant do on the real node, and what they see there."""

import json
import subprocess
from pathlib import Path

import urllib3

from app.sandbox import build
from tests.e2e.harness.admission import gates_of
from tests.e2e.harness.manifests import kubectl
from tests.e2e.harness.waiting import eventually
from tests.nodes import images
from tests.nodes.node import KUBECONFIG

PATIENCE = 180


def tenant(name, cpu="100m", **options):
    """A pod that runs. Five of this size fill what two pairs leave of the node."""
    pod = build.pod(name, cpu, terminationGracePeriodSeconds=1, **options)
    pod["spec"]["containers"][0]["image"] = images.PAUSE
    return pod


def is_ready(pod):
    conditions = {each["type"]: each["status"] for each in pod["status"].get("conditions", ())}
    return conditions.get("Ready") == "True" and "deletionTimestamp" not in pod["metadata"]


def container(pod, name):
    return next((each for each in pod["status"].get("containerStatuses", ()) if each["name"] == name), {})


def restarts(pod):
    return sum(each["restartCount"] for each in pod["status"].get("containerStatuses", ()))


def name_of(thing):
    return thing["metadata"]["name"]


def wait(check, what=None):
    __tracebackhide__ = True
    return eventually(check, PATIENCE, what)


def rest(address, path):
    reply = urllib3.request("GET", f"http://{address}:9080{path}", timeout=10)
    assert reply.status == 200, reply.data
    return reply.data.decode() if path == "/metrics" else reply.json()


class Cluster:
    def __init__(self, client):
        self.client = client

    def kubectl(self, *arguments):
        command = [kubectl(), f"--kubeconfig={KUBECONFIG}", "--cache-dir=/run/kubectl", *arguments]
        result = subprocess.run(command, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def add(self, name, **options):
        return self.client.create(tenant(name, **options))

    def run(self, *names, **options):
        for name in names:
            self.add(name, **options)
        wait(lambda: self.running().keys() >= set(names), f"{names} to run")

    def running(self, prefix=""):
        """The UIDs of the tenants' pods that have run without a break, by name."""
        pods = (pod for pod in self.client.items("Pod", "default") if is_ready(pod) and not restarts(pod))
        return {name_of(pod): pod["metadata"]["uid"] for pod in pods if name_of(pod).startswith(prefix)}

    def gated(self):
        return {name_of(pod) for pod in self.client.items("Pod") if gates_of(pod)}

    def pairs(self):
        return self.client.items("Pod", "usher", labelSelector="app.kubernetes.io/name=usher")

    def leader(self):
        """The name of the pod whose scheduler holds the Lease."""
        lease = self.client.find("Lease", "yunikorn", "usher") or {"spec": {}}
        return lease["spec"].get("holderIdentity", "").partition("_")[0]

    def leader_and_standby(self):
        leader = self.leader()
        return sorted(self.pairs(), key=lambda pod: name_of(pod) != leader)

    def wait_for_rollout(self):
        self.kubectl("-n", "usher", "rollout", "status", "deployment/usher", f"--timeout={PATIENCE}s")
        wait(lambda: [is_ready(pod) for pod in self.pairs()] == [True, True], "two ready pairs")
        wait(lambda: self.leader() in map(name_of, self.pairs()), "a leader")

    def set_command(self, name, command):
        """Of a container of the pairs. With None it is the image's."""
        patch = {"spec": {"template": {"spec": {"containers": [{"name": name, "command": command}]}}}}
        self.kubectl("-n", "usher", "patch", "deployment/usher", "--patch", json.dumps(patch))

    def process_of(self, pod, name):
        """The id of a container's first process."""
        runtime, container_id = container(pod, name)["containerID"].split("://")
        return int(
            Path(f"/run/{runtime}/io.containerd.runtime.v2.task/k8s.io/{container_id}/init.pid").read_text()
        )
