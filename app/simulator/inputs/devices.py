"""Devices that a node is given as a number, under the resource name of their class."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from app.model import devices as d
from app.model.cluster import ClusterFacts, NodeFacts
from app.simulator.inputs.files import InputError

MAX_DEVICES = 1024  # of a class on one node


def published(objects: Sequence[ClusterFacts]) -> list[ClusterFacts]:
    """The objects, with a slice for each such number, and its class unless that is given.

    The driver is named as the class. Where nothing has a class or a claim, the numbers stay plain resources.
    """
    if not any(isinstance(facts, d.DeviceObject) for facts in objects):
        return list(objects)
    given = {facts.name for facts in objects if isinstance(facts, d.DeviceClassFacts)}
    result = [
        each for facts in objects for each in (_split(facts) if isinstance(facts, NodeFacts) else [facts])
    ]
    drivers = dict.fromkeys(
        name for facts in objects if isinstance(facts, NodeFacts) for name in _numbers(facts)
    )
    classes = [
        d.DeviceClassFacts(name, (f"device.driver == {name!r}",)) for name in drivers if name not in given
    ]
    return [*classes, *result]


def _numbers(node: NodeFacts) -> dict[str, int]:
    named = (item for item in node.capacity.items() if item[0].endswith(d.QUOTA_SUFFIX))
    return {name.removesuffix(d.QUOTA_SUFFIX): number for name, number in named}


def _split(node: NodeFacts) -> Iterator[ClusterFacts]:
    for driver, number in _numbers(node).items():
        if number > MAX_DEVICES:
            raise InputError(f"node {node.name} has more than {MAX_DEVICES:,} devices of the class {driver}")
        devices = tuple(d.DeviceFacts(f"{driver}/{node.name}/{i}", node=node.name) for i in range(number))
        yield d.SliceFacts(f"{node.name}/{driver}", driver, node.name, devices=devices)
    own = {name: amount for name, amount in node.capacity.items() if not name.endswith(d.QUOTA_SUFFIX)}
    yield replace(node, capacity=own)
