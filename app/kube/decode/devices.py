"""The objects of `resource.k8s.io`, in v1, v1beta2 and v1beta1."""

import re
from collections.abc import Mapping
from sys import intern

from app.kube.decode.constraints import decode_node_terms
from app.kube.decode.fields import (
    Json,
    annotations_of,
    child,
    children,
    flag,
    integer,
    parts_of,
    text,
    texts,
    timestamp,
    wrong_type,
)
from app.kube.decode.gang_refs import decode_controller
from app.kube.decode.pod_fields import NO_STATUS, PodStatus, Spec
from app.kube.decode.sharing import shared
from app.model import devices as d
from app.model.resources import Resources

EXTENDED_CLAIM = "resource.kubernetes.io/extended-resource-claim"
SCHEDULERS_FINALIZER = "resource.kubernetes.io/delete-protection"
_BLOCKING_EFFECTS = ("NoSchedule", "NoExecute")
_KEPT = re.compile(r"([a-z0-9.-]{1,253})=([1-9][0-9]{0,5})")


def decode_pod_claims(spec: Spec, status: PodStatus = NO_STATUS) -> tuple[d.PodClaim, ...]:
    """An entry whose status names no claim needs none, and is left out."""
    made = {
        text(each, "name"): text(each, "resourceClaimName") for each in status.resource_claim_statuses or ()
    }
    claims = []
    for entry in spec.resource_claims or ():
        name, source = text(entry, "name"), child(entry, "source") or entry  # nested until 1.30
        if not (template := text(source, "resourceClaimTemplateName")):
            claims.append(d.PodClaim(name, text(source, "resourceClaimName")))
        elif made.get(name) != "":
            claims.append(d.PodClaim(name, made.get(name, ""), template))
    return tuple(claims)


def with_kept_devices(request: Resources, written: str) -> Resources:
    """A placeholder's request with the devices that its annotation lists, as `class=2,other=1`."""
    kept = filter(None, map(_KEPT.fullmatch, written.split(",")))
    return {**request, **{d.quota_name(each[1]): int(each[2]) for each in kept}}


def decode_device_class(device_class: object) -> d.DeviceClassFacts:
    metadata, spec, _ = parts_of(device_class, "a device class")
    return d.DeviceClassFacts(
        name=text(metadata, "name"),
        selectors=_selectors(spec),
        extended_resource=text(spec, "extendedResourceName"),
        created=timestamp(metadata, "creationTimestamp") or 0.0,
    )


def decode_device_template(template: object) -> d.DeviceTemplateFacts:
    metadata, spec, _ = parts_of(template, "a claim template")
    wanted = _claim_spec(child(child(spec, "spec"), "devices"))
    return d.DeviceTemplateFacts(intern(text(metadata, "namespace")), text(metadata, "name"), wanted)


def decode_device_claim(claim: object) -> d.DeviceClaimFacts:
    metadata, spec, status = parts_of(claim, "a device claim")
    allocation = None if status.get("allocation") is None else _allocation(metadata, status)
    is_extended = annotations_of(metadata).get(EXTENDED_CLAIM) == "true"
    return d.DeviceClaimFacts(
        namespace=intern(text(metadata, "namespace")),
        name=text(metadata, "name"),
        spec=_claim_spec(child(spec, "devices")),
        allocation=allocation,
        deleting=timestamp(metadata, "deletionTimestamp") is not None,
        extends=decode_controller(metadata).uid if is_extended else "",
        version=text(metadata, "resourceVersion") if allocation and not allocation.consumers else "",
    )


def decode_slice(resource_slice: object) -> d.SliceFacts:
    metadata, spec, _ = parts_of(resource_slice, "a resource slice")
    driver, pool = intern(text(spec, "driver")), text(child(spec, "pool"), "name")
    return d.SliceFacts(
        name=text(metadata, "name"),
        driver=driver,
        pool=pool,
        generation=integer(child(spec, "pool"), "generation"),
        devices=tuple(_device(device, spec, driver, pool) for device in children(spec, "devices")),
    )


