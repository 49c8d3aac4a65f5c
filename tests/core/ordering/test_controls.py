"""Decayed usage, weights, queue states and the priority annotation."""

import os
import random

import pytest

from app.core.records.queues import meters
from app.model import instructions as do
from app.model import names
from app.model.memory import Closing, Memory
from app.model.pod import Submission, User
from app.model.refusals import NoRoom, OverQuota, QueueClosed, QueuePaused
from tests.core.scenes import finish
from tests.core.world import World, gang_of, queue

SEEDS = range(int(os.environ.get("USHER_SEEDS", "15")))
HOUR = 3600
REMEMBERS = {"properties": {"fairshare.halflife": "1h"}}
ANN, BOB = User("ann", ("ann",)), User("bob", ("bob",))
DYNAMIC = [{"name": "provided", "create": True}]


def in_state(name, state, *children, **fields):
    return queue(name, *children, properties={"queue.state": state}, **fields)


def world_of(*queues, **fields):
    return World(*queues, explains=False, **fields).node("n")


def run_alone(world, leaf, seconds, **fields):
    world.pod("earlier", 4, leaf, **fields)
    assert world.run(seconds).bound() == {"earlier": "n"}
    world.delete("earlier")
    return world


def winner(world, *leaves):
    for leaf in leaves:
        world.pod(leaf, 4, leaf)
    [name] = world.settle().bound()
    return name


def reasons(world, name):
    return finish(world.engine.view.place_in_line(world.record(name))).reasons


@pytest.mark.parametrize(("root", "first"), [({}, "a"), (REMEMBERS, "b")])
def test_who_had_the_cluster_all_night_is_last_in_the_morning(root, first):
    world = run_alone(world_of(queue("a"), queue("b"), root=root), "a", 8 * HOUR).run(600)
    assert winner(world, "a", "b") == first


def test_usage_halves_in_a_half_life_with_no_timer():
    world = run_alone(world_of(queue("a"), root=REMEMBERS), "a", HOUR).run(HOUR)
    assert world.engine.next_deadline() is None
    assert world.engine.view.past_share(world.queue("a")) == pytest.approx(0.25)


@pytest.mark.parametrize(("idle", "first"), [(0, "b"), (4 * HOUR, "a")])
def test_a_long_use_long_ago_counts_for_less_than_a_short_one_now(idle, first):
    world = run_alone(world_of(queue("a"), queue("b"), root=REMEMBERS), "a", 5 * HOUR).run(idle)
    assert winner(run_alone(world, "b", 600), "a", "b") == first


def test_a_dynamic_queue_is_remembered_after_it_has_gone():
    world = world_of(queue("users", parent=True), root=REMEMBERS, placementrules=DYNAMIC)
    run_alone(world, "users.a", HOUR).run(600)
    assert not world.queue("users").children
    assert winner(world, "users.a", "users.b") == "users.b"


def test_meters_that_nothing_uses_are_bounded(monkeypatch):
    monkeypatch.setattr(meters, "MAX_IDLE_METERS", 10)
    now = [0.0]
    kept = meters.UsageMeters(lambda: now[0], lambda: {first})
    first = kept.of("root.first", "", HOUR)
    for number in range(3000):
        kept.of("root.a", f"user-{number}", HOUR).count({"cpu": 1}, 1)
        now[0] += 1
    assert len(kept.all) < 1100
    assert kept.of("root.first", "", HOUR) is first


def test_another_process_goes_on_from_what_was_saved():
    world = run_alone(world_of(queue("a"), queue("b"), root=REMEMBERS), "a", HOUR)
    memory = finish(world.engine.view.memory())
    world.run(HOUR).restart()
    world.engine.recall(memory, world.now)
    assert winner(world, "a", "b") == "b"
    assert world.engine.view.past_share(world.queue("a")) == pytest.approx(0.25)
    assert reasons(world, "a") == []  # b has nothing waiting
    world.pod("more", 4, "b")
    assert reasons(world.settle(), "a") == [
        "Fair order puts queue root.b before queue root.a: its recent share (half-life 1h) is 0% against 25%."
    ]


@pytest.mark.parametrize("root", [{}, REMEMBERS])
def test_a_weight_divides_the_share_and_is_not_inherited(root):
    heavy = queue("heavy", queue("x"), properties={"fairshare.weight": 3})
    world = World(queue("light"), heavy, root=root).node("n", cpu=40)
    world.pods_of("l", 40, 1, "light")
    world.pods_of("h", 40, 1, "heavy.x")
    world.settle()
    assert (world.used("light"), world.used("heavy"), world.queue("heavy.x").weight) == (10, 30, 1)


