"""Pods left Terminating on a node that is down. Only a kubelet would end them, so they could last for ever.

Such a pod keeps its room on the node, and is in no queue for as long as the node is down.
"""

from app.core.books.state import State
from app.model.cluster import DOWN_TAINTS
from app.model.pod import PodFacts

ABANDONED_AFTER = 10.0  # past the pod's grace period


def is_abandoned(state: State, facts: PodFacts) -> bool:
    """Whether a bound pod should have ended by now, and its node is down or deleted."""
    if facts.deleted_at is None or state.now < facts.deleted_at + ABANDONED_AFTER:
        return False
    node = state.nodes.by_name.get(facts.node_name)
    return node is None or any(taint.key in DOWN_TAINTS for taint in node.taints)
