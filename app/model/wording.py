"""The one place where a refusal becomes a sentence, for events, webhooks, REST and the command line."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, assert_never

from app.model import refusals as r
from app.model.gang import MAX_MEMBERS
from app.model.resources import PODS, format_amount, format_resources
from app.model.topology import short_name

_CLAIM_PROBLEMS = {
    r.ClaimProblem.NO_CLASS: "names the storage class {}, which does not exist",
    r.ClaimProblem.NOT_BOUND: "must be bound before its pod is scheduled, and is not",
    r.ClaimProblem.NO_VOLUME: "matches no available volume, and the storage class {} provisions none",
    r.ClaimProblem.VOLUME_LOST: "is bound to the volume {}, which is lost",
}
_DEVICE_PROBLEMS = {
    r.DeviceProblem.NO_CLAIM: "needs the ResourceClaim {}, which is missing or being deleted",
    r.DeviceProblem.NO_TEMPLATE: "needs the ResourceClaimTemplate {}, which does not exist",
    r.DeviceProblem.NO_CLASS: "names the DeviceClass {}, which does not exist",
}
_ROUTE_THEM = "to prevent that, route such pods through Usher by their schedulerName"
_DOUBTS = {
    r.Doubt.UNCHECKED: "it does not check {}",
    r.Doubt.UNREADABLE: "it cannot read {}",
    r.Doubt.REFUSED: "it cannot check the scheduler's reason ({})",
}
_LAPSES = {
    r.Lapse.REFUSED: "the scheduler refused it",
    r.Lapse.IGNORED: "the scheduler refused it or did not come for it",
    r.Lapse.NODE_NOT_OFFERED: "the scheduler refused its node",
    r.Lapse.BIND_FAILED: "its bind failed",
    r.Lapse.EXPIRED: "it was not bound in time",
    r.Lapse.PLACEHOLDER_REFUSED: "it could not be created",
}
_GANG_MISTAKES = {
    r.GangMistake.BAD_SIZE: f"{{}}, which is no number of members from 1 to {MAX_MEMBERS}",
    r.GangMistake.NO_OWNER: "it has no owner to take a size from",
    r.GangMistake.UNSIZED_OWNER: "Usher cannot tell how many pods {} runs",
    r.GangMistake.TOO_MANY: f"it has {{}} members, and the limit is {MAX_MEMBERS}",
    r.GangMistake.SIZES_DIFFER: "its pods name different sizes: {}",
    r.GangMistake.QUEUES_DIFFER: "its pods are in different queues or of different users: {}",
}


def describe(refusal: r.Refusal) -> str:
    match refusal:
        case r.NoRoom() | r.OverQuota() | r.TooLargeForQuota() if refusal.alternatives:
            tails = (f"; with {name}, {describe(other)}" for name, other in refusal.alternatives)
            return describe(replace(refusal, alternatives=())) + "".join(tails)
        case r.OverQuota(owner, requested, used, limit):
            figures = (_over(name, used[name], requested[name], limit[name]) for name in sorted(limit))
            return f"{describe_owner(owner)} is at its max: {'; '.join(figures)}"
        case r.TooLargeForQuota(owner, requested, limit, members):
            who = f"the gang of {members}" if members > 1 else "the pod"
            return (
                f"{who} needs {format_resources(requested, exact=True)} and can never fit: "
                f"{describe_owner(owner)} has a max of {format_resources(limit, exact=True)}"
            )
        case r.TooManyApplications(owner, running, limit):
            return f"{describe_owner(owner)} runs {running} applications, and its maxapplications is {limit}"
        case r.QuotaKept(owner, pod):
            return f"the free quota of {describe_owner(owner)} is reserved for {pod}"
        case r.RunTimeTooLong(queue, declared, limit):
            return (
                f"its run time is {format_duration(declared)}, "
                f"and queue {queue} allows at most {format_duration(limit)}"
            )
        case r.NoRoom(domain=r.DomainShortfall() as domain):
            return (f"with {refusal.flavor}, " if refusal.flavor else "") + _no_domain(refusal, domain)
        case r.QueuePaused(queue):
            return f"queue {queue} is paused, and starts nothing new"
        case r.QueueClosed(queue):
            return f"queue {queue} is closed, and takes no new applications"
        case r.NoRoom():
            return _no_room(refusal)
        case r.PastLimit(what, count, limit):
            return f"it has {count} {what}, and the limit is {limit}"
        case r.RequiredNodeBlocked(node, cause):
            return f"it can run only on node {node}: {describe(cause)}"
        case r.PredicateFailure(predicate, detail):
            return f"{detail} ({predicate})"
        case r.NodeNotFound(node):
            return f"node {node} not found"
        case r.PodNotFound(pod):
            return f"pod {pod} not found"
        case r.RoomKept():
            return "the free room is held or reserved for other pods"
        case r.OtherNode(node):
            return f"its room is on node {node}"
        case r.AwaitingVictims(nodes, victims):
            where = f" on {list_names(nodes)}" if nodes else ""
            return f"room is reserved{where}, and it waits for {list_names(victims)} to end"
        case r.RoomContested(pod, scheduler, node):
            return (
                f"no node has room, and nothing is evicted for it: pending pod {pod} of another scheduler, "
                f"{scheduler}, would take the room freed on {node}; {_ROUTE_THEM}"
            )
        case r.RoomTaken(pod, scheduler, node, queue, seconds):
            return (
                f"no node has room, and queue {queue} evicts nothing for {seconds:g} s: pod {pod} of another "
                f"scheduler, {scheduler}, took the room freed on {node}; {_ROUTE_THEM}"
            )
        case r.MissingClaim(claim):
            return f"persistent volume claim {claim} is missing or being deleted"
        case r.UnusableClaim(claim, problem, about):
            return f"persistent volume claim {claim} {_CLAIM_PROBLEMS[problem].format(about)}"
        case r.UnusableDeviceClaim(claim, problem, about):
            return f"its device claim {claim} {_DEVICE_PROBLEMS[problem].format(about)}"
        case r.Unplaced(application, user, causes):
            return f"no queue takes application {application} of user {user}: {'; '.join(causes)}"
        case r.AwaitingGang(members, present, with_room):
            return f"waiting for its gang of {members}: {present} have arrived, {with_room} have room"
        case r.AwaitingGangSource(kind, name, stopped):
            problem = "is suspended, or has no pod left to run" if stopped else "does not exist"
            return f"its gang takes its size from {kind} {name}, which {problem}"
        case r.GangMisdeclared(cause, detail):
            return f"its gang is declared wrongly: {_GANG_MISTAKES[cause].format(detail)}"
        case r.TopologyMisdeclared(r.TopologyMistake.UNKNOWN_LEVEL, named, levels):
            return f"it requires {describe_unknown_level(named[0], levels)}"
        case r.TopologyMisdeclared(_, named):
            return f"its gang's pods require different topology levels: {' and '.join(named)}"
        case r.GangBeingEvicted():
            return "its gang is being evicted, and starts again only whole"
        case r.GangRefused(problem):
            return f"the gang is refused: {problem}"
        case r.TooManyPlaceholders(needed, _, limit, queue):
            where = f"queue {queue}" if queue else "the cluster"
            others = ", other gangs' included" if needed <= limit else ""
            return (
                f"its gang needs {needed} placeholders and lacks room for them; "
                f"{where} may have {limit} that lack room{others}"
            )
        case r.BackingOff(cause, pod, seconds):
            return f"room held for {pod} was given up because {_LAPSES[cause]}; next try within {seconds:g} s"
        case r.StockRefusal(cause, pod, confirmed):
            if confirmed:
                return f"no room is held for it while the scheduler refuses {pod}: {cause}"
            return f"the scheduler is trying it first, having refused a pod like it: {cause}"
        case r.OtherGates(gates):
            return f"other controllers gate it: {list_names(gates)}"
        case r.AwaitingTurn(queue):
            return f"waiting for its turn in queue {queue}" if queue else "waiting for its turn"
        case r.BindFailed(problem):
            return f"the bind failed: {problem}"
        case r.NotActing(standby):
            return "this replica is on standby" if standby else "still reading the cluster"
        case _:
            assert_never(refusal)


def describe_override(override: r.QueueOverridden) -> str:
    return (
        f"its queue label {override.named} is overridden: it shares the id of application "
        f"{override.application}, which runs in queue {override.queue} as user {override.user}"
    )


class RecentShare(NamedTuple):
    whose: str
    share: float
    weight: float = 1.0


def describe_fair_order(first: RecentShare, second: RecentShare, halflife: float) -> str:
    figures = [
        f"{each.share * 100:.3g}%" + (f" at weight {each.weight:g}" if first.weight != second.weight else "")
        for each in (first, second)
    ]
    kind = f"recent share (half-life {format_duration(halflife)})" if halflife else "share"
    return f"Fair order puts {first.whose} before {second.whose}: its {kind} is {' against '.join(figures)}."


def describe_removal(queue: str, successor: str) -> str:
    where = f"the placement rules now put it in {successor}" if successor else "no other queue takes it"
    return (
        f"its queue {queue} was removed while it waited, and {where}; "
        "to keep waiting pods in a queue that is to go, set its queue.state to closed first"
    )


def describe_doubt(doubt: r.CannotTell) -> str:
    why = _DOUBTS[doubt.doubt].format(doubt.about)
    return f"nobody is evicted, as Usher cannot tell where the scheduler would then accept {doubt.pod}: {why}"


def describe_unknown_level(label: str, levels: Sequence[str]) -> str:
    known = f"the partition's topology has {', '.join(levels)}" if levels else "the partition has no topology"
    return f"the unknown topology level {label!r}: {known}"


def describe_stably(refusal: r.Refusal) -> str:
    """The refusal without live figures, for a pod's status. Each change of that text costs a write."""
    match refusal:
        case r.OverQuota(owner):
            cause = f"{describe_owner(owner)} is at its max"
        case r.TooManyApplications(owner, _, limit):
            cause = f"{describe_owner(owner)} is at its maxapplications of {limit}"
        case r.QuotaKept(owner):
            cause = f"the free quota of {describe_owner(owner)} is reserved for other pods"
        case r.NoRoom(members=members, domain=r.DomainShortfall(label)):
            whom = f"its gang of {members}" if members > 1 else "it"
            cause = f"no {short_name(label)} that it may use has room for {whom}"
        case r.NoRoom(members=members):
            cause = f"no room for its gang of {members}" if members > 1 else "no node has room for it"
        case r.AwaitingVictims():
            cause = "room is reserved, and it waits for other pods to end"
        case r.AwaitingGang(members):
            cause = f"waiting for its gang of {members}"
        case r.BackingOff(lapse, pod):
            cause = f"room held for {pod} was given up because {_LAPSES[lapse]}"
        case _:
            return describe(refusal)
    return f"{cause} (`usher explain` has the figures)"


