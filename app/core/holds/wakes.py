"""Bringing a pod back before the stock scheduler, and remembering when that is needed."""

from app.core.base.journal import Kind
from app.core.books.state import State
from app.core.records.pod import Pod
from app.model.instructions import Show, Ungate, Wake
from app.model.refusals import Refusal


def wake(state: State, pod: Pod, nominate: str = "") -> None:
    """Have the scheduler try a refused pod again."""
    pod.progress.filter_refused, pod.progress.woken = False, True
    state.emit(Wake(pod.facts, nominate))


def ungate(state: State, pod: Pod) -> None:
    if pod.is_gated and state.acting:
        pod.progress.ungated, pod.progress.in_line_since = True, state.now
        state.shown_pods.pop(pod, None)
        state.emit(Ungate(pod.facts))
        state.note(Kind.POD_UNGATED, pod)


def show(state: State, pod: Pod, refusal: Refusal | None) -> None:
    """Mark a gated pod `Unschedulable` for autoscalers or, with no refusal, take the mark back."""
    pod.progress.shown = refusal is not None
    state.emit(Show(pod.facts, refusal))
    note_shown(state, pod)


def note_shown(state: State, pod: Pod) -> None:
    """List the pod as shown, if it is."""
    if pod.is_shown and not pod.gone:
        state.shown_pods[pod] = None
        if pod.progress.shown is None:  # an earlier process marked it
            state.waitlist.note_exposure(due=True)
    else:
        state.shown_pods.pop(pod, None)


def note_attempt(state: State, pod: Pod, *, passed: bool = False) -> None:
    """The scheduler has just tried the pod, which its own filters may have `passed`."""
    progress = pod.progress
    progress.passed_filters = passed
    # One that Usher has just woken or ungated was in no line before.
    state.scheduler_queue.tried(max(pod.since, progress.in_line_since, progress.touched_at), state.now)
    progress.in_line_since = state.now


def note_refusal(pod: Pod, refused: bool = True) -> None:
    """A webhook refused the pod, so a grant must wake it."""
    pod.progress.filter_refused = refused


def note_veto(pod: Pod) -> None:
    pod.progress.vetoed = True


def end_veto(state: State, pods: list[Pod]) -> None:
    """Wake one vetoed pod. The scheduler does not know that a veto has ended, and would wait for minutes."""
    if vetoed := next((pod for pod in pods if pod.progress.vetoed), None):
        vetoed.progress.vetoed = False
        wake(state, vetoed)


def note_created(state: State, pod: Pod) -> None:
    """A stand-in's pod now exists, so the scheduler's time to come for its hold starts here."""
    pod.progress.touched_at = state.now


def forget_writes(pod: Pod) -> None:
    """Assume that no wake or ungating was sent, as after a spell on standby."""
    pod.progress.ungated = pod.progress.woken = False
    pod.progress.shown = None
