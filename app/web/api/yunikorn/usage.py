"""Usage by user and by group. The core counts only where a limit is set, so this adds up applications."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Literal, Required

from typing_extensions import TypedDict

from app.config.partition import WILDCARD
from app.core.books.state import State
from app.core.records.queue import Queue
from app.core.records.tree import charged_group
from app.model.resources import Tally
from app.web.http.pacing import Job
from app.web.http.replies import lazily
from app.web.observers.units import amounts, sparse


class UsageInfo(TypedDict, total=False):
    queuePath: Required[str]
    resourceUsage: dict[str, int]
    runningApplications: list[str]
    maxResources: dict[str, int]
    maxApplications: int
    children: Iterable["UsageInfo"]


class UserInfo(TypedDict):
    userName: str
    groups: dict[str, str]
    queues: UsageInfo


class GroupInfo(TypedDict):
    groupName: str
    applications: list[str]
    queues: UsageInfo


@dataclass(slots=True)
class Usage:
    """One user's or group's, in a queue and below it."""

    queue: Queue
    used: Tally = field(default_factory=Tally)
    applications: list[str] = field(default_factory=list)
    children: dict[Queue, "Usage"] = field(default_factory=dict)
    groups: dict[str, str] = field(default_factory=dict)  # by application, at root only


def add_up(state: State, kind: Literal["user", "group"]) -> Job[dict[str, Usage]]:
    usages: dict[str, Usage] = {}
    for app in state.books.all_apps():
        yield
        if app.queue is None or not app.counted:
            continue
        group = charged_group(app.queue, app.submission.user)
        if name := app.submission.user.name if kind == "user" else group:
            usage = usages.get(name) or usages.setdefault(name, Usage(state.tree.root))
            if group:
                usage.groups[app.id] = group
            for queue in reversed(app.queue.lineage):
                if queue.parent:
                    usage = usage.children.get(queue) or usage.children.setdefault(queue, Usage(queue))
                usage.used.add(app.used)
                usage.applications.append(app.id)
    return usages


def show_user(name: str, usage: Usage) -> UserInfo:
    return UserInfo(userName=name, groups=usage.groups, queues=_show("user", name, usage))


def show_group(name: str, usage: Usage) -> GroupInfo:
    return GroupInfo(groupName=name, applications=usage.applications, queues=_show("group", name, usage))


def _show(kind: str, name: str, usage: Usage) -> UsageInfo:
    users, groups = usage.queue.config.user_limits, usage.queue.config.group_limits
    limit = (users.get(name) or users.get(WILDCARD)) if kind == "user" else groups.get(name)
    info = UsageInfo(
        queuePath=usage.queue.path,
        resourceUsage=amounts(usage.used),
        runningApplications=usage.applications,
        maxResources=amounts(limit.max) if limit else {},
        maxApplications=limit.max_applications if limit else 0,
        children=lazily(partial(_show, kind, name), usage.children.values()),
    )
    return sparse(UsageInfo, info)
