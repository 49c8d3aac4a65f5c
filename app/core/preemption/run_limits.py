"""Ending pods that run past their queue's `application.runtime.max`."""

from app.core.base.journal import Cause, Eviction
from app.core.base.timers import HORIZON
from app.core.books.state import State
from app.core.preemption import gang_evictions
from app.core.preemption.planning import victim_policy
from app.core.preemption.planning.victims import VictimSet
from app.core.records.pod import Pod, Stage
from app.core.records.run_time import GRACE
from app.model.wording import format_duration

RETRY_AFTER = 20.0  # while a disruption budget protects the pod


def watch(state: State, pod: Pod) -> None:
    """See that a bound pod is looked at when it reaches its queue's max run time, if there is one."""
    if limit := _limit(pod):
        _look_at(state, pod.facts.uid, pod.started + limit + GRACE)


def _limit(pod: Pod) -> float:
    limit = queue.allowance.properties.max_run_time if (queue := pod.queue) else 0.0
    return limit if limit and pod.stage is Stage.BOUND and not (pod.permanent or pod.is_placeholder) else 0.0


def _look_at(state: State, uid: str, when: float) -> None:
    state.timers.by(min(max(when, state.now), state.now + HORIZON), _look, state, uid)


def _look(state: State, uid: str) -> None:
    pod = state.books.pods.get(uid)
    if pod is None or not (limit := _limit(pod)) or pod.facts.deleted_at is not None or not state.acting:
        return
    if state.now < pod.started + limit + GRACE:
        watch(state, pod)
        return
    if pod.queue and not (pod.leaving or state.status.stale):
        message = f"evicted for running past the {format_duration(limit)} that queue {pod.queue.path} allows"
        _evict(state, pod, Eviction(Cause.RUN_TIME, "", message))
    _look_at(state, uid, state.now + RETRY_AFTER)


def _evict(state: State, pod: Pod, eviction: Eviction) -> None:
    if pod.gang and state.now < pod.gang.limit_excused_until:
        return
    victim_set = VictimSet(state, victim_policy.for_any(Cause.RUN_TIME))
    whole = victim_set.gang_of(pod)
    if victim_set.is_candidate(pod) and victim_set.allows(pod, ()):
        gang_evictions.evict(state, pod, whole, eviction)
    elif whole:  # each of its members would find the same
        whole.gang.limit_excused_until = state.now + RETRY_AFTER / 2
