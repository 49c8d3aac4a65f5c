"""The Helm chart: that it agrees with the kustomize manifests, and its life on a real API server."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from app.config.loading import load_config_maps, load_document
from app.kube.encode import receipt_annotations
from app.model import names
from app.model.pod import Receipt, User
from app.sandbox import build, programs
from app.sandbox.errors import RequestFailed
from app.sandbox.process import LOOPBACK, free_port
from tests.e2e.harness.admission import gated, user_of
from tests.e2e.harness.faults import gang
from tests.e2e.harness.manifests import (
    LOCAL_FLAGS,
    MANIFESTS,
    assert_nothing_was_forbidden,
    helm,
    kubeconfig_of,
    overlay,
    render,
    the,
)
from tests.e2e.harness.usher import USHER, queue, queues_file
from tests.e2e.harness.waiting import eventually

CHART = MANIFESTS / "chart"
AS_ANN = {names.USER_INFO: '{"user": "ann", "groups": []}'}


def rendered(values=None, release="usher", version=programs.DEFAULT_VERSION):
    text = helm(
        "template", release, CHART, "-n", "usher", "--no-hooks", "--kube-version", version, values=values
    )
    return list(yaml.safe_load_all(text))


def comparable(manifests):
    """By kind and name, without labels, and without what each tool does to roll out a changed ConfigMap."""
    found = {}
    for manifest in json.loads(json.dumps(manifests), object_hook=_essentials):
        kind, metadata = manifest["kind"], manifest.pop("metadata")
        name = metadata["name"]
        if name.startswith("usher-scheduler"):
            name, manifest["data"] = "usher-scheduler", yaml.safe_load(manifest["data"]["scheduler.yaml"])
        if kind == "Deployment":
            pod = manifest["spec"]["template"]
            pod["metadata"]["annotations"].pop("checksum/scheduler-config", None)
            pod["spec"]["volumes"][0]["configMap"].pop("name")
            pod["spec"]["containers"][0]["args"].sort()
        found[kind, metadata.get("namespace"), name] = manifest
    return found


def _essentials(fields):
    if "expression" in fields:  # kustomize folds lines in its own way
        return fields | {"expression": fields["expression"].split()}
    return {k: v for k, v in fields.items() if k not in ("app.kubernetes.io/instance", "imagePullPolicy")}


def test_the_chart_agrees_with_the_kustomize_manifests(tmp_path):
    chart = comparable(rendered({"admission": {"routeAllPods": True}, "api": {"auth": True}}))
    kustomized = comparable(render(overlay(tmp_path, "admission", "policy", "api-auth")))
    del chart["ConfigMap", "usher", "yunikorn-defaults"], kustomized["Namespace", None, "usher"]
    assert chart == kustomized


def test_a_webhook_that_fails_closed_spares_the_clusters_own_pods():
    manifests = rendered({"admission": {"failurePolicy": "Fail"}})
    for webhook in the("MutatingWebhookConfiguration", manifests)["webhooks"]:
        [exempt] = webhook["namespaceSelector"]["matchExpressions"]
        assert (webhook["failurePolicy"], exempt["values"]) == ("Fail", ["usher", "kube-system"])


@pytest.mark.parametrize("path", ["base/rbac.yaml", "monitoring/alerts.yaml", "monitoring/grafana.json"])
def test_the_charts_copies_are_current(path):
    original = MANIFESTS / path
    assert (CHART / "files" / original.name).read_text() == original.read_text(), "run make chart-files"


def test_monitoring_carries_the_shipped_alerts_and_dashboard():
    wanted = dict.fromkeys(("serviceMonitor", "prometheusRule", "grafanaDashboard"), True)
    manifests = rendered({"monitoring": {**wanted, "labels": {"release": "prom"}}})
    assert the("PrometheusRule", manifests)["spec"] == yaml.safe_load(
        (CHART / "files/alerts.yaml").read_text()
    )
    assert the("ServiceMonitor", manifests)["metadata"]["labels"]["release"] == "prom"
    [grafana] = [each for each in manifests if "grafana_dashboard" in each["metadata"]["labels"]]
    assert grafana["data"]["usher.json"] == (CHART / "files/grafana.json").read_text()


def test_a_values_file_means_the_same_to_helm_and_to_usher():
    values = """
        replicas: 3
        yunikornDefaults:
          service.event.ringBufferCapacity: 2000000
          admissionController.gates.ungateForAutoscalers: true
          admissionController.filtering.bypassNamespaces: '^kube-<&>"$'
          queues.yaml: |
            partitions:
              - name: default  # {{ no template }}
                queues: [{name: root, submitacl: "*"}]
    """
    [config_map] = [each for each in rendered(values) if each["metadata"]["name"] == "yunikorn-defaults"]
    installed, read = load_config_maps(config_map, None), load_document(values)
    assert (installed.text, installed.extra) == (read.text, read.extra)
    assert read.partition.ungate_for_autoscalers


def test_the_scheduler_has_the_clusters_version():
    pod = the("Deployment", rendered(version="v1.32.4-gke.100"))["spec"]["template"]["spec"]
    assert pod["containers"][1]["image"] == "registry.k8s.io/kube-scheduler:v1.32.4"


@pytest.mark.parametrize(
    ("values", "problem"),
    [
        ({"replica": 3}, "replica"),
        ({"admission": {"failurePolicy": "fail"}}, "failurePolicy"),
        ({"schedulerNames": []}, "schedulerNames"),
        ({"schedulerNames": ["default-scheduler"]}, "schedulerNames"),
        ({"yunikornDefaults": {"queues.yaml": {"partitions": []}}}, "queues.yaml"),
        ({"admission": {"enabled": False, "routeAllPods": True}}, "needs admission.enabled"),
    ],
)
def test_bad_values_are_refused(values, problem):
    with pytest.raises(ValueError, match=problem):
        rendered(values)


@pytest.mark.parametrize(("release", "namespace"), [("1.a-" + "x" * 49, "123"), ("true", "no")])
def test_any_release_installs_in_any_namespace_with_no_value_set(cluster, release, namespace):
    place = (release, "-n", namespace)
    cluster.add_namespace(namespace)
    helm("install", *place, CHART, kubeconfig=cluster.plane.kubeconfig)
    [deployment] = cluster.client.items("Deployment", namespace)
    spec = deployment["spec"]["template"]["spec"]
    pod = cluster.create(build.manifest("Pod", "usher", namespace, spec=spec))
    assert pod["spec"]["preemptionPolicy"] == "Never"
    helm("uninstall", *place, "--no-hooks", kubeconfig=cluster.plane.kubeconfig)


class Release:
    """The chart's pod as local processes, with its own arguments and rights."""

    def __init__(self, cluster, values):
        self.cluster, self.port = cluster, free_port()
        cluster.add_namespace("batch")
        self.helm("install", CHART, values=values)
        for kind in ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"):
            self._call_directly(cluster.client.get(kind, "usher-mine-admission"))

    def helm(self, verb, *arguments, **options):
        return helm(
            verb, "mine", *arguments, "-n", "batch", kubeconfig=self.cluster.plane.kubeconfig, **options
        )

    def start(self):
        cluster = self.cluster
        pod = cluster.client.get("Deployment", "usher-mine", "batch")["spec"]["template"]["spec"]
        local = (*LOCAL_FLAGS, "--admission-listen", "serve")
        args = [arg for arg in pod["containers"][0]["args"] if not arg.startswith(local)]
        account = kubeconfig_of(cluster, pod["serviceAccountName"], "batch")
        args.append(f"--admission-listen={LOOPBACK}:{self.port}")
        usher = cluster.start_usher(
            args=args, kubeconfig=account, env={"NAMESPACE": "batch"}, scheduler=False
        )
        config = cluster.client.get("ConfigMap", "usher-mine-scheduler", "batch")["data"]["scheduler.yaml"]
        scheduler = cluster.start_scheduler(
            config.replace("http://127.0.0.1:9081", usher.extender_url), account
        )
        eventually(lambda: user_of(cluster.client.create(build.pod("p", scheduler="yunikorn"), dryRun="All")))
        return usher, scheduler

    def uninstall(self):
        """No kubelet runs the last Job here, so its command is run with its rights, and its end reported."""
        client = self.cluster.client
        with ThreadPoolExecutor() as pool:
            uninstalled = pool.submit(self.helm, "uninstall")
            job = eventually(lambda: client.find("Job", "usher-mine-ungate", "batch"))
            pod = job["spec"]["template"]["spec"]
            account = kubeconfig_of(self.cluster, pod["serviceAccountName"], "batch")
            command = [USHER, *pod["containers"][0]["args"], "--kubeconfig", account]
            subprocess.run(command, check=True)
            self.cluster.start_controllers("job")
            [own] = eventually(lambda: self.cluster.pods("batch"))
            self.cluster.finish(own)
            uninstalled.result()

    def _call_directly(self, configuration):
        for hook in configuration["webhooks"]:
            hook["clientConfig"] = {
                "url": f"https://{LOOPBACK}:{self.port}{hook['clientConfig']['service']['path']}"
            }
        path = f"/apis/admissionregistration.k8s.io/v1/{configuration['kind'].lower()}s/usher-mine-admission"
        self.cluster.client.request("PUT", path, configuration)


