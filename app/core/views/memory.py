"""What must be saved for another process to carry on as this one would."""

from app.core.base.jobs import Sliced
from app.core.books.state import State
from app.model.memory import Closing, Memory


def memory(state: State) -> Sliced[Memory]:
    at, uses = state.now, []
    closings = tuple(Closing(path, since) for path, since in state.books.closed_at.items())
    for meter in list(state.tree.meters.all.values()):
        if (use := meter.record()).mean:
            uses.append(use)
        yield
    return Memory(at, tuple(uses), closings)
