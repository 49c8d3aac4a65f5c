"""The real API server calls the webhook, as the shipped manifests tell it to, and real controllers run.

Usher has only the rights that those manifests grant. Each Service is replaced by a loopback address.
"""

import json
import subprocess
from datetime import UTC, datetime, timedelta

import pytest

from app.kube import self_signed
from app.model import names
from app.sandbox import build
from app.sandbox.client import path_of
from app.sandbox.errors import RequestFailed
from app.sandbox.process import LOOPBACK, free_port
from tests.e2e.harness.admission import (
    QUEUES,
    admitting,
    encoded,
    expect_wanting_nodes,
    gated,
    gates_of,
    install,
    is_called,
    scheduled_condition,
    start,
    start_controllers,
    user_of,
)
from tests.e2e.harness.usher import USHER, as_config_map, queue, queues_file
from tests.e2e.harness.waiting import consistently, eventually
from tests.e2e.test_manifests import overlay, render, the

NAME = "usher-admission"
GROUPS = ["dev", "system:masters"]
FORGED = {names.USER_INFO: '{"user": "root", "groups": ["admins"]}'}
UNGATING = "admissionController.gates.ungateForAutoscalers"
OTHER_GATE = "example.com/other"


def refused(match):
    return pytest.raises(RequestFailed, match=match)


def cron_job(name, **pod_options):
    template = {"spec": build.job(name, **pod_options)["spec"]}
    return build.manifest("CronJob", name, "default", spec={"schedule": "* * * * *", "jobTemplate": template})


def test_the_components_fit_the_second_scheduler(cluster, tmp_path):
    manifests = render(overlay(tmp_path, "admission", "policy"))
    for manifest in manifests:
        cluster.client.create(manifest, fieldValidation="Strict")
    usher = the("Deployment", manifests)["spec"]["template"]["spec"]["containers"][0]
    assert "--admission-listen=0.0.0.0:9089" in usher["args"]
    assert {"name": "admission", "containerPort": 9089} in usher["ports"]
    assert the("ValidatingAdmissionPolicy", manifests)


def test_pods_are_routed_and_cannot_lie_about_their_user(cluster):
    admitting(cluster)
    cluster.add_node("a")
    ana = cluster.client.as_user("ana", GROUPS)
    pod = ana.create(build.pod("plain", scheduler="default-scheduler", labels={"app": "yunikorn"}))
    assert (user_of(pod), pod["spec"]["schedulerName"]) == ("ana", "yunikorn")
    assert pod["metadata"]["labels"][names.APP_ID] == "yunikorn-default-autogen"
    cluster.wait_running(pod)
    assert json.loads(cluster.pod(pod)["metadata"]["annotations"][names.CHARGED_USER])["user"] == "ana"

    with refused("'ana' may not set the annotation"):
        ana.create(build.pod("forged", annotations=FORGED, labels={"app": "yunikorn"}))
    for target in ("plain", "plain/status"):
        for annotations in (FORGED, {names.USER_INFO: None}):
            with refused("cannot be changed"):
                ana.patch("Pod", target, {"metadata": {"annotations": annotations}})
    assert user_of(ana.patch("Pod", "plain", {"metadata": {"labels": {"more": "x"}}})) == "ana"

    cluster.add_namespace("opted-out", annotations={"yunikorn.apache.org/namespace.enableYuniKorn": "false"})
    for namespace in ("opted-out", "kube-system", "usher"):
        sample = build.pod("p", namespace=namespace, scheduler="other")
        sample["spec"]["securityContext"] = {
            "runAsNonRoot": True,
            "seccompProfile": {"type": "RuntimeDefault"},
        }
        locked = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
        sample["spec"]["containers"][0]["securityContext"] = locked
        untouched = ana.create(sample, dryRun="All")
        assert (user_of(untouched), untouched["spec"]["schedulerName"]) == (None, "other")

    deployment = build.deployment("w", annotations=FORGED)
    legacy = {"template": deployment["spec"]["template"]}
    workloads = [deployment | {"kind": kind} for kind in ("Deployment", "ReplicaSet", "StatefulSet")]
    workloads += [make("w", annotations=FORGED) for make in (build.daemon_set, build.job, cron_job)]
    for workload in (*workloads, build.manifest("ReplicationController", "w", "default", spec=legacy)):
        with refused("may not set the annotation"):
            ana.create(workload)


