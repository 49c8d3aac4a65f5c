"""Fair order, as values. The lower rank goes first, and fields are compared from the top down.

A sort policy puts priority in one of the fields meant for it, and leaves the others at zero. Priorities and
amounts of which more goes first are negated.
"""

from typing import NamedTuple


class QueueRank(NamedTuple):
    """A queue among its siblings."""

    leading_priority: int
    share: float
    priority: int
    pending_cpu: int
    pending_memory: int
    pending_pods: int
    path: str

    @property
    def without_ties(self) -> tuple[int, float, int]:
        return self[:3]


class AskRank(NamedTuple):
    """An ask in its leaf."""

    leading_priority: int
    leaf_priority: int  # from the annotation
    user_share: float  # in a fair leaf with a half-life
    usage: tuple[float, ...]  # its application's shares, largest first
    priority_before_age: int
    application_age: tuple[float, str, str]
    priority: int
    created: float
    name: str


class UrgentRank(NamedTuple):
    """An ask that is tried before the queue tree."""

    has_no_plan: bool
    priority: int
    since: float
    name: str
