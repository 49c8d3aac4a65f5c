"""What the controllers would make of storage manifests, since none runs in a simulation."""

from collections.abc import Sequence
from dataclasses import replace

from app.kube.decode import decode_volume
from app.kube.decode.fields import Json, child
from app.model.cluster import ClusterFacts
from app.model.storage import BOUND, PENDING, ClaimFacts, StorageClassFacts, VolumeFacts


def volume_from_manifest(body: Json) -> VolumeFacts:
    """A volume that has no phase yet is available."""
    return decode_volume(body | {"status": {"phase": "Available"} | child(body, "status")})


def provisioned(objects: Sequence[ClusterFacts], first: int) -> list[ClusterFacts]:
    """The objects from `first` on, with each claim that the scheduler does not bind taken to be usable.

    A claim's class, or its volume, is missing only if the input has others.
    """
    classes = {facts.name: facts for facts in objects if isinstance(facts, StorageClassFacts)}
    has_volumes = any(isinstance(facts, VolumeFacts) for facts in objects)

    def is_usable(claim: ClaimFacts) -> bool:
        if claim.phase != PENDING:
            return claim.phase == BOUND and not has_volumes
        name = claim.traits.storage_class
        if claim.volume or not (name and classes):
            return True
        return name in classes and not classes[name].waits_for_consumer

    return [
        replace(facts, phase="") if isinstance(facts, ClaimFacts) and is_usable(facts) else facts
        for facts in objects[first:]
    ]
