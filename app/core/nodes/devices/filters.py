"""Whether a pod's devices can be had on a node."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from app.core.nodes.devices import needs
from app.core.nodes.devices.allocations import Allocations, SeatedClaim, needs_of
from app.core.nodes.devices.catalog import DeviceCatalog
from app.core.nodes.devices.matching import Matching
from app.core.nodes.devices.offers import IN_USE, NONE_SUIT, Offers, device_failure, selector_failure
from app.core.nodes.storage.topology_index import reaches
from app.core.nodes.table import FilterMask, Mask, NodeTable
from app.model import devices as d
from app.model.cluster import NodeFacts
from app.model.constraints import NodeTerm
from app.model.pod import PodFacts
from app.model.refusals import PredicateFailure

ELSEWHERE = device_failure("its claim has devices on another node")

EFFORT_OF_CHECK, EFFORT_OF_TRY = 40, 8
MAX_EFFORT_IN_VAIN = 50_000  # of one search, on nodes that pass the rough masks and then fail


class DeviceFilters:
    def __init__(self, table: NodeTable) -> None:
        self.catalog = DeviceCatalog(table.effort)
        self.allocations = Allocations()
        self._table = table
        self._offers = Offers(self.catalog, self.allocations, table)

    # Changes

    def put_claim(self, claim: d.DeviceClaimFacts, present: bool) -> None:
        if (old := self.catalog.claims.pop(claim.key, None)) and old.key_in_use != claim.key_in_use:
            self.allocations.put(old.key_in_use, None)
        if present:
            self.catalog.claims[claim.key] = claim
        self.allocations.put(claim.key_in_use, claim.allocation if present else None)

    def put_template(self, template: d.DeviceTemplateFacts, present: bool) -> None:
        self.catalog.templates.pop((template.namespace, template.name), None)
        if present:
            self.catalog.templates[template.namespace, template.name] = template

    def set_readable(self, kind: str, readable: bool) -> bool:
        """Returns whether that changes anything."""
        if kind not in d.DEVICE_KINDS or readable != (kind in self.catalog.unreadable):
            return False
        self.catalog.unreadable.symmetric_difference_update([kind])
        return True

    # Facts with their devices

    def pod_with_devices(self, pod: PodFacts) -> PodFacts:
        """The same object for a pod that has none."""
        extended = self.catalog.extended
        if pod.device_claims or pod.devices or (extended and not extended.keys().isdisjoint(pod.request)):
            return needs.resolved(self.catalog, self.allocations.of, pod)
        return pod

    def node_with_devices(self, node: NodeFacts) -> NodeFacts:
        node = node.as_written()
        devices = self.catalog.capacity_of(node)
        return (
            replace(node, capacity={**node.capacity, **devices}, devices=tuple(devices)) if devices else node
        )

    # Questions

    def doubt(self, pod: PodFacts) -> str:
        """What the pod uses that Usher cannot judge. Its claims then pass wherever their counts do."""
        return self._offers.doubt([need.spec for need in needs_of(pod) if not self.allocations.of(need.key)])

    def roams(self, pod: PodFacts) -> bool:
        """Whether pods on other nodes can take the devices that it would."""
        return any(self._offers.roams(need.spec) for need in needs_of(pod))

    def allocated_on(self, node: str) -> dict[str, int]:
        """How many of its own devices are allocated, by their classes' resource names."""
        return {
            d.quota_name(name): number
            for name, members in self.catalog.classes.items()
            if (number := sum(map(self.allocations.is_taken, members.local.get(node, ()))))
        }

    def is_countable(self, pod: PodFacts) -> bool:
        """Whether like pods each take as many devices again, and only from their own node."""
        is_own = not any(need.shared or self.allocations.of(need.key) for need in needs_of(pod))
        return is_own and not self.roams(pod)

    def failure(
        self, pod: PodFacts, node: NodeFacts, gone: Sequence[PodFacts] = (), added: Sequence[PodFacts] = ()
    ) -> PredicateFailure | None:
        absent = {pod.uid, *(other.uid for other in gone)}
        specs = self._to_allocate(pod, node, absent, added)
        if specs is None:
            return ELSEWHERE
        if not specs or self._fitting(specs, 1, node, self._beside(pod, specs, node, absent, added)):
            return None
        return self._unsuited(specs, node) or IN_USE

    def fixed_failure(self, pod: PodFacts, node: NodeFacts) -> PredicateFailure | None:
        """What no eviction on this node mends."""
        specs = self._to_allocate(pod, node, {pod.uid}, ())
        return ELSEWHERE if specs is None else self._unsuited(specs, node)

    def copies(
        self,
        pod: PodFacts,
        node: NodeFacts,
        gone: Collection[PodFacts],
        added: Collection[PodFacts],
        most: int,
    ) -> int:
        """How many countable pods like this one get devices there, up to `most`."""
        absent = {other.uid for other in gone}
        specs = self._unallocated(pod, node)
        return (
            self._fitting(specs, most, node, self._beside(None, specs, node, absent, added))
            if specs
            else most
        )

    def candidates(self, pod: PodFacts, mask: Mask, *, ever: bool = False) -> Mask:
        """Of these rows, every one where its devices could be had now or `ever`, and perhaps some more."""
        for _, passing in self._rough_masks(pod, ever) if mask.any() else ():
            mask = mask & passing
        return mask

    def passing(self, pod: PodFacts, nodes: Iterator[str], *, ever: bool = False) -> Iterator[str]:
        return (name for name, failure in self._failures(pod, nodes, ever) if failure is None)

    def masks(self, pod: PodFacts, remaining: Mask) -> Iterator[FilterMask]:
        """`remaining` is read after the caller has narrowed it by the masks before."""
        yield from self._rough_masks(pod, False)
        failing: defaultdict[PredicateFailure, Mask] = defaultdict(lambda: np.zeros_like(remaining))
        for name, failure in self._failures(pod, map(self._table.name_at, np.flatnonzero(remaining)), False):
            if failure:
                failing[failure][self._table.row_of[name]] = True
        yield from ((failure, ~mask) for failure, mask in failing.items())

    def _failures(
        self, pod: PodFacts, nodes: Iterator[str], ever: bool
    ) -> Iterator[tuple[str, PredicateFailure | None]]:
        effort, in_vain = self._table.effort, 0
        for name in nodes:
            before = effort.items
            failure = (self.fixed_failure if ever else self.failure)(pod, self._table.nodes[name])
            in_vain += effort.items - before if failure else 0
            if in_vain > MAX_EFFORT_IN_VAIN:
                self._offers.give_up_on(self._unallocated(pod, self._table.nodes[name]))
            yield name, failure

    def _rough_masks(self, pod: PodFacts, ever: bool) -> list[FilterMask]:
        masks: list[FilterMask] = []
        is_judged = pod.devices and not (pod.devices.unreadable or self.doubt(pod))
        for need in needs_of(pod):
            allocation = self.allocations.of(need.key)
            use = self.allocations.first_use(need.key, {pod.uid}) if need.shared else None
            if allocation and allocation.reach is not None:
                masks.append((ELSEWHERE, self._reaching(allocation.reach)))
            elif use and not allocation and self._offers.is_local(need.spec):
                masks.append((ELSEWHERE, self._table.names().among([use.node])))
            elif is_judged and need.extended and not allocation:
                masks += self._extended_masks(need.spec, ever)
            elif is_judged and not (allocation or use):
                masks += self._offers.rough_masks(need.spec, ever=ever)
        # A selector may have proved too costly just now.
        return [each for each in masks if each[0] is ELSEWHERE] if is_judged and self.doubt(pod) else masks

    def _extended_masks(self, spec: d.DeviceClaimSpec, ever: bool) -> Iterator[FilterMask]:
        """They rule out only nodes that have the resource from their slices."""
        added = self._table.added_devices()
        for request in spec.requests:
            backed = added.among(names for names in added.code_of if names and request.name in names)
            masks = self._offers.rough_masks(d.DeviceClaimSpec((request,)), ever=ever) if backed.any() else ()
            yield from ((failure, passing | ~backed) for failure, passing in masks)

    def _reaching(self, reach: tuple[NodeTerm, ...]) -> Mask:
        """Perhaps some more. The scheduler names one node for local devices."""
        if len(reach) == 1 and (named := [each.values for each in reach[0].fields if each.operator == "In"]):
            return self._table.names().among(named[0])
        return self._table.live

    def _to_allocate(
        self, pod: PodFacts, node: NodeFacts, absent: set[str], added: Sequence[PodFacts]
    ) -> list[d.DeviceClaimSpec] | None:
        """The claims for which nobody has or awaits devices. None if one ties the pod to another node."""
        known = {need.key for other in added for need in needs_of(other) if other.uid != pod.uid}
        for need in needs_of(pod):
            if allocation := self.allocations.of(need.key):
                if not reaches(allocation.reach, node):
                    return None
            elif need.shared and (use := self.allocations.first_use(need.key, absent)):
                if use.node != node.name and self._offers.is_local(need.spec):
                    return None
                known.add(need.key)
        return self._unallocated(pod, node, known)

    def _unallocated(
        self, pod: PodFacts, node: NodeFacts, apart_from: Collection[d.DeviceClaimKey] = ()
    ) -> list[d.DeviceClaimSpec]:
        if pod.devices is None or pod.devices.unreadable:
            return []
        own = {need.key: need for need in pod.devices.claims if need.key not in apart_from}
        specs = [_spec_on(need, node) for key, need in own.items() if not self.allocations.of(key)]
        return [] if self._offers.doubt(specs) else [spec for spec in specs if spec.requests]

    def _beside(
        self,
        pod: PodFacts | None,
        specs: Sequence[d.DeviceClaimSpec],
        node: NodeFacts,
        absent: set[str],
        added: Collection[PodFacts],
    ) -> Matching:
        """The free devices, less those that the other pods' claims await."""
        allocations = self.allocations
        coming = {need.key: SeatedClaim(need, node.name) for other in added for need in needs_of(other)}
        kept = coming.keys() | {need.key for need in (needs_of(pod) if pod else ())}

        def holds(key: d.DeviceClaimKey) -> bool:
            if key not in allocations.users or key in kept or allocations.first_use(key, absent):
                return allocations.of(key) is not None
            return not allocations.ends_with(key, absent)

        matching = Matching(lambda device: not any(map(holds, allocations.owners.get(device, ()))))
        roams = any(map(self._offers.roams, specs))
        for key in allocations.awaiting if roams else allocations.on_node.get(node.name, ()):
            use = allocations.first_use(key, absent) if key in allocations.awaiting else None
            if use and (use.node == node.name or self._offers.roams(use.need.spec)):
                coming[key] = use
        for key, (need, name) in coming.items():
            where = self._table.nodes[name]
            if not (allocations.of(key) or self._offers.doubt([need.spec])):
                matching.add([_spec_on(need, where)], partial(self._offers.on, where, []))
        return matching

    def _fitting(
        self,
        specs: Sequence[d.DeviceClaimSpec],
        most: int,
        node: NodeFacts,
        room: Matching,
        errors: list[str] | None = None,
    ) -> int:
        selected = partial(self._offers.on, node, [] if errors is None else errors)
        copies = room.add(specs, selected, most)
        self._table.effort.spend(EFFORT_OF_CHECK + EFFORT_OF_TRY * room.tries)
        return copies

    def _unsuited(self, specs: Sequence[d.DeviceClaimSpec], node: NodeFacts) -> PredicateFailure | None:
        errors: list[str] = []
        if self._fitting(specs, 1, node, Matching(lambda _: True), errors):
            return None
        return selector_failure(errors[0]) if errors else NONE_SUIT


def _spec_on(need: d.ClaimNeed, node: NodeFacts) -> d.DeviceClaimSpec:
    if not need.extended:
        return need.spec
    return d.DeviceClaimSpec(tuple(each for each in need.spec.requests if not node.has_own(each.name)))
