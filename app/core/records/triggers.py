"""What a parked lane can wait for. A lane is woken when one of its triggers is signalled."""

from __future__ import annotations

from enum import Enum
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from app.model.constraints import NodeTerm, Selector
from app.model.refusals import LimitOwner

if TYPE_CHECKING:
    from app.core.records.pod import Pod
    from app.core.records.queues.queue import Queue


class Change(Enum):
    NEIGHBOURS = "a pod took or left a node"
    RESERVATIONS = "a reservation ended"
    NODES = "a node came, changed or went"
    VOLUMES = "a storage object changed, or a pod gave up its claims"
    DEVICES = "devices were published or given back"
    COUNTED = "another lane's neighbours have been counted"
    EVERYTHING = "the configuration"

    __hash__ = object.__hash__  # Enum's own is Python code, and triggers are hashed all the time


class RoomFor(NamedTuple):
    """A node that had room freed can now take this much."""

    request: frozenset[tuple[str, int]]


class QuotaFreed(NamedTuple):
    owner: LimitOwner


class NodeChanged(NamedTuple):
    """The node, or what is on it."""

    node: str


class PodChanged(NamedTuple):
    """An awaited pod began to leave, was spared, or is gone."""

    pod: Pod


class GangLeftLine(NamedTuple):
    """A gang of this leaf stopped waiting."""

    leaf: Queue


class LineKey(NamedTuple):
    """The asks of one leaf that want the same kind of node. As a trigger: the next of them may reserve.

    Only the first lane that is parked on it is woken, and passes it on unless it parks there again.
    """

    leaf: Queue | None
    resources: frozenset[str]
    selector: Selector
    affinity: tuple[NodeTerm, ...] | None


Trigger: TypeAlias = LineKey | Change | RoomFor | QuotaFreed | NodeChanged | PodChanged | GangLeftLine
