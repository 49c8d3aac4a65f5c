"""What a queue has learnt of other schedulers, which do not see the room that Usher keeps."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from app.core.records.pod import Pod


class Competitor(NamedTuple):
    """A pod of another scheduler, and the node where it takes or would take room that a plan frees."""

    pod: Pod
    node: str

    @property
    def is_pending(self) -> bool:
        return not (self.pod.gone or self.pod.node)


@dataclass(slots=True)
class Contention:
    """Written by `preemption`."""

    lost_to: Competitor | None = None  # who took, or is about to take, the last room that was lost
    pause: float = 0.0  # of the queue's evictions, after that loss
    resumes_at: float = float("-inf")

    foreseen: Competitor | None = None  # the first of those that now keep it from evicting
    foreseen_at: float = 0.0
