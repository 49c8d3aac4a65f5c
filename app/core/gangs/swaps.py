"""After a gang's start: giving its placeholders' room to members that come late, and removing the rest.

The member reserves the node and the quota in the same step in which its placeholder is dismissed,
so no other pod can get in between.
"""

from collections import Counter

from app.core.base.journal import Ending
from app.core.books import totals
from app.core.books.state import State
from app.core.gangs import marks, placeholders, reports
from app.core.records.asks import Ask, Plan
from app.core.records.gang import Gang
from app.core.records.pod import Pod, Stage
from app.core.seating import reservations
from app.core.seating.by_domain import topology
from app.core.seating.flavor_choices import follow_seats
from app.model.resources import fits_within, format_resources

CLAIM_POLL = 1.0


def swap_in(state: State, gang: Gang, ask: Ask) -> None:
    """Give a late member the room of a placeholder of its group, if there is one."""
    member = ask.pods[0]
    facts = member.facts
    unsuitable = None
    for placeholder in gang.placeholders:
        if placeholder.facts.gang.group != gang.group_of(member) or not _keeps_room(state, placeholder):
            continue
        if not fits_within(facts.as_written().request, placeholder.facts.as_written().request):
            _release_undersized(state, gang, member, placeholder)
            return
        if state.nodes.obstacle(facts):  # Spark makes an executor's claim after its pod
            placeholders.review_at(state, gang, state.now + CLAIM_POLL)
            return
        fits = state.nodes.check(facts, placeholder.node, without=[placeholder.facts]) is None
        if fits and topology.keeps_to_domain(state, ask, [placeholder.node]):
            ask.swapped = True
            _replace(state, ask, placeholder, {member: placeholder.node})
            return
        unsuitable = unsuitable or placeholder
    if unsuitable:
        _replace(state, ask, unsuitable, {})  # the member gets its quota, and looks for a node


def review(state: State, gang: Gang) -> None:
    gang.deadline = gang.deadline or state.now + gang.spec.timeout
    if state.now >= gang.deadline:
        placeholders.dismiss_all(state, gang, Ending.TIMED_OUT)
        return
    placeholders.review_at(state, gang, gang.deadline)
    if gang.spec.waits and placeholders.originator(state, gang).stage is Stage.BOUND:
        marks.store_deadline(state, gang)
    elif gang.spec.waits:  # a write would void its Binding
        placeholders.review_at(state, gang, state.now + CLAIM_POLL)
    for pod in list(gang.placeholders):
        if pod.stage is Stage.WAITING or not placeholders.is_usable(state, pod):
            placeholders.dismiss(state, pod, Ending.STOPPED)
    for pod in gang.pods:
        ask = pod.ask  # one whose hold lapsed has had its placeholder, and must not use up the others
        if ask and ask.lane and gang.group_of(pod) and not (ask.urgent or ask.plan or ask.lapses):
            swap_in(state, gang, ask)
    vacant = _vacancies(state, gang)
    for pod in list(gang.placeholders):
        if vacant[gang.group_of(pod)] < 0 and _keeps_room(state, pod):  # a member found room elsewhere
            vacant[gang.group_of(pod)] += 1
            placeholders.dismiss(state, pod, Ending.REPLACED)


def resume(state: State, gang: Gang) -> None:
    """Members that the last process left in mid-start or mid-swap get their room back before anyone else."""
    vacant = _vacancies(state, gang)
    for pod in gang.pods:
        if pod.ask and not pod.node and not pod.ask.urgent and vacant[gang.group_of(pod)] > 0:
            vacant[gang.group_of(pod)] -= 1
            pod.ask.urgent = True
            totals.relane(state, pod.ask)


def _vacancies(state: State, gang: Gang) -> Counter[str]:
    """Each group's places that have no room or claim on room. Negative where there are too many."""
    vacant = Counter(gang.quorum)
    vacant.subtract(pod.facts.gang.group for pod in gang.placeholders if _keeps_room(state, pod))
    vacant.subtract(
        gang.group_of(pod)
        for pod in gang.pods
        if (pod.node and not pod.leaving) or (pod.ask and pod.ask.urgent)
    )
    return vacant


def _keeps_room(state: State, placeholder: Pod) -> bool:
    return placeholder.stage is Stage.BOUND and placeholders.is_usable(state, placeholder)


def _replace(state: State, ask: Ask, placeholder: Pod, seats: dict[Pod, str]) -> None:
    ask.urgent = True
    follow_seats(state, ask, {ask.pods[0]: placeholder.node})
    placeholders.dismiss(state, placeholder, Ending.REPLACED)
    reservations.reserve(state, ask, seats, Plan(None, [placeholder]))


def _release_undersized(state: State, gang: Gang, member: Pod, example: Pod) -> None:
    group = gang.group_of(member)
    message = (
        f"pod {member.facts.name} asks for {format_resources(member.facts.request)}, more than the "
        f"{format_resources(example.facts.request)} of a placeholder of task group {group}; "
        "the group's placeholders are released and its pods are scheduled one by one"
    )
    for pod in dict.fromkeys((member, placeholders.originator(state, gang))):
        state.announce(pod, reports.REASON, message, warning=True)
    for placeholder in [pod for pod in gang.placeholders if pod.facts.gang.group == group]:
        placeholders.dismiss(state, placeholder, Ending.STOPPED)
