import pytest

from app.sandbox import build
from app.simulator.inputs.snapshots import read_snapshot
from tests.core.devices.device_world import DeviceWorld, manifests
from tests.e2e.harness.devices import GPUS, from_template, model_is, named, option
from tests.simulator.builders import queue, queues, timing, trace
from tests.simulator.test_snapshot import QUEUES, take

LIMITED = queues(queue("a", max={GPUS: 2}), queue("b"))


def pod(name, claims, path="a", arrival=0, duration=10):
    annotations = timing(arrival, duration)
    return build.pod(name, queue=f"root.{path}", app=name, annotations=annotations, resourceClaims=claims)


@pytest.mark.parametrize(("path", "seconds"), [("a", 40), ("b", 20)])
def test_a_trace_counts_devices(simulate, path, seconds):
    jobs = trace(f"0,10,root.{path},8,1,1", extra=GPUS)
    assert simulate(f"1:cpu=64,{GPUS}=4", queues=LIMITED, trace=jobs)["seconds"] == seconds


def test_claims_and_a_trace_share_the_devices_that_a_node_is_given_as_a_number(simulate):
    workload = [manifests.template("two", option(2)), pod("p", from_template("two"))]
    jobs = trace("1,10,root.b,2,1,1", extra=GPUS)
    result = simulate(f"1:cpu=64,{GPUS}=3", queues=LIMITED, workload=workload, trace=jobs)
    assert (result["seconds"], result["capacity"][GPUS]) == (20, 3)
    assert result["queues"]["root.a"]["usage"][GPUS]["mean"] == 1


def test_a_shared_claim_is_used_once_for_as_long_as_any_pod_has_it(simulate):
    sharers = [pod(f"p{i}", named("ours"), duration=time) for i, time in enumerate([5, 5, "forever"])]
    result = simulate(
        f"1:cpu=64,{GPUS}=2", queues=LIMITED, workload=[manifests.claim("ours", option(2)), *sharers]
    )
    usage = result["queues"]["root.a"]["usage"][GPUS]
    assert (usage["mean"], usage["at_end"]) == (2, 2)


def test_a_guarantee_takes_back_a_device_that_its_selector_suits(simulate):
    nodes = [build.node("h"), build.node("t"), manifests.slice("h", ["h100"]), manifests.slice("t", ["t4"])]
    workload = [manifests.device_class(), manifests.template("any")]
    workload += [
        manifests.template("large", option(1, model_is("h100"))),
        pod("own", from_template("large"), "a", 5),
    ]
    workload += [pod(f"guest{i}", from_template("any"), "b", duration=9999) for i in range(2)]
    result = simulate(nodes, queues=queues(queue("a", guaranteed={GPUS: 1}), queue("b")), workload=workload)
    assert [victim["node"] for victim in result["evictions"]] == ["h"]
    assert result["queues"]["root.a"]["completed"] == 1


def test_a_snapshot_has_the_devices_and_its_simulation_goes_on_with_them(simulate, save):
    world = DeviceWorld(*QUEUES)
    published = world.gpu_node("n", ["t4", "h100"])
    world.apply(manifests.template("large", option(1, model_is("h100"))))
    for index in range(3):
        world.claiming(f"p{index}", template="large")
    taken = take(world.settle()).content
    objects = read_snapshot(save(taken), None).objects
    assert all(facts in objects for facts in (published, world.nodes["n"], *world.claims.values()))
    result = simulate(None, snapshot=taken, duration="100")
    assert (result["seconds"], result["queues"]["root.a"]["completed"]) == (300, 3)
