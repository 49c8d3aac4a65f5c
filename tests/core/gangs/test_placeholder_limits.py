"""Placeholders that lack room are limited, in each leaf and in all."""

import pytest

from app.core.gangs import placeholder_limits
from app.model.constraints import Constraints, PodTerm
from app.model.refusals import TooManyPlaceholders
from tests.core.world import World, gang_of, queue, selecting


@pytest.fixture
def world(monkeypatch):
    monkeypatch.setattr(placeholder_limits, "MAX_ROOMLESS_IN_QUEUE", 5)
    monkeypatch.setattr(placeholder_limits, "MAX_ROOMLESS", 8)
    return World(queue("a"), queue("b")).node("n", 2)


def declare(world, name, missing, leaf="a", timeout=900, group=()):
    world.pod(name, 1, leaf, gang=gang_of(timeout, d=(1, 1), w=(missing, 1, *group)), group="d")
    return world.run(2)


def test_a_flood_of_declared_members_makes_no_record_and_holds_up_nobody():
    world = World(queue("a", max=1), queue("b")).node("n")
    for index in range(150):
        world.pod(f"flood{index}", 0, "a", gang=gang_of(w=(10_000, 0)), group="w")
    world.run(3).pod("plain", 1, "b")
    assert world.settle().bound() == {"plain": "n"}
    assert not (world.created or world.engine.state.books.stand_ins)
    assert world.why("flood7") == TooManyPlaceholders(9_999, 0, 2_000, "root.a")


def test_each_leaf_has_its_limit_within_that_of_the_cluster(world):
    for name, missing, leaf in [("a1", 4, "a"), ("a2", 3, "a"), ("b1", 3, "b"), ("b2", 2, "b")]:
        declare(world, name, missing, leaf)
    assert len(world.placeholders()) == 7
    assert world.why("a2") == TooManyPlaceholders(3, 4, 5, "root.a")
    assert world.why("b2") == TooManyPlaceholders(2, 7, 8)
    world.delete("a1")
    assert len(world.run(2).placeholders()) == 3 + 3 + 2
    world.delete("a2", "b1", "b2")
    assert world.run(2).engine.state.placeholder_use.overall == 0


def test_placeholders_that_have_room_are_not_limited(world):
    assert not declare(world, "job", 20).created
    assert world.node("large", 20).run(2).bound().keys() == {"job"}
    assert (len(world.placeholders()), world.engine.state.placeholder_use.overall) == (20, 0)


def test_a_gang_that_only_seems_to_fit_makes_no_placeholder(world):
    term = PodTerm("kubernetes.io/hostname", selecting(), frozenset({"default"}))
    declare(world.node("n", 30), "job", 20, group=[Constraints(anti_affinity=(term,))])
    assert not (world.run(100).created or world.engine.state.books.stand_ins)
    assert world.engine.tries < 10


def test_only_a_gang_that_passes_the_limit_alone_is_timed_out(world):
    declare(world, "first", 5)
    declare(world, "behind", 3, timeout=10)
    declare(world, "huge", 6, timeout=10)
    assert world.run(20).bound().keys() <= {"huge"}
    assert (world.app("huge").gang.outcome, world.app("behind").gang.outcome) == ("dissolved", None)
