import pytest

from app.core.engine import StateDrift
from tests.core.world import World, cores, queue


def books(world):
    return world.engine.state.books


def user(world):
    return world.app("p").accounts[0]


DRIFTS = {
    "queue": lambda world: world.queue("q").used.add(cores(1)),
    "root": lambda world: world.queue("").pending.add(cores(1)),
    "user": lambda world: user(world).used.add(cores(1)),
    "application": lambda world: world.app("p").used.subtract(cores(1)),
    "count": lambda world: setattr(world.queue("q"), "running", 7),
    "node": lambda world: world.engine.state.nodes.unseat(world.pods["p"], "n"),
    "leaving": lambda world: world.queue("q").leaving.add(cores(1)),
    "promised": lambda world: world.app("p").promised.add(cores(1)),
    "exposed": lambda world: world.queue("q").exposed.clear(),
    "root's exposed": lambda world: world.queue("").exposed.add(cores(1)),
    "user's exposed": lambda world: user(world).exposed.add(cores(1)),
    "exposed applications": lambda world: world.queue("q").exposed_apps.clear(),
    "user's exposed applications": lambda world: user(world).exposed_apps.change(world.app("p"), 1),
    "application's priorities": lambda world: world.app("large").priorities.change(9, 1),
    "leaf's priorities": lambda world: world.queue("q").count_priority(9, 1),
    "root's priorities": lambda world: world.queue("").count_priority(5, -1),
    "shown priority": lambda world: setattr(world.queue("q"), "priority", 9),
    "namespaces": lambda world: world.queue("q").app_namespaces.clear(),
    "has run": lambda world: setattr(world.app("p"), "has_run", False),
    "counted": lambda world: setattr(world.app("large"), "counted", True),
    "application's doubts": lambda world: setattr(world.app("p"), "pods_in_doubt", 1),
    "queue's doubts": lambda world: setattr(world.queue("q"), "pods_in_doubt", 1),
    "endless": lambda world: world.queue("q").endless.add(cores(1)),
    "application's endless": lambda world: world.app("p").endless.add(cores(1)),
    "an end too many": lambda world: user(world).ends.put(world.record("p"), (1.0,)),
    "an end too few": lambda world: setattr(world.record("p"), "ends_at", 1.0),
    "priorities on nodes": lambda world: books(world).priorities_on_nodes.change(9, 1),
    "holds": lambda world: books(world).held_on.change("n", 1),
    "holds on no node": lambda world: books(world).held_on.change("gone", 1),
    "missing from its node": lambda world: books(world).on_node.discard("n", world.record("p")),
    "on another node": lambda world: books(world).on_node.add("other", world.record("p")),
    "listed as leaving": lambda world: books(world).leaving.setdefault(world.record("p")),
}


def busy():
    world = World(queue("q", max=2, limits=[{"users": ["*"], "maxresources": {"cpu": 2}}])).node("n", 2)
    world.pod("p", 1, "q")
    world.pod("large", 3, "q", priority=5)
    world.pod("gated", 3, "q", gated=True)
    return world.settle()


@pytest.mark.parametrize("drift", DRIFTS)
def test_drift_is_found_and_repaired_in_one_pass(drift):
    world = busy()
    DRIFTS[drift](world)
    for _ in range(2):  # looking repairs nothing
        with pytest.raises(StateDrift):
            world.engine.validate_state()
    assert any(list(world.engine.audit(repair=True)))
    world.engine.validate_state()
    world.delete("large", "gated")
    world.pods_of("new", 2, 1, "q")
    assert list(world.settle().bound()) == ["p", "new0"]


@pytest.mark.parametrize("other", ["a", "z"])
@pytest.mark.parametrize("stays", [True, False])
@pytest.mark.parametrize("ends_first", [True, False])
def test_a_seat_on_another_node_is_taken_back(other, stays, ends_first):
    world = busy().node(other, 0).settle()
    nodes, facts = world.engine.state.nodes, world.record("p").facts
    if not (stays or ends_first):
        nodes.unseat(facts, "n")
    nodes.seat(facts, other)
    if ends_first:
        world.engine.pod_gone(facts.uid, world.now)
    assert any(list(world.engine.audit(repair=True)))
    world.engine.validate_state()
    assert not nodes.seated(other)


def test_a_pod_that_has_gone_is_taken_off_every_list():
    world = busy()
    record = world.record("p")
    world.delete("p")
    books(world).leaving[record] = None
    books(world).on_node.add("n", record)
    assert any(list(world.engine.audit(repair=True)))
    assert not (books(world.settle()).leaving or books(world).on_node)
