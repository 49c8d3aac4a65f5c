"""The topology that a pod, a pod template or a task group asks for."""

from collections.abc import Mapping

from app.model import names
from app.model.topology import TopologyRequest

_OWN = (names.REQUIRED_TOPOLOGY, names.PREFERRED_TOPOLOGY)
_OF_GANG = (names.GANG_REQUIRED_TOPOLOGY, names.GANG_PREFERRED_TOPOLOGY)
_OF_KUEUE = ("kueue.x-k8s.io/podset-required-topology", "kueue.x-k8s.io/podset-preferred-topology")
_KEYS = frozenset(_OF_GANG + _OWN + _OF_KUEUE)
_LONGEST_LABEL = 320


def decode_topology(annotations: Mapping[str, str]) -> TopologyRequest | None:
    """What its gang was given comes first, then Usher's annotations for users, then Kueue's."""
    if annotations.keys().isdisjoint(_KEYS):
        return None
    for keys in (_OF_GANG, _OWN, _OF_KUEUE):
        required, preferred = (annotations.get(key, "").strip()[:_LONGEST_LABEL] for key in keys)
        if required or preferred:
            return TopologyRequest(required, preferred, needs_levels=keys is not _OWN)
    return None
