"""The answer to "why is my pod pending?"."""

import math
from collections import Counter

from app.core.views import ClusterView, Kind, Line, PodView, Stage
from app.model import advice
from app.model import refusals as r
from app.model.wording import describe, describe_override
from app.web.api.own import past, shapes
from app.web.api.own.rows import gang_progress, pod_row, unblocked
from app.web.api.status import Status
from app.web.http.pacing import Job
from app.web.http.replies import capped


def explain(status: Status, pod: PodView) -> Job[shapes.Explanation]:
    view, facts = status.engine.view, pod.facts
    line = yield from view.place_in_line(pod)
    start = yield from view.expected_start(pod)
    entries = [*(pod.story or ())]
    if pod.stage is Stage.BOUND:
        entries = yield from past.entries_about(status, facts.namespace, facts.name, facts.uid)
    app, refusal = pod.app, view.blockers(with_figures=True).of(pod)
    eviction = past.eviction(entries) if pod.ending or pod.facts.deleted_at else None
    message = describe(refusal) if refusal else eviction["message"] if eviction else unblocked(view, pod)
    remedies = yield from view.remedies(pod, refusal)
    if override := view.overridden_queue(pod):
        message += f"; {describe_override(override)}"
        remedies += [advice.own_application(override)] if refusal else []
    return shapes.Explanation(
        **pod_row(pod),
        user=app.submission.user.name if app else "",
        priority=pod.facts.priority,
        since=pod.facts.created,
        now=status.clock(),
        stage=pod.stage,
        managed=pod.is_managed,
        node=pod.node,
        reason=type(refusal).__name__ if refusal else "",
        message=message,
        limit=_limit(view, pod, refusal),
        nodes=_nodes(refusal),
        gang=gang_progress(view, pod.gang),
        reservedNode=view.reserved_node(pod),
        line=_line(line) if line and refusal else None,
        runTime=pod.run_time.seconds if pod.run_time.seconds < math.inf else None,
        expectedStart=start.at,
        expectedStartUnknown=start.unknown.value if start.unknown else "",
        remedies=remedies,
        story=past.story(entries),
        terminating=facts.deleted_at is not None,
        eviction=eviction,
    )


def recall(status: Status, namespace: str, name: str) -> Job[shapes.Explanation | None]:
    """What is remembered of a pod that has ended. Its stage is `ended`."""
    entries = yield from past.entries_about(status, namespace, name)
    if not entries or (facts := entries[-1].pod) is None:
        return None
    last, eviction = entries[-1], past.eviction(entries)
    node = next((each.node for each in entries if each.kind in (Kind.POD_BOUND, Kind.POD_EVICTED)), "")
    ending = f"it ran on {node}, and has finished or been deleted" if node else "it ended before it was bound"
    return shapes.Explanation(
        namespace=namespace,
        name=name,
        application=last.app_id,
        queue=last.queue,
        request=capped(facts.request),
        user="",
        priority=facts.priority,
        since=facts.created,
        now=status.clock(),
        stage="ended",
        managed=bool(last.app_id),
        node=node,
        reason="",
        message=eviction["message"] if eviction else ending,
        limit=None,
        nodes=None,
        gang=None,
        reservedNode="",
        line=None,
        runTime=None,
        expectedStart=None,
        expectedStartUnknown="it has ended",
        remedies=[],
        story=past.story(entries),
        terminating=False,
        eviction=eviction,
    )


def _line(line: Line) -> shapes.PlaceInLine:
    return shapes.PlaceInLine(
        position=line.position,
        length=line.length,
        ahead=line.ahead,
        queuesAhead=line.queues_ahead,
        reasons=line.reasons,
    )


def _limit(view: ClusterView, pod: PodView, refusal: r.Refusal | None) -> shapes.LimitFigures | None:
    match refusal:
        case r.OverQuota(owner, requested, used, limit):
            pass
        case r.TooLargeForQuota(owner, requested, limit):
            used = {name: view.use_of(pod, owner).get(name, 0) for name in limit}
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
        neverFits=isinstance(refusal, r.TooLargeForQuota),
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
