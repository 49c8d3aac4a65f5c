"""The only writer of totals. A pod is taken off the books, changed, and put back on."""

from app.core.books.state import State
from app.core.ordering.waitlist import Change
from app.core.records.application import Application
from app.core.records.pod import Pod, Stage
from app.core.records.queue import Queue
from app.model.pod import PodFacts
from app.model.resources import Resources


def enter(state: State, pod: Pod) -> None:
    _book(state, pod, 1)
    _recount(state, pod.app)


def strike(state: State, pod: Pod) -> None:
    _book(state, pod, -1)
    _recount(state, pod.app)
    _signal_release(state, pod, pod.node)


def move(state: State, pod: Pod, stage: Stage, node: str) -> None:
    """Give the pod room on `node`, or with no node take its room away."""
    left = pod.node
    if node == left:
        _count_hold(state, pod, -1)
        pod.stage = stage
        _count_hold(state, pod, 1)
        return
    if node and left:  # most holds move once, to a node in the scheduler's sample; no quota changes
        _book_room(state, pod, -1)
        pod.stage, pod.node = stage, node
        _book_room(state, pod, 1)
        state.waitlist.room_freed(left)
        return
    _book(state, pod, -1)
    pod.stage, pod.node, pod.leaving = stage, node, False
    enter(state, pod)
    state.waitlist.signal(Change.NEIGHBOURS)
    _signal_release(state, pod, left)


def restate(state: State, pod: Pod, facts: PodFacts) -> None:
    old = pod.facts
    if facts.request != old.request or facts.priority != old.priority or facts.uid != old.uid:
        _book(state, pod, -1)
        pod.facts = facts
        _book(state, pod, 1)
        if facts.request != old.request:
            _signal_release(state, pod, pod.node)
        return
    pod.facts = facts
    if pod.node:
        state.layout.seat(facts, pod.node, pod.lasting)
        if facts.labels != old.labels or facts.deleted_at != old.deleted_at:
            state.waitlist.signal(Change.NEIGHBOURS)


def set_leaving(state: State, pod: Pod, leaving: bool) -> None:
    if pod.leaving != leaving and pod.node and not pod.gone:
        _book(state, pod, -1)
        pod.leaving = leaving
        _book(state, pod, 1)
        state.waitlist.signal(pod.node)
        state.waitlist.signal(pod)


def set_doubted(state: State, pod: Pod, doubted: bool) -> None:
    if pod.doubted != doubted and not pod.gone:
        _book(state, pod, -1)
        pod.doubted = doubted
        _book(state, pod, 1)


def promise(state: State, app: Application | None, request: Resources, sign: int) -> None:
    """Keep quota for an ask that waits for its victims, or give it back."""
    if app is None:
        return
    app.promised.add(request, sign)
    for account in app.accounts:
        account.promised.add(request, sign)
        if sign < 0:
            state.waitlist.signal(account.owner)
    _recount(state, app)


def set_has_run(state: State, app: Application, has_run: bool) -> None:
    app.has_run = has_run
    _recount(state, app)


def transfer(state: State, app: Application, queue: Queue | None) -> None:
    """Move everything that the application has on the books to the accounts that `queue` gives it."""
    _book_app(state, app, -1)
    app.queue = queue
    app.accounts = state.tree.accounts_for(queue, app.submission.user) if queue else ()
    _book_app(state, app, 1)


def _book(state: State, pod: Pod, sign: int) -> None:
    if pod.node:
        _book_room(state, pod, sign)
    app = pod.app
    if app is None:
        return
    request = pod.facts.request
    if pod.node:
        app.used.add(request, sign)
        for account in app.accounts:
            account.used.add(request, sign)
        if pod.leaving:
            app.leaving.add(request, sign)
            for account in app.accounts:
                account.leaving.add(request, sign)
        state.waitlist.rerank_lanes(app)
    else:
        _book_waiting(state, pod, app, sign)
    if app.queue:
        state.waitlist.rerank(app.queue)


def _book_room(state: State, pod: Pod, sign: int) -> None:
    _count_hold(state, pod, sign)
    if sign > 0:
        state.layout.seat(pod.facts, pod.node, pod.lasting)
        state.on_node.setdefault(pod.node, {})[pod] = None
        if pod.leaving:
            state.leaving[pod] = None
    else:
        state.layout.unseat(pod.facts, pod.node, pod.lasting)
        state.leaving.pop(pod, None)
        neighbours = state.on_node[pod.node]
        del neighbours[pod]
        if not neighbours:
            del state.on_node[pod.node]


def _book_waiting(state: State, pod: Pod, app: Application, sign: int) -> None:
    request, priority = pod.facts.request, pod.facts.priority
    app.pending.add(request, sign)
    app.priorities[priority] = app.priorities.get(priority, 0) + sign
    if not app.priorities[priority]:
        del app.priorities[priority]
    if app.queue:
        app.queue.count_priority(priority, sign)
        for queue in app.queue.lineage:
            queue.pending.add(request, sign)
    if pod.doubted:
        app.doubts += sign
        for account in app.accounts:
            account.doubts += sign
        if sign > 0:
            state.to_fence[pod] = None


def _book_app(state: State, app: Application, sign: int) -> None:
    if app.queue is None:
        return
    for account in app.accounts:
        account.used.add(app.used, sign)
        account.leaving.add(app.leaving, sign)
        account.promised.add(app.promised, sign)
        account.running += sign * app.counted
        account.doubts += sign * app.doubts
        if sign < 0 and app.counted:
            state.waitlist.signal(account.owner)
    for queue in app.queue.lineage:
        queue.pending.add(app.pending, sign)
    for priority, pods in app.priorities.items():
        app.queue.count_priority(priority, sign * pods)
    state.waitlist.rerank(app.queue)


def _count_hold(state: State, pod: Pod, sign: int) -> None:
    if pod.node and pod.stage is not Stage.BOUND:
        holds = state.held_on[pod.node] = state.held_on.get(pod.node, 0) + sign
        if not holds:
            del state.held_on[pod.node]


def _recount(state: State, app: Application | None) -> None:
    if app is None or app.counted == (counted := bool(app.has_run or app.used or app.promised)):
        return
    app.counted = counted
    for account in app.accounts:
        account.running += 1 if counted else -1
        if not counted:
            state.waitlist.signal(account.owner)
    if app.asks:
        state.apps_to_relane[app] = None


def _signal_release(state: State, pod: Pod, node: str) -> None:
    if node:
        state.releases += 1
        state.waitlist.room_freed(node)
        state.waitlist.signal(pod)
        for account in pod.app.accounts if pod.app else ():
            state.waitlist.signal(account.owner)
