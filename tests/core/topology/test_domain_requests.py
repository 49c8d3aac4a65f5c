"""Gangs whose pods do not all ask for their topology."""

import json

import pytest

from app.kube.decode.gang import decode_gang
from app.kube.decode.owners import decode_leader_worker_set
from app.model import instructions as do
from app.model import names
from app.model.wording import describe
from tests.core.gangs.gang_world import owner, pods_of, ref_of
from tests.core.topology.racks import IN_BLOCK, IN_RACK, NEAR_RACK, RACK, busy, job, racks, spread


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("others", [None, NEAR_RACK])
@pytest.mark.parametrize("lost", ["job-asks0", "job-other1"])
def test_a_replacement_keeps_to_the_rack_whichever_member_was_lost(lost, others, restart):
    world = racks([3, 4])
    facts = owner(world, "job", 3)
    pods_of(world, facts, 2, "job-other", cpu=8, topology=others)
    pods_of(world, facts, 1, "job-asks", cpu=8, topology=IN_RACK)
    node = world.run(1).bound()[lost]
    world.delete(lost)
    busy(world, node)
    pods_of(world, facts, 1, "job-again", cpu=8, topology=others)
    if restart:
        world.restart()
    assert spread(world.run(5)) == {"r0": 2}
    assert "it must join its gang in rack r0" in describe(world.why("job-again0"))
    world.delete(node)
    assert spread(world.run(1)) == {"r0": 3}


def test_a_request_outlasts_every_first_member():
    world = racks([2, 3])
    facts = job(world, 2, IN_RACK)
    for index in range(2):
        world.run(1).delete(f"job{index}")
        pods_of(world, facts, 1, f"job-{index}-", cpu=8, app="job")
    world.run(1).restart()
    pods_of(world, facts, 1, "job-more", cpu=8, app="job")
    assert spread(world.run(5)) == {"r0": 2}


def test_pods_that_all_ask_alike_get_no_further_annotation():
    world = racks([2])
    job(world, 2, IN_RACK)
    assert [each.gang_topology for each in world.run(1).log if isinstance(each, do.Bind)] == [None, None]


def test_a_gang_is_free_once_the_one_pod_that_asked_has_gone_before_the_start():
    world = racks([1, 1], [1])
    facts = owner(world, "job", 4)
    pods_of(world, facts, 3, cpu=8, ref=ref_of(facts, size=3))
    pods_of(world, facts, 1, "elastic", cpu=8, ref=ref_of(facts, size=3), topology=IN_BLOCK)
    assert not world.run(5).bound()
    world.delete("elastic0")
    assert len(world.run(1).bound()) == 3


def leader_worker_set(world, request):
    template = {
        "metadata": {"annotations": {names.REQUIRED_TOPOLOGY: request}},
        "spec": {"containers": [{"resources": {"requests": {"cpu": "8"}}}]},
    }
    spec = {"startupPolicy": "LeaderReady", "leaderWorkerTemplate": {"size": 3, "workerTemplate": template}}
    metadata = {"uid": "job", "namespace": "default", "name": "job"}
    return world.put(decode_leader_worker_set({"metadata": metadata, "spec": spec}))


def by_template(world):
    facts = leader_worker_set(world, RACK)
    pods_of(world, facts, 1, cpu=8)
    yield
    pods_of(world, facts, 2, "job-late", cpu=8, ref=ref_of(facts, role="worker"), topology=IN_RACK)


def by_task_group(world):
    group = {"name": "driver", "minMember": 1, "minResource": {"cpu": 8}}
    workers = {**group, "name": "w", "minMember": 2, "annotations": {names.REQUIRED_TOPOLOGY: RACK}}
    spec = decode_gang(json.dumps([group, workers]), "", "default", [])
    world.pod("job0", 8, "a", "job", gang=spec, group="driver")
    yield
    world.pods_of("job-late", 2, 8, "a", "job", group="w", topology=IN_RACK)


@pytest.mark.parametrize("submit", [by_template, by_task_group])
def test_what_later_members_will_ask_for_binds_the_gang_from_the_start(submit):
    world = racks([2, 2, 3])
    busy(world, "r2n0")
    steps = submit(world)
    next(steps)
    assert not world.run(5).bound("job")
    world.delete("r2n0")
    assert spread(world.run(5)) == {"r2": 1}
    next(steps, None)
    assert (spread(world.run(5)), world.placeholders()) == ({"r2": 3}, [])


def test_mending_a_templates_level_frees_the_gang():
    world = racks([3])
    pods_of(world, leader_worker_set(world, "rack"), 1, cpu=8)
    assert not world.run(5).bound()
    leader_worker_set(world, RACK)
    assert spread(world.run(5)) == {"r0": 1}
