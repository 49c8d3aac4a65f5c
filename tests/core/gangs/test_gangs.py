"""A gang up to its start: all or nothing, placeholders, the clock, and giving up."""

import random
from collections import Counter
from dataclasses import replace

import pytest

from app.core.records.application import AppState
from app.model import instructions as do
from app.model import refusals
from app.model.constraints import Constraints, HostPort, PodTerm
from app.model.gang import GangFault
from app.model.storage import ClaimFacts
from tests.core.gangs.gang_world import SPARK, a_world, driver, members, refuse_creations, reports
from tests.core.world import START, World, gang_of, queue, selecting

APART = Constraints(
    anti_affinity=(PodTerm("kubernetes.io/hostname", selecting(kind="w"), frozenset({"default"})),)
)
STYLES = pytest.mark.parametrize("hard", [False, True], ids=["soft", "hard"])


# All or nothing


@pytest.mark.parametrize(
    ("cpu", "limit", "expected"),
    [
        pytest.param(5, 5, 4, id="fits-exactly"),
        pytest.param(4, None, 0, id="one-short-of-room"),
        pytest.param(8, 4, 0, id="one-short-of-quota"),
    ],
)
def test_members_that_come_together_start_whole_or_not_at_all(cpu, limit, expected):
    world = a_world(cpu, max=limit)
    world.pod("other", 1, "a")
    world.settle()
    members(world, 4)
    assert len(world.run(5).bound("job")) == expected
    assert world.used("a") == 1 + expected
    world.delete("other")
    assert len(world.run(2).bound("job")) == 4
    assert not world.created


def test_a_gang_that_starts_at_once_costs_no_write_but_its_bindings():
    world = a_world(4)
    members(world, 4)
    assert Counter(type(i) for i in world.run(5).log) == {do.Bind: 4, do.AnswerBind: 4, do.Announce: 1}


def test_members_that_trickle_in_need_no_placeholder():
    world = a_world(4)
    for index in range(4):
        assert not world.bound()
        world.pod(f"w{index}", 1, "a", "job", gang=gang_of(w=(4, 1)), group="w")
        world.run(0.9)
    assert (len(world.bound()), world.created) == (4, [])


def test_pods_past_min_member_or_in_no_group_wait_for_the_gang_and_are_then_ordinary():
    world = a_world(4)
    world.pod("other", 3, "a")
    world.settle()
    members(world, 3, gang_of(w=(2, 1)))
    world.pod("job-helper", 1, "a", "job")
    world.pod("job-stray", 1, "a", "job", group="unknown")
    assert not world.run(5).bound("job")
    world.delete("other")
    assert world.run(2).bound().keys() == {"job0", "job1", "job2", "job-helper"}


@pytest.mark.parametrize("rules", [APART, Constraints(host_ports=(HostPort(80),))], ids=["apart", "ports"])
def test_members_are_placed_with_each_other_in_view(rules):
    world = a_world(8, 8)
    members(world, 3, labels={"kind": "w"}, constraints=rules)
    assert not world.run(5).bound()
    assert sorted(world.node("n2", 8).run(2).bound().values()) == ["n0", "n1", "n2"]


def test_like_members_trade_nodes_when_the_scheduler_offers_only_some():
    world = a_world(1, 1, 1, 1)
    feasible = world.feasible
    world.feasible = lambda pod: feasible(pod)[-1:]
    members(world, 4)
    assert len(world.settle().bound()) == 4
    assert not [i for i in world.log if isinstance(i, do.Wake)]


@pytest.mark.parametrize("seed", range(5))
def test_shuffled_gangs_five_times_the_cluster_each_start_whole(seed):
    dice, world = random.Random(seed), a_world(4, 4)
    sizes = {f"g{index}": size for index, size in enumerate([3, 5, 4, 6, 2, 8, 5, 7])}
    arrivals = [(app, index) for app, size in sizes.items() for index in range(size)]
    dice.shuffle(arrivals)
    for app, index in arrivals:
        world.pod(f"{app}-{index}", 1, "a", app, gang=gang_of(w=(sizes[app], 1)), group="w")
        world.run(dice.choice([0, 0, 0.4]))
    while sizes:
        running = Counter(name.partition("-")[0] for name in world.run(3).bound())
        assert running and all(number == sizes.pop(app) for app, number in running.items())
        world.delete(*world.bound())
    assert not world.run(1).pods


