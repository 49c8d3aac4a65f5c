"""Holds: room on a node and in the quotas, from a grant until the bind. None lasts for ever."""

from app.core.base.journal import Kind
from app.core.books import totals
from app.core.books.state import State
from app.core.holds import causes, nominations
from app.core.holds.wakes import ungate, wake
from app.core.records.asks import Ask
from app.core.records.pod import Pod, Stage
from app.core.seating import reservations
from app.core.seating.by_domain import topology
from app.core.seating.free_room import find_node
from app.core.seating.trial_seats import Seats, without_hold
from app.model.refusals import BackingOff, BindFailed, Lapse, Refusal, RoomKept

IDLE_LIMIT = 5.0  # of a scheduler that takes up no hold: a repeated refusal leaves no trace
RETRY_LIMIT = 3.0  # for the scheduler to come back after a refusal, which may be older than the hold
OFFER_LIMIT = 15.0  # from filter to bind
PROVISIONING_LIMIT = 660.0  # the scheduler waits 600 s for volumes, and as long for devices
HOLD_LIMIT = 120.0
NOMINATION_DELAY = 0.2  # the scheduler clears a nomination while it records a refusal
MEMBERS_PER_SECOND = 25  # a large gang's members are woken and taken up one by one, so its limits are longer
FIRST_BACKOFF, LONGEST_BACKOFF = 5.0, 300.0


def grant(state: State, ask: Ask, seats: Seats) -> None:
    """Give each pod of the ask a hold on its seat, and wake it."""
    totals.leave_lane(state, ask)
    reservations.cancel(state, ask, kept=seats)
    for pod, node in seats.items():
        totals.move(state, pod, Stage.HELD, node)
        state.note(Kind.POD_HELD, pod)
        renew(state, pod)
        nominations.note(state, pod)
    start_clock(state, ask)
    _review_gang(state, ask)


def start_clock(state: State, ask: Ask) -> None:
    """From now on the ask's holds can lapse."""
    ask.held_at = state.now
    state.timers.at(state.now + IDLE_LIMIT, _check, state, ask, state.now)


def renew(state: State, pod: Pod) -> None:
    """Expect the scheduler to come for a held pod, and wake the pod if it would not."""
    pod.progress.touched_at, pod.progress.due_at = state.now, None
    if pod.progress.awaited_since <= state.scheduler_queue.last_sign:
        pod.progress.awaited_since = state.now
    if pod.is_gated:
        ungate(state, pod)
    elif pod.facts.failed_attempt or pod.progress.filter_refused:
        wake(state, pod)


def offer(state: State, pod: Pod, node: str) -> None:
    """Filter has passed a held pod, whose hold is now on `node`."""
    if pod.stage is Stage.HELD:
        state.scheduler_queue.last_uptake = state.now
    answer_bind(state, pod, BindFailed("the scheduler has started another attempt"))
    totals.move(state, pod, Stage.OFFERED, node)
    pod.progress.touched_at, pod.progress.due_at, pod.progress.filter_refused = state.now, None, False


def not_offered(state: State, ask: Ask, pod: Pod) -> None:
    """The scheduler offered no node that would do. Nominate the held one or, if that was tried, lapse."""
    pod.progress.filter_refused = True
    if pod.progress.nominated == pod.node == pod.facts.nominated_node:
        pod.progress.nominated = ""
        lapse(state, ask, Lapse.NODE_NOT_OFFERED, pod)
    else:
        state.timers.at(state.now + NOMINATION_DELAY, _nominate, state, pod)


def split(state: State, ask: Ask, members: list[Pod]) -> None:
    """Give each of these members of a gang's ask an ask of its own, with the hold that it has."""
    ask.held_at = None
    ask.take([])
    for pod in members:
        own = Ask(ask.app, pod.since, urgent=True)
        own.take([pod])
        start_clock(state, own)


def is_part_bound(ask: Ask) -> bool:
    """Whether the ask is the rest of a gang of which some pods are bound."""
    return any(pod.stage is Stage.BOUND for pod in ask.pods) if ask.is_gang else ask.urgent


