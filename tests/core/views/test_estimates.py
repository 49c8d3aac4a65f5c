import pytest

from app.model.estimates import NoEstimate, StartEstimate
from tests.core.scenes import finish, quiet_world, timed
from tests.core.world import START, gang_of, queue

HOUR = 3600.0


def estimate(world, name):
    return finish(world.engine.view.expected_start(world.record(name)))


def line_of_jobs(tree, paths):
    world = quiet_world(*tree).node("n", 4).node("m", 4)
    for index, (cpu, hours) in enumerate([(4, 1), (2, 3), (4, 2), (4, 1), (1, 5), (2, 0.5), (3, 1)]):
        timed(world, f"p{index}", cpu, hours * HOUR, paths[index % len(paths)])
        world.settle()
    for index in range(2):
        timed(world, f"g{index}", 3, HOUR, paths[0], "g", gang=gang_of(99 * HOUR, w=(2, 3)), group="w")
    return world.run(5)


@pytest.mark.parametrize(
    ("tree", "paths"),
    [
        pytest.param([queue("q")], ["q"], id="one-line"),
        pytest.param([queue("q", max=6)], ["q"], id="at-a-max"),
    ],
)
def test_with_true_run_times_and_no_newcomers_each_pod_starts_when_it_was_expected(tree, paths):
    world = line_of_jobs(tree, paths)
    expected = {name: estimate(world, name).at for name in world.pods}
    started = {name: pod.started for name, pod in world.pods.items() if pod.node_name}
    world.on_bind, end_later = (
        lambda pod: (started.setdefault(pod.name, world.now), end_later(pod)),
        world.on_bind,
    )
    world.run(30 * HOUR)
    assert len(set(started.values())) > 3
    assert started == pytest.approx(expected, abs=10, rel=0)


def test_fair_order_between_queues_is_played_too():
    world = quiet_world(queue("a"), queue("b")).node("n", 2)
    timed(world, "a0", 1, HOUR, "a")
    timed(world, "a1", 1, 9 * HOUR, "a")
    timed(world.settle(), "a2", 1, HOUR, "a")
    timed(world, "b0", 1, HOUR, "b")
    assert [estimate(world.settle(), name).at for name in ("b0", "a2")] == [START + HOUR, START + 2 * HOUR]


@pytest.mark.parametrize(
    ("blocker", "waiter", "reason"),
    [
        pytest.param({}, {}, NoEstimate.NO_RUN_TIMES, id="no-run-time"),
        pytest.param({"run_time": 10}, {}, NoEstimate.NO_RUN_TIMES, id="overstayed"),
        pytest.param({"run_time": HOUR}, {"resources": {"gpu": 1}}, NoEstimate.NEVER_FITS, id="no-such-node"),
        pytest.param({"run_time": HOUR}, {"other_gates": ("x",)}, NoEstimate.NOT_IN_LINE, id="another-gate"),
    ],
)
def test_an_unknown_start_has_its_reason(blocker, waiter, reason):
    world = quiet_world(queue("q")).node("n", 1)
    world.pod("blocker", 1, "q", **blocker)
    world.settle().pod("p", 1, "q", **waiter)
    assert estimate(world.run(60), "p") == StartEstimate(None, reason)


def test_asking_changes_nothing():
    world = line_of_jobs([queue("q")], ["q"])
    tries, log = world.engine.tries, len(world.log)
    assert estimate(world, "g0").at
    assert (world.settle().engine.tries, len(world.log)) == (tries, log)


@pytest.mark.parametrize(("cores", "limit"), [(4, None), (16, 4)], ids=["room", "quota"])
def test_no_start_is_expected_in_what_is_kept_for_an_unknown_time(cores, limit):
    world = quiet_world(queue("q", max=limit)).node("n", cores)
    world.pod("unknown", 2, "q")
    world.pod("known", 1, "q", run_time=HOUR)
    world.settle().pod("large", 4, "q")
    world.run(3).pod("small", 1, "q", run_time=60)
    assert estimate(world.run(3), "small") == StartEstimate(None, NoEstimate.NO_RUN_TIMES)


@pytest.mark.parametrize(("cores", "limit"), [(4, None), (16, 4)], ids=["room", "quota"])
def test_a_pod_that_is_ahead_in_fair_order_is_expected_after_a_senior_reservation(cores, limit):
    world = quiet_world(queue("p", queue("a"), queue("b"), max=limit)).node("n", cores)
    timed(world, "old", 2, HOUR, "p.a")
    timed(world.settle(), "large", 4, HOUR, "p.a")
    timed(world.run(40), "small", 1, 2 * HOUR, "p.b")
    assert estimate(world.run(5), "small").at == pytest.approx(START + 2 * HOUR, abs=10, rel=0)
    assert not world.run(2 * HOUR - 60).bound("small")
    assert world.run(30).bound("small")


def test_a_reserved_place_under_maxapplications_is_not_expected_to_be_had_now():
    world = quiet_world(queue("q", maxapplications=1), queue("other")).node("n", 8).node("m", 2)
    timed(world, "old", 4, HOUR, "other")
    world.settle().pod("large", 8, "q")
    world.run(40).pod("small", 1, "q")
    assert estimate(world.run(3), "small") == StartEstimate(None, NoEstimate.NOT_IN_LINE)
    timed(world, "short", 1, 60)
    assert (set(world.run(3).bound()), estimate(world, "large").at) == ({"old", "short"}, START + HOUR)
