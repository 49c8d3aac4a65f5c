"""What a pod is to Usher: over, abandoned or neither, in a queue or not, and a DaemonSet's or not."""

from app.core.books.state import State
from app.model.cluster import DOWN_TAINTS
from app.model.names import DEFAULT_SCHEDULER, YUNIKORN_SCHEDULER
from app.model.owners import KUEUE, POD_GROUP_APIS
from app.model.pod import PodFacts

ABANDONED_AFTER = 10.0  # past the pod's grace period


def is_over(facts: PodFacts) -> bool:
    return facts.finished or (facts.deleted_at is not None and not facts.node_name)


def is_abandoned(state: State, facts: PodFacts) -> bool:
    """Whether a bound pod should have ended by now, and its node is down or deleted.

    Only a kubelet would end it, so it could last for ever. It keeps its room, but is in no queue meanwhile.
    """
    if facts.deleted_at is None or state.now < facts.deleted_at + ABANDONED_AFTER:
        return False
    node = state.nodes.by_name.get(facts.node_name)
    return node is None or any(taint.key in DOWN_TAINTS for taint in node.taints)


def is_managed(state: State, facts: PodFacts) -> bool:
    if facts.receipt:
        return not state.options.own_pods_only or facts.scheduler_name in state.options.scheduler_names
    labelled = bool(facts.submission.app_id or facts.submission.queue) or _asks_for_gang(facts)
    if facts.scheduler_name not in state.options.scheduler_names or facts.other_gates or facts.static:
        return False
    return labelled or (facts.scheduler_name == YUNIKORN_SCHEDULER and not daemon_traits(state, facts)[1])


def _asks_for_gang(facts: PodFacts) -> bool:
    """Under the default scheduler's name, another system's marks are not enough to put a pod in a queue."""
    ref = facts.gang.ref
    if ref is None or not ref.asked:
        return False
    return facts.scheduler_name != DEFAULT_SCHEDULER or ref.kind not in (KUEUE, *POD_GROUP_APIS)


def daemon_traits(state: State, facts: PodFacts) -> tuple[bool, str]:
    """Whether the pod is there to stay, and its required node. An owner reference alone proves nothing."""
    owner = state.cluster.daemon_sets.get(facts.daemon_set)
    if (
        owner
        and owner.namespace == facts.namespace
        and owner.selector
        and owner.selector.matches(facts.labels)
    ):
        return True, facts.pinned_node if facts.scheduler_name in state.options.scheduler_names else ""
    return facts.static, ""
