"""A gang's life: get room for every member or for none, bind in two steps, or give up.

`review` looks at the application as it is and does what is due, so it is safe after any event or a restart.
What cannot be told from the pods themselves, the deadline and the outcome, is written on them.
"""

from app.core.base.journal import Ending
from app.core.books import registry, totals
from app.core.books.state import State
from app.core.gangs import placeholder_limits, placeholders, roster, swaps
from app.core.gangs.queueing import enqueue
from app.core.gangs.reports import announce, progress, report, report_refusal, send_report
from app.core.holds import binding, grants
from app.core.records.accounts import check_size, check_usage
from app.core.records.application import Application
from app.core.records.asks import Ask, order
from app.core.records.gang import Gang
from app.core.records.pod import Pod, Stage
from app.model import names
from app.model.gang import GangOutcome, GangSpec
from app.model.instructions import Annotate, FailPod
from app.model.refusals import Refusal, TooManyPlaceholders
from app.model.resources import total
from app.model.wording import list_names

PROMPT_START = 1.0  # a gang that starts within this of its grant is spared a write and an event
TIMED_OUT, CREATION_FAILED = "ResourceReservationTimeout", "PlaceholderCreateFailed"


def join(state: State, app: Application, pod: Pod) -> None:
    """Take in what a pod that is new, or newly bound, says of the application's gang."""
    spec = pod.facts.gang.spec
    seen_at = (
        state.now if state.status.ready else pod.since
    )  # pods found at start-up have had their time to settle
    if pod.is_placeholder:
        state.deferred.review(app)
    elif app.gang is None and isinstance(spec, GangSpec) and state.options.gangs_enabled:
        gang = app.gang = Gang(spec, seen_at)
        if any(other.node and not other.has_hold for other in app.pods):
            gang.outcome = GangOutcome.STARTED
        for other in app.pods:
            if other.ask and gang.assembling:
                grants.withdraw(state, other.ask, progress(app, gang))
        for other in app.pods:
            read_marks(state, app, other)
    elif app.gang and pod.facts.gang.group:
        app.gang.changed_at = max(app.gang.changed_at, seen_at)
    read_marks(state, app, pod)


def leave(state: State, app: Application, pod: Pod) -> None:
    """Take note that a pod of the application is gone."""
    if gang := app.gang:
        gang.stored -= {(pod.facts.uid, names.GANG_DEADLINE), (pod.facts.uid, names.GANG_OUTCOME)}
        if gang.outcome is None:
            state.deferred.review(app)
            if not pod.is_placeholder:
                gang.changed_at = state.now


def read_marks(state: State, app: Application, pod: Pod) -> None:
    """Take in what this process, an earlier one or the leader wrote on a pod."""
    gang, marks = app.gang, pod.facts.gang
    if gang is None or placeholders.is_orphan(pod):
        return
    if marks.deadline is not None:
        gang.deadline = min(marks.deadline, gang.deadline or marks.deadline)
    if pod.is_placeholder:
        return
    if marks.outcome is GangOutcome.FAILED:
        if gang.assembling:
            _withdraw(state, app, gang)
            late = gang.deadline is not None and state.now >= gang.deadline
            gang.failure = (TIMED_OUT if late else CREATION_FAILED, "the gang gave up before Usher restarted")
        state.deferred.review(app)
    elif gang.assembling and (marks.outcome or pod.facts.node_name):
        gang.outcome = marks.outcome or GangOutcome.STARTED
        state.deferred.review(app)
        _let_members_go(state, app, gang)


def review(state: State, app: Application) -> None:
    """Do what is due for the application's gang and placeholders."""
    gang = app.gang
    if gang is None or gang.outcome is GangOutcome.DISSOLVED or gang.failure or app.unplaced:
        placeholders.dismiss_all(state, app, Ending.STOPPED)
        if gang:
            placeholder_limits.give_back(state, gang)
        if gang and gang.failure:
            _fail_waiting(state, app, gang, *gang.failure)
    elif gang.assembling:
        _assemble(state, app, gang)
    elif app.placeholders:
        swaps.review(state, app, gang)


def resume(state: State, app: Application) -> None:
    """Decide anew on taking over: what this process decided earlier may never have been sent."""
    state.deferred.review(app)
    placeholders.forget_requests(state, app)
    if gang := app.gang:
        gang.stored.clear()
        if gang.failure:
            for pod in app.pods:
                registry.set_ending(pod, None)
        elif gang.outcome is GangOutcome.STARTED:
            swaps.resume(state, app, gang)


def disband(state: State, app: Application) -> None:
    """The application's last real pod has gone. A later pod starts a new gang."""
    if gang := app.gang:
        _withdraw(state, app, gang)
        placeholders.dismiss_stand_ins(state, gang)
        placeholder_limits.give_back(state, gang)
        app.gang = None
    if any(pod.ending is None for pod in app.placeholders):
        state.deferred.review(app)


