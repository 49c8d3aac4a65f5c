"""A pod past a limit, a selector that takes long to count, and too many selectors to test a pod against."""

import pytest

from app.core.nodes.neighbours import affinity, pod_counts
from app.core.records import budgets
from app.core.run import neighbours
from app.model.constraints import Constraints, PodTerm, Requirement, Selector
from app.model.refusals import AwaitingTurn, NoRoom, PastLimit
from tests.core.world import World, queue, selecting

PAST = PastLimit("tolerations", 101, 100)
HOST = "kubernetes.io/hostname"


def shunning(selector):
    return Constraints(anti_affinity=(PodTerm(HOST, selector, frozenset(["default"])),))


def without_label(key):
    return Selector((Requirement(key, "DoesNotExist"),))


def test_a_pod_past_a_limit_is_told_so_and_holds_up_nobody():
    world = World(queue("a", max=1)).node("n")
    world.pod("odd", 1, "a", "app", past_limit=PAST)
    world.pod("plain", 1, "a", "app")
    world.run(2)
    assert (list(world.bound()), world.why("odd")) == (["plain"], PAST)
    assert len(world.events("odd", "PastLimit")) == 1
    world.restart()
    assert world.settle().why("odd") == PAST


def test_a_pod_that_cannot_be_refused_runs_and_is_charged():
    world = World(queue("a")).node("n")
    world.pod("born-bound", 2, "a", node_name="n", past_limit=PAST)
    world.pod("in-no-queue", 1, past_limit=PAST)
    assert sorted(world.settle().bound()) == ["born-bound", "in-no-queue"]
    assert world.used("a") == 2


@pytest.fixture
def crowded(monkeypatch):
    """Two nodes of web pods, which take several slices to count, and a fuller one with none."""
    monkeypatch.setattr(pod_counts, "AT_ONCE", 50)
    monkeypatch.setattr(pod_counts, "PIECE", 4)
    monkeypatch.setattr(neighbours, "EFFORT_PER_SLICE", 10)
    world = World(queue("a"), queue("b")).node("n1").node("n2").node("n3")
    for node in ("n1", "n2"):
        world.pods_of(f"web-{node}-", 20, 0, node_name=node, labels={"app": "web"})
    world.pod("large", 2, node_name="n3")
    return world.settle()


def test_other_pods_go_on_while_a_wide_selector_is_counted(crowded):
    crowded.pod("picky", 1, "a", constraints=shunning(selecting(app="web")))
    crowded.pod("plain", 1, "b")
    crowded.settle()
    assert "plain" in crowded.bound()
    assert crowded.why("picky") == AwaitingTurn("root.a")
    crowded.run(1)
    assert crowded.record("picky").node == "n3"


def test_every_wide_selector_is_counted_in_its_turn(crowded):
    for index in range(5):
        crowded.pod(f"picky{index}", 1, "a", constraints=shunning(without_label(f"key-{index}")))
    crowded.run(2)
    assert [type(crowded.why(f"picky{index}")) for index in range(5)] == [NoRoom] * 5


def test_a_flood_of_bound_terms_hides_none_that_names_the_pods_label(monkeypatch):
    monkeypatch.setattr(affinity, "MAX_TESTING", 10)
    world = World(queue("a")).node("n1").node("n2")
    for index in range(20):
        world.pod(f"other{index}", 0, node_name="n1", constraints=shunning(without_label(f"app{index}")))
    world.pod("exact", 0, node_name="n2", constraints=shunning(selecting(app="web")))
    world.pod("web", 1, "a", labels={"app": "web"})
    assert isinstance(world.settle().why("web"), NoRoom)


def test_a_budget_is_found_among_any_number_for_other_pods():
    world = World(queue("a")).node("n")
    for index in range(2 * budgets.MAX_TESTING):
        world.budget(f"b{index}", 1, app=f"app{index}")
    world.pod("p", 1, "a", node_name="n", labels={"app": "app299"})
    covering = world.settle().engine.state.cluster.budgets.covering
    assert [budget.facts.name for budget in covering(world.record("p").facts)] == ["b299"]
    world.budget("b299", 1, app="another")
    assert covering(world.record("p").facts) == []
