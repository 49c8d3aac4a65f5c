"""The claim controller: a claim from its template for each pod, for as long as the pod exists.

Nothing allocates a claim here. The core counts devices for a seated pod's claim as it does before a bind.
"""

from dataclasses import replace

from app.core.engine import Engine
from app.model.cluster import ClusterFacts
from app.model.devices import DeviceClaimFacts, DeviceClaimKey, DeviceClaimSpec, DeviceTemplateFacts
from app.model.pod import PodFacts


def unallocated(facts: ClusterFacts) -> ClusterFacts:
    """A claim of the real cluster, as the simulation takes it. Anything else is returned as it is."""
    return replace(facts, allocation=None, version="") if isinstance(facts, DeviceClaimFacts) else facts


class ClaimController:
    def __init__(self, engine: Engine, objects: list[ClusterFacts]) -> None:
        self._engine = engine
        self._claims = _specs(objects, DeviceClaimFacts)
        self._templates = _specs(objects, DeviceTemplateFacts)
        self._made: dict[str, list[DeviceClaimFacts]] = {}  # by the pod's UID

    def with_claims(self, pod: PodFacts, now: float) -> PodFacts:
        """A pod of the input, and those that replace it, get copies of the claims that it had."""
        entries = []
        for entry in pod.device_claims:
            known = self._claims.get((pod.namespace, entry.claim))
            if entry.template and (spec := known or self._templates.get((pod.namespace, entry.template))):
                claim = DeviceClaimFacts(pod.namespace, f"{pod.name}-{entry.name}-{pod.uid}", spec)
                self._made.setdefault(pod.uid, []).append(claim)
                self._engine.seen(claim, now)
                entry = entry._replace(claim=claim.name)
            entries.append(entry)
        return pod._replace(device_claims=tuple(entries))

    def pod_gone(self, uid: str, now: float) -> None:
        for claim in self._made.pop(uid, ()):
            self._engine.gone(claim, now)


def _specs(
    objects: list[ClusterFacts], kind: type[DeviceClaimFacts | DeviceTemplateFacts]
) -> dict[DeviceClaimKey, DeviceClaimSpec]:
    return {(facts.namespace, facts.name): facts.spec for facts in objects if isinstance(facts, kind)}
