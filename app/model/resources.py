"""Amounts of resources: `cpu` in millicores, every other name in whole units (memory in bytes)."""

import math
from collections.abc import Iterable, Mapping
from fractions import Fraction
from itertools import groupby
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


def total_of_like(parts: Iterable[Resources]) -> Tally:
    """`total`, but quicker where most parts equal the one before, as those of a gang's members do."""
    result = Tally()
    for part, run in groupby(parts):
        result.add(part, len(list(run)))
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


def is_bytes(name: str) -> bool:
    return name == MEMORY or name.endswith("storage") or name.startswith("hugepages-")


def format_amount(name: str, amount: int, *others: int) -> str:
    """An amount as people write it: `1.5` cores, `2Gi` of memory.

    It is rounded no further than keeps it clearly apart from each of the `others` that it is compared with.
    """
    if name == CPU:
        return f"{amount / 1000:.3f}".rstrip("0").rstrip(".")
    if is_bytes(name):
        return _format_bytes(
            amount, min((abs(amount - each) for each in others if each != amount), default=math.inf)
        )
    return str(amount)


def format_resources(amounts: Resources, *, exact: bool = False) -> str:
    """`exact` is for figures that someone may copy into a limit or a request."""
    shown = (format_amount(name, amounts[name], amounts[name] + exact) for name in sorted(amounts))
    return ", ".join(map("{} {}".format, sorted(amounts), shown)) or "nothing"


def _format_bytes(amount: int, gap: float) -> str:
    whole = [
        (amount // size, suffix)
        for suffix, size in _BINARY_UNITS + _DECIMAL_UNITS
        if amount and amount % size == 0
    ]
    for number, suffix in whole:
        if abs(number) < 10_000:
            return f"{number}{suffix}"
    for suffix, size in [unit for unit in _BINARY_UNITS if abs(amount) >= unit[1]][:1]:
        for digits in (2, 3, 4):
            rounded = round(Fraction(amount, size), digits)
            if rounded * size == amount or (gap > 1 and abs(rounded * size - amount) * 4 < gap):
                return f"{float(rounded):.{digits}f}".rstrip("0").rstrip(".") + suffix
    return "{}{}".format(*min(whole, default=(amount, "")))