def test_the_submitter_is_carried_through_controllers(cluster):
    cluster.client.create(build.deployment("older", cpu=0))  # made before the webhook was
    admitting(cluster)
    cluster.add_node("a")
    ana, bob = (cluster.client.as_user(name, GROUPS) for name in ("ana", "bob"))
    web, work = build.deployment("web", 2, cpu=0), build.job("work", cpu=0)
    for workload in (web, work, cron_job("cron", cpu=0), build.daemon_set("daemon", cpu=0)):
        ana.create(workload)
    overdue = (datetime.now(UTC) - timedelta(minutes=2)).strftime("%FT%TZ")
    cluster.client.patch("CronJob", "cron/status", {"status": {"lastScheduleTime": overdue}})
    start_controllers(cluster, "deployment", "replicaset", "job", "cronjob", "daemonset")

    def users():
        pods = [pod for pod in cluster.pods() if pod["spec"].get("nodeName")]
        return {(pod["metadata"]["labels"]["workload"], user_of(pod)) for pod in pods}

    expected = {(name, "ana") for name in ("web", "work", "cron", "daemon")}
    expected.add(("older", "system:serviceaccount:kube-system:replicaset-controller"))
    eventually(lambda: users() == expected)

    # `kubectl replace` and `apply`, from a manifest that never had the annotation.
    assert user_of(bob.request("PUT", path_of("Deployment", "web"), web)["spec"]["template"]) == "ana"
    for workload in (web, work):
        assert user_of(bob.apply(workload)["spec"]["template"]) == "ana"
    with refused("'bob' may not set the annotation"):
        bob.patch("Deployment", "web", {"spec": {"template": {"metadata": {"annotations": FORGED}}}})
    bob.patch("Deployment", "older", {"spec": {"replicas": 2}})
    consistently(lambda: len(cluster.client.items("ReplicaSet")) == 2, 1.5, "one ReplicaSet a Deployment")


def test_an_invalid_queue_config_map_is_refused(cluster):
    admitting(cluster, queues=None)

    def config_map(name, data, namespace="usher"):
        return build.manifest("ConfigMap", name, namespace, data=data)

    broken = "partitions:\n  - name: default\n    queuez: []\n"

    def is_refused(manifest, match):
        try:
            cluster.client.create(manifest, dryRun="All")
        except RequestFailed as error:
            return match in error.message
        return False

    eventually(lambda: is_refused(config_map("yunikorn-configs", {"queues.yaml": broken}), "queuez"))
    cluster.create(config_map("unrelated", {"queues.yaml": broken}))
    cluster.create(config_map("yunikorn-configs", {"queues.yaml": broken}, "default"))

    # The two maps are judged together, and settings take effect at once.
    settings = {"other.yaml": broken, "admissionController.filtering.bypassNamespaces": "^default$"}
    cluster.create(config_map("yunikorn-defaults", settings))
    eventually(lambda: is_refused(config_map("yunikorn-configs", {"service.policyGroup": "other"}), "queuez"))
    eventually(lambda: not is_called(cluster))
    with refused("queuez"):
        cluster.client.patch("ConfigMap", "yunikorn-defaults", {"data": {"queues.yaml": broken}}, "usher")


def test_a_backlog_is_gated_and_ungated_in_turn(cluster):
    admitting(cluster)
    cluster.add_node("a", cpu=8)
    first = [cluster.add_pod(f"first-{i}", queue="root.a") for i in range(2)]
    assert not any(map(gates_of, first))
    cluster.wait_bound(first)

    assert gates_of(cluster.client.create(build.pod("dry", queue="root.a"), dryRun="All")) == [names.GATE]
    assert gates_of(cluster.client.create(build.pod("preset", queue="root.a", node="a"), dryRun="All")) == []
    shared = cluster.add_pod("also-gated", queue="root.a", schedulingGates=build.gates(OTHER_GATE))
    assert gates_of(shared)[0] == OTHER_GATE
    backlog = [cluster.add_pod(f"backlog-{i}", queue="root.a") for i in range(4)]
    cluster.stays_pending(backlog)
    for pod in backlog:
        assert [c["reason"] for c in cluster.pod(pod)["status"]["conditions"]] == ["SchedulingGated"]
        assert not cluster.events(pod, "FailedScheduling")

    # The older pod behind another controller's gate takes no turn, and keeps that gate.
    for turn, pod in enumerate(first):
        cluster.finish(pod)
        assert set(cluster.wait_bound_count(turn + 1, "backlog")) == {f"backlog-{i}" for i in range(turn + 1)}
    assert gated(cluster) - {"also-gated"} == {"backlog-2", "backlog-3"}
    remaining = gates_of(cluster.pod(shared))
    assert remaining.pop(0) == OTHER_GATE
    cluster.client.patch("Pod", "also-gated", {"spec": {"schedulingGates": build.gates(*remaining)}})
    cluster.finish("backlog-0")
    cluster.wait_bound(shared)


