"""Which pods a closed queue still takes: those of work that was submitted before it closed."""

import math

from app.core.books.state import State
from app.core.records import app_ids
from app.core.records.pod import Pod
from app.core.records.queues.queue import Queue
from app.model.memory import Memory
from app.model.refusals import QueueClosed


def note(state: State) -> None:
    """The configuration has changed. A queue that was closed at the start has the time zero."""
    known = state.books.closed_at
    state.books.closed_at = {
        path: known.get(path, state.now if state.status.configured else 0.0)
        for path, queue in state.tree.queues.items()
        if queue.allowance.properties.state == "closed"
    }


def recall(state: State, memory: Memory) -> bool:
    """Fill in the times that are not known. Returns whether there were any."""
    saved, before = {closing.queue: closing.at for closing in memory.closings}, state.books.closed_at
    state.books.closed_at = {path: at or saved.get(path, memory.at) for path, at in before.items()}
    return state.books.closed_at != before


def closed_at(state: State, leaf: Queue) -> float:
    """A leaf that was made after its parent closed has the parent's time."""
    known = state.books.closed_at
    return next((known[queue.path] for queue in leaf.lineage if queue.path in known), 0.0)


def check(state: State, pod: Pod) -> QueueClosed | None:
    app, facts = pod.app, pod.facts
    if app is None or app.queue is None or app.queue.allowance.properties.state != "closed":
        return None
    # Nobody chose to share a generated id, and an application with one might never end.
    is_own = not app_ids.is_shared(app.id, app.namespace)
    if pod.required_node or (is_own and app.has_run):
        return None
    job = state.cluster.owners.get(facts.owner)
    # Creation times are whole seconds, so the event may be up to one later.
    submitted = min(
        pod.since,
        app.submitted + 1 if is_own else math.inf,
        job.started + 1 if job and job.started and job.namespace == facts.namespace else math.inf,
    )
    return None if submitted <= closed_at(state, app.queue) else QueueClosed(app.queue.state_source.path)
