"""With no run times, reservations draw on a budget of idle room."""

import pytest

from app.core.records.queues.idle_budget import DEEPEST_DEBT, FULL, REFILL, IdleBudget
from app.core.seating.rationing import LONGEST_CHARGE
from tests.core.scenes import quiet_world, reserved, running, timed
from tests.core.world import queue


def test_the_budget_starts_full_and_stays_within_its_bounds():
    budget = IdleBudget()
    assert budget.balance(1e9) == FULL
    budget.spend(REFILL + 0.5, 1e9)
    assert budget.balance(1e9 + 100) == pytest.approx(FULL - 50)
    assert budget.balance(2e9) == -DEEPEST_DEBT
    budget.spend(0, 2e9)
    assert budget.reaches(0, 2e9) == pytest.approx(2e9 + DEEPEST_DEBT / REFILL, abs=2)


def drained_for(seconds, *, contested=True, **limits):
    """Three of four cores stood idle for so long, for a pod that then ran and ended."""
    world = quiet_world(queue("q", **limits)).node("n", 16 if limits else 4)
    world.pod("old", 1, "q")
    world.settle().pod("first", 4, "q")
    if contested:
        world.run(3).pod("small", 1, "q")
    assert set(world.run(seconds).bound()) == {"old"}
    world.delete("old")
    assert set(world.settle().bound()) == {"first"}
    world.delete("first")
    if not contested:
        world.pod("small", 1, "q")
    world.settle().pod("second", 4, "q")
    world.run(3).pod("probe", 1, "q")
    return world.run(1)


@pytest.mark.parametrize("limits", [{}, {"max": 4}], ids=["nodes", "quota"])
def test_an_empty_budget_ends_no_reservation_but_puts_off_the_next_until_it_is_repaid(limits):
    world = drained_for(2 * FULL, **limits)
    assert world.bound("probe")
    debt = (0.75 - REFILL) * 2 * FULL - FULL
    world.run(0.98 * debt / REFILL).pod("before", 1, "q")
    assert world.run(1).bound("before")
    world.run(0.04 * debt / REFILL).pod("after", 1, "q")
    assert not world.run(1).bound("after")


def test_a_short_drain_and_room_that_nobody_wanted_cost_no_turn():
    assert not drained_for(FULL).bound("probe")
    assert not drained_for(10 * FULL, contested=False).bound("probe")


def test_a_reservation_with_a_due_time_needs_no_budget():
    world = drained_for(2 * FULL)
    world.delete("small", "probe", "second")
    timed(world, "known", 1, 3600)
    world.settle().pod("third", 4, "q")
    assert reserved(world.run(3)) == {"third": "n"}


def test_one_that_can_never_be_met_does_not_keep_others_from_reserving_for_ever():
    world = quiet_world(queue("q")).node("n", 8).node("m", 2).node("rest", 1, unschedulable=True)
    world.node("rest", 20, unschedulable=True)
    running(world, "service", 1, 1, "q", "n")
    running(world, "small", 2, 1, "q", "m")
    world.pod("never", 8, "q")
    world.run(3).pod("hungry", 9, "q")
    world.run(LONGEST_CHARGE / 2).pod("medium", 2, "q")
    assert list(reserved(world.run(3))) == ["never"]
    assert set(reserved(world.run(LONGEST_CHARGE + (DEEPEST_DEBT + FULL) / REFILL))) == {"never", "medium"}
