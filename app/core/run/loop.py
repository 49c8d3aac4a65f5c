"""The allocation loop, in slices. Work is counted in steps, each about the cost of one pod."""

from itertools import islice

from app.core.books import totals
from app.core.books.state import State
from app.core.gangs import life_cycle
from app.core.holds import binding, nominations
from app.core.intake import applications
from app.core.preemption import quota_preemption
from app.core.records.asks import Lane
from app.core.run import allocation, exposure
from app.core.seating import rationing
from app.model.refusals import AwaitingTurn

FAULT_PAUSE = 10.0


def work(state: State, steps: int) -> bool:
    """Timers, then long jobs, then grants. Returns whether more is waiting."""
    while steps > 0 and state.evictions.awaiting_proof.fire_one(state.evictions.caught_up_to):
        steps -= 1
    steps = state.jobs.work(state.now, steps)
    if not state.acting:
        _drop_deferred(state)
        return steps <= 0
    return steps <= 0 or allocate(state, steps)


def allocate(state: State, steps: int) -> bool:
    """Try lanes in fair order. Returns whether more is waiting."""
    waitlist = state.waitlist
    state.effort.take_steps()  # what events and webhooks spent is no part of this slice
    if state.deferred.must_rerank:
        state.deferred.must_rerank = False
        for queue in state.tree.queues.values():
            waitlist.rerank(queue)
    if state.stalled_binds:
        for pod in list(state.stalled_binds):
            binding.proceed(state, pod)
    steps -= _do_deferred(state, steps)
    waitlist.wake_signalled(state.now)
    while steps > 0 and not state.jobs.block_grants:
        if lane := waitlist.next_lane():
            steps -= _try(state, lane) + state.effort.take_steps()
        elif not waitlist.wake_signalled(state.now):
            if state.deferred.to_fence:
                binding.fence_in_doubt(state, state.deferred.to_fence)
                state.deferred.to_fence.clear()
            return _settle(state, steps)
        steps -= _do_deferred(state, steps)
    return True


def _settle(state: State, steps: int) -> bool:
    """Do what is best done once no lane is ready. Returns whether more is due now."""
    if pods := state.deferred.to_nominate:
        for pod in list(islice(pods, steps)):
            del pods[pod]
            nominations.update(state, pod)
    rationing.measure_soon(state)
    exposure.expose_soon(state)
    return bool(pods) or state.timers.is_due(state.now)


def _try(state: State, lane: Lane) -> int:
    state.tries += 1
    try:
        return allocation.try_lane(state, lane)
    except Exception:
        # Left first in line, the lane would fail again and keep every other from its turn.
        if lane.asks:
            state.waitlist.park(lane, AwaitingTurn(""), ())
            state.waitlist.wake_at(lane, state.now + FAULT_PAUSE)
        raise


def _do_deferred(state: State, steps: int) -> int:
    """Do what events put off. Returns the steps that took."""
    taken, due = 0, state.deferred
    while (due.to_review or due.to_sweep or due.to_relane or due.to_check_max) and taken < steps:
        taken += 1 + state.effort.take_steps()
        if due.to_review:
            gang = next(iter(due.to_review))
            del due.to_review[gang]
            life_cycle.review(state, gang)
            applications.update_state(state, gang.app)
            pods = len(gang.pods) + len(gang.placeholders)
            taken += pods // 50 + len(gang.quorum) + len(gang.stand_ins) // 4
            if gang.joint_ask and gang.joint_ask.lane:  # a large one is tried in a slice of its own
                taken += pods // 10
        elif due.to_sweep:
            life_cycle.sweep(state, due.to_sweep.popitem()[0])
        elif due.to_relane:
            totals.relane_app(state, due.to_relane.popitem()[0])
        else:
            queue = next(iter(due.to_check_max))
            del due.to_check_max[queue]
            quota_preemption.check_max(state, queue)
    return taken


def _drop_deferred(state: State) -> None:
    """On standby it would pile up for ever. Taking over looks at every gang and queue anyway."""
    state.deferred.to_review.clear()
    state.deferred.to_sweep.clear()
    state.deferred.to_check_max.clear()
    state.deferred.to_nominate.clear()
    while state.deferred.to_relane:
        totals.relane_app(state, state.deferred.to_relane.popitem()[0])
    state.waitlist.wake_signalled(state.now)
    state.waitlist.next_lane()
