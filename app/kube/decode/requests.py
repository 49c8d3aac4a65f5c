"""What a pod is charged: the sum that the scheduler and the kubelet also make of its requests."""

import sys
from typing import Any

from app.kube.decode.fields import DecodeError, whole_object
from app.kube.decode.pod_fields import NO_STATUS, Container, ContainerStatus, PodStatus, Spec
from app.kube.decode.sharing import shared
from app.model.quantity import MAX_AMOUNT, QuantityTooLarge, parse_quantity
from app.model.resources import CPU, MEMORY, PODS, Resources, Tally

HUGE_PAGES = "hugepages-"

# The request maps of a container or a pod, as written. It is charged the largest amount of each resource.
_Asked = tuple[Any, ...]


def decode_amounts(written: object) -> dict[str, int]:
    """A ResourceList. The API server stores amounts beyond 64 bits, which here are capped."""
    amounts = {}
    for name, value in whole_object({} if written is None else written, "a list of resources").items():
        try:
            amount = parse_quantity(name, value)
        except QuantityTooLarge:
            amount = MAX_AMOUNT
        except ValueError as error:
            raise DecodeError(f"{name[:80]}: {error}") from None
        amounts[sys.intern(name)] = amount
    return amounts


def decode_request(spec: Spec, status: PodStatus = NO_STATUS, infeasible: bool = False) -> Resources:
    """`infeasible` says that the kubelet has refused the resize that the spec asks for."""
    running = _asked(spec.containers or [], status.container_statuses, infeasible)
    starting: list[tuple[bool, _Asked]] = []
    if spec.init_containers:
        asked = _asked(spec.init_containers, status.init_container_statuses, infeasible)
        starting = list(zip(map(is_sidecar, spec.init_containers), asked, strict=True))
    pod_level = spec.resources and spec.resources.requests
    resized: _Asked = (pod_level,)
    if pod_level and status.resources:
        resized = _with_status(pod_level, status, infeasible)
    return _charge(running, starting, pod_level, resized, spec.overhead)


def is_sidecar(init_container: Container) -> bool:
    return init_container.restart_policy == "Always"


def _asked(
    containers: list[Container], statuses: list[ContainerStatus] | None, infeasible: bool
) -> list[_Asked]:
    by_name = {status.name: status for status in statuses} if statuses else {}
    result: list[_Asked] = []
    for container in containers:
        wanted = container.resources and container.resources.requests
        status = by_name.get(container.name)
        result.append((wanted,) if status is None else _with_status(wanted, status, infeasible))
    return result


def _with_status(wanted: object, status: ContainerStatus | PodStatus, infeasible: bool) -> _Asked:
    """During a resize, what is wanted, allocated and in use all count, but not a size that was refused."""
    actual = status.resources
    return (None if infeasible and actual else wanted, status.allocated_resources, actual and actual.requests)


@shared
def _charge(
    running: list[_Asked],
    starting: list[tuple[bool, _Asked]],
    pod_level: object,
    resized: _Asked,
    overhead: object,
) -> Resources:
    sidecars = Tally()
    peak: dict[str, int] = {}
    for sidecar, asked in starting:
        amounts = _largest(asked)
        _raise_to(peak, {name: amount + sidecars.get(name, 0) for name, amount in amounts.items()})
        if sidecar:
            sidecars.add(amounts)

    charge = Tally(sidecars)
    for asked in running:
        charge.add(_largest(asked))
    _raise_to(charge, peak)
    of_pod = _largest(resized)
    for name in decode_amounts(pod_level):
        if name in (CPU, MEMORY) or name.startswith(HUGE_PAGES):
            charge[name] = of_pod.get(name, 0)
    charge.add(decode_amounts(overhead))
    charge[PODS] = 1
    return _one_copy({name: min(amount, MAX_AMOUNT) for name, amount in sorted(charge.items()) if amount})


@shared
def _one_copy(request: Resources) -> Resources:
    """A pod keeps the same request object when its status starts to repeat its spec."""
    return request


def _largest(asked: _Asked) -> dict[str, int]:
    largest: dict[str, int] = {}
    for written in asked:
        _raise_to(largest, decode_amounts(written))
    return largest


def _raise_to(amounts: dict[str, int], floor: Resources) -> None:
    for name, amount in floor.items():
        amounts[name] = max(amount, amounts.get(name, 0))
