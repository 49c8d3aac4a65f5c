"""A copy of the free room and quota, in which the line can be played forward without touching the books."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.core.records.queues.accounts import Account
from app.model.resources import Resources, Tally

Amounts = NDArray[np.float64]  # one for each resource, or a row of those for each node


class Members(NamedTuple):
    """Like pods of one ask."""

    request: Amounts
    number: int
    allowed: NDArray[np.bool_]  # the nodes where one could ever fit


class Use(NamedTuple):
    """What a pod or an ask takes while it runs."""

    on_nodes: list[tuple[int, Amounts]]  # by row
    accounts: tuple[Account, ...]
    charge: Resources


@dataclass(slots=True)
class Future:
    """The cluster at one moment."""

    free: Amounts
    charged: dict[Account, Tally]

    def copy(self) -> Future:
        return Future(self.free.copy(), {account: Tally(used) for account, used in self.charged.items()})

    def book(self, use: Use, sign: int) -> None:
        for row, amounts in use.on_nodes:
            self.free[row] -= sign * amounts
        for account in use.accounts:
            if account in self.charged:
                self.charged[account].add(use.charge, sign)

    def has_quota(self, accounts: tuple[Account, ...], charge: Resources) -> bool:
        return all(
            self.charged[account].get(name, 0) + charge[name] <= limit
            for account in accounts
            for name, limit in account.max.items()
            if name in charge
        )


def seat(members: list[Members], free: Amounts, fullness: Amounts) -> list[tuple[int, Amounts]] | None:
    """What they would take of which rows, fullest first, or None if they do not all fit."""
    taken: list[tuple[int, Amounts]] = []
    free = free.copy() if len(members) > 1 else free
    for kind in members:
        request, number, places = kind.request, kind.number, _places(kind, free)
        if places.sum() < number:
            return None
        rows = np.flatnonzero(places)
        for row in rows[np.argsort(-fullness[rows], kind="stable")][:number].tolist():
            if here := min(number, int(places[row])):
                number -= here
                taken.append((row, request * here))
                if len(members) > 1:
                    free[row] -= request * here
    return taken


def seat_in_domain(
    members: list[Members], free: Amounts, fullness: Amounts, domains: NDArray[np.intp]
) -> list[tuple[int, Amounts]] | None:
    """`seat`, in the fullest domain that takes them all. `domains` numbers each row's, with 0 for none."""
    places = [np.bincount(domains, _places(kind, free)) for kind in members]
    takes = np.all([each >= kind.number for each, kind in zip(places, members, strict=True)], axis=0)
    takes[0] = False
    for number in sorted(np.flatnonzero(takes).tolist(), key=places[0].item):
        inside = [kind._replace(allowed=kind.allowed & (domains == number)) for kind in members]
        if (taken := seat(inside, free, fullness)) is not None:
            return taken
    return None


def _places(kind: Members, free: Amounts) -> Amounts:
    wanted = kind.request > 0
    return np.asarray((np.maximum(free[:, wanted], 0) // kind.request[wanted]).min(axis=1) * kind.allowed)


def amounts_of(resources: Mapping[str, int], names: list[str]) -> Amounts:
    return np.array([resources.get(name, 0) for name in names], dtype=np.float64)
