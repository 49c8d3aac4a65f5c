"""The books against the watched objects. Where they differ, the watch is right."""

from collections.abc import Iterable

from app.core.books.state import State
from app.core.intake import pod_changes, pod_kinds
from app.core.records.pod import Stage
from app.model.cluster import ClusterFacts, NodeFacts
from app.model.pod import PodFacts


def pod_drift(state: State, uid: str, watched: PodFacts | None) -> str:
    """Empty if the two agree. A webhook or a write's reply can be ahead of the watch for a moment."""
    pod = state.books.pods.get(uid)
    if watched is None or pod_kinds.is_over(watched):
        if pod is None or pod in state.cluster.vacated:
            return ""
        return f"pod {pod.facts.full_name} was on the books but not in the cluster"
    if pod is None:
        return f"pod {watched.full_name} was in the cluster but not on the books"
    booked = (pod.node if pod.stage is Stage.BOUND else "", pod.facts.as_written().request, pod.facts.gated)
    if booked != (watched.node_name, watched.request, watched.gated):
        return f"pod {watched.full_name} had another node, request or gate on the books"
    return ""


def repair_pod(state: State, uid: str, watched: PodFacts | None) -> None:
    pod_changes.forget(state, uid)
    if watched:
        pod_changes.pod_seen(state, watched)


def node_drift(state: State, watched: Iterable[ClusterFacts]) -> tuple[list[NodeFacts], list[NodeFacts]]:
    """The watched nodes that the books lack or have otherwise, and the booked ones that do not exist."""
    booked = {name: node.as_written() for name, node in state.nodes.by_name.items()}
    wrong = [node for node in watched if isinstance(node, NodeFacts) and booked.pop(node.name, None) != node]
    return wrong, list(booked.values())
