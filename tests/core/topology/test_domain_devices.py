"""Racks whose devices are claimed through DRA. A node has one."""

from app.model.wording import describe
from tests.core.devices.device_world import DeviceWorld, manifests
from tests.core.gangs.gang_world import owner, ref_of
from tests.core.topology.racks import IN_RACK, RACK, reserved_racks, spread
from tests.core.world import queue
from tests.e2e.harness.devices import model_is, option


def test_a_gang_waits_for_the_one_rack_that_its_selector_suits():
    world = DeviceWorld(queue("a"), queue("b"), topology=[RACK], explains=False)
    world.apply(manifests.template("h100", option(selector=model_is("h100"))))
    for rack in range(20):
        for name in (f"r{rack}n0", f"r{rack}n1"):
            world.node(name, labels={RACK: f"r{rack}"})
            world.apply(manifests.slice(name, ["h100" if rack == 19 else "t4"]))
    world.claiming("other", "b", template="h100")
    job = owner(world.run(1), "job", 2)
    for name in ("job0", "job1"):
        world.claiming(name, "a", "job", template="h100", ref=ref_of(job), owner=job.uid, topology=IN_RACK)
    assert "rack r19 has 1 of 2" in describe(world.run(5).why("job0"))
    assert reserved_racks(world) == {"r19": 2}
    world.delete("other")
    assert spread(world.run(5)) == {"r19": 2}
