"""Shapes: equal for pods, or asks, on which every predicate gives the same answer."""

from collections.abc import Hashable
from typing import NamedTuple, TypeAlias

from app.model.constraints import Constraints
from app.model.flavors import Flavoring


class PodShape(NamedTuple):
    request: frozenset[tuple[str, int]]
    constraints: Constraints
    claims: tuple[str, ...]
    namespace: str  # empty where nothing reads it
    labels: frozenset[tuple[str, str]] | None  # those that some selector reads
    topology: Hashable = None  # of an ask of one pod: its `topology_key`
    flavoring: Flavoring | None = None
    devices: Hashable = None


GangShape: TypeAlias = frozenset[tuple[PodShape, int]]  # how many members have each shape
AskShape: TypeAlias = PodShape | GangShape
