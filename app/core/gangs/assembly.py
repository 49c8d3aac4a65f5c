"""A gang until its start: get room for every member or for none, bind in two steps, or give up."""

from app.core.base.journal import Ending
from app.core.books import registry, totals
from app.core.books.state import State
from app.core.gangs import marks, placeholder_limits, placeholders, roster
from app.core.gangs.queueing import enqueue
from app.core.gangs.reports import announce, progress, report, report_refusal, send_report
from app.core.holds import binding, grants
from app.core.records.asks import Ask, order
from app.core.records.gang import Gang
from app.core.records.pod import Pod, Stage, StandIn
from app.core.records.queues.accounts import check_size, check_usage
from app.core.records.queues.controls import paused
from app.core.seating.by_domain import domain_seats
from app.model.gang import GangOutcome
from app.model.instructions import FailPod
from app.model.refusals import AwaitingGangSource, Lapse, QueueClosed, QueuePaused, Refusal
from app.model.resources import total_of_like
from app.model.wording import list_names

PROMPT_START = 1.0  # a gang that starts within this of its grant is spared a write and an event
TIMED_OUT, CREATION_FAILED = "ResourceReservationTimeout", "PlaceholderCreateFailed"


def assemble(state: State, gang: Gang) -> None:
    ask = gang.joint_ask = gang.joint_ask or Ask(gang.app, gang.since, is_gang=True, gang=gang)
    has_room = (ask.held_at is not None or ask.plan is not None) and roster.is_intact(state, gang)
    is_late = gang.deadline is not None and state.now >= gang.deadline
    if has_room and ask.held_at is not None:
        _reach_head(state, gang)
        placeholder_limits.give_back(state, gang)
        _bind(state, gang, ask)
    elif not has_room and (barred := _barred_by_queue(gang)):
        marks.stop_clock(state, gang)
        _stay_out_of_line(state, gang, barred)
        return
    # With no news, this process has not tried it yet: it may be waiting for victims of the last one.
    elif not has_room and gang.report and is_late:
        waited = f"not all {gang.size} members could start within {gang.spec.timeout:g} s"
        _give_up(state, gang, TIMED_OUT, f"{waited} ({gang.report.text})")
    elif not has_room:
        _seek_room(state, gang, ask)
    if not gang.assembling:
        return
    send_report(state, gang)
    if gang.deadline is not None:
        if gang.stand_ins or not _is_starting(state, ask):
            marks.store_deadline(state, gang)
        if not is_late:
            placeholders.review_at(state, gang, gang.deadline)
    is_due = (has_room or not is_late) if gang.is_at_head else gang.would_preempt
    if is_due and ask.backoff is None and not (gang.share and gang.share.on_trial):
        placeholders.create_missing(state, gang)


def refused(state: State, gang: Gang, ask: Ask, refusal: Refusal, *, fits_quota: bool) -> None:
    """Take note that the gang's ask was refused. Its clock starts once only room is lacking."""
    if isinstance(refusal, QueuePaused):
        state.deferred.review(gang)
    _release_bound_placeholders(state, gang)
    if gang.share and gang.share.on_trial:
        placeholder_limits.fail_trial(state, gang)
        return
    if fits_quota and gang.awaits_head and not _waits_in_line(state, ask):
        _reach_head(state, gang)
        state.deferred.review(gang)
    if gang.deadline is not None and state.now >= gang.deadline:
        state.deferred.review(gang)
    report_refusal(state, gang, refusal)


def creation_failed(state: State, gang: Gang, pod: Pod, stand_in: StandIn, problem: str) -> None:
    """After a few tries a gang gives up. One that waits for ever only lets go of its room for a while."""
    if placeholders.retry_creation(state, gang, stand_in):
        return
    message = f"a placeholder could not be created: {problem}"
    if not gang.spec.waits:
        _give_up(state, gang, CREATION_FAILED, message)
        return
    announce(state, gang, message, warning=True)
    placeholders.pause_creations(state, gang)
    if pod.ask and pod.ask.held_at is not None:
        grants.lapse(state, pod.ask, Lapse.PLACEHOLDER_REFUSED, pod)


