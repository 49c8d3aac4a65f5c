"""What the core knows that the cluster's objects do not tell, so that it is saved and put in snapshots."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class RecentUse:
    """A queue's usage, or a user's in a leaf, as a mean in which the past fades."""

    queue: str
    user: str  # empty for the queue itself
    at: float
    halflife: float
    mean: Mapping[str, float]


@dataclass(frozen=True, slots=True)
class Closing:
    """When a queue that is closed was closed."""

    queue: str
    at: float


@dataclass(frozen=True, slots=True)
class Memory:
    at: float  # a queue with no closing was not closed then
    uses: tuple[RecentUse, ...] = ()
    closings: tuple[Closing, ...] = ()
