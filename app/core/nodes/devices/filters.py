"""Whether a pod's devices can be had on a node."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from cachetools import LRUCache

from app.core.nodes.devices import needs
from app.core.nodes.devices.allocations import Allocations, SeatedClaim, needs_of
from app.core.nodes.devices.catalog import ClassDevices, DeviceCatalog, Devices
from app.core.nodes.devices.matching import Matching, is_too_varied
from app.core.nodes.devices.selectors import DeviceSelector
from app.core.nodes.storage.topology_index import reaches
from app.core.nodes.table import FilterMask, Mask, NodeTable
from app.model import devices as d
from app.model.cluster import NodeFacts
from app.model.pod import PodFacts
from app.model.refusals import Predicate, PredicateFailure

_failure = partial(PredicateFailure, Predicate.DYNAMIC_RESOURCES)
IN_USE = _failure("the devices that suit it are in use", True)
NONE_SUIT = _failure("too few devices suit its claims")
ELSEWHERE = _failure("its claim has devices on another node")

MAX_SELECTORS = 256  # that stay compiled
MAX_SELECTORS_OF_POD = 16
EFFORT_OF_TRY = 10


class DeviceFilters:
    def __init__(self, table: NodeTable) -> None:
        self.catalog = DeviceCatalog(table.effort)
        self.allocations = Allocations()
        self._table = table
        self._selectors: LRUCache[str, DeviceSelector] = LRUCache(MAX_SELECTORS)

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
        return self._doubt([need.spec for need in needs_of(pod) if not self.allocations.of(need.key)])

    def roams(self, pod: PodFacts) -> bool:
        """Whether pods on other nodes can take the devices that it would."""
        return any(self._roams(need.spec) for need in needs_of(pod))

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

    def passing(self, pod: PodFacts, nodes: Iterator[str], *, ever: bool = False) -> Iterator[str]:
        failure = self.fixed_failure if ever else self.failure
        return (name for name in nodes if not failure(pod, self._table.nodes[name]))

    def masks(self, pod: PodFacts, remaining: Mask) -> Iterator[FilterMask]:
        """`remaining` is read after the caller has narrowed it by the masks before."""
        failing: defaultdict[PredicateFailure, Mask] = defaultdict(lambda: np.zeros_like(remaining))
        for row in np.flatnonzero(remaining):
            if found := self.failure(pod, self._table.nodes[self._table.name_at(row)]):
                failing[found][row] = True
        yield from ((failure, ~mask) for failure, mask in failing.items())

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
                if use.node != node.name and self._is_local(need.spec):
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
        return [] if self._doubt(specs) else [spec for spec in specs if spec.requests]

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
        roams = any(map(self._roams, specs))
        for key in allocations.awaiting if roams else allocations.on_node.get(node.name, ()):
            use = allocations.first_use(key, absent) if key in allocations.awaiting else None
            if use and (use.node == node.name or self._roams(use.need.spec)):
                coming[key] = use
        for key, (need, name) in coming.items():
            where = self._table.nodes[name]
            if not (allocations.of(key) or self._doubt([need.spec])):
                matching.add([_spec_on(need, where)], partial(self._selected, where, []))
        return matching

    def _fitting(self, specs: Sequence[d.DeviceClaimSpec], most: int, node: NodeFacts, room: Matching) -> int:
        selected = partial(self._selected, node, [])
        copies = next((index for index in range(most) if not room.add(specs, selected)), most)
        self._table.effort.spend(EFFORT_OF_TRY * (2 + room.tries))
        return copies

    def _unsuited(self, specs: Sequence[d.DeviceClaimSpec], node: NodeFacts) -> PredicateFailure | None:
        errors: list[str] = []
        if Matching(lambda _: True).add(specs, partial(self._selected, node, errors)):
            return None
        return _failure(f"its device selector fails with {errors[0]}") if errors else NONE_SUIT

    def _selected(self, node: NodeFacts, errors: list[str], option: d.DeviceOption) -> Devices:
        members = self.catalog.classes.get(option.device_class)
        devices = members.on(node) if members else {}
        for selector in map(self._selector, option.selectors):
            self._table.effort.spend(3 * len(devices))
            verdicts = [selector.verdict(device) for device in devices.values()]
            errors += [verdict for verdict in verdicts if isinstance(verdict, str)]
            devices = {
                key: devices[key] for key, verdict in zip(devices, verdicts, strict=True) if verdict is True
            }
        return devices

    def _selector(self, expression: str) -> DeviceSelector:
        if (selector := self._selectors.get(expression)) is None:
            selector = self._selectors[expression] = DeviceSelector(expression, self._table.effort)
        return selector

    def _doubt(self, specs: Sequence[d.DeviceClaimSpec]) -> str:
        options = [option for spec in specs for request in spec.requests for option in request.options]
        selectors = {expression for option in options for expression in option.selectors}
        if len(selectors) > MAX_SELECTORS_OF_POD or is_too_varied(specs):
            return "device claims with so many options, selectors or constraints"
        doubts = [spec.unchecked for spec in specs]
        doubts += [members.doubt for spec in specs for members in self._classes(spec)]
        doubts += [self._selector(expression).doubt for expression in selectors]
        return max(doubts, default="")

    def _classes(self, spec: d.DeviceClaimSpec) -> list[ClassDevices]:
        names = (option.device_class for request in spec.requests for option in request.options)
        return list(filter(None, map(self.catalog.classes.get, names)))

    def _roams(self, spec: d.DeviceClaimSpec) -> bool:
        return any(members.roaming for members in self._classes(spec))

    def _is_local(self, spec: d.DeviceClaimSpec) -> bool:
        """Whether some device that it is given will surely be one node's own."""
        alone = (spec._replace(requests=(request,)) for request in spec.requests)
        return any(self._classes(each) and not self._roams(each) for each in alone)


def _spec_on(need: d.ClaimNeed, node: NodeFacts) -> d.DeviceClaimSpec:
    if not need.extended:
        return need.spec
    return d.DeviceClaimSpec(tuple(each for each in need.spec.requests if not node.has_own(each.name)))
