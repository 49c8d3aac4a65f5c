"""The room that one of Usher's own pods leaves is kept for the one that replaces it.

Another scheduler places those pods, and they evict nobody. On a full cluster a waiting tenant could take the
room first, and the rollout would stall with one pair. So the old pod stays on the books a little longer.
"""

from collections.abc import Callable

from app.core.books.state import State
from app.core.records.pod import Pod
from app.model.names import OWN_LABEL

PATIENCE = 15.0  # the stock scheduler's backoff is 10 s at most
RECHECK = 0.25


def keep_room(state: State, ended: Pod, release: Callable[[], None]) -> bool:
    """Whether the room is kept. If so, `release` is called once the successor no longer needs it."""
    if ended in state.cluster.vacated:
        return True
    if not (ended.node and _is_own(state, ended)):
        return False
    successors = [
        pod
        for pod in state.books.unbound
        if _is_own(state, pod)
        and pod.facts.namespace == ended.facts.namespace
        and state.nodes.could_ever_fit(pod.facts, ended.node)
    ]
    if successors:
        state.cluster.vacated.add(ended)
        _recheck(state, ended, successors, state.now + PATIENCE, release)
    return bool(successors)


def _is_own(state: State, pod: Pod) -> bool:
    """A tenant gains nothing by the label: a pod of another scheduler could take the room anyway."""
    key, value = OWN_LABEL
    return (
        pod.facts.scheduler_name not in state.options.scheduler_names and pod.facts.labels.get(key) == value
    )


def _recheck(
    state: State, ended: Pod, successors: list[Pod], deadline: float, release: Callable[[], None]
) -> None:
    if state.now < deadline and not all(pod.gone or pod.node for pod in successors):
        state.timers.at(state.now + RECHECK, _recheck, state, ended, successors, deadline, release)
    else:
        state.cluster.vacated.remove(ended)
        release()
