"""Trading held nodes between like pods.

The scheduler takes pods in its own order, spreads them as it goes, and offers a sample of the nodes, all of
which a burst can hold. Which of two like pods sits where changes nothing, and a trade saves a refusal.
"""

from collections.abc import Iterable, Sequence

from app.core.books import totals
from app.core.books.state import State
from app.core.records.asks import Ask
from app.core.records.pod import Pod, Stage


def trade(state: State, ask: Ask, pod: Pod, offered: Sequence[str]) -> bool:
    """Give the pod the offered node of a like pod that is still only held. Returns whether it could.

    A gang's member trades only within its gang.
    """
    if not ask.is_gang and _is_pinned(ask):
        return False
    nodes, shape_of = set(offered), state.waitlist.pod_shape
    shape = shape_of(pod.facts)
    for other in _candidates(state, ask, offered):
        if (
            other.stage is not Stage.HELD
            or other.node not in nodes
            or other.progress.nominated
            or not other.ask
        ):
            continue
        if ask.is_gang:
            is_like = other.ask is ask and shape_of(other.facts) == shape
        else:
            is_like = other.ask.shape == ask.shape and not _is_pinned(other.ask)
        is_like = is_like and other.flavoring == pod.flavoring
        is_like = is_like and other.facts.constraints.preferences == pod.facts.constraints.preferences
        reserved = state.reservations.by_node
        if is_like and (
            other.run_time == pod.run_time or not (pod.node in reserved or other.node in reserved)
        ):
            node = other.node
            totals.move(state, other, Stage.HELD, pod.node)
            totals.move(state, pod, pod.stage, node)
            return True
    return False


def _candidates(state: State, ask: Ask, offered: Sequence[str]) -> Iterable[Pod]:
    if ask.is_gang and len(ask.pods) <= len(offered):
        return ask.pods
    return (pod for node in offered if node in state.books.held_on for pod in state.books.on_node[node])


def _is_pinned(ask: Ask) -> bool:
    return bool(ask.required_node) or ask.swapped or ask.has_evicted
