"""Quota preemption: a queue that stays above its max is brought back under it.

The queue may hold every pod of the cluster, so the work is a job.
The cluster changes between its slices, so each victim is checked again as it is evicted.
"""

import heapq
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from operator import itemgetter

from app.core.base.jobs import SLICE_GAP, STEPS_PER_SLICE, Job, Sliced
from app.core.base.journal import Cause, Eviction
from app.core.books.state import State
from app.core.holds import grants
from app.core.preemption import evictions, gang_evictions
from app.core.preemption.planning import victim_policy
from app.core.preemption.planning.gang_victims import GangVictim
from app.core.preemption.planning.victims import VictimRank, VictimSet
from app.core.records.application import Application
from app.core.records.pod import Pod
from app.core.records.queues.queue import Queue
from app.model.refusals import RoomKept
from app.model.resources import Resources, format_resources

CHECK_EVERY = 1.0  # whether the queue is still above its max
RETRY_AFTER = 5.0  # while budgets or guarantees protect the pods that would have to go


def check_max(state: State, queue: Queue) -> None:
    """Start evicting if the queue has been above its max for its delay, and look again while it is above."""
    delay = queue.allowance.properties.quota_preemption_delay
    above = any(queue.used.get(name, 0) > limit for name, limit in queue.max.items())
    if not (above and delay and state.partition.quota_preemption_enabled and not queue.dynamic):
        queue.over_max.began = None
        return
    if queue.over_max.began is None:
        queue.over_max.began = state.now
    if _is_due(state, queue) and state.now >= queue.over_max.next_run:
        queue.over_max.next_run = float("inf")
        evictions.once_caught_up(state, _start, state, queue)
    wait = queue.over_max.began + delay - state.now
    state.timers.by(
        state.now + (wait if 0 < wait < CHECK_EVERY else CHECK_EVERY), state.deferred.check_max, (queue,)
    )


def _is_due(state: State, queue: Queue) -> bool:
    delay = queue.allowance.properties.quota_preemption_delay
    if queue.over_max.began is None or not (delay and state.partition.quota_preemption_enabled):
        return False
    return (
        state.now >= queue.over_max.began + delay
        and state.acting
        and not state.status.stale
        and bool(_excess(queue))
    )


def _start(state: State, queue: Queue) -> None:
    def job() -> Job:
        try:
            yield from _shrink_subtree(state, queue)
        finally:
            queue.over_max.next_run = state.now + RETRY_AFTER

    state.jobs.start(job(), state.now)


def _excess(queue: Queue, freed: Resources | None = None) -> list[str]:
    return [
        name
        for name, limit in queue.max.items()
        if queue.used.get(name, 0) - queue.leaving.get(name, 0) - (freed or {}).get(name, 0) > limit
    ]


def _shrink_subtree(state: State, top: Queue) -> Job:
    """Children first, since what they must give up counts for their parent too."""
    for queue in reversed(top.subtree()):
        if _is_due(state, queue):
            yield from _revoke_holds(state, queue)
        if _is_due(state, queue):
            victims = yield from _choose(state, queue)
            yield from _evict(state, queue, victims)


def _revoke_holds(state: State, queue: Queue) -> Iterator[None]:
    """A hold in a queue above its max could not be bound, and must not cost a running pod its place."""
    for node in list(state.books.held_on):
        for pod in [pod for pod in state.books.on_node.get(node, ()) if pod.has_hold]:
            inside = pod.app and queue in pod.app.accounts
            if inside and pod.ask and pod.has_hold and any(n in pod.charge for n in _excess(queue)):
                grants.revoke(state, pod.ask, RoomKept())
        yield


