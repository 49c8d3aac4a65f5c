import pytest

from app.model.cluster import ServiceFacts
from app.model.constraints import Constraints, Spread
from tests.core.world import World, queue, selecting

OWN_SPREAD = Constraints(spread=(Spread("kubernetes.io/hostname", 5, selecting(app="web")),))
LABELS = {"app": "web", "tier": "front"}


def nodes_passed(services=(), policy="fair", **facts):
    world = World(queue("q"), nodesortpolicy={"type": policy}).node("a").node("b")
    world.scheduler_runs = False
    for service in services:
        world.put(service)
    world.pod("p", 1, "q", labels=LABELS, **facts)
    return len(world.settle().engine.filter(world.pods["p"], ["a", "b"], world.now).passed)


def service(namespace="default", **selector):
    return ServiceFacts(namespace, "s", selector)


@pytest.mark.parametrize(
    ("given", "spreads"),
    [
        ({}, False),
        ({"replica": True}, True),
        ({"replica": True, "policy": "binpacking"}, False),
        ({"replica": True, "constraints": OWN_SPREAD}, False),
        ({"services": [service(tier="front")]}, True),
        ({"services": [service(**LABELS)]}, True),
        ({"services": [service(**LABELS)], "policy": "binpacking"}, False),
        ({"services": [service(app="web", tier="back")]}, False),
        ({"services": [service("other", app="web")]}, False),
        ({"services": [service()]}, False),
        ({"services": [service(app="web"), service(app="db")]}, False),
        ({"services": [service(app="db"), service(app="web")]}, True),
    ],
)
def test_the_scheduler_chooses_the_node_of_a_pod_that_it_spreads(given, spreads):
    assert nodes_passed(**given) == (2 if spreads else 1)


def test_a_deleted_service_selects_nothing():
    world = World(queue("q"))
    world.engine.gone(world.put(service(app="web")), world.now)
    assert not world.engine.state.nodes.spreads_by_default(world.pods[world.pod("p", labels=LABELS)])
