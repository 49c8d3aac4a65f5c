from app.core.run import pending_events
from app.model import instructions as do
from tests.core.world import World, queue


def test_a_waiting_pod_is_told_why_once_with_no_webhook_called():
    world = World(queue("q", max=2)).node("n", 2)
    world.pod("running", 2, "q")
    world.pod("waiting", 1, "q")
    assert world.run(600).events("waiting") == [
        "queue root.q is at its max: cpu 2 of 2 in use, 1 more needed"
    ]
    assert world.events("running") == []


def test_a_new_reason_is_a_new_event():
    world = World(queue("q", max=2)).node("n", 2)
    world.pod("running", 2, "q")
    world.pod("waiting", 1, "q")
    world.run(10).reload(queue("q"))
    assert world.run(10).events("waiting")[1:] == [
        "in queue root.q: 0 of 1 nodes can take cpu 1: 1 insufficient cpu (NodeResourcesFit)"
    ]


def test_nodes_that_fail_alike_are_counted_together():
    world = World(queue("q")).node("full", 4).node("small", 1)
    world.pod("filler", 4, node_name="full")
    world.pod("p", 2, "q")
    assert world.run(2).events("p")[0].endswith("take cpu 2: 2 insufficient cpu (NodeResourcesFit)")


def test_a_backlog_is_told_at_a_bounded_pace_and_a_fresh_pod_first():
    world = World(queue("q", max=1)).node("n")
    world.pods_of("p", 300, 2, "q")
    world.run(2).pod("fresh", 2, "q")
    told = [call.pod.name for call in world.run(1).log if isinstance(call, do.Announce)]
    assert "fresh" in told
    assert len(told) <= 3 / pending_events.TICK * pending_events.EVENTS_PER_TICK
    assert len({call.pod.name for call in world.run(10).log if isinstance(call, do.Announce)}) == 301


def test_pods_that_went_untold_are_forgotten():
    world = World(queue("q", max=1))
    world.scheduler_runs = False
    for second in range(20):
        pods = world.pods_of(f"p{second}-", 150, 2, "q", app="stream")
        world.run(1).delete(*pods)
    events = world.engine._pending_events
    assert len(events._untold) + len(events._round) <= 3 * 150 + pending_events.CHECKS_PER_TICK
