"""Usher behind its admission webhook, with only the rights that the shipped manifests grant."""

import base64
import json
from pathlib import Path

import yaml

from app.model import names
from app.sandbox import build
from app.sandbox.process import LOOPBACK, free_port
from tests.e2e.harness.usher import queue, queues_file
from tests.e2e.harness.waiting import consistently, eventually

MANIFESTS = Path(__file__).parents[3] / "manifests"
INSTALLED = ("base/namespace", "base/rbac", "admission/rbac", "admission/webhooks", "policy/policy")
QUEUES = queues_file(queue("a", max=2), queue("b", max=2), queue("default"))


def install(cluster, port, ca_bundle=None):
    for manifest in manifests(port, ca_bundle):
        cluster.client.create(manifest, fieldValidation="Strict")


def manifests(port, ca_bundle=None):
    for file in INSTALLED:
        for manifest in yaml.safe_load_all((MANIFESTS / f"{file}.yaml").read_text()):
            for hook in manifest.get("webhooks", ()):
                url = f"https://{LOOPBACK}:{port}{hook['clientConfig']['service']['path']}"
                hook["clientConfig"] = {"url": url, "caBundle": ca_bundle and encoded(ca_bundle)}
            yield manifest


def start(cluster, port, queues=QUEUES, *args, **options):
    kubeconfig = cluster.plane.write_kubeconfig(cluster.plane.service_account_token("usher", "usher"))
    args = ["--admission-listen", f"{LOOPBACK}:{port}", *args]
    usher = cluster.start_usher(queues, args, kubeconfig=kubeconfig, env={"NAMESPACE": "usher"}, **options)
    eventually(lambda: is_called(cluster), what="the API server to call the webhook")
    return usher


def admitting(cluster, queues=QUEUES):
    port = free_port()
    install(cluster, port)
    return start(cluster, port, queues)


def is_called(cluster):
    return user_of(cluster.client.create(build.pod("probe"), dryRun="All"))


def start_controllers(cluster, *controllers):
    """Each under its own service account, as in a real cluster."""
    plane = cluster.plane
    flags = ["--use-service-account-credentials", "--leader-elect=false", "--secure-port=0"]
    flags += [f"--kubeconfig={plane.kubeconfig}", f"--controllers={','.join(controllers)}"]
    cluster.processes.append(plane.run([plane.bin_dir / "kube-controller-manager", *flags]))


def user_of(pod):
    return json.loads(pod["metadata"].get("annotations", {}).get(names.USER_INFO, "{}")).get("user")


def gates_of(pod):
    return [gate["name"] for gate in pod["spec"].get("schedulingGates", [])]


def gated(cluster):
    return {pod["metadata"]["name"] for pod in cluster.pods() if names.GATE in gates_of(pod)}


def encoded(pem):
    return base64.b64encode(pem).decode()


def scheduled_condition(pod):
    return next((each for each in pod["status"].get("conditions", []) if each["type"] == "PodScheduled"), {})


def wants_node(pod):
    """Whether cluster-autoscaler or Karpenter would add a node for it."""
    skipped = pod["status"].get("nominatedNodeName") or "deletionTimestamp" in pod["metadata"]
    return scheduled_condition(pod).get("reason") == "Unschedulable" and not skipped


def expect_wanting_nodes(cluster, *pods, seconds=0.6):
    def agrees():
        assert {pod["metadata"]["name"] for pod in cluster.pods() if wants_node(pod)} == set(pods)
        return True

    eventually(agrees)
    consistently(agrees, seconds)