def test_a_member_that_the_scheduler_refuses_binds_nobody_and_blocks_nobody():
    world = a_world(4)
    world.unschedulable.add("job2")
    members(world, 4)
    world.settle().pod("other", 4, "a")
    assert world.run(6).bound().keys() == {"other"}
    assert "room held for default/job2 was given up" in reports(world, "job0")[-1]
    world.unschedulable.clear()
    world.delete("other")
    assert len(world.run(10).bound()) == 4


def test_a_missing_claim_holds_nothing_until_it_is_made():
    world = a_world(4)
    spec = gang_of(w=(3, 1))
    members(world, 2, spec)
    world.pod("late", 1, "a", "job", gang=spec, group="w", claims=("data",))
    assert world.run(5).used("a") == 0
    assert "claim data is missing" in reports(world, "job0")[-1]
    world.put(ClaimFacts("default", "data"))
    assert len(world.run(1).bound()) == 3


def slow_volume(world):
    spec = gang_of(30, hard=True, w=(3, 1))
    world.put(ClaimFacts("default", "data"))
    world.provisioning.add("slow")
    members(world, 2, spec)
    world.pod("slow", 1, "a", "job", gang=spec, group="w", claims=("data",))


@pytest.mark.parametrize("seconds", [19, 20.5, 60, 590])
def test_a_slow_volume_only_delays_its_gang(seconds):
    world = a_world(3)
    slow_volume(world)
    world.settle().pod("other", 1, "a")
    assert not world.run(seconds).bound()
    assert reports(world, "job0") == [
        "reserving: all 3 members have room; the scheduler has yet to accept slow"
    ]
    world.provisioning.clear()
    assert world.run(1).bound().keys() == {"job0", "job1", "slow"}


def test_a_member_refused_after_it_reached_bind_stops_the_start():
    world = a_world(3)
    slow_volume(world)
    world.run(10).unschedulable.add("job1")
    world.run(11.5).provisioning.clear()
    assert not world.run(10).bound()


def test_a_gang_starts_although_its_bind_calls_are_never_all_open_at_once():
    world = a_world(3)
    slow_volume(world)
    world.run(20.5).provisioning = {"job0"}  # the scheduler is slow to bring this one back
    assert world.run(2).bound().keys() == {"job1", "slow"}
    world.pod("other", 1, "a", priority=10)
    world.run(2).provisioning.clear()
    assert world.run(1).bound().keys() == {"job0", "job1", "slow"}


def test_one_failed_bind_at_the_start_costs_the_member_only_a_retry():
    world, failures = a_world(3), []

    def fail_once(instruction):
        if isinstance(instruction, do.Bind) and instruction.pod.name == "job1" and not failures:
            failures.append(world.engine.bind_failed(instruction.pod.uid, "denied", world.now))
            return True
        return False

    world.intercept = fail_once
    members(world, 3)
    world.pod("other", 1, "a")
    assert world.run(2).bound().keys() == {"job0", "job1", "job2"}
    assert failures


def test_one_placeholders_failed_bind_does_not_cost_the_others_their_room():
    world, failures = a_world(4), []

    def fail_the_last(instruction):
        others_are_bound = sum(bool(pod.node_name) for pod in world.placeholders()) == 2
        if isinstance(instruction, do.Bind) and others_are_bound and not failures:
            failures.append(world.engine.bind_failed(instruction.pod.uid, "too busy", world.now))
            return True
        return False

    world.intercept = fail_the_last
    driver(world)
    assert (world.run(3).bound(), len(world.created), len(failures)) == ({"driver": "n0"}, 3, 1)


def test_a_started_member_keeps_its_room_while_the_scheduler_is_slow_to_return():
    world = a_world(3)

    def fail_and_stall(instruction):
        if isinstance(instruction, do.Bind) and instruction.pod.name == "job1" and world.now == START:
            world.scheduler_runs = False
            world.engine.bind_failed(instruction.pod.uid, "too busy", world.now)
            return True
        return False

    world.intercept = fail_and_stall
    members(world, 3)
    world.pod("other", 1, "a")
    assert world.run(60).record("job1").ask.lapses == 0
    world.scheduler_runs = True
    assert world.run(2).bound().keys() == {"job0", "job1", "job2"}


def test_the_scheduler_gets_longer_to_take_up_a_large_gang():
    world = a_world(100)
    world.scheduler_runs = False
    members(world, 100)
    assert world.run(8).used("a") == 100
    assert world.run(2).used("a") == 0


