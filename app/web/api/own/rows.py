"""One row of each list, as things are when it is written."""

from functools import partial
from itertools import islice
from typing import cast

from app.core.views import (
    ApplicationView,
    AppState,
    Blockers,
    Cause,
    ClusterView,
    Entry,
    Eviction,
    GangView,
    JobSpan,
    PodView,
    QueueView,
    ReservedSeat,
    Stage,
    Summary,
)
from app.model.cluster import NodeFacts
from app.model.ordering import natural
from app.model.pod import PodFacts
from app.model.resources import total
from app.model.wording import describe
from app.web.api.own import shapes
from app.web.http.replies import capped, lazily

SHOWN_GANGS = 10  # of one application
UNMANAGED = "NotInAQueue"  # stands for a refusal where Usher has none
_UNBLOCKED = {
    Stage.WAITING: "it is in no queue, so no quota holds it back: its events give the scheduler's reason",
    Stage.HELD: "room is held for it on {node}, and the scheduler is about to take it up",
    Stage.OFFERED: "the scheduler has been offered {node} for it, and is about to bind it",
    Stage.BINDING: "it is being bound to {node}",
    Stage.BOUND: "it is bound to {node}",
}


def queue_of(app: ApplicationView | None) -> str:
    return "" if app is None else app.queue.path if app.queue else app.last_queue


def cause_of_end(app: ApplicationView) -> str:
    if app.state is AppState.REJECTED and app.unplaced:
        return describe(app.unplaced)
    return f"its gang gave up: {app.gave_up}" if app.state in (AppState.FAILING, AppState.FAILED) else ""


def unblocked(view: ClusterView, pod: PodView) -> str:
    """How a pod stands that Usher does not hold back."""
    scheduler = pod.facts.scheduler_name
    if pod.stage is Stage.WAITING and scheduler not in view.scheduler_names:
        return f"its scheduler is {scheduler}, and Usher serves {', '.join(sorted(view.scheduler_names))}"
    if pod.facts.deleted_at is not None:
        return f"it is terminating on {pod.node}"
    return _UNBLOCKED[pod.stage].format(node=pod.node)


def stage_word(pod: PodView) -> str:
    return "" if pod.stage is Stage.BOUND else pod.stage


def taints_of(node: NodeFacts) -> list[str]:
    return [f"{key}{'=' if value else ''}{value}:{effect}" for key, value, effect in node.taints]


def queue_row(view: ClusterView, summary: Summary, queue: QueueView) -> shapes.QueueRow:
    children = [queue.children[name] for name in sorted(queue.children, key=natural)]
    return shapes.QueueRow(
        path=queue.path,
        name=queue.config.name,
        leaf=queue.is_leaf,
        dynamic=queue.dynamic,
        draining=queue.draining,
        state=queue.allowance.properties.state,
        weight=queue.allowance.properties.weight,
        halfLife=queue.allowance.properties.halflife or None,
        decayedShare=view.past_share(queue),
        fairShare=view.fair_share(queue),
        used=capped(queue.used),
        guaranteed=capped(queue.guaranteed),
        max=capped(view.max_of(queue)),
        pending=capped(queue.pending),
        waiting=summary.waiting_in[queue.path],
        applications=summary.apps_in[queue.path],
        runningApplications=queue.running,
        maxApplications=queue.max_applications,
        troubles=[
            shapes.TroubleRow(kind=kind, resource=resource)
            for kind, resource in summary.troubles.get(queue.path, ())
        ],
        children=lazily(partial(queue_row, view, summary), children),
    )


def application_row(view: ClusterView, blockers: Blockers, app: ApplicationView) -> shapes.ApplicationRow:
    waiting = [pod for pod in app.pods if not pod.node] if app.pending else []
    candidates = waiting or [*app.placeholders]
    blocked, refusal = next(((pod, why) for pod in candidates if (why := blockers.of(pod))), (None, None))
    gangs = sorted((gang for gang in app.gangs if not gang.is_dormant), key=lambda gang: not gang.assembling)
    return shapes.ApplicationRow(
        namespace=app.namespace,
        id=app.id,
        queue=queue_of(app),
        user=app.submission.user.name,
        state=app.state,
        submitted=app.submitted,
        used=capped(app.used),
        pending=capped(app.pending),
        pods=len(app.pods),
        running=[pod.stage for pod in app.pods].count(Stage.BOUND),
        waiting=len(waiting),
        waitingPod=blocked.facts.name if blocked else "",
        message=describe(refusal) if refusal else cause_of_end(app),
        gang=gang_progress(view, next(iter(gangs), None)),
        gangs=[shown for gang in islice(gangs, SHOWN_GANGS) if (shown := gang_progress(view, gang))],
        gangCount=len(gangs),
        finished=app.states[-1][0] if view.has_finished(app) else None,
    )


