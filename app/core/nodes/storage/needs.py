"""What a pod's claims ask of a node, whoever else is there."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from app.core.nodes import node_rules
from app.core.nodes.storage.catalog import ClaimKey, StorageCatalog, key_of, reach_of
from app.model import storage as s
from app.model.constraints import NodeTerm, Requirement
from app.model.refusals import ClaimProblem, MissingClaim, Predicate, PredicateFailure, UnusableClaim

OTHER_ZONE = PredicateFailure(Predicate.VOLUME_ZONE, "a volume is in another zone")

_ZONE, _REGION = "topology.kubernetes.io/zone", "topology.kubernetes.io/region"
# A volume's label, and the one that stands in for it on a node that lacks it.
_ZONE_LABELS = {
    _ZONE: "",
    _REGION: "",
    "failure-domain.beta.kubernetes.io/zone": _ZONE,
    "failure-domain.beta.kubernetes.io/region": _REGION,
}
_IN_NO_ZONE = NodeTerm(tuple(Requirement(label, "DoesNotExist") for label in _ZONE_LABELS))


class Attachment(NamedTuple):
    driver: str
    disk: str | ClaimKey  # its handle, or the claim while it has no volume


@dataclass(slots=True)
class StorageNeeds:
    obstacle: MissingClaim | UnusableClaim | None = None  # the first that rules out every node
    unreadable: str = ""  # a kind without which Usher cannot tell where its unbound claims could go
    places: dict[tuple[NodeTerm, ...], PredicateFailure] = field(default_factory=dict)  # of bound volumes
    unbound: list[s.ClaimFacts] = field(default_factory=list)  # that wait for a consumer, smallest first
    exclusive: list[s.ClaimFacts] = field(default_factory=list)  # ReadWriteOncePod
    attachments: set[Attachment] = field(default_factory=set)


def needs_of(catalog: StorageCatalog, namespace: str, claims: tuple[str, ...]) -> StorageNeeds:
    needs = StorageNeeds()
    for name in dict.fromkeys(claims):
        claim = catalog.claims.get((namespace, name))
        if claim is None:
            needs.obstacle = needs.obstacle or MissingClaim(name)
            continue
        needs.obstacle = needs.obstacle or _obstacle(catalog, claim)
        if "ReadWriteOncePod" in claim.traits.access_modes:
            needs.exclusive.append(claim)
        if attachment := attachment_of(catalog, claim):
            needs.attachments.add(attachment)
        if volume := catalog.volumes.get(claim.volume):
            if (reach := reach_of(volume)) is not None:
                needs.places[reach] = node_rules.VOLUME_ELSEWHERE
            needs.places.update(dict.fromkeys(_zones(volume), OTHER_ZONE))
        if claim.phase == s.PENDING:
            needs.unreadable = needs.unreadable or _unreadable(catalog, claim)
            if waits_for_consumer(catalog, claim):
                needs.unbound.append(claim)
    needs.unbound.sort(key=lambda claim: claim.traits.size)
    return needs


def attachment_of(catalog: StorageCatalog, claim: s.ClaimFacts) -> Attachment | None:
    if volume := catalog.volumes.get(claim.volume):
        return Attachment(volume.driver, volume.handle) if volume.driver else None
    storage_class = catalog.classes.get(claim.traits.storage_class)
    if storage_class and storage_class.provisioner:
        return Attachment(storage_class.provisioner, key_of(claim))
    return None


def waits_for_consumer(catalog: StorageCatalog, claim: s.ClaimFacts) -> bool:
    storage_class = catalog.classes.get(claim.traits.storage_class)
    is_open = claim.phase == s.PENDING and not claim.volume
    return is_open and storage_class is not None and storage_class.waits_for_consumer


def _obstacle(catalog: StorageCatalog, claim: s.ClaimFacts) -> MissingClaim | UnusableClaim | None:
    if claim.deleting:
        return MissingClaim(claim.name)
    if claim.phase == s.LOST or (claim.phase == s.BOUND and claim.volume not in catalog.volumes):
        return UnusableClaim(claim.name, ClaimProblem.VOLUME_LOST, claim.volume)
    if claim.phase != s.PENDING:
        return None
    name = claim.traits.storage_class
    if claim.volume or not name:
        return UnusableClaim(claim.name, ClaimProblem.NOT_BOUND)
    if s.STORAGE_CLASSES in catalog.unreadable:
        return None
    if (storage_class := catalog.classes.get(name)) is None:
        return UnusableClaim(claim.name, ClaimProblem.NO_CLASS, name)
    if not storage_class.waits_for_consumer:
        return UnusableClaim(claim.name, ClaimProblem.NOT_BOUND)
    if not (storage_class.provisioner or catalog.has_volume_for(claim)):
        return UnusableClaim(claim.name, ClaimProblem.NO_VOLUME, name)
    return None


def _unreadable(catalog: StorageCatalog, claim: s.ClaimFacts) -> str:
    kinds = [s.STORAGE_CLASSES]
    if (storage_class := catalog.classes.get(claim.traits.storage_class)) and storage_class.provisioner:
        kinds += [s.CSI_NODES, s.CSI_DRIVERS]
        if catalog.needs_capacity(storage_class):
            kinds.append(s.CAPACITIES)
    return next((kind for kind in kinds if kind in catalog.unreadable), "")


def _zones(volume: s.VolumeFacts) -> Iterator[tuple[NodeTerm, ...]]:
    for label, newer in _ZONE_LABELS.items() if volume.labels else ():
        zones = tuple(volume.labels.get(label, "").split("__"))
        if all(zones):
            terms = [_IN_NO_ZONE, NodeTerm((Requirement(label, "In", zones),))]
            if newer:
                terms.append(NodeTerm((Requirement(label, "DoesNotExist"), Requirement(newer, "In", zones))))
            yield tuple(terms)
