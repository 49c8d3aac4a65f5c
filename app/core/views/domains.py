"""The topology's domains, and how full each is."""

from dataclasses import dataclass, field
from typing import NamedTuple

from app.core.base.jobs import Sliced
from app.core.books.state import State
from app.model.cluster import NodeFacts, NodeState
from app.model.resources import Tally
from app.model.topology import DomainId, levels_of

_PIECE = 100


class LevelSize(NamedTuple):
    label: str
    domains: int
    unlabelled: int  # nodes


@dataclass(slots=True)
class DomainUsage:
    level: str
    path: list[str]  # its name at each level from the widest to its own; empty where its nodes have none
    nodes: int = 0
    schedulable: int = 0  # ready, and not cordoned
    idle: int = 0  # schedulable nodes with nothing on them but DaemonSet and static pods
    capacity: Tally = field(default_factory=Tally)
    used: Tally = field(default_factory=Tally)  # by bound and held pods
    reserved: Tally = field(default_factory=Tally)

    def count(self, state: State, node: NodeFacts) -> None:
        self.nodes += 1
        if node.state is NodeState.READY:
            self.schedulable += 1
            self.idle += all(pod.permanent for pod in state.books.on_node.get(node.name, ()))
        self.capacity.add(node.capacity)
        self.used.add(state.nodes.used(node.name))
        for pod in state.reservations.by_node.get(node.name, ()):
            self.reserved.add(pod.facts.request)


def level_sizes(state: State) -> list[LevelSize]:
    levels = map(state.nodes.domains.at, levels_of(state.partition.topology).values())
    return [LevelSize(each.level.label, len(each.ids) - 1, each.unlabelled) for each in levels]


def domain_usage(state: State) -> Sliced[list[DomainUsage]]:
    """Each domain comes just before the narrower ones in it, and like ones go by name."""
    levels = levels_of(state.partition.topology).values()
    found: dict[DomainId, DomainUsage] = {}
    for index, node in enumerate(list(state.nodes.by_name.values()) if levels else (), 1):
        for level in levels:
            if (domain := level.domain_of(node.labels)) is None:
                continue
            if domain not in found:
                found[domain] = DomainUsage(level.label, [name or "" for name in domain])
            found[domain].count(state, node)
        if index % _PIECE == 0:
            yield
    return sorted(found.values(), key=lambda usage: usage.path)