def test_a_jobs_backlog_drains_within_its_quota(cluster):
    admitting(cluster)
    cluster.add_node("a", cpu=8)
    blocker = cluster.add_pod("blocker", cpu=2, queue="root.a")
    cluster.wait_bound(blocker)
    start_controllers(cluster, "job")
    cluster.create(build.job("work", 6, queue="root.a", run_seconds=0.3))
    eventually(lambda: len(gated(cluster)) == 6)
    cluster.finish(blocker)

    def done():
        if len(running := cluster.bound()) > 2:
            pytest.fail(f"Over the quota: {running}")
        return cluster.client.get("Job", "work")["status"].get("succeeded") == 6

    eventually(done)


@pytest.mark.parametrize("ungating", [False, True], ids=["marked", "ungated"])
def test_pods_that_lack_only_room_are_shown_in_fair_order_within_the_quota(cluster, ungating):
    children = queue("a", guaranteed=1), queue("b", guaranteed=3)
    queues = queues_file(queue("team", *children, max=4), queue("default"), queue("other"))
    admitting(cluster, as_config_map(queues, {UNGATING: str(ungating)}))
    cluster.add_node("a", cpu=4)
    blocker = cluster.add_pod("blocker", cpu=4, queue="root.team.a", app="blocker")
    cluster.wait_bound(blocker)
    backlog = {f"{q}-{i}" for q in "ab" for i in range(5)}
    for name in sorted(backlog):
        cluster.add_pod(name, queue=f"root.team.{name[0]}", app=name[0])
    assert gated(cluster) == backlog

    cluster.client.patch("Node", "a", {"spec": {"unschedulable": True}})
    cluster.wait_explained(cluster.add_pod("after-the-cordon", queue="root.other"), "cordoned")
    cluster.delete("after-the-cordon")
    cluster.finish(blocker)
    shown = {"a-0", "b-0", "b-1", "b-2"}
    expect_wanting_nodes(cluster, *shown, seconds=1.5)
    assert backlog - gated(cluster) == (shown if ungating else set())
    assert gates_of(cluster.add_pod("late", queue="root.team.a", app="a")) == [names.GATE]

    cluster.add_node("grown", cpu=8)
    assert set(cluster.wait_bound_count(4)) == shown


@pytest.mark.parametrize("ungating", [False, True], ids=["marked", "ungated"])
def test_a_limit_hides_the_rest_of_those_that_lack_only_room(cluster, ungating):
    settings = {"admissionController.gates.maxUngatedPods": "2", UNGATING: str(ungating)}
    admitting(cluster, as_config_map(queues_file(queue("a"), queue("default")), settings))
    pods = [cluster.add_pod(f"p-{index}", queue="root.a") for index in range(5)]
    assert all(map(gates_of, pods))
    expect_wanting_nodes(cluster, "p-0", "p-1")
    cluster.add_node("small", cpu=1)
    expect_wanting_nodes(cluster, "p-1", "p-2")
    assert gated(cluster) == ({"p-3", "p-4"} if ungating else {"p-1", "p-2", "p-3", "p-4"})
    cluster.add_node("large", cpu=4)
    cluster.wait_bound_count(5)


def test_placeholders_pass_the_webhook_the_policy_and_restricted_pod_security(cluster):
    admitting(cluster)
    cluster.add_namespace("strict", labels={"pod-security.kubernetes.io/enforce": "restricted"})
    cluster.add_node("a", cpu=8)
    groups = [{"name": "all", "minMember": 2, "minResource": {"cpu": "1"}, "annotations": FORGED}]
    annotations = {names.TASK_GROUPS: json.dumps(groups), names.TASK_GROUP_NAME: "all"}
    driver = build.pod("driver", namespace="strict", queue="root.a", app="gang", annotations=annotations)
    driver["spec"]["securityContext"] = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
    locked = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    driver["spec"]["containers"][0]["securityContext"] = locked
    cluster.wait_bound(cluster.create(driver))
    (placeholder,) = (pod for pod in cluster.pods() if names.PLACEHOLDER in pod["metadata"]["annotations"])
    assert (placeholder["spec"]["nodeName"], user_of(placeholder)) == ("a", None)


