"""Free devices as room: for holds, gangs, reservations and preemption."""

import pytest

from app.core.nodes.devices import filters
from app.kube.decode.owners import decode_leader_worker_set
from app.model import instructions as do
from app.model.gang import GangRef
from app.model.refusals import NoRoom
from app.model.topology import TopologyRequest
from app.model.wording import describe
from tests.core.devices.device_world import DeviceWorld, manifests
from tests.core.world import gang_of, queue
from tests.e2e.harness.devices import GPU, GPUS, from_template, model_is, option

SOON = {"preemption.delay": "1s"}
SAME_NUMA = {"constraints": [{"matchAttribute": f"{GPU}/numa"}]}


def two_queues(guaranteed=None, **fields):
    owner = queue("a", guaranteed=guaranteed and {GPUS: guaranteed}, properties=SOON)
    return DeviceWorld(owner, queue("b"), **fields)


def gang(world, app, size, queue="a", hard=False, timeout=900, **fields):
    spec = gang_of(timeout, hard, w=(size, 1))
    return [world.claiming(f"{app}{i}", queue, app, gang=spec, group="w", **fields) for i in range(size)]


def fill(world, number):
    for index in range(number):
        world.claiming(f"guest{index}", "b", "guests")
        world.settle()


@pytest.mark.parametrize("node", ["n", ""], ids=["local", "on the network"])
def test_of_two_gangs_that_want_most_devices_one_starts_and_then_the_other(node):
    world = two_queues().node("n", 64).node("m", 64)
    world.apply(manifests.slice(node, ["t4"] * 4))
    first, second = gang(world, "x", 3), gang(world, "y", 3, "b")
    assert (list(world.run(60).bound()), len(world.allocated())) == (first, 3)
    assert world.engine.view.capacity[GPUS] == 4
    world.delete(*first)
    assert list(world.run(5).bound()) == second


@pytest.mark.parametrize(
    ("requests", "fields", "started"),
    [
        ([option(2)], {}, 2),
        ([option(1, model_is("h100"))], {}, 2),
        ([option("All", model_is("t4"))], {}, 1),
        ([option(1), option(2, model_is("h100"))], {}, 1),
        ([[option(2, model_is("h100")), option(1)]], {}, 4),
        ([option(5, adminAccess=True)], {}, 6),
        ([option(2)], SAME_NUMA, 2),
        ([option(3)], SAME_NUMA, 0),
        ([option(1, model_is("h100")), option(1, model_is("t4"))], SAME_NUMA, 0),
    ],
)
def test_just_so_many_pods_get_holds(requests, fields, started):
    world = two_queues()
    world.scheduler_runs = False
    world.gpu_node("n", ["h100", "h100", "t4", "t4", "t4"])
    world.apply(manifests.template("it", *requests, **fields))
    pods = [world.claiming(f"p{index}", template="it") for index in range(6)]
    assert sum(world.settle().record(pod).has_hold for pod in pods) == started


def test_two_classes_do_not_count_on_one_device():
    world = two_queues()
    world.scheduler_runs = False
    world.gpu_node("n", ["h100", "t4"])
    world.apply(manifests.device_class("h100", model_is("h100")))
    world.apply(manifests.template("large", option(device_class="h100")))
    pods = [world.claiming("any"), world.claiming("large", template="large"), world.claiming("late")]
    assert [world.settle().record(pod).has_hold for pod in pods] == [True, True, False]


def test_only_the_latest_generation_and_untainted_devices_are_room():
    world = two_queues()
    world.gpu_node("n", ["t4"] * 4)
    newer = world.apply(manifests.slice("n", ["t4"] * 2, 2))
    assert world.settle().engine.view.capacity[GPUS] == 2
    world.apply(manifests.slice("n", ["t4"] * 2, 2, taints=[{"key": "broken", "effect": "NoSchedule"}]))
    assert GPUS not in world.settle().engine.view.capacity
    world.drop(newer)
    assert world.settle().engine.view.capacity[GPUS] == 4


def test_a_device_that_fails_under_a_pod_costs_no_other_device():
    world = two_queues()
    world.gpu_node("n", ["t4"] * 2)
    fill(world, 1)
    without_first = manifests.slice("n", ["t4"] * 2)
    del without_first["spec"]["devices"][0]
    world.apply(without_first)
    world.claiming("p")
    assert "p" in world.settle().bound()


def test_a_gang_with_one_claim_finds_the_node_that_takes_it_all():
    world = two_queues(nodesortpolicy={"type": "binpacking"})
    world.gpu_node("small", ["t4"], cpu=3)
    world.gpu_node("wide", ["t4"], cpu=8)
    world.pod("other", 1, node_name="small")
    world.apply(manifests.claim("ours"))
    members = gang(world, "g", 3, claim="ours")
    assert world.settle().bound("g") == dict.fromkeys(members, "wide")


