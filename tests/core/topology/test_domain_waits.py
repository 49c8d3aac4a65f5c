"""A gang that waits for a domain: its reservation, backfill, its start estimate and its victims."""

import pytest

from app.core.views.waiting.estimates import expected_start
from app.model.estimates import NoEstimate
from app.model.wording import describe
from tests.core.gangs.gang_world import pods_of
from tests.core.scenes import due, finish, leaf, timed
from tests.core.topology.racks import IN_RACK, RACK, busy, job, racks, reserved_racks, spread
from tests.core.world import START


def ending(world, **seconds):
    for node, after in seconds.items():
        timed(world, node, 8, after, "b", node_name=node)


def estimate(world, name):
    return finish(expected_start(world.engine.state, world.record(name)))


def test_it_reserves_the_rack_that_is_free_soonest_and_short_pods_backfill():
    world = racks([3, 3, 3], explains=False)
    ending(world, r0n0=900, r1n0=100, r1n1=200, r2n0=50, r2n1=60, r2n2=700)
    job(world, 3, IN_RACK)
    assert (reserved_racks(world.run(5)), due(world, "job0")) == (
        {"r1": 3},
        pytest.approx(START + 200, abs=2),
    )
    busy(world, "r0n1", "r0n2")
    timed(world, "long", 8, 500, "a")
    timed(world, "short", 8, 100, "a")
    assert (world.run(1).bound().get("long"), world.bound()["short"]) == (None, "r1n2")
    assert spread(world.run(197)) == {"r1": 3}


def test_the_soonest_rack_is_found_among_many_that_are_closer():
    world = racks([2] * 30, explains=False)
    ending(world, **{f"r{rack}n0": 900 for rack in range(29)}, r29n0=100, r29n1=100)
    job(world, 2, IN_RACK)
    assert reserved_racks(world.run(5)) == {"r29": 2}


def test_without_run_times_it_drains_the_closest_rack_that_can_drain():
    world = racks([3, 3, 3], explains=False)
    busy(world, "r0n0", leaf="")  # in no queue
    busy(world, "r1n0", "r1n1", "r1n2", "r2n0", "r2n1")
    job(world, 3, IN_RACK)
    assert reserved_racks(world.run(5)) == {"r2": 3}
    world.delete("r2n0")
    world.pods_of("small", 60, 1, "a")
    world.run(1).delete("r2n1")
    assert spread(world.run(1)) == {"r2": 3}


def test_two_gangs_reserve_two_racks_and_a_third_is_told_of_them():
    world = racks([2, 2, 2, 2], explains=False, queues=[leaf(name) for name in "abc"])
    ending(world, r0n0=100, r1n0=200, r2n0=900, r3n0=900)
    job(world, 2, IN_RACK)
    world.run(1)
    job(world, 2, IN_RACK, "next", leaf="c", run_time=1000.0)
    for name in ("job0", "job1"):
        world.change(name, run_time=1000.0)
    world.run(10)
    assert {*reserved_racks(world), *reserved_racks(world, "next")} == {"r0", "r1"}


def test_a_reservation_moves_when_its_rack_is_relabelled():
    world = racks([2, 2], explains=False)
    busy(world, "r0n0", "r1n0", "r1n1")
    job(world, 2, IN_RACK)
    assert reserved_racks(world.run(5)) == {"r0": 2}
    world.node("r0n1", 8, labels={RACK: "other"})
    assert reserved_racks(world.run(1)) == {"r1": 2}


def test_the_explanation_tells_of_a_rack_that_is_reserved():
    world = racks([3], explains=False)
    busy(world, "r0n0")
    job(world, 3, IN_RACK)
    job(world.run(5), 2, IN_RACK, "next")
    assert "reservations for other pods keep it out of 1" in describe(world.run(1).why("next0"))


def test_estimates_wait_for_a_whole_rack():
    world = racks([2, 2], explains=False)
    ending(world, r0n0=100, r0n1=400, r1n0=100, r1n1=300)
    job(world, 2, IN_RACK, run_time=1000.0)
    job(world, 2, IN_RACK, "next")
    job(world, 3, IN_RACK, "huge")
    world.run(5)
    assert [estimate(world, name).at - START for name in ("job0", "next0")] == pytest.approx(
        [300, 400], abs=2
    )
    assert estimate(world, "huge0").unknown is NoEstimate.NEVER_FITS


def owed(*blocks):
    return racks(*blocks, queues=[leaf("a", guaranteed=64), leaf("b"), leaf("safe", guaranteed=800)])


def test_it_preempts_in_the_rack_with_the_fewest_victims():
    world = owed([2, 2, 2])
    busy(world, "r0n0", "r0n1", "r2n0", "r2n1")
    world.pods_of("many", 3, 1, "b", node_name="r1n0")
    world.pod("more", 1, "b", node_name="r0n0")
    job(world, 2, IN_RACK)
    assert (spread(world.run(10)), sorted(world.evicted)) == ({"r2": 2}, ["r2n0", "r2n1"])


def test_the_cheapest_rack_is_found_among_many_in_several_slices():
    world = owed([4] * 90)
    for rack in range(90):
        busy(world, f"r{rack}n0", priority=-1 if rack == 88 else 0)
    job(world, 4, IN_RACK)
    assert (spread(world.run(10)), world.evicted) == ({"r88": 4}, ["r88n0"])


def test_nobody_is_evicted_unless_one_rack_can_be_cleared():
    world = owed([2, 2])
    busy(world, "r0n0", "r1n0", leaf="safe")
    busy(world, "r0n1", "r1n1")
    job(world, 2, IN_RACK)
    assert not (world.run(60).evicted or world.bound("job"))


def test_a_replacement_preempts_only_in_its_gangs_rack():
    world = owed([2, 3])
    facts = job(world, 2, IN_RACK)
    node = world.run(1).bound()["job1"]
    world.delete("job1")
    world.pods_of("many", 2, 1, "b", node_name=node)
    pods_of(world, facts, 1, "job-again", cpu=8, app="job", topology=IN_RACK)
    assert (spread(world.run(10)), sorted(world.evicted)) == ({"r0": 2}, ["many0", "many1"])


def test_by_priority_it_evicts_in_one_rack_whatever_the_scheduler_proposes():
    world = racks([2, 2])
    busy(world, "r0n0", "r0n1", "r1n0")
    busy(world, "r1n1", priority=100)
    job(world, 2, IN_RACK, priority=10)
    world.run(1).engine.preempt(world.pods["job0"], {"r1n0": [world.pods["r1n0"].uid]}, world.now)
    assert (spread(world.run(5)), sorted(world.evicted)) == ({"r0": 2}, ["r0n0", "r0n1"])


def test_freed_room_retries_a_gang_only_if_some_rack_comes_closer():
    world = racks([3, 3, 3], explains=False)
    busy(world, "r0n0", "r0n1", "r1n0", "r1n1", "r1n2", "r2n0", "r2n1", "r2n2")
    job(world, 3, IN_RACK)
    tries = world.run(1).engine.state.tries
    world.delete("r1n0")
    assert world.settle().engine.state.tries == tries
    world.delete("r1n1")
    assert "rack r1 has 2 of 3" in describe(world.settle().why("job0"))
    world.delete("r1n2")
    assert spread(world.settle()) == {"r1": 3}


def test_it_does_not_drain_a_rack_in_which_a_service_would_stay():
    world = racks([2, 2], explains=False)
    busy(world, "r0n0", endless=True)
    busy(world, "r1n0", "r1n1")
    job(world, 2, IN_RACK)
    assert reserved_racks(world.run(5)) == {"r1": 2}
