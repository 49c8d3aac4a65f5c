"""What the controllers write on their own objects: how many pods each still has to run."""

from collections.abc import Iterable
from dataclasses import replace

from app.core.engine import Engine
from app.model.cluster import ClusterFacts
from app.model.owners import OwnerFacts
from app.simulator.scenario import Job


class OwnerStatus:
    def __init__(self, engine: Engine, objects: Iterable[ClusterFacts]) -> None:
        self._engine = engine
        self._owners = {facts.uid: facts for facts in objects if isinstance(facts, OwnerFacts)}
        self._left: dict[str, int] = {}  # completions, by the owner's UID

    def add(self, job: Job, now: float) -> None:
        """Call before its pods are created."""
        if job.owner:
            self._show(replace(job.owner, started=now), now)
        if (uid := job.template.owner) in self._owners and job.template.deleted_at is None:
            self._left[uid] = self._left.get(uid, 0) + job.completions

    def pod_completed(self, job: Job, now: float) -> None:
        if (uid := job.template.owner) in self._left:
            self._left[uid] -= 1
            if self._left[uid] < (owner := self._owners[uid]).size:
                self._show(replace(owner, size=self._left[uid]), now)

    def ended(self, job: Job, now: float) -> None:
        """A JobSet's Job stays, or it would be taken for one that is yet to be made."""
        if job.owner and not job.owner.parent:
            self._left.pop(job.owner.uid, None)
            self._engine.gone(self._owners.pop(job.owner.uid), now)

    def _show(self, owner: OwnerFacts, now: float) -> None:
        self._owners[owner.uid] = owner
        self._engine.seen(owner, now)
