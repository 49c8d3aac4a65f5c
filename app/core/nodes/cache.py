"""Where one more pod would pass the stock scheduler's filters, and which of those nodes is best."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, islice

import numpy as np

from app.core.nodes import node_rules
from app.core.nodes.closest import ClosestNodes
from app.core.nodes.domains import Figures
from app.core.nodes.node_order import NodeOrder
from app.core.nodes.occupancy import Occupancy
from app.core.nodes.pod_queries import PodQuery, cost_of
from app.core.nodes.table import Mask
from app.model.constraints import PodTerm
from app.model.flavors import Flavoring
from app.model.pod import PodFacts
from app.model.refusals import (
    MissingClaim,
    NodeNotFound,
    PredicateFailure,
    UnusableClaim,
    UnusableDeviceClaim,
)
from app.model.resources import Resources

MAX_SCORE = 10
LONG_BACKLOG = 1000  # of changed nodes: a few milliseconds of work
_HOSTNAME = "kubernetes.io/hostname"
_FEW_NODES = 3  # so few are quicker to check one by one than through columns


class NodeCache(Occupancy):
    """Adds the questions to what `Occupancy` keeps up to date. None of them changes an answer."""

    def check(
        self, pod: PodFacts, node: str, without: Iterable[PodFacts] = (), beside: Iterable[PodFacts] = ()
    ) -> PredicateFailure | NodeNotFound | None:
        """The first failure, with `without` gone from the node and `beside` added to it.

        `without` are pods seated there. `pod` is not seated, or is one of them.
        The order is stock's, but for storage, which costs much and so comes late.
        """
        facts = self.by_name.get(node)
        if facts is None:
            return NodeNotFound(node)
        gone, added, constraints = tuple(without), tuple(beside), pod.constraints
        return (
            node_rules.rules_failure(constraints.node_rules, facts, pod.node_name)
            or (self.flavors.failure(pod, node) if self.flavors.confined else None)
            or (self._ports.failure(pod, node, gone, added) if constraints.host_ports else None)
            or self._resources.failure(pod.request, facts, gone, added)
            or (self._spreading.failure(pod, facts, gone, added) if constraints.spread else None)
            or self._affinity.failure(pod, facts, gone, added)
            or (self.storage.failure(pod, facts, gone, added) if pod.claims else None)
            or (self.devices.failure(pod, facts, gone, added) if pod.devices else None)
        )

    def check_resources(
        self, pod: PodFacts, node: str, without: Iterable[PodFacts] = (), beside: Iterable[PodFacts] = ()
    ) -> PredicateFailure | NodeNotFound | None:
        """`check`, for the pod's request alone."""
        if facts := self.by_name.get(node):
            return self._resources.failure(pod.request, facts, tuple(without), tuple(beside))
        return NodeNotFound(node)

    def effort_of_check(self, pod: PodFacts) -> int:
        """What the size of the pod adds to one `check`, roughly."""
        own = pod.constraints
        rules = cost_of((*own.affinity, *own.anti_affinity), own.node_rules).effort
        lists = 2 * len(own.host_ports) + len(pod.claims) + len(self._affinity.against(pod))
        lists += 100 * len(pod.devices.claims) if pod.devices else 0
        return (
            rules
            + lists
            + len(pod.request) // 3
            + sum(cost_of(query.terms).effort + 2 for query in self._queries([pod]))
        )

    def obstacle(self, pod: PodFacts) -> MissingClaim | UnusableClaim | UnusableDeviceClaim | None:
        """The claim that rules out every node, if one does."""
        return self.storage.obstacle(pod) or (pod.devices.obstacle if pod.devices else None)

    def check_fixed(self, pod: PodFacts, node: str) -> PredicateFailure | NodeNotFound | None:
        """Cordon, node name, taints, node affinity and claims: what no eviction there would change."""
        facts = self.by_name.get(node)
        if facts is None:
            return NodeNotFound(node)
        failure = node_rules.rules_failure(pod.constraints.node_rules, facts, pod.node_name)
        failure = failure or self.flavors.failure(pod, node)
        failure = failure or (self.storage.fixed_failure(pod, facts) if pod.claims else None)
        return failure or (self.devices.fixed_failure(pod, facts) if pod.devices else None)

    def fitting(self, pod: PodFacts, among: Sequence[str] | None = None) -> Iterator[str]:
        """The nodes that pass now, best first, ties to the smaller name. Change nothing while iterating."""
        if among is not None and len(among) <= _FEW_NODES:
            passing = [name for name in sorted(set(among)) if self.check(pod, name) is None]
            yield from sorted(passing, key=self.order_for(pod).rank) if len(passing) > 1 else passing
        elif best := self._emptiest_if_it_fits(pod, among):
            yield best
            yield from islice(self.candidates(pod, among), 1, None)
        else:
            yield from self.candidates(pod, among)

    def candidates(self, pod: PodFacts, among: Sequence[str] | None) -> Iterator[str]:
        """`fitting` as it is when the first is read. Pods may be seated while iterating."""
        mask = self._resources.with_room(pod.request, self._passing_fixed(pod, among))
        for _, passing in chain(
            self._ports.masks(pod), self._spreading.masks(pod), self._affinity.masks(pod)
        ):
            mask = mask & passing
        nodes = self.order_for(pod).best_first(self.devices.candidates(pod, mask) if pod.devices else mask)
        nodes = self.storage.passing(pod, nodes) if pod.claims else nodes
        return self.devices.passing(pod, nodes) if pod.devices else nodes

    def is_countable(self, pod: PodFacts) -> bool:
        """Whether like pods take nothing from each other but resources, so that division counts them."""
        if pod.devices and not self.devices.is_countable(pod):
            return False
        return not (pod.claims or pod.constraints.host_ports or self.minds_neighbours(pod))

    def copies_on(
        self,
        pod: PodFacts,
        node: str,
        without: Collection[PodFacts] = (),
        beside: Collection[PodFacts] = (),
        *,
        passes: bool = False,
    ) -> int:
        """How many such pods `check` would pass in a row, or 1 at most if they are not countable.

        `passes` says that the first is known to.
        """
        if not passes and self.check(pod, node, without, beside):
            return 0
        if not self.is_countable(pod):
            return 1
        copies = self._resources.copies_on(pod.request, self.by_name[node], without, beside)
        return (
            self.devices.copies(pod, self.by_name[node], without, beside, copies) if pod.devices else copies
        )

    def order_for(self, pod: PodFacts) -> NodeOrder:
        """Only `binpacking` orders nodes by the pod: by its soft preferences, and then by devices."""
        sorting = self._resources.sorting
        if not sorting.binpacking:
            return self._plain_order
        minded = pod.constraints.has_preferences or self._soft_taints
        preferences = self._preferences.costs(pod, bool(self._soft_taints)) if minded else ()
        devices = self._packing.costs(pod.request) if sorting.weighs_devices else None
        return NodeOrder(self._table, self._resources, preferences, devices)

    def copies_fitting(self, pod: PodFacts) -> int:
        """At most how many such pods fit now: what they would do to each other's affinity is left out."""
        return self._resources.copies(pod.request, self._passing_fixed(pod, None))

    def places(self, pod: PodFacts, *, ever: bool = False) -> Figures:
        """By row, at most how many such pods fit now, or once all that can end has ended.

        It leaves out volumes, device selectors, and what other members could mend: affinity and spread.
        """
        mask = self._fixed.passing(pod.constraints.node_rules, ())
        for _, passing in self.flavors.masks(pod):
            mask = mask & passing
        for failure, passing in () if ever else chain(self._ports.masks(pod), self._affinity.masks(pod)):
            mask = mask & passing if failure.eviction_helps else mask
        copies = np.min(
            [self.amounts(n, ever=ever) // float(size) for n, size in pod.request.items()], axis=0
        )
        repels = (t.topology_key == _HOSTNAME and self.selects(t, pod) for t in pod.constraints.anti_affinity)
        return np.asarray(np.clip(copies, 0, 1 if pod.constraints.host_ports or any(repels) else None) * mask)

    def amounts(self, name: str, *, ever: bool = False) -> Figures:
        """By row, what is free of a resource, or what permanent pods leave of it. Do not write to it."""
        return self._resources.column(name, "attainable" if ever else "free")

    def selects(self, term: PodTerm, pod: PodFacts) -> bool:
        return self._pod_counts.selects(term, pod)

    def has_companions(self, pod: PodFacts) -> bool:
        """Whether its required affinity selects a seated pod."""
        return self._affinity.has_any_companion(pod)

    def could_ever_fit(self, pod: PodFacts, node: str, beside: Iterable[PodFacts] = ()) -> bool:
        """Whether it would fit once every pod has left but the permanent ones and `beside`."""
        return self.check_fixed(pod, node) is None and self._resources.attainable(
            pod.request, self.by_name[node], beside
        )

    def closest(self, pod: PodFacts, among: Sequence[str] | None = None) -> Iterator[str]:
        """The nodes where it could ever fit, by the largest missing fraction of any requested amount."""
        mask = self._resources.with_attainable_room(pod.request, self._passing_fixed(pod, among))
        mask = self.devices.candidates(pod, mask, ever=True) if pod.devices else mask
        nodes = self._resources.least_short_first(pod.request, mask)
        return self.devices.passing(pod, nodes, ever=True) if pod.devices else nodes

    def closest_for_many(self, pod: PodFacts, among: Sequence[str] | None) -> ClosestNodes | None:
        """`closest`, for seating many like pods. None if their claims or devices could rule nodes out."""
        if pod.claims or pod.devices:
            return None
        mask = self._resources.with_attainable_room(pod.request, self._passing_fixed(pod, among))
        return ClosestNodes(self._table, self._resources, pod.request, mask) if mask.any() else None

    def catch_up(self, pod: PodFacts) -> bool:
        """If many nodes have changed since the last search, do what one for this pod would begin with."""
        if self._resources.backlog <= LONG_BACKLOG:
            return False
        self._resources.merits()
        self._resources.with_room(pod.request, self._fixed.passing(pod.constraints.node_rules, ()))
        return True

    def flavor_options(self, pod: PodFacts, charge: Resources) -> list[Flavoring]:
        """The flavorings of the nodes where it could ever fit, in the order listed."""
        with self.flavors.trying(pod, None):
            possible = self._resources.with_attainable_room(pod.request, self._passing_fixed(pod, None))
        return self.flavors.options(pod.constraints.node_rules, charge, possible)

    def diagnose(self, pod: PodFacts, among: Sequence[str] | None = None) -> dict[PredicateFailure, int]:
        """How many nodes fail in each way, by each node's first failure."""
        failures: dict[PredicateFailure, int] = {}
        remaining = self.domains.mask_of(among)
        left = int(np.count_nonzero(remaining))
        for failure, passing in chain(
            self._fixed.masks(pod.constraints.node_rules, pod.node_name),
            self.flavors.masks(pod),
            self._ports.masks(pod),
            self._resources.masks(pod.request),
            self._spreading.masks(pod),
            self._affinity.masks(pod),
            self.storage.masks(pod, self._fixed, remaining) if pod.claims else (),
            self.devices.masks(pod, remaining) if pod.devices else (),
        ):
            remaining &= passing
            if failed := left - int(np.count_nonzero(remaining)):
                failures[failure] = failures.get(failure, 0) + failed
                left -= failed
            if not left:
                break
        return failures

    def scores(self, nodes: Sequence[str]) -> list[int]:
        """From 0 to 10 by the sort policy, and 0 for an unknown name."""
        return [self._score(name) if name in self.by_name else 0 for name in nodes]

    def has_soft_preferences(self, pod: PodFacts) -> bool:
        """Whether the stock scheduler's scoring should choose its node."""
        if self._resources.sorting.binpacking:
            return not self._preferences.are_known(pod)
        tolerations = pod.constraints.node_rules.tolerations
        if pod.constraints.has_preferences or (
            (pod.replica or self.services.all) and self.spreads_by_default(pod)
        ):
            return True
        return bool(
            self._soft_taints
            and not all(node_rules.tolerates(tolerations, taint) for taint in self._soft_taints)
        )

    def spreads_by_default(self, pod: PodFacts) -> bool:
        """As the stock scheduler has it, unless the operator has asked for packing."""
        if pod.constraints.spread or self._resources.sorting.binpacking:
            return False
        return pod.replica or self.services.select(pod)

    def minds_neighbours(self, pod: PodFacts) -> bool:
        """Whether its results may depend on its own labels or namespace."""
        own = pod.constraints
        return bool(own.affinity or own.anti_affinity or own.spread or self._affinity.against(pod))

    def knows_neighbours(self, pods: Iterable[PodFacts]) -> bool:
        """Whether the seated pods that their affinity and spread select are counted, or quickly could be.

        Until they are, every answer here leaves those rules out.
        """
        queries = self._queries(pods)
        return not queries or self._pod_counts.answers(queries) is not None

    def count_neighbours(self, pods: Iterable[PodFacts]) -> Iterator[object]:
        """Count them, however long it takes. Between pieces the cache may be changed."""
        return self._pod_counts.read_slowly(self._queries(pods))

    def _queries(self, pods: Iterable[PodFacts]) -> list[PodQuery]:
        kinds = {
            id(own): pod
            for pod in pods
            if (own := pod.constraints).affinity or own.anti_affinity or own.spread
        }
        return [
            each
            for pod in kinds.values()
            for each in self._affinity.queries(pod) + self._spreading.queries(pod)
        ]

    def _score(self, node: str) -> int:
        used = min(1.0, self.utilisation(node))
        return round(MAX_SCORE * (used if self._resources.sorting.binpacking else 1 - used))

    def _emptiest_if_it_fits(self, pod: PodFacts, among: Sequence[str] | None) -> str | None:
        """Under the fair policy, a plain pod usually fits the best node, which saves the search."""
        own = pod.constraints
        if self._resources.sorting.binpacking or own.affinity or own.anti_affinity or own.spread:
            return None
        best = self._resources.best(among)
        return best if best and self.check(pod, best) is None else None

    def _passing_fixed(self, pod: PodFacts, among: Sequence[str] | None) -> Mask:
        mask = self._fixed.passing(pod.constraints.node_rules, self.storage.terms(pod))
        if pod.claims:
            mask = mask & self.storage.candidates(pod)
        for _, passing in self.flavors.masks(pod) if self.flavors.confined else ():
            mask = mask & passing
        if among is not None:
            offered = np.zeros_like(mask)
            offered[self._table.rows_of(among)] = True
            mask = mask & offered
        return mask & self._table.names().among([pod.node_name]) if pod.node_name else mask
