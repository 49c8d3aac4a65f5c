"""A large ask is not kept out of a queue at its max by small ones, and reserved quota is not wasted."""

import pytest

from app.core.seating.quota_reservations import ENDLESS_PATIENCE
from app.model.pod import User
from app.model.refusals import OverQuota, QuotaKept
from tests.core.scenes import quiet_world, timed
from tests.core.world import gang_of, queue

HOUR = 3600.0
ANA = User("ana", ("dev",))


def limited(**who):
    return queue("q", limits=[{"limit": "it", "maxresources": {"cpu": 4}, **who}])


LIMITS = {
    "leaf": (queue("q", max=4), "q", "q"),
    "parent": (queue("p", queue("a"), queue("b"), max=4), "p.a", "p.b"),
    "user": (limited(users=["ana"]), "q", "q"),
    "group": (limited(groups=["dev"]), "q", "q"),
}


@pytest.mark.parametrize("endless", [False, True], ids=["jobs", "deleted-services"])
@pytest.mark.parametrize("priority", [0, 1])
@pytest.mark.parametrize("as_gang", [False, True], ids=["pod", "gang"])
@pytest.mark.parametrize("limit", LIMITS)
def test_a_large_ask_starts_once_the_pods_ahead_of_it_have_ended(limit, as_gang, priority, endless):
    tree, small, large = LIMITS[limit]
    world = quiet_world(tree).node("n", 16)
    world.pods_of("small", 4, 1, small, user=ANA, endless=endless)
    facts = {"user": ANA, "priority": priority, "may_preempt": False}
    if as_gang:
        world.settle().pods_of("large", 4, 1, large, "large", gang=gang_of(w=(4, 1)), group="w", **facts)
    else:
        world.settle().pod("large", 4, large, **facts)
    for index in range(4):
        world.run(2).delete(f"small{index}")
        world.pod(f"later{index}", 1, small, user=ANA, endless=endless)
    assert world.run(2).bound() and all(name.startswith("large") for name in world.bound())


def reserving(*siblings):
    world = quiet_world(queue("p", queue("q", max=4), *siblings, max=6)).node("n", 16)
    timed(world, "old", 2, HOUR, "p.q")
    world.settle().pod("large", 4, "p.q")
    return world.run(3)


def test_reserved_quota_is_backfilled_and_the_others_say_whom_it_is_kept_for():
    world = reserving()
    world.pod("long", 1, "p.q", run_time=2 * HOUR)
    world.pod("short", 1, "p.q", run_time=60)
    assert set(world.run(1).bound()) == {"old", "short"}
    assert world.why("long") == QuotaKept(world.queue("p.q").owner, "default/large", world.now - 4 + HOUR)
    assert (world.run(HOUR + 20).evicted, list(world.bound())) == (["short"], ["large"])


def test_an_ask_at_its_own_max_keeps_nothing_from_other_queues():
    world = reserving(queue("other"))
    world.pods_of("other", 4, 1, "p.other")
    assert len(world.run(1).bound("other")) == 4


def test_quota_is_kept_for_an_ask_that_lacks_only_room():
    world = quiet_world(queue("q", max=4), queue("other")).node("large", 4).node("tiny", 1)
    world.pod("blocker", 4, "other")
    world.settle().pod("large", 4, "q")
    world.run(3).pod("small", 1, "q")
    assert isinstance(world.run(1).why("small"), QuotaKept)


def test_it_is_not_kept_for_an_ask_that_no_node_could_take():
    world = quiet_world(queue("q", max=8)).node("n", 4).node("m", 4)
    world.pod("old", 4, "q")
    world.settle().pod("large", 6, "q")
    world.run(3).pod("small", 1, "q")
    assert world.run(1).bound("small")


