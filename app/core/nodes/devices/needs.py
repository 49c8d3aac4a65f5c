"""What a pod's device claims and extended resources come to, whoever else is there."""

from collections.abc import Callable, Iterator

from app.core.nodes.devices.catalog import DeviceCatalog
from app.model import devices as d
from app.model.pod import PodFacts
from app.model.refusals import DeviceProblem, UnusableDeviceClaim
from app.model.resources import Resources, Tally

AllocationOf = Callable[[d.DeviceClaimKey], d.DeviceAllocation | None]


def resolved(catalog: DeviceCatalog, allocation_of: AllocationOf, pod: PodFacts) -> PodFacts:
    """The pod with its `devices` worked out anew, and those that can be counted in its request."""
    pod = pod.as_written()
    obstacles: list[UnusableDeviceClaim] = []
    claims, unmade = [], False
    for entry in pod.device_claims:
        claim = catalog.claims.get((pod.namespace, entry.claim))
        source = claim or catalog.templates.get((pod.namespace, entry.template))
        if source:
            key = (pod.namespace, entry.claim) if entry.claim else (pod.uid, entry.name)
            claims.append(d.ClaimNeed(key, source.spec, shared=not entry.template))
        unmade |= claim is None
        obstacles += _obstacles(catalog, entry, source)
    if extended := _extended(catalog, pod):
        claims.append(extended)
    if not (claims or pod.device_claims):
        return pod
    unreadable = next((kind for kind in d.DEVICE_KINDS if kind in catalog.unreadable), "")
    obstacle = None if unreadable else next(iter(obstacles), None)
    request = pod.request if unreadable else _request(catalog, allocation_of, pod, claims)
    parts = tuple(
        (need.spec, need.key if need.shared or allocation_of(need.key) else None) for need in claims
    )
    needs = d.DeviceNeeds(
        pod.request, tuple(claims), obstacle, unreadable, unmade, (parts, obstacle, unreadable)
    )
    return pod._replace(request=request, devices=needs)


def _obstacles(
    catalog: DeviceCatalog, entry: d.PodClaim, source: d.DeviceClaimFacts | d.DeviceTemplateFacts | None
) -> Iterator[UnusableDeviceClaim]:
    if source is None and not entry.claim:
        yield UnusableDeviceClaim(entry.name, DeviceProblem.NO_TEMPLATE, entry.template)
    elif source is None or (isinstance(source, d.DeviceClaimFacts) and source.deleting):
        yield UnusableDeviceClaim(entry.name, DeviceProblem.NO_CLAIM, entry.claim)
    elif not (isinstance(source, d.DeviceClaimFacts) and source.allocation):
        for request in source.spec.requests:
            for option in request.options:
                if option.device_class not in catalog.classes:
                    yield UnusableDeviceClaim(entry.name, DeviceProblem.NO_CLASS, option.device_class)


def _extended(catalog: DeviceCatalog, pod: PodFacts) -> d.ClaimNeed | None:
    requests = tuple(
        d.DeviceRequest(name, (d.DeviceOption(catalog.extended[name], number),))
        for name, number in pod.request.items()
        if name in catalog.extended
    )
    return (
        d.ClaimNeed(d.extended_key(pod.uid), d.DeviceClaimSpec(requests), extended=True) if requests else None
    )


def _request(
    catalog: DeviceCatalog, allocation_of: AllocationOf, pod: PodFacts, claims: list[d.ClaimNeed]
) -> Resources:
    """Never more than the pod takes for itself, or room would stay idle."""
    request = Tally({name: amount for name, amount in pod.request.items() if name not in catalog.extended})
    for need in claims:
        allocation = allocation_of(need.key) if pod.node_name else None
        counted = Tally()
        for wanted in () if need.shared or need.spec.unchecked else need.spec.requests:
            members = catalog.classes.get(wanted.options[0].device_class)
            if wanted.admin or len(wanted.options) > 1 or members is None or not members.is_counted:
                continue
            name, number = d.quota_name(members.facts.name), wanted.options[0].number
            if need.extended and wanted.name == members.facts.extended_resource:
                name = wanted.name  # some nodes may have it from a device plugin
            if allocation:  # a device that failed while in use is no longer in the node's capacity
                present = members.local.get(pod.node_name, {}).keys() & allocation.devices
                number = min(number, len(present) - counted.get(name, 0))
            counted.change(name, number)
        request.add(counted)
    return pod.request if request == pod.request else dict(request)
