"""Amounts of resources: `cpu` in millicores, every other name in whole units (memory in bytes)."""

from collections.abc import Iterable, Mapping
from typing import TypeAlias

from app.model.counts import Counts

Resources: TypeAlias = Mapping[str, int]

CPU = "cpu"
MEMORY = "memory"
PODS = "pods"

_BINARY_UNITS = [("Ei", 2**60), ("Pi", 2**50), ("Ti", 2**40), ("Gi", 2**30), ("Mi", 2**20), ("Ki", 2**10)]
_DECIMAL_UNITS = [("T", 10**12), ("G", 10**9), ("M", 10**6)]


class Tally(Counts[str]):
    """A running total of resources."""

    __slots__ = ()

    def add(self, amounts: Resources, times: int = 1) -> None:
        for name, amount in amounts.items():  # `change`, inlined: every pod passes here dozens of times
            if result := self.get(name, 0) + amount * times:
                self[name] = result
            else:
                self.pop(name, None)

    def subtract(self, amounts: Resources) -> None:
        self.add(amounts, -1)


def total(parts: Iterable[Resources]) -> Tally:
    result = Tally()
    for part in parts:
        result.add(part)
    return result


def fits_within(request: Resources, room: Resources) -> bool:
    """Whether `room` covers `request`. A name that `room` lacks counts as zero."""
    return all(amount <= room.get(name, 0) for name, amount in request.items())


def tightest(limits: Iterable[Resources]) -> dict[str, int]:
    """The smallest amount for each name. A name that a limit lacks is unlimited there."""
    result: dict[str, int] = {}
    for limit in limits:
        for name, amount in limit.items():
            result[name] = min(amount, result.get(name, amount))
    return result


def format_amount(name: str, amount: int) -> str:
    """An amount as people write it: `1.5` cores, `2Gi` of memory."""
    if name == CPU:
        return f"{amount / 1000:.3f}".rstrip("0").rstrip(".")
    if name == MEMORY or name.endswith("storage") or name.startswith("hugepages-"):
        return _format_bytes(amount)
    return str(amount)


def format_resources(amounts: Resources) -> str:
    return ", ".join(f"{name} {format_amount(name, amounts[name])}" for name in sorted(amounts)) or "nothing"


def _format_bytes(amount: int) -> str:
    for suffix, size in _BINARY_UNITS + _DECIMAL_UNITS:
        if abs(amount) >= size and amount % size == 0 and abs(amount) // size < 10_000:
            return f"{amount // size}{suffix}"
    for suffix, size in _BINARY_UNITS:
        if abs(amount) >= size:
            return f"{amount / size:.2f}".rstrip("0").rstrip(".") + suffix
    return str(amount)
