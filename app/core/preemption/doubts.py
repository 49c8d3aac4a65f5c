"""When Usher cannot tell whether the stock filters would pass a pod, it evicts nobody for it."""

from app.core.books.state import State
from app.core.holds.causes import cause_of
from app.core.records.asks import Ask
from app.model.devices import DeviceNeeds
from app.model.pod import PodFacts
from app.model.refusals import CannotTell, Doubt
from app.model.wording import describe_doubt


def doubt_about(state: State, ask: Ask) -> CannotTell | None:
    for pod in ask.pods:
        facts = pod.facts
        if facts.unchecked:
            return CannotTell(facts.full_name, Doubt.UNCHECKED, " and ".join(facts.unchecked))
        if facts.claims and (kind := state.nodes.storage.needs(facts).unreadable):
            return CannotTell(facts.full_name, Doubt.UNREADABLE, kind)
        if facts.devices and (doubt := _about_devices(state, facts, facts.devices)):
            return doubt
        if cause := cause_of(state, facts):
            return CannotTell(facts.full_name, Doubt.REFUSED, cause)
    return None


def _about_devices(state: State, facts: PodFacts, needs: DeviceNeeds) -> CannotTell | None:
    devices = state.nodes.devices
    if needs.unreadable:
        return CannotTell(facts.full_name, Doubt.UNREADABLE, needs.unreadable)
    if needs.unmade:
        return CannotTell(facts.full_name, Doubt.UNCHECKED, "a device claim that has not been made yet")
    # A reservation keeps room on one node, so pods on any other could take what the victims free.
    about = devices.doubt(facts) or ("devices that several nodes can reach" if devices.roams(facts) else "")
    return CannotTell(facts.full_name, Doubt.UNCHECKED, about) if about else None


def forbids_eviction(state: State, ask: Ask) -> bool:
    """Call it when the ask would otherwise preempt. Its pod is told once for each doubt."""
    doubt = doubt_about(state, ask)
    if doubt and doubt != ask.told_doubt:
        ask.told_doubt = doubt
        pod = next(pod for pod in ask.pods if pod.facts.full_name == doubt.pod)
        state.announce(pod, "PreemptionSkipped", describe_doubt(doubt), warning=True)
    return doubt is not None
