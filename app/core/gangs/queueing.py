"""Where a waiting pod goes: into a lane, into its gang, or aside with a reason."""

from app.core.books.state import State
from app.core.gangs import swaps
from app.core.holds import grants
from app.core.records.asks import Ask
from app.core.records.pod import Pod, Stage
from app.model.gang import GangFault, GangOutcome
from app.model.refusals import AwaitingTurn, GangRefused, OtherGates


def line_up(state: State, pod: Pod) -> None:
    if pod.stage is not Stage.WAITING or pod.ask is not None:
        return
    app, facts = pod.app, pod.facts
    pod.set_aside = None
    if facts.other_gates:
        pod.set_aside = OtherGates(facts.other_gates)
    elif app is None and not pod.required_node:
        grants.ungate(state, pod)
    elif app and app.unplaced:
        pod.set_aside = app.unplaced
    elif isinstance(facts.gang.spec, GangFault) and facts.gang.spec.past_limit and state.gangs_enabled:
        pod.set_aside = GangRefused(facts.gang.spec.problem)
    elif app and (pod.is_placeholder or (app.gang and app.gang.outcome is None and not pod.required_node)):
        state.apps_to_review[app] = None
    else:
        ask = pod.ask = Ask([pod], app, pod.since, request=facts.request)
        started = app and app.gang and app.gang.outcome is GangOutcome.STARTED
        if app and started and app.placeholders and facts.gang.group and state.acting:
            swaps.swap_in(state, app, ask)
        state.waitlist.add(ask)


def stand_down(state: State, pod: Pod) -> None:
    """Take a pod out of its lane, or take back its hold, before something changes that they rest on."""
    if pod.ask:
        grants.withdraw(state, pod.ask, AwaitingTurn(pod.app.queue.path if pod.app and pod.app.queue else ""))
