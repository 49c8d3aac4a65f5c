"""What a placement does to a node's devices, for `binpacking` without `resourceweights`.

A device is any extended resource. A free one is stranded if the node has too little cpu or memory left for a
pod to use it. One formula serves a single node, in floats, and all nodes, in columns.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from app.core.nodes.resource_fit import ResourceFit
from app.model.resources import CPU, MEMORY, Resources

Figure = Any  # a float, or a column of them
Room = Callable[[str], tuple[Figure, Figure]]  # a resource's free amount and its capacity

MAX_KINDS = 16
MOST_PER_NODE = 64  # what a node has more of is shared out in slices, and no pod is in the way of those
LEAST_SHARE = 0.5  # of its even part of the node's cpu and memory, for a free device to be of use
STRANDING = 8  # how many devices left over are as bad as one stranded
_STEPS = 10**6


class DeviceKind(NamedTuple):
    name: str
    most: float  # on one node


class DeviceCosts(NamedTuple):
    request: Resources
    unwanted: list[str]  # the kinds that it does not ask for
    weighed: list[DeviceKind]

    def of(self, room: Room) -> list[Figure]:
        """The lower the better, and the first counts most: other devices, waste, and cpu left over.

        The last keeps the nodes with most cpu whole, for the pods that only they can take.
        """
        in_the_way = sum(room(name)[1] > 0 for name in self.unwanted)
        before = after = 1.0
        for name in (CPU, MEMORY):
            free, capacity = room(name)
            scale, lacks = np.maximum(capacity, 1), capacity == 0
            before = np.minimum(before, free / scale + lacks)
            after = np.minimum(after, (free - self.request.get(name, 0)) / scale + lacks)
        waste, has_devices = 0.0, False
        for name, most in self.weighed:
            free, capacity = room(name)
            left, served = free - self.request.get(name, 0), capacity / LEAST_SHARE
            stranded = np.maximum(left - served * after, 0) - np.maximum(free - served * before, 0)
            waste = waste + (left + STRANDING * np.maximum(stranded, 0)) / most
            has_devices = has_devices | (capacity > 0)
        return [in_the_way, np.rint(waste * _STEPS), room(CPU)[0] * has_devices]


class DevicePacking:
    def __init__(self, resources: ResourceFit) -> None:
        self._resources = resources
        self._kinds: list[DeviceKind] | None = None

    def nodes_changed(self) -> None:
        self._kinds = None

    def costs(self, request: Resources) -> DeviceCosts | None:
        """None if no node has a device."""
        resources = self._resources
        if self._kinds is None:
            names = sorted(filter(_is_device, resources.capacity))[:MAX_KINDS]
            self._kinds = [DeviceKind(name, float(resources.columns_of(name)[1].max())) for name in names]
        if not self._kinds:
            return None
        unwanted = [kind.name for kind in self._kinds if kind.name not in request]
        weighed = [kind for kind in self._kinds if kind.name in request or self._is_sought(kind)]
        return DeviceCosts(request, unwanted, weighed)

    def _is_sought(self, kind: DeviceKind) -> bool:
        return kind.most <= MOST_PER_NODE and bool(np.not_equal(*self._resources.columns_of(kind.name)).any())


def _is_device(name: str) -> bool:
    return "/" in name and not name.partition("/")[0].endswith("kubernetes.io")