@pytest.mark.parametrize("stage", ["waiting", "at-bind"])
def test_a_member_relabelled_out_of_its_group_leaves_its_place_to_a_placeholder(stage):
    world = a_world(2 if stage == "waiting" else 4)
    slow_volume(world)
    world.run(3).change("job1", gang=world.pods["job1"].gang._replace(group=""))
    world.node("n0", 3).provisioning.clear()
    assert world.run(5).bound().keys() == {"job0", "slow"}
    assert [pod.node_name for pod in world.placeholders()] == ["n0"]


@pytest.mark.parametrize("key", ["kind", "unread"])
def test_a_relabelled_member_keeps_its_place(key):
    world = a_world(1)
    members(world, 3, gang_of(w=(2, 1)), constraints=APART)
    world.run(3).change("job0", labels={key: "x"})
    assert world.node("n0", 2).run(2).bound().keys() == {"job0", "job1"}


# Placeholders


def test_a_lone_driver_is_bound_after_its_placeholders():
    world, order = a_world(4), []
    world.on_bind = lambda pod: order.append(pod.gang.placeholder)
    driver(world)
    assert not world.run(0.9).created
    assert world.app("job").state is AppState.RESERVING
    world.run(0.2)
    assert order == [True, True, True, False]
    assert (world.used("a"), world.app("job").state) == (4, AppState.RUNNING)


def test_placeholders_are_made_only_for_members_that_are_missing():
    world = a_world(1)
    driver(world)
    world.pod("w0", 1, "a", "job", group="w")
    assert len(world.run(2).placeholders()) == 2
    world.pod("w1", 1, "a", "job", group="w")
    assert len(world.run(2).placeholders()) == 1
    assert len(world.created) == 2


def test_a_gang_that_waits_for_quota_makes_no_placeholder_and_never_times_out():
    world = a_world(8, max=4)
    world.pod("other", 1, "a")
    world.settle()
    driver(world, gang_of(10, hard=True, **SPARK))
    assert not world.run(100).created
    assert reports(world) == [
        "reserving: 0 of 4 gang members have room; "
        "queue root.a is at its max: cpu 1 of 4 in use, 4 more needed"
    ]
    world.delete("other")
    assert world.run(1).bound() == {"driver": "n0"}


def test_reports_that_come_in_quick_succession_are_delayed_and_not_lost():
    world = a_world(1)
    driver(world)
    world.run(1.5).node("n1", 1).run(0.2).node("n2", 1).run(10)
    assert [report.partition(";")[0] for report in reports(world)] == [
        "reserving: 1 of 4 gang members have room",
        "reserving: 3 of 4 gang members have room",
    ]
    assert "insufficient cpu" in reports(world)[-1]


def test_a_waiting_placeholder_that_is_deleted_is_made_again():
    world = a_world(1)
    driver(world)
    world.delete(world.run(2).created[0])
    assert (len(world.run(1).placeholders()), len(world.created)) == (3, 4)


def test_a_placeholder_that_failed_is_removed_and_made_again_under_another_name():
    world = a_world(1)
    driver(world)
    world.change(failed := world.run(2).created[0], finished=True)
    assert len(world.run(1).placeholders()) == 3
    assert failed not in world.pods


@pytest.mark.parametrize("loss", ["deleted", "node-lost"])
@pytest.mark.parametrize("has_spare_node", [True, False])
def test_a_bound_placeholder_lost_before_the_start_is_made_again(loss, has_spare_node):
    world, withheld = a_world(1, 1, 1, 1), []

    def withhold_one(instruction):
        if isinstance(instruction, do.Bind) and not withheld:
            withheld.append(instruction)
            return True
        return False

    world.intercept = withhold_one
    driver(world)
    lost = next(pod for pod in world.run(2).placeholders() if pod.node_name)
    if has_spare_node:
        world.node("spare", 1)
    if loss == "deleted":
        world.node(lost.node_name, 1, unschedulable=True).delete(lost.name)
    else:
        world.remove_node(lost.node_name)
    world.settle().carry_out(withheld[0])
    placeholders = world.run(5).placeholders()
    assert len(placeholders) == 3
    assert lost.uid not in {pod.uid for pod in placeholders}
    assert (world.used("a"), len(world.bound())) == ((4, 1) if has_spare_node else (0, 0))


