import pytest

from app.core.holds import grants
from app.core.records.pod import Stage
from app.model import instructions as do
from app.model.constraints import Constraints
from app.model.pod import FailedAttempt
from app.model.refusals import BackingOff, Lapse, MissingClaim, NotActing, OtherNode, PodNotFound, RoomKept
from app.model.storage import ClaimFacts
from tests.core.world import World, gang_of, queue


def held(*nodes, cpu=1, **facts):
    """A world whose scheduler is the test, with pod `p` held on the first node."""
    world = World(queue("q"))
    for node in nodes:
        world.node(node, 2)
    world.scheduler_runs = False
    world.pod("p", cpu, "q", **facts)
    assert world.settle().record("p").node == nodes[0]
    return world


def offer(world, name, *nodes):
    return world.engine.filter(world.pods[name], nodes, world.now)


def test_filter_returns_the_held_node_alone():
    assert offer(held("a", "b"), "p", "b", "a").passed == ["a"]


def test_a_hold_moves_to_an_offered_node():
    world = held("a", "b")
    assert offer(world, "p", "unknown", "b").passed == ["b"]
    assert world.settle().record("p").node == "b"


def test_a_hold_that_cannot_move_is_nominated_and_lapses_if_refused_again():
    world = held("a", "b", cpu=2)
    world.pod("other", 1, "q")
    world.settle()
    assert offer(world, "p", "b") == ([], OtherNode("a"))
    assert world.run(1).pods["p"].nominated_node == "a"
    offer(world, "p", "b")
    assert world.why("p").cause is Lapse.NODE_NOT_OFFERED


def test_soft_preferences_leave_the_choice_to_the_scheduler():
    world = held("a", "b", "full", constraints=Constraints(has_preferences=True))
    world.pod("foreign", 2, node_name="full")
    assert sorted(offer(world, "p", "a", "b", "full").passed) == ["a", "b"]
    world.engine.bind(world.pods["p"].uid, "b", world.now)
    assert world.settle().bound()["p"] == "b"


def test_a_pod_that_the_scheduler_refuses_does_not_pin_its_quota():
    world = World(queue("q", max=1)).node("n")
    world.unschedulable.add("broken")
    world.pod("broken", 1, "q")
    world.pod("sound", 1, "q")
    assert list(world.run(grants.RETRY_LIMIT).bound()) == ["sound"]
    assert world.why("broken") == BackingOff(Lapse.REFUSED, "default/broken", grants.FIRST_BACKOFF)


def test_a_repeated_refusal_is_silent_and_lapses_even_beside_a_busy_scheduler():
    world = World(queue("q"), queue("busy")).node("n", 100)
    world.unschedulable.add("broken")
    world.pod("broken", 1, "q")
    for index in range(14):
        world.run(1).pod(f"p{index}", 1, "busy")
    assert world.why("broken") == BackingOff(Lapse.IGNORED, "default/broken", 2 * grants.FIRST_BACKOFF)


def test_a_long_scheduler_queue_excuses_a_hold_up_to_the_cap():
    world = held("a")
    world.node("big", 100)
    for index in range(int(grants.HOLD_LIMIT / 4)):
        assert world.record("p").stage is Stage.HELD
        offer(world, world.pod(f"other{index}", 1, "q"), "big")
        world.run(4).delete(f"other{index}")
    assert world.why("p").cause is Lapse.EXPIRED


def test_a_filter_call_ends_the_backoff():
    world = held("a").run(grants.IDLE_LIMIT)
    assert isinstance(world.why("p"), BackingOff)
    assert offer(world, "p", "a").passed == ["a"]


@pytest.mark.parametrize(("claims", "stage"), [((), Stage.WAITING), (("data",), Stage.OFFERED)])
def test_an_offered_hold_outlasts_provisioning(claims, stage):
    world = World(queue("q")).node("n")
    world.put(ClaimFacts("default", "data"))
    world.scheduler_runs = False
    offer(world, world.pod("p", 1, "q", claims=claims), "n")
    assert world.run(grants.OFFER_LIMIT + 1).record("p").stage is stage


def test_a_missing_claim_takes_no_hold_and_its_arrival_wakes_the_pod():
    world = World(queue("q")).node("n")
    world.pod("p", 1, "q", claims=("data",))
    assert (world.settle().why("p"), world.used("q")) == (MissingClaim("data"), 0)
    world.put(ClaimFacts("default", "data"))
    assert world.settle().bound() == {"p": "n"}


@pytest.mark.parametrize("change", ["removed", "cordoned", "shrunk", "filled"])
def test_a_hold_leaves_a_node_that_can_no_longer_take_it(change):
    world = held("a", "b", cpu=2)
    {
        "removed": lambda: world.remove_node("a"),
        "cordoned": lambda: world.node("a", 2, unschedulable=True),
        "shrunk": lambda: world.node("a", 1),
        "filled": lambda: world.pod("foreign", 1, node_name="a"),
    }[change]()
    assert world.settle().record("p").node == "b"


def test_filter_takes_in_a_new_pod_and_does_not_revive_a_deleted_one():
    world = held("a")
    new = world.pods["p"]._replace(uid="ahead-of-the-watch", name="new")
    assert world.engine.filter(new, ["a"], world.now).passed == ["a"]
    world.engine.pod_gone(new.uid, world.now)
    assert world.engine.filter(new, ["a"], world.now) == ([], PodNotFound("default/new"))
    assert world.used("q") == 1


