"""Pods that the stock filters refuse cost no quota and no victims, with and without the optional rights."""

import pytest
import yaml

from app.model.storage import STORAGE_KINDS
from app.sandbox import build
from tests.e2e.harness import storage
from tests.e2e.harness.usher import queue, queues_file
from tests.e2e.harness.waiting import eventually
from tests.e2e.test_manifests import ROOT
from tests.e2e.test_preemption import sure, victims
from tests.e2e.test_serve import RBAC, account_token

BROKEN = 30
ALL_TURNS = 3 * BROKEN  # seconds, if each broken pod took one


def grant(cluster, name, rules):
    subjects = [{"kind": "ServiceAccount", "name": "usher", "namespace": "default"}]
    role = {"apiGroup": RBAC, "kind": "ClusterRole", "name": name}
    cluster.create(build.manifest("ClusterRole", name, rules=rules))
    cluster.create(build.manifest("ClusterRoleBinding", name, roleRef=role, subjects=subjects))


def shipped_rules(*, on_storage):
    rules = next(yaml.safe_load_all((ROOT / "manifests/base/rbac.yaml").read_text()))["rules"]
    return [rule for rule in rules if ("storage.k8s.io" in rule["apiGroups"]) == on_storage]


def kinds_off(usher):
    return {each["kind"] for each in usher.get("/usher/v1/overview")["featuresOff"]} & set(STORAGE_KINDS)


def reason(usher, pod):
    (row,) = usher.get("/usher/v1/waiting", search=f"default/{pod}")["items"]
    return row["reason"]


def add_broken_pods(cluster, **options):
    cluster.add_nodes(2, cpu=8)
    for index in range(BROKEN):
        cluster.add_pod(
            f"broken-{index}", 2, queue="root.a", app="one", **{k: v(index) for k, v in options.items()}
        )


def add_pods_with_a_missing_class(cluster):
    cluster.client.create_all(storage.claim(f"data-{index}", "typo") for index in range(BROKEN))
    add_broken_pods(cluster, volumes=lambda index: storage.mounting(f"data-{index}"))


def expect_a_plain_pod_to_start(cluster):
    cluster.wait_bound(cluster.add_pod("plain", 2, queue="root.a", app="one"), timeout=ALL_TURNS / 3)


def test_pods_with_a_missing_storage_class_take_no_quota_and_say_why(cluster):
    usher = cluster.start_usher(queues_file(queue("a", max=2)))
    add_pods_with_a_missing_class(cluster)
    expect_a_plain_pod_to_start(cluster)
    cluster.wait_explained("broken-29", "claim data-29 names the storage class typo, which does not exist")
    assert (kinds_off(usher), reason(usher, "broken-10")) == (set(), "UnusableClaim")


def test_without_the_rights_the_refusal_is_learnt_once_and_later_rights_are_picked_up(cluster):
    kubeconfig = cluster.plane.write_kubeconfig(account_token(cluster, "usher"))
    grant(cluster, "required", shipped_rules(on_storage=False))
    usher = cluster.start_usher(queues_file(queue("a", max=2)), kubeconfig=kubeconfig)
    assert kinds_off(usher) == set(STORAGE_KINDS)
    assert "a feature is off" in usher.log()
    add_pods_with_a_missing_class(cluster)
    expect_a_plain_pod_to_start(cluster)
    cluster.wait_explained("broken-29", "while the scheduler refuses default/broken-29: pod has unbound")

    grant(cluster, "optional", shipped_rules(on_storage=True))
    eventually(lambda: not kinds_off(usher), 60, "the rights to be picked up")
    assert reason(usher, "broken-10") == "UnusableClaim"


def test_pods_with_missing_device_claims_do_not_each_take_a_turn(cluster):
    if int(cluster.client.request("GET", "/version")["minor"]) < 34:
        pytest.skip("device claims are on by default since 1.34")
    usher = cluster.start_usher(queues_file(queue("a", max=2)))
    add_broken_pods(
        cluster, resourceClaims=lambda index: [{"name": "gpu", "resourceClaimName": f"gpu-{index}"}]
    )
    expect_a_plain_pod_to_start(cluster)
    assert reason(usher, "broken-10") == "UnusableDeviceClaim"


def test_victims_are_on_the_node_that_has_the_preemptors_volumes(cluster):
    cluster.start_usher(queues_file(sure("a", 4), queue("b")))
    cluster.start_controllers("persistentvolume-binder")
    cluster.create(storage.storage_class("local"))
    for node in cluster.add_nodes(3, cpu=4):
        cluster.add_pods(f"on-{node}", 4, queue="root.b", app="b", nodeSelector={build.HOSTNAME: node})
    for index in range(3):
        cluster.create(storage.claim(f"data-{index}", "local"))
    for index in range(2):
        cluster.create(storage.volume(f"disk-{index}", "local", node="node-1"))
    cluster.wait_bound_count(12, settle=0)

    for index in range(3):  # one more than there are volumes
        cluster.add_pod(f"db-{index}", queue="root.a", app="db", volumes=storage.mounting(f"data-{index}"))
    assert set(cluster.wait_bound_count(2, "db", settle=2).values()) == {"node-1"}
    assert [name.rpartition("-")[0] for name in victims(cluster)] == ["on-node-1"] * 2
    assert len(cluster.bound("on-")) == 10
    cluster.wait_explained("db-2", "claim data-2 matches no available volume")
