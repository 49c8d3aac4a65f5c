"""What claims are charged, and to whom."""

import pytest

from app.model import devices as d
from app.model.cluster import UnreadableKind
from app.model.refusals import DeviceProblem, OverQuota, UnusableDeviceClaim
from tests.core.devices.device_world import DeviceWorld, manifests
from tests.core.world import gang_of, queue
from tests.e2e.harness.devices import GPU, GPUS, option

NIC = "nic.example.com"


def world_with(most, devices=4):
    world = DeviceWorld(queue("a", max={GPUS: most}), queue("b"))
    world.gpu_node("n", ["t4"] * devices)
    return world


def test_the_max_holds_and_a_plain_pod_passes_those_that_wait():
    world = world_with(2)
    for index in range(20):
        world.claiming(f"gpu{index}", app="one")
    world.pod("plain", 1, "a", "one")
    assert set(world.settle().bound()) == {"gpu0", "gpu1", "plain"}
    assert isinstance(world.why("gpu2"), OverQuota)
    assert len(world.engine.state.waitlist.lanes) == 1

    world.restart()
    assert world.settle().devices_used("a") == 2


def test_a_pod_is_charged_before_its_claim_exists_and_no_more_after():
    world = world_with(1)
    world.controller_delay = 2
    world.claiming("first")
    world.claiming("second")
    assert (world.settle().devices_used("a"), world.claims) == (1, {})
    assert (set(world.run(3).bound()), world.devices_used("a")) == ({"first"}, 1)


@pytest.mark.parametrize(
    ("requests", "charge"),
    [
        ([option(3)], {GPUS: 3}),
        ([option("All")], {GPUS: 32}),
        ([option(2, adminAccess=True)], {GPUS: 2}),
        ([option(1), option(2), option(1, device_class=NIC)], {GPUS: 3, d.quota_name(NIC): 1}),
        ([[option(1), option(4), option(2, device_class=NIC)], option(1)], {GPUS: 5, d.quota_name(NIC): 2}),
    ],
)
def test_a_claim_is_charged_as_by_a_resource_quota(requests, charge):
    world = world_with(0)
    world.apply(manifests.template("it", *requests))
    world.claiming("p", template="it")
    assert world.settle().queue("a").pending == {"cpu": 1000, "pods": 1, **charge}


def test_a_shared_claim_is_charged_until_its_last_pod_ends():
    world = world_with(2)
    world.apply(manifests.claim("ours", option(2)))
    sharers = [world.claiming(f"s{index}", claim="ours") for index in range(3)]
    world.claiming("other")
    for left in range(3):
        assert (set(world.settle().bound()), world.devices_used("a")) == (set(sharers[left:]), 2)
        world.restart()
        world.settle().delete(sharers[left])
    assert (set(world.run(2).bound()), world.devices_used("a")) == ({"other"}, 1)


def test_sharing_does_not_bring_devices_into_a_queue_past_its_max():
    world = world_with(0)
    world.apply(manifests.claim("ours"))
    world.claiming("payer", "b", claim="ours")
    world.claiming("rider", "a", claim="ours")
    assert set(world.settle().bound()) == {"payer"}


def test_a_gang_needs_quota_for_its_shared_claim_once():
    world = world_with(2)
    world.apply(manifests.claim("ours", option(2)))
    for index in range(3):
        world.claiming(f"g{index}", app="g", claim="ours", gang=gang_of(w=(3, 1)), group="w")
    assert (len(world.settle().bound()), world.devices_used("a")) == (3, 2)


@pytest.mark.parametrize("name", ["example.com/gpu", d.IMPLICIT_PREFIX + GPU])
def test_an_extended_resource_is_charged_under_its_own_name_and_once_under_its_class(name):
    world = world_with(3)
    world.scheduler_runs = False
    world.pod("p", 1, "a", resources={name: 2})
    world.pod("over", 1, "a", resources={name: 2})
    world.apply(manifests.device_class(extendedResourceName="example.com/gpu"))
    assert world.settle().record("p").node == "n"
    spec = world.apply(manifests.template("two", option(2))).spec
    made = d.DeviceAllocation((f"{GPU}/n/gpu-0", f"{GPU}/n/gpu-1"), consumers=(world.pods["p"].uid,))
    world.put(d.DeviceClaimFacts("default", "p-extended", spec, made, extends=world.pods["p"].uid))
    world.pod("fits", 1, "b", resources={name: 2})
    world.pod("no-room", 1, "b", resources={name: 1})
    assert world.settle().queue("a").used == {"cpu": 1000, "pods": 1, name: 2, GPUS: 2}
    assert [world.record(pod).node for pod in ("over", "fits", "no-room")] == ["", "n", ""]


