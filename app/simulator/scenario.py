"""What is simulated. A scenario is never changed by a run, so it can be run under several configurations."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from app.config.loading import Configuration
from app.model.cluster import BudgetFacts, ClusterFacts
from app.model.memory import Closing, RecentUse
from app.model.names import DEFAULT_SCHEDULER_NAMES
from app.model.owners import OwnerFacts
from app.model.pod import PodFacts

DEFAULT_GRACE = 30.0
MAX_PARALLELISM = 150_000  # the most pods that Kubernetes supports in one cluster


class Job(NamedTuple):
    """Pods of one template and the controller that keeps them going, whatever its kind."""

    template: PodFacts
    arrival: float = 0.0  # seconds after the start
    duration: float | None = None  # of each pod; None runs for ever
    parallelism: int = 1
    completions: int = 1
    grace: float = DEFAULT_GRACE
    replaced: bool = True  # whether an evicted pod is created again
    replaced_early: bool = True  # as soon as it is terminating, rather than once it is gone
    owner: OwnerFacts | None = None  # the controller as Usher sees it, if it arrives with its pods


class Portion(NamedTuple):
    amount: int
    percent: bool = False

    def of(self, whole: int) -> int:
        return -(-self.amount * whole // 100) if self.percent else self.amount


class BudgetSpec(NamedTuple):
    """With neither bound, it allows as many disruptions at the start as its facts say."""

    facts: BudgetFacts
    min_available: Portion | None = None
    max_unavailable: Portion | None = None


@dataclass(slots=True)
class Scenario:
    configuration: Configuration
    start: float = 1_000_000.0  # Unix seconds
    scheduler_names: tuple[str, ...] = DEFAULT_SCHEDULER_NAMES
    objects: list[ClusterFacts] = field(default_factory=list)
    budgets: list[BudgetSpec] = field(default_factory=list)
    present: list[Job] = field(default_factory=list)  # each one's template is a pod that exists at the start
    bound_at: dict[str, float] = field(default_factory=dict)  # by UID, where it is known
    recent_uses: list[RecentUse] = field(default_factory=list)
    closings: list[Closing] = field(default_factory=list)
    arrivals: list[Iterable[Job]] = field(default_factory=list)  # each in order of arrival
    pods: int = 0  # how many there will be, replacements aside
    warnings: list[str] = field(default_factory=list)
