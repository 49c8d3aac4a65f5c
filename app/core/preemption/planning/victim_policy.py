"""Who may be a victim. This is all that tells one kind of preemption from another."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cache

from app.core.base.journal import Cause
from app.core.preemption.planning.gang_victims import whole_gang
from app.core.records.asks import Ask
from app.core.records.pod import Pod
from app.core.records.queues.queue import Queue, branches


@dataclass(frozen=True, slots=True)
class VictimPolicy:
    cause: Cause
    covers: Callable[[Pod], bool]
    guards: Callable[[Queue], Sequence[Queue]]  # for a victim's leaf, the queues whose guarantees protect it
    leaves: Callable[[], Sequence[Queue]] = tuple  # where victims for quota are looked for


def for_required_node(ask: Ask) -> VictimPolicy:
    return VictimPolicy(
        Cause.REQUIRED_NODE,
        covers=lambda pod: pod.app is not None and pod.facts.priority <= ask.priority,
        guards=lambda _: (),
    )


def for_guarantee(ask: Ask, leaf: Queue, guarantor: Queue) -> VictimPolicy:
    """Victims come from outside the guaranteed queue, and from under the closest fence or full parent."""
    scope = next(q for q in leaf.lineage if q.parent is None or _is_fence(q) or _is_full(q, ask))

    @cache
    def ceiling(other: Queue) -> float:
        if guarantor in other.lineage or scope not in other.lineage or not _has_surplus(leaf, other):
            return -math.inf
        return _relative_priority(ask.priority, leaf, other)

    def covers(pod: Pod) -> bool:
        return bool(pod.app and pod.app.queue and pod.facts.priority <= ceiling(pod.app.queue))

    def leaves() -> list[Queue]:
        return [
            queue for queue in scope.subtree() if queue.used and queue.apps and ceiling(queue) > -math.inf
        ]

    return VictimPolicy(Cause.GUARANTEE, covers, cache(lambda other: branches(leaf, other)[1]), leaves)


def for_priority(ask: Ask, proposed: Collection[str]) -> VictimPolicy:
    """The stock scheduler's preemption. A pod in no queue is a victim only if the scheduler `proposed` it."""
    leaf = ask.queue
    fence = next((queue for queue in leaf.lineage if _is_fence(queue)), None) if leaf else None

    def covers(pod: Pod) -> bool:
        other = pod.queue
        if pod.facts.priority >= ask.priority or other is None:
            return pod.facts.uid in proposed and other is None
        if leaf is None or other is leaf or ask.required_node:
            return True
        inside = fence is None or fence in other.lineage
        return inside and pod.facts.priority < _relative_priority(ask.priority, leaf, other)

    def guards(other: Queue) -> Sequence[Queue]:
        return branches(leaf, other)[1] if leaf and not ask.required_node else ()

    return VictimPolicy(Cause.PRIORITY, covers, cache(guards))


def for_own_leaf(ask: Ask, leaf: Queue) -> VictimPolicy:
    """No guarantee stands between pods of one leaf."""
    priority = min(pod.facts.priority for pod in ask.pods)

    def covers(pod: Pod) -> bool:
        return pod.queue is leaf and pod.facts.priority < priority

    return VictimPolicy(Cause.WITHIN_QUEUE, covers, lambda _: (), lambda: [leaf] if leaf.used else [])


def for_quota(queue: Queue) -> VictimPolicy:
    above = len(queue.lineage) - 1
    return VictimPolicy(
        Cause.QUOTA, lambda _: True, lambda other: other.lineage[: len(other.lineage) - above]
    )


def for_overstay(overstayers: Collection[Pod]) -> VictimPolicy:
    """No guarantee protects a pod that was let in only because it would have ended by now."""
    leaves = list(dict.fromkeys(pod.queue for pod in overstayers if pod.queue))
    late = {whole_gang(pod) or pod for pod in overstayers}  # a gang is late as soon as one of its pods is
    return VictimPolicy(
        Cause.OVERSTAY, lambda pod: (whole_gang(pod) or pod) in late, lambda _: (), lambda: leaves
    )


def for_any(cause: Cause) -> VictimPolicy:
    """Only budgets protect."""
    return VictimPolicy(cause, lambda _: True, lambda _: ())


def _is_fence(queue: Queue) -> bool:
    return queue.allowance.properties.preemption_policy == "fence"


def _is_full(queue: Queue, ask: Ask) -> bool:
    return any(
        queue.settled(name) + ask.charge[name] > queue.max[name] for name in queue.max.keys() & ask.charge
    )


def _has_surplus(leaf: Queue, other: Queue) -> bool:
    """A quick look that rules out a leaf with nothing to give. Each victim is checked in full later."""
    return all(
        any(queue.settled(name) > queue.guaranteed.get(name, 0) for name in queue.used)
        for queue in branches(leaf, other)[1]
    )


def _relative_priority(priority: int, leaf: Queue, other: Queue) -> float:
    """What a priority in `leaf` is worth in `other`."""
    if other.allowance.properties.preemption_policy == "disabled":
        return -math.inf
    up, down = branches(leaf, other)
    for queue in up:
        properties = queue.allowance.properties
        priority = properties.priority_offset + (0 if properties.priority_fence else priority)
    for queue in reversed(down):
        properties = queue.allowance.properties
        if properties.priority_fence:
            return math.inf if properties.priority_offset <= priority else -math.inf
        priority -= properties.priority_offset
    return priority
