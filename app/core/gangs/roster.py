"""Who fills each place of a gang that has not started: a real member, a placeholder or a stand-in."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import islice

from app.core.base.journal import Ending
from app.core.books.state import State
from app.core.gangs import placeholder_limits, placeholders
from app.core.records.application import Application
from app.core.records.gang import Gang
from app.core.records.pod import Pod, Stage

SETTLING_TIME = 1.0  # without a new member, before the missing ones get placeholders


def fill(state: State, app: Application, gang: Gang) -> list[Pod]:
    """A pod for every place, or none at all: while more members may be about to arrive, or past a limit."""
    for pod in [pod for pod in app.placeholders if not placeholders.is_usable(state, pod)]:
        placeholders.dismiss(state, pod, Ending.STOPPED)
    substitutes = [pod for pod in app.placeholders if pod.ending is None]
    members = [pod for pod in app.pods if pod.blocked_by is None and not pod.required_node]
    available: defaultdict[str, list[Pod]] = defaultdict(list)
    for pod in (
        *(pod for pod in substitutes if pod.node and not pod.has_hold),
        *sorted(members, key=lambda pod: (pod.facts.created, pod.facts.name)),
        *(pod for pod in substitutes if not pod.node or pod.has_hold),
        *gang.stand_ins,
    ):
        available[pod.facts.gang.group].append(pod)
    settled = state.now >= gang.changed_at + SETTLING_TIME
    if not settled and any(len(available[group.name]) < group.min_member for group in gang.spec.groups):
        placeholders.review_at(state, app, gang.changed_at + SETTLING_TIME)
        return []
    if placeholder_limits.take(state, app, gang, _lacking(gang, available)):
        return []
    places: list[Pod] = []
    for group in gang.spec.groups:
        chosen = available[group.name][: group.min_member]
        new = placeholders.new_stand_ins(state, app, gang, group)
        places += [*chosen, *islice(new, group.min_member - len(chosen))]
    placed = set(places)
    for pod in [*substitutes, *gang.stand_ins]:
        if pod not in placed:
            placeholders.dismiss(state, pod, Ending.REPLACED)
    return places


def _lacking(gang: Gang, available: Mapping[str, list[Pod]]) -> dict[str, int]:
    """How many of each group's places need a placeholder that has no room yet."""
    return {
        group.name: group.min_member
        - sum(
            not pod.is_placeholder or pod.stage is Stage.BOUND
            for pod in available[group.name][: group.min_member]
        )
        for group in gang.spec.groups
    }


def is_intact(state: State, gang: Gang) -> bool:
    return bool(gang.roster) and all(
        not pod.gone and (pod.ask is gang.joint_ask or pod.node) and placeholders.is_usable(state, pod)
        for pod in gang.roster
    )
