"""Long reads of the core, done in slices on the loop that also answers the webhooks.

The core may change between slices. So a job copies the collection that it walks, which is quick, and
takes each item as it is when its turn comes.
"""

import asyncio
import heapq
import time
from collections.abc import AsyncIterator, Callable, Generator, Iterable, Sequence
from typing import Any, Generic, TypeAlias, TypeVar

T = TypeVar("T")
Job: TypeAlias = Generator[None, None, T]  # yields wherever it may be paused

SLICE_SECONDS = 0.004
_REST_FACTOR = 10  # a result is reused for this many times what it cost
_ALWAYS_FRESH_SECONDS = 0.02  # of processor time: below it, nothing is reused
_PIECE = 500
_SEARCHED = 50  # a row's words may take long to put together


class Pacer:
    """One slice runs per turn of the loop, however many clients are reading."""

    def __init__(self) -> None:
        self._turn = asyncio.Lock()

    async def slices(self, items: Iterable[T]) -> AsyncIterator[list[T]]:
        remaining, more = iter(items), True
        while more:
            taken, more = [], False
            async with self._turn:
                ends = time.perf_counter() + SLICE_SECONDS
                for item in remaining:
                    taken.append(item)
                    if more := time.perf_counter() > ends:
                        break
                await asyncio.sleep(0)
            yield taken

    async def run(self, job: Job[T]) -> T:
        results: list[T] = []

        def to_the_end() -> Job[None]:
            results.append((yield from job))

        async for _ in self.slices(to_the_end()):
            pass
        return results[0]


class Recent(Generic[T]):
    """A job's result, shared by all readers. Redoing it takes about a tenth of the time at most."""

    def __init__(self, pacer: Pacer, job: Callable[[], Job[T]]) -> None:
        self._pacer, self._job = pacer, job
        self._lock = asyncio.Lock()
        self._result: T | None = None
        self._good_until = 0.0

    async def get(self) -> T:
        async with self._lock:
            if self._result is None or time.monotonic() >= self._good_until:
                self._result = await self._pacer.run(self._timed())
            return self._result

    def _timed(self) -> Job[T]:
        job, cost = self._job(), 0.0
        while True:
            began = time.thread_time()
            try:
                next(job)
            except StopIteration as end:
                rest = cost * _REST_FACTOR if cost > _ALWAYS_FRESH_SECONDS else 0
                self._good_until = time.monotonic() + rest
                result: T = end.value
                return result
            cost += time.thread_time() - began
            yield


def pieces(items: Sequence[T], size: int = _PIECE) -> Iterable[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def matching(items: Sequence[T], wanted: Callable[[T], object]) -> Job[list[T]]:
    found: list[T] = []
    for piece in pieces(items, _SEARCHED):
        found += filter(wanted, piece)
        yield
    return found


def in_order(items: Sequence[T], key: Callable[[T], Any]) -> Job[list[T]]:
    runs = []
    for piece in pieces(items):
        runs.append(sorted(piece, key=key))
        yield
    merged: list[T] = []
    for item in heapq.merge(*runs, key=key):
        merged.append(item)
        if len(merged) % _PIECE == 0:
            yield
    return merged