def refused(state: State, ask: Ask, refusal: Refusal, *, fits_quota: bool) -> None:
    """Take note that the gang's ask was refused. Its clock starts once only room is lacking."""
    app = ask.app
    if app is None or (gang := app.gang) is None:
        return
    _release_bound_placeholders(state, app)
    placeholder_limits.note_refusal(state, app, gang)
    if gang.share and gang.share.on_trial:
        return
    if fits_quota and gang.deadline is None and not _waits_in_line(state, ask):
        gang.deadline = state.now + gang.spec.timeout
        state.deferred.review(app)
    if gang.deadline is not None and state.now >= gang.deadline:
        state.deferred.review(app)
    report_refusal(state, app, gang, refusal)


def give_up(state: State, app: Application, gang: Gang, reason: str, message: str) -> None:
    """Fail a Hard gang's pods, or let a Soft gang's run one by one."""
    _withdraw(state, app, gang)
    placeholders.dismiss_all(state, app, Ending.TIMED_OUT)
    placeholder_limits.give_back(state, gang)
    if gang.spec.hard:
        announce(state, app, f"the gang is Hard, so its pods fail: {message}", warning=True)
        gang.failure = (reason, message)
        _fail_waiting(state, app, gang, reason, message)
    else:
        announce(state, app, f"the gang is Soft, so its pods run one by one: {message}", warning=True)
        gang.outcome = GangOutcome.DISSOLVED
        for pod in app.pods:
            store_outcome(state, pod)
        _let_members_go(state, app, gang)


def store_outcome(state: State, pod: Pod) -> None:
    """Write the gang's outcome on a waiting pod, which may outlast all that got it with their Binding."""
    gang = pod.app.gang if pod.app else None
    if gang and gang.outcome and pod.facts.gang.outcome is None and not pod.is_placeholder:
        _store(state, gang, pod, names.GANG_OUTCOME, gang.outcome.value)


def _assemble(state: State, app: Application, gang: Gang) -> None:
    ask = gang.joint_ask = gang.joint_ask or Ask(app, placeholders.originator(app).since, is_gang=True)
    has_room = (ask.held_at is not None or ask.plan is not None) and roster.is_intact(state, gang)
    if has_room and ask.held_at is not None:
        gang.deadline = gang.deadline or state.now + gang.spec.timeout
        placeholder_limits.give_back(state, gang)
        _bind(state, app, gang, ask)
    # With no news, this process has not tried it yet: it may be waiting for victims of the last one.
    elif not has_room and gang.report and gang.deadline is not None and state.now >= gang.deadline:
        waited = f"not all {gang.size} members could start within {gang.spec.timeout:g} s"
        give_up(state, app, gang, TIMED_OUT, f"{waited} ({gang.report.text})")
    elif not has_room:
        _seek_room(state, app, gang, ask)
    if not gang.assembling:
        return
    send_report(state, app, gang)
    if gang.deadline is not None:
        owner = placeholders.originator(app)
        if owner.facts.gang.deadline is None and (gang.stand_ins or not _is_starting(state, ask)):
            _store(state, gang, owner, names.GANG_DEADLINE, f"{gang.deadline:.3f}")
        if state.now < gang.deadline:
            placeholders.review_at(state, app, gang.deadline)
    is_due = gang.would_preempt if gang.deadline is None else has_room or state.now < gang.deadline
    if is_due and ask.backoff is None and not (gang.share and gang.share.on_trial):
        placeholders.create_missing(state, app, gang)


def _seek_room(state: State, app: Application, gang: Gang, ask: Ask) -> None:
    gang.sent_to_bind.clear()
    gang.too_large = check_size(app.accounts, gang.request, gang.size)
    if gang.too_large:
        _withdraw(state, app, gang)
        placeholders.dismiss_all(state, app, Ending.STOPPED)
        placeholder_limits.give_back(state, gang)
        report_refusal(state, app, gang, gang.too_large)
        return
    if ask.backoff:
        _release_bound_placeholders(state, app)
        report_refusal(state, app, gang, ask.backoff)
    places = roster.fill(state, app, gang)
    if gang.past_limit:
        _wait_past_limit(state, app, gang, gang.past_limit)
        return
    members = [pod for pod in places if pod.stage is Stage.WAITING]
    request = total(pod.facts.request for pod in members)
    if ask.held_at is not None or members != ask.pods or request != ask.request:
        _withdraw(state, app, gang)
        ask.take(members)
    gang.roster = places
    if places and not members:
        _bind(state, app, gang, ask)
    elif members and ask.lane is None and ask.backoff is None:
        ask.urgent = len(members) < len(places)
        totals.join_lane(state, ask)


def _wait_past_limit(state: State, app: Application, gang: Gang, refusal: TooManyPlaceholders) -> None:
    """Waiting for other gangs is waiting in line. A gang that passes the limit alone lacks only room."""
    _withdraw(state, app, gang)
    placeholders.dismiss_all(state, app, Ending.STOPPED)
    if refusal.needed > refusal.limit and check_usage(app.accounts, gang.request, promised=False) is None:
        gang.deadline = gang.deadline or state.now + gang.spec.timeout
    report_refusal(state, app, gang, refusal)


