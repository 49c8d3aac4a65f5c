"""Claims, volumes, storage classes and the objects of CSI drivers."""

from sys import intern
from typing import NamedTuple

from app.kube.decode.constraints import decode_node_terms, decode_selector
from app.kube.decode.fields import (
    DecodeError,
    Json,
    annotations_of,
    child,
    children,
    flag,
    integer,
    parts_of,
    text,
    texts,
    whole_object,
)
from app.kube.decode.sharing import shared_labels
from app.model import storage
from app.model.constraints import NodeTerm, Requirement
from app.model.quantity import MAX_AMOUNT, QuantityTooLarge, parse_quantity

BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
SELECTED_NODE = "volume.kubernetes.io/selected-node"
NO_PROVISIONER = "kubernetes.io/no-provisioner"
_OLD_CLASS = "volume.beta.kubernetes.io/storage-class"  # it prevails over the field


class _InTree(NamedTuple):
    """A built-in kind of disk, which counts against the limit of the CSI driver that has taken it over."""

    source: str
    id_field: str
    provisioner: str
    driver: str


_IN_TREE = (
    _InTree("awsElasticBlockStore", "volumeID", "kubernetes.io/aws-ebs", "ebs.csi.aws.com"),
    _InTree("gcePersistentDisk", "pdName", "kubernetes.io/gce-pd", "pd.csi.storage.gke.io"),
    _InTree("azureDisk", "diskURI", "kubernetes.io/azure-disk", "disk.csi.azure.com"),
    _InTree("cinder", "volumeID", "kubernetes.io/cinder", "cinder.csi.openstack.org"),
    _InTree("portworxVolume", "volumeID", "kubernetes.io/portworx-volume", "pxd.portworx.com"),
)
_PROVISIONERS = {NO_PROVISIONER: "", **{each.provisioner: each.driver for each in _IN_TREE}}
# Written into a pod, these can clash with other pods' or take an attach slot.
INLINE_DISKS = frozenset({"iscsi", "rbd", *(each.source for each in _IN_TREE)})


def decode_claim(claim: object) -> storage.ClaimFacts:
    metadata, spec, status = parts_of(claim, "a volume claim")
    annotations, volume = annotations_of(metadata), text(spec, "volumeName")
    marks = metadata.get("annotations")  # even an empty value counts
    phase = storage.BOUND if volume and type(marks) is dict and BIND_COMPLETED in marks else storage.PENDING
    return storage.ClaimFacts(
        namespace=intern(text(metadata, "namespace")),
        name=text(metadata, "name"),
        volume=volume,
        deleting=bool(text(metadata, "deletionTimestamp")),
        phase=storage.LOST if text(status, "phase") == storage.LOST else phase,
        uid=text(metadata, "uid"),
        traits=_traits(annotations, spec, child(child(spec, "resources"), "requests")),
        selector=decode_selector(spec, "selector"),
        selected_node=annotations.get(SELECTED_NODE, ""),
    )


def decode_volume(volume: object) -> storage.VolumeFacts:
    metadata, spec, status = parts_of(volume, "a volume")
    claim = child(spec, "claimRef")
    driver, handle = _disk(spec)
    return storage.VolumeFacts(
        name=text(metadata, "name"),
        node_affinity=decode_node_terms(child(spec, "nodeAffinity"), "required"),
        traits=_traits(annotations_of(metadata), spec, child(spec, "capacity")),
        labels=shared_labels(metadata.get("labels")),
        claim=storage.ClaimReference(text(claim, "namespace"), text(claim, "name"), text(claim, "uid"))
        if claim
        else None,
        available=text(status, "phase") == "Available",
        deleting=bool(text(metadata, "deletionTimestamp")),
        driver=intern(driver),
        handle=handle,
    )


def decode_storage_class(storage_class: object) -> storage.StorageClassFacts:
    whole = whole_object(storage_class, "a storage class")
    provisioner = text(whole, "provisioner")
    topologies = tuple(
        NodeTerm(
            tuple(
                Requirement(text(each, "key"), "In", texts(each, "values"))
                for each in children(term, "matchLabelExpressions")
            )
        )
        for term in children(whole, "allowedTopologies")
    )
    return storage.StorageClassFacts(
        name=text(child(whole, "metadata"), "name"),
        provisioner=_PROVISIONERS.get(provisioner, provisioner),
        waits_for_consumer=text(whole, "volumeBindingMode") == "WaitForFirstConsumer",
        topologies=topologies or None,
    )


def decode_csi_node(csi_node: object) -> storage.CsiNodeFacts:
    metadata, spec, _ = parts_of(csi_node, "a CSINode")
    limits = {
        intern(text(driver, "name")): integer(allocatable, "count")
        for driver in children(spec, "drivers")
        if (allocatable := child(driver, "allocatable")).get("count") is not None
    }
    return storage.CsiNodeFacts(text(metadata, "name"), limits)


def decode_csi_driver(driver: object) -> storage.CsiDriverFacts:
    metadata, spec, _ = parts_of(driver, "a CSIDriver")
    return storage.CsiDriverFacts(text(metadata, "name"), flag(spec, "storageCapacity"))


def decode_capacity(capacity: object) -> storage.CapacityFacts:
    whole = whole_object(capacity, "a CSIStorageCapacity")
    metadata = child(whole, "metadata")
    return storage.CapacityFacts(
        namespace=text(metadata, "namespace"),
        name=text(metadata, "name"),
        storage_class=text(whole, "storageClassName"),
        nodes=decode_selector(whole, "nodeTopology"),
        largest=_size(whole, "capacity" if whole.get("maximumVolumeSize") is None else "maximumVolumeSize"),
    )


def _traits(annotations: dict[str, str], spec: Json, amounts: Json) -> storage.VolumeTraits:
    return storage.VolumeTraits(
        storage_class=intern(annotations.get(_OLD_CLASS, text(spec, "storageClassName"))),
        size=_size(amounts, "storage"),
        access_modes=frozenset(map(intern, texts(spec, "accessModes"))),
        block=text(spec, "volumeMode") == "Block",
        attributes_class=text(spec, "volumeAttributesClassName"),
    )


def _disk(spec: Json) -> tuple[str, str]:
    for each in _IN_TREE:
        if source := child(spec, each.source):
            return each.driver, text(source, each.id_field)
    return text(child(spec, "csi"), "driver"), text(child(spec, "csi"), "volumeHandle")


def _size(parent: Json, key: str) -> int:
    try:
        return parse_quantity("storage", parent.get(key) or 0)
    except QuantityTooLarge:
        return MAX_AMOUNT
    except ValueError as error:
        raise DecodeError(f"{key}: {error}") from None
