"""Nodes, from manifests or from the short form `20:cpu=32,memory=128Gi,gpu=4,label:pool=gpu,taint:gpu`."""

import re

from app.config.problems import shown
from app.config.values import parse_integer
from app.kube.decode import decode_node
from app.kube.decode.fields import Json, child, text
from app.model.cluster import NodeFacts
from app.model.constraints import Taint
from app.model.resources import PODS
from app.model.topology import short_name
from app.simulator.inputs import values

MAX_NODES = 100_000
DEFAULT_PODS = 110
SHORT_FORM = re.compile(r"([0-9]+):(.*)", re.DOTALL)

_HOSTNAME = "kubernetes.io/hostname"


def from_short_form(number: str, description: str, first: int) -> list[NodeFacts]:
    """`first` numbers the first of them. Raises ValueError."""
    capacity, labels, taints = {PODS: DEFAULT_PODS}, {"kubernetes.io/os": "linux"}, []
    sizes: dict[str, int] = {}  # of domains, by label
    for item in description.split(","):
        key, _, value = (part.strip() for part in item.partition("="))
        if key.startswith("label:"):
            labels[key.removeprefix("label:")] = value
        elif key.startswith("domain:"):
            try:
                sizes[key.removeprefix("domain:")] = parse_integer(value, 1, MAX_NODES)
            except ValueError as error:
                raise ValueError(f"{shown(key)} takes the number of nodes in each domain: {error}") from None
        elif key.startswith("taint:"):
            taints.append(Taint(key.removeprefix("taint:"), value))
        elif name := PODS if key == PODS else values.resource_name(key):
            capacity[name] = values.parse_amount(name, value)
        else:
            raise ValueError(
                f"{shown(key)} is not cpu, memory, gpu, pods, a/resource, label:KEY, domain:KEY or taint:KEY"
            )
    capacity = {name: amount for name, amount in capacity.items() if amount}

    def node(index: int) -> NodeFacts:
        name = f"simulated-{first + index:05}"
        domains = {key: f"{short_name(key)}-{first + index - index % size}" for key, size in sizes.items()}
        return NodeFacts(name, capacity, {**labels, **domains, _HOSTNAME: name}, tuple(taints))

    return [node(index) for index in range(parse_integer(number, 1, MAX_NODES))]


def from_manifest(node: Json) -> NodeFacts:
    """Fills in what a kubelet would, where a manifest that was written by hand leaves it out."""
    metadata, status = child(node, "metadata"), child(node, "status")
    room = child(status, "allocatable") or child(status, "capacity")
    if not room:
        raise ValueError("it has neither status.allocatable nor status.capacity")
    labels = {_HOSTNAME: text(metadata, "name"), **child(metadata, "labels")}
    status = {"allocatable": {PODS: DEFAULT_PODS, **room}}
    return decode_node(node | {"metadata": metadata | {"labels": labels}, "status": status})
