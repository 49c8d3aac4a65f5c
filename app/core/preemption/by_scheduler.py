"""Evictions that a stock scheduler made on its own, for a pod in no queue. They are only recorded."""

from collections.abc import Mapping, Sequence

from app.core.base.journal import Cause, Ending, Eviction, Kind
from app.core.books import registry
from app.core.books.state import State
from app.core.records.pod import Pod


def note_proposals(state: State, pod: Pod, proposals: Mapping[str, Sequence[str]]) -> None:
    """The scheduler will choose one of these nodes, and its mark on a victim does not say for whom."""
    for uids in proposals.values():
        for uid in uids:
            if victim := state.books.pods.get(uid):
                victim.proposed_for = pod.facts.full_name


def note_deleted(state: State, victim: Pod) -> None:
    """Record the eviction, if a scheduler has marked the pod as its victim and Usher had no part in it."""
    scheduler = victim.facts.preempted_by
    if scheduler and victim.ending is None:
        preemptor = victim.proposed_for if scheduler in state.options.scheduler_names else ""
        whom = f"{preemptor}, which is in no queue and" if preemptor else "a pod that"
        message = f"preempted by the scheduler {scheduler} for {whom} has a higher priority"
        registry.set_ending(victim, Ending.PREEMPTED)
        state.note(Kind.POD_EVICTED, victim, detail=Eviction(Cause.SCHEDULER, preemptor, message))
