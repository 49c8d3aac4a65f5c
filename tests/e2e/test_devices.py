"""Devices claimed through DRA, with the claim controller and published ResourceSlices.

These tests have a control plane of their own, with the feature gates that its version needs.
"""

import os
from pathlib import Path

import pytest

from app.model import names
from app.model.devices import DEVICE_KINDS, IMPLICIT_PREFIX
from app.sandbox import build
from app.sandbox.plane import ControlPlane
from app.sandbox.programs import DEFAULT_VERSION
from tests.e2e.harness import gangs, storage
from tests.e2e.harness.cluster import SharedScheduler
from tests.e2e.harness.devices import GPU, GPUS, Driver, from_template, model_is, named, option
from tests.e2e.harness.sweeper import Sweeper
from tests.e2e.harness.usher import queue, queues_file
from tests.e2e.harness.waiting import eventually
from tests.e2e.test_preemption import sure, victims
from tests.e2e.test_serve import account_token
from tests.e2e.test_storage import grant, reason, shipped_rules

VERSION = os.environ.get("USHER_KUBERNETES") or DEFAULT_VERSION
MINOR = int(VERSION.split(".")[1])
API = "v1" if MINOR >= 34 else "v1beta1"
GATES = (
    ["DRAExtendedResource", "DRADeviceBindingConditions"] if API == "v1" else ["DynamicResourceAllocation"]
)

pytestmark = pytest.mark.skipif(MINOR < 32, reason="the beta API came in 1.32")
since_1_34 = pytest.mark.skipif(MINOR < 34, reason="it came in 1.34")


@pytest.fixture(scope="module")
def plane():
    bin_dir = os.environ.get("USHER_BIN_DIR")
    arguments = [f"--runtime-config=resource.k8s.io/{API}=true"]
    with ControlPlane(VERSION, Path(bin_dir) if bin_dir else None, arguments, GATES) as plane:
        plane.start_controllers("resourceclaim-controller", "persistentvolume-binder")
        yield plane


@pytest.fixture(scope="module")
def shared_scheduler(plane):
    return SharedScheduler(plane)


@pytest.fixture(scope="module")
def sweeper(plane):
    return Sweeper(plane.client)


@pytest.fixture
def driver(plane, sweeper):
    """Name it before `cluster`, so that it sweeps once the pods have gone."""
    driver = Driver(plane.client, API)
    driver.create(driver.device_class(), driver.template("one"))
    yield driver
    driver.sweep()


def add_gpu_node(driver, cluster, name, models, cpu=64, **fields):
    cluster.add_node(name, cpu)
    driver.create(driver.slice(name, models, **fields))


def add_pod(cluster, name, template="one", queue="root.a", **options):
    options.setdefault("resourceClaims", from_template(template))
    return cluster.add_pod(name, queue=queue, app=name, **options)


def members(app, size, queue="root.a", **options):
    marks = {"annotations": {names.GANG: str(size)}, "labels": {"pod-group.scheduling.sigs.k8s.io/name": app}}
    return [build.pod(f"{app}-{i}", app=app, queue=queue, **marks, **options) for i in range(size)]


def used(usher, path="root.a"):
    return usher.get(f"queue/{path}").get("allocatedResource", {}).get(GPUS, 0)


def test_claimed_devices_keep_to_the_max_across_a_restart(driver, cluster):
    usher = cluster.start_usher(queues_file(queue("a", max={GPUS: 2})))
    add_gpu_node(driver, cluster, "node", ["t4"] * 4)
    cluster.add_pods("gpu", 20, queue="root.a", app="one", resourceClaims=from_template("one"))
    cluster.wait_bound(cluster.add_pod("plain", queue="root.a", app="one"), timeout=10)
    running = cluster.wait_bound_count(2, "gpu")
    waiting = next(f"gpu-{i}" for i in range(20) if f"gpu-{i}" not in running)
    cluster.wait_explained(waiting, f"{GPUS} 2 of 2 in use")
    assert f'resource="{GPUS}"' in usher.http.get("/metrics").text
    assert usher.get("/usher/v1/overview")["capacity"][GPUS] == 4

    usher.restart()
    cluster.finish(next(iter(running)))
    assert cluster.wait_bound_count(2, "gpu").keys() != running.keys()
    assert (used(usher), len(driver.allocated())) == (2, 2)


