"""What docs/security.md and docs/operations.md say, checked on a real control plane."""

import re
import subprocess
from pathlib import Path

import pytest
import yaml

from app.sandbox import build
from app.sandbox.errors import RequestFailed
from tests.e2e.harness.faults import gang, used
from tests.e2e.harness.usher import USHER, queue, queues_file
from tests.e2e.harness.waiting import eventually

DOCS = Path(__file__).parents[2] / "docs"


def test_every_option_of_serve_is_documented():
    usage = subprocess.check_output([USHER, "serve", "--help"], text=True, env={"COLUMNS": "200"})
    options = set(re.findall(r"--[a-z][a-z-]+", usage)) - {"--help"}
    assert "--follow-lease" in options
    assert options <= set(re.findall(r"--[a-z][a-z-]+", (DOCS / "operations.md").read_text()))


def test_a_preset_node_gets_round_a_quota_until_the_documented_policy_is_applied(cluster):
    cluster.add_node("n", cpu=8)
    cluster.add_namespace("team", labels={"tenant": "true"})
    usher = cluster.start_usher(queues_file(queue("a", max=1)))
    preset = {"cpu": 2, "queue": "root.a", "namespace": "team", "node": "n"}
    cluster.add_pod("first", **preset)
    eventually(lambda: used(usher, "root.a") == 2)

    [policy] = re.findall(r"```yaml\n(.*?)```", (DOCS / "security.md").read_text(), re.DOTALL)
    for manifest in yaml.safe_load_all(policy):
        cluster.client.create(manifest, fieldValidation="Strict")

    def refused():
        try:
            cluster.client.create(build.pod("second", **preset), dryRun="All")
        except RequestFailed as error:
            return "leave nodeName to the scheduler" in error.message

    eventually(refused)
    cluster.add_pod("ordinary", namespace="team")


def test_no_route_shows_a_pods_environment_or_ushers_token(cluster):
    secret = "do-not-show-this"
    cluster.add_node("n", cpu=2)
    usher = cluster.start_usher(queues_file(queue("a")))
    for name, annotations in (("running", {}), ("waiting", gang(3))):
        # `kubectl apply` copies the whole manifest, environment and all, into this annotation.
        applied = {"kubectl.kubernetes.io/last-applied-configuration": secret}
        pod = build.pod(name, queue="root.a", app=name, annotations=annotations | applied)
        pod["spec"]["containers"][0] |= {"env": [{"name": "KEY", "value": secret}], "args": [secret]}
        cluster.create(pod)
    cluster.wait_bound("running")
    cluster.wait_explained("waiting", "reserving")

    values = {"queue": "root.a", "application": "waiting", "pod": "waiting", "node": "n", "state": "active"}
    shown = usher.log()
    for template, operations in usher.get("/openapi.json")["paths"].items():
        assert set(operations) == ({"post"} if template.endswith("validate-conf") else {"get"})
        path = re.sub("{(.*?)}", lambda name: values.get(name[1], "default"), template)
        if not path.endswith("/stream"):  # endless, and made of the same records as /batch
            shown += usher.http.get(path).text
    assert "waiting" in shown
    if leaked := [text for text in (secret, cluster.plane.token) if text in shown]:
        pytest.fail(f"The API or the log shows {leaked}")
