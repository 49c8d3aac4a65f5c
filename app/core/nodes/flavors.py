"""Which flavors each node has, and the predicate that keeps a pod to the nodes of one."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache

from app.core.nodes.table import FilterMask, Mask, NodeTable
from app.model.cluster import NodeFacts
from app.model.constraints import NodeRules, Requirement
from app.model.counts import Counts
from app.model.flavors import Flavor, Flavoring
from app.model.pod import PodFacts
from app.model.refusals import Predicate, PredicateFailure
from app.model.resources import Resources, Tally, total

Flavors = tuple[Flavor, ...]


class NodeFlavors:
    def __init__(self, table: NodeTable) -> None:
        self._table = table
        self.all: Flavors = ()
        self.capacity = Tally()  # the cluster's, under flavors' names too
        self.confined: dict[str, Flavoring] = {}  # by UID
        self._resources: frozenset[str] = frozenset()
        self._of_node: dict[str, Flavors] = {}
        self._present: Counts[Flavors] = Counts()  # how many nodes have just these
        self._masks: dict[Flavoring, Mask] = {}

    def configure(self, flavors: Flavors) -> None:
        nodes = self._table.nodes.values()
        for node in nodes:
            self.node_changed(node, None)
        self.all, self._resources = flavors, frozenset(flavor.resource for flavor in flavors)
        for node in nodes:
            self.node_changed(None, node)

    def node_changed(self, old: NodeFacts | None, new: NodeFacts | None) -> None:
        self._masks.clear()
        if old:
            self._count(old, -1)
            del self._of_node[old.name]
        if new:
            self._of_node[new.name] = self._matching(new)
            self._count(new, 1)

    def confine(self, uid: str, flavoring: Flavoring | None) -> None:
        """Let the pod pass only on nodes of this flavoring, or with None on any."""
        if flavoring:
            self.confined[uid] = flavoring
        else:
            self.confined.pop(uid, None)

    @contextmanager
    def trying(self, pod: PodFacts, flavoring: Flavoring | None) -> Iterator[None]:
        """Confine the pod for a moment."""
        before = self.confined.get(pod.uid)
        self.confine(pod.uid, flavoring)
        try:
            yield
        finally:
            self.confine(pod.uid, before)

    def asked_in(self, charge: Resources) -> frozenset[str]:
        """Its resources that have flavors."""
        return self._resources.intersection(charge)

    def on(self, node: str, charge: Resources) -> Flavoring | None:
        """None if the charge has no resource with flavors, or the node is missing."""
        resources = self.asked_in(charge)
        return _narrowed(self._of_node[node], resources) if resources and node in self._of_node else None

    def charged_in(self, charge: Resources) -> Flavoring | None:
        """The flavors that a booked charge names, if any."""
        resources = self.asked_in(charge)
        named = tuple(flavor for flavor in self.all if flavor.name in charge) if resources else ()
        return _narrowed(named, resources) if named else None

    def of_node(self, node: str) -> Flavors:
        return self._of_node.get(node, ())

    def named(self, node: str, amounts: Resources) -> Resources:
        """Amounts on a node, under its flavors' names too."""
        return Flavoring(frozenset(), self.of_node(node)).added_to(amounts)

    def implied(self, rules: NodeRules, charge: Resources) -> Flavoring:
        """The flavors that a pod's own rules leave it no way around."""
        resources = self.asked_in(charge)
        return _narrowed(_named(self.all, rules, True) if resources else (), resources)

    def options(self, rules: NodeRules, charge: Resources, possible: Mask) -> list[Flavoring]:
        """Those of the `possible` nodes, in the order listed, and never none.

        A flavor that the rules name counts even if it has no node, as an autoscaler may add one.
        """
        implied = self.implied(rules, charge)
        present = {_narrowed(flavors, implied.resources) for flavors in self._present}
        found = {each for each in present if (self._mask(each) & possible).any()}
        for flavor in _narrowed(_named(self.all, rules, False), implied.resources).flavors:
            if not any(flavor in each.flavors for each in present):
                both = tuple(each for each in self.all if each == flavor or each in implied.flavors)
                found.add(implied._replace(flavors=both))
        last = [len(self.all)]
        return sorted(found, key=lambda each: [*map(self.all.index, each.flavors), *last]) or [implied]

    def failure(self, pod: PodFacts, node: str) -> PredicateFailure | None:
        own = self.confined.get(pod.uid)
        return None if own is None or _narrowed(self._of_node[node], own.resources) == own else _other(own)

    def masks(self, pod: PodFacts) -> Iterator[FilterMask]:
        if own := self.confined.get(pod.uid):
            yield _other(own), self._mask(own)

    def audit(self, on_no_node: Resources) -> Iterator[str]:
        nodes = self._table.nodes.values()
        if self.capacity != total([on_no_node, *(self.named(node.name, node.capacity) for node in nodes)]):
            yield "the capacity of flavors is not the sum of their nodes"

    def audit_node(self, node: NodeFacts) -> Iterator[str]:
        if self._of_node[node.name] != self._matching(node):
            yield f"node {node.name} has other flavors than its labels give it"

    def _matching(self, node: NodeFacts) -> Flavors:
        return tuple(flavor for flavor in self.all if flavor.matches(node.labels))

    def _count(self, node: NodeFacts, sign: int) -> None:
        self._present.change(self._of_node[node.name], sign)
        self.capacity.add(self.named(node.name, node.capacity), sign)

    def _mask(self, flavoring: Flavoring) -> Mask:
        if flavoring not in self._masks:
            mask = self._table.live
            for flavor in _narrowed(self.all, flavoring.resources).flavors:
                matching = self._table.live
                for key, value in flavor.labels:
                    matching = matching & self._table.label(key).among([value])
                mask = mask & (matching if flavor in flavoring.flavors else ~matching)
            self._masks[flavoring] = mask
        return self._masks[flavoring]


@lru_cache(maxsize=4096)
def _narrowed(flavors: Flavors, resources: frozenset[str]) -> Flavoring:
    return Flavoring(resources, tuple(flavor for flavor in flavors if flavor.resource in resources))


@lru_cache(maxsize=1024)
def _other(flavoring: Flavoring) -> PredicateFailure:
    detail = f"not of flavor {flavoring.name}" if flavoring.flavors else "of some flavor"
    return PredicateFailure(Predicate.FLAVOR, detail)


@lru_cache(maxsize=256)
def _named(flavors: Flavors, rules: NodeRules, only: bool) -> Flavors:
    """The flavors whose labels the rules ask for: as one of several ways to pass, or as the `only` way."""
    common = rules.selector.requirements
    ways = [common + term.labels for term in rules.affinity] if rules.affinity else [common]
    asked = [_asked_labels(way, flavors, only) for way in ways]
    return tuple(
        flavor for flavor in flavors if (all if only else any)(way.issuperset(flavor.labels) for way in asked)
    )


def _asked_labels(way: Sequence[Requirement], flavors: Flavors, only: bool) -> set[tuple[str, str]]:
    values = {each.key: each.values for each in way if each.operator == "In" and each.values}
    return {
        (key, value)
        for flavor in flavors
        for key, value in flavor.labels
        if value in values.get(key, ()) and not (only and len(values[key]) > 1)
    }
