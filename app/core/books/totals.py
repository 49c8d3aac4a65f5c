"""The only writer of totals. A pod is taken off the books, changed, and put back on."""

from collections.abc import Collection, Mapping

from app.core.books import device_charges, ends
from app.core.books.charges import charge_on
from app.core.books.state import State
from app.core.records.application import Application
from app.core.records.asks import Ask, Lane
from app.core.records.pod import Pod, Stage
from app.core.records.queues.accounts import Account
from app.core.records.queues.queue import Queue
from app.core.records.run_time import GRACE
from app.core.records.triggers import Change, NodeChanged, PodChanged
from app.model.counts import Counts, K
from app.model.flavors import Flavoring
from app.model.pod import PodFacts
from app.model.resources import Resources


def enter(state: State, pod: Pod) -> None:
    """Put the pod on the books as it stands."""
    if pod.facts.device_claims:
        share_claims(state, pod, bool(pod.node))
    _book(state, pod, 1)
    _recount(state, pod.app)


def strike(state: State, pod: Pod) -> None:
    """Take the pod off the books, and wake what waits for its room or quota."""
    if pod.node and pod.ends_at > state.now + GRACE:
        ends.note_surprise(state)
    if pod.facts.endless and pod.stage is Stage.BOUND:
        for account in pod.app.accounts if pod.app else ():
            account.endless_left_at = state.now
    _book(state, pod, -1)
    for meter in pod.app.meters if pod.app and pod.stage is Stage.BOUND else ():
        meter.note_end(state.now - pod.started)
    if pod.facts.device_claims:
        share_claims(state, pod, False)
    _recount(state, pod.app)
    _signal_release(state, pod, pod.node)


def move(state: State, pod: Pod, stage: Stage, node: str) -> None:
    """Give the pod room on `node`, or with no node take its room away."""
    left = pod.node
    if node == left:
        if node and (change := (pod.stage is Stage.BOUND) - (stage is Stage.BOUND)):
            state.books.held_on.change(node, change)
        pod.stage = stage
        return
    if node and left:  # most holds move once, to a node in the scheduler's sample
        _book_room(state, pod, -1)
        pod.stage, pod.node = stage, node
        _book_room(state, pod, 1)
        recharge(state, pod)
        state.waitlist.room_freed(left)
        if pod.facts.claims:
            state.waitlist.signal(Change.VOLUMES)
        if pod.facts.devices:
            state.waitlist.signal(Change.DEVICES)
        return
    _book(state, pod, -1)
    pod.stage, pod.node, pod.leaving = stage, node, False
    enter(state, pod)
    state.waitlist.signal(Change.NEIGHBOURS)
    _signal_release(state, pod, left)


def restate(state: State, pod: Pod, facts: PodFacts) -> None:
    """Give the pod new facts."""
    old = pod.facts
    if facts.device_claims and facts.shared_claims != old.shared_claims:
        strike(state, pod)
        pod.facts = facts
        enter(state, pod)
        return
    if (
        facts.request != old.request
        or facts.priority != old.priority
        or facts.uid != old.uid
        or facts.endless != old.endless
    ):
        _book(state, pod, -1)
        pod.facts = facts
        _book(state, pod, 1)
        if facts.request != old.request:
            _signal_release(state, pod, pod.node)
        return
    pod.facts = facts
    recharge(state, pod)
    if pod.node:
        ends.renew(state, pod)
        state.nodes.seat(facts, pod.node, pod.permanent)
        if facts.labels != old.labels or facts.deleted_at != old.deleted_at:
            state.waitlist.signal(Change.NEIGHBOURS)


def recharge(state: State, pod: Pod) -> bool:
    """Book the pod anew if its charge is no longer what is booked. Returns whether it was not."""
    charge = charge_on(state, pod, pod.node)
    if charge is pod.charge or charge == pod.charge or pod.gone:
        return False
    _book(state, pod, -1)
    enter(state, pod)
    state.waitlist.quota_freed(pod.app.accounts if pod.app else ())
    if pod.ask:
        relane(state, pod.ask)
    return True


def set_flavors(state: State, ask: Ask | None, flavorings: Mapping[Pod, Flavoring | None]) -> None:
    """Confine these pods of an ask to a flavoring each, or to none, and have the ask need that charge."""
    changed = [pod for pod, flavoring in flavorings.items() if pod.flavoring != flavoring]
    if not changed:
        return
    for pod in changed:
        pod.flavoring = flavorings[pod]
        state.nodes.flavors.confine(pod.facts.uid, pod.flavoring)
    if ask and ask.lane:
        _book_exposed(ask, ask.lane, -1)
        ask.add_up()
        _book_exposed(ask, ask.lane, 1)
    elif ask:
        ask.add_up()


def set_leaving(state: State, pod: Pod, leaving: bool) -> None:
    if pod.leaving != leaving and pod.node and not pod.gone:
        pod.leaving = leaving
        if leaving:
            state.books.leaving[pod] = None
        else:
            state.books.leaving.pop(pod, None)
        if pod.app:
            _book_leaving(pod.app, pod.charge, 1 if leaving else -1)
        state.waitlist.signal(NodeChanged(pod.node))
        state.waitlist.signal(PodChanged(pod))


