"""Read-only answers. With the engine, the names below are all that adapters may see of the core.

It changes nothing. Answers are computed on request, so scheduling never pays for them. `engine.view` is the
way in: to show something new, add a field to `records` or a question to `ClusterView`.
"""

from app.core.base.journal import Cause, Ending, Entry, Eviction, Kind
from app.core.books.parts import FINISHED_APPLICATIONS
from app.core.records.application import AppState
from app.core.records.pod import Stage
from app.core.records.queues.queue import LOWEST_PRIORITY
from app.core.views.cluster import ClusterView, ReservedSeat
from app.core.views.domains import DomainUsage
from app.core.views.gangs import GANG_KINDS, GANG_PHASES, GangStanding
from app.core.views.parts import Part, part_of
from app.core.views.records import ApplicationView, GangView, PodView, QueueView
from app.core.views.summary import BUCKETS, Summary
from app.core.views.timeline import JobSpan
from app.core.views.trouble import SILENCE_LIMIT
from app.core.views.usage import OwnerUsage
from app.core.views.waiting.explain import Blockers
from app.core.views.waiting.place_in_line import Line

__all__ = [
    "BUCKETS",
    "FINISHED_APPLICATIONS",
    "GANG_KINDS",
    "GANG_PHASES",
    "LOWEST_PRIORITY",
    "SILENCE_LIMIT",
    "AppState",
    "ApplicationView",
    "Blockers",
    "Cause",
    "ClusterView",
    "DomainUsage",
    "Ending",
    "Entry",
    "Eviction",
    "GangStanding",
    "GangView",
    "JobSpan",
    "Kind",
    "Line",
    "OwnerUsage",
    "Part",
    "PodView",
    "QueueView",
    "ReservedSeat",
    "Stage",
    "Summary",
    "part_of",
]
