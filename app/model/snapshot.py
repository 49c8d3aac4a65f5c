"""The format in which a running Usher hands its view of a cluster to the simulator.

It is JSON lines, so that both sides can stream it: a header, one object a line, and an end mark that shows
that nothing was cut off. Objects are the facts of this package by field name, with defaults left out.
Renaming one of those fields changes the format, and so needs a new VERSION.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any

import orjson
from msgspec import structs

from app.model import cluster, devices, owners, storage
from app.model.gang import GangSpec
from app.model.memory import Closing, RecentUse
from app.model.pod import PodFacts

VERSION = 1


@dataclass(frozen=True, slots=True)
class Header:
    version: int
    taken: float  # Unix seconds
    queues: str  # the queue document in force
    scheduler_names: tuple[str, ...]
    gangs_enabled: bool
    unique_app_ids: bool


@dataclass(frozen=True, slots=True)
class Bound:
    """When Usher saw a pod bound. Of two victims created in the same second, the later goes first."""

    uid: str
    at: float


@dataclass(frozen=True, slots=True)
class End:
    pods: int


Record = Header | cluster.ClusterFacts | PodFacts | Bound | RecentUse | Closing | End

KINDS: Mapping[str, type[Record]] = {
    "snapshot": Header,
    "node": cluster.NodeFacts,
    "namespace": cluster.NamespaceFacts,
    "priority_class": cluster.PriorityClassFacts,
    "daemon_set": cluster.DaemonSetFacts,
    "owner": owners.OwnerFacts,
    "pod_group": owners.PodGroupFacts,
    "budget": cluster.BudgetFacts,
    "service": cluster.ServiceFacts,
    "claim": storage.ClaimFacts,
    "volume": storage.VolumeFacts,
    "storage_class": storage.StorageClassFacts,
    "csi_node": storage.CsiNodeFacts,
    "csi_driver": storage.CsiDriverFacts,
    "storage_capacity": storage.CapacityFacts,
    "device_class": devices.DeviceClassFacts,
    "device_slice": devices.SliceFacts,
    "device_claim": devices.DeviceClaimFacts,
    "device_template": devices.DeviceTemplateFacts,
    "unreadable": cluster.UnreadableKind,
    "pod": PodFacts,
    "bound": Bound,
    "recent_use": RecentUse,
    "closing": Closing,
    "end": End,
}
_KIND_OF = {kind: name for name, kind in KINDS.items()}
_POD_DEFAULTS = {field.name: field.default for field in structs.fields(PodFacts)}


def encode(record: Record) -> bytes:
    shown = _shareable(record) if isinstance(record, PodFacts) else record
    options = orjson.OPT_APPEND_NEWLINE | orjson.OPT_PASSTHROUGH_DATACLASS
    return orjson.dumps({_KIND_OF[type(record)]: shown}, default=_plain, option=options)


def _shareable(pod: PodFacts) -> PodFacts:
    """Without what only placeholders copy (annotations, secrets' names) or only the live scheduler needs."""
    if isinstance(spec := pod.gang.spec, GangSpec):
        groups = tuple(replace(group, template={}) for group in spec.groups)
        pod = pod._replace(
            gang=pod.gang._replace(spec=GangSpec(groups, spec.timeout, spec.hard, waits=spec.waits))
        )
    return pod.as_written()._replace(
        version="", gated=False, shown=False, failed_attempt=None, woken=False, nominated_node=""
    )


def _plain(value: Any) -> object:
    if isinstance(value, PodFacts):
        return {name: v for name, default in _POD_DEFAULTS.items() if (v := getattr(value, name)) != default}
    if isinstance(value, tuple):
        named: Any = value
        defaults = named._field_defaults
        return {k: v for k, v in zip(named._fields, value, strict=True) if defaults.get(k, ...) != v}
    if is_dataclass(value):
        return {f.name: v for f in fields(value) if (v := getattr(value, f.name)) != f.default}
    return sorted(value) if isinstance(value, frozenset) else dict(value)
