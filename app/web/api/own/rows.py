"""One row of each list, as things are when it is written."""

from functools import partial
from typing import cast

from app.core.base.journal import Cause, Entry, Eviction
from app.core.books.state import State
from app.core.gangs import reports
from app.core.records.application import Application
from app.core.records.asks import Reservation
from app.core.records.pod import Pod, Stage
from app.core.records.queue import Queue
from app.core.views.summary import Blockers, Summary
from app.model.cluster import NodeFacts
from app.model.pod import PodFacts
from app.model.refusals import NoRoom
from app.model.resources import total
from app.model.wording import describe
from app.web.api.own import shapes
from app.web.http.replies import capped, lazily


def queue_of(app: Application | None) -> str:
    return app.queue.path if app and app.queue else ""


def queue_row(state: State, summary: Summary, queue: Queue) -> shapes.QueueRow:
    children = [queue.children[name] for name in sorted(queue.children)]
    return shapes.QueueRow(
        path=queue.path,
        name=queue.config.name,
        leaf=queue.is_leaf,
        dynamic=queue.dynamic,
        draining=queue.draining,
        used=capped(queue.used),
        guaranteed=capped(queue.guaranteed),
        max=capped(queue.max if queue.parent else state.nodes.capacity),
        pending=capped(queue.pending),
        waiting=summary.waiting_in[queue.path],
        applications=summary.apps_in[queue.path],
        runningApplications=queue.running,
        maxApplications=queue.max_applications,
        children=lazily(partial(queue_row, state, summary), children),
    )


def application_row(blockers: Blockers, app: Application) -> shapes.ApplicationRow:
    waiting = [pod for pod in app.pods if not pod.node] if app.pending else []
    candidates = waiting or [*app.placeholders]
    blocked, refusal = next(((pod, why) for pod in candidates if (why := blockers.of(pod))), (None, None))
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
        message=describe(refusal) if refusal else "",
        gang=gang_progress(app),
    )


def gang_progress(app: Application) -> shapes.GangProgress | None:
    if (gang := app.gang) is None:
        return None
    progress = reports.progress(app, gang)
    placed = sum(bool(pod.node and pod.facts.gang.group) for pod in (*app.pods, *app.placeholders))
    refusal = gang.joint_ask.lane.refusal if gang.joint_ask and gang.joint_ask.lane else None
    with_room = max(progress.with_room, refusal.members_with_room if isinstance(refusal, NoRoom) else 0)
    return shapes.GangProgress(
        members=progress.members,
        present=progress.present,
        withRoom=with_room if gang.assembling else min(placed, progress.members),
        placeholders=len(app.placeholders),
        phase="failed" if gang.failure else gang.outcome or "assembling",
        deadline=gang.deadline if gang.assembling else None,
    )


def node_row(state: State, node: NodeFacts) -> shapes.NodeRow:
    pods = state.books.on_node.get(node.name, {})
    held = [pod for pod in pods if pod.stage is not Stage.BOUND]
    reserved = state.reservations.by_node.get(node.name, {})
    return shapes.NodeRow(
        name=node.name,
        schedulable=not node.unschedulable,
        capacity=capped(node.capacity),
        used=capped(state.nodes.used(node.name)),
        held=capped(total(pod.facts.request for pod in held)),
        reserved=capped(total(pod.facts.request for pod in reserved)),
        pods=len(pods) - len(held),
        taints=[f"{key}{'=' if value else ''}{value}:{effect}" for key, value, effect in node.taints],
        holds=[hold_row(pod) for pod in held],
        reservations=[reservation_row((pod, node.name, each)) for pod, each in reserved.items()],
    )


def pod_row(pod: Pod) -> shapes.PodRow:
    return shapes.PodRow(
        namespace=pod.facts.namespace,
        name="" if pod.stand_in else pod.facts.name,
        application=pod.app.id if pod.app else "",
        queue=queue_of(pod.app),
        request=capped(pod.facts.request),
    )


def waiting_row(blockers: Blockers, pod: Pod) -> shapes.WaitingRow:
    refusal = blockers.of(pod)
    return shapes.WaitingRow(
        **pod_row(pod),
        priority=pod.facts.priority,
        since=pod.facts.created,
        placeholder=pod.is_placeholder,
        reason=type(refusal).__name__ if refusal else "",
        message=describe(refusal) if refusal else "it has just stopped waiting",
    )


def hold_row(pod: Pod) -> shapes.HoldRow:
    since = pod.ask.held_at if pod.ask and pod.ask.held_at else pod.progress.touched_at
    return shapes.HoldRow(**pod_row(pod), node=pod.node, stage=pod.stage, since=since)


def reservation_row(seat: tuple[Pod, str, Reservation]) -> shapes.ReservationRow:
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
