"""The limits on placeholders that lack room, made or not, so that declaring a member costs nothing.

A gang that would pass them has no placeholder, and so no place in line. It waits here for others to give
theirs up, or until the free room looks large enough for all of it, which earns it one try.
"""

from collections.abc import Mapping
from itertools import islice

from app.core.books.state import State
from app.core.gangs import placeholders
from app.core.records.gang import Gang, PlaceholderShare
from app.core.records.queues.accounts import check_usage
from app.model.gang import MAX_ROOMLESS, MAX_ROOMLESS_IN_QUEUE
from app.model.refusals import TooManyPlaceholders

LOOK_GAP = 1.0
LOOKS = 20  # gangs for which the free room is measured at each look
TRY_GAP = 30.0


def take(state: State, gang: Gang, missing: Mapping[str, int]) -> TooManyPlaceholders | None:
    """Count these placeholders, by group, in place of those that the gang had, or say why not."""
    give_back(state, gang)
    share = PlaceholderShare(gang.app.queue.path if gang.app.queue else "", sum(missing.values()))
    if not share.number:
        return None
    use = state.placeholder_use
    refusal = _check(share.queue, share.number, use.by_queue.get(share.queue, 0), use.overall)
    if refusal and not _may_try(state, gang, missing):
        use.turned_away[gang] = share
        gang.past_limit = refusal
        _keep_looking(state)
        return refusal
    use.by_queue.change(share.queue, share.number)
    use.overall += share.number
    gang.share = share._replace(on_trial=refusal is not None)
    return None


def give_back(state: State, gang: Gang) -> None:
    """The gang has room, or needs none."""
    use = state.placeholder_use
    use.turned_away.pop(gang, None)
    if share := gang.share:
        use.by_queue.change(share.queue, -share.number)
        use.overall -= share.number
    gang.share = gang.past_limit = None


def fail_trial(state: State, gang: Gang) -> None:
    gang.next_trial = state.now + TRY_GAP
    state.deferred.review(gang)


def _check(queue: str, needed: int, in_queue: int, overall: int) -> TooManyPlaceholders | None:
    if in_queue + needed > MAX_ROOMLESS_IN_QUEUE:
        return TooManyPlaceholders(needed, in_queue, MAX_ROOMLESS_IN_QUEUE, queue)
    return TooManyPlaceholders(needed, overall, MAX_ROOMLESS) if overall + needed > MAX_ROOMLESS else None


def _may_try(state: State, gang: Gang, missing: Mapping[str, int]) -> bool:
    return (
        state.now >= gang.next_trial
        and state.placeholder_use.overall <= MAX_ROOMLESS
        and check_usage(gang.app.accounts, gang.request, promised=False) is None
        and all(
            state.nodes.copies_fitting(placeholders.template(state, gang, group)) >= missing[group.name]
            for group in gang.spec.groups
            if missing.get(group.name)
        )
    )


def _keep_looking(state: State) -> None:
    if not state.placeholder_use.looking:
        state.placeholder_use.looking = True
        state.timers.at(state.now + LOOK_GAP, _look, state)


def _look(state: State) -> None:
    """Review the oldest gangs that are within the limits now, and a few of the others in turn."""
    use = state.placeholder_use
    use.looking = False
    by_queue, overall = dict(use.by_queue), use.overall
    for gang, (queue, count, _) in sorted(use.turned_away.items(), key=lambda item: item[0].since):
        if overall + count <= MAX_ROOMLESS and by_queue.get(queue, 0) + count <= MAX_ROOMLESS_IN_QUEUE:
            by_queue[queue], overall = by_queue.get(queue, 0) + count, overall + count
            state.deferred.review(gang)
    for gang in islice(use.turned_away, LOOKS):  # one that is refused again goes to the end
        state.deferred.review(gang)
    if use.turned_away:
        _keep_looking(state)
