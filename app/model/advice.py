"""What would lift each kind of refusal, in words. `wording.py` says what the refusal is."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from app.model import names
from app.model import refusals as r
from app.model.resources import Resources, format_resources
from app.model.topology import short_name
from app.model.wording import describe_doubt, describe_owner, format_duration, list_names

_FOR_PREDICATE = {
    r.Predicate.NODE_UNSCHEDULABLE: "Uncordon {nodes}.",
    r.Predicate.NODE_NAME: "Remove the pod's nodeName.",
    r.Predicate.TAINT_TOLERATION: "Give the pod a toleration for the taint on {nodes} ({detail}).",
    r.Predicate.NODE_AFFINITY: "Loosen the pod's node selector or affinity, or label {nodes} to match it.",
    r.Predicate.NODE_PORTS: "End the pod that uses the host port on {nodes}, or ask for another port.",
    r.Predicate.NODE_RESOURCES_FIT: "Free room on {nodes} ({detail}), or add a node.",
    r.Predicate.VOLUME_BINDING: "Make room where the pod's volumes are, or add storage to {nodes}.",
    r.Predicate.VOLUME_ZONE: "Make room on a node in the zone of the pod's volumes.",
    r.Predicate.VOLUME_RESTRICTIONS: "End the other pod, or give this one a claim of its own ({detail}).",
    r.Predicate.NODE_VOLUME_LIMITS: "End a pod with volumes on {nodes}, or add a node ({detail}).",
    r.Predicate.POD_TOPOLOGY_SPREAD: "Raise the pod's maxSkew, or add room in its emptiest topology domain.",
    r.Predicate.INTER_POD_AFFINITY: "Loosen the pod affinity or anti-affinity that rules out {nodes}.",
    r.Predicate.FLAVOR: "Add a node of the flavor that it needs.",
    r.Predicate.DYNAMIC_RESOURCES: "Free or add devices for {nodes}, or change the pod's claims ({detail}).",
}
_GIVE_SIZE = f"Set the annotation {names.GANG} to the number of members, or to false."
_FOR_GANG_MISTAKE = {
    r.GangMistake.BAD_SIZE: f"Write a whole number. {names.GANG} may also be true or false.",
    r.GangMistake.NO_OWNER: _GIVE_SIZE,
    r.GangMistake.UNSIZED_OWNER: _GIVE_SIZE,
    r.GangMistake.TOO_MANY: f"Set the annotation {names.GANG} to a smaller number. Further pods are elastic.",
    r.GangMistake.SIZES_DIFFER: "Give all its pods the same size. A waiting pod's annotation can be changed.",
    r.GangMistake.QUEUES_DIFFER: "Submit all its pods as one user, to one queue, under one application id.",
}
_FOR_DEVICE_CLAIM = {
    r.DeviceProblem.NO_CLAIM: "Create the ResourceClaim {} in the pod's namespace.",
    r.DeviceProblem.NO_TEMPLATE: "Create the ResourceClaimTemplate {} in the pod's namespace.",
    r.DeviceProblem.NO_CLASS: "Install the driver that brings the DeviceClass {}, or claim another class.",
}
_FOR_CLAIM = {
    r.ClaimProblem.NO_CLASS: "Create the storage class {about}, or make the claim {claim} with another.",
    r.ClaimProblem.NOT_BOUND: "Wait for a volume. If none comes, read the events of the claim {claim}.",
    r.ClaimProblem.NO_VOLUME: "Create or release a volume of the class {about} that suits the claim {claim}.",
    r.ClaimProblem.VOLUME_LOST: "Restore the volume {about}, or make the claim {claim} again.",
}


class Shortfall(NamedTuple):
    """How far one limit is from letting a pod start."""

    owner: r.LimitOwner
    needed: Resources  # as its max
    excess: Resources  # over its present max
    applications: int = 0  # needed as its maxapplications
    excess_applications: int = 0
    can_end: bool = True  # as much as the excess is running


class Ahead(NamedTuple):
    """The waiting pods that would be served before it."""

    pods: int = 0
    with_its_own: Resources | None = None  # what they and it request
    contested: bool = False  # others may come to be ahead as pods end


class Opening(NamedTuple):
    """A node that would take the pod but for one thing."""

    node: str
    is_down: bool


ALONE = Ahead()


def remedies(refusal: r.Refusal) -> list[str]:
    """Ways to lift this refusal, by its own figures. The core's views add what only the cluster can tell."""
    match refusal:
        case r.NoRoom() | r.OverQuota() | r.TooLargeForQuota() if refusal.alternatives:
            every = (replace(refusal, alternatives=()), *(other for _, other in refusal.alternatives))
            return list(dict.fromkeys(remedy for each in every for remedy in remedies(each)))
        case r.OverQuota(owner, requested, used, limit):
            needed = {name: used[name] + requested[name] for name in limit}
            return for_limits(
                [Shortfall(owner, needed, {name: needed[name] - limit[name] for name in limit})]
            )
        case r.TooLargeForQuota(owner, requested, limit, members):
            return for_limits([Shortfall(owner, requested, {})], most=limit, members=members)
        case r.TooManyApplications(owner, running, limit):
            return for_limits([Shortfall(owner, {}, {}, running + 1, running - limit + 1)])
        case r.QuotaKept(_, pod, due):
            short = [] if due is None else [f"Set {names.RUN_TIME}, if the pod will end before {pod} is due."]
            return [f"Wait until {pod} has started.", *short]
        case r.RunTimeTooLong(queue, declared, limit):
            return [
                f"Set the annotation {names.RUN_TIME} to {format_duration(limit)} or less.",
                f"Raise application.runtime.max of queue {queue} to {format_duration(declared)}.",
            ]
        case r.TopologyMisdeclared(r.TopologyMistake.UNKNOWN_LEVEL, named, levels):
            known = [f"Name one of the partition's levels: {', '.join(levels)}."] if levels else []
            return [*known, f"Add {named[0]} to the partition's topology, if nodes have that label."]
        case r.TopologyMisdeclared():
            return ["Give all its pods the same level. A waiting pod's annotation can be changed."]
        case r.QueuePaused(queue):
            return [f"Set the property queue.state of {queue} to open."]
        case r.QueueClosed(queue):
            return [
                f"Submit it again to a queue that is open, by the label {names.QUEUE}.",
                f"Set the property queue.state of {queue} to open.",
            ]
        case r.NoRoom():
            return for_no_room(refusal)
        case r.PastLimit(what, _, limit):
            return [f"Submit the pod again with at most {limit} {what}."]
        case r.RequiredNodeBlocked(node, r.PredicateFailure(r.Predicate.NODE_RESOURCES_FIT, detail, helps)):
            return [f"Free room on node {node} ({detail})." if helps else f"Request less ({detail})."]
        case r.RequiredNodeBlocked(node, r.PredicateFailure() as failure):
            return [_for_failure(failure, f"node {node}")]
        case r.RequiredNodeBlocked(node, r.NodeNotFound()):
            return [f"Bring node {node} back, or delete the pod."]
        case r.RequiredNodeBlocked() | r.RoomKept():
            return ["Wait until the pods for which the room is kept have started."]
        case r.AwaitingVictims(_, victims):
            return [f"Wait for {list_names(victims)} to end. If that is slow, look for a finalizer."]
        case r.RoomContested(_, scheduler) | r.RoomTaken(_, scheduler):
            return [
                f"Route the pods of {scheduler} through Usher: give them this pod's schedulerName, "
                "or have Usher's admission webhook route every pod (in Helm, admission.routeAllPods).",
                f"Keep the pods of {scheduler} off these nodes with a taint, or add a node.",
            ]
        case r.MissingClaim(claim):
            return [f"Create the persistent volume claim {claim}."]
        case r.UnusableClaim(claim, problem, about):
            return [_FOR_CLAIM[problem].format(claim=claim, about=about)]
        case r.UnusableDeviceClaim(_, problem, about):
            return [_FOR_DEVICE_CLAIM[problem].format(about)]
        case r.Unplaced(_, user):
            return [
                f"Set the label {names.QUEUE} to a leaf that user {user} may submit to.",
                "Add the queue, a placement rule or a submitacl: the pod is placed again on each reload.",
            ]
        case r.AwaitingGang(members, present, _, False) if present < members:
            return [
                f"Create the missing members ({members - present}). "
                "If their owner should have, read its events: a ResourceQuota may refuse them.",
                f"If no more will come, lower the gang's size to {present}.",
            ]
        case r.AwaitingGangSource(kind, name, True):
            return [f"Resume or scale up {kind} {name}, or delete the pod."]
        case r.AwaitingGangSource(kind, name):
            return [
                f"Create {kind} {name} in the pod's namespace.",
                f"To run the pod alone, set its annotation {names.GANG} to false.",
            ]
        case r.GangMisdeclared(cause):
            return [_FOR_GANG_MISTAKE[cause]]
        case r.BackingOff(r.Lapse.PLACEHOLDER_REFUSED):
            return [
                "Lift what the GangScheduling events of the gang's first pod name, such as a ResourceQuota."
            ]
        case r.AwaitingGang(members, present, with_room) if with_room < members and present < members:
            return [f"Create the missing members ({members - present}), or wait for their placeholders."]
        case r.AwaitingGang():
            return ["Wait until every member and placeholder has been through the scheduler."]
        case r.GangBeingEvicted():
            return ["Wait: it queues with the gang's other new pods once the old ones are evicted."]
        case r.GangRefused():
            return ["Correct the gang's task groups or make room for it, then submit it again."]
        case r.TooManyPlaceholders(needed, waiting, limit):
            if needed > limit:
                return [f"Free room for the whole gang, or create {needed - limit} more of its members."]
            return [f"Wait until gangs with {waiting + needed - limit} placeholders have started or gone."]
        case r.BackingOff(_, pod) | r.StockRefusal(_, pod):
            return [f"Fix what the FailedScheduling events of {pod} name, such as a volume or a device."]
        case r.OtherGates(gates):
            return [f"Have the controller that set {list_names(gates)} remove it."]
        case r.NotActing(standby=True):
            return ["Ask the replica whose scheduler holds the Lease."]
    return []


