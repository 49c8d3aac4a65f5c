"""The answer to "why is my pod pending?"."""

import math
from collections import Counter

from app.core.views import ClusterView, Line, PodView, Stage
from app.model import advice
from app.model import refusals as r
from app.model.wording import describe, describe_override
from app.web.api.own import shapes
from app.web.api.own.rows import gang_progress, pod_row
from app.web.http.pacing import Job
from app.web.http.replies import capped
from app.web.observers.narration import narrate

_UNBLOCKED = {
    Stage.WAITING: "it is in no queue, so no quota holds it back: its events give the scheduler's reason",
    Stage.HELD: "room is held for it on {node}, and the scheduler is about to take it up",
    Stage.OFFERED: "the scheduler has been offered {node} for it, and is about to bind it",
    Stage.BINDING: "it is being bound to {node}",
    Stage.BOUND: "it is bound to {node}",
}


def explain(view: ClusterView, pod: PodView, now: float) -> Job[shapes.Explanation]:
    line = yield from view.place_in_line(pod)
    start = yield from view.expected_start(pod)
    app, refusal = pod.app, view.why_waiting(pod)
    message = describe(refusal) if refusal else _unblocked(view, pod)
    remedies = view.remedies(pod, refusal) if refusal else []
    if override := view.overridden_queue(pod):
        message += f"; {describe_override(override)}"
        remedies += [advice.own_application(override)] if refusal else []
    return shapes.Explanation(
        **pod_row(pod),
        user=app.submission.user.name if app else "",
        priority=pod.facts.priority,
        since=pod.facts.created,
        now=now,
        stage=pod.stage,
        managed=pod.is_managed,
        node=pod.node,
        reason=type(refusal).__name__ if refusal else "",
        message=message,
        limit=_limit(refusal),
        nodes=_nodes(refusal),
        gang=gang_progress(view, pod.gang),
        reservedNode=view.reserved_node(pod),
        line=_line(line) if line and refusal else None,
        runTime=pod.run_time.seconds if pod.run_time.seconds < math.inf else None,
        expectedStart=start.at,
        expectedStartUnknown=start.unknown.value if start.unknown else "",
        remedies=remedies,
        story=[
            shapes.Happening(at=each.at, kind=each.kind, message=narrate(each)) for each in pod.story or ()
        ],
    )


def _unblocked(view: ClusterView, pod: PodView) -> str:
    scheduler = pod.facts.scheduler_name
    if pod.stage is Stage.WAITING and scheduler not in view.scheduler_names:
        served = ", ".join(sorted(view.scheduler_names))
        return f"its scheduler is {scheduler}, and Usher serves {served}"
    return _UNBLOCKED[pod.stage].format(node=pod.node)


def _line(line: Line) -> shapes.PlaceInLine:
    return shapes.PlaceInLine(
        position=line.position, length=line.length, ahead=line.ahead, queuesAhead=line.queues_ahead
    )


def _limit(refusal: r.Refusal | None) -> shapes.LimitFigures | None:
    match refusal:
        case r.OverQuota(owner, requested, used, limit):
            pass
        case r.TooLargeForQuota(owner, requested, limit):
            used = {}
        case r.TooManyApplications(owner, running, most):
            requested, used, limit = ({"applications": number} for number in (1, running, most))
        case _:
            return None
    return shapes.LimitFigures(
        kind=owner.kind,
        name=owner.name,
        queue=owner.queue,
        requested=capped(requested),
        used=capped(used),
        max=capped(limit),
    )


def _nodes(refusal: r.Refusal | None) -> shapes.NodeFigures | None:
    match refusal:
        case r.NoRoom(_, total, failures, kept):
            pass
        case r.RequiredNodeBlocked(_, r.PredicateFailure() as failure):
            total, failures, kept = 1, {failure: 1}, 0
        case _:
            return None
    merged: Counter[tuple[str, str]] = Counter()  # two may differ only in whether eviction helps
    for failure, nodes in failures.items():
        merged[failure.predicate, failure.detail] += nodes
    rows = [
        shapes.Failure(predicate=predicate, detail=detail, nodes=nodes)
        for (predicate, detail), nodes in merged.most_common()
    ]
    return shapes.NodeFigures(total=total, failures=rows, reserved=kept)
