"""Receipts for pods that something else bound. Without one, a relabelled pod's charge moves at a restart.

A move from another scheduler brings a whole cluster of them, so they are written at a pace that leaves the
API server, and the wakes that share their connections, alone.
"""

from itertools import islice

from app.core.base.jobs import Job
from app.core.books.state import State
from app.core.records.pod import Pod, Stage
from app.model.instructions import WriteReceipt

TICK = 0.5
PER_TICK = 25


def owe(state: State, pod: Pod) -> None:
    """Have a receipt written for the pod, if it is bound in a queue and has none."""
    facts = pod.facts
    # An unlabelled DaemonSet pod is in a queue only for as long as its DaemonSet is missing.
    is_orphan = facts.daemon_set and not (facts.submission.app_id or facts.submission.queue)
    if pod.app and pod.stage is Stage.BOUND and facts.receipt is None and not is_orphan:
        if not state.books.receipts_owed:
            state.jobs.start(_write_owed(state), state.now + TICK)
        state.books.receipts_owed[facts.uid] = None


def _write_owed(state: State) -> Job:
    """A standby goes through them too, or they would pile up. It owes them anew when it takes over."""
    owed = state.books.receipts_owed
    while True:
        for uid in list(islice(owed, PER_TICK)):
            del owed[uid]
            pod = state.books.pods.get(uid)
            app = pod.app if pod and pod.facts.receipt is None and not pod.leaving else None
            if pod and app and app.unplaced is None and (receipt := app.receipt(pod.facts)):
                state.emit(WriteReceipt(pod.facts, receipt))
        if not owed:
            return
        yield TICK