@pytest.mark.parametrize("size", [6, 3], ids=["waiting", "bound"])
def test_placeholders_go_with_their_application(size):
    world = a_world(2, 2)
    driver(world, gang_of(600, driver=(1, 1), w=(size, 1)))
    app = world.run(2).app("job")
    world.delete("driver")
    world.pod("w", 2, "a")
    assert world.settle().pods.keys() == world.bound().keys() == {"w"}
    assert (world.used("a"), world.queue("a").pending) == (2, {})
    assert (len(world.run(31).created), app.state) == (size, AppState.COMPLETED)


@pytest.mark.parametrize("app_id", ["Spark_PI.v2", "___", "é" * 80, "x" * 27 + "-y"])
def test_placeholder_names_are_dns_labels(app_id):
    world = a_world(4)
    world.pod("driver", 1, "a", app_id, gang=gang_of(**{"Big_Group.": (2, 1)}))
    for name in world.run(2).created:
        assert name.isascii() and name.replace("-", "").isalnum() and name.islower() and len(name) <= 63
    assert len(world.created) == 2


# Giving up


@STYLES
def test_a_gang_whose_placeholders_cannot_be_made_gives_up_after_a_few_tries(hard):
    world = a_world(4)
    refusals_made = refuse_creations(world, allowed=1)
    driver(world, gang_of(hard=hard, **SPARK))
    assert not world.run(4).bound()
    assert not world.run(1).placeholders()
    assert max(refusals_made.values()) == 4
    assert "a placeholder could not be created: exceeded quota" in reports(world)[-1]
    expected = ({}, {"driver": "PlaceholderCreateFailed"}) if hard else ({"driver": "n0"}, {})
    assert (world.bound(), world.failed) == expected


@pytest.mark.parametrize(("seconds", "stale"), [(3, False), (40, True)], ids=["briefly", "api-server-away"])
def test_a_passing_failure_to_create_is_overcome(seconds, stale):
    world = a_world(4)
    refuse_creations(world)
    driver(world, gang_of(hard=True, **SPARK))
    world.engine.set_stale(stale, world.now)
    world.run(seconds).intercept = lambda instruction: False
    world.engine.set_stale(False, world.now)
    assert world.run(2).bound() == {"driver": "n0"}


@STYLES
def test_nine_cores_in_a_queue_of_twelve(hard):
    """Waiting for quota is free. The clock starts once only room is missing, and no part is ever kept."""
    world = a_world(8, max=12)
    world.pod("other", 6, "a")
    world.settle()
    driver(world, gang_of(60, hard, driver=(1, 1), w=(4, 2)))
    assert (world.run(10).used("a"), world.created) == (6, [])
    world.delete("other")
    assert (world.run(59.9).used("a"), len(world.placeholders()), world.failed) == (0, 4, {})
    assert not world.run(0.2).placeholders()
    assert "within 60 s (4 of 5 gang members have room" in reports(world)[-1]
    expected = ({}, {"driver": "ResourceReservationTimeout"}) if hard else ({"driver": "n0"}, {})
    assert (world.bound(), world.failed) == expected


def test_a_soft_gang_that_timed_out_is_not_tried_again():
    world = a_world(2)
    members(world, 4, gang_of(10, w=(4, 1)))
    world.delete(*world.run(11).bound())
    world.restart()
    assert (world.run(2).bound().keys(), world.created) == ({"job2", "job3"}, [])


def test_a_hard_gang_fails_every_waiting_pod_and_its_successor_starts_afresh():
    world = a_world(2)
    members(world, 3, gang_of(10, hard=True, w=(3, 1)))
    world.pod("helper", 1, "a", "job")
    app = world.run(1).app("job")
    assert world.run(10).failed.keys() == {"job0", "job1", "job2", "helper"}
    assert app.state is AppState.FAILED
    members(world, 3, gang_of(10, hard=True, w=(3, 1)))
    assert len(world.run(9).node("n1", 1).run(1).bound()) == 3


def test_a_gang_with_a_refused_member_times_out():
    world = a_world(4)
    world.unschedulable.add("job1")
    members(world, 2, gang_of(30, w=(2, 1)))
    assert not world.run(29).bound()
    assert world.run(7).bound().keys() == {"job0"}


