"""Whether a pod's storage lets it run on a node.

The form for all nodes at once is exact only for bound volumes. For the rest it narrows the nodes down, and
those that pass every other predicate are then checked one by one.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import chain

import numpy as np
from cachetools import LRUCache

from app.core.nodes.node_masks import NodeMasks
from app.core.nodes.node_rules import VolumeTerms, matches_terms
from app.core.nodes.storage.catalog import ClaimKey, StorageCatalog, key_of, reach_of
from app.core.nodes.storage.claim_users import ClaimUsers, claim_keys
from app.core.nodes.storage.needs import StorageNeeds, attachment_of, needs_of
from app.core.nodes.storage.topology_index import reaches
from app.core.nodes.table import FilterMask, Mask, NodeTable
from app.model import storage as s
from app.model.cluster import NodeFacts
from app.model.pod import PodFacts
from app.model.refusals import MissingClaim, Predicate, PredicateFailure, UnusableClaim

NO_VOLUME = PredicateFailure(Predicate.VOLUME_BINDING, "no volume can be bound or provisioned")
NO_CAPACITY = PredicateFailure(Predicate.VOLUME_BINDING, "not enough free storage")
PROVISIONED_ELSEWHERE = PredicateFailure(Predicate.VOLUME_BINDING, "a volume is being made for another node")

MAX_NEEDS = 1024


class StorageFilters:
    def __init__(self, table: NodeTable) -> None:
        self._table = table
        self._catalog = StorageCatalog()
        self._users = ClaimUsers(self._catalog)
        self._on_node: dict[str, dict[str, PodFacts]] = {}  # seated pods that have claims, by UID
        self._needs: LRUCache[tuple[str, tuple[str, ...]], StorageNeeds] = LRUCache(MAX_NEEDS)
        self.unreadable: Collection[str] = self._catalog.unreadable

    # Changes

    def put(self, facts: s.StorageFacts, *, present: bool = True) -> None:
        old = self._catalog.volumes.get(facts.name)
        self._catalog.put(facts, present)
        self._forget_needs()
        if isinstance(facts, s.VolumeFacts):
            self._users.volume_changed(old, facts if present else None)
        elif isinstance(facts, s.ClaimFacts):
            self._users.pick_again(key_of(facts))

    def set_readable(self, kind: str, readable: bool) -> bool:
        """Returns whether that changes anything."""
        if kind not in s.STORAGE_KINDS or readable != (kind in self.unreadable):
            return False
        self._catalog.unreadable.symmetric_difference_update([kind])
        self._forget_needs()
        return True

    def count(self, pod: PodFacts, node: NodeFacts, change: int) -> None:
        """A pod with claims takes or leaves a seat."""
        if change > 0:
            self._on_node.setdefault(node.name, {})[pod.uid] = pod
            self._users.add(pod, node, seated=True)
        else:
            del self._on_node[node.name][pod.uid]
            if not self._on_node[node.name]:
                del self._on_node[node.name]
            self._users.remove(pod, seated=True)

    def promise(self, pod: PodFacts, node: str) -> None:
        """Keep the claims and volumes of a pod that waits for its victims from pods on every other node."""
        if facts := self._table.nodes.get(node):
            self._users.add(pod, facts, seated=False)

    def end_promise(self, pod: PodFacts) -> None:
        self._users.remove(pod, seated=False)

    # Questions

    def facts(self) -> Iterator[s.StorageFacts]:
        return self._catalog.facts()

    def needs(self, pod: PodFacts) -> StorageNeeds:
        key = (pod.namespace, pod.claims)
        if (needs := self._needs.get(key)) is None:
            needs = self._needs[key] = needs_of(self._catalog, *key)
        return needs

    def obstacle(self, pod: PodFacts) -> MissingClaim | UnusableClaim | None:
        """What rules out every node."""
        return self.needs(pod).obstacle if pod.claims else None

    def terms(self, pod: PodFacts) -> VolumeTerms:
        return tuple(self.needs(pod).places) if pod.claims else ()

    def candidates(self, pod: PodFacts) -> Mask:
        """Every row where its unbound and exclusive claims could be had, and perhaps some more."""
        mask = self._table.live
        for _, passing in self._rough_masks(pod):
            mask = mask & passing
        return mask

    def failure(
        self, pod: PodFacts, node: NodeFacts, gone: Sequence[PodFacts] = (), added: Sequence[PodFacts] = ()
    ) -> PredicateFailure | None:
        """What no eviction on this node mends comes first."""
        needs = self.needs(pod)
        for terms, failure in needs.places.items():
            if not matches_terms(terms, node):
                return failure
        absent = {pod.uid, *(other.uid for other in gone)}
        unbound = self._binding_failure(needs, node, absent, (pod, *gone), added) if needs.unbound else None
        in_use = self._exclusion_failure(needs, node, absent, added) if needs.exclusive else None
        full = self._limit_failure(needs, node, absent, added) if needs.attachments else None
        return min(filter(None, (unbound, in_use, full)), key=lambda each: each.eviction_helps, default=None)

    def fixed_failure(self, pod: PodFacts, node: NodeFacts) -> PredicateFailure | None:
        """With every other pod gone from the node, since one may give up a volume that was picked for it."""
        others = [each for each in self._on_node.get(node.name, {}).values() if each.uid != pod.uid]
        failure = self.failure(pod, node, others)
        return None if failure and failure.eviction_helps else failure

    def passing(self, pod: PodFacts, nodes: Iterator[str]) -> Iterator[str]:
        return (name for name in nodes if not self.failure(pod, self._table.nodes[name]))

    def masks(self, pod: PodFacts, fixed: NodeMasks, remaining: Mask) -> Iterator[FilterMask]:
        """`remaining` is read after the caller has narrowed it by the masks before."""
        places = self.needs(pod).places
        for failure, (_, mask) in zip(places.values(), fixed.volume_masks(tuple(places)), strict=True):
            yield failure, mask
        yield from self._rough_masks(pod)
        failing: defaultdict[PredicateFailure, Mask] = defaultdict(lambda: np.zeros_like(remaining))
        for row in np.flatnonzero(remaining):
            if found := self.failure(pod, self._table.nodes[self._table.name_at(row)]):
                failing[found][row] = True
        yield from ((failure, ~mask) for failure, mask in failing.items())

    def audit_node(self, name: str, pods: Collection[PodFacts]) -> Iterator[str]:
        with_claims = [pod for pod in pods if pod.claims]
        if self._on_node.get(name, {}).keys() != {pod.uid for pod in with_claims}:
            yield f"node {name} lists the wrong pods as having claims"
        yield from self._users.audit(with_claims, name)

    def _forget_needs(self) -> None:
        if self._needs:
            self._needs = LRUCache(MAX_NEEDS)

    def _rough_masks(self, pod: PodFacts) -> Iterator[FilterMask]:
        needs, table, catalog = self.needs(pod), self._table, self._catalog
        for claim in needs.exclusive:
            for node in {each.name for each in self._users.others(key_of(claim), {pod.uid})}:
                yield _in_use(claim, eviction_helps=False), table.names().among([node])
        for claim in () if self._users.picks_for(pod) else needs.unbound:
            if claim.selected_node:
                yield PROVISIONED_ELSEWHERE, table.names().among([claim.selected_node])
            if not catalog.kept_for(claim):
                index = self._users.untaken.get(claim.traits.storage_class)
                has_volume = index.candidates(table) if index else np.False_
                provisions, has_capacity = catalog.provisioning_candidates(claim, table)
                yield NO_VOLUME, has_volume | provisions
                yield NO_CAPACITY, has_volume | has_capacity

    def _binding_failure(
        self,
        needs: StorageNeeds,
        node: NodeFacts,
        absent: set[str],
        leaving: Sequence[PodFacts],
        added: Sequence[PodFacts],
    ) -> PredicateFailure | None:
        users, catalog = self._users, self._catalog
        freed = {
            key: volume
            for pod in leaving
            for key, volume in users.picks_for(pod).items()
            if not any(users.others(key, absent))
        }
        chosen: dict[ClaimKey, s.VolumeFacts] = {}
        excluded: set[str] = set()

        def bind(claim: s.ClaimFacts) -> bool:
            key = key_of(claim)
            if shared := chosen.get(key) or (None if key in freed else users.picks.get(key)):
                return reaches(reach_of(shared), node)
            if volume := users.match(claim, node, freed.values(), excluded):
                chosen[key] = volume
                excluded.add(volume.name)
            return volume is not None

        for claim in chain.from_iterable(self.needs(other).unbound for other in added if other.claims):
            if not claim.selected_node:
                bind(claim)
        for claim in needs.unbound:
            if claim.selected_node not in ("", node.name):
                return PROVISIONED_ELSEWHERE
            if claim.selected_node or not bind(claim):
                if not catalog.can_provision(claim, node):
                    return NO_VOLUME
                if not catalog.has_capacity(claim, node):
                    return NO_CAPACITY
        return None

    def _exclusion_failure(
        self, needs: StorageNeeds, node: NodeFacts, absent: set[str], added: Sequence[PodFacts]
    ) -> PredicateFailure | None:
        beside = {key for other in added for key in claim_keys(other)}
        failure = None
        for claim in needs.exclusive:
            nodes = {each.name for each in self._users.others(key_of(claim), absent)}
            if nodes or key_of(claim) in beside:
                failure = _in_use(claim, eviction_helps=nodes <= {node.name})
                if not failure.eviction_helps:
                    break
        return failure

    def _limit_failure(
        self, needs: StorageNeeds, node: NodeFacts, absent: set[str], added: Sequence[PodFacts]
    ) -> PredicateFailure | None:
        catalog = self._catalog
        limits = csi_node.limits if (csi_node := catalog.csi_nodes.get(node.name)) else None
        if not limits:
            return None
        there = [pod for pod in self._on_node.get(node.name, {}).values() if pod.uid not in absent]
        there += added
        if len(needs.attachments) + sum(len(pod.claims) for pod in there) <= min(limits.values()):
            return None
        claims = filter(None, (catalog.claims.get(key) for pod in there for key in claim_keys(pod)))
        attached = set(filter(None, (attachment_of(catalog, claim) for claim in claims)))
        totals = Counter(each.driver for each in attached | needs.attachments)
        for driver in sorted({each.driver for each in needs.attachments - attached} & limits.keys()):
            if totals[driver] > limits[driver]:
                alone = sum(each.driver == driver for each in needs.attachments)
                detail = f"too many volumes of {driver}"
                return PredicateFailure(Predicate.NODE_VOLUME_LIMITS, detail, alone <= limits[driver])
        return None


def _in_use(claim: s.ClaimFacts, *, eviction_helps: bool) -> PredicateFailure:
    detail = f"another pod uses the ReadWriteOncePod claim {claim.name}"
    return PredicateFailure(Predicate.VOLUME_RESTRICTIONS, detail, eviction_helps)
