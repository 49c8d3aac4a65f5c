"""Taking in what another process saved."""

from collections.abc import Iterator

from app.core.books import closings
from app.core.books.state import State
from app.core.intake import applications
from app.model.memory import Memory


def recall(state: State, memory: Memory) -> Iterator[None]:
    """Run it once the pods are booked, as a meter counts what runs now for the time since the save."""
    for use in memory.uses:
        state.tree.meters.recall(use)
        yield
    state.deferred.rerank_queues()
    if closings.recall(state, memory):
        yield from applications.place_again(state, state.books.all_apps())
