"""How many pods of some kind each topology domain holds."""

import math
from collections import Counter
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from app.core.nodes.table import Column, Mask
from app.model.counts import Counts

_MANY_DOMAINS = 32


class DomainCounts:
    """Sparse, as most kinds of pod are in few domains. One that is in many also keeps an array."""

    __slots__ = ("_dense", "_levels", "by_domain")

    def __init__(self) -> None:
        self.by_domain: Counts[str] = Counts()
        self._levels: Counts[int] = Counts()  # how many domains have each count above zero
        self._dense: tuple[dict[str, int], NDArray[np.int32]] | None = None

    def add(self, domain: str, change: int) -> None:
        after = self.by_domain.change(domain, change)
        if before := after - change:
            self._levels.change(before, -1)
        if after:
            self._levels.change(after, 1)
        if self._dense:
            code_of, by_code = self._dense
            code = code_of.get(domain, len(by_code))
            if code < len(by_code) and len(self.by_domain) >= _MANY_DOMAINS:
                by_code[code] = after
            else:
                self._dense = None

    def least(self, domains: int, apart_from: str | None = None) -> float:
        """The smallest count among this many domains, which include all that are counted."""
        own = 0 if apart_from is None else self.by_domain.get(apart_from, 0)
        if len(self.by_domain) - bool(own) < domains - (apart_from is not None):
            return 0
        return min((level for level, many in self._levels.items() if many > (level == own)), default=math.inf)

    def at_most(self, limit: float, column: Column) -> Mask:
        """The rows whose domain counts no more than `limit`. A row in no domain counts zero."""
        return (self._by_code(column) <= limit).take(column.codes)

    def by_row(self, column: Column) -> NDArray[np.int64]:
        """The count of each row's domain."""
        return self._by_code(column).take(column.codes).astype(np.int64)

    def agrees(self, expected: Mapping[str, int]) -> bool:
        if self.by_domain != expected or self._levels != Counter(expected.values()):
            return False
        if self._dense is None:
            return True
        code_of, by_code = self._dense
        return int(np.count_nonzero(by_code)) == len(expected) and all(
            by_code[code_of[domain]] == count for domain, count in expected.items()
        )

    def _by_code(self, column: Column) -> NDArray[np.int32]:
        code_of = column.code_of
        if self._dense and self._dense[0] is code_of and len(self._dense[1]) == len(code_of):
            return self._dense[1]
        by_code = np.zeros(len(code_of), dtype=np.int32)
        by_code[[code_of[domain] for domain in self.by_domain]] = list(self.by_domain.values())
        self._dense = (code_of, by_code) if len(self.by_domain) >= _MANY_DOMAINS else None
        return by_code
