"""Bindings whose fate is unknown must not lead to an overshoot."""

import pytest

from app.model import instructions as do
from app.model.pod import FailedAttempt
from app.model.refusals import BindFailed, Lapse
from tests.core.world import World, queue


def with_binding_in_flight():
    """Pod `slow` has the whole quota, and its Binding is on its way. Pod `urgent` is ahead of it."""
    world, in_flight = World(queue("q", max=1)).node("n"), []
    world.intercept = lambda call: isinstance(call, do.Bind) and not in_flight.append(call)
    world.pod("slow", 1, "q")
    world.settle().pod("urgent", 1, "q", priority=1)
    world.settle().intercept = lambda call: False
    return world, in_flight[0]


def test_a_failed_bind_frees_the_quota():
    world, bind = with_binding_in_flight()
    world.engine.bind_failed(bind.pod.uid, "denied", world.now)
    assert list(world.settle().bound()) == ["urgent"]
    assert world.why("slow").cause is Lapse.BIND_FAILED


@pytest.mark.parametrize("lands_first", [True, False])
def test_an_unknown_outcome_keeps_the_quota_until_the_fence(lands_first):
    world, bind = with_binding_in_flight()
    # The condition that the scheduler writes on hearing the answer would fence the pod too.
    world.intercept = lambda call: isinstance(call, do.Fence | do.AnswerBind)
    world.engine.bind_unknown(bind.pod.uid, "timed out", world.now)
    assert (world.run(200).record("slow").node, world.record("urgent").node) == ("n", "")
    if lands_first:
        assert world.apply_binding(bind)
    world.carry_out(do.Fence(bind.pod))
    assert not world.apply_binding(bind)
    world.carry_out(do.AnswerBind(bind.pod.uid, BindFailed("timed out")))
    assert list(world.run(2).bound()) == ["slow"]


@pytest.mark.parametrize("steps_before_it_lands", range(10))
def test_a_dead_processes_binding_either_counts_or_is_void(steps_before_it_lands):
    world, bind = with_binding_in_flight()
    world.restart()
    for _ in range(steps_before_it_lands):
        world.step()
    landed = world.apply_binding(bind)  # and the watch does not show it
    assert list(world.run(2).bound()) == (["slow"] if landed else ["urgent"])


def test_a_restart_fences_no_pod_that_was_only_ever_refused():
    world = World(queue("q", max=1)).node("n")
    world.pods_of("p", 5, 1, "q")
    world.pod("gated", 1, "q", gated=True)
    world.settle().restart()
    assert not any(isinstance(call, do.Fence) for call in world.settle().log)


def test_a_pod_that_changes_under_its_binding_is_bound_on_the_next_try():
    world, bind = with_binding_in_flight()
    world.change("slow")
    world.carry_out(bind)
    assert list(world.settle().bound()) == ["slow"]


def test_relabelling_a_running_pod_moves_no_charge_even_across_a_restart():
    world = World(queue("a"), queue("b")).node("n")
    world.pod("p", 1, "a")
    world.settle().change("p", submission=world.pods["p"].submission._replace(queue="root.b", app_id="other"))
    assert (world.settle().used("a"), world.used("b")) == (1, 0)
    world.restart()
    assert (world.settle().used("a"), world.used("b")) == (1, 0)


def test_a_wake_that_was_dropped_for_the_binding_is_sent_again_after_a_conflict():
    world = World(queue("q")).node("n")
    world.scheduler_runs = False
    world.pod("p", 1, "q")
    world.settle().record("p").progress.woken = True
    world.engine.bind(world.pods["p"].uid, "n", world.now)
    world.change("p", failed_attempt=FailedAttempt(1, by_usher=True))
    assert world.settle().bound() == {"p": "n"}