def conclude(state: State, gang: Gang, outcome: GangOutcome) -> None:
    """The gang has started or will not, so its pods queue one by one."""
    gang.outcome = outcome
    withdraw(state, gang)
    gang.joint_ask = gang.too_large = gang.unsized = None
    gang.sent_to_bind.clear()
    placeholders.dismiss_stand_ins(state, gang)
    placeholder_limits.give_back(state, gang)
    state.deferred.review(gang)
    for pod in gang.pods:
        if pod in state.books.unbound:  # not one that is only now being taken in
            enqueue(state, pod)


def withdraw(state: State, gang: Gang) -> None:
    if gang.joint_ask and gang.joint_ask.pods:
        grants.withdraw(state, gang.joint_ask, progress(gang))
    gang.roster = []


def resume_failure(state: State, gang: Gang) -> None:
    """Its originator has the mark of a Hard gang that gave up."""
    if gang.assembling:
        withdraw(state, gang)
        late = gang.deadline is not None and state.now >= gang.deadline
        gang.failure = (TIMED_OUT if late else CREATION_FAILED, "the gang gave up before Usher restarted")
    state.deferred.review(gang)


def fail_waiting(state: State, gang: Gang, reason: str, message: str) -> None:
    """The originator is marked first and fails last, so that a restart finishes the job."""
    owner = placeholders.originator(state, gang)
    waiting = [pod for pod in gang.pods if pod.stage is Stage.WAITING]
    others = [pod for pod in waiting if pod is not owner]
    if others and owner.facts.gang.outcome is not GangOutcome.FAILED:
        marks.store_failure(state, gang, owner)
        return
    for pod in others or waiting:
        if pod.ending is None:
            registry.set_ending(pod, Ending.CANCELLED)
            state.emit(FailPod(pod.facts, reason, message))


def _give_up(state: State, gang: Gang, reason: str, message: str) -> None:
    """Fail a Hard gang's pods, or let a Soft gang's run one by one."""
    withdraw(state, gang)
    placeholders.dismiss_all(state, gang, Ending.TIMED_OUT)
    placeholder_limits.give_back(state, gang)
    if gang.spec.hard:
        announce(state, gang, f"the gang is Hard, so its pods fail: {message}", warning=True)
        gang.failure = (reason, message)
        fail_waiting(state, gang, reason, message)
    else:
        announce(state, gang, f"the gang is Soft, so its pods run one by one: {message}", warning=True)
        gang.extras.update(dict.fromkeys(gang.pods))
        conclude(state, gang, GangOutcome.DISSOLVED)
        for pod in gang.pods:
            marks.store_outcome(state, gang, pod)


def _barred_by_queue(gang: Gang) -> QueuePaused | QueueClosed | None:
    """Such a gang gets no placeholders, and does not time out."""
    queue = gang.app.queue
    if queue is None or queue.allowance.properties.state == "open":
        return None
    if all(isinstance(pod.blocked_by, QueueClosed) for pod in gang.pods):
        return QueueClosed(queue.state_source.path)
    return paused(queue)


def _reach_head(state: State, gang: Gang) -> None:
    gang.reached_head = True
    if gang.deadline is None and not gang.spec.waits:
        gang.deadline = state.now + gang.spec.timeout


def _seek_room(state: State, gang: Gang, ask: Ask) -> None:
    gang.sent_to_bind.clear()
    gang.too_large = check_size(gang.app.accounts, gang.request, gang.size)
    gang.past_limit = None
    places = [] if gang.obstacle else roster.fill(state, gang)
    if obstacle := gang.obstacle:
        _stay_out_of_line(state, gang, obstacle)
        return
    if ask.backoff:
        _release_bound_placeholders(state, gang)
        report_refusal(state, gang, ask.backoff)
    members = [pod for pod in places if pod.stage is Stage.WAITING]
    request = total_of_like([pod.facts.request for pod in members])
    if ask.held_at is not None or members != ask.pods or request != ask.request:
        withdraw(state, gang)
        ask.take(members)
    gang.roster = places
    if places and not members:
        _bind(state, gang, ask)
    elif members and ask.lane is None and ask.backoff is None:
        ask.urgent = len(members) < len(places)
        totals.join_lane(state, ask)


