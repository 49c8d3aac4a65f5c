"""The cluster as its watch events tell it. Nothing here comes from Usher's code, not even a name.

It understands only what the churn makes: whole CPUs, queues named by label, and one container a pod.
"""

import json
from dataclasses import dataclass, field, replace

QUEUE = "yunikorn.apache.org/queue"
APPLICATION = "yunikorn.apache.org/app-id"
TASK_GROUPS = "yunikorn.apache.org/task-groups"
PLACEHOLDER = "internal.yunikorn.apache.org/placeholder"
GANG_OUTCOME = "kube-usher/gang-outcome"
QUEUES_MAP = "yunikorn-configs"

# What the run itself writes, so that it takes its place among the events.
ENDED_BY_OWNER = "chaos/ended-by-owner"  # on a pod, before the churn deletes it
WHOLE_GANG = "chaos/whole-gang"  # the size of a gang that is not of task groups
IN_FORCE = "chaos/in-force"  # on the queues' ConfigMap, once every Usher has loaded it
FAULTS_MAP = "chaos-faults"  # rewritten as each fault begins


@dataclass(frozen=True)
class Pod:
    name: str
    namespace: str
    queue: str
    app: str
    cpu: int
    node: str
    leaving: bool
    ended_by_owner: bool
    placeholder: bool
    gang_cpu: int  # of the whole gang that it declares
    whole: bool  # its gang is evicted whole
    gave_up: bool  # its gang is Soft, and timed out

    def is_under(self, queue):
        return f"{self.queue}.".startswith(f"{queue}.")

    @property
    def waiting(self):
        return not (self.node or self.leaving or self.placeholder)


@dataclass(frozen=True)
class World:
    pods: dict = field(default_factory=dict)  # by UID; those that have not finished
    nodes: dict = field(default_factory=dict)  # name -> CPUs, of those that take new pods
    configurations: tuple = ()  # each {path: (max, guaranteed)}; several while a reload is on its way
    faults: tuple = ()  # every one begun so far

    def after(self, change, item):
        metadata = item["metadata"]
        gone = change == "DELETED"
        if item["kind"] == "Pod":
            over = gone or item.get("status", {}).get("phase") in ("Succeeded", "Failed")
            return replace(self, pods=_with(self.pods, metadata["uid"], None if over else read_pod(item)))
        if item["kind"] == "Node":
            closed = gone or item["spec"].get("unschedulable")
            cpu = None if closed else int(item["status"]["allocatable"]["cpu"])
            return replace(self, nodes=_with(self.nodes, metadata["name"], cpu))
        if metadata["name"] == QUEUES_MAP:
            [root] = json.loads(item["data"]["queues.yaml"])["partitions"][0]["queues"]
            earlier = () if IN_FORCE in metadata.get("annotations", {}) else self.configurations
            return replace(self, configurations=(*earlier, dict(_read_queues(root, ""))))
        if metadata["name"] == FAULTS_MAP:
            return replace(self, faults=(*self.faults, item["data"]["fault"]))
        return self

    def cpu(self, chosen):
        return sum(pod.cpu for pod in self.pods.values() if chosen(pod))

    def used(self, queue):
        return self.cpu(lambda pod: pod.node and pod.is_under(queue))

    def limit(self, queue, choose):
        """The `max` or `min` of a queue's maximum in the configurations that Usher may be going by."""
        unlimited = (float("inf"), 0)
        return choose(queues.get(queue, unlimited)[0] for queues in self.configurations)

    def guarantee(self, queue):
        return self.configurations[-1].get(queue, (0, 0))[1]

    def headroom(self, leaf, choose):
        return min(self.limit(queue, choose) - self.used(queue) for queue in lineage(leaf))

    def free(self, counted=lambda pod: True):
        return [
            max(0, cpu - self.cpu(lambda pod, node=node: pod.node == node and counted(pod)))
            for node, cpu in self.nodes.items()
        ]

    def asks(self):
        """Each waiting pod with the CPUs that it needs. A gang that has not started is one ask."""
        for app in {pod.app for pod in self.pods.values() if pod.waiting}:
            members = [pod for pod in self.pods.values() if pod.app == app]
            waiting = [pod for pod in members if pod.waiting]
            started = any(pod.node and not pod.placeholder for pod in members)
            if waiting[0].whole and not started and len(waiting) < waiting[0].gang_cpu:
                continue  # it lacks members
            if waiting[0].gang_cpu and not started:
                placed = sum(pod.cpu for pod in members if pod.node and not pod.leaving)
                yield waiting[0], max(waiting[0].gang_cpu - placed, 0)
            else:
                yield from ((pod, pod.cpu) for pod in waiting)


def lineage(queue):
    parts = queue.split(".")
    return [".".join(parts[:depth]) for depth in range(len(parts), 0, -1)]


def read_pod(item):
    metadata = item["metadata"]
    labels, annotations = metadata["labels"], metadata.get("annotations", {})
    groups = json.loads(annotations.get(TASK_GROUPS, "[]"))
    whole = int(annotations.get(WHOLE_GANG, 0))
    return Pod(
        name=metadata["name"],
        namespace=metadata["namespace"],
        queue=labels[QUEUE],
        app=labels[APPLICATION],
        cpu=int(item["spec"]["containers"][0]["resources"]["requests"]["cpu"]),
        node=item["spec"].get("nodeName", ""),
        leaving="deletionTimestamp" in metadata,
        ended_by_owner=ENDED_BY_OWNER in annotations,
        placeholder=PLACEHOLDER in annotations,
        gang_cpu=sum(group["minMember"] * int(group["minResource"]["cpu"]) for group in groups) + whole,
        whole=bool(whole),
        gave_up=annotations.get(GANG_OUTCOME) == "dissolved",
    )


def _read_queues(queue, parent):
    path, resources = parent + queue["name"], queue.get("resources", {})
    cpus = {key: int(amounts["vcore"].removesuffix("m")) / 1000 for key, amounts in resources.items()}
    yield path, (cpus.get("max", float("inf")), cpus.get("guaranteed", 0))
    for child in queue.get("queues", ()):
        yield from _read_queues(child, f"{path}.")


def _with(mapping, key, value):
    changed = mapping | {key: value}
    if value is None:
        del changed[key]
    return changed
