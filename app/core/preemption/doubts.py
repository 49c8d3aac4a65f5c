"""When Usher cannot tell whether the stock filters would pass a pod, it evicts nobody for it."""

from app.core.books.state import State
from app.core.holds.causes import cause_of
from app.core.records.asks import Ask
from app.model.refusals import CannotTell, Doubt
from app.model.wording import describe_doubt


def doubt_about(state: State, ask: Ask) -> CannotTell | None:
    for pod in ask.pods:
        facts = pod.facts
        if facts.unchecked:
            return CannotTell(facts.full_name, Doubt.UNCHECKED, " and ".join(facts.unchecked))
        if facts.claims and (kind := state.nodes.storage.needs(facts).unreadable):
            return CannotTell(facts.full_name, Doubt.UNREADABLE, kind)
        if cause := cause_of(state, facts):
            return CannotTell(facts.full_name, Doubt.REFUSED, cause)
    return None


def forbids_eviction(state: State, ask: Ask) -> bool:
    """Call it when the ask would otherwise preempt. Its pod is told once for each doubt."""
    doubt = doubt_about(state, ask)
    if doubt and doubt != ask.told_doubt:
        ask.told_doubt = doubt
        pod = next(pod for pod in ask.pods if pod.facts.full_name == doubt.pod)
        state.announce(pod, "PreemptionSkipped", describe_doubt(doubt), warning=True)
    return doubt is not None