def test_a_shared_claim_is_charged_once_and_all_as_a_resource_quota_does(driver, cluster):
    usher = cluster.start_usher(queues_file(queue("a", max={GPUS: 2}), queue("b")))
    for node in ("left", "right"):
        add_gpu_node(driver, cluster, node, ["t4"] * 3)
    driver.create(driver.claim("ours", option(2)), driver.template("all", option("All")))
    sharers = [add_pod(cluster, f"sharer-{i}", resourceClaims=named("ours")) for i in range(3)]
    (node,) = set(cluster.wait_bound(sharers))
    add_pod(cluster, "more")
    assert cluster.wait_bound(add_pod(cluster, "whole", "all", "root.b")) != node
    assert (used(usher), used(usher, "root.b")) == (2, 32)

    cluster.finish(sharers[:2])
    cluster.stays_pending("more")
    cluster.finish(sharers[2])
    assert cluster.wait_bound("more") == node


def test_of_two_gangs_that_want_most_devices_one_starts_and_then_the_other(driver, cluster):
    cluster.start_usher(queues_file(queue("a"), queue("b")))
    add_gpu_node(driver, cluster, "node", ["t4"] * 4)
    both = [members(app, 3, f"root.{app}", resourceClaims=from_template("one")) for app in "ab"]
    for pair in zip(*both, strict=True):
        list(map(cluster.create, pair))
    first = cluster.wait_bound_count(3)
    assert len({name[0] for name in first}) == 1
    assert len(driver.allocated()) == 3
    cluster.finish(*first)
    assert cluster.wait_bound_count(3, settle=0).keys().isdisjoint(first)


def test_a_queue_takes_back_just_the_devices_that_its_selector_can_use(driver, cluster):
    cluster.start_usher(queues_file(sure("a", {GPUS: 2}), queue("b")))
    add_gpu_node(driver, cluster, "node", [("h100", "80Gi"), "t4", ("h100", "80Gi"), "t4"])
    large = f'device.capacity["{GPU}"].memory.compareTo(quantity("40Gi")) >= 0'
    recent = f'device.attributes["{GPU}"].driverVersion.isGreaterThan(semver("1.9.0"))'
    driver.create(driver.template("large", option(selector=f"{large} && {recent}")))
    for index in range(4):
        cluster.wait_bound(add_pod(cluster, f"guest{index}", queue="root.b"))
    on_h100 = {claim.split("-")[0] for claim, (gpu,) in driver.allocated().items() if gpu[-1] in "02"}

    cluster.wait_bound([add_pod(cluster, f"owner{index}", "large") for index in range(2)])
    assert set(victims(cluster)) == on_h100
    assert len(cluster.bound("guest")) == 2


def test_bad_claims_say_why_evict_nobody_and_block_nobody(driver, cluster):
    usher = cluster.start_usher(queues_file(sure("a", {GPUS: 1}, {GPUS: 1}), queue("b")))
    add_gpu_node(driver, cluster, "node", ["t4"] * 2)
    cluster.wait_bound(add_pod(cluster, "guest", queue="root.b"))
    typo = f'device.attributes["{GPU}"].modle == "t4"'
    driver.create(
        driver.template("no-class", option(device_class="tpu.example.com")),
        driver.template("faulty", option(selector=typo)),
        driver.template("no-match", option(selector=model_is("b200"))),
    )
    messages = {
        "no-class": "names the DeviceClass tpu.example.com, which does not exist",
        "no-template": "needs the ResourceClaimTemplate no-template, which does not exist",
        "faulty": 'its device selector fails with no such key: "modle"',
        "no-match": "too few devices suit its claims",
    }
    for name in messages:
        add_pod(cluster, name, name)
    for name, message in messages.items():
        cluster.wait_explained(name, message)
    cluster.wait_bound(add_pod(cluster, "sound"), timeout=10)
    assert (victims(cluster), reason(usher, "no-class")) == ([], "UnusableDeviceClaim")

    cluster.finish("sound")
    driver.create(driver.template("no-template"))
    cluster.wait_bound("no-template")


