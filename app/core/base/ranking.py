"""A set that gives its first item quickly while keys change."""

import heapq
from collections.abc import Iterator
from itertools import count
from typing import Any, Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R", bound=tuple[Any, ...])

_tickets = count()


class Ranking(dict[T, tuple[Any, ...]], Generic[T, R]):
    """Items by rank, lowest first. It is a heap whose outdated entries are skipped when they surface.

    As a dictionary it has each item's current entry, in no order. Change it only by `put` and `discard`.
    """

    __slots__ = ("_heap",)

    def __init__(self) -> None:
        # An entry is the rank's parts, a ticket and the item: flat tuples compare quicker.
        self._heap: list[tuple[Any, ...]] = []

    def put(self, item: T, rank: R) -> None:
        old = self.get(item)
        if old is not None and old[:-2] == rank:
            return
        entry = self[item] = (*rank, next(_tickets), item)
        if old is not None and self._heap[0] is old:  # mostly so: the first was served
            heapq.heapreplace(self._heap, entry)
        else:
            heapq.heappush(self._heap, entry)
            self._compact()

    def discard(self, item: T) -> None:
        if self.pop(item, None) is not None:
            self._compact()

    def first(self) -> T:
        heap = self._heap
        while self.get(heap[0][-1]) is not heap[0]:
            heapq.heappop(heap)
        item: T = heap[0][-1]
        return item

    def rank_of(self, item: T) -> tuple[Any, ...]:
        return self[item][:-2]

    def in_order(self) -> Iterator[T]:
        """Lowest first, sorted only as far as it is read. An item that changes meanwhile is left out."""
        heap = self._heap.copy()
        while heap:
            entry = heapq.heappop(heap)
            if self.get(entry[-1]) is entry:
                yield entry[-1]

    def _compact(self) -> None:
        if not self:
            self._heap.clear()
        elif len(self._heap) > 2 * len(self) + 8:
            self._heap = list(self.values())
            heapq.heapify(self._heap)