def test_what_a_device_plugin_gives_is_no_device_of_the_class():
    world = DeviceWorld(queue("a")).node("plugin", resources={"example.com/gpu": 2})
    world.apply(manifests.device_class(extendedResourceName="example.com/gpu"))
    world.pods_of("p", 3, 1, "a", resources={"example.com/gpu": 1})
    assert (len(world.settle().bound()), world.devices_used("a")) == (2, 0)


@pytest.mark.parametrize(
    ("fields", "problem", "remedy"),
    [
        ({"claim": "x"}, DeviceProblem.NO_CLAIM, manifests.claim("x")),
        ({"template": "x"}, DeviceProblem.NO_TEMPLATE, manifests.template("x")),
        ({"template": "odd"}, DeviceProblem.NO_CLASS, manifests.device_class("x")),
    ],
)
def test_a_pod_that_lacks_an_object_takes_no_quota_until_that_exists(fields, problem, remedy):
    world = world_with(9)
    world.scheduler_runs = False
    world.apply(manifests.template("odd", option(device_class="x")))
    world.claiming("p", **fields)
    assert world.run(10).why("p") == UnusableDeviceClaim("gpu", problem, "x")
    assert not (world.queue("a").used or world.engine.state.reservations.all)
    world.apply(remedy)
    assert world.settle().record("p").has_hold


def test_without_slices_claims_are_charged_and_left_to_the_scheduler():
    world = world_with(2)
    world.node("empty", 999)
    world.put(UnreadableKind(d.DEVICE_SLICES, "forbidden"))
    for index in range(3):
        world.claiming(f"p{index}")
    assert world.settle().bound() == {"p0": "n", "p1": "n"}


def test_a_pod_that_would_pass_the_max_is_gated():
    world = world_with(4)
    world.apply(manifests.template("all", option("All")))
    pod = world.pods[world.claiming("p")]._replace(uid="")
    world.settle()
    greedy = pod._replace(device_claims=(d.PodClaim("gpu", template="all"),))
    assert [world.engine.would_wait(each, world.now) for each in (pod, greedy)] == [False, True]


def test_the_audit_finds_and_mends_devices_that_are_out_of_date():
    world = world_with(9)
    world.apply(manifests.claim("ours"))
    world.claiming("p", claim="ours")
    world.claiming("q", template="late")
    state = world.settle().engine.state
    state.books.sharers.clear()
    state.nodes.devices.put_template(DeviceWorld().apply(manifests.template("late")), True)
    state.nodes.devices.catalog.put_slice(DeviceWorld().apply(manifests.slice("n", ["t4"], 2)), True)
    findings = " ".join(filter(None, world.engine.audit(repair=True)))
    assert all(each in findings for each in ("shared claim", "outdated devices", "miscounts its devices"))
    world.engine.validate_state()


def test_a_flavor_of_a_class_limits_its_devices_on_those_nodes():
    flavor = {"name": "example.com/h100", "resource": GPUS, "nodeselector": {"model": "h100"}}
    world = DeviceWorld(queue("a", max={"example.com/h100": 2}), flavors=[flavor])
    world.node("h", 64, labels={"model": "h100"}).apply(manifests.slice("h", ["h100"] * 4))
    world.apply(manifests.claim("ours"))
    for index in range(3):
        world.claiming(f"g{index}", app="g", claim="ours", gang=gang_of(w=(3, 1)), group="w")
    world.settle().claiming("fits")
    world.claiming("over")
    assert set(world.settle().bound()) == {"g0", "g1", "g2", "fits"}
    assert world.queue("a").used["example.com/h100"] == 2
