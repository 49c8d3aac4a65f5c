"""Giving back the devices of claims whose pods were not bound after all.

The scheduler allocates a claim before it asks to bind. If the bind is refused, as when a gang gives up, it
withdraws the pod from the claim and leaves the devices allocated.
"""

from app.core.books.state import State
from app.core.records.pod import Stage
from app.model.devices import DeviceClaimKey
from app.model.instructions import Deallocate

LOOK_EVERY = 1.0
LONGEST_RETRY = 60.0


def watch(state: State, key: DeviceClaimKey) -> None:
    """If the claim is allocated for a managed pod that is not bound, follow it until that is settled."""
    claim = state.nodes.devices.catalog.claims.get(key)
    if claim and claim.allocation and claim.allocation.by_scheduler and key not in state.unsettled_claims:
        pods = state.cluster.device_pods.get(key, ())
        if any(pod.is_managed and pod.stage is not Stage.BOUND for pod in pods):
            state.unsettled_claims.add(key)
            state.timers.at(state.now + LOOK_EVERY, _look, state, key, LOOK_EVERY)


def _look(state: State, key: DeviceClaimKey, retry: float) -> None:
    devices = state.nodes.devices
    claim = devices.catalog.claims.get(key)
    users = [state.books.pods.get(uid) for uid in devices.allocations.users.get(key, ())]
    if not (claim and claim.allocation) or any(pod and pod.stage is Stage.BOUND for pod in users):
        state.unsettled_claims.discard(key)
    elif users or claim.allocation.consumers or state.status.stale or not state.acting:
        state.timers.at(state.now + LOOK_EVERY, _look, state, key, LOOK_EVERY)
    else:
        state.emit(Deallocate(claim))
        state.timers.at(state.now + retry, _look, state, key, min(2 * retry, LONGEST_RETRY))
