"""The shipped ValidatingAdmissionPolicy, enforced by the real API server."""

from pathlib import Path

import pytest
import yaml

from app.model import names
from app.sandbox import build
from app.sandbox.client import path_of
from app.sandbox.errors import RequestFailed
from tests.e2e.harness.waiting import eventually

POLICY = Path(__file__).parents[2] / "manifests/policy/policy.yaml"
MARKS = {names.PLACEHOLDER: "true", names.TASK_GROUP_NAME: "workers", names.CHARGED_QUEUE: "root.a"}


@pytest.fixture
def tenant(cluster):
    """Has every right, so that the policy alone stands in the way."""
    for manifest in yaml.safe_load_all(POLICY.read_text()):
        cluster.client.create(manifest)
    tenant = cluster.client.as_user("ana", ["system:masters"])
    eventually(lambda: refusal(tenant.create, a_pod("probe", MARKS), dryRun="All"))
    return tenant


@pytest.fixture
def usher(cluster):
    return cluster.client.as_user("system:serviceaccount:usher:usher", ["system:masters"])


def a_pod(name, annotations=None):
    return build.pod(name, scheduler="nobody", annotations=annotations)


def refusal(call, *arguments, **query):
    try:
        call(*arguments, **query)
    except RequestFailed as error:
        assert error.status == 403, error
        return error.message
    return ""


def binding(name, annotations):
    metadata = {"name": name, "annotations": annotations}
    return {"apiVersion": "v1", "kind": "Binding", "metadata": metadata, "target": {"name": "a"}}


def test_a_tenant_cannot_forge_or_edit(tenant, usher):
    usher.create(a_pod("marked", MARKS))
    tenant.create(a_pod("plain"))
    for key in (names.PLACEHOLDER, names.CHARGED_QUEUE, names.GANG_DEADLINE):
        forged = {key: "x"}
        assert f"the annotation {key}" in refusal(tenant.create, a_pod("forged", forged))
        for target in ("plain", "plain/status", "marked", "marked/status"):
            assert key in refusal(tenant.patch, "Pod", target, {"metadata": {"annotations": forged}})
        for path in (path_of("Pod", "plain/binding"), "/api/v1/namespaces/default/bindings"):
            assert key in refusal(tenant.request, "POST", path, binding("plain", forged))
    for removal in (None, *({key: None} for key in MARKS)):
        assert "only Usher" in refusal(tenant.patch, "Pod", "marked", {"metadata": {"annotations": removal}})


def test_ordinary_work_goes_on(cluster, tenant, usher):
    cluster.add_node("a")
    cluster.start_controllers("job")
    tenant.create(build.job("work", scheduler="nobody", annotations={names.TASK_GROUP_NAME: "workers"}))
    (pod,) = eventually(cluster.pods)
    name = pod["metadata"]["name"]
    usher.request("POST", path_of("Pod", f"{name}/binding"), binding(name, {names.CHARGED_QUEUE: "root.a"}))
    cluster.wait_running(pod)

    relabelled = {"labels": {"queue": "root.b"}, "annotations": {"note": "x", names.TASK_GROUP_NAME: "other"}}
    changed = tenant.patch("Pod", name, {"metadata": relabelled})
    assert changed["metadata"]["annotations"][names.CHARGED_QUEUE] == "root.a"
    cluster.finish(pod)  # the Job controller must now take its finalizer off
    eventually(lambda: tenant.get("Job", "work")["status"].get("succeeded") == 1)

    tenant.create(a_pod("other"))
    tenant.request("POST", path_of("Pod", "other/binding"), binding("other", None))
    cluster.delete(pod, "other")
    cluster.wait_gone(pod, "other")
