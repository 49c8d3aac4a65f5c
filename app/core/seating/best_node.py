"""Under `binpacking`, when a pod waits for its held node although the scheduler has offered others."""

from collections.abc import Sequence

from app.core.books.state import State
from app.core.records.pod import Pod
from app.core.seating.trial_seats import without_hold

LEAST_SAMPLE = 100  # the scheduler offers fewer only if no more pass its filters
PATIENCE = 30.0


def is_worth_a_retry(state: State, pod: Pod, offered: Sequence[str], best_offered: str) -> bool:
    """Whether the held node is the better, and may be missing only because the scheduler took a sample.

    The pod is then nominated to it, which has the scheduler try that node first. If it is refused even so,
    the pod takes the best that is offered.
    """
    if not state.partition.node_sorting.binpacking:
        return False
    nominated = pod.facts.nominated_node
    is_sample = len(offered) >= LEAST_SAMPLE or list(offered) == [nominated]
    if not is_sample or nominated == pod.node or state.now >= pod.progress.touched_at + PATIENCE:
        return False
    with without_hold(state, pod):
        rank = state.nodes.order_for(pod.facts).rank
        return rank(pod.node) < rank(best_offered)
