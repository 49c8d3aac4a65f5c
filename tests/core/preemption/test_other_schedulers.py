import pytest

from app.core.preemption.other_schedulers import FIRST_PAUSE, PATIENCE
from app.model.constraints import Constraints, NodeRules
from app.model.pod import FailedAttempt
from app.model.refusals import RoomContested, RoomTaken
from tests.core.scenes import DELAY, SecondScheduler, leaf, running
from tests.core.world import World, gang_of, queue, selecting

OTHER = SecondScheduler.NAME
REFUSED = FailedAttempt(0, by_usher=False)
ON_N1 = Constraints(NodeRules(selecting(**{"kubernetes.io/hostname": "n1"})))


def full(*queues):
    world = World(*(queues or [leaf("a", 2)]), leaf("b"))
    for node in ("n1", "n2"):
        running(world.node(node, 6), f"b-{node}-", 6, 1, "b", node)
    return world.settle(), SecondScheduler(world)


def compete(other, count=12, cpu=1, prefix="other"):
    for index in range(count):
        other.submit(f"{prefix}{index}", cpu)


@pytest.mark.parametrize("restarts", [False, True])
def test_nothing_is_evicted_for_room_that_a_pending_pod_would_take(restarts):
    world, other = full()
    compete(other)
    if restarts:
        world.restart()
    claimants = world.pods_of("a", 6, 2, "a")
    assert not world.run(PATIENCE).evicted
    assert {world.why(name) for name in claimants} == {RoomContested("default/other0", OTHER, "n1")}

    world.delete(*other.pending)
    assert (len(world.run(20).evicted), list(world.bound("a"))) == (2, ["a0"])


def test_one_loss_settles_it_for_pods_like_the_taker():
    world, other = full()
    compete(other)
    world.pods_of("a", 6, 2, "a")
    assert len(world.run(6 * PATIENCE).evicted) in (1, 2)
    assert isinstance(world.why("a5"), RoomContested)


@pytest.mark.parametrize(
    "facts",
    [
        {"cpu": 3, "failed_attempt": REFUSED},
        {"cpu": 1},
        {"cpu": 1, "failed_attempt": REFUSED, "claims": ("missing",)},
        {"cpu": 1, "failed_attempt": REFUSED, "constraints": ON_N1},
        {"cpu": 0, "failed_attempt": REFUSED},
    ],
    ids=["too large", "its scheduler is down", "no claim", "keeps to another node", "has room already"],
)
def test_a_pod_that_would_not_take_the_room_stops_nothing(facts):
    world, _ = full()
    world.unschedulable.add("pending")
    world.pod("pending", scheduler_name=OTHER, **facts)
    world._active.pop("pending")
    world.pod("a", 2, "a")
    assert (len(world.run(DELAY + 1).evicted), list(world.bound("a"))) == (2, ["a"])


def test_a_victim_that_frees_enough_for_both_is_evicted():
    world = World(leaf("a", 2), leaf("b")).node("n", 4)
    running(world, "b", 1, 4, "b")
    compete(SecondScheduler(world), count=2)
    world.pod("a", 2, "a")
    assert sorted(world.run(DELAY + 1).bound()) == ["a", "other0", "other1"]


def test_a_pod_that_its_scheduler_never_binds_delays_a_guarantee_only_so_long():
    world, other = full(leaf("a", 4))
    world.unschedulable.add("other0")
    compete(other, count=1)
    world.pods_of("a", 2, 2, "a")
    assert len(world.run(PATIENCE + DELAY + 20).bound("a")) == 2


@pytest.mark.parametrize("grace", [0, 10])
@pytest.mark.parametrize(
    "member", [{}, {"app": "g", "gang": gang_of(w=(2, 1)), "group": "w"}], ids=["pod", "gang"]
)
def test_after_a_loss_the_whole_queue_backs_off_and_says_who_took_the_room(member, grace):
    delay = {"preemption.delay": "5s"}
    world, other = full(queue("org", queue("x"), queue("y"), guaranteed=2, properties=delay))
    world.grace = grace
    evict = world.evict
    world.evict = lambda name: (other.pending or world.bound("other") or compete(other, 1), evict(name))
    claimants = world.pods_of("x", 2, 1 if member else 2, "org.x", **member)
    claimants += world.run(1).pods_of("y", 2, 2, "org.y")
    victims = len(world.run(FIRST_PAUSE).evicted)
    assert victims in (1, 2)
    for name in claimants:
        assert world.why(name) == RoomTaken("default/other0", OTHER, world.bound()["other0"], "root.org", 60)
    assert "took the room" in world.events("y1", "RoomTaken")[0]
    assert world.run(60).used("org") == 2


def test_losses_that_cannot_be_foreseen_grow_rare():
    world = World(leaf("a", 1), leaf("b")).node("n", 40)
    running(world, "b", 40, 1, "b")
    other, evict = SecondScheduler(world), world.evict
    world.evict = lambda name: (compete(other, 1, prefix=f"after-{name}-"), evict(name))
    world.pods_of("a", 6, 1, "a")
    assert len(world.run(1000).evicted) == 5  # after pauses of 1, 2, 4 and 8 minutes


def test_preemption_by_priority_is_vetoed_until_the_competitor_has_gone():
    world, other = full()
    compete(other, count=1)
    world.pod("urgent", 1, "b", priority=10)
    proposals = {"n1": [world.pods["b-n1-0"].uid]}
    assert not world.settle().engine.preempt(world.pods["urgent"], proposals, world.now)
    assert isinstance(world.why("urgent"), RoomContested)
    world.delete("other0")
    assert world.run(20).pods["urgent"].woken
    assert list(world.engine.preempt(world.pods["urgent"], proposals, world.now)) == ["n1"]
