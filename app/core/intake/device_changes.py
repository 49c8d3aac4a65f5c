"""Changes to device classes, slices, claims and templates, which change nodes' capacities and pods' needs."""

from collections.abc import Callable, Collection
from functools import partial

from app.core.books import ends
from app.core.books.state import State
from app.core.holds import unused_claims
from app.core.intake import pod_changes
from app.core.records.pod import Pod
from app.core.records.triggers import Change
from app.model import devices as d

FEW_PODS = 16  # so few are brought up to date at once


def changed(state: State, facts: d.DeviceObject, present: bool, renew_node: Callable[[str], None]) -> None:
    """`renew_node` takes a node in again, with the devices that it has now."""
    devices = state.nodes.devices
    match facts:
        case d.DeviceClaimFacts():
            _claim_changed(state, facts, present)
        case d.DeviceTemplateFacts():
            devices.put_template(facts, present)
            _renew_pods(state, list(state.cluster.device_pods.get((facts.namespace, facts.name), ())))
        case d.DeviceClassFacts():
            devices.catalog.put_class(facts, present)
            state.jobs.before_grants(map(renew_node, list(state.nodes.by_name)))
            renew_all(state)
        case d.SliceFacts():
            before = devices.catalog.traits()
            nodes = devices.catalog.put_slice(facts, present)
            # Holds are judged against the new capacity, so the requests beside them come first.
            for node in nodes:
                for pod in list(state.books.on_node.get(node, ())):
                    _renew_pod(state, pod)
                renew_node(node)
            if devices.catalog.traits() != before:
                renew_all(state)
            state.waitlist.signal(Change.DEVICES)
    if isinstance(facts, d.DeviceClassFacts | d.SliceFacts) and state.nodes.count_roaming_devices():
        state.deferred.rerank_queues()


def renew_all(state: State) -> None:
    """Work out every pod's devices again."""
    _renew_pods(state, list(state.books.pods.values()))
    state.waitlist.signal(Change.DEVICES)


def _claim_changed(state: State, claim: d.DeviceClaimFacts, present: bool) -> None:
    devices, key = state.nodes.devices, claim.key_in_use
    old, before = devices.catalog.claims.get(claim.key), devices.allocations.of(key)
    devices.put_claim(claim, present)
    after = devices.allocations.of(key)
    if before and (after is None or after.devices != before.devices):
        ends.note_surprise(state)
        state.waitlist.signal(Change.DEVICES)
    # A claim changes with each pod that joins or leaves it, which the other pods need not hear of.
    if not (old and present) or _essence(old) != _essence(claim):
        owner = state.books.pods.get(claim.extends)
        _renew_pods(state, [owner] if owner else list(state.cluster.device_pods.get(claim.key, ())))
        unused_claims.watch(state, claim.key)


def _essence(claim: d.DeviceClaimFacts) -> object:
    return claim.spec, claim.deleting, claim.allocation and claim.allocation._replace(consumers=())


def _renew_pods(state: State, pods: Collection[Pod]) -> None:
    if len(pods) > FEW_PODS:
        state.jobs.before_grants(map(partial(_renew_pod, state), pods))
    else:
        for pod in pods:
            _renew_pod(state, pod)


def _renew_pod(state: State, pod: Pod) -> None:
    if not (pod.gone or pod.stand_in) and state.nodes.devices.pod_with_devices(pod.facts) != pod.facts:
        pod_changes.pod_seen(state, pod.facts)