def fair_leaf(**fields):
    return queue("a", properties={"application.sort.policy": "fair", "fairshare.halflife": "1h"}, **fields)


def test_users_are_ordered_by_their_past_and_still_held_to_their_limits():
    limits = [{"limit": "bob", "users": ["bob"], "maxresources": {"cpu": 3}}]
    world = run_alone(world_of(fair_leaf(limits=limits)), "a", HOUR, user=ANN)
    world.pods_of("ann", 4, 1, "a", user=ANN)
    world.pods_of("bob", 4, 1, "a", user=BOB)
    assert sorted(world.settle().bound()) == ["ann0", "bob0", "bob1", "bob2"]
    assert isinstance(world.why("bob3"), OverQuota)
    assert "user bob before user ann" in reasons(world, "ann1")[0]


def test_many_applications_gain_a_user_nothing():
    world = world_of(fair_leaf())
    world.pods_of("ann", 6, 1, "a", user=ANN)
    world.pods_of("bob", 6, 1, "a", "one", user=BOB)
    assert (len(world.settle().bound("ann")), len(world.bound("bob"))) == (2, 2)


def test_the_expected_start_knows_that_turns_will_change():
    world = run_alone(world_of(queue("a"), queue("b"), root=REMEMBERS), "a", HOUR)
    world.pods_of("b", 5, 4, "b", run_time=1500)
    world.settle().pod("late", 4, "a", run_time=1500)
    expected = finish(world.settle().engine.view.expected_start(world.record("late"))).at
    while "late" not in world.bound():
        world.run(1500).delete(*world.bound())
        world.settle()
    assert world.now == expected
    assert "b4" in world.pods


@pytest.mark.parametrize("seed", SEEDS)
def test_the_neutral_values_leave_the_order_as_it_is(seed):
    def play(properties):
        rng, bound = random.Random(seed), []
        leaves = [
            queue("a"),
            queue("b", guaranteed=2),
            queue("c", properties={"application.sort.policy": "fair"}),
        ]
        world = world_of(*leaves, root={"properties": properties})
        world.on_bind = lambda pod: bound.append((pod.name, world.now))
        for step in range(12):
            world.pod(f"p{step}", rng.randint(1, 3), rng.choice("abc"), user=rng.choice([ANN, BOB]))
            if running := sorted(world.run(rng.choice([0, 40])).bound()):
                world.delete(*rng.sample(running, rng.randint(0, 1)))
        return bound

    neutral = {"fairshare.halflife": "0", "queue.state": "open", "priority.annotation": "enabled"}
    assert play({}) == play(neutral) != []


# States


def test_a_paused_queue_starts_nothing_keeps_what_runs_and_goes_on_when_opened():
    world = world_of(queue("org", queue("a")), queue("default"))
    world.pod("runs", 1, "org.a", "app")
    world.settle().reload(in_state("org", "paused", queue("a")), queue("default"))
    world.pod("waits", 1, "org.a", "app")
    world.run(60).restart()
    assert (list(world.settle().bound()), world.why("waits")) == (["runs"], QueuePaused("root.org"))
    assert world.engine.would_wait(world.pods["waits"]._replace(uid="new"), world.now)
    world.reload(queue("org", queue("a")))
    assert len(world.settle().bound()) == 2


def test_states_reach_dynamic_and_removed_queues_and_a_child_may_differ():
    world = world_of(in_state("gone", "paused"), placementrules=DYNAMIC)
    world.pod("runs", 1, "gone", "app", node_name="n")
    world.settle().reload(
        in_state("ops", "open"), root={"properties": {"queue.state": "paused"}}, placementrules=DYNAMIC
    )
    for name, app in (("ops", "o"), ("new", "n"), ("gone", "app")):
        world.pod(name, 1, name, app)
    assert sorted(world.settle().bound()) == ["ops", "runs"]
    assert world.why("new") == world.why("gone") == QueuePaused("root")
    world.reload(queue("ops"), placementrules=DYNAMIC)
    assert len(world.settle().bound()) == 4


@pytest.mark.parametrize(("template", "starts"), [({}, False), ({"application.runtime.max": "3h"}, True)])
def test_a_dynamic_queue_has_its_parents_max_run_time_unless_its_template_sets_one(template, starts):
    limited = {"properties": {"application.runtime.max": "1h"}}
    users = queue("users", parent=True, childtemplate={"properties": template})
    world = world_of(users, root=limited, placementrules=DYNAMIC)
    world.pod("long", 1, "users.team.ann", run_time=2 * HOUR)
    assert bool(world.settle().bound()) == starts


