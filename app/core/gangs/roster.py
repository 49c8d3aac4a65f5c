"""Who fills each place of a gang that has not started: a real member, a placeholder or a stand-in."""

from itertools import islice

from app.core.base.journal import Ending
from app.core.books.state import State
from app.core.gangs import placeholder_limits, placeholders
from app.core.records.gang import Gang
from app.core.records.pod import Pod, Stage

SETTLING_TIME = 1.0  # without a new member, before the missing ones get placeholders


def fill(state: State, gang: Gang) -> list[Pod]:
    """A pod for every place, or none at all: while members are awaited, or past a limit."""
    for pod in [pod for pod in gang.placeholders if not placeholders.is_usable(state, pod)]:
        placeholders.dismiss(state, pod, Ending.STOPPED)
    substitutes = [pod for pod in gang.placeholders if pod.ending is None]
    if len(gang.pods) + len(substitutes) + len(gang.stand_ins) < gang.size and _is_settling(state, gang):
        return []
    members = [pod for pod in gang.pods if pod.blocked_by is None and not pod.required_node]
    cast = gang.cast(
        (
            *(pod for pod in substitutes if pod.node and not pod.has_hold),
            *sorted(members, key=lambda pod: (pod.facts.created, pod.facts.name)),
            *(pod for pod in substitutes if not pod.node or pod.has_hold),
            *gang.stand_ins,
        )
    )
    short = [group for group in gang.spec.groups if len(cast[group.name]) < group.min_member]
    if not all(group.has_placeholders for group in short):
        placeholders.dismiss_all(state, gang, Ending.STOPPED)
        placeholder_limits.give_back(state, gang)
        return []
    if short and _is_settling(state, gang):
        return []
    roomless = {
        name: gang.quorum[name] - sum(not pod.is_placeholder or pod.stage is Stage.BOUND for pod in pods)
        for name, pods in cast.items()
    }
    if placeholder_limits.take(state, gang, roomless):
        return []
    for group in short:
        missing = group.min_member - len(cast[group.name])
        cast[group.name] += islice(placeholders.new_stand_ins(state, gang, group), missing)
    places = {pod: None for pods in cast.values() for pod in pods}
    for pod in [*substitutes, *gang.stand_ins]:
        if pod not in places:
            placeholders.dismiss(state, pod, Ending.REPLACED)
    return list(places)


def is_intact(state: State, gang: Gang) -> bool:
    return (
        0 < len(gang.roster) == gang.size
        and gang.unsized is None
        and all(
            not pod.gone and (pod.ask is gang.joint_ask or pod.node) and placeholders.is_usable(state, pod)
            for pod in gang.roster
        )
    )


def _is_settling(state: State, gang: Gang) -> bool:
    """Whether more members may be about to arrive. If so, the gang is reviewed when that time is up."""
    if is_settling := state.now < gang.changed_at + SETTLING_TIME:
        placeholders.review_at(state, gang, gang.changed_at + SETTLING_TIME)
    return is_settling
