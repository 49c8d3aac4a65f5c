"""Where a pod may run. Everything here is hashable, so pods of one shape share results."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple


class Requirement(NamedTuple):
    key: str
    operator: str  # In, NotIn, Exists, DoesNotExist; for nodes also Gt and Lt
    values: tuple[str, ...] | frozenset[str] = ()  # many are a set, which is searched and hashed at once

    def matches(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.key)
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
            case "Gt" | "Lt" if value is not None and len(self.values) == 1:
                try:
                    difference = int(value) - int(min(self.values))
                except ValueError:
                    return False
                return difference > 0 if self.operator == "Gt" else difference < 0
        return False


class Selector(NamedTuple):
    """A label selector. With no requirements it matches everything; `None` stands for matching nothing."""

    requirements: tuple[Requirement, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        return all(requirement.matches(labels) for requirement in self.requirements)


class NodeTerm(NamedTuple):
    labels: tuple[Requirement, ...] = ()
    fields: tuple[Requirement, ...] = ()


class Taint(NamedTuple):
    key: str
    value: str = ""
    effect: str = "NoSchedule"


class Toleration(NamedTuple):
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""


class HostPort(NamedTuple):
    port: int
    protocol: str = "TCP"
    ip: str = "0.0.0.0"


class PodTerm(NamedTuple):
    """A required pod affinity or anti-affinity term, with its default namespace filled in."""

    topology_key: str
    selector: Selector | None
    namespaces: frozenset[str]
    namespace_selector: Selector | None = None


class Spread(NamedTuple):
    """A `DoNotSchedule` topology spread constraint, with `matchLabelKeys` merged into its selector."""

    topology_key: str
    max_skew: int
    selector: Selector | None
    min_domains: int = 1
    honours_affinity: bool = True
    honours_taints: bool = False


class NodeRules(NamedTuple):
    """What a pod asks of a node itself, whoever else runs there."""

    selector: Selector = Selector()
    affinity: tuple[NodeTerm, ...] | None = None
    tolerations: tuple[Toleration, ...] = ()


class Preferences(NamedTuple):
    """Soft rules, with their weights. Those of pod anti-affinity are negative."""

    nodes: tuple[tuple[int, NodeTerm], ...] = ()
    pods: tuple[tuple[int, PodTerm], ...] = ()
    spread: tuple[Spread, ...] = ()


NO_PREFERENCES = Preferences()


@dataclass(frozen=True, slots=True)
class Constraints:
    node_rules: NodeRules = NodeRules()
    host_ports: tuple[HostPort, ...] = ()
    affinity: tuple[PodTerm, ...] = ()
    anti_affinity: tuple[PodTerm, ...] = ()
    spread: tuple[Spread, ...] = ()
    has_preferences: bool = False  # preferred node or pod affinity, or `ScheduleAnyway` spread
    # Empty if they are past a limit. No predicate reads them, so they do not tell shapes apart.
    preferences: Preferences = field(default=NO_PREFERENCES, compare=False)


UNCONSTRAINED = Constraints()
