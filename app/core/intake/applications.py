"""Applications: placing them in a queue, their states, and their end."""

from collections.abc import Iterator

from app.config.partition import MAX_QUEUE_DEPTH, QUEUE_NAME, RECOVERY_QUEUE, ROOT
from app.core.base.journal import Entry, Kind
from app.core.books import closings, receipts, registry, totals
from app.core.books.state import State
from app.core.gangs import joining, life_cycle
from app.core.gangs.queueing import dequeue, enqueue, recheck_run_time
from app.core.preemption import run_limits
from app.core.records import app_ids
from app.core.records.application import Application, AppState, Tenant
from app.core.records.pod import Pod, Stage
from app.core.records.queues.placement import place
from app.core.records.queues.queue import Queue
from app.core.records.queues.tree import MAX_DYNAMIC_QUEUES
from app.core.records.triggers import Change
from app.model.gang import GangOutcome
from app.model.pod import PodFacts, Submission
from app.model.refusals import Unplaced
from app.model.wording import describe_removal

COMPLETING_TIME = 30.0
EMPTY_QUEUE_TIME = 10.0


def admit(state: State, app_id: str, facts: PodFacts) -> Application:
    """The pod's application. Its first pod fixes the queue and the user."""
    app = state.books.find_app(facts.namespace, app_id)
    if app and not app.is_idle:
        return app
    receipt = facts.receipt
    submission = facts.submission._replace(user=receipt.user) if receipt else facts.submission
    submitted = receipt.submitted if receipt else facts.created
    if app:
        # An idle one is placed afresh, as it would be after a restart.
        _leave_queue(state, app)
        app.submission, app.submitted, app.originator = submission, submitted, ""
    else:
        app = Application(facts.namespace, app_id, submission, submitted)
        app.generated = app_ids.is_shared(app_id, facts.namespace) or app_ids.is_unique(app_id, facts)
        registry.add_app(state, app)
    set_vetted(state, app, None if receipt else submission)
    if receipt and could_be_charged(state, receipt.queue):
        _settle_in(state, app, _recorded_queue(state, app, receipt.queue), None)
    else:
        _place(state, app, is_bound=bool(facts.node_name))
    if not app.states:
        _enter_state(state, app, AppState.NEW)
    return app


def set_vetted(state: State, app: Application, submission: Submission | None) -> None:
    """Remember that the rules place this submission as they do the application, or with None forget."""
    if app.generated and app_ids.is_shared(app.id, app.namespace):
        if app.vetted:
            state.cluster.vetted_apps.pop((app.namespace, app.vetted), None)
        if submission:
            state.cluster.vetted_apps[app.namespace, submission] = app
    app.vetted = submission


def choose_queue(state: State, namespace: str, submission: Submission) -> str | tuple[str, ...]:
    """The path of a leaf, which may not exist yet, or the causes of rejection."""
    facts = state.cluster.namespaces.get(namespace)
    if facts is None:  # its annotations may set a quota
        return (f"namespace {namespace} is not known yet",)
    tags = {"namespace": namespace}
    if facts.parent_queue:
        tags["namespace.parentqueue"] = facts.parent_queue
    tree = state.tree
    path = place(
        state.partition.rules, tree.queues, requested=submission.queue, user=submission.user, tags=tags
    )
    if isinstance(path, str) and path not in tree.queues and tree.dynamic_count >= MAX_DYNAMIC_QUEUES:
        return (f"queue {path} would pass the limit of {MAX_DYNAMIC_QUEUES} dynamic queues",)
    return path


def place_again(state: State, apps: list[Application]) -> Iterator[None]:
    """Bring applications in line with new rules, limits or namespace annotations."""
    for app in apps:
        if state.books.find_app(app.namespace, app.id) is app:
            set_vetted(state, app, None)
            is_bound = any(
                pod.stage in (Stage.BINDING, Stage.BOUND) for pod in (*app.pods, *app.placeholders)
            )
            if app.queue and app.unplaced is None and (is_bound or not app.pods):
                _settle_in(state, app, app.queue, None)
            else:
                before = app.queue
                _place(state, app, is_bound=is_bound)
                for pod in app.pods if before and before.draining else ():
                    tell_of_removal(state, pod, before)
            life_cycle.outdate(state, app.gangs)
            update_state(state, app)
        yield
    state.waitlist.signal(Change.EVERYTHING)


