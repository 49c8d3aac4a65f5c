"""Applications, with their asks and allocations. A held pod is an allocation, since it is charged."""

from collections.abc import Iterable
from functools import partial
from typing import Required

from typing_extensions import TypedDict

from app.core.views import (
    LOWEST_PRIORITY,
    ApplicationView,
    AppState,
    Blockers,
    ClusterView,
    Ending,
    GangView,
    Kind,
    PodView,
    Stage,
)
from app.model.resources import Tally
from app.model.wording import describe
from app.web.api.status import Status
from app.web.http.replies import lazily
from app.web.observers.units import PARTITION, amounts, nanoseconds, sparse


class AttemptInfo(TypedDict):
    message: str
    lastOccurrence: int
    count: int


class AskInfo(TypedDict, total=False):
    allocationKey: Required[str]
    allocationTags: dict[str, str]
    requestTime: int
    resource: dict[str, int]
    priority: str
    requiredNodeId: str
    applicationId: str
    placeholder: bool
    taskGroupName: str
    allocationLog: list[AttemptInfo]
    triggeredPreemption: bool
    originator: bool
    schedulingAttempted: bool


class AllocationInfo(TypedDict, total=False):
    allocationKey: Required[str]
    allocationTags: dict[str, str]
    requestTime: int
    allocationTime: int
    allocationDelay: int
    resource: dict[str, int]
    priority: str
    nodeId: str
    applicationId: str
    placeholder: bool
    taskGroupName: str
    preempted: bool
    originator: bool


class StateInfo(TypedDict):
    time: int
    applicationState: str


class PlaceholderInfo(TypedDict, total=False):
    taskGroupName: str
    count: int
    minResource: dict[str, int]
    replaced: int
    timedout: int


class ApplicationInfo(TypedDict, total=False):
    applicationID: Required[str]
    usedResource: dict[str, int]
    maxUsedResource: dict[str, int]
    pendingResource: dict[str, int]
    partition: Required[str]
    queueName: Required[str]
    submissionTime: int
    finishedTime: int
    requests: Iterable[AskInfo]
    allocations: Iterable[AllocationInfo]
    applicationState: str
    user: str
    groups: list[str]
    rejectedMessage: str
    stateLog: list[StateInfo]
    placeholderData: list[PlaceholderInfo]
    hasReserved: bool
    reservations: list[str]
    maxRequestPriority: int
    startTime: int
    resourceHistory: Required[dict[str, dict[str, dict[str, int]]]]


def state_name(state: AppState) -> str:
    """YuniKorn's clients know no state for a gang that assembles: there it is Accepted."""
    return (AppState.ACCEPTED if state is AppState.RESERVING else state).value


def show_application(status: Status, app: ApplicationView) -> ApplicationInfo:
    view, consumed = status.engine.view, status.consumption.of(app)
    history = {
        "resourceUsage": consumed.pods,
        "preemptedResource": consumed.preempted,
        "placeholderResource": consumed.placeholders,
    }
    pods = [*app.pods, *app.placeholders]
    waiting = [pod for pod in pods if not pod.node] if app.pending else []
    reserved = [pod.facts.uid for pod in waiting if pod.ask and pod.ask.reservation]
    used = Tally(app.used)
    for pod in (*app.placeholders, *(pod for gang in app.gangs for pod in gang.stand_ins)):
        if pod.node:
            used.subtract(pod.charge)
    rejection = app.unplaced or (app.state is AppState.REJECTED and app.gang and app.gang.too_large)
    started = next((at for at, entered in app.states if entered is AppState.RUNNING), 0)
    info = ApplicationInfo(
        applicationID=app.id,
        usedResource=amounts(used),
        maxUsedResource=amounts(consumed.peak_with(app.used)),
        pendingResource=amounts(app.pending),
        partition=PARTITION,
        queueName=app.queue.path if app.queue else app.last_queue,
        submissionTime=nanoseconds(app.submitted),
        finishedTime=nanoseconds(app.states[-1][0]) if view.has_finished(app) else 0,
        requests=lazily(partial(_show_ask, view, view.blockers()), waiting),
        allocations=lazily(show_allocation, [pod for pod in pods if pod.node]),
        applicationState=state_name(app.state),
        user=app.submission.user.name,
        groups=list(app.submission.user.groups),
        rejectedMessage=describe(rejection) if rejection else "",
        stateLog=[
            StateInfo(time=nanoseconds(at), applicationState=entered.value)
            for at, entered in app.states
            if entered is not AppState.RESERVING
        ],
        placeholderData=[group for gang in app.gangs for group in _show_groups(gang)],
        hasReserved=bool(reserved),
        reservations=reserved,
        maxRequestPriority=max(app.priorities, default=LOWEST_PRIORITY),
        startTime=round(started * 1000),
        resourceHistory={
            name: {kind: amounts(each) for kind, each in by_type.items()}
            for name, by_type in history.items()
            if by_type
        },
    )
    return sparse(ApplicationInfo, info)


