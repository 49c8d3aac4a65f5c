"""A snapshot of a running Usher as the start of a scenario."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Annotated, Any, NotRequired

import orjson
from msgspec import structs
from pydantic import AfterValidator, TypeAdapter, ValidationError, with_config
from typing_extensions import TypedDict

from app.config.loading import ConfigError, load_document
from app.config.problems import shown
from app.model.cluster import BudgetFacts, NodeFacts
from app.model.devices import DeviceClaimFacts, DeviceTemplateFacts
from app.model.gang import MAX_MEMBERS, GangSpec
from app.model.memory import Closing, RecentUse
from app.model.owners import OwnerFacts, PodGroupFacts
from app.model.pod import PodFacts
from app.model.quantity import MAX_AMOUNT
from app.model.resources import Resources
from app.model.snapshot import KINDS, VERSION, Bound, End, Header, Record
from app.simulator.inputs import values
from app.simulator.inputs.files import InputError, blamed_on, lines_of
from app.simulator.scenario import BudgetSpec, Job, Scenario

_NOT_A_SNAPSHOT = "this is not a snapshot from /usher/v1/snapshot"


def read_snapshot(path: str, duration: float | None) -> Scenario:
    """Usher does not know when pods end. Those in a queue run for `duration` more, and the rest for ever."""
    records = _records(path)
    header = next(records, None)
    if not isinstance(header, Header):
        raise InputError(f"{path}:1: {_NOT_A_SNAPSHOT}")
    try:
        configuration = load_document(header.queues)
    except ConfigError as error:
        raise InputError(f"{path}:1: its queue document is not valid: {error}") from None
    settings = replace(
        configuration.settings, gangs_enabled=header.gangs_enabled, unique_app_ids=header.unique_app_ids
    )
    scenario = Scenario(replace(configuration, settings=settings), header.taken, header.scheduler_names)
    present: dict[str, Job] = {}
    for record in records:
        if isinstance(record, End) and record.pods == len(present):
            scenario.present, scenario.pods = list(present.values()), len(present)
            return scenario
        if isinstance(record, PodFacts):
            present[record.uid] = _job(record, duration, header.scheduler_names)
        elif isinstance(record, Bound):
            scenario.bound_at[record.uid] = record.at
        elif isinstance(record, RecentUse):
            scenario.recent_uses.append(record)
        elif isinstance(record, Closing):
            scenario.closings.append(record)
        elif isinstance(record, BudgetFacts):
            scenario.budgets.append(BudgetSpec(record))
        elif not isinstance(record, Header | End):
            scenario.objects.append(record)
    raise InputError(f"{path}: the snapshot is incomplete: take it again")


def _job(pod: PodFacts, duration: float | None, scheduler_names: tuple[str, ...]) -> Job:
    labelled = pod.submission.app_id or pod.submission.queue or pod.scheduler_name == "yunikorn"
    managed = pod.receipt or (labelled and pod.scheduler_name in scheduler_names)
    return Job(
        pod._replace(running=bool(pod.node_name)),
        duration=duration if managed and not pod.daemon_set else None,
        replaced=not pod.static,
        replaced_early=not pod.daemon_set,
    )


def _records(path: str) -> Iterator[Record]:
    for number, line in enumerate(lines_of(path), 1):
        if line.strip():
            with blamed_on(f"{path}:{number}"):
                record = _decode(line)
            yield record


def _decode(line: str) -> Record:
    try:
        written = orjson.loads(line)
    except orjson.JSONDecodeError:
        raise ValueError(f"{_NOT_A_SNAPSHOT}, or it was cut short") from None
    kind, fields = written.popitem() if isinstance(written, dict) and len(written) == 1 else ("", None)
    if kind not in KINDS or not isinstance(fields, dict):
        raise ValueError(_NOT_A_SNAPSHOT)
    if kind == "snapshot" and (version := fields.get("version")) != VERSION:
        raise ValueError(f"the snapshot has version {shown(str(version))}, and this Usher reads {VERSION}")
    try:
        record: Record = _adapter(kind).validate_python(fields)
    except ValidationError as error:
        first = error.errors()[0]
        raise ValueError(f"{kind} {shown('.'.join(map(str, first['loc'])))}: {first['msg']}") from None
    if not _is_plausible(record):
        raise ValueError(f"the {kind} has an amount, a time or a state that no cluster has")
    return record


@cache
def _adapter(kind: str) -> TypeAdapter[Any]:
    if kind != "pod":
        return TypeAdapter(KINDS[kind])
    # Pydantic does not know a Struct, so it checks the fields as a dictionary.
    parts = {f.name: f.type if f.required else NotRequired[f.type] for f in structs.fields(PodFacts)}
    written = TypedDict("written", parts)  # type: ignore[misc]
    checked: Any = Annotated[with_config(extra="forbid")(written), AfterValidator(lambda d: PodFacts(**d))]
    return TypeAdapter(checked)


def _is_plausible(record: Record) -> bool:
    """What the decoders of Kubernetes objects ensure, and the core relies on."""
    if isinstance(record, Header):
        return values.is_date(record.taken)
    if isinstance(record, RecentUse):
        figures = (record.at, record.halflife, *record.mean.values())
        return record.halflife > 0 and all(0 <= figure < 1e60 for figure in figures)
    if isinstance(record, NodeFacts):
        return _are_amounts(record.capacity)
    if isinstance(record, OwnerFacts):
        counts = (record.size, record.width, *(min(role.pods, role.jobs) for role in record.roles))
        return min(counts) >= 0 and all(_are_amounts(r.later.request) for r in record.roles if r.later)
    if isinstance(record, PodGroupFacts):
        return min(record.roles.values(), default=1) > 0 and sum(record.roles.values()) <= max(record.size, 0)
    if isinstance(record, DeviceClaimFacts | DeviceTemplateFacts):
        requests = record.spec.requests
        return all(each.options and min(one.number for one in each.options) >= 0 for each in requests)
    if not isinstance(record, PodFacts):
        return True
    groups = record.gang.spec.groups if isinstance(record.gang.spec, GangSpec) else ()
    soft = record.constraints.preferences
    return (
        _are_amounts(record.request)
        and all(abs(weight) <= 100 for weight, _ in (*soft.nodes, *soft.pods))
        and all(_are_amounts(group.request) and 0 < group.min_member <= MAX_MEMBERS for group in groups)
        and all(0 <= time < 2**63 for time in (record.created, record.deleted_at or 0))
        and not (record.gang.ref and record.gang.ref.size < 0)
        and not (record.finished or record.devices)
        and (record.deleted_at is None or bool(record.node_name))
    )


def _are_amounts(amounts: Resources) -> bool:
    return all(0 < amount <= MAX_AMOUNT for amount in amounts.values())