def set_in_doubt(state: State, pod: Pod, in_doubt: bool) -> None:
    if pod.in_doubt != in_doubt and not pod.gone:
        _book(state, pod, -1)
        pod.in_doubt = in_doubt
        _book(state, pod, 1)


def set_daemon_traits(state: State, pod: Pod, permanent: bool, required_node: str) -> None:
    strike(state, pod)
    pod.permanent, pod.required_node = permanent, required_node
    enter(state, pod)


def join_lane(state: State, ask: Ask) -> None:
    _book_exposed(ask, state.waitlist.add(ask), 1)


def leave_lane(state: State, ask: Ask) -> None:
    if lane := ask.lane:
        state.waitlist.remove(ask, lane)
        _book_exposed(ask, lane, -1)


def relane(state: State, ask: Ask) -> None:
    """Move a waiting ask to the lane that suits it now."""
    if ask.lane:
        leave_lane(state, ask)
        join_lane(state, ask)


def relane_app(state: State, app: Application) -> None:
    """The application began or ceased to count as running, which some lanes are chosen by."""
    fair = app.queue and app.queue.allowance.properties.fair_applications
    if fair or any(account.max_applications for account in app.accounts):
        for ask in list(app.asks):
            relane(state, ask)


def count_release(state: State) -> None:
    """Room that was held or reserved is free, or bound."""
    state.books.releases += 1


def list_in_queue(app: Application, queue: Queue) -> bool:
    """Returns whether it is the queue's first application of its namespace."""
    queue.apps[app] = None
    return queue.app_namespaces.change(app.namespace, 1) == 1


def unlist_from_queue(app: Application, queue: Queue) -> bool:
    """Returns whether it was the queue's last application of its namespace."""
    del queue.apps[app]
    return queue.app_namespaces.change(app.namespace, -1) == 0


def correct(booked: dict[K, int], actual: Mapping[K, int]) -> None:
    """Overwrite a total that the audit found to be wrong."""
    booked.clear()
    booked.update(actual)


def relist(state: State, pod: Pod, node: str) -> None:
    """List the pod on this node, and as leaving, just if its own record says so."""
    books = state.books
    (books.on_node.add if node and pod.node == node and not pod.gone else books.on_node.discard)(node, pod)
    books.leaving.pop(pod, None)
    if pod.leaving and pod.node and not pod.gone:
        books.leaving[pod] = None


def reseat(state: State, node: str) -> None:
    """Seat on the node exactly the pods that are booked there."""
    for facts in list(state.nodes.seated(node).values()):
        state.nodes.unseat(facts, node)
        # A pod has one entry in the label index, which went with this seat even if it was the wrong one.
        if (pod := state.books.pods.get(facts.uid)) and pod.node not in ("", node):
            state.nodes.seat(pod.facts, pod.node, pod.permanent)
    for pod in state.books.on_node.get(node, ()):
        state.nodes.seat(pod.facts, node, pod.permanent)


def correct_counts(account: Account, running: int, pods_in_doubt: int) -> None:
    account.running, account.pods_in_doubt = running, pods_in_doubt


def correct_holds(state: State, node: str, holds: int) -> None:
    state.books.held_on.change(node, holds - state.books.held_on.get(node, 0))


def correct_app(state: State, app: Application, has_run: bool, counted: bool, pods_in_doubt: int) -> None:
    app.has_run, app.counted, app.pods_in_doubt = has_run, counted, pods_in_doubt
    state.deferred.relane(app)


def correct_priorities(queue: Queue, counts: Counts[int]) -> None:
    queue.reset_priorities(counts)


def promise(state: State, app: Application | None, charge: Resources, sign: int) -> None:
    """Keep quota for an ask that waits for its victims, or give it back."""
    if app is None:
        return
    app.promised.add(charge, sign)
    for account in app.accounts:
        account.promised.add(charge, sign)
    if sign < 0:
        state.waitlist.quota_freed(app.accounts)
    _recount(state, app)


def set_has_run(state: State, app: Application, has_run: bool) -> None:
    app.has_run = has_run
    _recount(state, app)


def transfer(state: State, app: Application, queue: Queue | None) -> None:
    """Move everything that the application has on the books to the accounts that `queue` gives it."""
    members = app.members()
    for pod in members:
        ends.unbook(state, pod)
    _book_app(state, app, -1)
    app.queue = queue
    app.accounts = state.tree.accounts_for(queue, app.submission.user) if queue else ()
    app.meters = state.tree.meters_for(queue, app.submission.user) if queue else ()
    app.user_meter = next((meter for meter in app.meters if meter.user), None)
    _book_app(state, app, 1)
    for pod in members:
        ends.book(state, pod)
    for key in {need.key: None for pod in members for need in pod.facts.shared_claims}:
        _recharge_all(state, state.cluster.device_pods.get(key, ()))


