"""The queue tree: which queues exist, what each allows, and which accounts a user is charged to."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Literal

from app.config.partition import RECOVERY_QUEUE, WILDCARD, Allowance, Limit, QueueConfig
from app.config.properties import under
from app.core.base.journal import Kind
from app.core.records.queues.accounts import Account
from app.core.records.queues.meters import UsageMeter, UsageMeters
from app.core.records.queues.queue import Queue
from app.model.cluster import NamespaceFacts
from app.model.pod import User
from app.model.refusals import LimitOwner
from app.model.resources import Resources, tightest

MAX_DYNAMIC_QUEUES = 10_000


class QueueTree:
    def __init__(
        self,
        capacity: Resources,
        namespaces: Mapping[str, NamespaceFacts],
        note: Callable[[Kind, Queue, object], None],
        clock: Callable[[], float],
    ) -> None:
        self.root = Queue("root", None, QueueConfig("root", is_parent=True), capacity)
        self.queues = {"root": self.root}  # a parent always comes before its children
        self.dynamic_count = 0
        self.meters = UsageMeters(clock, self._meters_in_use)
        self._capacity = capacity
        self._namespaces = namespaces
        self._note = note

    def configure(self, root: QueueConfig) -> None:
        listed: set[Queue] = set()
        self._apply(self.root, root, listed)
        for queue in self.queues.values():
            if queue.parent and queue not in listed:
                if queue.dynamic:
                    queue.config = replace(queue.config, template=queue.parent.config.template)
                queue.draining = not queue.dynamic or queue.parent.draining or queue.parent.is_leaf
                self.refresh(queue)
        self.dynamic_count = sum(queue.dynamic for queue in self.queues.values())

    def ensure(self, path: str, *, is_parent: bool = False) -> Queue:
        """The queue at `path`, made as a dynamic one if it is missing."""
        if queue := self.queues.get(path):
            return queue
        above, _, name = path.rpartition(".")
        parent = self.ensure(above, is_parent=True)
        queue = self._add(parent, QueueConfig(name, is_parent, template=parent.config.template), dynamic=True)
        self.dynamic_count += 1
        self.refresh(queue)
        return queue

    def retire(self, queue: Queue) -> None:
        """Treat a dynamic queue as one that the configuration used to list."""
        queue.config = replace(queue.config, allowance=queue.allowance)
        queue.dynamic, queue.draining = False, True
        self.dynamic_count -= 1

    def preview(self, path: str, namespace: str) -> Queue:
        """The leaf at `path` or, if it is missing, one like it that is in no tree."""
        if queue := self.queues.get(path):
            return queue
        above = path
        while above not in self.queues:
            above = above.rpartition(".")[0]
        parent = self.queues[above]
        queue = Queue(path, parent, QueueConfig(path.rpartition(".")[2]), self._capacity)
        queue.dynamic = True
        queue.allow(_under_parent(queue, self._dynamic_allowance(parent.config.template, [namespace])))
        return queue

    def remove_if_unused(self, queue: Queue) -> None:
        unused = (queue.dynamic or queue.draining) and not queue.apps and not queue.children
        if unused and queue.parent and self.queues.get(queue.path) is queue:
            del self.queues[queue.path], queue.parent.children[queue.config.name]
            self.dynamic_count -= queue.dynamic
            self._note(Kind.QUEUE_REMOVED, queue, queue.dynamic)
            self.remove_if_unused(queue.parent)

    def refresh(self, queue: Queue) -> bool:
        """Work out what the queue allows now. Returns whether that changed."""
        before = queue.allowance
        after = queue.config.allowance
        if queue.dynamic and queue.is_leaf and queue.path != RECOVERY_QUEUE:
            after = self._dynamic_allowance(queue.config.template, queue.app_namespaces)
        if queue.dynamic or queue.draining:
            after = _under_parent(queue, after)
        halflife = queue.parent.allowance.properties.halflife if queue.parent else 0
        queue.meter = self.meters.of(queue.path, "", halflife) if halflife else None
        if queue.parent and after.properties.weight != 1:
            queue.parent.weighs_children = True
        if after == before:
            return False
        queue.allow(after)
        self._note(Kind.QUEUE_CHANGED, queue, (before, after))
        return True

    def accounts_for(self, leaf: Queue, user: User) -> tuple[Account, ...]:
        """The user's and the group's limits, then the queues from the leaf up."""
        group = charged_group(leaf, user)
        accounts = []
        for queue in leaf.lineage:
            if limit_of(queue, "user", user.name):
                accounts.append(_limit_account(queue, "user", user.name))
            if group and limit_of(queue, "group", group):
                accounts.append(_limit_account(queue, "group", group))
        return (*accounts, *leaf.lineage)

    def meters_for(self, leaf: Queue, user: User) -> tuple[UsageMeter, ...]:
        """The user's, in a fair leaf with a half-life, and then those of the queues that have one."""
        properties, meters = leaf.allowance.properties, [queue.meter for queue in leaf.lineage if queue.meter]
        if properties.halflife and properties.fair_applications:
            meters.insert(0, self.meters.of(leaf.path, user.name, properties.halflife))
        return tuple(meters)

    def _meters_in_use(self) -> set[UsageMeter]:
        queues = self.queues.values()
        of_apps = {meter for queue in queues for app in queue.apps for meter in app.meters}
        return of_apps | {queue.meter for queue in queues if queue.meter}

    def _apply(self, queue: Queue, config: QueueConfig, listed: set[Queue]) -> None:
        listed.add(queue)
        queue.config = config
        queue.dynamic = queue.draining = queue.weighs_children = False
        self.refresh(queue)
        for owner, account in queue.limit_accounts.items():
            _set_limit(account, limit_of(queue, owner.kind, owner.name))
        for child in config.children:
            self._apply(
                queue.children.get(child.name) or self._add(queue, child, dynamic=False), child, listed
            )

    def _add(self, parent: Queue, config: QueueConfig, *, dynamic: bool) -> Queue:
        queue = Queue(f"{parent.path}.{config.name}", parent, config, self._capacity)
        queue.dynamic = dynamic
        self.queues[queue.path] = parent.children[config.name] = queue
        self._note(Kind.QUEUE_ADDED, queue, dynamic)
        return queue

    def _dynamic_allowance(self, template: Allowance | None, names: Iterable[str]) -> Allowance:
        template = template or Allowance()
        namespaces = [self._namespaces[name] for name in names if name in self._namespaces]
        application_limits = [n.max_applications for n in namespaces if n.max_applications]
        return replace(
            template,
            max=tightest(n.quota for n in namespaces) or template.max,
            guaranteed=tightest(n.guaranteed for n in namespaces) or template.guaranteed,
            max_applications=min(application_limits, default=template.max_applications),
        )


