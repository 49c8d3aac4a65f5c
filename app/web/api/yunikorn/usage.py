"""Usage by user and by group."""

from collections.abc import Iterable
from typing import Required

from typing_extensions import TypedDict

from app.core.views import OwnerUsage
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


def show_user(name: str, usage: OwnerUsage) -> UserInfo:
    return UserInfo(userName=name, groups=usage.groups, queues=_show(usage))


def show_group(name: str, usage: OwnerUsage) -> GroupInfo:
    return GroupInfo(groupName=name, applications=usage.applications, queues=_show(usage))


def _show(usage: OwnerUsage) -> UsageInfo:
    limit = usage.limit
    info = UsageInfo(
        queuePath=usage.path,
        resourceUsage=amounts(usage.used),
        runningApplications=usage.applications,
        maxResources=amounts(limit.max) if limit else {},
        maxApplications=limit.max_applications if limit else 0,
        children=lazily(_show, usage.children.values()),
    )
    return sparse(UsageInfo, info)