def test_a_pause_gives_up_reservations_and_evicts_nobody():
    world = world_of(queue("a", guaranteed=4), queue("b"))
    world.pod("runs", 2, "b")
    world.settle().pod("large", 4, "a")
    world.run(5).pod("small", 2, "b")
    assert isinstance(world.settle().why("small"), NoRoom)
    world.reload(in_state("a", "paused", guaranteed=4), queue("b"))
    assert (sorted(world.run(300).bound()), world.evicted) == (["runs", "small"], [])
    assert world.engine.preempt(world.pods["large"], {"n": [world.pods["runs"].uid]}, world.now) == {}


@pytest.mark.parametrize("restarts", [False, True])
def test_a_hard_gang_does_not_time_out_while_paused(restarts):
    world = world_of(queue("a"), queue("b"))
    world.pod("runs", 4, "b")
    world.settle().pod("driver", 1, "a", gang=gang_of(100, hard=True, all=(2, 1)), group="all")
    assert world.run(50).pods["driver"].gang.deadline
    world.reload(in_state("a", "paused"), queue("b"))
    assert (world.run(500).why("driver"), world.placeholders()) == (QueuePaused("root.a"), [])
    if restarts:
        world.restart()
    world.reload(queue("a"), queue("b"))
    assert not world.run(90).failed
    assert "driver" in world.run(20).failed


def closed_with_work():
    world = world_of(queue("a", max=1), queue("default"))
    world.pod("runs", 1, "a", "old")
    world.pod("waits", 1, "a")
    world.run(5).reload(in_state("a", "closed", max=1), queue("default"))
    world.run(5).pod("next", 1, "a", "old")
    world.pod("new", 1, "a")
    world.pod("gang", 1, "a", gang=gang_of(all=(1, 1), rest=(1, 0)), group="all")
    return world.run(5)


@pytest.mark.parametrize("restarts", [False, True])
def test_a_closed_queue_finishes_its_applications_and_refuses_new_ones(restarts):
    world, ran = closed_with_work(), []
    if restarts:
        memory = finish(world.engine.view.memory())
        world.restart()
        world.engine.recall(memory, world.now)
    while running := list(world.run(5).bound()):
        ran += running
        world.delete(*running)
    assert sorted(ran) == ["next", "runs", "waits"]
    assert (world.why("new"), world.why("gang"), world.created) == (*[QueueClosed("root.a")] * 2, [])
    world.reload(queue("a"))
    assert sorted(world.run(5).bound()) == ["gang", "new"]


def test_with_its_closing_time_lost_a_queue_keeps_only_what_has_started():
    world = closed_with_work()
    world.restart()
    assert (type(world.settle().why("next")), type(world.why("waits"))) == (OverQuota, QueueClosed)
    world.engine.recall(Memory(world.now, closings=(Closing("root.a", world.now - 10),)), world.now)
    assert (type(world.settle().why("waits")), type(world.why("new"))) == (OverQuota, QueueClosed)


def test_a_generated_id_does_not_keep_a_closed_queue_open():
    world = world_of(queue("a"))
    world.pod("old", 1, "a", submission=Submission(queue="root.a"))
    world.run(5).reload(in_state("a", "closed"))
    world.run(5).pod("new", 1, "a", submission=Submission(queue="root.a"))
    assert world.settle().why("new") == QueueClosed("root.a")


@pytest.mark.parametrize(
    ("rest", "words"), [([queue("default")], "now put it in root.default"), ([], "no other")]
)
@pytest.mark.parametrize("app_id", ["named", ""])
def test_each_waiting_pod_of_a_removed_queue_is_told(rest, words, app_id):
    world = world_of(queue("a", max=1), queue("b"), *rest)
    world.pod("runs", 1, "a")
    world.pods_of("waits", 2, 1, "a", submission=Submission(app_id, "root.a"))
    world.settle().reload(queue("b"), *rest)
    world.settle().reload(queue("b"), *rest)
    assert world.settle().events("runs", "QueueRemoved") == []
    for name in ("waits0", "waits1"):
        [message] = world.events(name, "QueueRemoved")
        assert words in message
        assert "queue.state to closed" in message


