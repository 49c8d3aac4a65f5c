"""Every pod is in just one part of the cluster's totals, so the parts add up to what kubectl lists."""

from dataclasses import dataclass, field
from enum import StrEnum

from app.core.records.pod import Stage
from app.core.views.records import PodView, QueueView
from app.model.resources import Tally


class Part(StrEnum):
    QUEUES = "queues"
    REJECTED = "rejected"  # they asked for a queue, and none takes them
    NO_QUEUE = "no_queue"  # DaemonSets, static pods, other schedulers' pods and those that ask for none


def part_of(pod: PodView) -> Part:
    return Part.NO_QUEUE if pod.app is None else Part.QUEUES if pod.app.queue else Part.REJECTED


@dataclass(slots=True)
class PodTotals:
    running: int = 0  # bound
    starting: int = 0  # they have a hold
    waiting: int = 0
    used: Tally = field(default_factory=Tally)  # by the running and the starting
    pending: Tally = field(default_factory=Tally)

    def count(self, pod: PodView) -> None:
        """A stand-in is no pod yet, but asks for room like one."""
        if not pod.queue:
            (self.used if pod.node else self.pending).add(pod.charge)
        if not pod.stand_in:
            self.running += pod.stage is Stage.BOUND
            self.waiting += pod.stage is Stage.WAITING
            self.starting += pod.stage not in (Stage.BOUND, Stage.WAITING)

    def take_from(self, root: QueueView, running: int) -> None:
        self.running, self.used, self.pending = running, Tally(root.used), Tally(root.pending)