def gang_progress(view: ClusterView, record: GangView | None) -> shapes.GangProgress | None:
    if record is None or record.is_dormant:
        return None
    gang = view.gang_standing(record)
    return shapes.GangProgress(
        kind=gang.kind,
        name=gang.name,
        members=gang.members,
        present=gang.present,
        withRoom=gang.with_room,
        elastic=gang.elastic,
        evictedWhole=gang.evicted_whole,
        placeholders=gang.placeholders,
        phase=gang.phase,
        deadline=gang.deadline,
    )


def node_row(view: ClusterView, node: NodeFacts) -> shapes.NodeRow:
    pods = view.pods_on(node.name)
    held = [pod for pod in pods if pod.stage is not Stage.BOUND]
    reserved = view.reserved_on(node.name)
    return shapes.NodeRow(
        name=node.name,
        schedulable=not node.unschedulable,
        capacity=capped(node.capacity),
        used=capped(view.used_on(node.name)),
        held=capped(total(pod.facts.request for pod in held)),
        reserved=capped(total(pod.facts.request for pod, _, _ in reserved)),
        pods=len(pods) - len(held),
        taints=taints_of(node),
        flavors=view.flavors_of(node.name),
        holds=[hold_row(pod) for pod in held],
        reservations=[reservation_row(seat) for seat in reserved],
        state=node.state,
    )


def node_detail(view: ClusterView, node: NodeFacts) -> shapes.NodeDetail:
    def row(pod: PodView) -> shapes.BoundRow:
        return shapes.BoundRow(
            **pod_row(pod), since=pod.started, terminating=pod.facts.deleted_at is not None
        )

    bound = [pod for pod in view.pods_on(node.name) if pod.stage is Stage.BOUND]
    bound.sort(key=lambda pod: natural(pod.facts.full_name))
    return shapes.NodeDetail(**node_row(view, node), labels=dict(node.labels), bound=lazily(row, bound))


def pod_row(pod: PodView) -> shapes.PodRow:
    return shapes.PodRow(
        namespace=pod.facts.namespace,
        name="" if pod.stand_in else pod.facts.name,
        application=pod.app.id if pod.app else "",
        queue=queue_of(pod.app),
        request=capped(pod.facts.request),
    )


def waiting_row(view: ClusterView, blockers: Blockers, pod: PodView) -> shapes.WaitingRow:
    refusal = blockers.of(pod)
    still_waits = pod.stage is Stage.WAITING and not pod.gone
    return shapes.WaitingRow(
        **pod_row(pod),
        priority=pod.facts.priority,
        since=pod.facts.created,
        placeholder=pod.is_placeholder,
        reason=type(refusal).__name__ if refusal else UNMANAGED if still_waits else "",
        message=describe(refusal)
        if refusal
        else unblocked(view, pod)
        if still_waits
        else "it has just stopped waiting",
    )


def hold_row(pod: PodView) -> shapes.HoldRow:
    since = pod.ask.held_at if pod.ask and pod.ask.held_at else pod.progress.touched_at
    return shapes.HoldRow(**pod_row(pod), node=pod.node, stage=pod.stage, since=since)


def reservation_row(seat: ReservedSeat) -> shapes.ReservationRow:
    pod, node, reservation = seat
    plan = reservation.plan
    unplanned = Cause.REQUIRED_NODE if pod.required_node else "ordinary"
    return shapes.ReservationRow(
        **pod_row(pod),
        node=node,
        since=reservation.made_at,
        cause=(plan.cause or "placeholder") if plan else unplanned,
        victims=[each.facts.full_name for each in plan.awaited if each.node == node and not each.gone]
        if plan
        else [],
    )


def span_row(span: JobSpan) -> shapes.SpanRow:
    return shapes.SpanRow(
        namespace=span.app.namespace,
        application=span.app.id,
        queue=queue_of(span.app),
        state=span.state,
        pod=span.pod,
        pods=span.pods,
        request=capped(span.request),
        nodes=span.nodes,
        start=span.start.at,
        startUnknown=span.start.unknown.value if span.start.unknown else "",
        end=span.end,
    )


def preemption_row(entry: Entry) -> shapes.PreemptionRow:
    victim, eviction = cast(PodFacts, entry.pod), cast(Eviction, entry.detail)
    return shapes.PreemptionRow(
        at=entry.at,
        namespace=victim.namespace,
        name=victim.name,
        application=entry.app_id,
        queue=entry.queue,
        node=entry.node,
        request=capped(victim.request),
        cause=eviction.cause,
        preemptor=eviction.preemptor,
        message=eviction.message,
    )