def _choose(state: State, queue: Queue) -> Sliced[dict[Pod, bool]]:
    """The victims in order, each with whether it stands for its whole gang."""
    victim_set = VictimSet(state, victim_policy.for_quota(queue))
    freed = victim_set.freed[queue]
    gangs: defaultdict[Application | None, list[Pod]] = defaultdict(list)
    wholes: dict[GangVictim, Pod] = {}

    def take(pods: Iterable[Pod], *, may_break_gangs: bool) -> Iterator[None]:
        for pod in pods:
            if not (excess := _excess(queue, freed)):
                return
            if whole := victim_set.gang_of(pod):
                wholes.setdefault(whole, pod)
            elif _may_go(victim_set, pod, excess):
                if may_break_gangs or not victim_set.would_break(pod):
                    victim_set.take(pod)
                else:
                    gangs[pod.app].append(pod)
            yield

    yield from take((yield from _in_proportion(victim_set, queue, _excess(queue))), may_break_gangs=False)
    # The gang with most to give comes first, so that few are broken.
    for app in sorted(gangs, key=lambda app: -queue.share(app.used if app else {})):
        yield from take(gangs[app], may_break_gangs=True)
    yield from _take_gangs(victim_set, queue, wholes)
    beyond_reach = _excess(queue, freed)
    taken = list(victim_set.victims)
    for pod in reversed(taken):
        victim_set.give_back(pod)
        if any(name in victim_set.charge_of(pod) for name in (*beyond_reach, *_excess(queue, freed))):
            victim_set.take(pod)
        yield
    return {pod: bool(victim_set.gang_of(pod)) for pod in taken if pod in victim_set.victims}


def _take_gangs(victim_set: VictimSet, queue: Queue, wholes: dict[GangVictim, Pod]) -> Iterator[None]:
    """The lightest gang that ends the excess, or else the lightest ones until they do."""
    members, freed = sorted(wholes.values(), key=victim_set.weight), victim_set.freed[queue]
    for must_suffice in (True, False):
        for member in members:
            if (excess := _excess(queue, freed)) and _may_go(victim_set, member, excess):
                victim_set.take(member)
                if must_suffice and _excess(queue, freed):
                    victim_set.give_back(member)
            yield


def _evict(state: State, queue: Queue, victims: dict[Pod, bool]) -> Job:
    policy = victim_policy.for_quota(queue)
    for victim, goes_whole in victims.items():
        if not _is_due(state, queue):
            return
        victim_set = VictimSet(state, policy)
        whole = victim_set.gang_of(victim)
        if bool(whole) == goes_whole and _may_go(victim_set, victim, excess := _excess(queue)):
            limit = format_resources({name: queue.max[name] for name in excess})
            message = f"evicted to bring queue {queue.path} back under its max of {limit}"
            gang_evictions.evict(state, victim, whole, Eviction(Cause.QUOTA, "", message))
        if victim.gang and len(victim.gang.pods) > STEPS_PER_SLICE // 10:  # all of it was looked at
            yield SLICE_GAP
        yield from (None, None)  # it costs about two looks


def _may_go(victim_set: VictimSet, pod: Pod, excess: list[str]) -> bool:
    helps = any(name in victim_set.charge_of(pod) for name in excess)
    return helps and not pod.has_hold and victim_set.is_candidate(pod) and victim_set.allows(pod, excess)


def _in_proportion(victim_set: VictimSet, queue: Queue, names: Collection[str]) -> Sliced[Iterator[Pod]]:
    """Candidates in an order that takes from each child in proportion to its usage above its guarantee."""
    heap: list[tuple[VictimRank, int]] = []
    pods: list[Pod] = []
    for app in list(queue.apps):
        for pod in [*app.pods, *app.placeholders]:
            if victim_set.is_candidate(pod):
                heapq.heappush(heap, (victim_set.rank(pod), len(pods)))
                pods.append(pod)
            yield
    own = ((0.0, pods[heapq.heappop(heap)[-1]]) for _ in pods)
    streams: list[Iterator[tuple[float, Pod]]] = [own]
    for child in list(queue.children.values()):
        surplus = {name: max(child.settled(name) - child.guaranteed.get(name, 0), 1) for name in names}
        streams.append(_with_share_given((yield from _in_proportion(victim_set, child, names)), surplus))
    return (pod for _, pod in heapq.merge(*streams, key=itemgetter(0)))


def _with_share_given(pods: Iterator[Pod], surplus: Resources) -> Iterator[tuple[float, Pod]]:
    given = 0.0
    for pod in pods:
        given += max((pod.charge.get(name, 0) / amount for name, amount in surplus.items()), default=0)
        yield given, pod
