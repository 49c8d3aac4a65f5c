"""What a pod is charged for its devices. In each leaf queue, one pod pays for a claim that several share."""

from app.core.books.state import State
from app.core.records.pod import Pod
from app.model.devices import QUOTA_SUFFIX, ClaimNeed, DeviceClaimKey, DeviceClaimSpec, DeviceNeeds
from app.model.resources import Resources, total


def with_devices(state: State, pod: Pod, needs: DeviceNeeds, node: str) -> Resources:
    """The pod's written request, and its devices under their classes' names."""
    claims = [need for need in needs.claims if not need.shared]
    specs = [_backed(state, need, node) if need.extended else need.spec for need in claims]
    specs += [need.spec for need in paid_by(state, pod)]
    charge = total([needs.written, *(spec.charge() for spec in specs)])
    return pod.facts.request if charge == pod.facts.request else charge


def paid_by(state: State, pod: Pod) -> tuple[ClaimNeed, ...]:
    """The shared claims for which the pod pays, or would as soon as it took room."""
    return tuple(need for need in pod.facts.shared_claims if payer(state, need.key, pod) in (pod, None))


def payer(state: State, key: DeviceClaimKey, pod: Pod) -> Pod | None:
    """Of the claim's pods in this pod's queue, the first to have taken room."""
    return next((other for other in state.books.sharers.get(key, ()) if other.queue is pod.queue), None)


def share(state: State, pod: Pod, takes_room: bool) -> list[Pod]:
    """List the pod among those that hold its shared claims, or not. Returns others whose charges change."""
    affected: list[Pod] = []
    for need in pod.facts.shared_claims:
        before = payer(state, need.key, pod)
        (state.books.sharers.add if takes_room else state.books.sharers.discard)(need.key, pod)
        if (after := payer(state, need.key, pod)) is not before:
            affected += [after] if before and after else state.cluster.device_pods.get(need.key, ())
    return [other for other in affected if other is not pod]


def _backed(state: State, need: ClaimNeed, node: str) -> DeviceClaimSpec:
    """Without what is written under its class's name already, or comes from the node's device plugin."""
    facts = state.nodes.by_name.get(node)
    requests = (each for each in need.spec.requests if not each.name.endswith(QUOTA_SUFFIX))
    return DeviceClaimSpec(tuple(each for each in requests if not (facts and facts.has_own(each.name))))
