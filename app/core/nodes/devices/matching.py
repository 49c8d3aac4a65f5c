"""Giving claims devices, such that no device is given twice."""

import math
from collections.abc import Callable, Container, Iterator, Sequence
from itertools import islice, product

from app.core.nodes.devices.catalog import Devices
from app.model import devices as d

MAX_REQUESTS = 16  # of one pod
MAX_OPTIONS = 64  # combinations of its `firstAvailable` options
MAX_CONSTRAINTS = 2  # of one claim
MAX_TRIES = 256  # ways to meet one pod's claims on one node

Choice = tuple[str, ...]  # devices of which any will do
Demand = list[tuple[Choice, int]]  # how many of each choice
Selected = Callable[[d.DeviceOption], Devices]


def is_too_varied(specs: Sequence[d.DeviceClaimSpec]) -> bool:
    options = [len(request.options) for spec in specs for request in spec.requests]
    return (
        len(options) > MAX_REQUESTS
        or math.prod(options) > MAX_OPTIONS
        or any(len(spec.constraints) > MAX_CONSTRAINTS for spec in specs)
    )


class Matching:
    """A claim that was given a device is moved to another of its choice, if that lets a later claim in."""

    def __init__(self, is_free: Callable[[str], bool]) -> None:
        self.tries = 0
        self._is_free = is_free
        self._given: dict[str, Choice] = {}

    def add(self, specs: Sequence[d.DeviceClaimSpec], selected: Selected, pods: int = 1) -> int:
        """Give devices to so many pods with these claims, or to as many as can be. Returns that number."""
        ways = [list(islice(self._demands(spec, selected), MAX_TRIES)) for spec in specs]
        return next((index for index in range(pods) if not self._meet(ways)), pods)

    def _meet(self, ways: list[list[Demand]]) -> bool:
        """Meet each claim in the first of its ways that works, or none of them."""
        for demands in islice(product(*ways), MAX_TRIES):
            before = dict(self._given)
            if all(self._give(choice, number) for demand in demands for choice, number in demand):
                return True
            self._given = before
        return False

    def _demands(self, spec: d.DeviceClaimSpec, selected: Selected) -> Iterator[Demand]:
        for options in product(*(request.options for request in spec.requests)):
            whole = [selected(option) for option in options]
            self.tries += 1
            for narrowed in _constrained(spec, options, whole):
                self.tries += len(options)
                demand: Demand = []
                for request, option, every, devices in zip(
                    spec.requests, options, whole, narrowed, strict=True
                ):
                    number = option.number or max(len(every), 1)
                    choice = tuple(devices if request.admin else filter(self._is_free, devices))
                    if len(choice) < number:
                        break
                    if not request.admin:
                        demand.append((choice, number))
                else:
                    yield demand

    def _give(self, choice: Choice, number: int) -> bool:
        self.tries += 1
        spare = list(islice((device for device in choice if device not in self._given), number))
        self._given.update(dict.fromkeys(spare, choice))
        return all(self._make_way(choice) for _ in range(number - len(spare)))

    def _make_way(self, wanted: Choice) -> bool:
        """Find a chain of moves that ends at a spare device, and make them."""
        came_by: dict[int, tuple[str, Choice] | None] = {id(wanted): None}
        choices = [wanted]
        for choice in choices:
            self.tries += 1
            for device in choice:
                if (holder := self._given.get(device)) is None:
                    step: tuple[str, Choice] | None = (device, choice)
                    while step:
                        self._given[step[0]] = step[1]
                        step = came_by[id(step[1])]
                    return True
                if id(holder) not in came_by:
                    came_by[id(holder)] = (device, choice)
                    choices.append(holder)
        return False


def _constrained(
    spec: d.DeviceClaimSpec, options: Sequence[d.DeviceOption], whole: list[Devices]
) -> Iterator[list[Devices]]:
    """Each request's devices, for each set of values that the `matchAttribute` constraints could have."""

    def narrow(devices: list[Devices], constraints: Sequence[d.SameAttribute]) -> Iterator[list[Devices]]:
        if not constraints:
            yield devices
            return
        (attribute, named), rest = constraints[0], constraints[1:]
        bound = [i for i, request in enumerate(spec.requests) if _binds(named, request, options[i])]
        if not bound:
            yield from narrow(devices, rest)
            return
        for value in dict.fromkeys(_value(each, attribute) for each in devices[bound[0]].values()):
            if value is not None:
                alike = list(devices)
                for i in bound:
                    alike[i] = {
                        key: each for key, each in alike[i].items() if _value(each, attribute) == value
                    }
                yield from narrow(alike, rest)

    return narrow(whole, spec.constraints)


def _binds(named: Container[str], request: d.DeviceRequest, option: d.DeviceOption) -> bool:
    return not named or request.name in named or f"{request.name}/{option.name}" in named


def _value(device: d.DeviceFacts, attribute: str) -> object:
    return device.attributes.get(attribute, device.versions.get(attribute))
