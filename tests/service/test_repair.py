from dataclasses import replace

import pytest

from app.config.loading import default_configuration
from app.core.books import totals
from app.kube.watch import WatchHealth
from app.service import repair
from app.service.driver import Driver
from app.service.repair import LastingDrift, Repairer
from app.web.api.status import Status
from tests.core.world import World, cores, queue

pytestmark = pytest.mark.anyio


def unseen(name, **facts):
    return lambda world: world.pods.update({name: world.pods[name]._replace(**facts)})


def missed_arrival(world):
    world.pods["new"] = world.pods["waiting"]._replace(uid="new#9", name="new", gated=True)


def lost_from_its_lane(world):
    totals.leave_lane(world.engine.state, world.record("waiting").ask)


def beyond_repair(world):
    world.engine.state.books.unbound[world.record("running")] = None


# What goes unnoticed, and the cores that the queue then uses and waits for.
DRIFTS = {
    "deleted": (lambda world: world.pods.pop("running"), 2, 0),
    "finished": (unseen("running", finished=True), 2, 0),
    "resized": (unseen("running", request=cores(2, pods=1)), 2, 2),
    "bound": (unseen("waiting", node_name="n"), 3, 0),
    "arrived": (missed_arrival, 1, 4),
    "lost": (lost_from_its_lane, 1, 2),
    "total": (lambda world: world.queue("q").used.add(cores(1)), 1, 2),
    "node gone": (lambda world: world.nodes.pop("spare"), 1, 2),
    "node cordoned": (
        lambda world: world.nodes.update(n=replace(world.nodes["n"], unschedulable=True)),
        1,
        2,
    ),
}


@pytest.fixture
def world():
    world = World(queue("q", max=2)).node("n").node("spare")
    world.pod("running", 1, "q", node_name="n")
    world.pod("waiting", 2, "q")
    return world.run(1)


@pytest.fixture
def status(world):
    return Status(world.engine, default_configuration())


def repairer_of(world, status):
    pods = {pod.uid: pod for pod in world.pods.values()}
    driver = Driver(status, world.calls.append, world.calls.append)
    return Repairer(status, driver, pods, lambda: list(world.nodes.values()))


@pytest.mark.parametrize("drift", DRIFTS)
async def test_drift_is_counted_and_repaired(world, status, monkeypatch, drift):
    monkeypatch.setattr(repair, "_SETTLE_SECONDS", 0)
    mishap, used, pending = DRIFTS[drift]
    mishap(world)
    repairer = repairer_of(world, status)
    await repairer.check()
    assert status.drift_count == len(status.last_audit.drift) == 1
    await repairer.check()
    assert status.drift_count == 1
    world.scheduler_runs = False
    assert (world.settle().used("q"), world.queue("q").pending.get("cpu", 0) / 1000) == (used, pending)
    assert world.engine.state.nodes.by_name == world.nodes


async def test_a_passing_difference_is_no_drift(world, status):
    del world.pods["running"]
    await repairer_of(world, status).check()
    assert (status.drift_count, world.used("q")) == (0, 1)


async def test_a_stale_view_is_no_evidence(world, status, monkeypatch):
    monkeypatch.setattr(repair, "_SETTLE_SECONDS", 0)
    status.watches = [WatchHealth("pods")]
    del world.pods["running"]
    await repairer_of(world, status).check()
    assert (status.drift_count, world.used("q")) == (0, 1)


async def test_what_cannot_be_repaired_ends_the_task(world, status):
    repairer = repairer_of(world, status)
    await repairer.check()
    beyond_repair(world)
    await repairer.check()
    with pytest.raises(LastingDrift, match="pod default/running is wrongly listed as unbound"):
        await repairer.check()


async def test_what_a_restart_did_not_mend_causes_no_further_restart(world, status):
    beyond_repair(world)
    repairer = repairer_of(world, status)
    for _ in range(3):
        await repairer.check()
    assert status.drift_count == 3
