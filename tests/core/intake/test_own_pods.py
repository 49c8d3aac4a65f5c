import pytest

from app.core.intake.own_pods import PATIENCE
from app.model.names import OWN_LABEL
from tests.core.world import World, queue

OWN = {"scheduler_name": "other", "namespace": "usher", "labels": dict([OWN_LABEL])}


def rolling_out(old=OWN, new=OWN, new_cpu=2):
    """A full node, on which the old pair ends while the new one and a tenant wait."""
    world = World(queue("a")).node("n", 4)
    world.pod("old", 2, node_name="n", **old)
    world.pods_of("tenant", 3, 1, "a")
    world.pod("new", new_cpu, **new)
    world.unschedulable.add("new")  # its scheduler is in a backoff
    uid = world.settle().pods["old"].uid
    world.change("old", finished=True)
    world.delete("old")
    assert world.engine.pod_drift(uid, None) == ""
    return world.settle()


def test_the_new_pair_gets_the_old_ones_room_and_tenants_the_rest():
    world = rolling_out(new_cpu=1).run(PATIENCE - 2)
    assert len(world.bound("tenant")) == 2
    world.change("new", node_name="n")
    assert len(world.run(1).bound("tenant")) == 3


def test_room_that_the_new_pair_does_not_take_goes_to_tenants():
    world = rolling_out().run(PATIENCE - 1)
    assert len(world.bound("tenant")) == 2
    assert len(world.run(2).bound("tenant")) == 3


@pytest.mark.parametrize(
    "change",
    [
        {"old": OWN | {"labels": {}}},
        {"new": OWN | {"labels": {}}},
        {"new": OWN | {"namespace": "default"}},
        {"new_cpu": 5},
    ],
)
def test_no_room_is_kept_without_a_successor_that_could_use_it(change):
    assert len(rolling_out(**change).bound("tenant")) == 3