def test_a_reservation_saves_up_devices_for_a_large_pod():
    world = two_queues()
    world.gpu_node("n", ["t4"] * 2)
    world.apply(manifests.template("two", option(2)))
    fill(world, 2)
    world.claiming("large", template="two")
    world.run(40).claiming("small")
    world.delete("guest0")
    assert set(world.run(5).bound()) == {"guest1"}
    world.delete("guest1")
    assert set(world.run(5).bound()) == {"large"}


def test_a_hold_outlasts_a_slow_pre_bind():
    world = two_queues(explains=False)
    world.gpu_node("n", ["t4"])
    world.provisioning.add(world.claiming("slow"))
    world.settle().claiming("next", "b")
    assert world.run(590).record("slow").has_hold
    world.provisioning.clear()
    assert list(world.settle().bound()) == ["slow"]


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("hard", [False, True])
def test_a_gang_that_gives_up_leaves_no_device_allocated(hard, restarts):
    world = two_queues()
    world.gpu_node("n", ["t4"] * 2)
    world.apply(manifests.claim("first"), manifests.claim("second"))
    for name in ("first", "second"):
        world.claiming(name, app="g", claim=name, gang=gang_of(4 if hard else 900, hard, w=(2, 1)), group="w")
    world.refuse("no licence", "second")
    assert list(world.run(1).allocated()) == ["first"]
    if restarts:
        world.intercept = lambda instruction: isinstance(instruction, do.Deallocate)
        world.run(2.5).restart()
        world.intercept = lambda _: False
    assert (world.run(25).allocated(), world.bound()) == ({}, {})


def test_without_the_right_to_deallocate_a_gang_plans_around_its_devices():
    world = two_queues()
    world.intercept = lambda instruction: isinstance(instruction, do.Deallocate)
    for node in "mn":
        world.gpu_node(node, ["t4"])
    first, second = gang(world, "g", 2)
    world.refuse("no licence", second)
    ((device,),) = world.run(10).allocated().values()
    world.mend(second)
    assert f"/{world.run(60).bound()[first]}/" in device


@pytest.mark.parametrize("controller_delay", [0, 2])
def test_a_queue_takes_back_just_the_devices_that_suit(controller_delay):
    world = two_queues(guaranteed=2)
    world.gpu_node("n", ["t4", "h100", "h100", "t4"])
    world.apply(manifests.template("large", option(1, model_is("h100"))))
    fill(world, 4)
    world.controller_delay = controller_delay
    owners = [world.claiming(f"owner{index}", template="large") for index in range(3)]
    assert list(world.run(60).bound("owner")) == owners[:2]
    assert sorted(world.evicted) == ["guest1", "guest2"]


def test_a_shared_claim_is_freed_by_all_of_its_pods_or_not_at_all():
    world = two_queues(guaranteed=1)
    world.gpu_node("n", ["t4"])
    world.apply(manifests.claim("theirs"))
    sharers = [world.claiming(f"s{index}", "b", claim="theirs") for index in range(2)]
    world.settle().claiming("in-no-queue", "", claim="theirs")
    world.settle().claiming("owner")
    assert world.run(30).evicted == []
    world.delete("in-no-queue")
    assert (list(world.run(30).bound()), sorted(world.evicted)) == (["owner"], sharers)


def test_no_pod_is_evicted_for_quota_that_its_sharer_would_keep():
    leaves = queue("a", guaranteed={GPUS: 1}, properties=SOON), queue("b")
    world = DeviceWorld(queue("p", *leaves, max={GPUS: 2}))
    world.gpu_node("n", ["t4"] * 4)
    world.apply(manifests.claim("theirs"))
    world.claiming("alone", "p.b")
    for index in range(2):
        world.settle().claiming(f"s{index}", "p.b", claim="theirs")
    world.settle().claiming("owner", "p.a")
    assert ("owner" in world.run(30).bound(), world.evicted) == (True, ["alone"])


@pytest.mark.parametrize(
    ("wanted", "doubt"),
    [
        (option(1, 'url("http://t4").getHost() == "t4"'), "a function that it lacks"),
        (option(1, '[1].all(a, [2].all(b, "t4" != ""))'), "costly to evaluate"),
        (option(tolerations=[{"operator": "Exists"}]), "tolerations of device taints"),
    ],
)
def test_a_claim_that_cannot_be_judged_is_charged_takes_free_room_and_evicts_nobody(wanted, doubt):
    world = two_queues(guaranteed=1)
    world.gpu_node("n", ["t4"], cpu=1)
    world.apply(manifests.template("odd", wanted))
    fill(world, 1)
    world.claiming("p", template="odd")
    assert world.run(30).evicted == []
    assert doubt in world.events("p", "PreemptionSkipped")[-1]
    world.delete("guest0")
    assert (list(world.run(5).bound()), world.devices_used("a")) == (["p"], 1)


