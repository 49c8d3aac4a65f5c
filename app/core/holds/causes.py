"""Causes for which the scheduler has refused a hold, although Usher's predicates passed.

Each is remembered for one leaf, so that no tenant's pods bear on another's. `setting_aside` acts on them.
"""

from collections.abc import Hashable

from app.core.books.state import State
from app.core.records.asks import Ask, KnownCause
from app.core.records.pod import Pod
from app.model.pod import PodFacts

KEPT_FOR = 60.0  # after the last lapse, and for as long as it keeps any ask aside
FIRST_BATCH = 8
UNTRIED = "it does not try the pod, as when a device claim is missing"


def cause_of(state: State, pod: PodFacts) -> str:
    """The reasons in the scheduler's last refusal of the pod that Usher cannot check for itself."""
    attempt, devices = pod.failed_attempt, state.nodes.devices
    if attempt is None:  # a pod whose device claims do not exist never enters its queue
        may_lack_claim = pod.devices and (pod.devices.unmade or pod.devices.unreadable)
        return UNTRIED if (pod.unchecked or may_lack_claim) and not pod.gated else ""
    return (
        attempt.cause
        or (attempt.storage_cause if state.nodes.storage.unreadable else "")
        or (attempt.device_cause if pod.devices and (pod.devices.unreadable or devices.doubt(pod)) else "")
    )


def known_cause(state: State, pod: Pod) -> KnownCause | None:
    """The remembered cause for which the scheduler refuses this pod too, if there is one."""
    known = state.known_causes.get(pod.queue)
    if not known or pod.progress.passed_filters or pod.progress.could_preempt:
        return None
    return known.get(cause_of(state, pod.facts))


def likeness(state: State, pod: PodFacts) -> Hashable:
    """Equal for pods that the scheduler may well refuse alike."""
    if pod.claims or pod.unchecked or pod.device_claims:
        return pod.namespace, pod.unchecked, bool(pod.device_claims)
    return state.waitlist.pod_shape(pod)


def learn(state: State, ask: Ask, culprit: Pod) -> None:
    """The ask's hold has lapsed for the first or a further time."""
    culprit.progress.passed_filters = False
    if not (cause := cause_of(state, culprit.facts)):
        return
    causes = state.known_causes.setdefault(ask.queue, {})
    if cause not in causes:
        causes[cause] = KnownCause(ask.queue, cause)
        state.timers.at(state.now + KEPT_FOR, _forget, state, causes[cause])
    known = causes[cause]
    known.lapsed_at = state.now
    if ask.lapses == 1 and not ask.was_set_aside:
        known.batch = 2 * known.batch or FIRST_BATCH
        known.example, known.to_ungate = likeness(state, culprit.facts), known.batch


def _forget(state: State, known: KnownCause) -> None:
    if known.is_rationed or state.now < known.lapsed_at + KEPT_FOR:
        state.timers.at(state.now + KEPT_FOR, _forget, state, known)
        return
    del state.known_causes[known.leaf][known.cause]
    if not state.known_causes[known.leaf]:
        del state.known_causes[known.leaf]
