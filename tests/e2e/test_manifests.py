"""The shipped manifests on a real API server, and the programs run with just the rights that they grant.

There is no container engine, so each container's own arguments are given to a local process, with only
addresses and file paths changed.
"""

import os
import re
import subprocess

import pytest

from app.model import names
from app.sandbox import build
from app.sandbox.errors import RequestFailed
from tests.e2e.harness.faults import gang
from tests.e2e.harness.manifests import (
    LOCAL_FLAGS,
    MANIFESTS,
    ROOT,
    assert_nothing_was_forbidden,
    kubeconfig_of,
    kubectl,
    overlay,
    render,
    the,
)
from tests.e2e.harness.usher import USHER
from tests.e2e.harness.waiting import eventually

STATIC_POD = MANIFESTS / "default-scheduler/static-pod"


def install(cluster, directory):
    return [cluster.client.create(manifest, fieldValidation="Strict") for manifest in render(directory)]


def add_account(cluster, name, *roles):
    cluster.create(build.manifest("ServiceAccount", name, "default"))
    for role in roles:
        grant = {
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": "default"}],
            "roleRef": {"kind": "ClusterRole", "name": role},
        }
        cluster.create(build.manifest("ClusterRoleBinding", f"{name}:{role}", **grant))


def run_pod(cluster, pod, scheduler_config, usher_kubeconfig, scheduler_kubeconfig):
    """Start both of the pod's containers as processes. The queues are the shipped example."""
    queues = {"queues.yaml": (ROOT / "config/queues.yaml").read_text()}
    cluster.client.apply(build.manifest("ConfigMap", "yunikorn-configs", "usher", data=queues))
    command, *args = pod["containers"][0]["args"]
    assert command == "serve"
    usher = cluster.start_usher(
        args=[arg for arg in args if not arg.startswith(LOCAL_FLAGS)],
        kubeconfig=usher_kubeconfig,
        env={"NAMESPACE": "usher"},
        scheduler=False,
    )
    [shipped_address] = [arg.partition("=")[2] for arg in args if arg.startswith("--extender-listen=")]
    assert f"http://{shipped_address}\n" in scheduler_config
    local_config = scheduler_config.replace(f"http://{shipped_address}", usher.extender_url)
    for container in pod["containers"]:
        for probe in (probe for name, probe in container.items() if name.endswith("Probe")):
            if probe["httpGet"]["port"] == 9080:
                assert usher.http.get(probe["httpGet"]["path"]).status_code == 200
    return usher, cluster.start_scheduler(local_config, scheduler_kubeconfig)


def play_story(cluster, daemon_scheduler):
    """A bind, an event, a wake and an eviction."""
    cluster.add_node("a", cpu=40)
    first = cluster.add_pod("first", cpu=30, queue="root.batch")
    assert cluster.wait_bound(first) == "a"

    second = cluster.add_pod("second", cpu=10, queue="root.batch")
    cluster.wait_explained(second, "Usher: ", "root.batch")
    eventually(lambda: any(e["source"].get("component") == "usher" for e in cluster.events(second)))
    cluster.finish(first)
    cluster.wait_running(second)

    agent = cluster.add_daemon_pod("agent", "a", cpu=35, scheduler=daemon_scheduler)
    assert cluster.wait_bound(agent) == "a"
    assert cluster.pod(second) is None


def test_as_a_second_scheduler(cluster, tmp_path):
    installed = install(cluster, overlay(tmp_path, "policy"))
    pod = the("Deployment", installed)["spec"]["template"]["spec"]
    account = kubeconfig_of(cluster, pod["serviceAccountName"], "usher")
    config = the("ConfigMap", installed)["data"]["scheduler.yaml"]

    running = run_pod(cluster, pod, config, account, account)

    play_story(cluster, daemon_scheduler="yunikorn")
    assert_nothing_was_forbidden(*running)
    assert cluster.client.get("Lease", "yunikorn", "usher")["spec"]["holderIdentity"]
    assert cluster.client.find("Lease", "kube-scheduler", "kube-system") is None


