"""Events for what is wrong with a new pod's metadata but does not stop it."""

from app.core.books.state import State
from app.core.gangs import warnings
from app.core.intake import membership
from app.core.records.pod import Pod
from app.model.names import PRIORITY, RUN_TIME
from app.model.wording import describe_override


def warn_of_faults(state: State, pod: Pod) -> None:
    facts = pod.facts
    if facts.run_time_fault:
        state.announce(pod, "RunTimeIgnored", f"{RUN_TIME} is ignored: {facts.run_time_fault}", warning=True)
    warn_of_priority(state, pod)
    if facts.submission.conflict:
        state.announce(pod, "ConflictingMetadata", facts.submission.conflict, warning=True)
    if pod.app and (overridden := membership.overridden_queue(state, pod.app, facts)):
        state.announce(pod, "QueueOverridden", describe_override(overridden), warning=True)
    if facts.gang.spec or facts.gang.ref:
        warnings.warn(state, pod)
    if facts.gang.topology:
        warnings.warn_of_topology(state, pod, facts.gang.topology)
    if pod.app is None or pod.app.originator != facts.uid:
        return
    if namespace := state.cluster.namespaces.get(facts.namespace):
        for problem in namespace.faults:
            state.announce(pod, "NamespaceAnnotationIgnored", problem, warning=True)


def warn_of_priority(state: State, pod: Pod) -> None:
    fault, queue = pod.facts.leaf_priority_fault, pod.queue
    if pod.facts.leaf_priority and queue and not queue.allowance.properties.annotated_priorities:
        fault = f"queue {queue.path} does not have the property priority.annotation: enabled"
    if fault:
        state.announce(pod, "PriorityIgnored", f"{PRIORITY} is ignored: {fault}", warning=True)
