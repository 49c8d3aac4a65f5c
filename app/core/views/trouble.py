"""Trouble that no total shows: queues whose pods are held back, and a scheduler that has fallen silent."""

from collections import defaultdict
from enum import StrEnum
from typing import NamedTuple

from app.core.base.jobs import Sliced
from app.core.books.state import State
from app.core.records.pod import Pod, Stage
from app.core.records.queues.queue import Queue
from app.model import refusals as r

SILENCE_LIMIT = 20.0  # twice the scheduler's longest backoff by default
APPLICATIONS = "applications"  # stands for a resource where `maxapplications` is the limit


class TroubleKind(StrEnum):
    MAX = "max"  # its own max holds pods back
    LIMIT = "limit"  # the limit that it sets for a user or a group does
    GUARANTEE = "guarantee"  # it has less than its guarantee, and pods that want more
    PAUSED = "paused"  # and pods wait for it to open


class Trouble(NamedTuple):
    kind: TroubleKind
    resource: str  # empty for a pause


class TroubleFinder:
    """Collects the refusals of waiting pods."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._leaves: set[Queue] = set()
        self._last: r.Refusal | None = None  # a lane's pods share theirs
        self._found: defaultdict[str, set[Trouble]] = defaultdict(set)

    def note(self, leaf: Queue, refusal: r.Refusal) -> None:
        self._leaves.add(leaf)
        if refusal is self._last:
            return
        self._last = refusal
        match refusal:
            case r.OverQuota(owner, limit=limit) | r.TooLargeForQuota(owner, limit=limit):
                names = list(limit)
            case r.TooManyApplications(owner):
                names = [APPLICATIONS]
            case r.QueuePaused(queue):
                self._found[queue].add(Trouble(TroubleKind.PAUSED, ""))
                return
            case _:
                return
        kind = TroubleKind.MAX if owner.kind == "queue" else TroubleKind.LIMIT
        self._found[owner.queue].update(Trouble(kind, name) for name in names)

    def by_queue(self) -> Sliced[dict[str, list[Trouble]]]:
        for queue in {queue for leaf in self._leaves for queue in leaf.lineage}:
            for name, amount in queue.guaranteed.items():
                if name in queue.pending and queue.used.get(name, 0) < amount:
                    self._found[queue.path].add(Trouble(TroubleKind.GUARANTEE, name))
            yield
        return {path: sorted(troubles) for path, troubles in self._found.items()}


def is_neglected(state: State, pod: Pod, now: float) -> bool:
    """Whether a working scheduler would long have come for the pod, and none has come for any since."""
    facts, progress = pod.facts, pod.progress
    last_sign = state.scheduler_queue.last_sign
    if now < last_sign + SILENCE_LIMIT or not state.acting or pod.stand_in:
        return False
    if facts.scheduler_name not in state.options.scheduler_names or pod.is_gated or facts.other_gates:
        return False
    if facts.devices and (facts.devices.unmade or facts.devices.unreadable):
        return False  # the scheduler does not try a pod that lacks a device claim
    attempt = facts.failed_attempt
    if attempt is None and not progress.filter_refused and pod.stage in (Stage.WAITING, Stage.HELD):
        return now >= max(pod.since, progress.in_line_since) + SILENCE_LIMIT
    # A refusal that is repeated leaves no trace, and one that Usher cannot check may well be.
    may_repeat = attempt and (attempt.cause or attempt.storage_cause or attempt.device_cause)
    return not may_repeat and last_sign < progress.awaited_since <= now - SILENCE_LIMIT
