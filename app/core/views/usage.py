"""Usage by user and by group. Accounts exist only where a limit is set, so this adds up applications."""

from typing import Literal

from app.core.base.jobs import Sliced
from app.core.books.state import State
from app.core.records.application import Application
from app.core.records.queues.queue import Queue
from app.core.records.queues.tree import charged_group, limit_of
from app.model.resources import Tally


class OwnerUsage:
    """One user's or group's, in a queue and below it."""

    def __init__(self, queue: Queue, kind: str, name: str) -> None:
        self.path = queue.path
        self.limit = limit_of(queue, kind, name)
        self.used = Tally()
        self.applications: list[str] = []
        self.children: dict[str, OwnerUsage] = {}  # by path
        self.groups: dict[str, str] = {}  # by application, at root only
        self._owner = (kind, name)

    def _charge(self, app: Application, leaf: Queue, group: str) -> None:
        if group:
            self.groups[app.id] = group
        usage = self
        for queue in reversed(leaf.lineage):
            usage = usage._child(queue) if queue.parent else usage
            usage._count(app)

    def _child(self, queue: Queue) -> "OwnerUsage":
        if queue.path not in self.children:
            self.children[queue.path] = OwnerUsage(queue, *self._owner)
        return self.children[queue.path]

    def _count(self, app: Application) -> None:
        self.used.add(app.used)
        self.applications.append(app.id)


def usage_by(state: State, kind: Literal["user", "group"]) -> Sliced[dict[str, OwnerUsage]]:
    """Each owner's usage at root, by name. Only applications that count as running are in it."""
    usages: dict[str, OwnerUsage] = {}
    for app in state.books.all_apps():
        yield
        if app.queue is None or not app.counted:
            continue
        group = charged_group(app.queue, app.submission.user)
        if name := app.submission.user.name if kind == "user" else group:
            if name not in usages:
                usages[name] = OwnerUsage(state.tree.root, kind, name)
            usages[name]._charge(app, app.queue, group)
    return usages
