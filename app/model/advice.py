"""What would lift each kind of refusal, in words. `wording.py` says what the refusal is."""

import math
from collections.abc import Sequence
from dataclasses import replace

from app.model import names
from app.model import refusals as r
from app.model.resources import format_resources
from app.model.topology import short_name
from app.model.wording import describe_doubt, describe_owner, format_duration, list_names

_FOR_PREDICATE = {
    r.Predicate.NODE_UNSCHEDULABLE: "Uncordon {nodes}.",
    r.Predicate.NODE_NAME: "Remove the pod's nodeName.",
    r.Predicate.TAINT_TOLERATION: "Give the pod a toleration for the taint on {nodes} ({detail}).",
    r.Predicate.NODE_AFFINITY: "Loosen the pod's node selector or affinity, or label {nodes} to match it.",
    r.Predicate.NODE_PORTS: "End the pod that uses the host port on {nodes}, or ask for another port.",
    r.Predicate.NODE_RESOURCES_FIT: "Free room on {nodes} ({detail}), add a node, or request less.",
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


def remedies(refusal: r.Refusal) -> list[str]:
    """Ways to lift this refusal. Another may lie behind it."""
    match refusal:
        case r.NoRoom() | r.OverQuota() | r.TooLargeForQuota() if refusal.alternatives:
            every = (replace(refusal, alternatives=()), *(other for _, other in refusal.alternatives))
            return list(dict.fromkeys(remedy for each in every for remedy in remedies(each)))
        case r.OverQuota(owner, requested, used, limit):
            needed = {name: used[name] + requested[name] for name in limit}
            excess = {name: needed[name] - limit[name] for name in limit}
            return [
                f"Wait until pods of {describe_owner(owner)} free {format_resources(excess)}.",
                f"Raise the max of {describe_owner(owner)} to {format_resources(needed)}.",
            ]
        case r.TooLargeForQuota(owner, requested, limit, members):
            return [
                f"Raise the max of {describe_owner(owner)} to at least {format_resources(requested)}.",
                f"Request at most {format_resources(limit)}{' for the whole gang' if members > 1 else ''}.",
            ]
        case r.TooManyApplications(owner, running, limit):
            return [
                f"Wait until {running - limit + 1} of the applications of {describe_owner(owner)} end.",
                f"Raise the maxapplications of {describe_owner(owner)} to {running + 1}.",
            ]
        case r.QuotaKept(_, pod, due):
            short = [] if due is None else [f"Set {names.RUN_TIME}, if the pod will end before {pod} is due."]
            return [f"Wait until {pod} has started.", *short]
        case r.RunTimeTooLong(queue, declared, limit):
            return [
                f"Set the annotation {names.RUN_TIME} to {format_duration(limit)} or less.",
                f"Raise application.runtime.max of queue {queue} to {format_duration(declared)}.",
            ]
        case r.NoRoom(domain=r.DomainShortfall() as domain):
            return _for_no_domain(refusal, domain)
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
            return _for_no_room(refusal)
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
                "or install Usher's admission webhook, which does.",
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


def own_application(override: r.QueueOverridden) -> str:
    return f"To run in {override.named}, give the pod another application id than {override.application}."


def reserved(nodes: Sequence[str]) -> str:
    return f"Wait: room that is freed on {list_names(nodes)} is reserved for it."


def end_in_time(seconds: float) -> str:
    longest = format_duration(seconds // 60 * 60)
    return f"If it ends within {longest}, say so in {names.RUN_TIME}: it may then use reserved room."


def go_ahead(queue: str, priority: int) -> str:
    return f"To be tried first in {queue}, set its annotation {names.PRIORITY} to {priority}."


def within_guarantee(queue: str, seconds: float) -> str:
    when = f"in {math.ceil(seconds)} s" if seconds > 0 else "as soon as it finds enough victims"
    return f"Wait: it is within the guarantee of {queue}, so it may preempt other queues {when}."


def in_doubt(doubt: r.CannotTell) -> str:
    if doubt.doubt is r.Doubt.UNREADABLE:
        return f"Let Usher list and watch {doubt.about}. Until then {describe_doubt(doubt)}."
    return f"Wait for room to come free: {describe_doubt(doubt)}."


def outside_guarantee(queue: str) -> str:
    return f"Guarantee {queue} enough for this pod too, so that it may preempt queues above their guarantees."


def _for_no_domain(refusal: r.NoRoom, domain: r.DomainShortfall) -> list[str]:
    kind = short_name(domain.label)
    loosen = f"Require a wider level, or only prefer this one with {names.PREFERRED_TOPOLOGY}."
    label = [f"Give the label {domain.label} to the nodes that lack it."] if domain.unlabelled else []
    if not domain.name:
        return [*label, loosen]
    if domain.is_home:
        return [*_for_no_room(refusal), f"To move to another {kind}, restart the whole gang."]
    if domain.too_small:
        return [f"Make the gang smaller, or add nodes to {kind} {domain.name}.", loosen, *label]
    return [*_for_no_room(refusal), loosen, *label]


def _for_no_room(refusal: r.NoRoom) -> list[str]:
    if not refusal.nodes:
        return ["Add a node: the cluster has none."]
    failures = {each: n for each, n in refusal.failures.items() if each.predicate is not r.Predicate.FLAVOR}
    ranked = sorted((failures or refusal.failures).items(), key=lambda item: (-item[1], item[0].detail))
    sentences = [
        _for_failure(failure, "1 node" if nodes == 1 else f"one of {nodes} nodes")
        for failure, nodes in ranked[:3]
    ]
    return list(dict.fromkeys([*sentences, *(remedies(r.RoomKept()) if refusal.kept else ())]))


def _for_failure(failure: r.PredicateFailure, nodes: str) -> str:
    if failure.predicate is r.Predicate.NODE_RESOURCES_FIT and not failure.eviction_helps:
        return f"Add a node that is large enough, or request less ({failure.detail})."
    return _FOR_PREDICATE[failure.predicate].format(nodes=nodes, detail=failure.detail)
