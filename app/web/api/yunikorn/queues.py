"""Queues, the partition and its placement rules."""

from collections import Counter
from collections.abc import Iterable
from functools import partial
from typing import Required

from typing_extensions import TypedDict

from app.config.partition import PlacementRule, RuleFilter
from app.core.views import LOWEST_PRIORITY, ClusterView, QueueView, Summary
from app.web.api.yunikorn.applications import state_name
from app.web.http.replies import lazily
from app.web.observers.units import (
    PARTITION,
    amounts,
    duration,
    nanoseconds,
    percentages,
    resource_name,
    sparse,
)

_STATUSES = {"open": "Active", "paused": "Stopped", "closed": "Draining"}


class TemplateInfo(TypedDict, total=False):
    maxApplications: int
    maxResource: dict[str, int]
    guaranteedResource: dict[str, int]
    properties: dict[str, str]


class QueueInfo(TypedDict, total=False):
    queuename: Required[str]
    status: str
    partition: Required[str]
    pendingResource: dict[str, int]
    maxResource: dict[str, int]
    guaranteedResource: dict[str, int]
    allocatedResource: dict[str, int]
    preemptingResource: dict[str, int]
    headroom: dict[str, int]
    isLeaf: Required[bool]
    isManaged: Required[bool]
    properties: dict[str, str]
    parent: str
    template: TemplateInfo
    children: Iterable["QueueInfo"]
    childNames: list[str]
    absUsedCapacity: dict[str, int]
    maxRunningApps: int
    runningApps: int
    currentPriority: Required[int]
    allocatingAcceptedApps: list[str]
    sortingPolicy: str
    prioritySorting: Required[bool]
    preemptionEnabled: Required[bool]
    isPreemptionFence: Required[bool]
    preemptionDelay: str
    quotaPreemptionDelay: str
    isPriorityFence: Required[bool]
    priorityOffset: int


class CapacityInfo(TypedDict, total=False):
    capacity: dict[str, int]
    usedCapacity: dict[str, int]
    utilization: dict[str, int]


class NodeSortingInfo(TypedDict):
    type: str
    resourceWeights: dict[str, float]


class PartitionInfo(TypedDict, total=False):
    clusterId: Required[str]
    name: Required[str]
    capacity: Required[CapacityInfo]
    nodeSortingPolicy: Required[NodeSortingInfo]
    preemptionEnabled: Required[bool]
    quotaPreemptionEnabled: Required[bool]
    totalNodes: int
    applications: dict[str, int]
    totalContainers: int
    state: str
    lastStateTransitionTime: int


class FilterInfo(TypedDict, total=False):
    type: Required[str]
    userList: list[str]
    groupList: list[str]
    userExp: str
    groupExp: str


class RuleInfo(TypedDict, total=False):
    name: Required[str]
    parameters: dict[str, str]
    filter: FilterInfo
    parentRule: "RuleInfo"


def show_queue(view: ClusterView, queue: QueueView, *, subtree: bool) -> QueueInfo:
    properties, limit = queue.allowance.properties, view.max_of(queue)
    children = queue.children.values()
    info = QueueInfo(
        queuename=queue.path,
        status="Draining" if queue.draining else _STATUSES[queue.allowance.properties.state],
        partition=PARTITION,
        pendingResource=amounts(queue.pending),
        maxResource=amounts(limit),
        guaranteedResource=amounts(queue.guaranteed),
        allocatedResource=amounts(queue.used),
        preemptingResource=amounts(queue.leaving),
        headroom=amounts(view.headroom(queue)),
        isLeaf=queue.is_leaf,
        isManaged=not queue.dynamic,
        properties=dict(properties.written),
        parent=queue.parent.path if queue.parent else "",
        template=_show_template(queue),
        children=lazily(partial(show_queue, view, subtree=True), children) if subtree else (),
        childNames=[child.path for child in children],
        absUsedCapacity=percentages(queue.used, limit) if queue.used else {},
        maxRunningApps=queue.max_applications,
        runningApps=queue.running,
        currentPriority=LOWEST_PRIORITY if queue.priority is None else queue.priority,
        allocatingAcceptedApps=[app.id for app in queue.apps if app.counted and not app.has_run],
        sortingPolicy="fair" if properties.fair_applications or not queue.is_leaf else "fifo",
        prioritySorting=properties.sorts_by_priority,
        preemptionEnabled=properties.preemption_policy != "disabled",
        isPreemptionFence=properties.preemption_policy == "fence",
        preemptionDelay=duration(properties.preemption_delay),
        quotaPreemptionDelay=duration(properties.quota_preemption_delay),
        isPriorityFence=properties.priority_fence,
        priorityOffset=properties.priority_offset,
    )
    return sparse(QueueInfo, info)


def show_partition(view: ClusterView, summary: Summary, cluster_id: str, started: float) -> PartitionInfo:
    capacity, used, sorting = view.capacity, view.root.used, view.partition.node_sorting
    applications: Counter[str] = Counter()
    for app_state, number in summary.app_states.items():
        applications[state_name(app_state)] += number
    room = CapacityInfo(
        capacity=amounts(capacity), usedCapacity=amounts(used), utilization=percentages(used, capacity)
    )
    info = PartitionInfo(
        clusterId=cluster_id,
        name=PARTITION,
        capacity=sparse(CapacityInfo, room),
        nodeSortingPolicy=NodeSortingInfo(
            type="binpacking" if sorting.binpacking else "fair",
            resourceWeights={resource_name(name): weight for name, weight in sorting.weights.items()},
        ),
        preemptionEnabled=view.partition.preemption_enabled,
        quotaPreemptionEnabled=view.partition.quota_preemption_enabled,
        totalNodes=len(view.nodes),
        applications={**applications, "total": applications.total()},
        totalContainers=summary.running,
        state="Active",
        lastStateTransitionTime=nanoseconds(started),
    )
    return sparse(PartitionInfo, info)


def show_rules(view: ClusterView) -> list[RuleInfo]:
    recovery = RuleInfo(name="recovery", parameters={"queue": "root.@recovery@"})
    return [*map(_show_rule, view.partition.rules), recovery]


def _show_template(queue: QueueView) -> TemplateInfo:
    template = queue.config.template
    if template is None or queue.is_leaf:
        return {}
    info = TemplateInfo(
        maxApplications=template.max_applications,
        maxResource=amounts(template.max),
        guaranteedResource=amounts(template.guaranteed),
        properties=dict(template.properties.written),
    )
    return sparse(TemplateInfo, info)


def _show_rule(rule: PlacementRule) -> RuleInfo:
    parameters = {"create": str(rule.create).lower()}
    if rule.name == "tag":
        parameters["tagName"] = rule.value
    elif rule.name == "fixed":
        parameters |= {"queue": rule.value, "qualified": str(rule.value.partition(".")[0] == "root").lower()}
    info = RuleInfo(name=rule.name, parameters=parameters)
    if rule.filter:
        info["filter"] = _show_filter(rule.filter)
    if rule.parent:
        info["parentRule"] = _show_rule(rule.parent)
    return info


def _show_filter(rule: RuleFilter) -> FilterInfo:
    info = FilterInfo(
        type="deny" if rule.deny else "allow",
        userList=list(rule.users),
        groupList=list(rule.groups),
        userExp=rule.user_pattern.pattern if rule.user_pattern else "",
        groupExp=rule.group_pattern.pattern if rule.group_pattern else "",
    )
    return sparse(FilterInfo, info)
