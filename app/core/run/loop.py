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
    return steps <= 0 or (state.acting and allocate(state, steps))


def allocate(state: State, steps: int) -> bool:
    """Try lanes in fair order. Returns whether more is waiting."""
    waitlist = state.waitlist
    state.effort.take_steps()  # what events and webhooks spent is no part of this slice
    if state.deferred.must_rerank:
        state.deferred.must_rerank = False
        for queue in state.tree.queues.values():
            waitlist.rerank(queue)
    for pod in list(state.stalled_binds) if state.stalled_binds else ():
        binding.proceed(state, pod)
    steps -= _do_deferred(state, steps)
    _wake(state)
    while steps > 0 and not state.jobs.block_grants:
        if lane := waitlist.next_lane():
            steps -= _try(state, lane) + state.effort.take_steps()
        elif not _wake(state):
            if state.deferred.to_fence:
                binding.fence_in_doubt(state, state.deferred.to_fence)
                state.deferred.to_fence.clear()
            return _settle(state, steps)
        steps -= _do_deferred(state, steps)
    return True


def _settle(state: State, steps: int) -> bool:
    """Do what is best done once no lane is ready. Returns whether more is due now."""
    pods = state.deferred.to_nominate
    for pod in list(islice(pods, steps)) if pods else ():
        del pods[pod]
        nominations.update(state, pod)
    rationing.measure_soon(state)
    exposure.expose_soon(state)
    deadline = state.timers.next_deadline
    return bool(pods) or (deadline is not None and deadline <= state.now)


def _wake(state: State) -> bool:
    waitlist = state.waitlist
    return waitlist.has_signals and waitlist.wake_signalled(state.now)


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
    taken = 0
    while taken < steps and (
        state.deferred.to_review
        or state.deferred.to_sweep
        or state.deferred.to_relane
        or state.deferred.to_check_max
    ):
        taken += 1 + state.effort.take_steps()
        if state.deferred.to_review:
            gang = next(iter(state.deferred.to_review))
            del state.deferred.to_review[gang]
            life_cycle.review(state, gang)
            applications.update_state(state, gang.app)
            taken += (
                (len(gang.pods) + len(gang.placeholders)) // 50 + len(gang.quorum) + len(gang.stand_ins) // 4
            )
        elif state.deferred.to_sweep:
            life_cycle.sweep(state, state.deferred.to_sweep.popitem()[0])
        elif state.deferred.to_relane:
            totals.relane_app(state, state.deferred.to_relane.popitem()[0])
        else:
            queue = next(iter(state.deferred.to_check_max))
            del state.deferred.to_check_max[queue]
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
    _wake(state)
    state.waitlist.next_lane()