@pytest.mark.parametrize(
    ("first_size", "first_leaf", "deadline"),
    [
        pytest.param(4, "a", 110, id="waits-behind-an-earlier-gang"),
        pytest.param(4, "b", 10, id="not-behind-one-in-another-leaf"),
        pytest.param(5, "a", 10, id="not-behind-one-that-could-never-fit"),
    ],
)
def test_the_clock_starts_at_the_head_of_the_line(first_size, first_leaf, deadline):
    world = World(queue("a"), queue("b")).node("n0", 4)
    world.pod("other", 4, "a")
    world.settle().pods_of(
        "first", first_size, 1, first_leaf, "first", gang=gang_of(100, True, w=(first_size, 1)), group="w"
    )
    members(world, 2, gang_of(10, hard=True, w=(2, 1)))
    assert "job0" not in world.run(deadline - 0.1).failed
    assert "job0" in world.run(0.2).failed
    assert world.now == pytest.approx(START + deadline + 0.1)


def test_a_gang_larger_than_it_declared_does_not_stop_the_clock_of_the_next():
    world = a_world(8, max=6)
    world.pod("outsider", 8, node_name="n0")
    world.pods_of("first", 4, 2, "a", "first", gang=gang_of(w=(4, 1)), group="w")
    members(world, 2, gang_of(10, hard=True, w=(2, 1)))
    assert world.run(11).failed.keys() == {"job0", "job1"}
    assert reports(world, "first0")[0].startswith("refused: the gang of 4 needs cpu 8")


# Bad input


@pytest.mark.parametrize(
    "tree",
    [
        pytest.param(queue("org", queue("a", max=4)), id="leaf"),
        pytest.param(queue("org", queue("a"), max=4), id="parent"),
        pytest.param(
            queue("org", queue("a"), limits=[{"users": ["*"], "maxresources": {"cpu": 4}}]), id="user"
        ),
    ],
)
def test_a_gang_that_can_never_fit_its_quota_is_refused_at_once_until_that_is_raised(tree):
    world = World(tree).node("n0", 16)
    world.pod("driver", 1, "org.a", "job", gang=gang_of(10, w=(6, 1)), group="w")
    (report,) = reports(world.settle())
    assert report.startswith("refused: the gang of 6 needs cpu 6") and "max of cpu 4. Raise the" in report
    assert world.app("job").state is AppState.REJECTED
    world.pods_of("next", 4, 1, "org.a", "next", gang=gang_of(w=(4, 1)), group="w")
    assert (len(world.run(60).bound("next")), world.bound("driver"), world.created) == (4, {}, [])
    world.reload(queue("org", queue("a")))
    assert world.run(1).bound("driver")


@pytest.mark.parametrize("past_limit", [False, True])
def test_a_faulty_annotation_is_named_and_makes_nothing(past_limit):
    world = a_world(4)
    driver(world, GangFault("the fault", past_limit))
    (event,) = world.run(5).events("driver", "TaskGroupsError")
    assert "task-groups" in event and "the fault" in event
    assert world.why("driver") == (refusals.GangRefused("the fault") if past_limit else None)
    assert (bool(world.bound()), world.created) == (not past_limit, [])


def test_the_first_pod_is_warned_of_ignored_parameters():
    world = World(queue("a")).node("n")
    spec = replace(gang_of(workers=(2, 1)), ignored="gangSchedulingStyle=hard")
    world.pods_of("p", 2, 1, "a", "job", gang=spec, group="workers")
    assert len(world.run(1).bound()) == 2
    [warning] = world.events("p0", "TaskGroupsError") + world.events("p1", "TaskGroupsError")
    assert warning.startswith("ignored 'gangSchedulingStyle=hard' in schedulingPolicyParameters")


def test_a_gang_that_grows_while_it_backs_off_costs_no_work():
    world, spec = a_world(4), gang_of(w=(2, 1))
    world.unschedulable.add("first")
    world.pod("first", 1, "a", "job", gang=spec, group="w")
    assert world.run(6).app("job").gang.joint_ask.backoff
    world.pod("larger", 2, "a", "job", gang=spec, group="w")
    assert not all(world.engine.work(world.now) for _ in range(3))


def test_placeholders_that_are_slow_to_go_hold_up_nobody():
    world = a_world(8)
    driver(world)
    world.run(2).intercept = lambda instruction: isinstance(instruction, do.DeletePlaceholder)
    world.delete("driver")
    world.pod("next", 1, "a")
    assert world.run(1).placeholders()
    assert world.bound("next")
