"""Evicting a gang whole, though the API evicts pod by pod and may refuse any.

One member is marked, and goes last, so that a restart can finish the job. Another goes first and alone: if
that is refused, the gang is untouched. Once it has gone the rest follow, whatever becomes of the plan, and
pods that would replace them wait. If some are refused for long, the gang may heal instead; for as long as
it has not, Usher tries again.
"""

from collections.abc import Callable, Generator

from app.core.base.jobs import Job
from app.core.base.journal import Cause, Ending, Eviction
from app.core.books.parts import SentEviction
from app.core.books.state import State
from app.core.preemption import evictions
from app.core.preemption.planning.gang_victims import GangVictim
from app.core.records.asks import Ask
from app.core.records.gang import Gang, GangEviction
from app.core.records.pod import Pod, Stage
from app.core.seating import reservations
from app.model import names
from app.model.instructions import Annotate
from app.model.wording import list_names

PATIENCE = 30.0  # with an eviction that makes no progress
RETRY_AFTER = 2.0  # within that
LOOK_AGAIN = 15.0  # at a gang whose eviction stopped
FIRST_POLL, LONGEST_POLL = 0.002, 0.5


def begin(state: State, gang: Gang, ask: Ask | None, eviction: Eviction) -> None:
    """Evict all the gang's pods, if that is still wanted when the first is to go."""
    if ask and ask.plan:
        ask.plan.going.add(gang)
    _start(state, gang, _order_for(gang, ask, eviction), at_once=True)


def evict(state: State, pod: Pod, whole: GangVictim | None, eviction: Eviction) -> None:
    """Enforce a limit on a pod, or on the gang that must go with it."""
    if whole:
        begin(state, whole.gang, None, eviction)
    else:
        evictions.mark_victims(state, [pod])
        evictions.send(state, pod, None, eviction)


def follow_scheduler(state: State, gang: Gang, eviction: Eviction) -> None:
    """The scheduler is about to delete members. The rest go too, as soon as budgets let them."""
    order, whole = _order_for(gang, None, eviction), GangVictim(state, gang)
    order.is_owed = True
    _start(state, gang, order, at_once=whole.fits_budgets())


def resume(state: State, gang: Gang) -> None:
    """On taking over: finish an eviction that left the gang short, or else take its mark off."""
    marks = {pod: pod.facts.gang.evicted for pod in gang.pods if pod.facts.gang.evicted and pod.node}
    if gang.is_being_evicted or not (marks and gang.evicted_whole):
        return
    cause, had = next(iter(marks.values()))
    if cause in list(Cause):
        eviction = Eviction(
            Cause(cause), "", "evicted with the rest of its gang, which went before a restart"
        )
        order = GangEviction(eviction, None, had, is_owed=True, marked=set(marks))
        _start(state, gang, order, at_once=_must_finish(state, gang, order))


def _order_for(gang: Gang, ask: Ask | None, eviction: Eviction) -> GangEviction:
    running, earlier = _running(gang), gang.eviction
    eviction = eviction._replace(message=f"{eviction.message}; its gang of {running} goes whole")
    if earlier:
        return GangEviction(eviction, ask, max(running, earlier.had), marked=earlier.marked)
    return GangEviction(eviction, ask, running)


def _start(state: State, gang: Gang, order: GangEviction, *, at_once: bool) -> None:
    gang.eviction = order
    if at_once:
        _condemn(state, gang, order)
    state.jobs.start(_see_through(state, gang, order), state.now)


def _see_through(state: State, gang: Gang, order: GangEviction) -> Job:
    while state.acting:
        if order.is_active:
            yield from _attempt(state, gang, order)
            _stop(state, gang, order)
        if not _left(gang):
            break
        yield LOOK_AGAIN  # a refused eviction may have been applied all the same
        if gang.eviction is not order:
            return
        if not _is_short(gang, order):
            for pod in order.marked.intersection(gang.pods):
                state.emit(Annotate(pod.facts, {names.GANG_EVICTED: None}))
            break
        if _must_finish(state, gang, order):
            order.is_owed = True
            _condemn(state, gang, order)
    _stop(state, gang, order)
    gang.eviction = None