def format_duration(seconds: float) -> str:
    """As the run-time annotation takes it: `45s`, `1h30m`."""
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    parts = zip((hours, minutes, rest), "hms", strict=True)
    return "".join(f"{number}{unit}" for number, unit in parts if number) or f"{seconds:.3g}s"


def describe_owner(owner: r.LimitOwner) -> str:
    return (
        f"queue {owner.queue}"
        if owner.kind == "queue"
        else f"{owner.kind} {owner.name} in queue {owner.queue}"
    )


def list_names(names: Sequence[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def _no_domain(refusal: r.NoRoom, domain: r.DomainShortfall) -> str:
    kind, members = short_name(domain.label), refusal.members
    whom = f"its gang of {members}" if members > 1 else "it"
    if not domain.name:
        return f"{whom} needs one {kind}, and no node has the label {domain.label}"
    if domain.is_home:
        sentence = f"it must join its gang in {kind} {domain.name}"
    else:
        sentence = f"no {kind} {'could ever take' if domain.too_small else 'has room for'} {whom}"
    if members > 1:
        sentence += f": {kind} {domain.name} has {refusal.members_with_room} of {members}; for the next,"
    else:
        sentence += ";" if domain.is_home else f"; in {kind} {domain.name},"
    sentence += f" {_no_node(refusal)}"
    if domain.reserved and not domain.is_home:
        sentence += f"; reservations for other pods keep it out of {domain.reserved} that would take it"
    if domain.unlabelled and not domain.is_home:
        sentence += f"; {domain.label} is missing on {domain.unlabelled} of the cluster's nodes"
    return sentence


def _over(name: str, used: int, requested: int, limit: int) -> str:
    """Each figure is kept apart from the value at which the request would just fit."""
    return (
        f"{name} {format_amount(name, used, limit, limit - requested)} of "
        f"{format_amount(name, limit, used, used + requested)} in use, "
        f"{format_amount(name, requested, limit - used)} more needed"
    )


def _no_room(refusal: r.NoRoom) -> str:
    if refusal.members > 1:
        placed = f"{refusal.members_with_room} of {refusal.members} gang members have room"
        return f"{placed}; for the next, {_no_node(refusal)}"
    return _no_node(refusal)


def _no_node(refusal: r.NoRoom) -> str:
    failing: Counter[str] = Counter()
    for failure, nodes in refusal.failures.items():
        failing[describe(failure)] += nodes
    reasons = [f"{nodes} {reason}" for reason, nodes in failing.most_common()]
    if refusal.kept:
        reasons.append(f"{refusal.kept} reserved for other pods")
    request = {name: amount for name, amount in refusal.request.items() if name != PODS}
    sentence = f"0 of {refusal.nodes} nodes can take {format_resources(request) if request else 'a pod'}"
    if reasons:
        sentence += f": {list_names(reasons, 8)}"
    return sentence