def test_the_manuals_steps_install_upgrade_and_uninstall(cluster, tmp_path):
    def shell(script):
        path = f"{kubectl().parent}:{USHER.parent}:{os.environ['PATH']}"
        env = {"PATH": path, "HOME": tmp_path, "KUBECONFIG": cluster.plane.kubeconfig}
        command = ["bash", "-euo", "pipefail", "-c", script]
        result = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=120)
        assert result.returncode == 0, result.stderr

    def start_pair():
        pod = cluster.client.get("Deployment", "usher", "usher")["spec"]["template"]["spec"]
        account = kubeconfig_of(cluster, "usher", "usher")
        config = the("ConfigMap", render(own))["data"]["scheduler.yaml"]
        return pod["containers"][0]["image"], run_pod(cluster, pod, config, account, account)

    def stop_pair(usher, scheduler):
        scheduler.stop()
        assert usher.stop() == 0

    (own := tmp_path / "my-usher").mkdir()
    overlay(own, "policy")
    shell("kubectl apply -k my-usher")
    _, old = start_pair()
    cluster.add_node("n", cpu=8)
    member = {"queue": "root.batch", "app": "job", "annotations": gang(3)}
    cluster.wait_running(driver := cluster.add_pod("driver", **member))

    shell("echo 'images: [{name: kube-usher, newTag: next}]' >> my-usher/kustomization.yaml")
    shell("kubectl apply -k my-usher")
    stop_pair(*old)
    image, new = start_pair()
    assert image == "kube-usher:next"
    cluster.wait_bound(executor := cluster.add_pod("executor", **member))
    assert len(cluster.bound("tg-")) == 1

    stop_pair(*new)
    gated = cluster.add_pod("gated", queue="root.batch", schedulingGates=build.gates(names.GATE))
    cluster.start_controllers("namespace")
    shell(re.search(r"## Uninstall.*?```sh(.*?)```", (ROOT / "docs/operations.md").read_text(), re.S)[1])
    assert cluster.client.find("Namespace", "usher") is None
    assert cluster.bound("tg-") == {}
    assert "schedulingGates" not in cluster.pod(gated)["spec"]
    assert cluster.is_untouched(driver) and cluster.is_untouched(executor)


def test_beside_the_default_scheduler(cluster):
    """Here Usher has its own rights alone: the scheduler runs as another account, with the stock roles."""
    install(cluster, MANIFESTS / "default-scheduler")
    add_account(cluster, "stock", "system:kube-scheduler", "system:volume-scheduler")
    pod = cluster.client.create(the("Pod", render(STATIC_POD)), dryRun="All", fieldValidation="Strict")
    config = (STATIC_POD / "scheduler.yaml").read_text()
    accounts = kubeconfig_of(cluster, "usher", "usher"), kubeconfig_of(cluster, "stock", "default")

    running = run_pod(cluster, pod["spec"], config, *accounts)

    play_story(cluster, daemon_scheduler="default-scheduler")
    assert_nothing_was_forbidden(*running)


def test_with_api_auth_only_a_viewer_may_read(cluster, tmp_path):
    installed = install(cluster, overlay(tmp_path, "api-auth"))
    pod = the("Deployment", installed)["spec"]["template"]["spec"]
    account = kubeconfig_of(cluster, "usher", "usher")
    usher, _ = run_pod(cluster, pod, the("ConfigMap", installed)["data"]["scheduler.yaml"], account, account)
    add_account(cluster, "stranger")
    add_account(cluster, "viewer", "usher-viewer")

    assert usher.http.get("/metrics").status_code == 401
    usher.http.headers["Authorization"] = (
        f"Bearer {cluster.plane.service_account_token('stranger', 'default')}"
    )
    assert usher.http.get("/metrics").status_code == 403
    usher.http.headers["Authorization"] = f"Bearer {cluster.plane.service_account_token('viewer', 'default')}"
    for path in ("/", "/metrics", "/ws/v1/partition/default/queues"):
        eventually(lambda path=path: usher.http.get(path, follow_redirects=True).is_success, what=path)
    for path, operations in usher.get("/openapi.json")["paths"].items():
        for method in operations:
            with usher.http.stream(method, re.sub("{.*?}", "x", path)) as response:
                assert response.status_code not in (401, 403), f"a viewer may not {method} {path}"
    assert usher.http.get("/debug/pprof").status_code == 403


def test_all_components_go_together(cluster, tmp_path):
    """Only a dry run, since no network here leads the API server to the admission Service."""
    namespace, *manifests = render(overlay(tmp_path, "admission", "policy", "api-auth"))
    cluster.create(namespace)
    for manifest in manifests:
        cluster.client.create(manifest, dryRun="All", fieldValidation="Strict")
    usher, _ = the("Deployment", manifests)["spec"]["template"]["spec"]["containers"]
    assert {"--api-auth", "--admission-listen=0.0.0.0:9089"} < set(usher["args"])


def test_the_pod_meets_the_restricted_standard_that_its_namespace_enforces(cluster):
    template = the("Deployment", install(cluster, MANIFESTS / "second-scheduler"))["spec"]["template"]
    cluster.create(build.manifest("Pod", "usher", "usher", spec=template["spec"]))
    with pytest.raises(RequestFailed, match="violates PodSecurity"):
        cluster.add_pod("careless", namespace="usher")


@pytest.mark.parametrize("way", ["second-scheduler", "default-scheduler"])
def test_the_account_cannot_read_secrets_or_change_the_cluster(cluster, way):
    install(cluster, MANIFESTS / way)

    def may(verb, resource, namespace="", group=""):
        action = {"verb": verb, "resource": resource, "namespace": namespace, "group": group}
        review = {"spec": {"user": "system:serviceaccount:usher:usher", "resourceAttributes": action}}
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        return cluster.client.request("POST", path, review)["status"]["allowed"]

    eventually(lambda: may("watch", "pods"))
    assert not may("get", "secrets", "usher")
    assert not may("list", "configmaps", "usher")
    assert not may("update", "configmaps", "usher")
    assert not may("patch", "nodes")
    assert not may("patch", "daemonsets", "default", "apps")
