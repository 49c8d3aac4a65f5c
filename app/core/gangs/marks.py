"""What cannot be told from a gang's pods themselves, its deadline and its outcome, is written on them."""

from app.core.books.state import State
from app.core.gangs import placeholders
from app.core.records.gang import Gang
from app.core.records.pod import Pod
from app.model import names
from app.model.gang import GangOutcome
from app.model.instructions import Annotate


def store_deadline(state: State, gang: Gang) -> None:
    pod = placeholders.originator(state, gang)
    if gang.deadline is not None and pod.facts.gang.deadline is None:
        _store(state, gang, pod, names.GANG_DEADLINE, f"{gang.deadline:.3f}")


def stop_clock(state: State, gang: Gang) -> None:
    """Its time-out starts afresh when it is next at the head of its line."""
    if gang.deadline is not None:
        pod = placeholders.originator(state, gang)
        gang.stored.discard((pod.facts.uid, names.GANG_DEADLINE))
        state.emit(Annotate(pod.facts, {names.GANG_DEADLINE: None}))
    gang.deadline, gang.reached_head = None, False


def store_outcome(state: State, gang: Gang, pod: Pod) -> None:
    """For a waiting pod, which may outlast all that got the outcome with their Binding."""
    if gang.outcome and pod.facts.gang.outcome is None and not pod.node:
        _store(state, gang, pod, names.GANG_OUTCOME, gang.outcome.value)


def forget_extras(state: State, gang: Gang) -> None:
    """The gang is being evicted, so its extra pods must wait for the next one, and not run alone."""
    for pod in gang.extras:
        gang.stored.discard((pod.facts.uid, names.GANG_OUTCOME))
        state.emit(Annotate(pod.facts, {names.GANG_OUTCOME: None}))
    gang.extras.clear()


def store_failure(state: State, gang: Gang, pod: Pod) -> None:
    _store(state, gang, pod, names.GANG_OUTCOME, GangOutcome.FAILED.value)


def _store(state: State, gang: Gang, pod: Pod, key: str, value: str) -> None:
    if (pod.facts.uid, key) not in gang.stored:
        gang.stored.add((pod.facts.uid, key))
        state.emit(Annotate(pod.facts, {key: value}))
