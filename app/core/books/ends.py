"""Each pod's run time, and when the pods that take room are expected to end."""

import math

from app.core.books.state import State
from app.core.records.pod import Pod, Stage
from app.core.records.queues.accounts import Account
from app.core.records.run_time import UNKNOWN, RunTime


def declared(state: State, pod: Pod) -> RunTime:
    """The least that the pod declares. A run time on which it passed a reservation cannot be raised."""
    facts = pod.facts
    passed_on = facts.receipt and facts.receipt.backfilled_for
    job = state.cluster.owners.get(facts.owner) if facts.owner_kind == "Job" else None
    deadline = job.active_deadline if job and job.namespace == facts.namespace else None
    if not (facts.run_time or facts.active_deadline or passed_on or deadline):
        return UNKNOWN
    seconds = min(each or math.inf for each in (facts.run_time, facts.active_deadline, passed_on, deadline))
    return RunTime(seconds, job.started + deadline if job and job.started and deadline else math.inf)


def book(state: State, pod: Pod) -> None:
    """Work out the pod's run time and its end, and list that in its accounts."""
    run_time = declared(state, pod)
    if run_time is UNKNOWN and pod.app and (queue := pod.app.queue):
        default = queue.allowance.properties.default_run_time
        if default and not (pod.permanent or pod.is_placeholder):
            run_time = RunTime(default)
    pod.run_time = run_time
    if pod.node and (run_time is not UNKNOWN or pod.facts.deleted_at):
        end = run_time.end(pod.started if pod.stage is Stage.BOUND else state.now)
        pod.ends_at = pod.facts.deleted_at or end
        for account in pod.app.accounts if pod.app else ():
            account.ends.put(pod, (pod.ends_at,))
        if pod.facts.receipt and pod.facts.receipt.backfilled_for:
            state.books.backfilled.put(pod, (end,))


def unbook(state: State, pod: Pod) -> None:
    if pod.ends_at < math.inf:
        pod.ends_at = math.inf
        state.books.backfilled.discard(pod)
        for account in pod.app.accounts if pod.app else ():
            account.ends.discard(pod)


def unlist(account: Account, pod: Pod) -> None:
    """For the audit: the account lists an end that the pod does not have."""
    account.ends.discard(pod)


def renew(state: State, pod: Pod) -> None:
    """Something changed that the pod's run time or start rests on."""
    unbook(state, pod)
    book(state, pod)


def note_surprise(state: State) -> None:
    """Room may come sooner than expected, so a reservation may now find better seats."""
    state.books.surprises += 1