def test_nobody_is_evicted_for_a_claim_that_is_not_made():
    world = two_queues(guaranteed=1)
    world.gpu_node("n", ["t4"])
    fill(world, 1)
    world.controller_delay = 60
    world.claiming("p", gated=True)
    world.controller_delay = 0
    assert world.run(50).evicted == []
    assert "a device claim that has not been made yet" in world.events("p", "PreemptionSkipped")[-1]
    assert (list(world.run(60).bound()), world.evicted) == (["p"], ["guest0"])


def test_a_faulty_selector_is_named_and_evicts_nobody():
    world = two_queues(guaranteed=1)
    for index in range(5):
        world.gpu_node(f"n{index}", ["t4"] * 2)
    world.apply(manifests.template("typo", option(1, f'device.attributes["{GPU}"].modle == "x"')))
    fill(world, 9)
    world.claiming("p", template="typo")
    refusal = world.run(30).why("p")
    assert isinstance(refusal, NoRoom)
    assert 'its device selector fails with no such key: "modle"' in describe(refusal)
    assert (world.evicted, world.engine.state.reservations.all) == ([], {})


def test_claims_that_fail_on_node_after_node_are_soon_left_to_the_scheduler(monkeypatch):
    monkeypatch.setattr(filters, "MAX_EFFORT_IN_VAIN", 500)
    world = two_queues()
    world.scheduler_runs = False
    for index in range(30):
        world.gpu_node(f"n{index}", ["t4"] * 4)
    world.apply(manifests.template("never", option(3), **SAME_NUMA))
    record = world.record(world.claiming("p", template="never"))
    assert world.settle().engine.state.nodes.devices.doubt(record.facts)
    assert record.has_hold


def test_a_node_shows_the_devices_of_a_shared_claim_as_used():
    world = two_queues()
    world.gpu_node("n", ["t4"] * 4)
    world.apply(manifests.claim("ours", option(2)))
    for name, claim in [("own", ""), ("first", "ours"), ("second", "ours")]:
        world.claiming(name, claim=claim)
    view = world.settle().engine.view
    assert (view.used_on("n")[GPUS], view.free_on("n")[GPUS]) == (3, 1)


def test_a_gang_finds_the_rack_that_has_the_devices_that_suit():
    world = two_queues(topology=["rack"])
    for index, model in enumerate(["h100", "t4", "t4", "h100", "h100", "h100"]):
        world.node(f"n{index}", labels={"rack": f"r{index // 2}"}).apply(
            manifests.slice(f"n{index}", [model])
        )
    world.apply(manifests.template("large", option(1, model_is("h100"))))
    gang(world, "g", 2, template="large", topology=TopologyRequest("rack"))
    assert set(world.settle().bound().values()) == {"n4", "n5"}


def test_a_gang_takes_devices_back_for_all_its_members_or_for_none():
    world = two_queues(guaranteed=4)
    world.gpu_node("m", ["t4", "h100"])
    world.gpu_node("n", ["h100", "t4"])
    world.apply(manifests.template("large", option(1, model_is("h100"))))
    fill(world, 4)
    too_many = gang(world, "x", 3, template="large")
    assert world.run(30).evicted == []
    world.delete(*too_many)
    members = gang(world, "y", 2, template="large")
    assert (list(world.run(30).bound("y")), len(world.evicted)) == (members, 2)


def test_placeholders_keep_the_devices_of_members_that_an_owner_makes_later():
    world = two_queues()
    world.gpu_node("n", ["t4"] * 2)
    pod = {"spec": {"containers": [{}], "resourceClaims": from_template("one")}}
    templates = {"size": 3, "workerTemplate": pod}
    metadata = {"uid": "set", "namespace": "default", "name": "set"}
    spec = {"startupPolicy": "LeaderReady", "leaderWorkerTemplate": templates}
    owner = world.put(decode_leader_worker_set({"metadata": metadata, "spec": spec}))
    world.pod("leader", 1, "a", ref=GangRef(owner.kind, "set", "0/", size=3, asked=True), owner=owner.uid)
    world.run(5).claiming("other", "b")
    assert (list(world.run(5).bound()), world.devices_used("a")) == (["leader"], 2)


def test_an_extended_resource_is_had_from_a_plugin_when_claims_have_all_devices():
    world = two_queues()
    world.apply(manifests.device_class(extendedResourceName="example.com/gpu"))
    for index in range(4):
        world.gpu_node(f"n{index}", ["t4"])
    world.node("both", 2, resources={"example.com/gpu": 1}).apply(manifests.slice("both", ["t4"]))
    fill(world, 5)
    world.scheduler_runs = False
    pods = world.pods_of("p", 2, 1, "a", resources={"example.com/gpu": 1})
    assert [world.settle().record(pod).node for pod in pods] == ["both", ""]
    assert "4 the devices that suit it are in use" in describe(world.why("p1"))