def _attempt(state: State, gang: Gang, order: GangEviction) -> Job:
    has_begun, deadline = False, state.now + PATIENCE
    while state.acting and state.now < deadline and (left := _left(gang)):
        # One that was refused before is the likeliest to be refused again.
        *others, last = sorted(left, key=lambda pod: (-pod.spared_until, pod in order.marked))
        if others and not (yield from _mark(state, order, last)):
            return
        wave = (others if has_begun else others[:1]) or [last]
        if not (_is_left(last) and _is_left(wave[0])):
            continue
        if not evictions.is_due(state, SentEviction(wave[0], order.waiter, order.eviction)):
            return
        yield from _send(state, order, wave)
        if not all(map(_is_left, wave)):
            has_begun = order.is_owed = True
            deadline = state.now + PATIENCE
        if any(map(_is_left, wave)):
            if not has_begun:
                return
            yield RETRY_AFTER


def _mark(state: State, order: GangEviction, pod: Pod) -> Generator[float, None, bool]:
    if pod not in order.marked:
        order.marked.add(pod)
        state.emit(Annotate(pod.facts, {names.GANG_EVICTED: f"{order.eviction.cause.value} {order.had}"}))
    return (yield from _until(state, lambda: pod.gone or pod.facts.gang.evicted is not None))


def _send(state: State, order: GangEviction, wave: list[Pod]) -> Job:
    """Returns once each is answered."""
    in_flight = state.evictions.in_flight
    for pod in wave:
        if _is_left(pod) and pod.stage is Stage.BOUND and pod.facts.uid not in in_flight and state.acting:
            if not pod.leaving:
                evictions.mark_victims(state, [pod])
            evictions.send(state, pod, order.waiter, order.eviction)
        yield None
    yield from _until(
        state, lambda: all(pod.gone or pod.facts.uid not in in_flight for pod in reversed(wave))
    )


def _until(state: State, holds: Callable[[], bool]) -> Generator[float, None, bool]:
    pause, deadline = FIRST_POLL, state.now + PATIENCE
    while not holds() and state.now < deadline and state.acting:
        yield pause
        pause = min(2 * pause, LONGEST_POLL)
    return holds()


def _condemn(state: State, gang: Gang, order: GangEviction) -> None:
    order.is_active = True
    evictions.mark_victims(state, [pod for pod in _left(gang) if not pod.leaving])
    state.deferred.review(gang)


def _stop(state: State, gang: Gang, order: GangEviction) -> None:
    """Whoever is left stays for now, and the plan moves on."""
    if not order.is_active:
        return
    order.is_active, ask, order.waiter = False, order.waiter, None
    left = _left(gang)
    for pod in left:
        if pod.facts.uid not in state.evictions.in_flight:
            reservations.spare_victim(state, pod)
    if left and _is_short(gang, order):
        stayed = list_names([pod.facts.name for pod in left])
        message = f"its gang was evicted but for {stayed}: the rest goes when it can, unless the gang heals"
        state.announce(left[0], "GangEvictedInPart", message, warning=True)
    state.deferred.review(gang)
    if ask:
        if ask.plan:
            ask.plan.going.discard(gang)
            state.waitlist.wake(ask.lane)
        evictions.tell_if_done(state, ask)


def _must_finish(state: State, gang: Gang, order: GangEviction) -> bool:
    """Whether the gang is short, and all that is left of it may go now."""
    rest = GangVictim(state, gang)
    may_go = bool(rest.pods) and rest.is_bound and rest.fits_budgets()
    return may_go and _is_short(gang, order) and not state.status.stale


def _is_short(gang: Gang, order: GangEviction) -> bool:
    return _running(gang) < min(gang.size, order.had)


def _running(gang: Gang) -> int:
    return sum(pod.stage is Stage.BOUND and not pod.is_placeholder for pod in _left(gang))


def _left(gang: Gang) -> list[Pod]:
    return [pod for pod in (*gang.placeholders, *gang.pods) if _is_left(pod)]


def _is_left(pod: Pod) -> bool:
    goes = pod.gone or pod.facts.deleted_at is not None or pod.ending is Ending.PREEMPTED
    return pod.stage in (Stage.BINDING, Stage.BOUND) and not (goes or pod.permanent)
