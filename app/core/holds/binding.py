"""From the bind webhook to the Binding's outcome.

A Binding names the version of the pod that it was made for, so any later write to the pod voids it.
That is how a Binding whose fate is unknown, after a time-out or from a process that died, is fenced off.
"""

import math
from collections.abc import Iterable, Iterator, Sequence

from app.core.base.journal import Kind
from app.core.books import registry, totals
from app.core.books.state import State
from app.core.holds import grants, wakes
from app.core.records.asks import Ask
from app.core.records.pod import SETTLED, Pod, Stage
from app.core.records.queues.quota import check_held
from app.core.records.run_time import UNKNOWN
from app.core.seating.by_domain import topology
from app.core.seating.quota_reservations import check_kept
from app.core.seating.reservations import check_beside, standing_in_the_way
from app.model.instructions import Bind, Fence
from app.model.refusals import AwaitingGang, AwaitingTurn, BindFailed, Lapse, OtherNode, Refusal
from app.model.topology import TopologyRequest

BIND_WAIT = 20.0  # below the scheduler's httpTimeout
DOUBT_LIMIT = 65.0  # the API server abandons a request after 60 s
MAX_CONFLICTS = 5


def called(state: State, pod: Pod) -> None:
    """The scheduler asks to bind a pod that has room."""
    pod.progress.bind_called_at, pod.progress.due_at, pod.progress.conflicts = state.now, None, 0
    proceed(state, pod)
    if pod.has_hold:
        state.timers.at(state.now + BIND_WAIT, _give_up_waiting, state, pod, state.now)


def called_again(state: State, pod: Pod) -> None:
    """The scheduler asks again while the Binding is on its way. Both calls get its outcome."""
    pod.progress.bind_called_at = state.now


def confirmed(state: State, pod: Pod, node: str) -> None:
    """The pod is bound to `node`, by whomever."""
    grants.answer_bind(state, pod, None if node == pod.node else OtherNode(node))
    pod.progress = SETTLED


def proceed(state: State, pod: Pod) -> None:
    """Post the Binding of a pod whose bind call waits, if nothing stands in the way any more."""
    state.stalled_binds.pop(pod, None)
    if pod.ask and pod.ask.gang:
        state.deferred.review(pod.ask.gang)
    elif pod.has_hold and may_post(state, [pod]):
        post(state, pod)


def may_post(state: State, pods: Sequence[Pod]) -> bool:
    """Whether these pods of one ask can be bound now. If not, they wait or have lost their holds."""
    app, ask = pods[0].app, pods[0].ask
    if app is None or ask is None:
        return True
    charged = pods[0].charge if len(pods) == 1 else (name for pod in pods for name in pod.charge)
    if not state.jobs.block_grants and (refusal := check_held(app, charged)):
        grants.revoke(state, ask, refusal)
        return False
    # A refused pod is bound only once it bears the wake mark, so a restart need not doubt a whole backlog.
    unmarked = [pod for pod in pods if pod.facts.failed_attempt and not pod.facts.woken]
    for pod in unmarked:
        if not pod.progress.woken:
            wakes.wake(state, pod)
    if (
        unmarked
        or state.jobs.block_grants
        or any(account.pods_in_doubt and account.is_limited for account in app.accounts)
    ):
        state.stalled_binds[pods[0]] = None
        return False
    return True


def post(state: State, pod: Pod) -> None:
    totals.move(state, pod, Stage.BINDING, pod.node)
    pod.progress.woken = False  # a wake that is still unsent is dropped, as it would void the Binding
    app, gang = pod.app, pod.gang
    outcome = gang.outcome if gang and gang.ref is None else None
    receipt = app.receipt(pod.facts) if app else None
    if pod.run_time is not UNKNOWN and pod.ask and not pod.ask.urgent:
        note_backfill(state, pod.ask, [pod])
    if receipt and pod.progress.is_backfill:
        receipt = receipt._replace(backfilled_for=max(pod.run_time.end(state.now) - state.now, 0.001))
    state.emit(Bind(pod.facts, pod.node, receipt, outcome, _inherited_topology(state, pod)))


def conflicted(state: State, pod: Pod) -> None:
    """The pod changed under the Binding, and its facts are now fresh."""
    pod.progress.conflicts += 1
    if (
        pod.progress.conflicts > MAX_CONFLICTS
        or pod.progress.bind_called_at is None
        or not _is_wanted(state, pod)
    ):
        failed(state, pod, "the pod kept changing while it was being bound")
    else:
        totals.move(state, pod, Stage.OFFERED, pod.node)
        proceed(state, pod)


def failed(state: State, pod: Pod, problem: str) -> None:
    grants.answer_bind(state, pod, BindFailed(problem))
    # The rest of its gang is bound already, so its room is worth keeping for the scheduler's next try.
    if pod.ask and grants.is_part_bound(pod.ask):
        _hold_again(state, pod)
    elif pod.ask and _is_wanted(state, pod):
        totals.move(state, pod, Stage.OFFERED, pod.node)
        grants.lapse(state, pod.ask, Lapse.BIND_FAILED, pod)
    else:
        _let_go(state, pod)