def for_limits(
    shortfalls: Sequence[Shortfall],
    ahead: Ahead = ALONE,
    most: Resources | None = None,
    members: int = 1,
    *,
    has_node: bool = True,
) -> list[str]:
    """`most` is set if the request alone is too large, to what it could be."""
    raises, ends = [], []
    for each in shortfalls:
        owner = describe_owner(each.owner)
        if each.needed:
            raises.append(f"the max of {owner} to {_exactly(each.needed)}")
            ends.append(f"pods of {owner} free {_exactly(each.excess)}")
        if each.applications:
            raises.append(f"the maxapplications of {owner} to {each.applications}")
            ends.append(f"{each.excess_applications} of the applications of {owner} end")
    covers = f" That also covers {_first(ahead)}." if ahead.pods else ""
    lift = f"Raise {', and '.join(raises)}.{covers}"
    lift += "" if has_node else " It also needs new nodes: today's could not take it even if empty."
    if most:
        return [lift, f"Request at most {_exactly(most)}{' for the whole gang' if members > 1 else ''}."]
    if not has_node:
        return [lift]
    if ahead.contested or not all(each.can_end for each in shortfalls):
        return [_in_turn(ahead), lift]
    return [f"Wait until {', and '.join(ends)}.{covers}", lift]


def for_no_room(
    refusal: r.NoRoom,
    ahead: Ahead = ALONE,
    openings: Mapping[r.PredicateFailure, Opening] | None = None,
    smaller: Resources | None = None,
    *,
    has_node: bool = True,
) -> list[str]:
    """`smaller` is a request that would fit now. Without `has_node`, no waiting would help."""
    failures = {each: n for each, n in refusal.failures.items() if each.predicate is not r.Predicate.FLAVOR}
    ranked = sorted((failures or refusal.failures).items(), key=lambda item: (-item[1], item[0].detail))
    in_all = _in_all(refusal, ahead)
    taken = f" That room may be taken by {_first(ahead)}." if ahead.pods else ""
    sentences = []
    for failure, nodes in ranked[:3]:
        opening = openings.get(failure) if openings else None
        if opening and opening.is_down:
            sentences.append(f"Bring node {opening.node} back: it is not ready.{taken}")
        elif in_all and failure.predicate is r.Predicate.NODE_RESOURCES_FIT:
            sentences += [in_all, *([_in_turn(ahead)] if failure.eviction_helps and has_node else [])]
        else:
            where = f"node {opening.node}" if opening else "1 node" if nodes == 1 else f"one of {nodes} nodes"
            sentences.append(
                _for_failure(failure, where)
                + ("" if failure.predicate is r.Predicate.TAINT_TOLERATION else taken)
            )
    sentences += [f"Request at most {_exactly(smaller)}."] if smaller else []
    sentences += remedies(r.RoomKept()) if refusal.kept else []
    alone = "Add a node that suits it." if refusal.nodes else "Add a node: the cluster has none."
    sentences = list(dict.fromkeys(sentences)) or [in_all or alone]
    return _for_no_domain(refusal.domain, sentences) if refusal.domain else sentences


