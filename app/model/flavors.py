"""Flavors: further names under which a resource is charged, depending on the node's labels."""

from collections.abc import Mapping
from typing import NamedTuple

from app.model.resources import Resources


class Flavor(NamedTuple):
    name: str
    resource: str
    labels: tuple[tuple[str, str], ...]  # a node must have all of them

    def matches(self, labels: Mapping[str, str]) -> bool:
        return all(labels.get(key) == value for key, value in self.labels)


class Flavoring(NamedTuple):
    """The flavors that some resources have on a node. A pod is charged the same on all nodes of one."""

    resources: frozenset[str]
    flavors: tuple[Flavor, ...]  # empty for nodes that match none

    @property
    def name(self) -> str:
        return " and ".join(flavor.name for flavor in self.flavors) or "no flavor"

    def added_to(self, charge: Resources) -> Resources:
        amounts = {each.name: charge[each.resource] for each in self.flavors if each.resource in charge}
        return {**charge, **amounts} if amounts else charge
