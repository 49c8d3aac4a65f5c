"""Usher's scheduling gate: which pods get it, and which lose it before they have a hold.

The scheduler retries every pod that it refused each time one ends, and nothing can jump that line. So a pod
that would wait is kept out of it.
"""

from collections.abc import Sequence
from itertools import islice

from app.core.books import totals
from app.core.books.charges import charge_on
from app.core.books.state import State
from app.core.holds import wakes
from app.core.intake import applications, membership, submissions
from app.core.intake.pod_kinds import is_managed
from app.core.records.application import Application
from app.core.records.asks import Ask, Lane
from app.core.records.pod import Pod
from app.core.records.queues.accounts import Account
from app.core.records.queues.queue import Queue
from app.model.pod import PodFacts
from app.model.refusals import NoRoom


def would_wait(state: State, facts: PodFacts) -> bool:
    """Whether a pod about to be created would wait: for quota, for room or for its gang."""
    facts = state.nodes.devices.pod_with_devices(submissions.completed(state, facts))
    if (
        not state.status.ready
        or facts.node_name
        or facts.gang.placeholder
        or not is_managed(state, facts._replace(other_gates=()))
    ):
        return False
    app = state.books.find_app(facts.namespace, membership.id_for(state, facts))
    if app and app.pods:
        if app.placeholders and facts.gang.group:
            return False  # its quota is held by a placeholder
        queue, accounts = app.queue, app.accounts
    else:
        path = applications.choose_queue(state, facts.namespace, facts.submission)
        if not isinstance(path, str):
            return False
        queue = state.tree.preview(path, facts.namespace)
        accounts = state.tree.accounts_for(queue, facts.submission.user)
    if queue and queue.allowance.properties.state != "open":
        return True
    return _is_in_gang(facts, queue) or _lacks_room(state, facts) or _lacks_quota(state, accounts, app, facts)


def release_preemptor(state: State, lane: Lane, ask: Ask, refusal: NoRoom) -> bool:
    """Ungate a lane's first ask if the scheduler could preempt for it by priority. Returns whether it did.

    The next one follows when this has left its lane: until then it would fare no better.
    """
    lowest = min(state.books.priorities_on_nodes, default=ask.priority) if lane.gated else ask.priority
    could_help = lowest < ask.priority and any(failure.eviction_helps for failure in refusal.failures)
    if not (could_help and all(pod.facts.may_preempt for pod in ask.pods)) or state.waitlist.twin(lane):
        return False
    ungate(state, ask)
    return True


def ungate(state: State, ask: Ask) -> None:
    for pod in ask.pods:
        wakes.ungate(state, pod)
    totals.relane(state, ask)


def _is_in_gang(facts: PodFacts, queue: Queue | None) -> bool:
    marks = facts.gang
    is_auto = queue is not None and queue.allowance.properties.auto_gangs
    return bool(marks.spec or marks.group or (marks.ref and (marks.ref.asked or is_auto)))


def _lacks_room(state: State, facts: PodFacts) -> bool:
    if facts.past_limit or state.nodes.obstacle(facts):
        return True
    if state.nodes.minds_neighbours(facts):
        return True  # counting those may take long, and the gate comes off at once if there is room
    nodes = islice(state.nodes.fitting(facts), len(state.reservations.by_node) + 1)
    return all(node in state.reservations.by_node for node in nodes)


def _lacks_quota(state: State, accounts: Sequence[Account], app: Application | None, facts: PodFacts) -> bool:
    charge = charge_on(state, Pod(facts, state.now, app), "") if facts.devices else facts.request
    flavorings = state.nodes.flavor_options(facts, charge) if state.nodes.flavors.asked_in(charge) else ()
    for account in accounts:
        ahead = account.pending if isinstance(account, Queue) else account.exposed
        if account.reservations or account.exceeded_by(charge, ahead):
            return True
        # Any of the pods ahead may be given the same flavor.
        if any(account.exceeded_by(each.added_to(charge), each.added_to(ahead)) for each in flavorings):
            return True
        if not account.has_place_for(app, account.exposed_apps):
            return True
    return False
