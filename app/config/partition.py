"""A valid queues.yaml as the core reads it: names lower-cased, amounts parsed, inheritance applied."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from app.config.pattern import Pattern
from app.model.flavors import Flavor
from app.model.pod import User
from app.model.resources import CPU, MEMORY, Resources

WILDCARD = "*"
ROOT = "root"
RECOVERY_QUEUE = "root.@recovery@"  # for bound pods that no rule places
QUEUE_NAME = re.compile(r"[a-zA-Z0-9_:#/@-]{1,64}")
MAX_QUEUE_DEPTH = 32  # levels in a path, root included

QueueState = Literal["open", "paused", "closed"]


@dataclass(frozen=True, slots=True)
class Acl:
    everyone: bool = False
    users: frozenset[str] = frozenset()
    groups: frozenset[str] = frozenset()

    def admits(self, user: User) -> bool:
        return self.everyone or user.name in self.users or not self.groups.isdisjoint(user.groups)


@dataclass(frozen=True, slots=True)
class Properties:
    fair_applications: bool = False
    sorts_by_priority: bool = True
    priority_fence: bool = False
    priority_offset: int = 0
    preemption_policy: Literal["default", "fence", "disabled"] = "default"
    preemption_delay: float = 30.0
    preempts_within: bool = False  # its pods may evict its own of lower priority
    quota_preemption_delay: float = 0.0  # zero is off
    default_run_time: float = 0.0  # zero is unknown
    max_run_time: float = 0.0  # zero is no limit
    auto_gangs: bool = False
    halflife: float = 0.0  # of its children's and users' past usage; zero forgets at once
    weight: float = 1.0
    state: QueueState = "open"
    annotated_priorities: bool = False
    written: Mapping[str, str] = field(default_factory=dict)  # own and inherited text, unknown keys too


@dataclass(frozen=True, slots=True)
class Allowance:
    """What a queue sets for itself, and a child template for the dynamic leaves below it."""

    guaranteed: Resources = field(default_factory=dict)
    max: Resources = field(default_factory=dict)
    max_applications: int = 0  # zero is unlimited
    properties: Properties = Properties()


@dataclass(frozen=True, slots=True)
class Limit:
    max: Resources = field(default_factory=dict)
    max_applications: int = 0


@dataclass(frozen=True, slots=True)
class QueueConfig:
    name: str
    is_parent: bool = False
    allowance: Allowance = Allowance()
    template: Allowance | None = None  # its own, or else the closest ancestor's
    submit_acl: Acl = Acl()
    admin_acl: Acl = Acl()
    user_limits: Mapping[str, Limit] = field(default_factory=dict)  # by name or `*`
    group_limits: Mapping[str, Limit] = field(default_factory=dict)  # in the order written
    children: tuple["QueueConfig", ...] = ()


@dataclass(frozen=True, slots=True)
class RuleFilter:
    deny: bool = False
    users: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    user_pattern: Pattern | None = None
    group_pattern: Pattern | None = None


@dataclass(frozen=True, slots=True)
class PlacementRule:
    name: Literal["provided", "user", "fixed", "tag"]
    create: bool = False
    value: str = ""
    parent: "PlacementRule | None" = None
    filter: RuleFilter | None = None


@dataclass(frozen=True, slots=True)
class NodeSorting:
    binpacking: bool = False
    weights: Mapping[str, float] = field(default_factory=lambda: {CPU: 1.0, MEMORY: 1.0})
    weighs_devices: bool = False  # `binpacking` with no weights written


@dataclass(frozen=True, slots=True)
class Partition:
    root: QueueConfig
    rules: tuple[PlacementRule, ...] = (PlacementRule("provided"),)
    node_sorting: NodeSorting = NodeSorting()
    topology: tuple[str, ...] = ()  # node labels, widest first
    flavors: tuple[Flavor, ...] = ()
    preemption_enabled: bool = True
    quota_preemption_enabled: bool = False
    max_ungated: int = 0  # waiting pods that autoscalers see; zero is no limit
    ungate_for_autoscalers: bool = False  # show pods to them by ungating, not by a mark
    app_id_labels: tuple[tuple[str, ...], ...] = ()  # the first set that a pod has names its application