def _under_parent(queue: Queue, allowance: Allowance) -> Allowance:
    """A removed queue follows its parent too, or one that was paused could never be opened."""
    own = allowance.properties
    properties = under(queue.lineage[1].allowance.properties, own, is_template=queue.dynamic)
    return allowance if properties is own else replace(allowance, properties=properties)


def charged_group(leaf: Queue, user: User) -> str:
    """The one group whose limits apply, or nothing. The wildcard is always listed last."""
    for queue in leaf.lineage:
        for group in queue.config.group_limits:
            if group == WILDCARD or group in user.groups:
                return group
    return ""


def limit_of(queue: Queue, kind: str, name: str) -> Limit | None:
    if kind == "group":
        return queue.config.group_limits.get(name)
    return queue.config.user_limits.get(name) or queue.config.user_limits.get(WILDCARD)


def _limit_account(queue: Queue, kind: Literal["user", "group"], name: str) -> Account:
    owner = LimitOwner(queue.path, kind, name)
    account = queue.limit_accounts.get(owner)
    if account is None:
        account = queue.limit_accounts[owner] = Account(owner)
        _set_limit(account, limit_of(queue, kind, name))
    return account


def _set_limit(account: Account, limit: Limit | None) -> None:
    limit = limit or Limit()
    account.max, account.max_applications = limit.max, limit.max_applications