def show_allocation(pod: PodView) -> AllocationInfo:
    facts = pod.facts
    allocated = pod.since if pod.stage is Stage.BOUND else pod.progress.touched_at
    info = AllocationInfo(
        allocationKey=facts.uid,
        allocationTags=tags(pod),
        requestTime=nanoseconds(facts.created),
        allocationTime=nanoseconds(allocated),
        allocationDelay=nanoseconds(allocated - facts.created),
        resource=amounts(facts.request),
        priority=str(facts.priority),
        nodeId=pod.node,
        applicationId=pod.app.id if pod.app else "",
        placeholder=pod.is_placeholder,
        taskGroupName=facts.gang.group,
        preempted=pod.ending is Ending.PREEMPTED,
        originator=pod.app is not None and pod.app.originator == facts.uid,
    )
    return sparse(AllocationInfo, info)


def tags(pod: PodView) -> dict[str, str]:
    facts = pod.facts
    result = {f"kubernetes.io/label/{key}": value for key, value in facts.labels.items()}
    result["kubernetes.io/meta/namespace"] = facts.namespace
    result["kubernetes.io/meta/podName"] = facts.name
    result["creationTime"] = str(int(facts.created))
    if pod.required_node:
        result["yunikorn.apache.org/requiredNode"] = pod.required_node
    return result


def _show_ask(view: ClusterView, blockers: Blockers, pod: PodView) -> AskInfo:
    facts, refusal = pod.facts, blockers.of(pod)
    told = [entry.at for entry in pod.story or () if entry.kind is Kind.POD_BLOCKED]
    now = nanoseconds(view.now)
    info = AskInfo(
        allocationKey=facts.uid,
        allocationTags=tags(pod),
        requestTime=nanoseconds(facts.created),
        resource=amounts(facts.request),
        priority=str(facts.priority),
        requiredNodeId=pod.required_node,
        applicationId=pod.app.id if pod.app else "",
        placeholder=pod.is_placeholder,
        taskGroupName=facts.gang.group,
        allocationLog=(
            [AttemptInfo(message=describe(refusal), lastOccurrence=now, count=max(len(told), 1))]
            if refusal
            else []
        ),
        triggeredPreemption=pod.ask is not None and pod.ask.has_evicted,
        originator=pod.app is not None and pod.app.originator == facts.uid,
        schedulingAttempted=bool(pod.ask and pod.ask.lane and pod.ask.lane.refusal),
    )
    return sparse(AskInfo, info)


def _show_groups(gang: GangView) -> list[PlaceholderInfo]:
    infos = (
        PlaceholderInfo(
            taskGroupName=group.name,
            count=group.min_member,
            minResource=amounts(group.request),
            replaced=gang.replaced[group.name],
            timedout=gang.timed_out[group.name],
        )
        for group in gang.spec.groups
        if group.has_placeholders
    )
    return [sparse(PlaceholderInfo, info) for info in infos]
