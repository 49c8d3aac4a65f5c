"""Standard Workload Format, version 2.2: a job on each line, as 18 numbers, with -1 for what is unknown.

A job there has a number of processors, and no pods. Up to one node's worth becomes one pod, and more a gang
of whole nodes.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from app.config.partition import QueueConfig
from app.config.problems import shown
from app.model.cluster import NodeFacts
from app.model.resources import CPU
from app.simulator.inputs import values
from app.simulator.inputs.files import InputError, blamed_on
from app.simulator.scenario import Scenario

FIELDS = 18
_NUMBER = re.compile(r"-?[0-9]{1,20}(\.[0-9]*)?([eE][+-]?[0-9]{1,2})?")
_PARTS = (2, 3, 4)  # statuses of one stretch of a job that was swapped out; another line has the whole job
_CANCELLED = 5


class SwfTarget(NamedTuple):
    """What the processors and the queue numbers of a log stand for in the simulated cluster."""

    resource: str
    per_node: int  # 0 if no node has a whole one
    leaves: Mapping[str, str]  # the path of each configured leaf, by its name


class _Record(NamedTuple):
    number: float
    submitted: float
    waited: float
    ran: float
    processors: float
    cpu_time: float
    memory: float
    requested_processors: float
    requested_time: float
    requested_memory: float
    status: float
    user: float
    group: float
    executable: float
    queue: float


def target_in(scenario: Scenario, processor: str | None) -> SwfTarget:
    """Unless named, a processor is a GPU if a node has one, else a core. The commonest node sets the size."""
    capacities = [facts.capacity for facts in scenario.objects if isinstance(facts, NodeFacts)]
    gpus = sorted({name for capacity in capacities for name in capacity if name.endswith("/gpu")})
    resource = values.resource_name(processor) if processor else (*gpus, CPU)[0]
    if resource is None:
        raise InputError(
            f"--processor: {shown(processor or '')} is not cpu, gpu or a resource by its full name"
        )
    unit = 1000 if resource == CPU else 1
    sizes = Counter(size for capacity in capacities if (size := capacity.get(resource, 0) // unit))
    per_node = max(sizes, key=lambda size: (sizes[size], size), default=0)
    return SwfTarget(resource, per_node, dict(_leaves(scenario.configuration.partition.root, "root")))


def is_record(text: str) -> bool:
    fields = text.split(maxsplit=FIELDS)[:FIELDS]
    return len(fields) == FIELDS and all(map(_NUMBER.fullmatch, fields))


def swf_rows(
    path: str, lines: Iterable[tuple[int, str]], target: SwfTarget, warn: Callable[[str], None]
) -> Iterator[tuple[int, dict[str, str]]]:
    """Each job as a row of a trace, with its line. Those that never ran are counted in a warning."""
    if not target.per_node:
        raise InputError(
            f"{path}: a processor is one {target.resource}, and no node has one: see --processor"
        )
    skipped = first = 0
    for line, text in lines:
        if not (fields := text.partition(";")[0].split()):
            continue
        with blamed_on(f"{path}:{line}"):
            record = _record(fields)
        if record.status in _PARTS:
            continue
        processors = int(record.processors if record.processors > 0 else record.requested_processors)
        if processors < 1 or record.ran < 0 or (record.status == _CANCELLED and not record.ran):
            skipped, first = skipped + 1, first or line
        else:
            yield line, _row(record, processors, target)
    if skipped:
        warn(f"{path}:{first}: jobs that never ran, or have no processors, are left out: {skipped:,}")


def _record(fields: list[str]) -> _Record:
    if len(fields) < FIELDS:
        raise ValueError(f"a job in Standard Workload Format has {FIELDS} fields, and this has {len(fields)}")
    for index, field in enumerate(fields[:FIELDS], 1):
        if not _NUMBER.fullmatch(field):
            raise ValueError(f"field {index}: {shown(field)} is not a number")
    return _Record(*map(float, fields[: len(_Record._fields)]))


def _row(record: _Record, processors: int, target: SwfTarget) -> dict[str, str]:
    row = {
        "name": f"job-{record.number:.0f}",
        "arrival": str(record.submitted),
        "duration": str(record.ran),
        target.resource: str(min(processors, target.per_node)),
    }
    if processors > target.per_node:
        nodes = -(-processors // target.per_node)
        row |= {"pods": str(nodes), "gang": "soft", "gang_timeout": str(values.MAX_SECONDS)}
    if 0 < record.requested_time <= values.MAX_SECONDS:  # logs write "no limit" as a huge number
        row["run_time"] = str(record.requested_time)
    if record.user >= 0:
        row["user"] = f"user-{record.user:.0f}"
    if record.group >= 0:
        row["groups"] = f"group-{record.group:.0f}"
    if len(target.leaves) == 1:
        (row["queue"],) = target.leaves.values()
    elif queue := target.leaves.get(f"queue-{record.queue:.0f}"):
        row["queue"] = queue
    return row


def _leaves(queue: QueueConfig, path: str) -> Iterator[tuple[str, str]]:
    for child in queue.children:
        if not (child.is_parent or child.children):
            yield child.name, f"{path}.{child.name}"
        yield from _leaves(child, f"{path}.{child.name}")