def _release_bound_placeholders(state: State, app: Application) -> None:
    """A gang keeps no part of its room while it waits, or two could deadlock."""
    for pod in [pod for pod in app.placeholders if pod.stage is Stage.BOUND and pod.ending is None]:
        placeholders.dismiss(state, pod, Ending.STOPPED)
        state.deferred.review(app)


def _bind(state: State, app: Application, gang: Gang, ask: Ask) -> None:
    """Once the scheduler has sent every member to bind: first the placeholders, and then the real pods.

    A bind call waits only so long, and those of a large gang might never all be open at once.
    So a member counts from its first call until the scheduler refuses it.
    """
    pending = [pod for pod in gang.roster if pod.stage is not Stage.BOUND]
    gang.sent_to_bind.update(pod for pod in pending if pod.progress.bind_called_at is not None)
    if awaited := [pod for pod in pending if pod not in gang.sent_to_bind or pod.progress.due_at is not None]:
        _await_scheduler(state, app, gang, ask, awaited)
        return
    first = [pod for pod in pending if pod.is_placeholder]
    calling = [pod for pod in first or pending if pod.has_hold and pod.progress.bind_called_at is not None]
    if pending and not (calling and binding.may_post(state, calling)):
        return
    if not first:
        _start(state, app, gang, ask, pending)
    for pod in calling:
        binding.post(state, pod)


def _await_scheduler(state: State, app: Application, gang: Gang, ask: Ask, awaited: list[Pod]) -> None:
    if ask.held_at is not None and _is_starting(state, ask):
        placeholders.review_at(state, app, ask.held_at + PROMPT_START)
    else:
        pods = list_names([pod.facts.name for pod in awaited])
        text = f"all {gang.size} members have room; the scheduler has yet to accept {pods}"
        report(state, app, gang, ("awaiting the scheduler", min(len(awaited), 5)), text)


def _is_starting(state: State, ask: Ask) -> bool:
    return ask.held_at is not None and state.now < ask.held_at + PROMPT_START


def _start(state: State, app: Application, gang: Gang, ask: Ask, members: list[Pod]) -> None:
    """From here on each member keeps its own hold, so that one's failed bind costs the others nothing."""
    announce(state, app, f"started: all {gang.size} members have room")
    grants.split(state, ask, members)
    gang.outcome = GangOutcome.STARTED
    state.deferred.review(app)
    _let_members_go(state, app, gang)


def _let_members_go(state: State, app: Application, gang: Gang) -> None:
    """The gang has an outcome, so its pods queue one by one."""
    _withdraw(state, app, gang)
    gang.joint_ask = gang.too_large = None
    gang.sent_to_bind.clear()
    placeholders.dismiss_stand_ins(state, gang)
    placeholder_limits.give_back(state, gang)
    for pod in app.pods:
        if pod in state.books.unbound:  # not one that is only now being taken in
            enqueue(state, pod)


def _withdraw(state: State, app: Application, gang: Gang) -> None:
    if gang.joint_ask and gang.joint_ask.pods:
        grants.withdraw(state, gang.joint_ask, progress(app, gang))
    gang.roster = []


def _fail_waiting(state: State, app: Application, gang: Gang, reason: str, message: str) -> None:
    """The originator is marked first and fails last, so that a restart finishes the job."""
    owner = placeholders.originator(app)
    waiting = [pod for pod in app.pods if pod.stage is Stage.WAITING]
    others = [pod for pod in waiting if pod is not owner]
    if others and owner.facts.gang.outcome is not GangOutcome.FAILED:
        _store(state, gang, owner, names.GANG_OUTCOME, GangOutcome.FAILED.value)
        return
    for pod in others or waiting:
        if pod.ending is None:
            registry.set_ending(pod, Ending.CANCELLED)
            state.emit(FailPod(pod.facts, reason, message))


def _store(state: State, gang: Gang, pod: Pod, key: str, value: str) -> None:
    if (pod.facts.uid, key) not in gang.stored:
        gang.stored.add((pod.facts.uid, key))
        state.emit(Annotate(pod.facts, {key: value}))


def _waits_in_line(state: State, ask: Ask) -> bool:
    """Whether an earlier gang that could one day fit is waiting in the same leaf."""
    rank, capacity = order(ask), state.nodes.capacity
    return any(
        order(other) < rank
        and all(amount <= capacity.get(name, 0) for name, amount in other.request.items())
        and not check_size(other.app.accounts if other.app else (), other.charge, len(other.pods))
        and all(next(state.nodes.closest(pod.facts), None) for pod in (other.pods[0], other.pods[-1]))
        for other in (ask.queue.waiting_gangs if ask.queue else ())
    )