@pytest.mark.parametrize("seed", SEEDS)
def test_whatever_the_controls_do_no_pod_starts_against_them_or_is_stranded(seed):
    rng, states = random.Random(seed), dict.fromkeys("abc", "open")
    refused = set()

    def tree():
        def leaf(name):
            extra = {
                "fairshare.weight": rng.choice([1, 3]),
                "application.sort.policy": rng.choice(["fair", "fifo"]),
            }
            return queue(name, max=3, properties={"queue.state": states[name], **extra})

        shared = {"fairshare.halflife": rng.choice(["0", "1m", "1h"]), "priority.annotation": "enabled"}
        return (leaf("a"), queue("p", leaf("b"), leaf("c"))), {"properties": shared}

    def reload():
        queues, root = tree()
        world.reload(*queues, root=root)

    def check(pod):
        assert states[pod.submission.queue[-1]] != "paused"
        assert pod.name not in refused

    world = world_of()
    world.on_bind = check
    reload()
    for step in range(16):
        name, waiting = rng.choice("abc"), [pod.name for pod in world.pods.values() if not pod.node_name]
        action = rng.choice(["submit"] * 3 + ["end", "state", "annotate"])
        if action == "submit":
            leaf = name if name == "a" else f"p.{name}"
            world.pod(f"{name}{step}", rng.randint(1, 3), leaf, user=rng.choice([ANN, BOB]))
            refused.update([f"{name}{step}"] if states[name] == "closed" else ())
        elif action == "state":
            states[name] = rng.choice(["open", "paused", "closed"])
            refused = {pod for pod in refused if states[pod[0]] == "closed"}
            reload()
        elif action == "annotate" and waiting:
            world.change(rng.choice(waiting), leaf_priority=rng.randint(-2, 2))
        else:
            world.delete(*list(world.bound())[:1])
        world.run(rng.choice([2, 40]))
    states, refused = dict.fromkeys("abc", "open"), set()
    reload()
    while world.settle().pods:
        assert world.bound()
        world.delete(*world.bound())


# The priority annotation

ENABLED = {"priority.annotation": "enabled"}


def next_to_start(world):
    world.settle().delete(*world.bound())
    return sorted(world.settle().bound())


@pytest.mark.parametrize("policy", ["fifo", "fair"])
def test_the_annotation_reorders_a_leaf_and_may_change_while_the_pod_waits(policy):
    world = world_of(queue("a", properties={**ENABLED, "application.sort.policy": policy}))
    world.pods_of("p", 4, 4, "a")
    world.run(60).change("p3", leaf_priority=5)
    world.change("p1", leaf_priority=-1)
    assert reasons(world.run(60), "p2") == [
        f"Its annotation {names.PRIORITY} counts as 0. Above 5, it would be first in root.a."
    ]
    assert (world.evicted, [next_to_start(world) for _ in range(3)]) == ([], [["p3"], ["p2"], ["p1"]])


def test_it_takes_over_the_reservation_of_an_older_pod():
    world = world_of(queue("a", properties=ENABLED))
    world.pods_of("runs", 4, 1, "a")
    world.pod("older", 3, "a")
    world.run(60).pod("urgent", 4, "a", leaf_priority=1)
    for name in list(world.run(5).bound()):
        world.delete(name)
        world.run(5)
    assert list(world.bound()) == ["urgent"]


def test_one_annotated_member_moves_its_gang():
    world = world_of(queue("a", properties=ENABLED))
    world.pods_of("p", 2, 4, "a")
    world.pods_of("g", 2, 2, "a", "gang", gang=gang_of(all=(2, 2)), group="all")
    world.run(60).change("g1", leaf_priority=1)
    assert next_to_start(world) == ["g0", "g1"]


def test_it_lifts_no_queue_and_passes_no_priority_class():
    world = world_of(queue("a"), queue("b"), root={"properties": ENABLED})
    world.pod("runs", 4, "a")
    world.settle().pod("annotated", 4, "b", leaf_priority=1000)
    world.pod("plain", 4, "a")
    assert next_to_start(world) == ["plain"]
    world.pod("classed", 4, "b", priority=1, may_preempt=False)
    assert next_to_start(world) == ["classed"]


def test_where_it_is_not_enabled_or_no_number_the_pod_is_told():
    world = world_of(queue("a"))
    world.pods_of("p", 3, 4, "a")
    world.settle().change("p2", leaf_priority=5)
    world.pod("typo", 4, "a", leaf_priority_fault="'high' is not a whole number")
    assert next_to_start(world) == ["p1"]
    told = [each for each in world.log if isinstance(each, do.Announce) and each.reason == "PriorityIgnored"]
    assert [(each.pod.name, each.message.rpartition(" ")[2]) for each in told] == [
        ("p2", "enabled"),
        ("typo", "number"),
    ]