def unknown(state: State, pod: Pod, problem: str) -> None:
    """The pod keeps its room and quota until the fence shows what became of it."""
    grants.answer_bind(state, pod, BindFailed(problem))
    pod.progress.fencing = True
    state.emit(Fence(pod.facts))


def fenced(state: State, pod: Pod) -> None:
    """No earlier Binding can apply to this unbound pod any more."""
    totals.set_in_doubt(state, pod, False)
    if pod.progress.fencing:
        pod.progress.fencing = False
        _hold_again(state, pod)


def doubt_unbound(state: State) -> Iterator[None]:
    """On taking over: any pod that the last process could have been binding may yet turn up bound."""
    in_doubt = []
    for pod in list(state.books.unbound):
        facts = pod.facts
        if pod.stage is Stage.BINDING:
            unknown(state, pod, "the leader changed")
        elif (
            pod.app
            and pod.stage is Stage.WAITING
            and not facts.gated
            and (facts.woken or not facts.failed_attempt)
        ):
            totals.set_in_doubt(state, pod, True)
            in_doubt.append(pod)
        yield
    state.timers.at(state.now + DOUBT_LIMIT, _start_trusting, state, in_doubt)


def fence_in_doubt(state: State, pods: Iterable[Pod]) -> None:
    """Fence those that still wait. The ones that got a hold are charged, and so can do no harm."""
    for pod in pods:
        if pod.in_doubt and pod.stage is Stage.WAITING and not pod.gone:
            state.emit(Fence(pod.facts))


def _start_trusting(state: State, pods: list[Pod]) -> None:
    def trust() -> Iterator[None]:
        for pod in pods:
            totals.set_in_doubt(state, pod, False)
            yield

    if pods := [pod for pod in pods if pod.in_doubt and pod.stage is not Stage.BOUND and not pod.gone]:
        state.jobs.before_grants(trust())


def note_backfill(state: State, ask: Ask, pods: list[Pod]) -> None:
    """Note which of the ask's pods a reservation would have kept out, but for their run times.

    A gang is judged before its ask is split, since every reservation yields to the members after that.
    """
    pods = [pod for pod in pods if pod.run_time is not UNKNOWN]
    kept = check_kept(state, ask, math.inf, is_charged=True) if pods else None
    for pod in pods:
        timed = {other: each for other, each in standing_in_the_way(state, ask, pod.node).items() if each.due}
        delays = (kept and kept.due) or check_beside(state, pod, pod.node, timed, [pod.facts], math.inf)
        pod.progress.is_backfill = bool(delays)


def note_topology(state: State, ask: Ask, pods: list[Pod]) -> None:
    """Members take on their gang's topology, so that it outlasts the pod that asked for it."""
    gang = pods[0].gang if pods else None
    if gang and gang.topologies and (request := topology.joint_request(state, ask)):
        for pod in pods:
            if pod.topology_key and pod in gang.pods and gang.pods[pod].topology != request:
                registry.set_topology(state, gang, pod, request)


def _inherited_topology(state: State, pod: Pod) -> TopologyRequest | None:
    """What its Binding must record for a restart: None if the pod says as much itself."""
    if not (pod.gang and pod.ask and pod.topology_key) or pod.is_placeholder:
        return None
    note_topology(state, pod.ask, [pod])
    request, own = pod.gang.pods[pod].topology, pod.facts.gang.topology
    return None if request and own and request[:2] == own[:2] else request


def _is_wanted(state: State, pod: Pod) -> bool:
    """False if the pod's hold was taken back while its Binding was on its way."""
    in_no_queue = not pod.is_managed
    return state.acting and (in_no_queue or (pod.ask is not None and pod.ask.held_at is not None))


def _hold_again(state: State, pod: Pod) -> None:
    if pod.ask and _is_wanted(state, pod):
        totals.move(state, pod, Stage.HELD, pod.node)
        pod.progress.filter_refused = True
        grants.renew(state, pod)
        grants.clear_misfits(state, pod.node)
    else:
        _let_go(state, pod)


def _let_go(state: State, pod: Pod) -> None:
    state.note(Kind.POD_REVOKED, pod)
    totals.move(state, pod, Stage.WAITING, "")
    if pod.ask and not pod.ask.is_gang:
        grants.end_backoff(state, pod.ask)
    else:
        state.deferred.review_for(pod)


def _give_up_waiting(state: State, pod: Pod, called_at: float) -> None:
    if pod.progress.bind_called_at != called_at or not pod.has_hold:
        return
    refusal: Refusal = AwaitingTurn(pod.queue.path if pod.queue else "")
    if pod.ask and pod.ask.is_gang:
        members = len(pod.ask.pods)
        refusal = AwaitingGang(members, members, members)
    grants.answer_bind(state, pod, refusal)