def test_a_gang_that_gives_up_keeps_no_devices_and_plans_around_its_volumes(driver, cluster):
    """One member's claim cannot be made, so the others wait at bind with their devices and volumes."""
    kubeconfig = cluster.plane.write_kubeconfig(account_token(cluster, "usher"))
    grant(cluster, "shipped", shipped_rules(on_storage=False) + shipped_rules(on_storage=True))
    cluster.start_usher(queues_file(queue("a")), kubeconfig=kubeconfig)
    cluster.create(storage.storage_class("local"))
    for node in ("left", "right"):
        add_gpu_node(driver, cluster, node, ["t4"] * 2)
        cluster.create(storage.volume(f"disk-{node}", "local", node=node))
    cluster.create(storage.claim("data", "local"))
    driver.create(driver.claim("first"))
    pods = members("job", 2)
    pods[0]["spec"] |= {"resourceClaims": named("first"), "volumes": storage.mounting("data")}
    pods[1]["spec"] |= {"resourceClaims": from_template("one")}
    hard = {"count/resourceclaims.resource.k8s.io": "1"}
    cluster.create(build.manifest("ResourceQuota", "claims", spec={"hard": hard}))
    cluster.client.patch("ResourceQuota", "claims/status", {"status": {"hard": hard, "used": hard}})
    list(map(cluster.create, pods))

    eventually(lambda: "first" in driver.allocated(), what="the first member to reach bind")
    eventually(lambda: not driver.allocated(), what="the devices to be given back")
    assert not cluster.bound()
    home = cluster.client.get("PersistentVolumeClaim", "data")["spec"]["volumeName"].removeprefix("disk-")
    cluster.wait_bound(cluster.add_pod("filler", 32, node=home))
    cluster.client.delete("ResourceQuota", "claims")
    cluster.client.patch("Pod", "job-1", {"metadata": {"annotations": {"try": "again"}}})
    assert cluster.wait_bound(pods)[0] == home


def test_two_gangs_do_not_deadlock_on_volumes(driver, cluster):
    cluster.start_usher(queues_file(queue("a"), queue("b")))
    cluster.create(storage.storage_class("local"))
    for index, node in enumerate(cluster.add_nodes(4, cpu=8)):
        cluster.create(storage.volume(f"disk-{index}", "local", node=node))
    for pair in zip(*(members(app, 3, f"root.{app}") for app in "ab"), strict=True):
        for pod in pair:
            cluster.create(storage.claim(pod["metadata"]["name"], "local"))
            cluster.create(
                pod | {"spec": pod["spec"] | {"volumes": storage.mounting(pod["metadata"]["name"])}}
            )
    started = cluster.wait_bound_count(3)
    claims = cluster.client.items("PersistentVolumeClaim")
    assert len({name[0] for name in started}) == 1
    assert {
        claim["metadata"]["name"] for claim in claims if claim["spec"].get("volumeName")
    } == started.keys()