def _device(device: Json, spec: Json, driver: str, pool: str) -> d.DeviceFacts:
    parts = child(device, "basic") or device  # nested in v1beta1
    place = parts if flag(spec, "perDeviceNodeSelection") else spec
    attributes, versions = _attributes(child(parts, "attributes"), driver)
    return d.DeviceFacts(
        id=f"{driver}/{pool}/{text(device, 'name')}",
        attributes=attributes,
        versions=versions,
        capacity=_capacity(child(parts, "capacity"), driver),
        node=intern(text(place, "nodeName")),
        reach=decode_node_terms(place, "nodeSelector"),
        tainted=any(text(taint, "effect") in _BLOCKING_EFFECTS for taint in children(parts, "taints")),
        divisible=bool(children(parts, "consumesCounters")) or flag(parts, "allowMultipleAllocations"),
    )


@shared
def _attributes(written: Json, driver: str) -> tuple[Mapping[str, bool | int | str], Mapping[str, str]]:
    plain: dict[str, bool | int | str] = {}
    versions = {}
    for key in written:
        name, value = _qualified(key, driver), child(written, key)
        if "version" in value:
            versions[name] = text(value, "version")
        for kind, read in (("string", text), ("int", integer), ("bool", flag)):
            if kind in value:
                plain[name] = read(value, kind)
    return plain, versions


@shared
def _capacity(written: Json, driver: str) -> Mapping[str, str]:
    amounts = {}
    for key in written:
        value = child(written, key).get("value")
        if type(value) not in (str, int, float):
            raise wrong_type(key, "a quantity", value)
        amounts[_qualified(key, driver)] = str(value)
    return amounts


def _qualified(name: str, driver: str) -> str:
    return intern(name if "/" in name else f"{driver}/{name}")


def _allocation(metadata: Json, status: Json) -> d.DeviceAllocation:
    allocation = child(status, "allocation")
    return d.DeviceAllocation(
        devices=tuple(
            f"{text(each, 'driver')}/{text(each, 'pool')}/{text(each, 'device')}"
            for each in children(child(allocation, "devices"), "results")
            if not flag(each, "adminAccess")
        ),
        reach=decode_node_terms(allocation, "nodeSelector"),
        consumers=tuple(text(consumer, "uid") for consumer in children(status, "reservedFor")),
        by_scheduler=SCHEDULERS_FINALIZER in texts(metadata, "finalizers"),
    )


@shared
def _claim_spec(devices: Json) -> d.DeviceClaimSpec:
    requests, constraints, unchecked = [], [], ""
    for request in children(devices, "requests"):
        exactly = child(request, "exactly") or request  # on the request itself in v1beta1
        options = children(request, "firstAvailable") or [exactly | {"name": ""}]
        if any(children(option, "tolerations") for option in options):
            unchecked = "tolerations of device taints"
        if any(child(option, "capacity") for option in options):
            unchecked = "requests for a part of a device"
        name, admin = text(request, "name"), flag(exactly, "adminAccess")
        requests.append(d.DeviceRequest(name, tuple(map(_option, options)), admin))
    for constraint in children(devices, "constraints"):
        if attribute := text(constraint, "matchAttribute"):
            constraints.append(d.SameAttribute(attribute, texts(constraint, "requests")))
        else:
            unchecked = "device constraints other than matchAttribute"
    return d.DeviceClaimSpec(tuple(requests), tuple(constraints), unchecked)


def _option(option: Json) -> d.DeviceOption:
    if (number := integer(option, "count")) < 0:
        raise wrong_type("count", "a positive number", number)
    number = d.ALL if text(option, "allocationMode") == "All" else number or 1
    return d.DeviceOption(text(option, "deviceClassName"), number, _selectors(option), text(option, "name"))


def _selectors(parent: Json) -> tuple[str, ...]:
    return tuple(text(child(selector, "cel"), "expression") for selector in children(parent, "selectors"))