def test_an_outage_stops_only_forgery_and_ungate_frees_the_backlog(cluster):
    usher = admitting(cluster)
    cluster.add_pod("shown", queue="root.a")
    expect_wanting_nodes(cluster, "shown")
    usher.stop()
    cluster.scheduler.stop()  # it would write over what is left on a pod
    cluster.client.patch("Pod", "shown/status", {"status": {"nominatedNodeName": "a"}})
    ana = cluster.client.as_user("ana", GROUPS)
    assert user_of(ana.create(build.pod("unstamped"))) is None
    ana.create(build.deployment("web"))
    for forged in (build.pod, build.deployment, cron_job):
        with refused("failed calling webhook"):
            ana.create(forged("forged", annotations=FORGED))

    cluster.add_pods("backlog", 30, schedulingGates=build.gates(names.GATE))
    cluster.add_pod("both", namespace="team", schedulingGates=build.gates(names.GATE, OTHER_GATE))
    cluster.add_pod("theirs", schedulingGates=build.gates(OTHER_GATE))

    def ungate(kubeconfig):
        return subprocess.run([USHER, "ungate", "--kubeconfig", kubeconfig], capture_output=True, text=True)

    denied = ungate(cluster.plane.write_kubeconfig("not-a-token"))
    assert (denied.returncode, denied.stderr) == (1, "usher: cannot list the pods: Unauthorized\n")
    freed = ungate(cluster.plane.kubeconfig)
    assert (freed.returncode, freed.stdout, freed.stderr) == (0, "Ungated 32 pods.\n", "")
    left = {pod["metadata"]["name"]: gates_of(pod) for pod in cluster.pods() if gates_of(pod)}
    assert left == {"both": [OTHER_GATE], "theirs": [OTHER_GATE]}
    shown, never_shown = (scheduled_condition(cluster.pod(name)) for name in ("shown", "backlog-0"))
    assert (shown["reason"], shown["message"]) == (never_shown["reason"], never_shown["message"])
    assert "nominatedNodeName" not in cluster.pod("shown")["status"]


def test_a_self_made_certificate_is_renewed_and_shared(cluster):
    port, other_port = free_port(), free_port()
    install(cluster, port)
    hosts = [LOOPBACK, "yunikorn-admission-controller-service.usher.svc"]
    ageing = self_signed.make_pair(hosts, datetime.now(UTC) - timedelta(days=300))
    data = {"tls.crt": encoded(ageing.certificate_pem), "tls.key": encoded(ageing.key_pem)}
    cluster.client.patch("Secret", NAME, {"data": data}, "usher")
    first = start(cluster, port)
    renewed = cluster.client.get("Secret", NAME, "usher")["data"]
    assert renewed["previous.crt"] == data["tls.crt"] != renewed["tls.crt"]

    # Another replica takes up the same Secret. The API server trusts it under the bundle that is there.
    first.stop()
    hooks = cluster.client.get("MutatingWebhookConfiguration", NAME)["webhooks"]
    assert [hook["failurePolicy"] for hook in hooks] == ["Fail", "Ignore"]
    for hook in hooks:
        hook["clientConfig"]["url"] = f"https://{LOOPBACK}:{other_port}/mutate"
    cluster.client.patch("MutatingWebhookConfiguration", NAME, {"webhooks": hooks})
    second = start(cluster, other_port)
    assert cluster.client.get("Secret", NAME, "usher")["data"] == renewed

    # Once the new certificate's time comes, that bundle is already right for it.
    second.stop()
    cluster.client.patch("Secret", NAME, {"data": {"previous.crt": None, "previous.key": None}}, "usher")
    second.start()
    eventually(lambda: is_called(cluster))


def test_mounted_certificates_are_reloaded(cluster, tmp_path):
    old, new = (self_signed.make_pair([LOOPBACK], datetime.now(UTC)) for _ in range(2))

    def mount(pair):
        (tmp_path / "tls.crt").write_bytes(pair.certificate_pem)
        (tmp_path / "tls.key").write_bytes(pair.key_pem)

    port = free_port()
    mount(old)
    install(cluster, port, old.certificate_pem)
    start(cluster, port, QUEUES, "--admission-cert-dir", tmp_path)
    hooks = cluster.client.get("MutatingWebhookConfiguration", NAME)["webhooks"]
    for hook in hooks:
        hook["clientConfig"]["caBundle"] = encoded(new.certificate_pem)
    cluster.client.patch("MutatingWebhookConfiguration", NAME, {"webhooks": hooks})
    eventually(lambda: not is_called(cluster))
    mount(new)
    eventually(lambda: is_called(cluster))
    assert "data" not in cluster.client.get("Secret", NAME, "usher")