def test_placeholders_keep_devices_for_late_members(driver, cluster):
    cluster.start_usher(queues_file(queue("a"), queue("b")))
    add_gpu_node(driver, cluster, "node", ["t4"] * 2)
    workers = gangs.group("w", 2) | {"minResource": {"cpu": "1", GPUS: "1"}}
    annotations = gangs.declaring(gangs.group("driver", 1), workers, member_of="driver")
    cluster.wait_bound(cluster.add_pod("spark", queue="root.a", app="spark", annotations=annotations))
    cluster.wait_explained(add_pod(cluster, "other", queue="root.b"), f"insufficient {GPUS}")
    late = [gangs.worker(f"w-{index}", "spark", resourceClaims=from_template("one")) for index in range(2)]
    cluster.wait_bound(list(map(cluster.create, late)))
    assert not cluster.node_of("other")


def test_without_the_rights_claims_are_left_to_the_scheduler(driver, cluster):
    kubeconfig = cluster.plane.write_kubeconfig(account_token(cluster, "usher"))
    grant(
        cluster, "few", [r for r in shipped_rules(on_storage=False) if r["apiGroups"] != ["resource.k8s.io"]]
    )
    usher = cluster.start_usher(queues_file(queue("a", max=2)), kubeconfig=kubeconfig)
    assert {each["kind"] for each in usher.get("/usher/v1/overview")["featuresOff"]} >= set(DEVICE_KINDS)
    cluster.add_nodes(2, cpu=64)
    add_gpu_node(driver, cluster, "with-gpu", ["t4"], cpu=4)
    for index in range(20):
        add_pod(cluster, f"broken-{index}", resourceClaims=named("missing"))
    cluster.wait_bound(cluster.add_pod("plain", queue="root.a", app="plain"), timeout=30)
    assert reason(usher, "broken-10") == "StockRefusal"
    assert cluster.wait_bound(add_pod(cluster, "sound")) == "with-gpu"


@since_1_34
def test_first_available_and_extended_resources_start_and_are_charged_once(driver, cluster):
    usher = cluster.start_usher(queues_file(queue("a", max={GPUS: 3}), queue("b")))
    add_gpu_node(driver, cluster, "node", ["h100", *["t4"] * 6])
    extended = {"spec": {"extendedResourceName": "example.com/gpu"}}
    cluster.client.request(
        "PATCH", f"/apis/resource.k8s.io/v1/deviceclasses/{GPU}", extended, "application/merge-patch+json"
    )
    driver.create(driver.template("either", [option(1, model_is("h100")), option(2, model_is("t4"))]))
    cluster.wait_bound([add_pod(cluster, f"either-{index}", "either", "root.b") for index in range(2)])
    assert (sorted(map(len, driver.allocated().values())), used(usher, "root.b")) == ([1, 2], 4)

    for name, resources in [("two", {"example.com/gpu": 2}), ("implicit", {IMPLICIT_PREFIX + GPU: 1})]:
        cluster.wait_bound(cluster.add_pod(name, queue="root.a", app=name, resources=resources))
    over = cluster.add_pod("over", queue="root.a", app="over", resources={"example.com/gpu": 1})
    cluster.wait_explained(over, f"{GPUS} 3 of 3 in use")
    cluster.finish("implicit")
    cluster.wait_bound(over)


@since_1_34
def test_a_hold_outlasts_a_device_that_is_slow_to_attach(driver, cluster):
    cluster.start_usher(queues_file(queue("a", max=1)))
    conditions = {"bindingConditions": ["Attached"], "bindingFailureConditions": ["Failed"]}
    add_gpu_node(driver, cluster, "node", ["t4"], **conditions)
    add_pod(cluster, "slow")
    (claim,) = eventually(driver.allocated, what="the claim to be allocated")
    cluster.stays_pending(cluster.add_pod("next", queue="root.a", app="next"), "slow", seconds=17)
    condition = {"type": "Attached", "status": "True", "reason": "Done", "message": ""}
    condition["lastTransitionTime"] = "2026-01-01T00:00:00Z"
    device = {"driver": GPU, "pool": "node", "device": "gpu-0", "conditions": [condition]}
    driver.patch_claim(f"{claim}/status", {"status": {"devices": [device]}})
    cluster.wait_bound("slow")
    assert not cluster.node_of("next")
