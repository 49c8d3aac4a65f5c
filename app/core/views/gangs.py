"""How far a gang has come."""

from typing import Literal, NamedTuple

from app.core.books.state import State
from app.core.gangs import reports
from app.core.records.gang import Gang
from app.core.views.waiting.explain import brought_up_to_date
from app.model import owners
from app.model.gang import GangOutcome
from app.model.refusals import NoRoom

OTHER_KIND = "other"  # tenants choose their owners' kinds, so those are not counted apart
GANG_KINDS = (*owners.OWNER_APIS, *owners.POD_GROUP_APIS, owners.KUEUE, owners.TASK_GROUPS, OTHER_KIND)
GANG_PHASES = ("assembling", "started", "dissolved", "failed")

Phase = GangOutcome | Literal["assembling", "failed"]


class GangStanding(NamedTuple):
    kind: str  # of what declared it
    name: str
    members: int
    present: int
    with_room: int
    elastic: int  # its further pods
    placeholders: int
    phase: Phase
    deadline: float | None  # while it assembles
    evicted_whole: bool


def gang_standing(state: State, gang: Gang) -> GangStanding:
    progress = reports.progress(gang)
    if gang.assembling:
        ask = gang.joint_ask
        refusal = brought_up_to_date(state, ask, ask.lane.refusal if ask and ask.lane else None)
        with_room = max(progress.with_room, refusal.members_with_room if isinstance(refusal, NoRoom) else 0)
    else:
        seated = (pod for pod in (*gang.pods, *gang.placeholders) if pod.node)
        with_room = sum(map(len, gang.cast(seated).values()))
    return GangStanding(
        gang.key.source.kind,
        gang.key.source.name,
        progress.members,
        progress.present,
        with_room,
        elastic=len(gang.pods) - progress.present if gang.quorum else 0,
        placeholders=len(gang.placeholders),
        phase=_phase(gang),
        deadline=gang.deadline if gang.assembling else None,
        evicted_whole=gang.ref is not None,
    )


def kind_and_phase(gang: Gang) -> tuple[str, str]:
    """One of `GANG_KINDS` and one of `GANG_PHASES`."""
    kind = gang.key.source.kind
    return kind if kind in GANG_KINDS else OTHER_KIND, str(_phase(gang))


def _phase(gang: Gang) -> Phase:
    return "failed" if gang.failure else gang.outcome or "assembling"
