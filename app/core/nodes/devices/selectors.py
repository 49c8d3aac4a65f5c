"""A CEL selector's verdict on a device, at a bounded cost whatever a tenant writes.

Devices that agree in all that an expression names share one evaluation, so a fleet of like GPUs costs one.
"""

import math
import re
from collections.abc import Callable, Collection, Hashable, Mapping
from typing import Any

from app.core.base.effort import Effort
from app.core.nodes.devices.cel_library import environment, quantity, semver
from app.model.devices import DeviceFacts

MAX_LENGTH = 2048
MAX_BINDINGS = 4
BUDGET = 1000  # evaluations of a short expression
FEW_DEVICES = 512
EFFORT_OF_ONE = 40

TOO_COSTLY = "a device selector that is costly to evaluate"
UNKNOWN_FUNCTION = "a device selector with a function that it lacks"

_LOOP = re.compile(r"\.\s*(?:all|exists|exists_one|map|filter|optMap|optFlatMap)\b")
_GROWS_TEXT = re.compile(r"\.\s*(?:replace|format|join)\b")
_BINDING = re.compile(r"\.\s*bind\b")
_UNNAMED_READ = re.compile(r"""\bsize\b|[+{\\]|\[\??\s*[^"'\s\d?]|[^"'\s]\s+in\s+[^\[\s]""")
_WORD = re.compile(r"\w+")
_DOMAIN = re.compile(r"""(?<=["'])[a-z0-9.-]+(?=["'])""")


class DeviceSelector:
    def __init__(self, expression: str, effort: Effort, budget: float = BUDGET) -> None:
        self.doubt = ""  # once set, it passes every device
        self._effort, self._budget, self._whole_budget = effort, budget, budget
        self._verdicts: dict[Hashable, bool | str] = {}
        self._program: Any = None
        self._fault = ""
        loops = len(_LOOP.findall(expression))
        self._cost = (1 + len(expression) // 200) * (20 if loops else 1)
        self._words = None if loops or _UNNAMED_READ.search(expression) else set(_WORD.findall(expression))
        self._domains = set(_DOMAIN.findall(expression))
        self._reads: dict[str, bool] = {}
        grows = _GROWS_TEXT.search(expression) or len(_BINDING.findall(expression)) > MAX_BINDINGS
        if len(expression) > MAX_LENGTH or loops > 1 or grows:
            self.doubt = TOO_COSTLY
        else:
            self._compile(expression)

    def verdict(self, device: DeviceFacts) -> bool | str:
        """Whether it selects the device, or else the error that it meets there."""
        if self.doubt or self._fault:
            return self._fault or True
        driver, named = device.id.partition("/")[0], self._named
        key = (driver, named(device.attributes), named(device.versions), named(device.capacity))
        if (verdict := self._verdicts.get(key)) is None:
            if len(self._verdicts) >= BUDGET:
                self._verdicts.clear()
            verdict = self._verdicts[key] = self._evaluate(driver, device)
        return verdict

    def verdicts(self, devices: Collection[DeviceFacts]) -> list[bool | str]:
        """Call it with unlike devices, or few."""
        if len(devices) * self._cost > self._whole_budget and len(devices) > FEW_DEVICES and not self._fault:
            self.doubt = TOO_COSTLY
        return list(map(self.verdict, devices))

    def reads(self, name: str) -> bool:
        """Whether its verdict may depend on this attribute or capacity."""
        return self._words is None or name.rpartition("/")[2] in self._words

    def _named(self, values: Mapping[str, object]) -> tuple[object, ...]:
        reads = self._reads
        if not values.keys() <= reads.keys():
            reads.update({name: self.reads(name) for name in values})
        return tuple([item for item in values.items() if reads[item[0]]])

    def _compile(self, expression: str) -> None:
        self._effort.spend(100 + 2 * len(expression))
        try:
            self._program = environment().compile(expression)
        except RuntimeError as error:
            if "Syntax error" in str(error):  # only in a manifest that no API server has seen
                self._fault = "it is not valid CEL"
            else:
                self.doubt = UNKNOWN_FUNCTION

    def _evaluate(self, driver: str, device: DeviceFacts) -> bool | str:
        self._effort.spend(EFFORT_OF_ONE * self._cost)
        self._budget -= self._cost
        # Kubernetes gives an empty map for a domain that the device lacks.
        attributes: dict[str, dict[str, object]] = {domain: {} for domain in self._domains}
        capacity: dict[str, dict[str, object]] = {domain: {} for domain in self._domains}
        try:
            _file(attributes, device.attributes, lambda value: value)
            _file(attributes, device.versions, semver)
            _file(capacity, device.capacity, quantity)
            data = {"device": {"driver": driver, "attributes": attributes, "capacity": capacity}}
            result = self._program.eval(data=data)
        except ValueError as error:
            return str(error)
        except RuntimeError:  # the library's own bound on iterations
            self._budget = -math.inf
        if self._budget < 0:
            self.doubt = TOO_COSTLY
            return True
        value = result.value()
        if result.type().name() == "ERROR":
            return _reworded(str(value))
        return value if isinstance(value, bool) else "its result is not true or false"


def _file(
    by_domain: dict[str, dict[str, object]], values: Mapping[str, Any], read: Callable[..., Any]
) -> None:
    for qualified, value in values.items():
        domain, _, name = qualified.partition("/")
        by_domain.setdefault(domain, {})[name] = read(value)


def _reworded(error: str) -> str:
    _, missing, key = error.partition("Key not found in map : ")
    return (f"no such key: {key}" if missing else error.partition(": ")[2] or error)[:100]