def check_scheduler() -> str:
    return "Check that kube-scheduler runs and reaches Usher: it has stopped coming for pods."


def own_application(override: r.QueueOverridden) -> str:
    return f"To run in {override.named}, give the pod another application id than {override.application}."


def reserved(nodes: Sequence[str]) -> str:
    return f"Wait: room that is freed on {list_names(nodes)} is reserved for it."


def end_in_time(seconds: float) -> str:
    longest = format_duration(seconds // 60 * 60)
    return f"If it ends within {longest}, say so in {names.RUN_TIME}: it may then use reserved room."


def go_ahead(queue: str, own: int, highest: int) -> str:
    return f"Its annotation {names.PRIORITY} counts as {own}. Above {highest}, it would be first in {queue}."


def within_guarantee(queue: str, seconds: float) -> str:
    when = f"in {math.ceil(seconds)} s" if seconds > 0 else "as soon as it finds enough victims"
    return f"Wait: it is within the guarantee of {queue}, so it may preempt other queues {when}."


def in_doubt(doubt: r.CannotTell) -> str:
    if doubt.doubt is r.Doubt.UNREADABLE:
        return f"Let Usher list and watch {doubt.about}. Until then {describe_doubt(doubt)}."
    return f"Wait for room to come free: {describe_doubt(doubt)}."


def no_victims(queue: str) -> str:
    return f"Wait for pods to end: the guarantee of {queue} covers it, but none that it may evict would help."


def outside_guarantee(queue: str, enough: Resources) -> str:
    return f"Guarantee {queue} {_exactly(enough)}, so that it may preempt queues above their guarantees."


def _for_no_domain(domain: r.DomainShortfall, for_room: list[str]) -> list[str]:
    kind = short_name(domain.label)
    loosen = f"Require a wider level, or only prefer this one with {names.PREFERRED_TOPOLOGY}."
    label = [f"Give the label {domain.label} to the nodes that lack it."] if domain.unlabelled else []
    if not domain.name:
        return [*label, loosen]
    if domain.is_home:
        return [*for_room, f"To move to another {kind}, restart the whole gang."]
    if domain.too_small:
        return [f"Make the gang smaller, or add nodes to {kind} {domain.name}.", loosen, *label]
    return [*for_room, loosen, *label]


def _in_all(refusal: r.NoRoom, ahead: Ahead) -> str:
    """Empty for a pod that is alone, and so would get any room that is freed."""
    if not ahead.with_its_own or not (ahead.pods or ahead.contested or refusal.members > 1):
        return ""
    whom = ["its gang" if refusal.members > 1 else "it", *([_first(ahead)] if ahead.pods else [])]
    place = f" to {short_name(refusal.domain.label)} {refusal.domain.name}" if refusal.domain else ""
    amounts = _exactly(ahead.with_its_own)
    return f"Add nodes that suit it{place}, with {amounts} in all, for {' and '.join(whom)}."


def _in_turn(ahead: Ahead) -> str:
    return f"Wait for its turn as pods end{f', after {_first(ahead)}' if ahead.pods else ''}."


def _first(ahead: Ahead) -> str:
    return "1 pod that goes first" if ahead.pods == 1 else f"{ahead.pods} pods that go first"


def _exactly(amounts: Resources) -> str:
    return format_resources(amounts, exact=True)


def _for_failure(failure: r.PredicateFailure, nodes: str) -> str:
    if failure.predicate is r.Predicate.NODE_RESOURCES_FIT and not failure.eviction_helps:
        return f"Add a node that is large enough ({failure.detail})."
    return _FOR_PREDICATE[failure.predicate].format(nodes=nodes, detail=failure.detail)