def share_claims(state: State, pod: Pod, takes_room: bool) -> None:
    """List the pod as holding its shared device claims, or not, and pass their charges on if need be."""
    _recharge_all(state, device_charges.share(state, pod, takes_room))


def _recharge_all(state: State, pods: Collection[Pod]) -> None:
    """A gang joins its lane again once, and not for each member."""
    asks = [pod.ask for pod in pods if pod.ask and pod.ask.lane and pod.ask.is_gang]
    for ask in asks:
        leave_lane(state, ask)
    for pod in list(pods):
        recharge(state, pod)
    for ask in dict.fromkeys(asks):
        join_lane(state, ask)


def _book(state: State, pod: Pod, sign: int) -> None:
    state.effort.spend(2 * len(pod.facts.request))
    if pod.flavoring:
        state.nodes.flavors.confine(pod.facts.uid, pod.flavoring if sign > 0 else None)
    if sign > 0:
        pod.charge = charge_on(state, pod, pod.node)
        if pod.facts.device_claims:
            pod.paid_claims = device_charges.paid_by(state, pod)
        ends.book(state, pod)
    else:
        ends.unbook(state, pod)
    if pod.node:
        _book_room(state, pod, sign)
        state.books.priorities_on_nodes.change(pod.facts.priority, sign)
    app = pod.app
    if app is None:
        return
    charge = pod.charge
    if pod.node:
        app.used.add(charge, sign)
        for account in app.accounts:
            account.used.add(charge, sign)
        for meter in app.meters:
            meter.count(charge, sign)
        if pod.leaving:
            _book_leaving(app, charge, sign)
        if pod.facts.endless:
            app.endless.add(charge, sign)
            for account in app.accounts:
                account.endless.add(charge, sign)
        if app.lanes or app.user_meter:
            state.waitlist.rerank_lanes(app)
    else:
        _book_waiting(state, pod, app, sign)
    if app.queue:
        state.waitlist.rerank(app.queue)


def _book_leaving(app: Application, charge: Resources, sign: int) -> None:
    app.leaving.add(charge, sign)
    for account in app.accounts:
        account.leaving.add(charge, sign)


def _book_room(state: State, pod: Pod, sign: int) -> None:
    if pod.stage is not Stage.BOUND:
        state.books.held_on.change(pod.node, sign)
    if sign > 0:
        state.nodes.seat(pod.facts, pod.node, pod.permanent)
        state.books.on_node.add(pod.node, pod)
        if pod.leaving:
            state.books.leaving[pod] = None
    else:
        state.nodes.unseat(pod.facts, pod.node, pod.permanent)
        state.books.leaving.pop(pod, None)
        state.books.on_node.discard(pod.node, pod)


def _book_waiting(state: State, pod: Pod, app: Application, sign: int) -> None:
    charge, priority = pod.charge, pod.facts.priority
    app.pending.add(charge, sign)
    app.priorities.change(priority, sign)
    if app.queue:
        app.queue.count_priority(priority, sign)
        for queue in app.queue.lineage:
            queue.pending.add(charge, sign)
    if pod.in_doubt:
        app.pods_in_doubt += sign
        for account in app.accounts:
            account.pods_in_doubt += sign
        if sign > 0:
            state.deferred.fence(pod)


def _book_exposed(ask: Ask, lane: Lane, sign: int) -> None:
    if ask.app and not lane.gated:
        for account in ask.app.accounts:
            account.exposed.add(ask.charge, sign)
            account.exposed_apps.change(ask.app, sign)


def _book_app(state: State, app: Application, sign: int) -> None:
    if app.queue is None:
        return
    for account in app.accounts:
        account.used.add(app.used, sign)
        account.leaving.add(app.leaving, sign)
        account.promised.add(app.promised, sign)
        account.endless.add(app.endless, sign)
        account.running += sign * app.counted
        account.pods_in_doubt += sign * app.pods_in_doubt
    for meter in app.meters:
        meter.count(app.used, sign)
    if sign < 0 and app.counted:
        state.waitlist.quota_freed(app.accounts)
    for queue in app.queue.lineage:
        queue.pending.add(app.pending, sign)
    for priority, pods in app.priorities.items():
        app.queue.count_priority(priority, sign * pods)
    state.waitlist.rerank(app.queue)


def _recount(state: State, app: Application | None) -> None:
    if app is None or app.counted == (counted := bool(app.has_run or app.used or app.promised)):
        return
    app.counted = counted
    for account in app.accounts:
        account.running += 1 if counted else -1
    if not counted:
        state.waitlist.quota_freed(app.accounts)
    if app.asks:
        state.deferred.relane(app)


def _signal_release(state: State, pod: Pod, node: str) -> None:
    if node:
        count_release(state)
        state.waitlist.room_freed(node)
        state.waitlist.pod_left(pod)
        if pod.facts.claims:
            state.waitlist.signal(Change.VOLUMES)
        if pod.facts.devices:
            state.waitlist.signal(Change.DEVICES)
