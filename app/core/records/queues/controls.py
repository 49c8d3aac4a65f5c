"""The operator's controls, as they bear on one pod or ask: a queue's state, and the priority annotation."""

from app.core.records.asks import Ask
from app.core.records.queues.queue import Queue
from app.model.refusals import QueuePaused


def paused(queue: Queue | None) -> QueuePaused | None:
    if queue is None or queue.allowance.properties.state != "paused":
        return None
    return QueuePaused(queue.state_source.path)


def check_paused(ask: Ask) -> QueuePaused | None:
    """An ask goes on if it has had its room, or others were evicted for it. So does a DaemonSet's."""
    if (refusal := paused(ask.queue)) is None or ask.urgent or ask.required_node:
        return None
    return None if ask.plan and (ask.has_evicted or ask.plan.in_flight) else refusal


def annotated_priority(ask: Ask) -> int:
    """The highest that any of its pods names, where the leaf allows that."""
    if (queue := ask.queue) is None or not queue.allowance.properties.annotated_priorities:
        return 0
    pods = (*ask.pods, *ask.gang.pods) if ask.gang else ask.pods
    return max((pod.facts.leaf_priority for pod in pods if pod.facts.leaf_priority), default=0)
