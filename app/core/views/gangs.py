"""How far a gang has come."""

from typing import Literal, NamedTuple

from app.core.gangs import reports
from app.core.records.application import Application
from app.model.gang import GangOutcome
from app.model.refusals import NoRoom


class GangStanding(NamedTuple):
    members: int
    present: int
    with_room: int
    phase: GangOutcome | Literal["assembling", "failed"]
    deadline: float | None  # while it assembles


def gang_standing(app: Application) -> GangStanding | None:
    """None for an application that is no gang."""
    if (gang := app.gang) is None:
        return None
    progress = reports.progress(app, gang)
    if gang.assembling:
        refusal = gang.joint_ask.lane.refusal if gang.joint_ask and gang.joint_ask.lane else None
        with_room = max(progress.with_room, refusal.members_with_room if isinstance(refusal, NoRoom) else 0)
    else:
        placed = sum(bool(pod.node and pod.facts.gang.group) for pod in (*app.pods, *app.placeholders))
        with_room = min(placed, progress.members)
    return GangStanding(
        progress.members,
        progress.present,
        with_room,
        phase="failed" if gang.failure else gang.outcome or "assembling",
        deadline=gang.deadline if gang.assembling else None,
    )