def attempt_failed(state: State, pod: Pod) -> None:
    """The watch shows a new refusal of a pod that has a hold."""
    state.scheduler_queue.refused_hold(state.now)
    ask, failed_attempt = pod.ask, pod.facts.failed_attempt
    if (
        ask is None
        or failed_attempt is None
        or ask.held_at is None
        or pod.progress.bind_called_at is not None
    ):
        return
    if failed_attempt.by_usher:
        # One that this process knew nothing of came from its start-up, or from the process before it.
        if pod.stage is Stage.HELD and not (pod.progress.woken or pod.progress.filter_refused):
            wake(state, pod)
    elif _is_refused_as_known(state, ask, pod):
        lapse(state, ask, Lapse.REFUSED, pod)
    elif pod.progress.due_at is None:
        wake(state, pod)
        pod.progress.due_at = state.now + RETRY_LIMIT
        state.timers.at(pod.progress.due_at, _check_refused, state, pod, pod.progress.due_at)


def lapse(state: State, ask: Ask, cause: Lapse, culprit: Pod) -> None:
    """End the ask's holds, and let others have the room for a while."""
    ask.lapses += 1
    ask.forfeit_claims()
    seconds = min(FIRST_BACKOFF * 2 ** min(ask.lapses - 1, 10), LONGEST_BACKOFF)
    ask.backoff = BackingOff(cause, culprit.facts.full_name, seconds)
    ask.culprit = culprit
    causes.learn(state, ask, culprit)
    state.note(Kind.POD_LAPSED, culprit, detail=cause)
    release(state, ask, ask.backoff)
    state.timers.at(state.now + seconds, _backoff_over, state, ask, ask.backoff)


def end_backoff(state: State, ask: Ask) -> None:
    ask.backoff = None
    _requeue(state, ask)


def revoke(state: State, ask: Ask, refusal: Refusal) -> None:
    """Take back the ask's holds through no fault of its own. It keeps its place in line."""
    for pod in ask.pods:
        if pod.has_hold:
            state.note(Kind.POD_REVOKED, pod)
    release(state, ask, refusal)
    _requeue(state, ask)


def release(state: State, ask: Ask, refusal: Refusal) -> None:
    """Free the ask's holds. A Binding that is on its way keeps its room until the outcome is known."""
    ask.held_at = None
    for pod in ask.pods:
        if pod.has_hold:
            answer_bind(state, pod, refusal)
            totals.move(state, pod, Stage.WAITING, "")
            nominations.note(state, pod)
    _review_gang(state, ask)


def withdraw(state: State, ask: Ask, refusal: Refusal) -> None:
    """Take the ask out of play. A gang keeps its ask, to be given members again."""
    release(state, ask, refusal)
    totals.leave_lane(state, ask)
    reservations.cancel(state, ask)
    ask.take([])


def answer_bind(state: State, pod: Pod, refusal: Refusal | None) -> None:
    if pod.progress.bind_called_at is not None:
        pod.progress.bind_called_at, pod.progress.touched_at = None, state.now
        state.stalled_binds.pop(pod, None)
        state.answer_bind(pod.facts.uid, refusal)


def clear_misfits(state: State, node: str) -> None:
    """Move or revoke the holds on a node that has gone, changed or been filled by someone else."""
    if node not in state.books.held_on:
        return
    held = [pod for pod in state.books.on_node[node] if pod.has_hold]
    for pod in sorted(
        held, key=lambda pod: (pod.stage is Stage.OFFERED, pod.facts.priority, -pod.progress.touched_at)
    ):
        ask = pod.ask
        if ask and pod.has_hold and pod.topology_key and topology.has_strayed(state, ask):
            revoke(state, ask, RoomKept())
        if ask is None or not pod.has_hold or state.nodes.check(pod.facts, node, without=[pod.facts]) is None:
            continue
        other = None
        if pod.stage is Stage.HELD and not pod.required_node:
            near = (
                topology.near_hold(state, ask, pod, list(state.nodes.by_name)) if pod.topology_key else None
            )
            with without_hold(state, pod):
                other, _ = find_node(state, ask, pod, near)
        if other:
            totals.move(state, pod, Stage.HELD, other)
            nominations.note(state, pod)
        else:
            revoke(state, ask, RoomKept())


