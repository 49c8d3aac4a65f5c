"""A trace: one row for each job, with its arrival, its pods' run time and what they ask for.

The file is checked whole before anything runs. If it is in order of arrival, it is then read again as the
clock advances, so its length costs no memory.
"""

import math
import os
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import TypeVar

from app.config.problems import shown, suggestion
from app.config.values import parse_boolean, parse_integer
from app.model.constraints import UNCONSTRAINED, Constraints, NodeRules, Requirement, Selector, Toleration
from app.model.gang import DEFAULT_TIMEOUT, MAX_MEMBERS, GangRef, GangSpec, TaskGroup
from app.model.names import YUNIKORN_SCHEDULER
from app.model.owners import JOB, OwnerFacts
from app.model.pod import GangMarks, PodFacts, Submission, User
from app.model.resources import PODS, Resources
from app.model.topology import TopologyRequest
from app.simulator.inputs import values
from app.simulator.inputs.files import InputError, blamed_on
from app.simulator.inputs.rows import MAX_COLUMNS, read_rows
from app.simulator.inputs.sheets import Row
from app.simulator.inputs.swf import SwfTarget
from app.simulator.scenario import DEFAULT_GRACE, MAX_PARALLELISM, Job

COLUMNS = (
    *("arrival", "duration", "name", "namespace", "queue", "app", "user", "groups", "priority", "grace"),
    *("pods", "parallelism", "gang", "gang_timeout", "run_time", "node_selector", "tolerations"),
    *("required_topology", "preferred_topology"),
)
_GROUP = "members"

Value = TypeVar("Value")


class Trace:
    def __init__(self, path: str, target: SwfTarget, serial: int = 0) -> None:
        """`serial` tells its Jobs from those of other traces."""
        self.path, self._target, self._serial = path, target, serial
        self.pods = 0
        self.warnings: list[str] = []
        self._resources: dict[str, str | None] = dict.fromkeys(COLUMNS)  # what each column is an amount of
        self._kept = None if os.path.isfile(path) else list(self._read())  # a pipe can be read only once
        first, last, in_order = math.inf, 0.0, True
        for job in self._read() if self._kept is None else self._kept:
            in_order &= job.arrival >= last
            first, last = min(first, job.arrival), max(last, job.arrival)
            self.pods += job.completions
        if not self.pods:
            raise InputError(f"{path}: the trace has no jobs")
        self._origin = first if values.is_date(first) else 0.0
        if last - self._origin > values.MAX_ARRIVAL:
            raise InputError(f"{path}: the arrivals span more than ten years")
        if not in_order:
            self._kept = sorted(self._kept or self._read(), key=lambda job: job.arrival)

    def __iter__(self) -> Iterator[Job]:
        for job in self._kept or self._read():
            yield job._replace(arrival=job.arrival - self._origin) if self._origin else job

    def _read(self) -> Iterator[Job]:
        dated = None
        for number, (line, row) in enumerate(read_rows(self.path, self._target, self._warn), 1):
            with blamed_on(f"{self.path}:{line}"):
                job = _job(row, number, self._serial, self._request(row, line))
                if dated not in (None, values.is_date(job.arrival)):
                    raise ValueError("arrival: dates are mixed with times after the start")
                dated = values.is_date(job.arrival)
            yield job

    def _warn(self, message: str) -> None:
        if message not in self.warnings:  # the file is read more than once
            self.warnings.append(message)

    def _request(self, row: Row, line: int) -> Resources:
        for column in [column for column in row if column not in self._resources]:
            if len(self._resources) >= MAX_COLUMNS:
                raise ValueError(f"the trace has more than {MAX_COLUMNS} columns")
            self._resources[column] = values.resource_name(column)
            if self._resources[column] is None:
                hint = suggestion(column, (*COLUMNS, "cpu", "memory", "gpu"))
                self.warnings.append(f"{self.path}:{line}: the column {shown(column)} is ignored{hint}")
        return _request(tuple((name, text) for key, text in row.items() if (name := self._resources[key])))


