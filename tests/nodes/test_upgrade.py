"""From the first release, installed by its own kustomize manifests, to this checkout's, and then away."""

import json
import os
import subprocess
import sys
from pathlib import Path

import yaml

from app.model import names
from app.sandbox import build
from tests.e2e.harness.admission import user_of
from tests.e2e.harness.usher import queue, queues_file
from tests.e2e.harness.waiting import consistently
from tests.nodes import images
from tests.nodes.cluster import name_of, restarts, tenant, wait
from tests.nodes.node import KUBECONFIG

QUEUES = queues_file(queue("sure", guaranteed=0.4), queue("small", max=0.1))


def kustomization(directory, checkout, image):
    base, *parts = (
        os.path.relpath(checkout / "manifests" / name, directory)
        for name in ("second-scheduler", "admission", "policy")
    )
    repository, tag = image.split(":")
    renamed = [{"name": "kube-usher", "newName": repository, "newTag": tag}]
    content = {"resources": [base], "components": parts, "images": renamed}
    (directory / "kustomization.yaml").write_text(yaml.safe_dump(content))
    return directory


def test_work_carries_on_through_an_upgrade_on_a_full_cluster_and_an_uninstall(cluster, tmp_path):
    cluster.kubectl("apply", "-k", kustomization(tmp_path, images.released_source(), images.RELEASED_USHER))
    data = {"queues.yaml": json.dumps(QUEUES)}
    cluster.client.create(build.manifest("ConfigMap", "yunikorn-configs", "usher", data=data))
    cluster.wait_for_rollout()
    wait(lambda: user_of(cluster.client.create(tenant("probe"), dryRun="All")), "the webhook")

    groups = [{"name": "all", "minMember": 2, "minResource": {"cpu": "100m"}}]
    marks = {names.TASK_GROUPS: json.dumps(groups), names.TASK_GROUP_NAME: "all"}
    member = {"queue": "root.sure", "app": "gang", "annotations": marks}
    cluster.run("member-0", **member)
    cluster.run("sure-0", "sure-1", queue="root.sure", app="sure")
    cluster.run("small", queue="root.small", app="small")
    wait(lambda: cluster.running("tg-"))
    cluster.add("over-quota", queue="root.small", app="small")
    cluster.add("no-room", queue="root.sure", app="sure")
    assert cluster.client.get("Pod", "small")["metadata"]["annotations"][names.CHARGED_QUEUE] == "root.small"
    before, old = cluster.running(), {name_of(pod) for pod in cluster.pairs()}

    cluster.kubectl("apply", "-k", kustomization(tmp_path, images.ROOT, images.USHER))
    cluster.wait_for_rollout()
    assert old.isdisjoint(map(name_of, cluster.pairs()))
    assert [restarts(pod) for pod in cluster.pairs()] == [0, 0]
    assert cluster.running() == before

    cluster.run("member-1", **member)
    cluster.kubectl("delete", "pod", "sure-0", "sure-1")
    wait(lambda: cluster.running("no-room"))
    consistently(lambda: cluster.gated() == {"over-quota"}, 3)

    # The steps of docs/operations.md.
    before = cluster.running()
    cluster.kubectl("delete", "-k", tmp_path, "--ignore-not-found")
    ungate = [Path(sys.executable).with_name("usher"), "ungate", "--delete-placeholders"]
    subprocess.run(ungate, env=os.environ | {"KUBECONFIG": str(KUBECONFIG)}, check=True)
    assert (cluster.gated(), cluster.running()) == (set(), before)
