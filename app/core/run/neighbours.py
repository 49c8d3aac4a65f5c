"""A selector that covers very many seated pods is counted in slices, while other lanes go on.

One ask is counted for at a time. The rest wait for that, and then take their turns in fair order.
"""

from app.core.base.jobs import SLICE_GAP, Job
from app.core.books.state import State
from app.core.records.asks import Ask, Lane
from app.core.records.triggers import Change
from app.model.pod import PodFacts
from app.model.refusals import AwaitingTurn

EFFORT_PER_SLICE = 5000


def must_wait(state: State, lane: Lane, ask: Ask) -> bool:
    """Park the lane unless the pods that its ask's affinity and spread select are counted."""
    if lane.just_counted:  # even if a count was dropped since, or it might never get further
        lane.just_counted = False
        return False
    pods = [
        pod.facts
        for pod in ask.pods
        if (own := pod.facts.constraints).affinity or own.anti_affinity or own.spread
    ]
    if not pods or state.nodes.knows_neighbours(pods):
        return False
    state.waitlist.park(lane, AwaitingTurn(ask.queue.path if ask.queue else ""), [Change.COUNTED])
    if not state.counting_neighbours:
        state.counting_neighbours = True
        state.jobs.start(_count(state, lane, pods), state.now)
    return True


def _count(state: State, lane: Lane, pods: list[PodFacts]) -> Job:
    try:
        for _ in state.nodes.count_neighbours(pods):
            if state.effort.items > EFFORT_PER_SLICE:
                yield SLICE_GAP
        lane.just_counted = True
    finally:
        state.counting_neighbours = False
        state.waitlist.wake(lane)
        state.waitlist.signal(Change.COUNTED)
