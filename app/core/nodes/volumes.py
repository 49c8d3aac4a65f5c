"""Claims and the volumes bound to them. Binding a new volume is left to the stock scheduler."""

from app.core.nodes.node_rules import VolumeTerms
from app.model.cluster import ClaimFacts, VolumeFacts
from app.model.constraints import NodeTerm
from app.model.pod import PodFacts


class Volumes:
    def __init__(self) -> None:
        self.claims: dict[tuple[str, str], ClaimFacts] = {}
        self._terms: dict[str, tuple[NodeTerm, ...]] = {}

    def facts(self) -> list[ClaimFacts | VolumeFacts]:
        return [*self.claims.values(), *(VolumeFacts(name, terms) for name, terms in self._terms.items())]

    def set_volume(self, volume: VolumeFacts) -> None:
        # Stock matches a volume against the node's labels alone: a requirement on fields always holds.
        terms = volume.node_affinity
        if terms is None or any(term.fields and not term.labels for term in terms):
            self.remove_volume(volume.name)
        else:
            self._terms[volume.name] = tuple(NodeTerm(term.labels) for term in terms)

    def remove_volume(self, name: str) -> None:
        self._terms.pop(name, None)

    def missing_claim(self, pod: PodFacts) -> str | None:
        for name in pod.claims:
            claim = self.claims.get((pod.namespace, name))
            if claim is None or claim.deleting:
                return name
        return None

    def terms(self, pod: PodFacts) -> VolumeTerms:
        if not pod.claims:
            return ()
        claims = (self.claims.get((pod.namespace, name)) for name in pod.claims)
        return tuple(self._terms[claim.volume] for claim in claims if claim and claim.volume in self._terms)