def test_it_is_not_kept_for_long_where_services_leave_too_little():
    world = quiet_world(queue("q", max=4)).node("n", 16)
    world.pods_of("service", 3, 1, "q", endless=True)
    world.settle().pod("large", 4, "q")
    world.run(3).pod("first", 1, "q")
    assert world.run(1).bound("first")
    world.delete("service0")
    world.pod("second", 1, "q")
    assert not world.run(ENDLESS_PATIENCE - 1).bound("second")
    assert world.run(2).bound("second")


@pytest.mark.parametrize("sizes", [(1, 1), (1, 2)])
def test_queues_at_a_parents_max_keep_their_shares(sizes):
    world = quiet_world(queue("p", queue("a", guaranteed=9), queue("b", guaranteed=3), max=12)).node("n", 16)
    for name, cpu in zip("ab", sizes, strict=True):
        world.pods_of(name, 60, cpu, f"p.{name}", may_preempt=False)
    used = []
    for _ in range(40):
        world.run(100).delete(min(world.bound(), key=lambda name: world.pods[name].started))
        used.append(world.run(100).used("p.b"))
    assert 2 <= sum(used) / len(used) <= 4


def test_a_parents_quota_is_not_kept_from_a_queue_below_its_guarantee_for_another_such():
    children = queue("a", guaranteed=4), queue("b", guaranteed=4), queue("borrower")
    world = quiet_world(queue("p", *children, max=8)).node("n", 32)
    world.pods_of("old", 6, 1, "p.borrower")
    world.settle().pod("large", 4, "p.b", may_preempt=False)
    world.run(40).pod("more", 2, "p.borrower")
    world.run(1).pod("owed", 2, "p.a")
    assert (world.run(1).bound("owed"), type(world.why("more"))) == ({"owed": "n"}, OverQuota)
    for index in range(4):
        world.run(60).delete(f"old{index}")
    assert (world.run(1).bound("large"), world.bound("more")) == ({"large": "n"}, {})


def waits_for_room(**limit):
    """Another queue has half of the node for an hour, and `large` has reserved all of it."""
    world = quiet_world(queue("q", **limit), queue("other")).node("n", 8)
    timed(world, "old", 4, HOUR, "other")
    world.settle().pod("large", 8, "q")
    return world.run(40)


@pytest.mark.parametrize("limit", [{"max": 8}, {"maxapplications": 1}], ids=str)
@pytest.mark.parametrize("overstays", [False, True])
def test_backfill_in_reserved_quota_does_not_cost_the_reservation_its_nodes(limit, overstays):
    world = waits_for_room(**limit)
    timed(world, "short", 2, 9 * HOUR if overstays else HOUR / 2, declared=1 / 18 if overstays else 1)
    timed(world.run(5), "long", 2, 9 * HOUR, "other")
    assert set(world.run(5).bound()) == {"old", "short"}
    assert (world.run(HOUR).bound(), world.evicted) == ({"large": "n"}, ["short"] * overstays)


@pytest.mark.parametrize(("first_ends_after", "passes"), [(HOUR / 2, True), (2 * HOUR, False)])
def test_a_place_among_the_running_applications_is_kept_too(first_ends_after, passes):
    world = waits_for_room(maxapplications=2).node("m", 2)
    timed(world, "first", 1, first_ends_after)
    world.run(1).pod("second", 1, "q")
    assert bool(world.run(1).bound("second")) == passes
    assert passes or isinstance(world.why("second"), QuotaKept)
    assert world.run(HOUR).bound("large")


def test_an_ask_that_services_keep_off_every_node_keeps_its_quota_for_an_hour_only():
    world = quiet_world(queue("q", max=4), queue("web")).node("n", 4).node("m", 4)
    for node in "nm":
        world.pod(f"web-{node}", 1, "web", node_name=node, endless=True)
    world.pod("large", 4, "q")
    world.run(40).pod("small", 1, "q")
    assert isinstance(world.run(60).why("small"), QuotaKept)
    assert world.run(HOUR).bound("small")