def _stay_out_of_line(state: State, gang: Gang, obstacle: Refusal) -> None:
    withdraw(state, gang)
    placeholders.dismiss_all(state, gang, Ending.STOPPED)
    if gang.past_limit is None:
        placeholder_limits.give_back(state, gang)
    # Waiting for other gangs is waiting in line. One that passes the limit alone lacks only room.
    elif gang.past_limit.needed > gang.past_limit.limit and not check_usage(
        gang.app.accounts, gang.request, promised=False
    ):
        _reach_head(state, gang)
    if isinstance(obstacle, AwaitingGangSource) and state.now < gang.since + PROMPT_START:
        placeholders.review_at(state, gang, gang.since + PROMPT_START)  # its watch may be a moment behind
    else:
        report_refusal(state, gang, obstacle)


def _release_bound_placeholders(state: State, gang: Gang) -> None:
    """A gang keeps no part of its room while it waits, or two could deadlock."""
    for pod in [pod for pod in gang.placeholders if pod.stage is Stage.BOUND and pod.ending is None]:
        placeholders.dismiss(state, pod, Ending.STOPPED)
        state.deferred.review(gang)


def _bind(state: State, gang: Gang, ask: Ask) -> None:
    """Once the scheduler has sent every member to bind: first the placeholders, and then the real pods.

    A bind call waits only so long, and those of a large gang might never all be open at once.
    So a member counts from its first call until the scheduler refuses it.
    """
    pending = [pod for pod in gang.roster if pod.stage is not Stage.BOUND]
    gang.sent_to_bind.update(pod for pod in pending if pod.progress.bind_called_at is not None)
    if awaited := [pod for pod in pending if pod not in gang.sent_to_bind or pod.progress.due_at is not None]:
        _await_scheduler(state, gang, ask, awaited)
        return
    first = [pod for pod in pending if pod.is_placeholder]
    calling = [pod for pod in first or pending if pod.has_hold and pod.progress.bind_called_at is not None]
    if pending and not (calling and binding.may_post(state, calling)):
        return
    if not first:
        _start(state, gang, ask, pending)
    for pod in calling:
        binding.post(state, pod)


def _await_scheduler(state: State, gang: Gang, ask: Ask, awaited: list[Pod]) -> None:
    if ask.held_at is not None and _is_starting(state, ask):
        placeholders.review_at(state, gang, ask.held_at + PROMPT_START)
    else:
        pods = list_names([pod.facts.name for pod in awaited])
        text = f"all {gang.size} members have room; the scheduler has yet to accept {pods}"
        report(state, gang, ("awaiting the scheduler", min(len(awaited), 5)), text)


def _is_starting(state: State, ask: Ask) -> bool:
    return ask.held_at is not None and state.now < ask.held_at + PROMPT_START


def _start(state: State, gang: Gang, ask: Ask, members: list[Pod]) -> None:
    """From here on each member keeps its own hold, so that one's failed bind costs the others nothing."""
    announce(state, gang, f"started: all {gang.size} members have room")
    binding.note_backfill(state, ask, members)
    binding.note_topology(state, ask, members)
    grants.split(state, ask, members)
    gang.strength = gang.size
    conclude(state, gang, GangOutcome.STARTED)


def _waits_in_line(state: State, ask: Ask) -> bool:
    """Whether an earlier gang that could one day fit is waiting in the same leaf."""
    rank, capacity = order(ask), state.nodes.capacity
    return any(
        order(other) < rank
        and all(amount <= capacity.get(name, 0) for name, amount in other.request.items())
        and not check_size(other.app.accounts if other.app else (), other.charge, len(other.pods))
        and all(next(state.nodes.closest(pod.facts), None) for pod in (other.pods[0], other.pods[-1]))
        and domain_seats.could_ever_fit(state, other)
        for other in (ask.queue.waiting_gangs if ask.queue else ())
    )
