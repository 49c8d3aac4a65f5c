"""The topology's levels, and its domains with how full they are."""

from typing_extensions import TypedDict

from app.core.views import ClusterView, DomainUsage
from app.web.api.own.shapes import Amounts
from app.web.http.replies import capped


class LevelRow(TypedDict):
    label: str
    domains: int
    unlabelledNodes: int


class Topology(TypedDict):
    levels: list[LevelRow]


class DomainRow(TypedDict):
    level: str
    name: str
    path: list[str]
    nodes: int
    schedulableNodes: int
    idleNodes: int
    capacity: Amounts
    used: Amounts
    reserved: Amounts


def levels(view: ClusterView) -> Topology:
    rows = [
        LevelRow(label=label, domains=domains, unlabelledNodes=unlabelled)
        for label, domains, unlabelled in view.level_sizes()
    ]
    return Topology(levels=rows)


def domain_row(usage: DomainUsage) -> DomainRow:
    return DomainRow(
        level=usage.level,
        name=usage.path[-1],
        path=usage.path,
        nodes=usage.nodes,
        schedulableNodes=usage.schedulable,
        idleNodes=usage.idle,
        capacity=capped(usage.capacity),
        used=capped(usage.used),
        reserved=capped(usage.reserved),
    )