def _job(row: Row, number: int, serial: int, request: Resources) -> Job:
    for column in ("arrival", "duration"):
        if column not in row:
            raise ValueError(f"{column} is missing")
    pods = _field(row, "pods", lambda text: parse_integer(text, 1, 10**9), 1)
    parallelism = min(pods, _field(row, "parallelism", lambda text: parse_integer(text, 1), pods))
    if parallelism > MAX_PARALLELISM:
        raise ValueError(f"pods: more than {MAX_PARALLELISM:,} at once; set parallelism")
    constraints = _constraints(row.get("node_selector", ""), row.get("tolerations", ""))
    style, namespace = _field(row, "gang", _gang_style, ""), row.get("namespace", "default")
    if style not in ("", "no") and parallelism > MAX_MEMBERS:
        raise ValueError(f"gang: it has {parallelism:,} members, and the limit is {MAX_MEMBERS:,}")
    owner, marks = None, GangMarks()
    if parallelism > 1 and style != "no":
        uid = f"row-{serial}-{number}"
        owner = OwnerFacts(uid, namespace, JOB, uid, parallelism, parallelism)
        marks = GangMarks(ref=GangRef(JOB, uid, uid, asked=style == "job"))
    if style in ("soft", "hard", "wait"):
        timeout = _field(row, "gang_timeout", values.parse_seconds, 0.0) or DEFAULT_TIMEOUT
        group = TaskGroup(_GROUP, parallelism, request, constraints)
        marks = GangMarks(GangSpec((group,), timeout, hard=style == "hard", waits=style == "wait"), _GROUP)
    topology = TopologyRequest(row.get("required_topology", ""), row.get("preferred_topology", ""))
    if any(topology):
        marks = marks._replace(topology=topology)
    user = row.get("user", "nobody")
    groups = tuple(row.get("groups", "").replace(",", " ").split()) or (user,)
    # Names may repeat in a trace, and of two applications that arrive together the smaller id goes first.
    app_id = row.get("app") or f"job-{number:07}"
    template = PodFacts(
        uid="",
        namespace=namespace,
        name=row.get("name") or f"job-{number:07}",
        created=0.0,
        request=request,
        scheduler_name=YUNIKORN_SCHEDULER,
        constraints=constraints,
        submission=Submission(app_id, row.get("queue", ""), User(user, groups)),
        gang=marks,
        owner=owner.uid if owner else "",
        owner_kind=JOB if owner else "",
        run_time=_field(row, "run_time", values.parse_run_time, None) or None,
        priority=_field(row, "priority", lambda text: parse_integer(text, -(2**31), 2**31 - 1), 0),
    )
    return Job(
        template,
        arrival=_field(row, "arrival", values.parse_arrival, 0.0),
        duration=_field(row, "duration", values.parse_run_time, None),
        parallelism=parallelism,
        completions=pods,
        grace=_field(row, "grace", values.parse_seconds, DEFAULT_GRACE),
        owner=owner,
    )


def _field(row: Row, column: str, parse: Callable[[str], Value], default: Value) -> Value:
    try:
        return parse(row[column]) if column in row else default
    except ValueError as error:
        raise ValueError(f"{column}: {error}") from None


def _gang_style(text: str) -> str:
    word = text.lower()
    if word in ("job", "soft", "hard", "wait"):
        return word
    try:
        return "soft" if word == "yes" or (word != "no" and parse_boolean(word)) else "no"
    except ValueError:
        raise ValueError(f"{shown(text)} is not soft, hard, wait, job, true or false") from None


@lru_cache(maxsize=4096)
def _request(amounts: tuple[tuple[str, str], ...]) -> Resources:
    if not amounts:
        raise ValueError("the job asks for nothing: give cpu, memory, gpu or a resource by its full name")
    request = {PODS: 1}
    for name, text in amounts:
        if name in request:
            raise ValueError(f"two columns give {shown(name)}")
        try:
            request[name] = values.parse_amount(name, text)
        except ValueError as error:
            raise ValueError(f"{name[:80]}: {error}") from None
    return {name: amount for name, amount in sorted(request.items()) if amount}


@lru_cache(maxsize=4096)
def _constraints(node_selector: str, tolerations: str) -> Constraints:
    pairs = [item.partition("=") for item in node_selector.replace(",", " ").split()]
    if not all(key and equals for key, equals, _ in pairs):
        raise ValueError(f"node_selector: {shown(node_selector)} is not of the form key=value")
    selector = Selector(tuple(Requirement(key, "In", tuple(value.split("|"))) for key, _, value in pairs))
    tolerated = tuple(Toleration(key, "Exists") for key in tolerations.replace(",", " ").split())
    return Constraints(NodeRules(selector, None, tolerated)) if pairs or tolerated else UNCONSTRAINED
