"""Which pods name each device claim and template, and what follows when one of those pods changes or ends."""

from app.core.books import totals
from app.core.books.state import State
from app.core.holds import unused_claims
from app.core.records.pod import Pod
from app.core.records.triggers import Change
from app.model.devices import DeviceClaimKey
from app.model.pod import PodFacts

DEALLOCATION_LIMIT = 30.0  # for the claim controller to take back the devices of a pod that has ended


def list_pod(state: State, pod: Pod) -> None:
    for key in _names(pod.facts):
        state.cluster.device_pods.add(key, pod)
    for need in pod.facts.devices.claims if pod.facts.devices and not pod.facts.node_name else ():
        unused_claims.watch(state, need.key)


def unlist_pod(state: State, pod: Pod, facts: PodFacts) -> None:
    for key in _names(facts):
        state.cluster.device_pods.discard(key, pod)


def asks_otherwise(old: PodFacts, new: PodFacts) -> bool:
    """Whether its claims ask for other devices than before. Being made or allocated is no such change."""
    return (old.devices and old.devices.terms) != (new.devices and new.devices.terms)


def changed(state: State, pod: Pod, old: PodFacts) -> None:
    """The pod has new facts, and other `devices`."""
    unlist_pod(state, pod, old)
    list_pod(state, pod)
    ask, before, now = pod.ask, old.devices, pod.facts.devices
    if ask and not (ask.is_gang and before and now and before.shape == now.shape):
        totals.relane(state, ask)


def ended(state: State, facts: PodFacts) -> None:
    """Its devices count as free at once, like its other room, although its claims still show them."""
    for need in facts.devices.claims if facts.devices else ():
        if state.nodes.devices.allocations.set_ended(need.key, facts.uid, True):
            state.timers.at(state.now + DEALLOCATION_LIMIT, _give_up_hope, state, need.key, facts.uid)
            state.waitlist.signal(Change.DEVICES)


def _give_up_hope(state: State, key: DeviceClaimKey, uid: str) -> None:
    state.nodes.devices.allocations.set_ended(key, uid, False)


def _names(facts: PodFacts) -> list[DeviceClaimKey]:
    """A claim and a template may have one name. Their pods are then looked at in vain, and no more."""
    names = [(facts.namespace, name) for each in facts.device_claims for name in (each.claim, each.template)]
    return [key for key in names if key[1]]
