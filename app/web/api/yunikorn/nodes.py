"""Nodes. What is in a queue is `allocated`, and the rest, DaemonSet pods included, is `occupied`."""

from typing import Required

from typing_extensions import TypedDict

from app.core.views import BUCKETS, ClusterView, PodView, Summary
from app.model.cluster import NodeFacts
from app.model.resources import Tally, total
from app.web.api.yunikorn.applications import AllocationInfo, show_allocation, tags
from app.web.observers.units import PARTITION, amounts, nanoseconds, percentages, resource_name, sparse


class ForeignInfo(TypedDict, total=False):
    allocationKey: Required[str]
    allocationTags: dict[str, str]
    allocationTime: int
    resource: dict[str, int]
    priority: str
    nodeId: str
    preemptable: bool


class NodeInfo(TypedDict, total=False):
    nodeID: Required[str]
    hostName: str
    attributes: dict[str, str]
    capacity: dict[str, int]
    allocated: dict[str, int]
    occupied: dict[str, int]
    available: dict[str, int]
    utilized: dict[str, int]
    allocations: list[AllocationInfo]
    foreignAllocations: list[ForeignInfo]
    schedulable: Required[bool]
    isReserved: Required[bool]
    reservations: list[str]


class BucketInfo(TypedDict, total=False):
    bucketName: Required[str]
    numOfNodes: int
    nodeNames: list[str]


class SpreadInfo(TypedDict):
    type: str
    utilization: list[BucketInfo]


class UtilizationInfo(TypedDict):
    clusterId: str
    partition: str
    utilizations: list[SpreadInfo]


def show_node(view: ClusterView, node: NodeFacts) -> NodeInfo:
    pods = view.pods_on(node.name)
    foreign = [pod for pod in pods if pod.app is None]
    occupied = total(pod.facts.request for pod in foreign)
    allocated = Tally(view.used_on(node.name))
    allocated.subtract(occupied)
    reservers = view.reserved_on(node.name)
    info = NodeInfo(
        nodeID=node.name,
        hostName=node.labels.get("kubernetes.io/hostname", ""),
        attributes=dict(node.labels),
        capacity=amounts(node.capacity),
        allocated=amounts(allocated),
        occupied=amounts(occupied),
        available=amounts(view.free_on(node.name)),
        utilized=percentages(allocated, node.capacity) if allocated else {},
        allocations=[show_allocation(pod) for pod in pods if pod.app and not pod.stand_in],
        foreignAllocations=[_show_foreign(pod) for pod in foreign],
        schedulable=not node.unschedulable,
        isReserved=bool(reservers),
        reservations=[pod.facts.uid for pod, _, _ in reservers if not pod.stand_in],
    )
    return sparse(NodeInfo, info)


def show_utilization(summary: Summary, cluster_id: str) -> UtilizationInfo:
    spreads = [
        SpreadInfo(
            type=resource_name(name), utilization=[_show_bucket(i, buckets[i]) for i in range(BUCKETS)]
        )
        for name, buckets in summary.node_usage.items()
    ]
    return UtilizationInfo(clusterId=cluster_id, partition=PARTITION, utilizations=spreads)


def _show_bucket(index: int, names: list[str]) -> BucketInfo:
    info = BucketInfo(bucketName=f"{index * 10}-{index * 10 + 10}%", numOfNodes=len(names), nodeNames=names)
    return sparse(BucketInfo, info)


def _show_foreign(pod: PodView) -> ForeignInfo:
    facts = pod.facts
    info = ForeignInfo(
        allocationKey=facts.uid,
        allocationTags=tags(pod) | {"foreign": "static" if facts.static else "default"},
        allocationTime=nanoseconds(facts.created),
        resource=amounts(facts.request),
        priority=str(facts.priority),
        nodeId=pod.node,
        preemptable=not facts.static,
    )
    return sparse(ForeignInfo, info)
