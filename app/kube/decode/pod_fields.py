"""The fields of a pod that Usher reads. The rest, which is most of a pod, is skipped unparsed.

Any of them may be absent or null. A part that is `Any` is decoded once for all pods that share it.
"""

from typing import Annotated, Any, TypeVar

import msgspec

from app.kube.decode.fields import DecodeError, Json
from app.model.odd_json import leniently

_Int64 = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]


class _Fields(msgspec.Struct, frozen=True, gc=False, rename="camel"):
    pass


class Metadata(_Fields, frozen=True):
    uid: str | None = None
    namespace: str | None = None
    name: str | None = None
    resource_version: str | None = None
    creation_timestamp: str | None = None
    deletion_timestamp: str | None = None
    labels: dict[str, str] | None = None
    annotations: Any = None  # free text, so nothing in them is an error
    owner_references: Any = None


class Requirements(_Fields, frozen=True):
    requests: Any = None


class Container(_Fields, frozen=True):
    name: str | None = None
    resources: Requirements | None = None
    ports: list[Json] | None = None
    restart_policy: str | None = None


class Spec(_Fields, frozen=True):
    node_name: str | None = None
    scheduler_name: str | None = None
    containers: list[Container] | None = None
    init_containers: list[Container] | None = None
    resources: Requirements | None = None
    overhead: Any = None
    node_selector: Any = None
    tolerations: Any = None
    affinity: Any = None
    topology_spread_constraints: list[Json] | None = None
    volumes: list[Json] | None = None
    resource_claims: list[Json] | None = None
    scheduling_gates: list[Json] | None = None
    scheduling_group: Json | None = None
    workload_ref: Json | None = None
    image_pull_secrets: list[Json] | None = None
    priority: _Int64 | None = None
    priority_class_name: str | None = None
    preemption_policy: str | None = None
    active_deadline_seconds: _Int64 | None = None
    restart_policy: str | None = None


class Condition(_Fields, frozen=True):
    type: str | None = None
    status: str | None = None
    reason: str | None = None
    message: str | None = None
    last_transition_time: str | None = None


class ContainerState(_Fields, frozen=True):
    terminated: Json | None = None


class ContainerStatus(_Fields, frozen=True):
    name: str | None = None
    resources: Requirements | None = None
    allocated_resources: Any = None
    state: ContainerState | None = None


class PodStatus(_Fields, frozen=True):
    phase: str | None = None
    start_time: str | None = None
    nominated_node_name: str | None = None
    conditions: list[Condition] | None = None
    container_statuses: list[ContainerStatus] | None = None
    init_container_statuses: list[ContainerStatus] | None = None
    resize: str | None = None
    resources: Requirements | None = None
    allocated_resources: Any = None
    resource_claim_statuses: list[Json] | None = None


class PodFields(_Fields, frozen=True):
    metadata: Metadata | None = None
    spec: Spec | None = None
    status: PodStatus | None = None


NO_METADATA, NO_SPEC, NO_STATUS = Metadata(), Spec(), PodStatus()

F = TypeVar("F", bound=_Fields)
_DECODER = msgspec.json.Decoder(PodFields)


def read_fields(encoded: bytes | msgspec.Raw) -> PodFields:
    try:
        return leniently(_DECODER.decode, encoded)
    except msgspec.DecodeError as error:
        raise DecodeError(str(error)) from None


def fields_of(parsed: object, kind: type[F]) -> F:
    try:
        return msgspec.convert(parsed, kind)
    except msgspec.ValidationError as error:
        raise DecodeError(str(error)) from None
