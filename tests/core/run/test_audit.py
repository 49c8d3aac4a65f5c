import pytest

from app.core.engine import StateDrift
from tests.core.world import World, cores, queue

DRIFTS = {
    "queue": lambda world: world.queue("q").used.add(cores(1)),
    "root": lambda world: world.queue("").pending.add(cores(1)),
    "user": lambda world: world.app("p").accounts[0].used.add(cores(1)),
    "application": lambda world: world.app("p").used.subtract(cores(1)),
    "count": lambda world: setattr(world.queue("q"), "running", 7),
    "node": lambda world: world.engine.state.nodes.unseat(world.pods["p"], "n"),
}


@pytest.mark.parametrize("drift", DRIFTS)
def test_drift_is_found_and_repaired(drift):
    world = World(queue("q", max=2, limits=[{"users": ["*"], "maxresources": {"cpu": 2}}])).node("n", 2)
    world.pod("p", 1, "q")
    DRIFTS[drift](world.settle())
    with pytest.raises(StateDrift):
        world.engine.validate_state()
    assert any(list(world.engine.audit(repair=True)))
    world.pods_of("new", 2, 1, "q")
    assert list(world.settle().bound()) == ["p", "new0"]