def test_bind_is_safe_to_repeat():
    world = held("a", "b")
    uid = world.pods["p"].uid
    for node in ("a", "a"):
        world.engine.bind(uid, node, world.now)
    world.settle()
    for node in ("a", "b"):
        world.engine.bind(uid, node, world.now)
    world.settle()
    assert sum(isinstance(call, do.Bind) for call in world.log) == 1
    assert [call.refusal for call in world.log if isinstance(call, do.AnswerBind)] == [
        None,
        None,
        OtherNode("a"),
    ]


@pytest.mark.parametrize(("priority", "passed"), [(0, ["b"]), (1, ["a", "b"])])
def test_a_pod_in_no_queue_takes_held_room_only_with_higher_priority(priority, passed):
    world = held("a", "b", cpu=2)
    assert offer(world, world.pod("foreign", priority=priority), "a", "b") == (passed, RoomKept())


def test_a_pod_in_no_queue_is_woken_when_the_hold_in_its_way_lapses():
    world = held("a", cpu=2)
    world.unschedulable.add("p")
    world.scheduler_runs = True
    world.pod("foreign")
    assert world.settle().bound() == {}
    assert world.run(grants.RETRY_LIMIT + 1).bound() == {"foreign": "a"}


def test_a_standby_grants_and_writes_nothing():
    world = World(queue("q")).node("n")
    world.engine.set_leading(False, world.now)
    world.pod("p", 1, "q", gated=True)
    assert offer(world.run(10), "p", "n") == ([], NotActing(standby=True))
    assert (world.log, world.used("q")) == ([], 0)
    world.engine.set_leading(True, world.now)
    assert world.settle().bound() == {"p": "n"}


@pytest.mark.parametrize("leaf", ["q", ""], ids=["managed", "in-no-queue"])
def test_a_refusal_from_start_up_that_the_watch_shows_late_wakes_the_pod(leaf):
    world = World(queue("q")).node("n")
    world.scheduler_runs = False
    world.pod("p", 1, leaf)
    world.settle().change("p", failed_attempt=FailedAttempt(1, by_usher=True))
    assert world.settle().pods["p"].woken


def test_a_pod_vetoed_for_quota_is_woken_to_preempt_once_it_has_quota():
    world = World(queue("q", max=1), queue("other")).node("n", 2)
    world.pod("low", 2, "other")
    world.settle().pod("high", 2, "q", priority=9)
    assert world.settle().engine.preempt(world.pods["high"], {"n": [world.pods["low"].uid]}, world.now) == {}
    assert not world.run(5).pods["high"].woken
    world.reload(queue("q"), queue("other"))
    assert world.settle().pods["high"].woken


def test_a_fault_on_one_pod_keeps_no_other_from_its_turn():
    world = World(queue("q")).node("n")
    world.pod("poison", 2, "q", constraints=Constraints(host_ports=("no port",)))
    world.pod("sound", 1, "q")
    with pytest.raises(AttributeError):
        world.settle()
    assert list(world.settle().bound()) == ["sound"]


def slow_pass(world, names, seconds_each):
    """The scheduler tries these pods one after the other, and Usher refuses each."""
    for name in names:
        assert not world.engine.filter(world.pods[name], ["n"], world.now).passed
        world.run(seconds_each)


@pytest.mark.parametrize("refused_meanwhile", [False, True])
def test_a_hold_outlasts_one_pass_through_a_backlog_and_not_two(refused_meanwhile):
    world = World(queue("q")).node("n", 1)
    world.pod("running", 1, "q")
    first, *backlog = world.pods_of("p", 31, 1, "q")
    world.run(1).scheduler_runs = False
    world.delete("running")
    world.run(0.1)
    if refused_meanwhile:
        world.change(first, failed_attempt=FailedAttempt(1, by_usher=False))
    slow_pass(world, backlog, 1)
    assert world.record(first).has_hold
    slow_pass(world, backlog[-6:], 1)
    assert not world.record(first).has_hold


def test_a_gang_whose_members_are_far_apart_in_the_schedulers_line_starts():
    world = World(queue("q")).node("n", 2)
    world.pod("running", 2, "q")
    members = world.pods_of("m", 2, 1, "q", "gang", gang=gang_of(all=(2, 1)), group="all")
    backlog = world.pods_of("p", 50, 1, "q")
    world.run(1).scheduler_runs = False
    world.delete("running")
    first = world.run(0.1).pods[members[0]]
    assert world.engine.filter(first, ["n"], world.now).passed
    world.engine.bind(first.uid, "n", world.now)
    slow_pass(world, backlog, 1)
    assert world.app("gang").gang.joint_ask.lapses == 0
    assert all(world.record(name).has_hold for name in members)


def test_old_pods_that_are_released_in_turn_are_no_backlog():
    world = World(queue("q", max=1), queue("busy", max=1)).node("n")
    world.pods_of("job", 20, 1, "busy", "job", gated=True)
    world.run(10).unschedulable.add("broken")
    world.pod("broken", 1, "q")
    world.pod("good", 1, "q")
    for _ in range(3):
        world.delete(*world.bound("job"))
        world.run(2)
    assert world.bound("good")