def tell_of_removal(state: State, pod: Pod, before: Queue | None) -> None:
    """Give a waiting pod an event, if it is no longer in its queue because that was removed."""
    if before and before.draining and pod.queue is not before:
        message = describe_removal(before.path, pod.queue.path if pod.queue else "")
        state.announce(pod, "QueueRemoved", message, warning=True)


def resubmit(state: State, app: Application) -> None:
    """A rejected application's first pod has gone. The next may name a better queue."""
    first = next(iter(app.pods)).facts
    set_vetted(state, app, None)
    app.submission, app.submitted, app.originator = first.submission, first.created, first.uid
    state.jobs.before_grants(place_again(state, [app]))


def recover(state: State, app: Application) -> None:
    """A pod of an application that has no queue turned up bound."""
    _settle_in(state, app, state.tree.ensure(RECOVERY_QUEUE), app.unplaced)


def refresh_queue(state: State, queue: Queue) -> None:
    if queue.dynamic and state.tree.refresh(queue):
        state.waitlist.rerank(queue)
        if waiting := [app for app in queue.apps if app.pending]:
            state.jobs.before_grants(place_again(state, waiting))


def update_state(state: State, app: Application) -> None:
    """Put the application in the state that its pods and its gang call for."""
    if state.books.find_app(app.namespace, app.id) is not app:
        return
    if app.pods:
        _enter_state(state, app, _state_with_pods(app))
        return
    failed = app.state is AppState.FAILING
    totals.set_has_run(state, app, False)
    if not app.placeholders and (failed or app.state is AppState.REJECTED):
        _finish(state, app, AppState.FAILED if failed else AppState.REJECTED)
    elif not failed and app.state not in (AppState.COMPLETING, AppState.REJECTED):
        _enter_state(state, app, AppState.COMPLETING)
        state.timers.at(state.now + COMPLETING_TIME, _complete, state, app, app.states[-1])


def _state_with_pods(app: Application) -> AppState:
    gang = next(iter(app.gangs)) if app.gangs else None
    is_whole_app = gang is not None and len(gang.pods) == len(app.pods)
    if gang and gang.failure and is_whole_app:
        return AppState.FAILING
    if app.queue is None or (gang and gang.too_large and is_whole_app):
        return AppState.REJECTED
    if app.has_run or (gang and gang.outcome is GangOutcome.STARTED):
        return AppState.RUNNING
    if gang and gang.assembling:
        return AppState.RESERVING
    return AppState.RESUMING if gang and app.placeholders else AppState.ACCEPTED


def _enter_state(state: State, app: Application, new: AppState) -> None:
    if app.states and app.state is new:
        return
    if app.states and app.state is AppState.NEW and new not in (AppState.ACCEPTED, AppState.REJECTED):
        _enter_state(state, app, AppState.ACCEPTED)
    if new is AppState.FAILING:
        app.gave_up = next(gang.failure[1] for gang in app.gangs if gang.failure)
    app.states = [*app.states[-19:], (state.now, new)]
    queue = app.queue.path if app.queue else ""
    state.journal.note(Entry(state.now, Kind.APP_STATE, queue, app.namespace, app.id, detail=new))


def _complete(state: State, app: Application, entered: tuple[float, AppState]) -> None:
    if app.states[-1] is not entered:
        return
    if app.placeholders:
        state.timers.at(state.now + 1, _complete, state, app, entered)
    else:
        _finish(state, app, AppState.COMPLETED)


def _finish(state: State, app: Application, final: AppState) -> None:
    _enter_state(state, app, final)
    app.last_queue = app.queue.path if app.queue else ""
    _leave_queue(state, app)
    _set_tenant(state, app, None)
    set_vetted(state, app, None)
    registry.finish_app(state, app)


