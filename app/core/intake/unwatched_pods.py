"""Pods that a webhook has shown and the watch has not.

Mostly the watch is a moment behind. But it never shows a pod that went before the list, or in a gap, and the
scheduler may still call for that one.
"""

from app.core.books.state import State
from app.core.intake import pod_changes
from app.model.pod import PodFacts

DOUBT_AFTER = 6.0


def take_in(state: State, facts: PodFacts) -> None:
    # Until the watch shows this pod, it may not have shown the room that was freed before it.
    pod_changes.pod_seen(state, facts._replace(may_preempt=False))
    state.cluster.unwatched[facts.uid] = state.now
    state.timers.at(state.now + DOUBT_AFTER, _doubt, state, facts.uid)


def shown(state: State, uid: str) -> None:
    state.cluster.unwatched.pop(uid, None)


def caught_up(state: State, to: float) -> None:
    """The watch has missed nothing up to that moment, so those that it did not show are gone."""
    for uid in [uid for uid, since in state.cluster.unwatched.items() if since < to]:
        del state.cluster.unwatched[uid]
        pod_changes.forget(state, uid)


def _doubt(state: State, uid: str) -> None:
    if uid in state.cluster.unwatched:
        state.ask_for_proof()