def _is_refused_as_known(state: State, ask: Ask, pod: Pod) -> bool:
    """Then a second try is not worth the wait, unless the ask has more to lose than its turn."""
    has_more_to_lose = ask.is_gang or ask.urgent or ask.has_evicted or pod.stage is not Stage.HELD
    return not has_more_to_lose and causes.known_cause(state, pod) is not None


def _nominate(state: State, pod: Pod) -> None:
    """The scheduler offers a sample of the nodes, and a nominated one first."""
    if pod.has_hold and pod.progress.filter_refused and not pod.gone:
        pod.progress.nominated = pod.node
        wake(state, pod, nominate=pod.node)


def _requeue(state: State, ask: Ask) -> None:
    if ask.is_gang:
        _review_gang(state, ask)
    elif ask.pods and ask.pods[0].stage is Stage.WAITING and ask.lane is None:
        totals.join_lane(state, ask)


def _review_gang(state: State, ask: Ask) -> None:
    if ask.gang:
        state.deferred.review(ask.gang)


def _backoff_over(state: State, ask: Ask, backoff: BackingOff) -> None:
    if ask.backoff is backoff:
        end_backoff(state, ask)


def _check_refused(state: State, pod: Pod, due_at: float) -> None:
    if (
        pod.progress.due_at != due_at
        or not pod.has_hold
        or pod.ask is None
        or pod.progress.bind_called_at is not None
    ):
        return
    if state.scheduler_queue.is_short_of(due_at - RETRY_LIMIT, state.now):
        state.timers.at(state.now + 1, _check_refused, state, pod, due_at)
    else:
        lapse(state, pod.ask, Lapse.REFUSED, pod)


def _check(state: State, ask: Ask, held_at: float) -> None:
    if ask.held_at != held_at:
        return
    pending = [pod for pod in ask.pods if pod.has_hold]
    limit = HOLD_LIMIT + (PROVISIONING_LIMIT if any(map(_is_slow_to_bind, ask.pods)) else 0)
    # A slow API server or scheduler must not split a gang: only the scheduler's refusal or the cap does.
    is_patient = is_part_bound(ask)
    for pod in pending:
        was_refused = pod.facts.failed_attempt and not pod.facts.failed_attempt.by_usher
        if (was_refused or not is_patient) and _is_overdue(state, ask, pod):
            lapse(state, ask, Lapse.IGNORED, pod)
            return
    if pending and state.now >= held_at + limit + len(ask.pods) // MEMBERS_PER_SECOND:
        lapse(
            state, ask, Lapse.EXPIRED, min(pending, key=lambda pod: pod.progress.bind_called_at is not None)
        )
    else:
        state.timers.at(state.now + 1, _check, state, ask, held_at)


def _is_slow_to_bind(pod: Pod) -> bool:
    return bool(pod.facts.claims or pod.facts.devices)


def _is_overdue(state: State, ask: Ask, pod: Pod) -> bool:
    if pod.stand_in or pod.progress.bind_called_at is not None:
        return False
    if state.scheduler_queue.is_short_of(pod.progress.touched_at, state.now):
        return False
    now = state.now - len(ask.pods) // MEMBERS_PER_SECOND
    if pod.stage is Stage.OFFERED:
        return now >= pod.progress.touched_at + (PROVISIONING_LIMIT if _is_slow_to_bind(pod) else OFFER_LIMIT)
    # A busy scheduler excuses the delay, but not for a pod that has let a hold lapse before.
    suspect = pod is ask.culprit and pod.facts.failed_attempt
    start = (
        pod.progress.touched_at
        if suspect
        else max(pod.progress.touched_at, state.scheduler_queue.last_uptake)
    )
    return now >= start + IDLE_LIMIT