def _place(state: State, app: Application, *, is_bound: bool) -> None:
    path = choose_queue(state, app.namespace, app.submission)
    if isinstance(path, str):
        _settle_in(state, app, state.tree.ensure(path), None)
    else:
        unplaced = Unplaced(app.id, app.submission.user.name, path)
        _settle_in(state, app, state.tree.ensure(RECOVERY_QUEUE) if is_bound else None, unplaced)


def _recorded_queue(state: State, app: Application, path: str) -> Queue:
    """A running application never moves. If no rule would make its queue now, that queue was removed."""
    if path in state.tree.queues:
        return state.tree.queues[path]
    submissions = (app.submission, app.submission._replace(queue=path))
    creatable = any(choose_queue(state, app.namespace, submission) == path for submission in submissions)
    queue = state.tree.ensure(path)
    if not creatable:
        state.tree.retire(queue)
    return queue


def could_be_charged(state: State, path: str) -> bool:
    """A receipt is only an annotation, so it gets no more than a placement rule could give."""
    root, *names = path.split(".", MAX_QUEUE_DEPTH)
    is_valid = root == ROOT and 0 < len(names) < MAX_QUEUE_DEPTH and all(map(QUEUE_NAME.fullmatch, names))
    has_room = path in state.tree.queues or len(state.tree.queues) < 2 * MAX_DYNAMIC_QUEUES
    return is_valid and has_room and path != RECOVERY_QUEUE


def _settle_in(state: State, app: Application, queue: Queue | None, unplaced: Unplaced | None) -> None:
    if queue and queue is not app.queue and totals.list_in_queue(app, queue):
        refresh_queue(state, queue)
    accounts = state.tree.accounts_for(queue, app.submission.user) if queue else ()
    sorting = queue.allowance.properties if queue else None
    meters = state.tree.meters_for(queue, app.submission.user) if queue else ()
    controls = (meters, closings.closed_at(state, queue) if queue and state.books.closed_at else None)
    terms = (accounts, [bool(account.max_applications) for account in accounts], sorting, *controls)
    if queue is not app.queue or unplaced != app.unplaced:
        members = app.members()
        for pod in members:
            dequeue(state, pod)
        if queue is not app.queue:
            _leave_queue(state, app)
        totals.transfer(state, app, queue)
        app.unplaced = unplaced
        for pod in members:
            enqueue(state, pod)
            receipts.owe(state, pod)
    elif terms != app.lane_terms:
        asks = list(app.asks)
        for ask in asks:
            totals.leave_lane(state, ask)
        totals.transfer(state, app, queue)
        for ask in asks:
            totals.join_lane(state, ask)
        for pod in list(app.pods):
            run_limits.watch(state, pod)
            recheck_run_time(state, pod)
    app.lane_terms = terms
    if sorting and sorting.auto_gangs != app.auto_gangs:
        app.auto_gangs = sorting.auto_gangs
        joining.reconsider(state, app, app.pods)
    if app.generated:
        path = queue.path if queue and unplaced is None else ""
        _set_tenant(state, app, Tenant.of(app.namespace, app.submission, path))


def _set_tenant(state: State, app: Application, tenant: Tenant | None) -> None:
    if tenant == app.tenant:
        return
    if app.tenant:
        state.cluster.tenant_apps.discard(app.tenant, app)
    app.tenant = tenant
    if tenant and app_ids.is_shared(app.id, app.namespace):
        state.cluster.tenant_apps.add(tenant, app)


def _leave_queue(state: State, app: Application) -> None:
    queue = app.queue
    if queue is None:
        return
    totals.transfer(state, app, None)
    if totals.unlist_from_queue(app, queue) and queue.apps:
        refresh_queue(state, queue)
    if not queue.apps:
        state.timers.at(state.now + EMPTY_QUEUE_TIME, remove_queue, state, queue)


def remove_queue(state: State, queue: Queue) -> None:
    """A queue may have kept others from being made: by draining under their name, or by the limit."""
    was_in_the_way = queue.draining or state.tree.dynamic_count >= MAX_DYNAMIC_QUEUES
    state.tree.remove_if_unused(queue)
    if was_in_the_way and queue.path not in state.tree.queues:
        state.jobs.before_grants(place_again(state, [app for app in state.books.all_apps() if app.unplaced]))