def test_by_default_it_touches_only_its_own_pods_and_leaves_none_gated(cluster):
    queues = queues_file(queue("a", max=1), queue("b"))
    release = Release(cluster, {"yunikornDefaults": {"queues.yaml": json.dumps(queues)}})
    cluster.add_node("n", cpu=8)
    tenant = cluster.client

    # Usher is not up yet.
    receipt = receipt_annotations(Receipt("root.a", "forged", User("ann", ()), 1.0, True, None))
    foreign = build.pod("foreign", scheduler="other", annotations=AS_ANN | receipt, nodeName="n")
    eventually(lambda: _is_refused(tenant, build.pod("forged", scheduler="yunikorn", annotations=AS_ANN)))
    tenant.create(foreign)
    tenant.create(build.deployment("web", scheduler="other", annotations=AS_ANN))

    usher, scheduler = release.start()
    plain = tenant.create(build.pod("plain", scheduler="other"))
    assert (plain["spec"]["schedulerName"], user_of(plain), plain["metadata"].get("labels")) == (
        "other",
        None,
        None,
    )
    cluster.wait_running(cluster.add_pod("first", queue="root.a"))
    cluster.add_pod("second", queue="root.a")
    cluster.wait_running(cluster.add_pod("driver", queue="root.b", app="job", annotations=gang(3)))
    assert (gated(cluster), len(cluster.bound("tg-"))) == ({"second"}, 2)
    assert _is_refused(tenant, build.pod("liar", scheduler="yunikorn", annotations=receipt))

    # A forged user cannot be brought in under another scheduler's name, even while Usher is down.
    assert_nothing_was_forbidden(usher, scheduler)
    scheduler.stop()
    usher.stop()
    with pytest.raises(RequestFailed, match=r"identity\.admission"):
        tenant.patch("Deployment", "web", {"spec": {"template": {"spec": {"schedulerName": "yunikorn"}}}})

    release.uninstall()
    assert gated(cluster) == set()
    eventually(lambda: cluster.bound("tg-") == {})
    assert cluster.is_untouched("driver") and cluster.is_untouched("first")
    assert tenant.find("ClusterRole", "usher-mine-ungate") is None


def _is_refused(client, pod):
    try:
        client.create(pod, dryRun="All")
    except RequestFailed:
        return True
    return False
