"""Which leaf queue an application goes to.

Rules are tried in order. One that finds no usable queue passes to the next, but one that names an
impossible queue ends the search, so that a mistake does not land in a catch-all. Nothing is created here.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from app.config.partition import (
    MAX_QUEUE_DEPTH,
    QUEUE_NAME,
    RECOVERY_QUEUE,
    ROOT,
    PlacementRule,
    RuleFilter,
)
from app.config.problems import shown
from app.model.pod import User

FALLBACK_QUEUE = "root.default"


class PlacementQueue(Protocol):
    @property
    def is_leaf(self) -> bool: ...

    @property
    def draining(self) -> bool: ...

    def admits(self, user: User) -> bool:
        """By a submit or admin ACL, its own or an ancestor's."""


def place(
    rules: Sequence[PlacementRule],
    queues: Mapping[str, PlacementQueue],
    *,
    requested: str,
    user: User,
    tags: Mapping[str, str],
) -> str | tuple[str, ...]:
    """The full path of the leaf, which the caller may have to create, or else what each rule found."""
    search = _Search(queues, requested, user, tags)
    causes = []
    for rule in rules or [PlacementRule("provided")]:
        path = search.follow(rule)
        outcome = search.enter(path) if isinstance(path, str) else path
        if isinstance(outcome, str):
            return outcome
        causes.append(f"rule {rule.name}: {outcome.cause}")
        if outcome.is_final:
            return tuple(causes)
    if FALLBACK_QUEUE in queues:
        outcome = search.enter(FALLBACK_QUEUE)
        if isinstance(outcome, str):
            return outcome
        causes.append(f"fallback: {outcome.cause}")
    return tuple(causes)


class _Miss(NamedTuple):
    cause: str
    is_final: bool = False


@dataclass(frozen=True, slots=True)
class _Search:
    queues: Mapping[str, PlacementQueue]
    requested: str
    user: User
    tags: Mapping[str, str]

    def follow(self, rule: PlacementRule, *, as_parent: bool = False) -> str | _Miss:
        """The path that the rule yields."""
        if rule.filter and not _passes(rule.filter, self.user):
            return _Miss("its filter leaves this user out")
        name = self._name(rule)
        if isinstance(name, _Miss):
            return name
        is_full_path = rule.name != "user" and (
            name.startswith(f"{ROOT}.") or (name == ROOT and (as_parent or rule.name == "fixed"))
        )
        has_levels = is_full_path or rule.name == "fixed"
        levels = name.split(".", MAX_QUEUE_DEPTH) if has_levels else [name.replace(".", "_dot_")]
        if not all(map(QUEUE_NAME.fullmatch, levels[:MAX_QUEUE_DEPTH])):
            return _Miss(f"{shown(name)} is not a valid queue name", is_final=True)

        path = ".".join(levels).lower()
        if not is_full_path:
            parent = self._parent(rule)
            if isinstance(parent, _Miss):
                return parent
            path = f"{parent}.{path}"
        if path.count(".") >= MAX_QUEUE_DEPTH:
            return _Miss(f"{shown(path)} is more than {MAX_QUEUE_DEPTH} levels deep", is_final=True)
        if f"{path}.".startswith(f"{RECOVERY_QUEUE}."):
            return _Miss(f"{RECOVERY_QUEUE} is reserved")
        if not rule.create and path not in self.queues:
            return _Miss(f"{path} does not exist")
        return path

    def enter(self, path: str) -> str | _Miss:
        """The path again, if this user's application may run there."""
        closest = path
        while closest not in self.queues and closest != ROOT:
            closest = closest.rpartition(".")[0]
        queue = self.queues[closest]
        if closest == path and not queue.is_leaf:
            return _Miss(f"{path} is a parent queue")
        if closest == path and queue.draining:
            return _Miss(f"{path} is draining")
        if not queue.admits(self.user):
            return _Miss(f"no ACL lets this user submit to {path}")
        if closest != path and (queue.is_leaf or queue.draining):
            state = "a leaf" if queue.is_leaf else "draining"
            return _Miss(f"{path} cannot be created, because {closest} is {state}", is_final=True)
        return path

    def _name(self, rule: PlacementRule) -> str | _Miss:
        match rule.name:
            case "provided":
                return self.requested or _Miss("the pod names no queue")
            case "user":
                return self.user.name
            case "fixed":
                return rule.value.lower()
            case "tag":
                return self.tags.get(rule.value.lower()) or _Miss(f"the tag {shown(rule.value)} is not set")

    def _parent(self, rule: PlacementRule) -> str | _Miss:
        if rule.parent is None:
            return ROOT
        path = self.follow(rule.parent, as_parent=True)
        if isinstance(path, str) and path in self.queues and self.queues[path].is_leaf:
            return _Miss(f"its parent rule gives {path}, which is a leaf", is_final=True)
        return path


def _passes(rule_filter: RuleFilter, user: User) -> bool:
    user_pattern, group_pattern = rule_filter.user_pattern, rule_filter.group_pattern
    if not (rule_filter.users or rule_filter.groups or user_pattern or group_pattern):
        return not rule_filter.deny
    matches = (
        user.name in rule_filter.users
        or any(group in rule_filter.groups for group in user.groups)
        or (user_pattern is not None and user_pattern.search(user.name) is not None)
        or (group_pattern is not None and any(map(group_pattern.search, user.groups)))
    )
    return matches != rule_filter.deny
