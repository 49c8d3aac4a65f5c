"""The levels of a cluster's topology, and what a pod asks of them."""

from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

MAX_LEVELS = 8

DomainId: TypeAlias = tuple[str | None, ...]


class TopologyRequest(NamedTuple):
    """Node labels as a pod's annotations name them. Empty means not given."""

    required: str = ""
    preferred: str = ""
    needs_levels: bool = False  # as Kueue's, it counts only where the partition lists some


class Level(NamedTuple):
    """One way to divide the nodes into domains. Racks of one name in two blocks are two racks."""

    labels: tuple[str, ...]  # a node that lacks one of these is in no domain
    wider: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        return self.labels[-1]

    def domain_of(self, labels: Mapping[str, str]) -> DomainId | None:
        if all(key in labels for key in self.labels):
            return tuple(map(labels.get, self.wider + self.labels))
        return None

    def within(self, other: "Level | None") -> "Level":
        """Its domains, cut where they cross those of `other`."""
        if other is None:
            return self
        labels = (*(key for key in other.labels if key not in self.labels), *self.labels)
        wider = dict.fromkeys(key for key in self.wider + other.wider if key not in labels)
        return Level(labels, tuple(wider))


def levels_of(labels: tuple[str, ...]) -> dict[str, Level]:
    """The partition's levels by their labels, widest first."""
    return {label: Level((label,), labels[:index]) for index, label in enumerate(labels)}


def short_name(label: str) -> str:
    """`rack` for `example.com/rack`."""
    return label.rpartition("/")[2]
