"""The cluster as its watch events tell it: what is used, what is free and what would fit."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from tests.chaos.facts import DEVICES, Pod, read_amounts, read_configuration, read_pod

QUEUES_MAP = "yunikorn-configs"

# What the run itself writes, so that it takes its place among the events.
IN_FORCE = "chaos/in-force"  # on the queues' ConfigMap, once every Usher has loaded it
FAULTS_MAP = "chaos-faults"  # rewritten as each fault or scene begins
FIRST_MAP = "chaos-first-in-line"  # names an application that has had the time to reserve, and has no rival


class Node(NamedTuple):
    capacity: Counter
    labels: dict
    is_open: bool  # neither cordoned nor removed


class Ask(NamedTuple):
    """Like pods that need room all at once."""

    pod: Pod
    count: int


@dataclass(frozen=True)
class World:
    pods: dict = field(default_factory=dict)  # by UID; those that have not finished
    nodes: dict = field(default_factory=dict)
    devices: dict = field(default_factory=dict)  # node -> how many it has
    configurations: tuple = ()  # several while a reload is on its way
    faults: tuple = ()  # every one begun so far
    first_in_line: str = ""

    def after(self, change, item):
        metadata, spec = item["metadata"], item.get("spec")
        gone = change == "DELETED"
        if item["kind"] == "Pod":
            pods = self.pods | {metadata["uid"]: self._with_user(read_pod(item))}
            if gone or item.get("status", {}).get("phase") in ("Succeeded", "Failed"):
                del pods[metadata["uid"]]
            return replace(self, pods=pods)
        if item["kind"] == "Node":
            capacity = read_amounts(item["status"]["allocatable"])
            node = Node(capacity, metadata["labels"], not (gone or spec.get("unschedulable")))
            return replace(self, nodes=self.nodes | {metadata["name"]: node})
        if item["kind"] == "ResourceSlice":
            return replace(self, devices=self.devices | {spec["nodeName"]: len(spec["devices"])})
        if metadata["name"] == QUEUES_MAP:
            earlier = () if IN_FORCE in metadata.get("annotations", {}) else self.configurations
            return replace(self, configurations=(*earlier, read_configuration(item["data"]["queues.yaml"])))
        if metadata["name"] == FAULTS_MAP:
            return replace(self, faults=(*self.faults, item["data"]["fault"]))
        if metadata["name"] == FIRST_MAP:
            return replace(self, first_in_line=item["data"]["application"])
        return self

    def only(self, chosen):
        return replace(self, pods={uid: pod for uid, pod in self.pods.items() if chosen(pod)})

    @cached_property
    def bound(self):
        return [pod for pod in self.pods.values() if pod.node]

    @cached_property
    def asks(self):
        """A gang that has not started is one ask."""
        asks = []
        for app in dict.fromkeys(pod.app for pod in self.pods.values() if pod.waiting):
            members = [pod for pod in self.pods.values() if pod.app == app]
            waiting = [pod for pod in members if pod.waiting]
            size = waiting[0].gang_size
            if not size or any(pod.node and not pod.placeholder for pod in members):
                asks += [Ask(pod, 1) for pod in waiting]
            elif not waiting[0].whole or len(waiting) >= size:  # else it lacks members
                placed = sum(bool(pod.node) and not pod.leaving for pod in members)
                asks.append(Ask(waiting[0], max(size - placed, 0)))
        return asks

    # Room

    @cached_property
    def capacity(self):
        """Of each node that takes new pods."""
        return {
            name: node.capacity + Counter({DEVICES: self.devices.get(name, 0)})
            for name, node in self.nodes.items()
            if node.is_open
        }

    @cached_property
    def free(self):
        return {
            node: capacity - total(pod.request for pod in self.bound if pod.node == node)
            for node, capacity in self.capacity.items()
        }

    def nodes_for(self, pod):
        """Those that could take it if they were empty."""
        selected = [node for node in self.capacity if self._matches(node, pod.selector)]
        return [node for node in selected if pod.request <= self.capacity[node]]

    # Quota

    @property
    def flavors(self):
        return self.configurations[-1].flavors

    def charge(self, amounts, node):
        """The amounts, also under the names of the node's flavors."""
        flavors = [flavor for flavor in self.flavors if self._matches(node, flavor["nodeselector"])]
        return amounts + Counter({flavor["name"]: amounts[flavor["resource"]] for flavor in flavors})

    @cached_property
    def used(self):
        used = defaultdict(Counter)
        for pod in self.bound:
            charge = self.charge(pod.request, pod.node)
            for account in pod.accounts:
                used[account].update(charge)
        return used

    def limit(self, account, resource, choose):
        """The `max` or `min` of a limit in the configurations that Usher may be going by."""
        return choose(each.limit(account, resource) for each in self.configurations)

    def headroom(self, account, resource, choose):
        return self.limit(account, resource, choose) - self.used[account][resource]

    def has_queue(self, pod):
        return pod.queue in self.configurations[-1].guarantees

    def guarantee(self, queue):
        return self.configurations[-1].guarantees.get(queue, {})

    def options(self, ask):
        """For each flavor that it could have: its whole charge, and the nodes."""
        nodes = defaultdict(list)
        for node in self.nodes_for(ask.pod):
            nodes[frozenset(self.charge(times(ask.count, ask.pod.request), node).items())].append(node)
        return [(Counter(dict(charge)), each) for charge, each in nodes.items()]

    def lacking(self, pod, charge, kept=None):
        """The pod's accounts that cannot take this charge, beside what is kept in them."""
        kept = kept or defaultdict(Counter)
        return [
            account
            for account in pod.accounts
            if any(charge[name] + kept[account][name] > self.headroom(account, name, min) for name in charge)
        ]

    def fits(self, ask, free=None, kept=None):
        free = free or self.free
        return any(
            sum(copies(ask.pod.request, free[node]) for node in nodes) >= ask.count
            and not self.lacking(ask.pod, charge, kept)
            for charge, nodes in self.options(ask)
        )

    def _with_user(self, pod):
        """A placeholder names no user, and has its application's."""
        users = (other.user for other in self.pods.values() if other.app == pod.app)
        return replace(pod, user=next(users, pod.user)) if pod.placeholder else pod

    def _matches(self, node, selector):
        return selector.items() <= self.nodes[node].labels.items()


def total(amounts):
    return sum(amounts, Counter())


def times(count, amounts):
    return total([amounts] * count)


def copies(request, room):
    return min(room[name] // amount for name, amount in request.items())
