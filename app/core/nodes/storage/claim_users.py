"""Which pods use each claim, and which free volume an unbound one counts on.

The scheduler binds such a claim only as its pod starts. Until then the volume is taken here, so that no
two holds, gang members or preemptors count on the same one.
"""

from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from app.core.nodes.storage.catalog import ClaimKey, StorageCatalog, is_free, key_of, reach_of, suits
from app.core.nodes.storage.topology_index import TopologyIndex, reaches
from app.model import storage as s
from app.model.cluster import NodeFacts
from app.model.pod import PodFacts


class ClaimUse(NamedTuple):
    uid: str
    seated: bool  # else it waits for its victims


class ClaimUsers:
    def __init__(self, catalog: StorageCatalog) -> None:
        self.of: dict[ClaimKey, dict[ClaimUse, NodeFacts]] = {}
        self.picks: dict[ClaimKey, s.VolumeFacts] = {}
        self.untaken: defaultdict[str, TopologyIndex[str]] = defaultdict(TopologyIndex)  # volumes by class
        self._catalog = catalog
        self._taken_by: dict[str, ClaimKey] = {}

    def add(self, pod: PodFacts, node: NodeFacts, seated: bool) -> None:
        keys = claim_keys(pod)
        for key in keys:
            self.of.setdefault(key, {})[ClaimUse(pod.uid, seated)] = node
        claims = filter(None, map(self._catalog.claims.get, keys))
        for claim in sorted(claims, key=lambda claim: claim.traits.size):
            pick = self.picks.get(key_of(claim))
            if not (pick and reaches(reach_of(pick), node)):
                self.pick_again(key_of(claim))

    def remove(self, pod: PodFacts, seated: bool) -> None:
        for key in claim_keys(pod):
            if users := self.of.get(key):
                users.pop(ClaimUse(pod.uid, seated), None)
                if not users:
                    del self.of[key]
                self.pick_again(key)

    def volume_changed(self, old: s.VolumeFacts | None, new: s.VolumeFacts | None) -> None:
        affected = [key_of(volume.claim) for volume in (old, new) if volume and volume.claim]
        if old:
            self._withdraw(old)
            if key := self._taken_by.pop(old.name, None):
                del self.picks[key]
                affected.append(key)
        if new:
            self._offer(new)
        for key in affected:
            self.pick_again(key)

    def pick_again(self, key: ClaimKey) -> None:
        """Give the claim a volume that its latest user can reach, if it needs one."""
        if old := self.picks.pop(key, None):
            del self._taken_by[old.name]
            self._offer(old)
        claim, users = self._catalog.claims.get(key), self.of.get(key)
        if not (claim and users) or claim.phase != s.PENDING or claim.volume or claim.selected_node:
            return
        if volume := self.match(claim, next(reversed(users.values()))):
            self.picks[key], self._taken_by[volume.name] = volume, key
            self._withdraw(volume)

    def match(
        self,
        claim: s.ClaimFacts,
        node: NodeFacts,
        freed: Iterable[s.VolumeFacts] = (),
        excluded: Container[str] = (),
    ) -> s.VolumeFacts | None:
        """The volume that the scheduler would bind on this node: the smallest that suits."""
        catalog = self._catalog
        if kept := catalog.kept_for(claim):
            return kept if reaches(reach_of(kept), node) else None
        index = self.untaken.get(claim.traits.storage_class)
        best = None
        for volume in chain(
            (volume for volume in freed if reaches(reach_of(volume), node)),
            map(catalog.volumes.__getitem__, index.reached_from(node) if index else ()),
        ):
            is_smaller = best is None or volume.traits.size < best.traits.size
            if is_smaller and volume.name not in excluded and suits(volume, claim):
                best = volume
                if volume.traits.size == claim.traits.size:
                    break
        return best

    def picks_for(self, pod: PodFacts) -> dict[ClaimKey, s.VolumeFacts]:
        return {key: self.picks[key] for key in claim_keys(pod) if key in self.picks} if self.picks else {}

    def others(self, key: ClaimKey, apart_from: Container[str]) -> Iterator[NodeFacts]:
        """The nodes of the claim's users, but for those with these UIDs."""
        return (node for use, node in self.of.get(key, {}).items() if use.uid not in apart_from)

    def audit(self, seated: Collection[PodFacts], node: str) -> Iterator[str]:
        for pod in seated:
            if any(ClaimUse(pod.uid, True) not in self.of.get(key, ()) for key in claim_keys(pod)):
                yield f"pod {pod.full_name} on node {node} is not among the users of its claims"

    def _offer(self, volume: s.VolumeFacts) -> None:
        if is_free(volume):
            self.untaken[volume.traits.storage_class].add(volume.name, reach_of(volume))

    def _withdraw(self, volume: s.VolumeFacts) -> None:
        if (index := self.untaken.get(volume.traits.storage_class)) is not None:
            index.discard(volume.name)
            if not index:
                del self.untaken[volume.traits.storage_class]


def claim_keys(pod: PodFacts) -> list[ClaimKey]:
    return [(pod.namespace, name) for name in dict.fromkeys(pod.claims)]
